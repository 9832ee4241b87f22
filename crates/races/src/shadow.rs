//! What is remembered of each eight bytes of memory: a filter, up to four accesses, and which bytes begin an object.
//!
//! Each of those has a plane of its own, so memory that one thread uses once touches only two of them.
//!
//! Invariant: once [`open`] has run, every entry of the table leads into our reservation, which is never unmapped.

use core::ops::Range;
use core::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::Release};
use memtether_abi::races::{CHUNK_BITS, GRANULE, NEEDS, Part, TABLE, covering};
use memtether_checker::{reporter, space::REGION};
use memtether_sys::{Errno, PAGE, memory, program};

pub const CELLS: usize = 4;
pub const HUGE_PAGE: usize = 2 << 20;
const CHUNK: usize = 1 << CHUNK_BITS;
/// The excess keeps a granule's words out of each other's cache sets.
const PLANE: usize = CHUNK + 17 * PAGE + 9 * 64;
const MARKS: usize = (1 + CELLS) * PLANE;
const STRIDE: usize = (MARKS + CHUNK / GRANULE).next_multiple_of(PAGE);
/// The first is never written, and stands for every chunk that has none.
const STRIDES: usize = 1024;
/// What is at fixed addresses: the table, the needs of inline tests, and the words of [`spare_words`].
const FIXED: Range<usize> = TABLE.start..SPARE + (11 << 20);
/// The first of those words get a huge page.
const SPARE: usize = NEEDS.end.next_multiple_of(HUGE_PAGE);

const RESERVED_BYTES: usize = STRIDES * STRIDE;

static BASE: AtomicUsize = AtomicUsize::new(0);
static USED: AtomicUsize = AtomicUsize::new(1);

pub fn reserve() -> Result<(), Errno> {
    memory::reserve_at(FIXED)?;
    memory::reserve(RESERVED_BYTES).map(|base| BASE.store(base, Relaxed))
}

/// The detector's mappings, which hold none of the program's pointers.
pub fn own_memory() -> impl Iterator<Item = Range<usize>> {
    let base = BASE.load(Relaxed);
    [FIXED, base..base + RESERVED_BYTES].into_iter().filter(move |_| base != 0)
}

/// Zeroed words, of which each table takes its own.
#[inline]
pub fn spare_words<const FIRST: usize, const COUNT: usize>() -> &'static [AtomicU64; COUNT] {
    const { assert!(SPARE + (FIRST + COUNT) * size_of::<u64>() <= FIXED.end) };
    // SAFETY: they are reserved as the detector starts.
    unsafe { &*((SPARE + FIRST * size_of::<u64>()) as *const _) }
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
    memory::prefer_huge_pages(SPARE..SPARE + HUGE_PAGE);
    table().iter().enumerate().for_each(|(chunk, entry)| entry.store(unassigned(chunk), Relaxed));
    for (part, writes) in Part::all().flat_map(|part| [(part, false), (part, true)]) {
        let row: [u64; GRANULE] = core::array::from_fn(|offset| part.needs(offset, writes));
        // SAFETY: it is reserved as the detector starts, and no code reads it yet.
        unsafe { (part.row(writes) as *mut [u64; GRANULE]).write(row) };
    }
}

/// The shadow of eight aligned bytes.
#[derive(Clone, Copy)]
pub struct Granule {
    filter: usize,
    /// Of its first byte, or of any other.
    address: usize,
}

impl Granule {
    /// `None` if nothing has been remembered anywhere near.
    #[inline]
    pub fn existing(address: usize) -> Option<Self> {
        let distance = table().get(address / CHUNK)?.load(Relaxed);
        let filter = (address & !(GRANULE - 1)).wrapping_add(distance);
        (filter >= BASE.load(Relaxed) + STRIDE).then_some(Self { filter, address })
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
        Self { filter: self.filter + granules * GRANULE, address: self.address + granules * GRANULE }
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
        &self.marks_of(1)[0]
    }

    /// The marks of it and of the granules after it, which must be in its chunk.
    #[inline]
    fn marks_of(self, granules: usize) -> &'static [AtomicU8] {
        let offset = self.address % CHUNK / GRANULE;
        // SAFETY: the module's invariant.
        unsafe { core::slice::from_raw_parts((self.filter - offset * GRANULE + MARKS + offset) as *const _, granules) }
    }
}

#[inline]
pub fn is_in_one_chunk(address: usize, size: usize) -> bool {
    address % CHUNK + size <= CHUNK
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

/// Starts to fetch the shadow that will soon be written for a block at this address.
#[inline]
pub fn expect(address: usize) {
    if crate::has_threads()
        && let Some(granule) = Granule::existing(address)
    {
        [granule.filter, granule.filter + PLANE, granule.marks().as_ptr() as usize]
            .into_iter()
            .for_each(program::prefetch);
    }
}

/// All of this memory is likely to be used, so the planes that most accesses write may have huge pages there.
#[cold]
pub fn expect_dense_use(range: Range<usize>) {
    for part in by_chunk(range).filter(|_| crate::has_threads()) {
        let Some(first) = Granule::at(part.start) else { continue };
        (0..3).map(|plane| first.filter + plane * PLANE).for_each(|it| memory::prefer_huge_pages(it..it + part.len()));
    }
}

/// The heap has these new slots. Once a class of small ones is large, it will go on to fill what follows them.
pub fn heap_grew(slots: Range<usize>, slot_size: usize) {
    let passes_huge_page = slots.start.next_multiple_of(HUGE_PAGE) < slots.end;
    if passes_huge_page && slot_size <= PAGE && slots.start % REGION >= HUGE_PAGE / 2 {
        expect_dense_use(slots.start..slots.end + 2 * HUGE_PAGE);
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
        let marks = first.marks_of(if with_objects { count } else { 0 });
        if part.len() >= LONG {
            let Range { start, end } = marks.as_ptr_range();
            for plane in [first.filter..first.after(count).filter, start as usize..end as usize] {
                // SAFETY: it lies in a plane, where zeros stand for nothing known.
                unsafe { memory::discard(plane) };
            }
        } else {
            (0..count).for_each(|index| first.after(index).filter().store(0, Relaxed));
            marks.iter().filter(|marks| marks.load(Relaxed) != 0).for_each(|marks| marks.store(0, Relaxed));
        }
    }
}
