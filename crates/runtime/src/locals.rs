//! The slots of locals that live off the real stack.
//!
//! A thread has a ring of slots for each size, made of rows that each end in a *link*: a descriptor that has no start, is
//! never free, and names the next row. Compiled code takes the slot at its cursor and frees it again by itself. Going
//! round the ring keeps a slot dead for a while after its function has returned, which is when a stale pointer is found.

use crate::{shadow, thread};
use core::cell::Cell;
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memtether_abi::Id;
use memtether_abi::layout::locals::{self, CLASSES, FREE, OUT_OF_SCOPE};
use memtether_checker::descriptor::{self, Descriptor};
use memtether_checker::ranges::{self, Entry};
use memtether_checker::stacks::Caller;
use memtether_checker::{heap, space::Area};
use memtether_finding::Segment;
use memtether_sys::{PAGE, process, program};

/// How many slots the entry point tries before it asks `find_slot`.
pub const QUICK_TRIES: usize = 24;
const LARGE_BYTES: usize = 64 << 10;
/// Each lap of a ring stumbles over the slots that are taken, so small slots come in long rows.
const FIRST_ROW_SLOTS: [usize; 12] = [192, 128, 96, 64, 32, 32, 32, 16, 8, 4, 2, 2];
/// With more slots than this, those that `longjmp` abandons are found only when a ring is full.
const MOST_SWEPT_AT_ONCE: usize = 2048;
/// A ring this large may be full of the locals of fibers that were dropped half-way.
const SUSPICIOUS_BYTES: usize = 64 << 20;

static USED: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
struct Ring {
    first: Cell<Id>,
    last_link: Cell<Id>,
    slots: Cell<usize>,
}

#[derive(Default)]
pub struct Rings {
    by_class: [Ring; CLASSES],
    has_unwound: Cell<bool>,
}

/// What each `alloca` or variable-length array leaves on the real stack.
#[repr(C)]
pub struct Node {
    address: usize,
    era: usize,
    older: usize,
}

fn is_link(slot: &Descriptor) -> bool {
    slot.start.get() == 0
}

fn next(id: Id) -> Id {
    let slot = Descriptor::of(id);
    if is_link(slot) { Id(slot.history.get() as u32) } else { id.after(1) }
}

fn anchor(slot: &Descriptor) -> usize {
    slot.history.get()
}

fn release(slot: &Descriptor) {
    slot.history.set(slot.end.get().saturating_sub(slot.start.get()));
    slot.end.set(FREE);
}

/// Makes the id that cursors start at lead nowhere but to itself.
pub fn start() {
    Descriptor::of(Id::NO_SLOT).history.set(Id::NO_SLOT.0 as usize);
}

impl Ring {
    /// Every slot once, from this one on.
    fn lap(&self, from: Id) -> impl Iterator<Item = &'static Descriptor> + use<> {
        let ids = core::iter::successors(Some(from), |&id| Some(next(id)));
        ids.map(Descriptor::of).filter(|slot| !is_link(slot)).take(self.slots.get())
    }

    fn taken(&self) -> impl Iterator<Item = &'static Descriptor> + use<> {
        self.lap(self.first.get()).filter(|slot| slot.end.get() != FREE)
    }

    /// Doubles the ring, and gives the first new slot.
    fn grow(&self, class: usize) -> Id {
        let slot_size = locals::slot_size(class);
        let count = self.slots.get().max(FIRST_ROW_SLOTS[class.min(FIRST_ROW_SLOTS.len() - 1)]);
        // The page before each row keeps an underflow out of the row before it.
        let length = (count + 1) * slot_size + PAGE;
        let start = (Area::Locals.range().start + USED.fetch_add(length, Relaxed) + PAGE).next_multiple_of(slot_size);
        let range = start..start + count * slot_size;
        let Some(first) = descriptor::new_others(count + 1).filter(|_| range.end <= Area::Locals.range().end) else {
            process::fail(format_args!("there is no room for more local variables"));
        };
        let mut ranges = ranges::open();
        (0..count).for_each(|index| Descriptor::of(first.after(index as u32)).start.set(start + index * slot_size));
        if self.slots.get() == 0 {
            self.first.set(first);
        } else {
            Descriptor::of(self.last_link.get()).history.set(first.0 as usize);
        }
        self.last_link.set(first.after(count as u32));
        Descriptor::of(self.last_link.get()).end.set(OUT_OF_SCOPE);
        Descriptor::of(self.last_link.get()).history.set(self.first.get().0 as usize);
        self.slots.set(self.slots.get() + count);
        ranges.add(Entry { range, segment: Segment::Stack, first, slot_size });
        first
    }
}

impl Rings {
    /// The memory of its slots, a row at a time.
    pub fn rows(&self) -> impl Iterator<Item = Range<usize>> {
        self.by_class.iter().enumerate().flat_map(|(class, ring)| {
            let mut slots = ring.lap(ring.first.get()).map(|slot| slot.start.get()).peekable();
            core::iter::from_fn(move || {
                let mut row = slots.peek().map(|&start| start..start)?;
                while slots.next_if_eq(&row.end).is_some() {
                    row.end += locals::slot_size(class);
                }
                Some(row)
            })
        })
    }

    fn taken(&self) -> impl Iterator<Item = &'static Descriptor> {
        self.by_class.iter().flat_map(Ring::taken)
    }

    /// A free slot, from the cursor on. A ring that is mostly taken grows, which keeps the search short on average.
    pub fn find_slot(&self, cursor: Id, class: usize, caller: Caller) -> Id {
        let ring = &self.by_class[class];
        let from = if cursor == Id::NO_SLOT { ring.first.get() } else { cursor };
        let search = || {
            ring.lap(from).take(ring.slots.get().div_ceil(2)).find(|slot| slot.end.get() == FREE).map(Descriptor::id)
        };
        search().unwrap_or_else(|| {
            if self.has_unwound.get() || ring.slots.get() * locals::slot_size(class) > SUSPICIOUS_BYTES {
                release_orphans(ring.taken(), caller);
            }
            search().unwrap_or_else(|| {
                self.check_depth(locals::slot_size(class) / 2 - memtether_abi::layout::GRANULE, caller);
                ring.grow(class)
            })
        })
    }

    /// Ends the program if its locals would no longer have fitted its real stack.
    fn check_depth(&self, wanted: usize, caller: Caller) {
        let (stack, limit) = (thread::own().checker.stack(), thread::own().stack_limit());
        let on_stack = || self.taken().filter(|slot| stack.contains(&anchor(slot)));
        let is_too_deep = || {
            on_stack().map(|it| it.end.get().saturating_sub(it.start.get())).sum::<usize>().saturating_add(wanted)
                > limit
        };
        if stack.contains(&caller.stack_pointer) && is_too_deep() {
            release_orphans(on_stack(), caller);
            if is_too_deep() {
                memtether_native::faults::overflow(caller);
            }
        }
    }

    pub fn take_dynamic(
        &self,
        node: &mut Node,
        newest: &mut usize,
        size: usize,
        alignment: usize,
        record: usize,
        caller: Caller,
    ) -> usize {
        let Some(class) = locals::class_of(size, alignment) else { memtether_native::faults::overflow(caller) };
        if size > LARGE_BYTES {
            self.check_depth(size, caller);
        }
        let cursor = &thread::cursors()[class];
        let id = self.find_slot(cursor.get(), class, caller);
        cursor.set(id.after(1));
        let slot = Descriptor::of(id);
        *node = Node { address: slot.start.get(), era: thread::era().get(), older: *newest };
        *newest = core::ptr::from_mut(node) as usize;
        slot.history.set(*newest);
        slot.detail.set(record);
        slot.end.set(node.address + size);
        node.address
    }

    /// Frees the slots of the frames that were below `stack_pointer`. On a fiber, those cannot be told from another's.
    pub fn release_abandoned(&self, stack: Range<usize>, stack_pointer: usize) {
        if stack.contains(&stack_pointer)
            && self.by_class.iter().map(|ring| ring.slots.get()).sum::<usize>() <= MOST_SWEPT_AT_ONCE
        {
            self.release_anchored_in(stack.start..stack_pointer);
        } else {
            self.has_unwound.set(true);
        }
    }

    pub fn release_anchored_in(&self, frames: Range<usize>) {
        self.taken().filter(|slot| frames.contains(&anchor(slot))).for_each(release);
    }
}

/// Frees the slots whose frames are gone: they are below the stack pointer, on a freed stack, or have been overwritten.
fn release_orphans(slots: impl Iterator<Item = &'static Descriptor>, caller: Caller) {
    let stack = thread::own().checker.stack();
    let is_orphan = |slot: &&Descriptor| match anchor(slot) {
        at if stack.contains(&at) && stack.contains(&caller.stack_pointer) => {
            // SAFETY: it is in the part of the stack that is in use.
            at < caller.stack_pointer || unsafe { program::word(at) } != slot.start.get()
        }
        at => {
            heap::slot_at(at).is_some_and(|stack| !stack.is_live()) || program::read_word(at) != Some(slot.start.get())
        }
    };
    slots.filter(is_orphan).for_each(release);
}

pub fn release_dynamic(newest: &mut usize, limit: usize) {
    while (1..limit).contains(newest) {
        // SAFETY: it was a node in the caller's frame. After `longjmp` it may hold anything, and then matches no slot.
        let Node { address, older, .. } = unsafe { (*newest as *const Node).read_volatile() };
        let slot = Descriptor::of(shadow::block_at(address));
        let is_intact = slot.is_live() && anchor(slot) == *newest;
        if is_intact {
            release(slot);
        }
        *newest = if is_intact { older } else { 0 };
    }
}
