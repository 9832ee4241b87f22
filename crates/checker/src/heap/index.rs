//! From an address to its slot, in few instructions and through tables that are small enough to stay in the cache.
//!
//! Invariant: a class's `slots` is raised only after its other fields, and the table entries for those slots, are set.

use super::{CLASSES, Class, GEOMETRY, Group, Slot, class_at};
use crate::descriptor::Descriptor;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use memtether_abi::Id;

static INDEXES: [Index; CLASSES] = [const { Index::new() }; CLASSES];

/// All that a lookup needs of one class, in half a cache line.
#[repr(C, align(32))]
pub(super) struct Index {
    /// Negated, or the leak scan would take it for a pointer to the class's first block.
    minus_start: AtomicUsize,
    reciprocal: AtomicU64,
    /// The groups lie above this address. Below it, each has the id that the class's first slot would have beside its own.
    tables: AtomicUsize,
    slots: AtomicU32,
    group_shift: AtomicU32,
}

impl Index {
    const fn new() -> Self {
        Self {
            minus_start: AtomicUsize::new(0),
            reciprocal: AtomicU64::new(0),
            tables: AtomicUsize::new(0),
            slots: AtomicU32::new(0),
            group_shift: AtomicU32::new(0),
        }
    }

    #[inline(always)]
    pub fn of(class: Class) -> &'static Self {
        &INDEXES[class.0]
    }

    #[inline]
    pub fn group_count(&self) -> usize {
        (self.slots.load(Acquire) >> self.group_shift.load(Relaxed)) as usize
    }

    /// Lets lookups find the groups that a class has grown by. One thread at a time may.
    pub fn extend(class: Class, groups: &[Group]) {
        let (index, geometry) = (Self::of(class), &GEOMETRY[class.0]);
        index.minus_start.store(class.start_of(0).wrapping_neg(), Relaxed);
        index.reciprocal.store(geometry.reciprocal, Relaxed);
        index.tables.store(groups.as_ptr() as usize, Relaxed);
        index.group_shift.store(geometry.group_shift, Relaxed);
        for (number, group) in groups.iter().enumerate().skip(index.group_count()) {
            let skipped = ((number << geometry.group_shift) as u32).wrapping_mul(Id::STEP);
            index.origin(number).store(group.first.load(Relaxed).wrapping_sub(skipped), Relaxed);
        }
        index.slots.store((groups.len() << geometry.group_shift) as u32, Release);
    }

    #[inline(always)]
    fn origin(&self, group: usize) -> &AtomicU32 {
        // SAFETY: a class's part of the area has room below its groups for a word for each.
        unsafe { &*(self.tables.load(Relaxed) as *const AtomicU32).sub(group + 1) }
    }

    /// The index of an address's class, and the numbers of its slot and its group there.
    #[inline(always)]
    fn find(address: usize) -> Option<(&'static Self, usize, usize)> {
        let index = INDEXES.get(class_at(address))?;
        let count = index.slots.load(Acquire) as usize;
        let offset = address.wrapping_add(index.minus_start.load(Relaxed));
        let slot = super::classes::divide(offset, index.reciprocal.load(Relaxed));
        (slot < count).then(|| (index, slot, slot >> index.group_shift.load(Relaxed)))
    }
}

/// The group whose slots cover an address, and which of them does.
#[inline(always)]
pub(crate) fn locate(address: usize) -> Option<(&'static Group, usize)> {
    let (index, slot, number) = Index::find(address)?;
    // SAFETY: the module's invariant.
    let group = unsafe { &*(index.tables.load(Relaxed) as *const Group).add(number) };
    Some((group, slot - (number << index.group_shift.load(Relaxed))))
}

/// The slot that covers an address, its gap included.
#[inline(always)]
pub fn slot_at(address: usize) -> Option<Slot> {
    let (index, slot, group) = Index::find(address)?;
    let id = index.origin(group).load(Relaxed).wrapping_add((slot as u32).wrapping_mul(Id::STEP));
    Some(Slot(Descriptor::of(Id(id))))
}
