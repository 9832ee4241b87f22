//! Writing to a block: scalars, ranges and copies.

use crate::block::{Block, BlockId, Count};
use crate::contents::{Background, Contents, Place};
use crate::element::Element;
use crate::layer::{Footprint, Lane, Layer};
use crate::state::State;
use crate::value::{Part, Value};
use crate::world::World;
use memtether_prover_domains::{Interval, Linear, Sign};
use memtether_prover_ir::Kind;

/// A copy of at most this many bytes is done scalar by scalar.
const LARGEST_STRUCT: i128 = 256;
const MAX_PIECES: usize = 40;

impl State {
    pub fn store(&mut self, world: &World, id: BlockId, place: &Place, width: u64, value: &Value) {
        let place = &self.spoil_aliases(world, id, place, &i128::from(width).into());
        let lengths = if place.stride == 0 { Vec::new() } else { self.lengths() };
        let (facts, block) = self.edit(world, id);
        match block.count {
            Count::One => block.contents.write(place, width, value, facts, &lengths),
            _ => {
                let stride = block.size.as_constant().map_or(place.stride, |size| size as u64);
                block.contents.write_weakly(&Place { stride, ..place.clone() }, width, value, facts, &lengths);
            }
        }
    }

    /// Sets each byte of a range to one that `byte` describes. Unless `certain`, it may also keep its value.
    pub fn fill(&mut self, world: &World, id: BlockId, place: &Place, length: &Linear, byte: Element, certain: bool) {
        let aligned = |width: &u64| [&place.offset, length].iter().all(|one| one.remainder((*width).into()) == Some(0));
        let width = [8, 4, 2].into_iter().find(aligned).filter(|_| byte.is_zero()).unwrap_or(1);
        self.fill_with(world, id, place, length, (width, byte), certain);
    }

    /// Like [`Self::fill`], for scalars of a given width.
    pub fn fill_with(
        &mut self,
        world: &World,
        id: BlockId,
        place: &Place,
        length: &Linear,
        scalars: (u64, Element),
        certain: bool,
    ) {
        if self.facts.proves(&-length) {
            return;
        }
        let place = &self.spoil_aliases(world, id, place, length);
        let (width, element) = scalars;
        let whole = certain && self.is_whole(&self.block(world, id), place, length);
        let (facts, block) = self.edit(world, id);
        if whole && element.is_zero() && !element.unwritten {
            block.contents = Contents::new(Background::Zero, &block.size);
            block.contents.add_text(0.into(), 0.into());
        } else if whole && element == Element::anything() {
            block.contents = Contents::new(Background::Written, &block.size);
        } else {
            let certain = certain && block.count == Count::One && facts.proves(length);
            block.contents.fill(place, length, width, element, certain, facts);
        }
    }

    /// Stores a byte that the block may or may not get.
    pub fn store_weakly(&mut self, world: &World, id: BlockId, place: &Place, byte: &Value) {
        let place = &self.spoil_aliases(world, id, place, &1.into());
        let (facts, block) = self.edit(world, id);
        let texts =
            byte.is_zero(facts).then(|| block.contents.texts.iter().map(|text| text.end.clone()).collect::<Vec<_>>());
        block.contents.write_weakly(place, 1, byte, facts, &[]);
        // A zero may shorten a string, but it leaves each terminator in place.
        for end in texts.into_iter().flatten() {
            if !block.contents.has_text_ending(&end) {
                block.contents.add_text(end.clone(), end);
            }
        }
    }

    /// Forgets some bytes that a callee may have written.
    pub fn overwrite(&mut self, world: &World, id: BlockId, bytes: Interval) {
        if self.block(world, id).count.is_folded() {
            self.escape(vec![id]);
            let block = self.block_mut(world, id);
            (block.count, block.nodes, block.contents) =
                (Count::Many, None, Contents::new(Background::Anything, &block.size));
        }
        self.fill(
            world,
            id,
            &Place::at(bytes.low.into()),
            &(bytes.high - bytes.low + 1).into(),
            Element::anything(),
            false,
        );
    }

    /// Forgets the order of the elements, of `size` bytes each, in a range.
    pub fn shuffle(&mut self, world: &World, id: BlockId, place: &Place, length: &Linear, size: u64) {
        self.spill_around(world, id, place, length);
        let block = self.block(world, id);
        let footprint = Footprint::of(place, length, &self.facts);
        let lanes =
            block.contents.layers.iter().filter(|layer| layer.footprint.overlaps(&footprint)).map(|layer| layer.lane);
        let lanes: Vec<_> = lanes.collect();
        let is_regular =
            |lane: &Lane| i128::from(size) % lane.stride == 0 && place.offset.remainder(lane.stride).is_some();
        let is_complete = |layer: &&Layer| {
            layer.run.as_ref().is_some_and(|[start, end]| {
                self.facts.proves_le(&(start - (layer.lane.stride - 1)), &place.offset)
                    && self.facts.proves_le(&(&place.offset + length), end)
            })
        };
        let mut touched = block.contents.layers.iter().filter(|layer| layer.footprint.overlaps(&footprint));
        // If every element has had the same stores, the layers say all that there is to say of any order.
        if !lanes.is_empty()
            && lanes.iter().all(is_regular)
            && touched.all(|layer| is_complete(&layer))
            && !matches!(block.contents.background, Background::Initializer(_))
        {
            let contents = &mut self.block_mut(world, id).contents;
            contents.fields.retain(|field| !field.footprint().overlaps(&footprint));
            (contents.texts, contents.recent, contents.homes, contents.spans) = Default::default();
            return;
        }
        let width = if size <= 8 { size } else { 1 };
        let element = self.summarize(world, &block, place, length, width);
        self.fill_with(world, id, place, length, (width, element), false);
        self.block_mut(world, id).contents.homes.clear();
    }

    fn is_whole(&self, block: &Block, place: &Place, length: &Linear) -> bool {
        let starts = self.facts.constant(&place.offset) == Some(0);
        starts && block.count == Count::One && !block.open_ended && self.facts.proves_le(&block.size, length)
    }

    /// Copies `length` bytes, as `memmove` does. Returns whether some may be unwritten.
    pub fn copy(&mut self, world: &World, to: (BlockId, &Place), from: (BlockId, &Place), length: &Linear) -> bool {
        let source = self.block(world, from.0);
        let (start, shift) = (&from.1.offset, &to.1.offset - &from.1.offset);
        let within =
            |at: &Linear| self.facts.proves_le(start, at) && self.facts.proves_le(&(at + 1), &(start + length));
        let texts = source.contents.texts.iter().filter(|text| within(&text.end)).map(|text| {
            let first = [&text.start, start].into_iter().find(|at| within(at) && self.facts.proves_le(&text.start, at));
            (first.unwrap_or(&text.end) + &shift, &text.end + &shift)
        });
        let texts: Vec<_> = texts.collect();
        let portable = source.contents.background != Background::Input && !matches!(to.0, BlockId::Input(_));
        let unwritten = if portable
            && self.is_whole(&source, from.1, length)
            && self.is_whole(&self.block(world, to.0), to.1, length)
        {
            source.contents.layers.iter().for_each(|layer| self.share(&layer.element.targets));
            self.block_mut(world, to.0).contents = source.contents.clone();
            self.bytes(world, from.0, from.1, length).unwritten
        } else if let Some(pieces) = self.pieces(world, from, length) {
            let (value, width) = (Value::from_parts(pieces), length.constant() as u64);
            self.store(world, to.0, to.1, width, &value);
            value.unwritten != 0
        } else {
            self.spill_around(world, from.0, from.1, length);
            let source = self.block(world, from.0);
            let fits =
                |lane: &Lane| lane.is_dense() && [start, length].iter().all(|one| one.remainder(lane.width) == Some(0));
            let width =
                source.contents.layers.iter().map(|layer| layer.lane).find(fits).map_or(1, |lane| lane.width as u64);
            let element = self.summarize(world, &source, from.1, length, width);
            let unwritten = element.unwritten;
            self.share(&element.targets);
            self.fill_with(world, to.0, to.1, length, (width, element), true);
            unwritten
        };
        let block = self.block_mut(world, to.0);
        if block.count == Count::One {
            texts.into_iter().for_each(|(start, end)| block.contents.add_text(start, end));
        }
        unwritten
    }

    /// A short range as the scalars that were stored in it, and the gaps between them.
    fn pieces(&mut self, world: &World, (id, place): (BlockId, &Place), length: &Linear) -> Option<Vec<Part>> {
        let length = length.as_constant().filter(|length| (1..=LARGEST_STRUCT).contains(length))?;
        let constant = self.facts.constant(&place.offset);
        if constant.is_none() {
            self.spill_around(world, id, place, &length.into());
        }
        let block = self.block(world, id);
        let footprint = Footprint::of(place, &length.into(), &self.facts);
        let mut scalars: Vec<(i128, i128)> = Vec::new();
        if let Some(start) = constant {
            scalars.extend(block.contents.fields.iter().map(|field| (field.offset - start, field.width.into())));
        }
        for Layer { lane, .. } in block.contents.layers.iter().filter(|layer| layer.footprint.overlaps(&footprint)) {
            let first =
                (-&place.offset + lane.phase).remainder(lane.stride).filter(|_| lane.width > 1 || !lane.is_dense());
            scalars.extend(
                first
                    .into_iter()
                    .flat_map(|first| (first..length).step_by(lane.stride as usize))
                    .map(|at| (at, lane.width)),
            );
        }
        if let Background::Initializer(_) | Background::Input = block.contents.background {
            scalars.extend(world.scalars_of(id, block.contents.background, &place.offset, length));
        }
        scalars.retain(|&(at, width)| at >= 0 && at + width <= length);
        scalars.sort_by_key(|scalar| scalar.0);
        drop(block);
        let (mut parts, mut next) = (Vec::new(), 0);
        for (at, width) in scalars.into_iter().chain([(length, 0)]) {
            if at < next {
                continue;
            }
            if at > next {
                let bytes = self.summarize(world, &self.block(world, id), &place.plus(next), &(at - next).into(), 1);
                self.escape_targets(&bytes.targets);
                let value = bytes.scrambled().pick(&Kind::Other(0), Sign::Unsigned, &mut self.facts);
                parts.push(Part { offset: next as u64, width: (at - next) as u64, value });
            }
            if width > 0 {
                let kind = world.kind_at(id, &(&place.offset + at), width as u64);
                let value =
                    self.load(world, id, &Place { stride: length as u64, ..place.plus(at) }, &kind, Sign::Signed);
                parts.push(Part { offset: at as u64, width: width as u64, value });
            }
            next = at + width;
            (parts.len() <= MAX_PIECES).then_some(())?;
        }
        (parts.len() > 1 || length <= 8).then_some(parts)
    }

    /// What a new block holds when `realloc` has moved block `id` into it.
    pub fn moved_contents(&mut self, world: &World, id: BlockId, size: &Linear) -> Contents {
        let old = self.block(world, id);
        let mut contents = old.contents.clone();
        let facts = &mut self.facts;
        contents.texts.retain(|text| facts.proves_le(&(&text.end + 1), size));
        if contents.is_cut {
            let (start, rest) = (Place::at(old.size.clone()), Linear::from(crate::LARGEST_BLOCK));
            contents.fill(&start, &rest, 1, Element::never_written(), false, facts);
        }
        contents.is_cut = !old.open_ended && !facts.proves_le(&old.size, size);
        let (width, element) = match contents.background {
            Background::Unwritten => return contents,
            Background::Zero => {
                let width = [8, 4, 2].into_iter().find(|&width| old.size.remainder(width) == Some(0));
                (width.unwrap_or(1), Element::in_range(Interval::point(0)))
            }
            other => (1, Element { unwritten: !other.is_written(), ..Element::anything() }),
        };
        // The old background becomes a layer, since the new bytes have none.
        contents.background = Background::Unwritten;
        let (lane, footprint) =
            (Lane { width, stride: width, phase: 0 }, Footprint::bytes(0, facts.maximum(&old.size)));
        let footprint = if old.open_ended { Footprint::bytes(0, crate::LARGEST_BLOCK) } else { footprint };
        contents.add_homes(&element, None);
        contents.add_layer(Layer { lane, footprint, element, run: Some([0.into(), old.size.clone()]) }, facts);
        contents
    }
}
