//! The shadow of memory: one byte for each byte, whose set bits were never written.
//!
//! Two values also have another meaning, which is confirmed wherever they are met, so no value is lost to them. Threads
//! never share a shadow byte unless they share the byte.
//!
//! Invariant: every heap byte near a block that is not in a live block has the shadow `FORBIDDEN`.

use core::arch::x86_64::{__m128i, _mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8, _mm_set1_epi8};
use core::ops::Range;
use memtether_checker::{heap, pools, space::Area};
use memtether_sys::linux::{self, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE};
use memtether_sys::{PAGE, file::File, memory, syscall::syscall};
use memtether_translator::layout::{CACHE, END, SHADOW};

pub const WRITTEN: u8 = 0;
pub const UNWRITTEN: u8 = 0xff;
/// In the heap, or after a mapping: the byte is in no live block. Anywhere: the program has poisoned it.
pub const FORBIDDEN: u8 = 0x5a;
/// As the shadow of an aligned word: a call has put its return address there. A mask that repeats cannot make it.
pub const RETURN_ADDRESS: u64 = 0x5d5b_5e5b;

/// From this size, a shadow is mapped and not filled, so that it takes memory only where it comes to differ.
const MAPPED: usize = 1 << 20;
/// As a large block is filled, the shadow of each stretch of this size is given back.
pub const STRETCH: usize = 256 << 10;

/// The part of a range that has a shadow, if it is not a wild one.
fn clip(range: Range<usize>) -> Range<usize> {
    let limit = if range.start < CACHE.end { CACHE.start } else { END };
    range.start.min(limit)..range.end.min(limit).max(range.start.min(limit))
}

pub fn exists(range: &Range<usize>) -> bool {
    clip(range.clone()) == *range
}

/// Other threads may be changing it, as they may the memory itself. Any value is a valid one.
fn bytes<'a>(range: Range<usize>) -> &'a mut [u8] {
    let range = clip(range);
    // SAFETY: the shadow is mapped for good, and holds nothing that Rust depends on.
    unsafe { core::slice::from_raw_parts_mut((SHADOW + range.start) as *mut u8, range.len()) }
}

pub fn read(address: usize, shadow: &mut [u8]) {
    let source = bytes(address..address.saturating_add(shadow.len()));
    shadow[..source.len()].copy_from_slice(source);
}

pub fn word(address: usize) -> u64 {
    bytes(address..address.saturating_add(8)).first_chunk().map_or(0, |word| u64::from_le_bytes(*word))
}

pub fn set(address: usize, shadow: u8) {
    bytes(address..address.saturating_add(1)).fill(shadow);
}

pub fn is_forbidden(address: usize) -> bool {
    room(address) == Some(0) || pools::first_poisoned(pools::span(address, 1)).is_some()
}

pub fn holds_return_address(address: usize) -> bool {
    word(address & !7) == RETURN_ADDRESS
}

/// Visits the shadow in lanes of 16 bytes, with a bit for each byte that is in the range, until `visit` has a result.
#[inline(always)]
fn find_in_lanes<R>(range: Range<usize>, mut visit: impl FnMut(usize, __m128i, u32) -> Option<R>) -> Option<R> {
    let range = clip(range);
    range.clone().step_by(16).find_map(|address| {
        // SAFETY: the shadow goes on for more than this after any clipped range.
        let lane = unsafe { _mm_loadu_si128((SHADOW + address) as *const __m128i) };
        visit(address, lane, (1 << (range.end - address).min(16)) - 1)
    })
}

/// A bit for each byte of a lane that is not `value`.
#[inline(always)]
fn other_than(lane: __m128i, value: u8) -> u32 {
    // SAFETY: every x86-64 processor has SSE2.
    !unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(lane, _mm_set1_epi8(value as i8))) } as u32
}

/// The first address in the range whose shadow is not `WRITTEN`.
#[inline]
pub fn first_marked(range: Range<usize>) -> Option<usize> {
    find_in_lanes(range, |address, lane, wanted| {
        let marked = other_than(lane, WRITTEN) & wanted;
        (marked != 0).then(|| address + marked.trailing_zeros() as usize)
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Survey {
    Written,
    /// Some whole bytes are.
    Unwritten,
    Unusual,
}

#[inline(always)]
pub fn survey(range: Range<usize>) -> Survey {
    let mut marked = 0;
    let unusual = find_in_lanes(range, |_, lane, wanted| {
        let here = other_than(lane, WRITTEN) & wanted;
        marked |= here;
        (here & other_than(lane, UNWRITTEN) != 0).then_some(Survey::Unusual)
    });
    unusual.unwrap_or(if marked == 0 { Survey::Written } else { Survey::Unwritten })
}

#[inline]
pub fn first_unwritten(mut range: Range<usize>) -> Option<usize> {
    loop {
        let first = first_marked(range.clone())?;
        if !holds_return_address(first) {
            return Some(first);
        }
        range.start = range.end.min((first | 7) + 1);
    }
}

/// The first word that the range has a part of, and that holds a return address.
#[inline]
pub fn first_return_address(range: Range<usize>) -> Option<usize> {
    const FURTHEST: usize = 1 << 20;
    (range.start & !7..range.end.min(range.start + FURTHEST)).step_by(8).find(|&word| holds_return_address(word))
}

/// How many bytes from `address` on may be accessed, if it is in the heap or in a mapping that ends inside a page.
#[inline]
pub fn room(address: usize) -> Option<usize> {
    let in_block = |slot: heap::Slot| if slot.is_live() { slot.bytes().end.saturating_sub(address) } else { 0 };
    if Area::Heap.range().contains(&address) {
        Some(heap::slot_at(address).map_or(0, in_block))
    } else {
        crate::mappings::room(address)
    }
}

/// The part of a range that is in the block where it starts.
fn within_block(range: Range<usize>) -> Range<usize> {
    range.start..room(range.start).map_or(range.end, |room| range.end.min(range.start + room))
}

/// Marks a range as written, as far as its block goes.
pub fn define(range: Range<usize>) {
    define_allowed(within_block(range));
}

/// For a range that is known to be within its block.
#[inline]
pub fn define_allowed(range: Range<usize>) {
    if range.len() >= MAPPED {
        fill(range, WRITTEN);
    } else if let Some(first) = first_marked(range.clone()) {
        // A page that is only ever read takes no memory.
        fill(first..range.end, WRITTEN);
        if first / STRETCH != range.end / STRETCH {
            (first.next_multiple_of(STRETCH)..=range.end).step_by(STRETCH).for_each(return_written_stretches);
        }
    }
}

/// Looks at the stretches on both sides of an address. A copy of unwritten bits that another thread is making there just
/// now may be lost, which costs a missed finding.
#[cold]
pub fn return_written_stretches(address: usize) {
    let Some(block) = heap::slot_at(address).filter(|slot| slot.is_live() && slot.size() >= MAPPED) else { return };
    let border = address / STRETCH * STRETCH;
    for stretch in [border - STRETCH..border, border + PAGE..border + STRETCH] {
        if block.start() <= stretch.start && stretch.end <= block.bytes().end && first_marked(stretch.clone()).is_none()
        {
            fill_large(bytes(stretch), WRITTEN);
        }
    }
}

/// For memory that the kernel has just mapped.
pub fn reset(range: Range<usize>) {
    pools::forget(range.clone());
    if range.len() >= MAPPED || Area::Heap.range().contains(&range.start) {
        return define(range);
    }
    let shadow = bytes(range).as_ptr_range();
    // SAFETY: outside the heap, a shadow is private anonymous memory.
    unsafe { memory::discard(shadow.start as usize..shadow.end as usize) };
}

/// The ranges may overlap, and must both be accessible.
pub fn copy(to: usize, from: usize, length: usize) {
    let (target, source) = (bytes(to..to + length).as_mut_ptr_range(), bytes(from..from + length).as_ptr_range());
    let length = (target.end as usize - target.start as usize).min(source.end as usize - source.start as usize);
    // SAFETY: both are that long.
    unsafe { target.start.copy_from(source.start, length) };
}

#[inline]
pub fn fill(range: Range<usize>, value: u8) {
    let shadow = bytes(range);
    match shadow.len() {
        // Most blocks are small, and `rep stosb` is slow to start.
        length @ 16..=256 => {
            let pattern = core::hint::black_box([value; 16]);
            let mut offset = length;
            while offset > 16 {
                offset -= 16;
                shadow[offset..offset + 16].copy_from_slice(core::hint::black_box(&pattern));
            }
            shadow[..16].copy_from_slice(&pattern);
        }
        length @ 8..16 => [0, length - 8].into_iter().for_each(|at| shadow[at..at + 8].copy_from_slice(&[value; 8])),
        length @ 4..8 => [0, length - 4].into_iter().for_each(|at| shadow[at..at + 4].copy_from_slice(&[value; 4])),
        length @ 1..4 => [0, length / 2, length - 1].into_iter().for_each(|at| shadow[at] = value),
        MAPPED.. => fill_large(shadow, value),
        _ => shadow.fill(value),
    }
}

#[cold]
fn fill_large(shadow: &mut [u8], value: u8) {
    let (head, rest) = shadow.split_at_mut(shadow.as_ptr().align_offset(PAGE));
    let (pages, tail) = rest.split_at_mut(rest.len() / PAGE * PAGE);
    head.fill(value);
    tail.fill(value);
    let is_in_heap = Area::Heap.range().contains(&(pages.as_ptr() as usize - SHADOW));
    if value != WRITTEN && !is_in_heap || map_pattern(pages, value).is_none() {
        pages.fill(value);
    }
}

fn map_pattern(pages: &mut [u8], value: u8) -> Option<()> {
    const MOST_MAPPINGS: usize = 64;
    let map = |part: &mut [u8], flags: u32, descriptor: usize| {
        let (protection, flags) =
            (linux::PROT_READ | linux::PROT_WRITE, flags | MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE);
        let arguments = [part.as_ptr() as usize, part.len(), protection as usize, flags as usize, descriptor, 0];
        // SAFETY: it replaces pages of the shadow with others.
        let start = unsafe { syscall(linux::__NR_mmap, arguments) }.ok()?;
        memory::keep_sparse(start, part.len());
        Some(())
    };
    if value == WRITTEN {
        return map(pages, linux::MAP_ANONYMOUS, usize::MAX);
    }
    let (file, pattern) = (File::in_memory(c"memtether").ok()?, [value; 16 * PAGE]);
    let length = (pages.len() / MOST_MAPPINGS).min(4 << 20).next_multiple_of(pattern.len());
    // Writing past this limit would raise a signal.
    (memtether_sys::process::limits(linux::RLIMIT_FSIZE)[0] >= length as u64).then_some(())?;
    (0..length / pattern.len()).try_for_each(|_| file.write_all(&pattern)).ok()?;
    pages.chunks_mut(length).try_for_each(|part| map(part, 0, file.descriptor()))
}
