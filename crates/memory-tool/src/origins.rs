//! Where unwritten bits came from: the address at which they were first read.
//!
//! Memory that has had unwritten bits copied to it has an entry in a table of fixed size. Other memory is its own origin,
//! so making a block costs nothing here. An entry can be displaced, and the copy is then taken for the original.

use crate::shadow;
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memtether_checker::heap;

pub const ENTRIES: usize = 1 << 16;

/// The address of an aligned word, and its origin. Generated code reads and writes it too.
static TABLE: [[AtomicUsize; 2]; ENTRIES] = [const { [const { AtomicUsize::new(0) }; 2] }; ENTRIES];

pub fn table_address() -> usize {
    TABLE.as_ptr() as usize
}

pub fn of(address: usize) -> usize {
    let [word, origin] = &TABLE[address / 8 % ENTRIES];
    if word.load(Relaxed) == address & !7 { origin.load(Relaxed) } else { address }
}

pub fn record(range: Range<usize>, origin: usize) {
    for address in (range.start & !7..range.end).step_by(8) {
        let entry = &TABLE[address / 8 % ENTRIES];
        entry[0].store(address, Relaxed);
        entry[1].store(origin, Relaxed);
    }
}

/// Makes a range its own origin again. The start of a long one must do.
pub fn forget(range: Range<usize>) {
    let words = (range.start & !7..range.end).step_by(8).take(ENTRIES);
    words.filter(|&word| of(word) != word).for_each(|word| TABLE[word / 8 % ENTRIES][0].store(0, Relaxed));
}

/// Follows a copy between ranges that are within their blocks, and may overlap.
#[inline]
pub fn copy_with_shadow(to: usize, from: usize, length: usize) {
    let [target, source] = [to, from].map(|start| start..start.saturating_add(length));
    if shadow::first_marked(source.clone()).is_none() {
        shadow::define_allowed(target);
    } else if shadow::exists(&source) && shadow::exists(&target) {
        copy(to, from, length);
        shadow::copy(to, from, length);
    }
}

/// Follows a copy, before its shadow is made. The start of a long one must do.
pub fn copy(to: usize, from: usize, length: usize) {
    const LONGEST: usize = 1024;
    for offset in (0..length.min(LONGEST)).step_by(8).filter(|offset| shadow::word(from + offset) != 0) {
        record(to + offset..to + offset + 1, of(from + offset));
    }
}

/// Call before freed blocks are reused, or their heirs would be given their entries.
pub fn forget_freed() {
    let is_freed = |address: usize| heap::slot_at(address).is_some_and(|slot| !slot.is_live());
    for [word, _] in TABLE.iter().filter(|entry| entry.iter().any(|address| is_freed(address.load(Relaxed)))) {
        word.store(0, Relaxed);
    }
}
