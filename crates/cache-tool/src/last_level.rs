//! The last-level cache. Its table is too large for the host's own caches, so it is compact, and its accesses wait in a
//! queue while their sets are fetched.

use crate::profile::Cause;
use alloc::vec::Vec;
use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
use core::ops::Range;
use memtether_options::Geometry;

const LONGEST_QUEUE: usize = 32;

struct Waiting {
    lines: Range<usize>,
    cause: usize,
}

pub struct LastLevel {
    line_bits: u32,
    associativity: usize,
    sets: usize,
    /// The complements of each set's lines, so that zero is none, with the latest first.
    tags: Vec<usize>,
    queue: Vec<Waiting>,
}

impl LastLevel {
    pub const NONE: Self = Self { line_bits: 0, associativity: 0, sets: 0, tags: Vec::new(), queue: Vec::new() };

    pub fn new(Geometry { size, associativity, line }: Geometry) -> Self {
        let (sets, tags) = (size / line / associativity, alloc::vec![0; size / line]);
        Self { line_bits: line.ilog2(), associativity, sets, tags, queue: Vec::new() }
    }

    #[inline]
    fn set(&mut self, line: usize) -> &mut [usize] {
        &mut self.tags[crate::geometry::set_of(line, self.sets) * self.associativity..][..self.associativity]
    }

    /// A miss is counted for its cause by the time that [`Self::settle`] has been called.
    #[inline]
    pub fn access(&mut self, address: usize, size: usize, cause: usize, causes: &mut [Cause]) {
        if self.queue.len() == LONGEST_QUEUE {
            self.settle(causes);
        }
        let lines = address >> self.line_bits..(address.wrapping_add(size - 1) >> self.line_bits) + 1;
        let set = self.set(lines.start).as_ptr_range();
        for tag in [set.start, set.start.wrapping_add(8), set.end.wrapping_sub(1)] {
            // SAFETY: every x86-64 processor has it, and it does not fault.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(tag.cast()) };
        }
        self.queue.push(Waiting { lines, cause });
    }

    pub fn settle(&mut self, causes: &mut [Cause]) {
        let mut queue = core::mem::take(&mut self.queue);
        for Waiting { lines, cause } in queue.drain(..) {
            let has_missed = match lines.len() {
                1 => self.misses_line(lines.start),
                _ => lines.fold(false, |missed, line| self.misses_line(line) | missed),
            };
            causes[cause].last_misses += u64::from(has_missed);
        }
        self.queue = queue;
    }

    #[inline]
    pub fn misses_line(&mut self, line: usize) -> bool {
        let mut moved = !line;
        self.set(line).iter_mut().all(|tag| {
            core::mem::swap(tag, &mut moved);
            moved != !line
        })
    }
}
