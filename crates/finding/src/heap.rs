//! A heap profile as the profiled process sends it to the reporter.

use crate::raw::Stack;
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// A block is short-lived if its thread frees it before allocating this many more.
pub const SHORT_LIFE: u64 = 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeapProfile {
    /// The program's arguments, with a NUL after each.
    pub command: Vec<u8>,
    pub sites: Vec<Site>,
    /// In order of time.
    pub snapshots: Vec<Snapshot>,
}

/// What one stack has allocated in all.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    pub stack: Stack,
    pub allocations: u64,
    pub bytes: u64,
    pub short_lived: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// The bytes allocated and freed so far.
    pub time: u64,
    pub bytes: u64,
    /// For some snapshots: the positions of the sites that hold bytes, and how many.
    pub parts: Option<Vec<(u32, u64)>>,
    pub is_peak: bool,
}
