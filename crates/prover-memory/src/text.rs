//! Where the terminators of strings are.

use crate::LARGEST_BLOCK;
use crate::block::{BlockId, Count};
use crate::contents::{Contents, Place, apart};
use crate::state::State;
use crate::value::{Data, Pointer, Value};
use crate::world::World;
use memtether_prover_domains::{Facts, Interval, Linear, Origin};

const MAX_TEXTS: usize = 4;

/// The byte at `end` is zero, and none from `start` up to it is.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Text {
    pub start: Linear,
    pub end: Linear,
}

impl Text {
    pub fn empty(at: Linear) -> Self {
        Self { start: at.clone(), end: at }
    }
}

impl Contents {
    /// Records that the string at `start` has its terminator at `end`.
    pub fn add_text(&mut self, start: Linear, end: Linear) {
        self.texts.retain(|text| text.end != end);
        if self.texts.len() == MAX_TEXTS {
            // The oldest is often the one that guards the end of the block.
            self.texts.remove(1);
        }
        self.texts.push(Text { start, end });
    }

    pub fn has_text_ending(&self, end: &Linear) -> bool {
        self.texts.iter().any(|text| text.end == *end)
    }

    /// `value` is what every byte or the one scalar becomes, if that is known.
    pub(crate) fn update_texts(&mut self, offset: &Linear, length: &Linear, value: Option<&Value>, facts: &Facts) {
        let zero = value.is_some_and(|value| value.is_zero(facts));
        let is_byte = matches!(value, Some(Value { data: Data::Integer(_, 8), .. }));
        let nonzero = |value: &Value| match &value.data {
            Data::Integer(byte, 8) => facts.range(byte).within(Interval::new(-255, 255)) && facts.proves_nonzero(byte),
            _ => false,
        };
        let mut start = offset.clone();
        self.texts.retain_mut(|text| {
            let written = (offset, length);
            if text.start != text.end
                && !apart(written, (&text.start, &(&text.end - &text.start)), facts)
                && !value.is_some_and(nonzero)
            {
                if zero && facts.proves_le(&text.start, offset) && facts.proves_le(offset, &text.end) {
                    start = text.start.clone();
                }
                text.start = text.end.clone();
            }
            zero || apart(written, (&text.end, &1.into()), facts)
        });
        if zero && is_byte && facts.proves(&(length - 1)) {
            if length.as_constant() != Some(1) {
                self.add_text(offset + length - 1, offset + length - 1);
            }
            self.add_text(start, offset.clone());
        }
    }

    /// What the strings say of the byte at `offset`: that it is zero (`true`), or that it is not.
    pub(crate) fn is_terminator(&self, offset: &Linear, facts: &Facts) -> Option<bool> {
        self.texts.iter().find_map(|text| match facts.decide(&(&text.end - offset - 1))? {
            true => facts.proves_le(&text.start, offset).then_some(false),
            false => facts.proves_le(offset, &text.end).then_some(true),
        })
    }
}

impl State {
    /// Makes terminators of the bytes that have turned out to be zero since they were read or written.
    pub fn note_zeros(&mut self) {
        let facts = &self.facts;
        let is_news = |width: u64, value: &Value| width == 1 && !value.is_sentinel() && value.is_zero(facts);
        for block in self.blocks.values_mut().filter(|block| block.count == Count::One && !block.read_only) {
            let Contents { fields, recent, .. } = &block.contents;
            let cells = recent.iter().filter(|cell| is_news(cell.width, &cell.value)).map(|cell| cell.offset.clone());
            let fields = fields
                .iter()
                .filter(|field| field.stride == 1 && is_news(field.width, &field.value))
                .map(|field| field.offset.into());
            for end in cells.chain(fields).collect::<Vec<Linear>>() {
                if block.contents.is_terminator(&end, facts) != Some(true) {
                    std::rc::Rc::make_mut(block).contents.add_text(end.clone(), end);
                }
            }
        }
    }

    /// The length of the string at `pointer` in block `id`, if it is known to have a terminator.
    pub fn string_length(&mut self, world: &World, id: BlockId, pointer: &Pointer) -> Option<Linear> {
        let (block, offset) = (self.block(world, id), &pointer.offset);
        let ahead: Vec<_> =
            block.contents.texts.iter().filter(|text| self.facts.proves_le(offset, &text.end)).collect();
        if let Some(exact) = ahead.iter().find(|text| self.facts.proves_le(&text.start, offset)) {
            return Some(&exact.end - offset);
        }
        if let Some(length) = self.open_spanned_string(world, id, offset) {
            return Some(length);
        }
        let mut ends: Vec<_> = ahead.iter().map(|text| text.end.clone()).collect();
        let last = pointer.member.as_ref().map_or(&block.size - 1, |(start, size)| start + (i128::from(*size) - 1));
        let byte = self.summarize(world, &block, &Place::at(last.clone()), &1.into(), 1);
        if byte.is_zero() && !byte.unwritten && self.facts.proves_le(offset, &last) {
            ends.push(last);
        }
        let longest = ends.iter().map(|end| self.facts.maximum(&(end - offset))).min()?;
        let length = self.facts.any_in(Interval::new(0, longest.clamp(0, LARGEST_BLOCK)), Origin::Derived);
        let end = offset + &length;
        ends.iter().for_each(|limit| _ = self.facts.assume_le(&end, limit));
        if block.count == Count::One {
            self.block_mut(world, id).contents.add_text(offset.clone(), end);
        }
        Some(length)
    }
}
