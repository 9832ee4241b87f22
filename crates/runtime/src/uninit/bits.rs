//! One bit for each byte of memory, set while the byte is unwritten, and the pattern that such bytes hold.
//!
//! Invariant: the bits of every address lie in memory that we reserved. Threads may race on a byte of bits, which can
//! leave one set for memory that was written. So can foreign code, and so a set bit is only ever a suspicion.

use core::arch::x86_64::__m128i;
use core::ops::Range;
use core::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};
use memtether_abi::layout::{self, ADDRESS_MASK, GRANULE};
use memtether_sys::program;

pub const WORD: usize = 8;
/// How much of a block is made unwritten. More would commit memory that the program may never touch.
pub const MOST_TRACKED: usize = 64 << 20;
pub const MOST_BY_GRANULES: usize = 512;

#[inline]
pub fn pattern() -> usize {
    pattern_cell().load(Relaxed)
}

fn pattern_cell() -> &'static AtomicUsize {
    // SAFETY: the page of variables is reserved before anything runs.
    unsafe { AtomicUsize::from_ptr(layout::PATTERN as *mut usize) }
}

/// Each process has its own, so that data from a file or a peer is no likelier to hold it than any other.
pub fn choose_pattern() {
    // SAFETY: every x86-64 processor has the instruction.
    let mut seed = unsafe { core::arch::x86_64::_rdtsc() };
    // One byte from each of eight ranges, between 0x80 and the byte of the fences.
    let bytes: [u8; WORD] = core::array::from_fn(|index| {
        seed = seed.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        0x81 + (index * 3 % WORD * 15) as u8 + (seed >> 33) as u8 % 15
    });
    pattern_cell().store(usize::from_ne_bytes(bytes), Relaxed);
}

#[inline]
pub fn location(address: usize) -> usize {
    layout::UNWRITTEN + (address & ADDRESS_MASK) / WORD
}

/// The bits of the aligned word around an address.
#[inline]
pub fn of_word(address: usize) -> &'static AtomicU8 {
    // SAFETY: the module's invariant.
    unsafe { AtomicU8::from_ptr(location(address) as *mut u8) }
}

/// The bits of at least the next 57 bytes.
#[inline]
pub fn from(address: usize) -> usize {
    // SAFETY: the module's invariant.
    (unsafe { program::word(location(address)) }) >> (address % WORD)
}

/// Which bytes of an aligned word are in a range that it overlaps.
#[inline]
pub fn part_in(word: usize, range: &Range<usize>) -> u8 {
    (0xff_u32 << range.start.saturating_sub(word) & !(0xff_u32 << (range.end - word).min(WORD))) as u8
}

#[inline]
pub fn first_set(range: Range<usize>) -> Option<usize> {
    const STRIDE: usize = 56;
    let mut at = range.start;
    while at < range.end {
        let bits = from(at) & ((1 << (range.end - at).min(STRIDE)) - 1);
        if bits != 0 {
            return Some(at + bits.trailing_zeros() as usize);
        }
        at += STRIDE;
    }
    None
}

/// The aligned words that have a set bit in a range. It may change the bits as it goes.
pub fn suspect_words(range: Range<usize>) -> impl Iterator<Item = usize> {
    let mut at = range.start;
    core::iter::from_fn(move || first_set(at..range.end).map(|it| it / WORD * WORD).inspect(|word| at = word + WORD))
}

#[inline]
pub fn update(word: usize, covered: u8, unwritten: u8) {
    let old = of_word(word).load(Relaxed);
    if old & covered != unwritten {
        of_word(word).store(old & !covered | unwritten, Relaxed);
    }
}

fn set_all(range: Range<usize>, bits: u8) {
    let whole = range.start.next_multiple_of(WORD)..range.end / WORD * WORD;
    for edge in [range.start, range.end - 1].map(|address| address / WORD * WORD) {
        update(edge, part_in(edge, &range), part_in(edge, &range) & bits);
    }
    if whole.len() > WORD {
        // SAFETY: the module's invariant.
        unsafe { (location(whole.start) as *mut u8).write_bytes(bits, whole.len() / WORD) };
    } else if !whole.is_empty() {
        update(whole.start, 0xff, bits);
    }
}

/// It writes no bits that are clear already, which keeps their pages untouched.
#[inline]
pub fn clear(range: Range<usize>) {
    const PIECE: usize = 32 << 10;
    let mut at = range.start;
    while let Some(first) = first_set(at..range.end) {
        at = range.end.min(first + PIECE);
        set_all(first..at, 0);
    }
}

/// As `memmove` does.
pub fn copy(to: usize, source: usize, size: usize) {
    let range = to..to + size;
    let copy_word = |word: usize| {
        let covered = part_in(word * WORD, &range);
        update(word * WORD, covered, from((word * WORD).wrapping_sub(to).wrapping_add(source)) as u8 & covered);
    };
    let words = to / WORD..range.end.div_ceil(WORD);
    if words.len() > 8 && to % WORD == source % WORD && to.abs_diff(source) >= size {
        [words.start, words.end - 1].into_iter().for_each(copy_word);
        let [to, source] = [to, source].map(|address| location(address) + 1);
        // SAFETY: the module's invariant.
        return unsafe { (to as *mut u8).copy_from(source as *const u8, words.len() - 2) };
    }
    if to < source { words.for_each(copy_word) } else { words.rev().for_each(copy_word) }
}

/// A quicker [`make_unwritten`], which also fills the rest of the granule that the range ends in.
///
/// # Safety
/// The range must start on a granule, and nothing may need the contents of the granules that it reaches into.
#[inline(always)]
pub unsafe fn make_block_unwritten(range: Range<usize>) {
    let (pattern, mut at, last) = ([pattern(); 2], range.start, range.end / GRANULE * GRANULE);
    // SAFETY: the caller's promise, and the module's invariant. Volatile, as a call of `memset` would cost more.
    let fill = |granule: usize, bits: u16| unsafe {
        (granule as *mut __m128i).write_volatile(core::mem::transmute::<[usize; 2], __m128i>(pattern));
        (location(granule) as *mut u16).write_volatile(bits);
    };
    while at < last {
        fill(at, u16::MAX);
        at += GRANULE;
    }
    if last < range.end {
        fill(last, (1 << (range.end % GRANULE)) - 1);
    }
}

/// Fills bytes with the pattern, and sets their bits.
///
/// # Safety
/// They must be writable, and nothing may need their contents.
#[inline]
pub unsafe fn make_unwritten(range: Range<usize>) {
    let (range, pattern) = (range.start..range.end.min(range.start + MOST_TRACKED), pattern());
    let at = |address: usize| pattern.rotate_right(8 * (address % WORD) as u32);
    // SAFETY: every write is within the range.
    unsafe {
        match range.len() {
            0 => return,
            1..WORD => range.clone().for_each(|byte| (byte as *mut u8).write(at(byte) as u8)),
            WORD..GRANULE => [range.start, range.end - WORD]
                .into_iter()
                .for_each(|word| (word as *mut usize).write_unaligned(at(word))),
            _ => {
                let put = |address: usize, word: usize| (address as *mut [usize; 2]).write_unaligned([word; 2]);
                let (last, word) = (range.end - GRANULE, at(range.start));
                (0..range.len() / GRANULE).for_each(|index| put(range.start + index * GRANULE, word));
                put(last, at(last));
            }
        }
    }
    set_all(range, 0xff);
}
