//! Copies in the frame of values that only slow paths need.
//!
//! An operand of assembly must be in a register. One that the program has no use for just there would push out another.

use super::statement::split;
use crate::unit::{Unit, after};
use core::iter::successors;
use memtether_llvm::{Opcode, Value};
use rustc_hash::FxHashMap;

/// A value that an instruction this near has or uses is in a register anyway.
const NEAR: usize = 16;

#[derive(Default)]
pub struct Copies(FxHashMap<Value, Value>);

impl Copies {
    /// The slot to read a value from at an instruction, if that is better than a register.
    pub fn slot(&mut self, unit: &Unit, value: Value, at: Value) -> Option<Value> {
        let needs = |it: Value| {
            it == value
                || it.opcode() != Opcode::Phi && it.operands().any(|it| it == value || split(unit, it).0 == Some(value))
        };
        let (before, later) = (successors(Some(at), |it| it.previous()), successors(at.next(), |it| it.next()));
        if value.is_constant() || before.take(NEAR).chain(later.take(NEAR)).any(needs) {
            return None;
        }
        let function = at.block().function();
        Some(*self.0.entry(value).or_insert_with(|| {
            let slot = unit.frame_slot(function, unit.word);
            unit.before(after(value, function));
            unit.write(value, slot);
            slot
        }))
    }
}
