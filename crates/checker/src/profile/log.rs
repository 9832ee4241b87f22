//! Puts all threads' calls in one order, which gives the peak its meaning, without making them wait for each other.
//!
//! Each thread stamps its calls with the processor's clock and appends them to a ring of its own. Whoever finds its ring
//! filling up merges them all by their stamps.

use crate::stacks::StackId;
use alloc::{boxed::Box, collections::BinaryHeap, collections::binary_heap::PeekMut, vec::Vec};
use core::cmp::Reverse;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

pub const CAPACITY: usize = 2048;

static ARE_MANY: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Made,
    Freed,
    FreedSoon,
}

#[derive(Clone, Copy)]
pub struct Event {
    pub stack: StackId,
    pub size: u64,
    pub change: Change,
}

#[repr(align(128))]
pub struct Log {
    /// A stamp, a size, and a stack with a change.
    ring: Box<[[AtomicU64; 3]; CAPACITY]>,
    written: AtomicUsize,
    read: AtomicUsize,
}

/// One thread alone needs no clock.
#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: every x86-64 processor of this century has the instruction, which waits for the loads before it.
    if ARE_MANY.load(Relaxed) { unsafe { core::arch::x86_64::__rdtscp(&mut 0) } } else { 0 }
}

impl Log {
    /// Only its own thread may, and only while there is room. Gives how many it has had in all.
    #[inline(always)]
    pub fn append(&self, Event { stack, size, change }: Event) -> usize {
        let written = self.written.load(Relaxed);
        let words = [now(), size, u64::from(stack.0) | (change as u64) << 32];
        self.ring[written % CAPACITY].iter().zip(words).for_each(|(place, word)| place.store(word, Relaxed));
        self.written.store(written + 1, Release);
        written + 1
    }

    pub fn unread(&self) -> usize {
        self.written.load(Relaxed) - self.read.load(Acquire)
    }

    #[inline(always)]
    fn stamp(&self, position: usize) -> u64 {
        self.ring[position % CAPACITY][0].load(Relaxed)
    }

    #[inline(always)]
    fn event(&self, position: usize) -> Event {
        let [_, size, rest] = self.ring[position % CAPACITY].each_ref().map(|word| word.load(Relaxed));
        let change = match rest >> 32 {
            0 => Change::Made,
            1 => Change::Freed,
            _ => Change::FreedSoon,
        };
        Event { stack: StackId(rest as u32), size, change }
    }
}

#[derive(Default)]
pub struct Logs(Vec<&'static Log>);

impl Logs {
    /// A new log, and its number.
    pub fn add(&mut self) -> (&'static Log, usize) {
        // SAFETY: zeros are atomic integers.
        let ring = unsafe { Box::new_zeroed().assume_init() };
        let log = Box::leak(Box::new(Log { ring, written: AtomicUsize::new(0), read: AtomicUsize::new(0) }));
        self.0.push(log);
        ARE_MANY.store(self.0.len() > 1, Relaxed);
        (log, self.0.len())
    }

    /// Takes the events up to a moment that has passed. One that is still being appended is of a call that has not
    /// returned, so no other can depend on it, and it may as well come later.
    pub fn merge(&mut self, until: u64, mut visit: impl FnMut(Event)) {
        let mut unread: Vec<_> = self.0.iter().map(|log| log.read.load(Relaxed)..log.written.load(Acquire)).collect();
        let logs = self.0.iter().zip(&unread).enumerate().filter(|(_, (_, unread))| !unread.is_empty());
        let mut next: BinaryHeap<_> = logs.map(|(index, (log, it))| Reverse((log.stamp(it.start), index))).collect();
        while let Some(mut first) = next.peek_mut().filter(|first| first.0.0 <= until) {
            let Reverse((stamp, index)) = *first;
            let (log, mut rest) = (self.0[index], unread[index].clone());
            while !rest.is_empty() && log.stamp(rest.start) == stamp {
                visit(log.event(rest.start));
                rest.start += 1;
            }
            if rest.is_empty() {
                PeekMut::pop(first);
            } else {
                first.0.0 = log.stamp(rest.start);
            }
            unread[index] = rest;
        }
        let moved = self.0.iter().zip(unread).filter(|(log, rest)| log.read.load(Relaxed) != rest.start);
        moved.for_each(|(log, rest)| log.read.store(rest.start, Release));
    }
}
