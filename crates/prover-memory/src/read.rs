//! Reading a block.

use crate::block::{Block, BlockId, Count};
use crate::contents::{Background, Field, Place};
use crate::element::Element;
use crate::layer::{Footprint, Lane};
use crate::state::State;
use crate::value::{Data, Part, Value};
use crate::world::World;
use memtether_prover_domains::{Interval, Linear, Origin, Sign};
use memtether_prover_ir::Kind;

impl State {
    /// Reads a value, and remembers it so that reading it again gives the same.
    pub fn load(&mut self, world: &World, id: BlockId, place: &Place, kind: &Kind, sign: Sign) -> Value {
        let width = kind.size();
        if let Kind::Aggregate(_, scalars) = kind {
            let mut parts = Vec::new();
            let ends = scalars.iter().skip(1).map(|next| next.0).chain([width]);
            for ((offset, kind), end) in scalars.iter().zip(ends) {
                let padding = (offset + kind.size(), Kind::Other(end - offset - kind.size()));
                for (offset, kind) in [(*offset, kind.clone()), padding].into_iter().filter(|part| part.1.size() > 0) {
                    let value = self.load(world, id, &place.plus(offset.into()), &kind, sign);
                    parts.push(Part { offset, width: kind.size(), value });
                }
            }
            return Value::from_parts(parts);
        }
        let constant = self.facts.constant(&place.offset);
        if constant.is_none() {
            self.spill_around(world, id, place, &i128::from(width).into());
        }
        let block = self.block(world, id);
        if let Some(known) = self.read_known(world, id, &block, place, kind, sign) {
            let (Data::Unknown, Some(offset), Kind::Integer(_) | Kind::Pointer, Count::One) =
                (&known.data, constant, kind, &block.count)
            else {
                return known;
            };
            // Naming the unknown makes the next read agree with this one.
            let value = Value { unwritten: known.unwritten, ..Value::any(kind, sign, &self.facts) };
            drop(block);
            let (facts, block) = self.edit(world, id);
            block.contents.set_field(
                Field { offset, width, stride: place.stride, tag: place.tag, value: value.clone(), redundant: false },
                facts,
            );
            return value;
        }
        let mut value = self.read_summary(world, &block, place, kind, sign);
        if self.single_out(world, id, place, &mut value) && constant.is_some() {
            return value;
        }
        let is_new = !matches!(value.data, Data::Nothing | Data::Unknown) && !value.is_zero(&self.facts);
        if is_new && block.count == Count::One {
            let untouched =
                block.contents.overlapping(Footprint::bytes(constant.unwrap_or(0), width.into()).extent).is_empty();
            drop(block);
            let (facts, block) = self.edit(world, id);
            match constant {
                Some(offset) if untouched && block.contents.fields.len() < 64 => {
                    let (stride, tag) = (place.stride, place.tag);
                    block
                        .contents
                        .set_field(Field { offset, width, stride, tag, value: value.clone(), redundant: true }, facts);
                }
                _ => block.contents.remember(place, width, &value),
            }
        }
        value
    }

    /// Moves the fields that a range may overlap into layers, whose runs can then cover it.
    pub(crate) fn spill_around(&mut self, world: &World, id: BlockId, place: &Place, length: &Linear) {
        if self.blocks.get(&id).is_some_and(|block| block.contents.fields.iter().any(|field| !field.redundant)) {
            let (footprint, lengths) = (Footprint::of(place, length, &self.facts), self.lengths());
            let (facts, block) = self.edit(world, id);
            block.contents.spill(|field| field.footprint().overlaps(&footprint), facts, &lengths);
        }
    }

    /// The value at a place, if it is known exactly.
    pub(crate) fn read_known(
        &self,
        world: &World,
        id: BlockId,
        block: &Block,
        place: &Place,
        kind: &Kind,
        sign: Sign,
    ) -> Option<Value> {
        let (contents, width, facts) = (&block.contents, kind.size(), &self.facts);
        let same = |offset: &Linear| *offset == place.offset || facts.proves_equal(offset, &place.offset);
        if let Some(cell) = contents.recent.iter().rev().find(|cell| cell.width == width && same(&cell.offset)) {
            return Some(cell.value.clone());
        }
        let offset = facts.constant(&place.offset)?;
        let footprint = Footprint::bytes(offset, width.into());
        match &contents.fields[contents.overlapping(footprint.extent)] {
            [] if contents.layers.iter().any(|layer| layer.footprint.overlaps(&footprint)) => None,
            [] if width == 1 && contents.background == Background::Input && !contents.texts.is_empty() => None,
            [] => match block.contents.background {
                Background::Initializer(global) => world.initial_value(global, offset, width),
                Background::Input if !self.clobbers.spoils(world, id, place.tag, footprint.extent) => {
                    world.input_value(id, offset, kind, place.tag, sign, facts)
                }
                _ => None,
            },
            [field] if footprint.extent.within(field.footprint().extent) => {
                Some(field.value.slice(field.width, (offset - field.offset) as u64, width, facts))
            }
            fields => {
                // A small struct that is passed in a register.
                let (mut parts, mut next) = (Vec::new(), offset);
                let is_plain = std::cell::Cell::new(true);
                let gap = |start: i128, end: i128| {
                    let element = self.summarize(world, block, &Place::at(start.into()), &(end - start).into(), 1);
                    is_plain.set(is_plain.get() && element.targets.is_empty());
                    let value = if element == Element::never_written() { Value::NOTHING } else { Value::UNKNOWN };
                    Part {
                        offset: (start - offset) as u64,
                        width: (end - start) as u64,
                        value: value.maybe_unwritten(element.unwritten),
                    }
                };
                for field in fields {
                    field.footprint().extent.within(footprint.extent).then_some(())?;
                    parts.extend((next < field.offset).then(|| gap(next, field.offset)));
                    parts.push(Part {
                        offset: (field.offset - offset) as u64,
                        width: field.width,
                        value: field.value.clone(),
                    });
                    next = field.end();
                }
                parts.extend((next <= footprint.extent.high).then(|| gap(next, footprint.extent.high + 1)));
                is_plain.get().then(|| Value::from_parts(parts))
            }
        }
    }

    /// A new unknown for the value at a place.
    pub(crate) fn read_summary(
        &mut self,
        world: &World,
        block: &Block,
        place: &Place,
        kind: &Kind,
        sign: Sign,
    ) -> Value {
        let element = self.summarize(world, block, place, &i128::from(kind.size()).into(), kind.size());
        let terminator = (*kind == Kind::Integer(8)).then(|| block.contents.is_terminator(&place.offset, &self.facts));
        match terminator.flatten() {
            Some(true) => Value::integer(0, 8),
            Some(false) => {
                let known = element
                    .numbers
                    .filter(|known| known.within(Interval::new(0, 255)) && known.high > 0 && !element.anything);
                let range = known.unwrap_or(Interval::ALL).meet(Interval::new(1, 255));
                Value::integer(self.facts.any_in(range, Origin::Derived), 8).maybe_unwritten(element.unwritten)
            }
            None => element.pick(kind, sign, &mut self.facts),
        }
    }

    /// What is true of each scalar of `width` bytes in a range.
    pub(crate) fn summarize(
        &self,
        world: &World,
        block: &Block,
        place: &Place,
        length: &Linear,
        width: u64,
    ) -> Element {
        let (contents, facts) = (&block.contents, &self.facts);
        let is_scalar = length.as_constant() == Some(width.into());
        if let Some(element) = contents.spanned(&place.offset, width, facts).filter(|_| is_scalar) {
            return element;
        }
        let footprint = Footprint::of(place, length, facts);
        // Where each scalar starts, as far as strides go.
        let starts = match is_scalar {
            true => place.offset.clone(),
            false => place.offset.plus_scaled(width.into(), &facts.symbol(1, Sign::Unsigned, Origin::Derived).into()),
        };
        let mut all = Element::default();
        // A scalar that is put together from the bytes of several stores may equal none of them.
        let mut is_mixed = false;
        let mut add = |element: &Element, whole: bool| {
            is_mixed |= !whole && width > 1 && *element != Element::never_written();
            all = all.join(facts, &if whole { element.clone() } else { element.scrambled() }, facts);
        };
        let fields = &contents.fields[contents.overlapping(footprint.extent)];
        let inside = fields.iter().find(|field| footprint.extent.within(field.footprint().extent));
        for field in
            fields.iter().filter(|field| inside.is_some() || !field.redundant && field.footprint().overlaps(&footprint))
        {
            add(
                &Element::of(&field.value, facts, &[]),
                field.width == width && (is_scalar && inside.is_some() || starts.as_constant() == Some(field.offset)),
            );
        }
        if inside.is_some() {
            return all;
        }
        for layer in contents.layers.iter().filter(|layer| layer.footprint.overlaps(&footprint)) {
            let lane = layer.lane;
            // Zeros that were stored in wider scalars, as by `memset`, are whole zeros of any narrower one.
            let zeros = layer.element.is_zero()
                && lane.width % i128::from(width) == 0
                && Lane { width: width.into(), stride: width.into(), ..lane }.lines_up_with(&starts, width)
                && lane.stride % i128::from(width) == 0;
            add(
                &contents.at_home(&layer.element, &place.offset, length, facts),
                zeros || lane.lines_up_with(&starts, width),
            );
        }
        if !self.is_covered(block, &place.offset, length) {
            let background = match block.contents.background {
                Background::Unwritten => Element::never_written(),
                Background::Zero => Element::in_range(Interval::point(0)),
                Background::Initializer(global) => {
                    world.initial_element(global, footprint.extent, starts.stride(), width)
                }
                Background::Input | Background::Written => Element::anything(),
                Background::Anything => Element { unwritten: true, ..Element::anything() },
            };
            add(&background, true);
        }
        if is_mixed { all.scrambled() } else { all }
    }

    /// Whether fields and runs hide all of a range's background.
    fn is_covered(&self, block: &Block, offset: &Linear, length: &Linear) -> bool {
        let (contents, facts) = (&block.contents, &self.facts);
        if contents.layers.iter().any(|layer| layer.covers(offset, length, facts)) {
            return true;
        }
        let mut runs: Vec<_> = contents
            .layers
            .iter()
            .filter(|layer| layer.lane.is_dense())
            .filter_map(|layer| layer.run.as_ref())
            .collect();
        let (mut next, end) = (offset.clone(), offset + length);
        while !facts.proves_le(&end, &next) {
            let at = facts.constant(&next);
            let field = at.and_then(|at| {
                contents.fields[contents.overlapping(Interval::point(at))].iter().find(|field| !field.redundant)
            });
            let reaches = |run: &&[Linear; 2]| facts.proves_le(&run[0], &next) && facts.proves_le(&next, &run[1]);
            let scalar = || {
                contents.layers.iter().find(|layer| {
                    let starts_scalar = (&next - layer.lane.phase).remainder(layer.lane.stride) == Some(0);
                    !layer.lane.is_dense() && at.is_some() && starts_scalar && layer.covers(&next, &1.into(), facts)
                })
            };
            next = match (field, runs.iter().position(reaches)) {
                (Some(field), _) => field.end().into(),
                (None, Some(index)) => runs.swap_remove(index)[1].clone(),
                (None, None) => match scalar().filter(|_| length.as_constant().is_some_and(|length| length <= 1024)) {
                    Some(layer) => &next + layer.lane.width,
                    None => return false,
                },
            };
        }
        true
    }

    /// What is true of each byte of a range.
    pub fn bytes(&mut self, world: &World, id: BlockId, place: &Place, length: &Linear) -> Element {
        if place.offset.as_constant().is_none() || length.as_constant().is_none() {
            self.spill_around(world, id, place, length);
        }
        self.summarize(world, &self.block(world, id), place, length, 1)
    }

    /// The offset of an element that may end a scan through `offset`, if `offset` may be at it but not beyond it.
    pub fn sentinel_ahead(&self, world: &World, id: BlockId, offset: &Linear, width: u64) -> Option<Linear> {
        let (block, facts) = (self.block(world, id), &self.facts);
        let contents = &block.contents;
        let is_constant = |value: &Value| match &value.data {
            Data::Integer(number, _) => number.as_constant().is_some(),
            _ => value.is_zero(facts),
        };
        let mut ends: Vec<_> =
            contents.texts.iter().rev().filter(|_| width == 1).map(|text| text.end.clone()).collect();
        let cells = contents.recent.iter().filter(|cell| cell.width == width && is_constant(&cell.value));
        ends.extend(cells.map(|cell| cell.offset.clone()));
        if !offset.terms().is_empty() {
            let last = facts.rough_range(offset).high;
            let field = contents.fields.iter().find(|field| field.offset == last && field.width == width);
            let initial = match block.contents.background {
                Background::Initializer(global) => world.initial_value(global, last, width),
                _ => None,
            };

            ends.extend(
                field
                    .map(|field| &field.value)
                    .or(initial.as_ref())
                    .filter(|value| value.is_sentinel())
                    .map(|_| last.into()),
            );
        }
        ends.into_iter().find(|end| {
            end.may_differ_by(offset, Interval::point(0))
                && facts.proves_le(offset, end)
                && facts.decide(&(end - offset - 1)).is_none()
        })
    }
}
