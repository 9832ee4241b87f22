//! What the heap keeps for up to 64 neighbouring slots, so that a sweep need not read their descriptors.

use super::Slot;
use crate::descriptor::Descriptor;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
use memtether_abi::Id;

#[repr(C, align(32))]
pub(crate) struct Group {
    /// A bit for each slot that a thread may claim.
    pub free: AtomicU64,
    /// The sweep that is under way has seen a pointer to the slot.
    pub marked: AtomicU64,
    pub(super) first: AtomicU32,
    has_had_guards: AtomicBool,
    /// A byte and not a bit for each slot, so that `free` needs no locked instruction.
    quarantine: [AtomicU8; 64],
}

impl Group {
    #[inline]
    pub fn slot(&self, index: usize) -> Slot {
        Slot(Descriptor::of(Id(self.first.load(Relaxed)).after(index as u32)))
    }

    #[inline]
    pub fn quarantine(&self, index: usize) {
        self.quarantine[index % 64].store(1, Release);
    }

    pub fn quarantined(&self) -> u64 {
        self.quarantine.iter().rev().fold(0, |bits, byte| bits * 2 + u64::from(byte.load(Acquire)))
    }

    /// Lets quarantined slots be used again.
    pub fn release(&self, slots: u64) {
        if slots != 0 {
            indices(slots).for_each(|index| self.quarantine[index].store(0, Relaxed));
            self.free.fetch_or(slots, Release);
        }
    }

    pub fn note_guard(&self) {
        self.has_had_guards.store(true, Relaxed);
    }

    pub fn has_had_guards(&self) -> bool {
        self.has_had_guards.load(Relaxed)
    }
}

/// The positions of the bits that are set.
#[inline]
pub(crate) fn indices(mut bits: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}
