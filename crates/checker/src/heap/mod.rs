//! The heap: a region for each size class, cut into slots that each keep one descriptor for ever.
//!
//! Nothing is stored in or between blocks, so a program that goes on after a bad write cannot damage the heap. Freeing
//! puts a slot in quarantine. A sweep later sets its bit in its group, and a thread takes a group's bits at once.

mod classes;
mod group;
mod index;
mod recycle;
mod slot;

pub use classes::CLASSES;
pub(crate) use classes::{GEOMETRY, class_for};
pub(crate) use group::{Group, indices};
pub(crate) use index::locate;
pub use index::slot_at;
pub use slot::{Flags, Slot};

use crate::descriptor::{self, Descriptor};
use crate::space::{Area, REGION};
use alloc::boxed::Box;
use core::cell::{Cell, OnceCell};
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use index::Index;
use memtether_abi::Id;
use memtether_sys::lock::{Lock, RawLock};
use memtether_sys::{memory, program};

/// A class grows by about this much at a time.
const GROWTH: usize = 64 << 10;

/// Keeps the first groups of the classes out of each other's way in the caches.
const GROUPS_STAGGER: usize = 5 * 4096 + 448;

/// All threads together claim no more than this of a class, unless each has a single slot.
const CLAIMED_BY_ALL: usize = 1 << 20;

/// More threads than this share what so many could each hold back.
pub(crate) const CROWD: usize = 16;
/// A crowd puts a few megabytes in every class, where the unused ends of huge pages would add a third.
const SPARSE_IN_A_CROWD: usize = 8 << 20;

static CACHES: AtomicUsize = AtomicUsize::new(0);
static GROWING: Lock<()> = Lock::new(());
static CURSORS: [Cursor; CLASSES] = [const { Cursor(AtomicUsize::new(0), AtomicUsize::new(0)) }; CLASSES];

/// No group before it has had a free slot since the last sweep, but for the number of returns that it counts.
#[repr(align(64))]
struct Cursor(AtomicUsize, AtomicUsize);

pub(crate) fn lock() -> &'static RawLock {
    GROWING.raw()
}

/// The most threads that there have been at once, since a thread that ends hands its cache on.
#[inline]
pub(crate) fn most_threads() -> usize {
    CACHES.load(Relaxed)
}

#[derive(Clone, Copy)]
pub(crate) struct Class(usize);

impl Class {
    pub fn all() -> impl Iterator<Item = Self> {
        (1..CLASSES).map(Self)
    }

    #[inline]
    pub fn slot_size(self) -> usize {
        GEOMETRY[self.0].slot
    }

    #[inline]
    pub fn group_size(self) -> usize {
        1 << GEOMETRY[self.0].group_shift
    }

    #[inline]
    pub fn groups(self) -> &'static [Group] {
        self.first_groups(Index::of(self).group_count())
    }

    #[inline]
    fn first_groups(self, count: usize) -> &'static [Group] {
        let start = Area::Groups.range().start + self.0 * (Area::Groups.length() / CLASSES + GROUPS_STAGGER);
        // SAFETY: each class has its own zeroed part of the area, with room for a whole region of the smallest slots,
        // and for their index below the next class's part.
        unsafe { core::slice::from_raw_parts(start as *const Group, count) }
    }

    pub fn start_of(self, group: usize) -> usize {
        Area::Heap.range().start
            + self.0 * REGION
            + GEOMETRY[self.0].skipped
            + group * self.group_size() * self.slot_size()
    }

    fn all_slots(self) -> u64 {
        u64::MAX >> (64 - self.group_size())
    }

    /// The slots of a group that have a live block, or that a thread has claimed.
    pub fn taken_in(self, group: &Group) -> u64 {
        self.all_slots() & !group.free.load(Relaxed) & !group.quarantined()
    }

    pub fn slots(self) -> impl Iterator<Item = Slot> {
        self.groups().iter().flat_map(move |group| (0..self.group_size()).map(|index| group.slot(index)))
    }

    pub fn rewind(self) {
        CURSORS[self.0].0.store(0, Relaxed);
        CURSORS[self.0].1.store(0, Relaxed);
    }

    /// A group has got slots back without a sweep. A count that is lost to a race does no harm.
    fn note_return(self) {
        let returns = &CURSORS[self.0].1;
        returns.store(returns.load(Relaxed) + 1, Relaxed);
    }

    /// Takes the free slots of one group, or a thread's share of them.
    fn claim(self) -> Option<(&'static Group, u64)> {
        let cursor = &CURSORS[self.0].0;
        loop {
            let (from, groups) = (cursor.load(Relaxed), self.groups());
            let Some(skipped) = groups[from..].iter().position(|group| group.free.load(Relaxed) != 0) else {
                // Each return pays for looking at a few groups again.
                if CURSORS[self.0].1.load(Relaxed) * 16 > groups.len() {
                    self.rewind();
                    continue;
                }
                let _ = cursor.compare_exchange(from, groups.len(), Relaxed, Relaxed);
                self.grow(groups.len())?;
                continue;
            };
            let group = &groups[from + skipped];
            let (free, has_more) = self.take_share(group);
            let _ = cursor.compare_exchange(from, from + skipped + usize::from(!has_more), Relaxed, Relaxed);
            if free != 0 {
                let start = self.start_of(from + skipped);
                for index in indices(free) {
                    program::prefetch(core::ptr::from_ref(group.slot(index).descriptor()) as usize);
                    program::prefetch(start + index * self.slot_size());
                    crate::engine().expect_block(start + index * self.slot_size());
                }
                return Some((group, free));
            }
        }
    }

    /// Gives the slots, and whether any were left.
    #[inline]
    fn take_share(self, group: &Group) -> (u64, bool) {
        let one_for_each = self.slot_size() * most_threads();
        if one_for_each <= CLAIMED_BY_ALL / self.group_size() {
            return (group.free.swap(0, Acquire), false);
        }
        let first_left = indices(group.free.load(Relaxed)).nth((CLAIMED_BY_ALL / one_for_each).max(1));
        let left = first_left.map_or(0, |index| u64::MAX << index);
        (group.free.fetch_and(left, Acquire) & !left, left != 0)
    }

    fn grow(self, seen: usize) -> Option<()> {
        let _growing = GROWING.lock();
        if self.groups().len() > seen {
            return Some(());
        }
        let (slots, group_bytes) = (self.group_size(), self.group_size() * self.slot_size());
        // Classes that are hardly used start small, which keeps start-up quick.
        let count =
            (seen + (GROWTH / group_bytes).min(seen).max(1)).min((REGION - GEOMETRY[self.0].skipped) / group_bytes);
        let first = descriptor::new_for_heap((count - seen) * slots).filter(|_| count > seen)?;
        let start = self.start_of(seen);
        if self.slot_size() < crate::sweep::RETURNED_WHEN_IDLE {
            let dense = self.start_of(0) + if most_threads() > CROWD { SPARSE_IN_A_CROWD } else { 0 };
            memory::fill_densely(dense..(start + 1).next_multiple_of(REGION), start..self.start_of(count));
        }
        for slot in 0..(count - seen) * slots {
            Descriptor::of(first.after(slot as u32)).start.set(start + slot * self.slot_size());
        }
        for (index, group) in self.first_groups(count)[seen..].iter().enumerate() {
            group.first.store(first.after((index * slots) as u32).0, Relaxed);
            group.free.store(self.all_slots(), Relaxed);
        }
        crate::engine().heap_grew(start..start + (count - seen) * group_bytes, self.slot_size(), first);
        Index::extend(self, self.first_groups(count));
        Some(())
    }
}

/// The free slots that one thread has claimed, and how much it has freed since it last said so.
pub(crate) struct Cache {
    claimed: [Claimed; CLASSES],
    pub freed_bytes: Cell<usize>,
    /// How much that may come to.
    pub most_freed_bytes: Cell<usize>,
    recycled: OnceCell<Box<recycle::Queues>>,
}

#[derive(Default)]
struct Claimed {
    free: Cell<u64>,
    first: Cell<Id>,
}

impl Default for Cache {
    fn default() -> Self {
        CACHES.fetch_add(1, Relaxed);
        Self {
            claimed: core::array::from_fn(|_| Claimed::default()),
            freed_bytes: Cell::new(0),
            most_freed_bytes: Cell::new(crate::sweep::most_counted_locally()),
            recycled: OnceCell::new(),
        }
    }
}

impl Cache {
    /// A free slot for a block of this size and alignment, which must be a power of two.
    #[inline(always)]
    pub fn take(&self, size: usize, alignment: usize) -> Option<Slot> {
        let class = class_for(size);
        if let Some(slot) = self.recycled.get().filter(|_| alignment <= 16).and_then(|queues| queues.take(class)) {
            return Some(slot);
        }
        match self.claimed.get(class) {
            Some(claimed) if alignment <= 16 && claimed.free.get() != 0 => Some(claimed.pop()),
            _ => self.take_slowly(class, alignment),
        }
    }

    /// From now on, small slots that this thread frees wait for no sweep, unless too many threads do so already.
    pub fn start_recycling(&self) {
        if self.recycled.get().is_none()
            && let Some(queues) = recycle::Queues::new()
        {
            let _ = self.recycled.set(queues);
        }
    }

    /// Takes a freed slot. Gives false if it must wait for a sweep.
    #[inline(always)]
    pub fn put_back(&self, slot: Slot) -> bool {
        let is_recycled = self.recycled.get().is_some_and(|queues| queues.put(slot));
        if !is_recycled && let Some((group, index)) = locate(slot.start()) {
            group.quarantine(index);
        }
        is_recycled
    }

    /// A class that is full passes the request to the next.
    #[cold]
    fn take_slowly(&self, smallest: usize, alignment: usize) -> Option<Slot> {
        (smallest..CLASSES).filter(|&class| GEOMETRY[class].slot & (alignment - 1) == 0).find_map(|class| {
            let claimed = &self.claimed[class];
            if claimed.free.get() == 0 {
                let (group, free) = Class(class).claim()?;
                claimed.first.set(Id(group.first.load(Relaxed)));
                claimed.free.set(free);
            }
            Some(claimed.pop())
        })
    }
}

impl Claimed {
    #[inline]
    fn pop(&self) -> Slot {
        let free = self.free.get();
        self.free.set(free & free.wrapping_sub(1));
        Slot(Descriptor::of(self.first.get().after(free.trailing_zeros())))
    }
}

/// All that a slot covers.
#[inline]
pub fn extent(slot: Slot) -> Range<usize> {
    slot.start()..slot.start() + slot_size_at(slot.start())
}

#[inline]
fn class_at(address: usize) -> usize {
    address.wrapping_sub(Area::Heap.range().start) / REGION
}

/// Zero outside the heap.
#[inline]
pub(crate) fn slot_size_at(address: usize) -> usize {
    GEOMETRY.get(class_at(address)).map_or(0, |geometry| geometry.slot)
}

pub fn live_blocks() -> impl Iterator<Item = Slot> {
    Class::all().flat_map(Class::slots).filter(|slot| slot.is_live())
}

/// How much address space the heap's slots take.
pub fn footprint() -> usize {
    Class::all().map(|class| class.groups().len() * class.group_size() * class.slot_size()).sum()
}
