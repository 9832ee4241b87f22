//! Atomic operations and fences, by the rules of the C and C++ memory model.

use crate::access::Probe;
use crate::cells::Cell;
use crate::objects::{self, Key, Open};
use crate::sites::Extent;
use crate::{Action, Thread, has_threads};
use memtether_abi::races::atomic::{ACQUIRES, LOADS, RELEASES, STORES};

/// An atomic operation under way. No other can begin at its address, so clocks move in the order that values do.
pub struct Atomic {
    objects: Open,
    address: usize,
    size: usize,
}

impl Thread {
    /// Call it just before the operation, and [`Action::finish_atomic`] just after. There must be threads.
    pub fn begin_atomic(&mut self, address: usize, size: usize) -> Atomic {
        self.settle();
        Atomic { objects: Open::around(Key::at(address)), address, size }
    }

    /// `effects` is made of the bits in [`memtether_abi::races::atomic`].
    pub fn fence(&mut self, effects: u32) {
        if !has_threads() {
            return;
        }
        self.settle();
        if effects & ACQUIRES != 0 {
            self.clock.join(&self.unfenced);
        }
        if effects & RELEASES != 0 {
            self.fenced.join(&self.clock);
            self.tick();
        }
    }

    /// An operation whose order is not known is about to read and write these bytes, and is taken to order everything.
    pub fn locked_update(&mut self, address: usize, size: usize) {
        self.release(Key::at(address));
        self.owed = if has_threads() { address..address.saturating_add(size) } else { 0..0 };
    }
}

impl Action<'_> {
    pub fn finish_atomic(&mut self, Atomic { mut objects, address, size }: Atomic, effects: u32) {
        let has = |effect| effects & effect != 0;
        if has(LOADS) {
            // One load may read two variables, as of the two counts of a `shared_ptr`.
            for address in objects::within(address..(address + size).min((address | 15) + 1)) {
                let into = if has(ACQUIRES) { &mut self.thread.clock } else { &mut self.thread.unfenced };
                into.join(&objects.object(Key::at(address)).clocks[0]);
            }
        }
        // Before the object is let go, as the next thread to have it may free its memory.
        let mut probe = Probe::new(address, size, if has(STORES) { Cell::WRITES } else { 0 }, Extent::Fixed);
        if self.thread.key() != 0 {
            self.probe(&mut probe);
        }
        if has(STORES) {
            let (object, thread) = (objects.object(Key::at(address)), &*self.thread);
            // An update continues a release sequence, and in C11 so does a store by the thread that began it.
            if !has(LOADS) && object.user != thread.number as usize {
                object.clocks[0].clear();
            }
            if !has(LOADS) || has(RELEASES) {
                object.user = thread.number as usize;
            }
            object.clocks[0].join(if has(RELEASES) { &thread.clock } else { &thread.fenced });
        }
        drop(objects);
        if probe.race.is_some() {
            self.report_race(&probe);
        }
        if has(STORES) && has(RELEASES) {
            self.thread.tick();
        }
    }
}
