//! The check of an offset into an array that is in sight. It is ordinary code, which the optimiser can prove away.

use crate::guards::{Conditions, Guards};
use crate::runtime::Entry;
use crate::unit::Unit;
use memtether_llvm::{Predicate, Value};

const WRITES: u32 = 1;
/// The last stage will make the same check, if the access is still there.
const PROVISIONAL: u32 = 2;

/// Where a pointer is in its array.
#[derive(Clone, Copy)]
pub struct Extent {
    pub offset: Value,
    pub size: Value,
    pub record: Value,
}

impl Extent {
    /// No real offset leaves this one.
    pub fn unlimited(unit: &Unit) -> Self {
        Self { offset: unit.number(1u64 << 61), size: unit.number(1u64 << 62), record: unit.pointer.zero() }
    }

    pub fn parts(self) -> [Value; 3] {
        [self.offset, self.size, self.record]
    }

    pub fn from_parts([offset, size, record]: [Value; 3]) -> Self {
        Self { offset, size, record }
    }
}

/// The call that reports a failed check.
#[derive(Clone, Copy)]
pub struct IndexCheck(pub Value);

impl IndexCheck {
    pub fn build(
        unit: &Unit,
        guards: &mut Guards,
        extent: Extent,
        access_size: Value,
        writes: bool,
        is_provisional: bool,
    ) {
        let access_size = unit.to_word(access_size);
        let flags = unit.small_number(u32::from(writes) * WRITES + u32::from(is_provisional) * PROVISIONAL);
        guards.add(Conditions::of(unit, Self::fails(unit, extent.offset, extent.size, access_size)), || {
            unit.ask(Entry::CheckIndex, &[extent.record, extent.offset, extent.size, access_size, flags]);
        });
    }

    pub fn fails(unit: &Unit, offset: Value, array_size: Value, access_size: Value) -> Value {
        let last = unit.sub(array_size, access_size);
        unit.or(unit.compare(offset, Predicate::Above, last), unit.compare(access_size, Predicate::Above, array_size))
    }

    pub fn record(self) -> Value {
        self.0.operand(0)
    }

    pub fn offset(self) -> Value {
        self.0.operand(1)
    }

    pub fn array_size(self) -> Value {
        self.0.operand(2)
    }

    pub fn access_size(self) -> Value {
        self.0.operand(3)
    }

    pub fn flags(self) -> Value {
        self.0.operand(4)
    }

    pub fn is_provisional(self) -> bool {
        self.flags().integer().is_some_and(|flags| flags as u32 & PROVISIONAL != 0)
    }
}
