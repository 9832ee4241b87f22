//! What a loop has found out, or seen to, for each element that it has passed.
//!
//! Layers only ever allow more. A span allows less than they do, for a stretch of an array, and can always be dropped.

use crate::block::{Block, BlockId, Count};
use crate::contents::{Contents, Place, apart};
use crate::element::Element;
use crate::layer::{Footprint, Lane, Layer, Stripes};
use crate::state::State;
use crate::value::{Data, Value};
use crate::world::World;
use memtether_prover_domains::{Facts, Interval, Linear, Origin, gcd};

const MAX_SPANS: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Span {
    pub lane: Lane,
    /// It speaks of the lane's items that start from the first offset up to the second.
    pub run: [Linear; 2],
    /// What each item is. Without it, each is an array that holds a string.
    pub element: Option<Element>,
}

impl Span {
    fn covers(&self, offset: &Linear, facts: &Facts) -> bool {
        offset.remainder(self.lane.stride) == Some(self.lane.phase)
            && facts.proves_le(&self.run[0], offset)
            && facts.proves_le(&(offset + 1), &self.run[1])
    }
}

impl Contents {
    /// `value` is the one scalar that is written, if it is known.
    pub(crate) fn update_spans(&mut self, offset: &Linear, length: &Linear, value: Option<&Value>, facts: &Facts) {
        self.spans.retain_mut(|Span { lane, run: [start, end], element }| {
            let period = gcd(offset.stride() as u128, lane.stride as u128) as i128;
            let longest = facts.maximum(length);
            if !Stripes::new(offset, period, longest).overlaps(lane.stripes())
                || apart((offset, length), (start, &(&*end - &*start + lane.width - lane.stride)), facts)
            {
                return true;
            }
            let is_item = |bits: u8| {
                i128::from(bits) == 8 * lane.width
                    && *length == lane.width.into()
                    && lane.lines_up_with(offset, lane.width as u64)
            };
            match (element, value) {
                (Some(element), Some(value @ &Value { data: Data::Integer(_, bits), unwritten: 0 }))
                    if is_item(bits) =>
                {
                    *element = element.join(facts, &Element::of(value, facts, &element.ceilings), facts);
                    true
                }
                _ => false,
            }
        });
    }

    /// What a span says of the scalar at `offset`.
    pub(crate) fn spanned(&self, offset: &Linear, width: u64, facts: &Facts) -> Option<Element> {
        self.spans
            .iter()
            .rev()
            .find(|span| span.element.is_some() && span.lane.width == width.into() && span.covers(offset, facts))?
            .element
            .clone()
    }

    fn add_item(&mut self, lane: Lane, offset: &Linear, element: Option<Element>, facts: &Facts) {
        let next = offset + lane.stride;
        for span in
            self.spans.iter_mut().filter(|span| span.lane == lane && span.element.is_some() == element.is_some())
        {
            match [facts.proves_equal(&span.run[1], offset), facts.proves_equal(&span.run[0], &next)] {
                [true, _] => span.run[1] = next,
                [_, true] => span.run[0] = offset.clone(),
                _ => continue,
            }
            span.element = span.element.as_ref().zip(element).map(|(old, new)| old.join(facts, &new, facts));
            return;
        }
        if self.spans.len() < MAX_SPANS {
            self.spans.push(Span { lane, run: [offset.clone(), next], element });
        }
    }
}

impl State {
    /// At the head of a loop, adds what is known of the elements that the last round has looked at to the spans.
    pub fn extend_spans(&mut self, world: &World) {
        let blocks = self.blocks.iter().filter(|(_, block)| {
            block.count == Count::One && !block.read_only && block.contents.background != crate::Background::Input
        });
        for (id, block) in blocks.map(|(&id, block)| (id, block.clone())).collect::<Vec<_>>() {
            self.span_numbers(world, id, &block);
            self.span_strings(world, id, &block);
        }
    }

    fn span_numbers(&mut self, world: &World, id: BlockId, block: &Block) {
        let Contents { fields, recent, .. } = &block.contents;
        // Only the first element that a loop looks at has a constant offset.
        let first = fields
            .iter()
            .filter(|field| field.stride != 0 && fields.len() <= 2)
            .map(|field| (field.offset.into(), field.width, field.stride, &field.value));
        for (offset, width, stride, value) in
            first.chain(recent.iter().map(|cell| (cell.offset.clone(), cell.width, cell.stride, &cell.value)))
        {
            let Some(lane) = Lane::of(&offset, width, stride)
                .filter(|_| matches!(value, Value { data: Data::Integer(..), unwritten: 0 }))
            else {
                continue;
            };
            if self.blocks[&id].contents.spanned(&offset, width, &self.facts).is_some() {
                continue;
            }
            let own = Element::of(value, &self.facts, &self.lengths());
            let anywhere =
                Place::at(self.facts.any_in(Interval::new(0, 1 << 40), Origin::Derived) * lane.stride + lane.phase);
            let mut others =
                block.contents.layers.iter().filter(|layer| {
                    layer.footprint.overlaps(&Footprint::of(&anywhere, &lane.width.into(), &self.facts))
                });
            let is_narrow = |range: Interval| range.high - range.low < (1 << (8 * width)) - 1;
            let is_news = |other: &Element| {
                other.anything || other.numbers.zip(own.numbers).is_some_and(|(other, own)| !other.within(own))
            };
            let has_more = !own.ceilings.is_empty() || own.numbers.is_some_and(is_narrow);
            if has_more
                && (others.any(|layer| is_news(&layer.element))
                    || block.contents.background == crate::Background::Written)
            {
                let (facts, block) = self.edit(world, id);
                block.contents.add_item(lane, &offset, Some(own), facts);
            }
        }
    }

    /// A string in the element that follows a span of them, or in the first, joins that span.
    fn span_strings(&mut self, world: &World, id: BlockId, block: &Block) {
        let Some((types, ty)) = world.declared_type(id, block).filter(|_| !block.contents.texts.is_empty()) else {
            return;
        };
        for (stride, phase, width) in types.buffers_in_elements(ty) {
            let lane = Lane { width: width.into(), stride: stride.into(), phase: phase.into() };
            let known = block.contents.spans.iter().find(|span| span.lane == lane && span.element.is_none());
            let start = known.map_or(lane.phase.into(), |span| span.run[1].clone());
            let is_inside = |end: &&Linear| {
                self.facts.proves_le(&start, end) && self.facts.proves_le(&(*end + 1), &(&start + lane.width))
            };
            let Some(end) = block.contents.texts.iter().map(|text| &text.end).find(is_inside) else { continue };
            if !self.bytes(world, id, &Place::at(start.clone()), &(end - &start + 1)).unwritten {
                let (facts, block) = self.edit(world, id);
                block.contents.add_item(lane, &start, None, facts);
            }
        }
    }

    /// If a span says that a string starts at `offset`, gives it a terminator, and gives its length.
    pub(crate) fn open_spanned_string(&mut self, world: &World, id: BlockId, offset: &Linear) -> Option<Linear> {
        let block = self.blocks.get(&id)?;
        let room = block
            .contents
            .spans
            .iter()
            .find(|span| span.element.is_none() && span.covers(offset, &self.facts))?
            .lane
            .width;
        let (facts, block) = self.edit(world, id);
        let length = facts.any_in(Interval::new(0, room - 1), Origin::Derived);
        let (run, footprint) = (
            Some([offset.clone(), offset + &length + 1]),
            Footprint::of(&Place::at(offset.clone()), &room.into(), facts),
        );
        block.contents.layers.push(Layer { lane: Lane::BYTES, footprint, element: Element::anything(), run });
        block.contents.add_text(offset.clone(), offset + &length);
        Some(length)
    }
}
