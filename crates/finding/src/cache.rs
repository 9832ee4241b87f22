//! A cache profile as the profiled process sends it to the reporter.

use crate::raw::{Frame, Module};
use alloc::vec::Vec;
use core::ops::{AddAssign, Index, IndexMut};
use serde::{Deserialize, Serialize};

/// What is counted, in the order of Cachegrind's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Instructions,
    FirstFetchMisses,
    LastFetchMisses,
    Reads,
    FirstReadMisses,
    LastReadMisses,
    Writes,
    FirstWriteMisses,
    LastWriteMisses,
    Conditional,
    ConditionalMisses,
    Indirect,
    IndirectMisses,
}

impl Event {
    pub const NAMES: [&str; 13] =
        ["Ir", "I1mr", "ILmr", "Dr", "D1mr", "DLmr", "Dw", "D1mw", "DLmw", "Bc", "Bcm", "Bi", "Bim"];
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counts(pub [u64; Event::NAMES.len()]);

impl Counts {
    pub fn sum(&self, events: &[Event]) -> u64 {
        events.iter().map(|&event| self[event]).fold(0, u64::saturating_add)
    }
}

impl Index<Event> for Counts {
    type Output = u64;

    fn index(&self, event: Event) -> &u64 {
        &self.0[event as usize]
    }
}

impl IndexMut<Event> for Counts {
    fn index_mut(&mut self, event: Event) -> &mut u64 {
        &mut self.0[event as usize]
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.0.iter_mut().zip(more.0).for_each(|(count, more)| *count = count.saturating_add(more));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CacheProfile {
    /// The program's arguments, with a NUL after each.
    pub command: Vec<u8>,
    /// The size, associativity and line size of the first-level caches for instructions and data, and of the last level.
    pub caches: [[u64; 3]; 3],
    pub modules: Vec<Module>,
    /// Each instruction that has run.
    pub places: Vec<(Frame, Counts)>,
}
