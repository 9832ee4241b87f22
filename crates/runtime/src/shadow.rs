//! The shadow: for each granule, a cached id of the block there. An entry is filled when it is first missed.
//!
//! Invariant: the entry of every address that the program can use lies in memory that we reserved.

use crate::annotations::views;
use alloc::vec::Vec;
use core::arch::x86_64::*;
use core::ops::Range;
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize, Ordering::Relaxed};
use memtether_abi::Id;
use memtether_abi::layout::{self, GRANULE};
use memtether_checker::block::NULL_LIMIT;
use memtether_checker::descriptor::Descriptor;
use memtether_checker::{heap, ranges, space};
use memtether_sys::{Errno, PAGE, errno, maps::Maps, memory, once::Once};

pub use layout::ADDRESS_MASK;

pub const RANGE: Range<usize> = layout::UNWRITTEN..layout::TABLE_END;
/// How much memory one page of the shadow is about.
const SPAN: usize = PAGE / size_of::<Id>() * GRANULE;

/// The parts of `RANGE` that are ours. With an unlimited stack, the kernel puts libraries inside it.
static RESERVED: Once<Vec<Range<usize>>> = Once::new();

pub fn reserve() -> Result<(), Errno> {
    let mut parts = alloc::vec![RANGE];
    match memory::reserve_at(RANGE) {
        Err(Errno(errno::EEXIST)) => {
            parts = free_parts();
            parts.iter().try_for_each(|part| memory::reserve_at(part.clone()))?;
            parts
                .first()
                .filter(|first| first.start == RANGE.start && first.len() > 1 << 36)
                .ok_or(Errno(errno::EEXIST))?;
        }
        result => result?,
    }
    RESERVED.get_or_init(|| parts);
    entry(0).store(Id::NOWHERE.0, Relaxed);
    Ok(())
}

fn free_parts() -> Vec<Range<usize>> {
    let (mut parts, mut free_from) = (Vec::new(), RANGE.start);
    for taken in Maps::read().iter().map(|mapping| mapping.range).chain(core::iter::once(RANGE.end..usize::MAX)) {
        parts.extend(Some(free_from..taken.start.min(RANGE.end)).filter(|part| !part.is_empty()));
        free_from = free_from.max(taken.end);
    }
    parts
}

pub fn reserved() -> &'static [Range<usize>] {
    RESERVED.get().map_or(&[], Vec::as_slice)
}

/// Whether an address is in our own tables, where the program would natively have found nothing.
pub fn is_forbidden(address: usize) -> bool {
    let is_for_blocks = (space::Area::Heap.range().start..space::Area::Locals.range().end).contains(&address);
    reserved().iter().any(|part| part.contains(&address)) || space::range().contains(&address) && !is_for_blocks
}

/// Whether the instruction at an address has the start of a shadow as its displacement.
pub fn is_read_by(instruction: usize) -> bool {
    let longest_lookup = memtether_sys::program::read_word(instruction).unwrap_or_default().to_le_bytes();
    let is_ours =
        |it: u32| it == layout::TABLE as u32 || it.abs_diff(layout::UNWRITTEN as u32) < layout::NEAR_UNWRITTEN;
    longest_lookup.array_windows().any(|&bytes| is_ours(u32::from_le_bytes(bytes)))
}

pub fn strays_are_ambiguous() -> &'static AtomicU8 {
    // SAFETY: the page of variables is reserved before anything runs.
    unsafe { AtomicU8::from_ptr(layout::STRAYS_ARE_AMBIGUOUS as *mut u8) }
}

pub fn thread_offset() -> &'static AtomicUsize {
    // SAFETY: as above.
    unsafe { AtomicUsize::from_ptr(layout::THREAD_OFFSET as *mut usize) }
}

/// That of a forbidden address may be a part of something else, so it may be read and must not be written.
#[inline]
pub fn entry(address: usize) -> &'static AtomicU32 {
    // SAFETY: the module's invariant.
    unsafe { AtomicU32::from_ptr((layout::TABLE as *mut u32).add((address & ADDRESS_MASK) / GRANULE)) }
}

/// Whether the entry of an address is free to be written.
pub fn can_cache(address: usize) -> bool {
    address & ADDRESS_MASK >= PAGE && !is_forbidden(address & ADDRESS_MASK)
}

fn entries(range: Range<usize>) -> &'static [AtomicU32] {
    // SAFETY: the module's invariant.
    unsafe {
        core::slice::from_raw_parts(
            entry(range.start),
            range.end.div_ceil(GRANULE).saturating_sub(range.start / GRANULE),
        )
    }
}

/// The block, live or not, that an address is in or just after, whatever the pointer was derived from.
#[inline]
pub fn block_at(address: usize) -> Id {
    match Id(entry(address).load(Relaxed)) {
        id if id.0 as i32 >= Id::NOWHERE.0 as i32 && address <= ADDRESS_MASK && !RANGE.contains(&address) => id,
        cached => find(address, cached),
    }
}

#[cold]
fn find(address: usize, cached: Id) -> Id {
    if let Some(host) = views::host_of(cached, address) {
        return host;
    }
    let should_fill = cached == Id::MISSING;
    let window = address / SPAN * SPAN..address / SPAN * SPAN + SPAN;
    if space::Area::Heap.range().contains(&address) {
        let mut at = window.start;
        while let Some(slot) = heap::slot_at(at).filter(|_| should_fill && at < window.end) {
            let end = heap::extent(slot).end.min(window.end);
            fill(at..end, slot.descriptor().id());
            at = end;
        }
        return heap::slot_at(address).map_or(Id::NOWHERE, |slot| slot.descriptor().id());
    }
    if !(NULL_LIMIT..=ADDRESS_MASK).contains(&address) || is_forbidden(address) {
        return Id::NOWHERE;
    }
    let ranges = ranges::open();
    let vacant = if space::range().contains(&address) { Id::NOWHERE } else { Id::UNKNOWN };
    // Each step gives an id, and how far it holds.
    let step = |at: usize| match ranges.overlapping(at..window.end).next() {
        Some(entry) if entry.range.contains(&at) => match entry.slot_at(at) {
            (id, _) if at < Descriptor::of(id).start.get() => (Id::NOWHERE, Descriptor::of(id).start.get()),
            (id, slot) => (id, slot.end),
        },
        next => (vacant, next.map_or(window.end, |entry| entry.range.start)),
    };
    let mut at = window.start;
    while should_fill && at < window.end {
        let (id, end) = step(at);
        fill(at..end.min(window.end), id);
        at = end;
    }
    step(address).0
}

/// Small slots will all be looked up soon. Writing their entries first saves a slow path and a fault for each page.
pub fn fill_for_slots(slots: Range<usize>, slot_size: usize, first: Id) {
    if slot_size > SPAN / 2 {
        return;
    }
    let addresses = |range: Range<usize>| {
        let entries = entries(range).as_ptr_range();
        entries.start as usize..entries.end as usize
    };
    let region = slots.start / space::REGION * space::REGION;
    memory::fill_densely(addresses(region..region + space::REGION), addresses(slots.clone()));
    let bits =
        |range: Range<usize>| crate::uninit::bits::location(range.start)..crate::uninit::bits::location(range.end);
    memory::fill_densely(bits(region..region + space::REGION), bits(slots.clone()));
    memory::populate(addresses(slots.clone()));
    for (start, index) in slots.step_by(slot_size).zip(0..) {
        fill(start..start + slot_size, first.after(index));
    }
}

fn fill(range: Range<usize>, id: Id) {
    for entry in entries(range) {
        if entry.load(Relaxed) == Id::MISSING.0 {
            entry.store(id.0, Relaxed);
        }
    }
}

/// Four entries at once. Volatile, since threads may race on them.
fn four(entries: &[AtomicU32; 4]) -> __m128i {
    // SAFETY: callers pass aligned entries, and any bits are a vector.
    unsafe { entries.as_ptr().cast::<__m128i>().read_volatile() }
}

/// The entries of a range: those before an aligned four, the fours, and the rest.
fn in_fours(range: Range<usize>) -> (&'static [AtomicU32], &'static [[AtomicU32; 4]], &'static [AtomicU32]) {
    let all = entries(range);
    let (head, rest) = all.split_at(all.as_ptr().align_offset(size_of::<__m128i>()).min(all.len()));
    let (fours, tail) = rest.as_chunks();
    (head, fours, tail)
}

/// Sets the entries of a range, apart from the marks of strays.
pub fn label(range: Range<usize>, id: Id) {
    let label_each = |entries: &[AtomicU32]| {
        entries.iter().filter(|it| it.load(Relaxed) & Id::STRAY_MARK == 0).for_each(|it| it.store(id.0, Relaxed));
    };
    let (head, fours, tail) = in_fours(range);
    [head, tail].into_iter().for_each(label_each);
    for entries in fours {
        // SAFETY: every x86-64 has SSE2, and the entries are aligned and are atomics.
        unsafe {
            match _mm_movemask_ps(_mm_castsi128_ps(four(entries))) {
                0 => entries.as_ptr().cast::<__m128i>().cast_mut().write_volatile(_mm_set1_epi32(id.0 as i32)),
                _ => label_each(entries),
            }
        }
    }
}

/// Visits the entries of a range, but may skip those that equal the one before.
pub fn each_change(range: Range<usize>, mut visit: impl FnMut(Id)) {
    let (mut last, (head, fours, tail)) = (Id::MISSING.0, in_fours(range));
    let mut visit_each = |last: &mut u32, entries: &[AtomicU32]| {
        for entry in entries {
            *last = entry.load(Relaxed);
            visit(Id(*last));
        }
    };
    visit_each(&mut last, head);
    for entries in fours {
        // SAFETY: every x86-64 has SSE2.
        if unsafe { _mm_movemask_epi8(_mm_cmpeq_epi32(four(entries), _mm_set1_epi32(last as i32))) } != 0xffff {
            visit_each(&mut last, entries);
        }
    }
    visit_each(&mut last, tail);
}

/// Empties the entries of a range, apart from the marks of strays.
pub fn forget(range: Range<usize>) {
    let clear = |entries: &[AtomicU32]| {
        entries.iter().filter(|entry| Id(entry.load(Relaxed)).is_resolved()).for_each(|entry| {
            views::release(Id(entry.load(Relaxed)));
            entry.store(Id::MISSING.0, Relaxed);
        });
    };
    if range.len() <= 16 * SPAN || memory::swap_is_used() {
        return clear(entries(range));
    }
    let all = entries(range);
    let start = all.as_ptr() as usize;
    memory::resident_parts(start..start + size_of_val(all), |part| {
        clear(&all[(part.start - start) / size_of::<Id>()..(part.end - start) / size_of::<Id>()]);
    });
}
