//! Decides which bytes that are suspected of being unwritten really are, and follows them through stores and copies.
//!
//! Foreign code and the kernel write memory and leave its bits set. But they also overwrite the pattern, and then the
//! bits are *healed*. A byte that they wrote may equal the pattern's, so in exposed memory one byte proves nothing.

pub mod bits;
pub mod entries;
pub mod exposure;
mod odd_bytes;
pub mod origins;

use bits::WORD;
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memtether_abi::Origin;
use memtether_abi::layout::{GRANULE, copies};
use memtether_checker::fences;
use memtether_checker::heap::{self, Slot};
use memtether_native::readable;
use memtether_sys::{PAGE, program};

/// This many bytes of the pattern in their order are taken to be no accident.
const CONVINCING: u32 = 4;
/// Once one word has been healed, its neighbours have mostly been written too.
const HEALED_AHEAD: usize = 256;
/// After this many copies of padding, they are worth more as fast ones than as exact ones.
const EXACT_COPIES: usize = 1 << 20;
/// How many granules of one copy keep their origin.
const MOST_ORIGINS: usize = 256;

/// Stands in an odd byte's place for its unwritten bits, if only the program's word makes it unwritten.
const DECLARED: u8 = 0;
/// Filling commits memory that the program may never touch, so past this much heap only a block's start is followed.
const LARGE_HEAP: usize = 1 << 30;
const TRACKED_IN_A_LARGE_HEAP: usize = 1 << 20;

static COPIES: AtomicUsize = AtomicUsize::new(0);

fn position_in_pattern(byte: u8) -> Option<usize> {
    bits::pattern().to_le_bytes().iter().position(|&it| it == byte)
}

/// Whether a number is a piece of the pattern that is too long for an accident. No `bool` that was written is any piece.
pub fn is_from_pattern(value: u128, is_bool: bool) -> bool {
    let mask = if is_bool { 0xff } else { (1 << (8 * CONVINCING)) - 1 };
    (0..WORD as u32).any(|bytes| (bits::pattern().rotate_right(8 * bytes) ^ value as usize) & mask == 0)
}

/// Whether an address is a short way from a pointer that was never written.
pub fn is_near_pattern(address: usize) -> bool {
    address.abs_diff(bits::pattern()) >> 40 == 0
}

/// What an aligned word's contents say of its suspect bytes.
struct Evidence {
    /// The unwritten bits of each.
    shadow: [u8; WORD],
    /// The bytes that are in the pattern's order, or were computed from unwritten ones.
    orderly: u8,
}

/// Heals the word instead, if any suspect byte has changed. It must be readable.
fn weigh(word: usize) -> Option<Evidence> {
    // SAFETY: the program is accessing some of this aligned word.
    let (suspects, contents) = (bits::of_word(word).load(Relaxed), unsafe { program::word(word) });
    let (mut evidence, mut rotation) = (Evidence { shadow: [0; WORD], orderly: 0 }, None);
    for (index, byte) in contents.to_le_bytes().into_iter().enumerate().filter(|it| suspects >> it.0 & 1 == 1) {
        let (shadow, is_orderly) = match odd_bytes::get(word + index) {
            // Foreign code may well write what a recycled piece held before.
            Some([DECLARED, known]) if known == byte => (0xff, exposure::has_only_checked_code_run()),
            Some([shadow, known]) if known == byte => (shadow, shadow == 0xff),
            _ if let Some(position) = position_in_pattern(byte) => {
                let own = position.wrapping_sub(index) % WORD;
                (0xff, *rotation.get_or_insert(own) == own)
            }
            _ => {
                bits::of_word(word).store(suspects & intact_halves(contents), Relaxed);
                return None;
            }
        };
        evidence.shadow[index] = shadow;
        evidence.orderly |= u8::from(is_orderly) << index;
    }
    Some(evidence)
}

/// A bit for each byte of the halves of a word that are still as they were filled.
fn intact_halves(contents: usize) -> u8 {
    let changed = contents ^ bits::pattern();
    0x0f * u8::from(changed as u32 == 0) + 0xf0 * u8::from(changed >> 32 == 0)
}

fn heal(range: Range<usize>) {
    // SAFETY: callers pass memory that can be read.
    let is_intact = |&word: &usize| unsafe { program::word(word) } == bits::pattern();
    bits::suspect_words(range).filter(|word| !is_intact(word)).for_each(|word| _ = weigh(word));
}

/// Visits each unwritten byte of a range that can be read, with its unwritten bits, until `visit` gives something.
/// No `bool` that was written has a byte of the pattern.
fn find_unwritten<T>(range: Range<usize>, is_bool: bool, mut visit: impl FnMut(usize, u8) -> Option<T>) -> Option<T> {
    bits::suspect_words(range.clone()).find_map(|word| {
        let Evidence { shadow, orderly } = weigh(word).or_else(|| {
            heal(word..(word + HEALED_AHEAD).min((word + 1).next_multiple_of(PAGE)));
            weigh(word)
        })?;
        let wanted = bits::part_in(word, &range);
        let is_convincing =
            (orderly & wanted).count_ones() >= CONVINCING || is_bool && odd_bytes::get(range.start).is_none();
        if !is_convincing && exposure::is_exposed(word) {
            bits::update(word, wanted, 0);
            return None;
        }
        (0..WORD).filter(|&it| wanted >> it & 1 == 1 && shadow[it] != 0).find_map(|it| visit(word + it, shadow[it]))
    })
}

#[inline]
pub fn first_unwritten(range: Range<usize>) -> Option<usize> {
    find_unwritten(bits::first_set(range.clone())?..range.end, false, |address, _| Some(address))
}

fn examine_load(address: usize, is_bool: bool, shadow: &mut [u8]) -> Option<Origin> {
    let mut first = None;
    shadow.iter_mut().for_each(|byte| *byte = 0);
    find_unwritten::<()>(address..address + shadow.len(), is_bool, |at, bits| {
        (shadow[at - address], first) = (bits, first.or(Some(at)));
        None
    });
    first.map(|address| origins::resolve(Origin::at(address)))
}

/// Called just before the store.
fn store(address: usize, shadow: &[u8], contents: &[u8], origin: Origin) {
    for (at, (&unwritten, &byte)) in (address..).zip(shadow.iter().zip(contents)) {
        bits::update(at, 1 << (at % WORD), u8::from(unwritten != 0) << (at % WORD));
        let is_odd = unwritten != 0 && (unwritten != 0xff || position_in_pattern(byte).is_none());
        odd_bytes::set(at, is_odd.then_some([unwritten, byte]));
    }
    if let Some(offset) = shadow.iter().position(|&it| it != 0) {
        origins::note(address + offset, origins::of_block(address), origins::resolve(origin));
    }
}

#[inline]
pub fn copy(to: usize, from: usize, size: usize) {
    if bits::first_set(from..from + size).is_none() {
        bits::clear(to..to + size)
    } else {
        copy_suspects(to, from, size)
    }
}

/// `realloc` may have moved the pages, so the old contents say nothing.
pub fn move_block(from: Slot, to: Slot) {
    let size = from.size().min(to.size());
    match bits::first_set(from.start()..from.start() + size) {
        None => bits::clear(to.start()..to.start() + size),
        Some(_) => _ = carry(to.start(), from.start(), size),
    }
}

fn copy_suspects(to: usize, from: usize, size: usize) {
    if to.abs_diff(from) >= size {
        heal(from..from + size);
    }
    if carry(to, from, size) && size <= PAGE {
        consider_inlining(from);
    }
}

/// Copies all that is known of some bytes, and gives whether any is a suspect.
fn carry(to: usize, from: usize, size: usize) -> bool {
    let overlaps = to.abs_diff(from) < size;
    let (source, holder) = (origins::of_block(from), origins::of_block(to));
    let mut last_granule = 0;
    let granules = bits::suspect_words(from..from + size)
        .filter(|word| core::mem::replace(&mut last_granule, word / GRANULE) != word / GRANULE);
    for at in granules.take(if overlaps { 0 } else { MOST_ORIGINS }).map(|word| word.max(from)) {
        let origin = origins::at(at, source);
        let last = (at | (GRANULE - 1)).min(from + size - 1);
        [at, last].into_iter().for_each(|it| origins::note(it - from + to, holder, origin));
    }
    let is_suspect = bits::first_set(from..from + size).is_some();
    if is_suspect && exposure::is_exposed(from) {
        exposure::expose(to);
    }
    copy_odd_bytes(to, from, size);
    bits::copy(to, from, size);
    is_suspect
}

fn copy_odd_bytes(to: usize, from: usize, size: usize) {
    let has_some = |start: usize| {
        (start / PAGE..(start + size).div_ceil(PAGE)).any(|page| odd_bytes::may_be_in_page_of(page * PAGE))
    };
    if has_some(from) || has_some(to) {
        let copy_byte = |offset: usize| {
            if bits::from(from + offset) & 1 == 1 {
                odd_bytes::set(to + offset, odd_bytes::get(from + offset));
            }
        };
        if to < from { (0..size).for_each(copy_byte) } else { (0..size).rev().for_each(copy_byte) }
    }
}

/// Compiled code copies only the bits, and so cannot tell the target that it has become exposed.
fn consider_inlining(from: usize) {
    let count = COPIES.load(Relaxed);
    if count < EXACT_COPIES {
        COPIES.store(count + 1, Relaxed);
    } else if odd_bytes::copy_mode(from).load(Relaxed) == 0 {
        exposure::expose_all();
        odd_bytes::copy_mode(from).store(copies::INLINE, Relaxed);
    }
}

/// A heap block has been made or has grown. The bytes before `kept` have been given their contents and bits.
#[inline]
pub fn begin_block(slot: Slot, kept: usize, is_zeroed: bool) {
    if kept == 0 {
        exposure::note_birth(slot);
    }
    let fresh = slot.start() + kept..slot.bytes().end;
    if is_zeroed {
        return bits::clear(fresh.start..fresh.end.min(fresh.start + bits::MOST_TRACKED));
    }
    if kept == 0 && fresh.len() <= bits::MOST_BY_GRANULES {
        // SAFETY: the block is this thread's alone as yet, starts on a granule and has a gap after it.
        unsafe { bits::make_block_unwritten(fresh.clone()) };
        return fences::move_to(slot, fresh.len());
    }
    let is_costly = slot.size() > TRACKED_IN_A_LARGE_HEAP && heap::footprint() > LARGE_HEAP;
    let tracked = if is_costly { TRACKED_IN_A_LARGE_HEAP } else { bits::MOST_TRACKED };
    // SAFETY: the block is this thread's alone as yet.
    unsafe { bits::make_unwritten(fresh.start..fresh.end.min(slot.start() + tracked).max(fresh.start)) };
}

/// As a small block has while `begin_block` fills it by whole granules, before that mends its fence.
pub fn has_pattern_over_fence(slot: Slot) -> bool {
    let (end, pattern) = (slot.bytes().end, bits::pattern().to_le_bytes());
    let mut spill = end..end.next_multiple_of(memtether_abi::layout::GRANULE);
    let holds_pattern = |at: usize| program::read_word(at).is_some_and(|word| word as u8 == pattern[at % WORD]);
    slot.size() <= bits::MOST_BY_GRANULES && !spill.is_empty() && spill.all(holds_pattern)
}

/// The program says that these bytes count as unwritten. It may rely on their contents all the same, so they stay.
pub fn declare_unwritten(range: Range<usize>) {
    for address in range.take(odd_bytes::MOST_AT_ONCE).take_while(|&address| readable::is(address)) {
        // SAFETY: it can be read.
        let contents = unsafe { program::word(address / WORD * WORD) }.to_le_bytes()[address % WORD];
        bits::update(address, 1 << (address % WORD), 1 << (address % WORD));
        odd_bytes::set(address, Some([DECLARED, contents]));
    }
}
