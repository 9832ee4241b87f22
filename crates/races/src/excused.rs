//! The bytes on which the program has said that races do no harm.

use alloc::collections::BTreeMap;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use memtether_sys::{lock::RawLock, mutex::Mutex};

/// The ends of disjoint ranges, by their starts.
static RANGES: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());
static HAS_ANY: AtomicBool = AtomicBool::new(false);

pub fn lock() -> &'static RawLock {
    RANGES.raw()
}

#[inline]
pub fn excuse(range: Range<usize>, is_excused: bool) {
    if (is_excused || HAS_ANY.load(Relaxed)) && !range.is_empty() {
        change(range, is_excused);
    }
}

#[cold]
fn change(range: Range<usize>, is_excused: bool) {
    let mut ranges = RANGES.lock();
    while let Some((&start, &end)) = ranges.range(..range.end).next_back().filter(|&(_, &end)| end > range.start) {
        ranges.remove(&start);
        ranges.extend([(start, range.start), (range.end, end)].into_iter().filter(|(start, end)| start < end));
    }
    if is_excused {
        ranges.insert(range.start, range.end);
    }
    HAS_ANY.store(!ranges.is_empty(), Relaxed);
}

pub fn is_excused(address: usize) -> bool {
    HAS_ANY.load(Relaxed) && RANGES.lock().range(..=address).next_back().is_some_and(|(_, &end)| address < end)
}
