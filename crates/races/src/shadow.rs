//! What is remembered of each eight bytes of memory: a filter, up to four accesses, and which bytes begin an object.
//!
//! Each of those has a plane of its own, so memory that one thread uses once touches only two of them.
//!
//! Invariant: once [`open`] has run, every entry of the table leads into our reservation, which is never unmapped.

use core::ops::Range;
use core::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::Release};
use memtether_abi::races::{CHUNK_BITS, GRANULE, TABLE, covering};
use memtether_checker::reporter;
use memtether_sys::{Errno, PAGE, memory};

pub const CELLS: usize = 4;
const CHUNK: usize = 1 << CHUNK_BITS;
/// The excess keeps a granule's words out of each other's cache sets.
const PLANE: usize = CHUNK + 17 * PAGE + 9 * 64;
const MARKS: usize = (1 + CELLS) * PLANE;
const STRIDE: usize = (MARKS + CHUNK / GRANULE).next_multiple_of(PAGE);
/// The first is never written, and stands for every chunk that has none. The second holds the table of sites.
const STRIDES: usize = 1024;
const FIRST_FREE_STRIDE: usize = 2;

const RESERVED_BYTES: usize = STRIDES * STRIDE;

static BASE: AtomicUsize = AtomicUsize::new(0);
static USED: AtomicUsize = AtomicUsize::new(FIRST_FREE_STRIDE);

pub fn reserve() -> Result<(), Errno> {
    memory::reserve_at(TABLE)?;
    memory::reserve(RESERVED_BYTES).map(|base| BASE.store(base, Relaxed))
}

/// The detector's mappings, which hold none of the program's pointers.
pub fn own_memory() -> impl Iterator<Item = Range<usize>> {
    let base = BASE.load(Relaxed);
    [TABLE, base..base + RESERVED_BYTES].into_iter().filter(move |_| base != 0)
}

/// Zeroed words, for the one table that needs them.
#[inline]
pub fn spare_words<const COUNT: usize>() -> &'static [AtomicU64; COUNT] {
    // SAFETY: the detector has started, and nothing else uses this stride.
    unsafe { &*((BASE.load(Relaxed) + STRIDE) as *const _) }
}

#[inline]
fn table() -> &'static [AtomicUsize] {
    // SAFETY: it is reserved as the detector starts.
    unsafe { core::slice::from_raw_parts(TABLE.start as *const _, TABLE.len() / size_of::<usize>()) }
}

#[inline]
fn unassigned(chunk: usize) -> usize {
    BASE.load(Relaxed).wrapping_sub(chunk * CHUNK)
}

/// Call it before the second thread starts.
pub fn open() {
    table().iter().enumerate().for_each(|(chunk, entry)| entry.store(unassigned(chunk), Relaxed));
}

/// The shadow of eight aligned bytes.
#[derive(Clone, Copy)]
pub struct Granule {
    filter: usize,
    marks: usize,
}

impl Granule {
    /// `None` if nothing has been remembered anywhere near.
    #[inline]
    pub fn existing(address: usize) -> Option<Self> {
        let distance = table().get(address / CHUNK)?.load(Relaxed);
        let (filter, offset) = ((address & !(GRANULE - 1)).wrapping_add(distance), address % CHUNK / GRANULE);
        let marks = filter.wrapping_sub(offset * GRANULE).wrapping_add(MARKS + offset);
        (distance != unassigned(address / CHUNK)).then_some(Self { filter, marks })
    }

    #[inline]
    pub fn at(address: usize) -> Option<Self> {
        Self::existing(address).or_else(|| Self::in_new_chunk(address))
    }

    #[cold]
    fn in_new_chunk(address: usize) -> Option<Self> {
        let (chunk, entry) = (address / CHUNK, table().get(address / CHUNK)?);
        let stride = USED.fetch_add(1, Relaxed);
        if stride == STRIDES {
            reporter::notice(
                "the program has touched more than 1,000 gigabytes; races in further ones are not watched",
            );
        }
        let distance = (stride < STRIDES).then(|| unassigned(chunk).wrapping_add(stride * STRIDE))?;
        let _ = entry.compare_exchange(unassigned(chunk), distance, Relaxed, Relaxed);
        Self::existing(address)
    }

    /// It must be in the same chunk.
    #[inline]
    pub fn after(self, granules: usize) -> Self {
        Self { filter: self.filter + granules * GRANULE, marks: self.marks + granules }
    }

    #[inline]
    pub fn filter(self) -> &'static AtomicU64 {
        // SAFETY: the module's invariant.
        unsafe { AtomicU64::from_ptr(self.filter as *mut u64) }
    }

    /// With `spares_objects`, it covers no byte at which an object begins, so that each access there is seen.
    #[inline(always)]
    pub fn set_filter(self, filter: u64, spares_objects: bool) {
        self.filter().store(filter, Release);
        if spares_objects && let marks @ 1.. = self.marks().load(Relaxed) {
            self.filter().fetch_and(!covering(marks, true), Relaxed);
        }
    }

    #[inline]
    pub fn cell(self, index: usize) -> &'static AtomicU64 {
        // SAFETY: the module's invariant.
        unsafe { AtomicU64::from_ptr((self.filter + (1 + index % CELLS) * PLANE) as *mut u64) }
    }

    /// A bit for each byte at which a synchronising object begins.
    #[inline]
    pub fn marks(self) -> &'static AtomicU8 {
        // SAFETY: the module's invariant.
        unsafe { AtomicU8::from_ptr(self.marks as *mut u8) }
    }
}

/// A range, cut where chunks end.
#[inline]
pub fn by_chunk(mut range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    range.end = range.end.min(table().len() * CHUNK);
    core::iter::from_fn(move || {
        let part = range.start..range.end.min((range.start | (CHUNK - 1)).saturating_add(1));
        range.start = part.end;
        (!part.is_empty()).then_some(part)
    })
}

/// Visits the parts of a long range in which something may be remembered.
pub fn used_parts(range: Range<usize>, mut visit: impl FnMut(Range<usize>)) {
    for part in by_chunk(range) {
        if let Some(first) = Granule::existing(part.start) {
            let distance = first.filter.wrapping_sub(part.start & !(GRANULE - 1));
            let filters = part.start.wrapping_add(distance)..part.end.wrapping_add(distance);
            memory::resident_parts(filters, |it| visit(it.start.wrapping_sub(distance)..it.end.wrapping_sub(distance)));
        }
    }
}

/// The memory has been given a new use. It takes no lock.
#[inline]
pub fn forget(range: Range<usize>) {
    clear(range, true);
}

/// As [`forget`], for a range of which some part may still be in its old use. Its objects stay, since losing what one
/// has ordered would make false races.
pub fn forget_accesses(range: Range<usize>) {
    clear(range, false);
}

#[inline]
fn clear(range: Range<usize>, with_objects: bool) {
    const LONG: usize = 256 << 10;
    if !crate::has_threads() {
        return;
    }
    for part in by_chunk(range) {
        let Some(first) = Granule::existing(part.start) else { continue };
        let count = part.end.div_ceil(GRANULE) - part.start / GRANULE;
        if part.len() >= LONG {
            let end = Granule { marks: first.marks + count * usize::from(with_objects), ..first.after(count) };
            // SAFETY: both lie in planes, where zeros stand for nothing known.
            [first.filter..end.filter, first.marks..end.marks]
                .into_iter()
                .for_each(|it| unsafe { memory::discard(it) });
            continue;
        }
        for granule in (0..count).map(|index| first.after(index)) {
            granule.filter().store(0, Relaxed);
            if with_objects && granule.marks().load(Relaxed) != 0 {
                granule.marks().store(0, Relaxed);
            }
        }
    }
}
