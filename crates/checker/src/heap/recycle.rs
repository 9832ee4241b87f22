//! Reuses small slots after a short delay and with no sweep, for an engine that would not see a late use anyway.
//!
//! Each thread queues the slots that it frees, by class, so that it gets them back while they are still in its cache.
//! What a queue has no room for goes back to its group. Queues hold memory, so only so many threads get them, and the
//! others' slots wait for a sweep.

use super::{CROWD, Class, GEOMETRY, Group, Slot, class_for};
use crate::descriptor::Descriptor;
use crate::sweep::RETURNED_WHEN_IDLE;
use alloc::boxed::Box;
use core::cell::Cell;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, Release};
use memtether_abi::Id;
use memtether_abi::layout::GRANULE;
use memtether_sys::program;

const LONGEST_DELAY: usize = 64;
/// A queue of large slots holds back fewer, of about this size in all.
const DELAYED_BYTES: usize = 16 << 10;
const CAPACITY: usize = 2 * LONGEST_DELAY;
const CLASSES: usize = class_for(RETURNED_WHEN_IDLE - GRANULE);
/// How many threads get queues. Those that come after a `CROWD` get them only for slots up to `SMALL`.
const MOST_THREADS: usize = 64;
const SMALL: usize = DELAYED_BYTES / LONGEST_DELAY;

static THREADS: AtomicUsize = AtomicUsize::new(0);

pub struct Queues([Queue; CLASSES]);

struct Queue {
    /// How many slots have been put in and taken out.
    put: Cell<u32>,
    taken: Cell<u32>,
    /// At least 2, or else zero if the queue is not used.
    delay: u32,
    last_granule: u32,
    /// Neighbours are often freed together, and then go back to their group at once.
    returning: Cell<Option<&'static Group>>,
    returning_slots: Cell<u64>,
    slots: [Cell<Id>; CAPACITY],
}

impl Queues {
    pub fn new() -> Option<Box<Self>> {
        let earlier = THREADS.try_update(Relaxed, Relaxed, |count| (count < MOST_THREADS).then_some(count + 1)).ok()?;
        let delay = |slot: usize| match slot {
            _ if slot > SMALL && earlier >= CROWD => 0,
            _ => (DELAYED_BYTES / slot).clamp(2, LONGEST_DELAY) as u32,
        };
        Some(Box::new(Self(core::array::from_fn(|class| Queue {
            put: Cell::new(0),
            taken: Cell::new(0),
            delay: delay(GEOMETRY[class].slot),
            last_granule: (GEOMETRY[class].slot - GRANULE) as u32,
            returning: Cell::new(None),
            returning_slots: Cell::new(0),
            slots: [const { Cell::new(Id::MISSING) }; CAPACITY],
        }))))
    }

    #[inline(always)]
    pub fn take(&self, class: usize) -> Option<Slot> {
        let queue = self.0.get(class)?;
        let taken = queue.taken.get();
        if queue.put.get().wrapping_sub(taken) <= queue.delay {
            return None;
        }
        queue.taken.set(taken.wrapping_add(1));
        // A slot has waited long enough to leave the cache, and only its descriptor says where it is.
        let next = queue.slot(taken.wrapping_add(1)).start();
        let later = core::ptr::from_ref(queue.slot(taken.wrapping_add(2)).descriptor()) as usize;
        [later, next, next + queue.last_granule as usize].into_iter().for_each(program::prefetch);
        Some(queue.slot(taken))
    }

    /// Gives false if the slot is too large.
    #[inline(always)]
    pub fn put(&self, slot: Slot) -> bool {
        let class = super::class_at(slot.start());
        let Some(queue) = self.0.get(class) else { return false };
        let put = queue.put.get();
        if put.wrapping_sub(queue.taken.get()) < 2 * queue.delay {
            queue.slots[put as usize % CAPACITY].set(slot.descriptor().id());
            queue.put.set(put.wrapping_add(1));
        } else if queue.delay == 0 {
            return false;
        } else if let Some((group, index)) = super::locate(slot.start()) {
            if queue.returning.get().is_none_or(|returning| !core::ptr::eq(returning, group)) {
                queue.return_to_group(Class(class), group);
            }
            queue.returning_slots.set(queue.returning_slots.get() | 1 << index);
        }
        true
    }
}

impl Queue {
    #[inline(always)]
    fn slot(&self, position: u32) -> Slot {
        Slot(Descriptor::of(self.slots[position as usize % CAPACITY].get()))
    }

    #[inline(never)]
    fn return_to_group(&self, class: Class, next: &'static Group) {
        let slots = self.returning_slots.take();
        if let Some(group) = self.returning.replace(Some(next)) {
            group.free.fetch_or(slots, Release);
            class.note_return();
        }
    }
}
