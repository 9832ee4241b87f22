//! The bits that say which of some bytes in memory are unwritten.

use crate::unit::Unit;
use memtether_abi::layout::{self, thread};
use memtether_llvm::{Predicate, Type, Value};

/// The most bytes that one window covers.
pub const WIDEST: u64 = 120;

#[derive(Clone, Copy)]
pub struct Window {
    pub pointer: Value,
    pub size: u64,
    /// What the program has promised of the pointer.
    pub alignment: u64,
    /// How far into an aligned word the pointer is, if that is known now.
    pub phase: Option<u64>,
    /// Its bits can be changed with no test first, and its phase is certain.
    pub is_private: bool,
}

impl Window {
    /// A bit for each byte, the first lowest.
    pub fn all(self) -> u128 {
        (1 << self.size) - 1
    }

    /// How many bits it may reach over, counted from the start of the first word.
    fn reach(self) -> u64 {
        self.size + self.phase.unwrap_or(8 - self.alignment.min(8))
    }

    fn ty(self, unit: &Unit) -> Type {
        unit.module.integer(self.reach().next_power_of_two().max(8))
    }

    fn read(self, unit: &Unit) -> Value {
        unit.read(self.ty(unit), unit.bits_of(self.pointer)).aligned(1)
    }

    /// Builds `bytes`, which has a bit for each, as it lies in the window.
    fn mask(self, unit: &Unit, bytes: u128) -> Value {
        let ty = self.ty(unit);
        let phase = match self.phase {
            Some(phase) => ty.constant(phase as i64),
            None => unit.resize(unit.and(unit.to_word(self.pointer), unit.number(7)), ty),
        };
        unit.shl(ty.wide_constant(bytes), phase)
    }

    /// Builds the window's own bits, where they lie.
    pub fn unwritten(self, unit: &Unit) -> Value {
        unit.and(self.read(unit), self.mask(unit, self.all()))
    }

    /// Builds a quick test of some of the bytes. Without a phase, it also holds if one of their neighbours is unwritten.
    pub fn doubt(self, unit: &Unit, bytes: u128) -> Value {
        let ty = self.ty(unit);
        let mask = match self.phase {
            Some(_) => self.mask(unit, bytes),
            None => ty.wide_constant((1 << self.reach()) - 1),
        };
        unit.compare(unit.and(self.read_beside_others(unit), mask), Predicate::NotEqual, ty.zero())
    }

    /// So that the fields of one struct share a shift.
    fn read_beside_others(self, unit: &Unit) -> Value {
        let (base, offset) = unit.strip_constants(self.pointer);
        let words = match self.phase {
            Some(phase) => offset.wrapping_add(7 - phase as i64).div_euclid(8),
            None if offset % 8 == 0 => offset / 8,
            None => return self.read(unit),
        };
        if words.unsigned_abs() >= layout::NEAR_UNWRITTEN as u64 {
            return self.read(unit);
        }
        let table = layout::UNWRITTEN.wrapping_add_signed(words as isize);
        unit.read(self.ty(unit), unit.in_table(table, unit.lshr(unit.to_word(base), unit.number(3)))).aligned(1)
    }

    /// Makes the bytes `covered` written, apart from those that are `unwritten`.
    pub fn update(self, unit: &Unit, covered: u128, unwritten: u128) {
        if self.phase == Some(0) && covered.count_ones() == self.ty(unit).integer_bits().unwrap_or(0) && self.is_private
        {
            return self.write(unit, self.ty(unit).wide_constant(unwritten));
        }
        let kept = unit.and(self.read(unit), unit.xor(self.mask(unit, covered), self.ty(unit).all_ones()));
        self.write(unit, if unwritten == 0 { kept } else { unit.or(kept, self.mask(unit, unwritten)) });
        // A pointer that breaks its promise has had the wrong bits cleared, which is no worse than a foreign write.
        let promised = if self.phase.is_some() { 8 } else { self.alignment.min(8) };
        if promised > 1 && !self.is_private {
            let start = unit.plus(unit.to_word(self.pointer), -(self.phase.unwrap_or(0) as i64));
            unit.note_foreign_writes(unit.and(start, unit.number(promised - 1)));
        }
    }

    /// Sets bits that [`Self::unwritten`] gave for a window of the same size and phase.
    pub fn add(self, unit: &Unit, bits: Value) {
        self.write(unit, unit.or(self.read(unit), bits));
    }

    fn write(self, unit: &Unit, bits: Value) {
        unit.write(bits, unit.bits_of(self.pointer)).aligned(1);
    }
}

impl Unit {
    /// The address of the bits of the word around a pointer.
    pub(super) fn bits_of(&self, pointer: Value) -> Value {
        self.in_table(layout::UNWRITTEN, self.lshr(self.to_word(pointer), self.number(3)))
    }

    /// Unless `count` is zero, says that memory may have been written with no change to its bits.
    pub fn note_foreign_writes(&self, count: Value) {
        let era = self.thread_field(thread::ERA);
        self.write(self.add(self.read(self.word, era), count), era);
    }
}
