//! The sizes of the heap's slots: steps of one granule up to 256 bytes, then four to each doubling.

use crate::space::REGION;
use memtether_abi::layout::GRANULE;

const LAST_LINEAR: usize = 256;
const LINEAR_CLASSES: usize = LAST_LINEAR / GRANULE;
const STEPS: usize = 4;
/// Class 0 is never used, so its region lies empty below the first block.
pub const CLASSES: usize = LINEAR_CLASSES + STEPS * (REGION / LAST_LINEAR).ilog2() as usize;

/// A group has up to 64 slots, and no more than fit this, so that a thread's cache holds little memory.
const GROUP_BYTES: usize = 64 << 10;

/// Addresses that differ only in their high bits compete for the same few places in caches and address translation.
const STAGGER: usize = 77 << 14;

#[derive(Clone, Copy)]
pub struct Geometry {
    pub slot: usize,
    /// A group has `1 << group_shift` slots.
    pub group_shift: u32,
    /// Its region starts with this much that is unused.
    pub skipped: usize,
    pub reciprocal: u64,
}

pub static GEOMETRY: [Geometry; CLASSES] = {
    let mut table = [Geometry { slot: REGION, group_shift: 0, skipped: 0, reciprocal: 0 }; CLASSES];
    let mut class = 1;
    while class < CLASSES {
        let slot = slot_size(class);
        let fitting = GROUP_BYTES / slot;
        let group_shift = if fitting >= 64 {
            6
        } else if fitting == 0 {
            0
        } else {
            fitting.ilog2()
        };
        let skipped =
            if slot <= GROUP_BYTES { (class * STAGGER).next_multiple_of(1 << slot.trailing_zeros()) } else { 0 };
        table[class] = Geometry { slot, group_shift, skipped, reciprocal: u64::MAX / (slot / GRANULE) as u64 + 1 };
        class += 1;
    }
    table
};

const fn slot_size(class: usize) -> usize {
    if class < LINEAR_CLASSES {
        return (class + 1) * GRANULE;
    }
    let power = LAST_LINEAR << ((class - LINEAR_CLASSES) / STEPS);
    power + power / STEPS * ((class - LINEAR_CLASSES) % STEPS + 1)
}

/// Which slot holds this offset from a class's first. The product is exact, as both factors fit 32 bits.
#[inline]
pub fn divide(offset: usize, reciprocal: u64) -> usize {
    ((u128::from(reciprocal) * (offset / GRANULE) as u128) >> 64) as usize
}

/// The smallest class whose slots hold `size` bytes and a whole granule after them. It may be past the last.
#[inline]
pub const fn class_for(size: usize) -> usize {
    let last = if size > REGION { REGION } else { size + (size == 0) as usize } + GRANULE - 1;
    if last < LAST_LINEAR {
        return last / GRANULE;
    }
    let power = last.ilog2() as usize;
    LINEAR_CLASSES + (power - LAST_LINEAR.ilog2() as usize) * STEPS + (last >> (power - STEPS.ilog2() as usize)) % STEPS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_gets_the_smallest_slot_with_a_gap() {
        for (class, geometry) in GEOMETRY.iter().enumerate().skip(1) {
            assert_eq!(class_for(geometry.slot - GRANULE), class);
            assert_eq!(class_for(geometry.slot - GRANULE + 1), class + 1);
        }
        assert_eq!((class_for(0), GEOMETRY[CLASSES - 1].slot), (1, REGION));
        assert!(class_for(usize::MAX) >= CLASSES);
    }

    #[test]
    fn division_is_exact_at_the_edges_of_slots() {
        for geometry in &GEOMETRY[1..] {
            let last = REGION / geometry.slot - 1;
            for slot in [0, 1.min(last), last / 2, last] {
                let start = slot * geometry.slot;
                assert_eq!([start, start + geometry.slot - 1].map(|it| divide(it, geometry.reciprocal)), [slot; 2]);
            }
        }
    }
}
