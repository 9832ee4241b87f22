//! Tells by a pattern alone which bytes of a heap block were never written, where no shadow does.
//!
//! Only a whole aligned word of the pattern counts, so data is mistaken for it one time in 2^64.

use crate::heap::{self, Flags, Slot};
use core::arch::x86_64::__m128i;
use core::ops::Range;
use memtether_abi::layout::GRANULE;
use memtether_sys::program;

/// It has no zero byte and is no address.
const PATTERN: usize = 0xa9e3_c5b7_9dd1_8bf5;
const WORD: usize = size_of::<usize>();
/// How much of a block is filled, and watched once it is freed. More would commit pages that may never be touched.
pub(crate) const WATCHED: usize = 4096;

/// `length` is a number of whole granules, at least one.
#[inline(always)]
pub(crate) fn fill(start: usize, length: usize) {
    let mut at = start;
    while at < start + length {
        // SAFETY: the granule is in a slot that this thread has just taken, and any bits are a vector.
        unsafe { (at as *mut __m128i).write_volatile(core::mem::transmute::<[usize; 2], __m128i>([PATTERN; 2])) };
        at += GRANULE;
    }
}

/// The first unwritten word among these bytes, and its block.
#[inline]
pub fn first_in(bytes: Range<usize>) -> Option<(Slot, usize)> {
    let slot = (bytes.len() >= WORD).then(|| heap::slot_at(bytes.start))?.filter(|slot| slot.is_live())?;
    first_of(slot, bytes.start..bytes.end.min(slot.bytes().end)).map(|word| (slot, word))
}

/// The same, of bytes that lie in this live block.
#[inline]
pub fn first_of(slot: Slot, bytes: Range<usize>) -> Option<usize> {
    let end = bytes.end.min(slot.start() + WATCHED);
    let mut word = (bytes.start + WORD - 1) & !(WORD - 1);
    if word + WORD > end || slot.flags().has(Flags::GUARDED) {
        return None;
    }
    while word + WORD <= end {
        if is_unwritten(word) {
            return Some(word);
        }
        word += WORD;
    }
    None
}

#[inline]
fn is_unwritten(word: usize) -> bool {
    // SAFETY: callers pass a word of a slot whose pages have kept their protection.
    unsafe { program::word(word) == PATTERN }
}
