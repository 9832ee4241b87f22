//! Mappings that we own.

use crate::syscall::{Errno, syscall};
use crate::{PAGE, linux};
use core::ops::Range;

const RESERVED: u32 = linux::MAP_PRIVATE | linux::MAP_ANONYMOUS | linux::MAP_NORESERVE;

fn map(address: usize, length: usize, flags: u32) -> Result<usize, Errno> {
    let protection = (linux::PROT_READ | linux::PROT_WRITE) as usize;
    // SAFETY: no caller passes `MAP_FIXED`, so the new mapping replaces nothing.
    unsafe { syscall(linux::__NR_mmap, [address, length, protection, flags as usize, usize::MAX, 0]) }
}

/// Keeps a vast and sparse mapping out of core dumps, and from being filled two megabytes at a time.
pub fn keep_sparse(start: usize, length: usize) {
    for advice in [linux::MADV_DONTDUMP, linux::MADV_NOHUGEPAGE] {
        // SAFETY: neither piece of advice changes any memory.
        let _ = unsafe { syscall(linux::__NR_madvise, [start, length, advice as usize]) };
    }
}

/// Call as a reserved table that fills from its start grows by `next`. Once it is large, the rest gets huge pages.
pub fn fill_densely(table: Range<usize>, next: Range<usize>) {
    const HUGE_PAGE: usize = 2 << 20;
    let rest = (table.start + HUGE_PAGE / 2).next_multiple_of(HUGE_PAGE);
    if next.contains(&rest) {
        prefer_huge_pages(rest..table.end);
    }
}

pub fn prefer_huge_pages(range: Range<usize>) {
    let start = range.start / PAGE * PAGE;
    // SAFETY: the advice changes no memory.
    let _ = unsafe { syscall(linux::__NR_madvise, [start, range.end - start, linux::MADV_HUGEPAGE as usize]) };
}

/// Makes the pages of a range ready for writing, at less than the cost of a fault for each.
pub fn populate(range: Range<usize>) {
    let start = range.start / PAGE * PAGE;
    // SAFETY: the advice changes no memory.
    let _ = unsafe { syscall(linux::__NR_madvise, [start, range.end - start, linux::MADV_POPULATE_WRITE as usize]) };
}

/// Maps zeroed memory, which costs nothing until it is touched, wherever there is room.
pub fn reserve(length: usize) -> Result<usize, Errno> {
    reserve_near(0, length)
}

/// As [`reserve`], at `hint` if there is room.
pub fn reserve_near(hint: usize, length: usize) -> Result<usize, Errno> {
    map(hint, length, RESERVED).inspect(|&start| keep_sparse(start, length))
}

/// As [`reserve`], at an exact place. Fails with `EEXIST` if any of it is taken.
pub fn reserve_at(range: Range<usize>) -> Result<(), Errno> {
    map(range.start, range.len(), RESERVED | linux::MAP_FIXED_NOREPLACE).map(|start| keep_sparse(start, range.len()))
}

/// # Safety
/// Nothing may use the range again.
pub unsafe fn unmap(range: Range<usize>) -> Result<(), Errno> {
    // SAFETY: the caller's promise.
    unsafe { syscall(linux::__NR_munmap, [range.start, range.len()]) }.map(drop)
}

/// # Safety
/// Nothing may go on to use the range in a way that `protection` forbids.
pub unsafe fn protect(range: Range<usize>, protection: u32) -> Result<(), Errno> {
    // SAFETY: the caller's promise.
    unsafe { syscall(linux::__NR_mprotect, [range.start, range.len(), protection as usize]) }.map(drop)
}

/// Zeroes a range, and gives the whole pages of a large one back to the system.
///
/// # Safety
/// The range must be writable private anonymous memory whose contents nothing needs.
pub unsafe fn discard(range: Range<usize>) {
    const WORTH_A_SYSTEM_CALL: usize = 8 * PAGE;
    let pages = range.start.next_multiple_of(PAGE)..range.end / PAGE * PAGE;
    // SAFETY: every part lies in the range, which the caller gives up.
    unsafe {
        let zero = |part: Range<usize>| (part.start as *mut u8).write_bytes(0, part.len());
        if pages.len() >= WORTH_A_SYSTEM_CALL
            && syscall(linux::__NR_madvise, [pages.start, pages.len(), linux::MADV_DONTNEED as usize]).is_ok()
        {
            zero(range.start..pages.start);
            zero(pages.end..range.end);
        } else {
            zero(range);
        }
    }
}

/// Whether anything is mapped at an address, whatever its protection.
pub fn is_mapped(address: usize) -> bool {
    let mut resident = 0u8;
    // SAFETY: the kernel writes one byte for the one page.
    let result = unsafe { syscall(linux::__NR_mincore, [address / PAGE * PAGE, 1, &raw mut resident as usize]) };
    result != Err(Errno(crate::errno::ENOMEM))
}

/// Visits the parts of a range that are in physical memory, which skips what was never touched.
pub fn resident_parts(range: Range<usize>, mut visit: impl FnMut(Range<usize>)) {
    let mut resident = [0u8; 1024];
    let window = resident.len() * PAGE;
    for start in (range.start / PAGE * PAGE..range.end).step_by(window) {
        let pages = (range.end - start).min(window).div_ceil(PAGE);
        // SAFETY: the kernel writes one byte for each page, and the buffer has that many.
        if unsafe { syscall(linux::__NR_mincore, [start, pages * PAGE, resident.as_mut_ptr() as usize]) }.is_err() {
            continue;
        }
        // Most of a thread's stack has never been touched.
        let absent = resident[..pages].as_chunks::<16>().0.iter().take_while(|&&pages| pages == [0; 16]).count() * 16;
        visit_runs(start + absent * PAGE, &range, &resident[absent..pages], |page| page & 1 == 1, &mut visit);
    }
}

/// As [`resident_parts`], with what is in swap too. Where that cannot be told, it is the whole range.
pub fn touched_parts(range: Range<usize>, mut visit: impl FnMut(Range<usize>)) {
    const PRESENT_OR_SWAPPED: u64 = 3 << 62;
    let Ok(map) = crate::file::File::open(c"/proc/thread-self/pagemap") else { return visit(range) };
    let mut entries = alloc::vec![0u64; 4096];
    for start in (range.start / PAGE * PAGE..range.end).step_by(entries.len() * PAGE) {
        let pages = (range.end - start).div_ceil(PAGE).min(entries.len());
        let arguments = [map.descriptor(), entries.as_mut_ptr() as usize, pages * 8, start / PAGE * 8];
        // SAFETY: the kernel writes one word for each page, and the buffer has that many.
        if unsafe { syscall(linux::__NR_pread64, arguments) } != Ok(pages * 8) {
            entries.fill(PRESENT_OR_SWAPPED);
        }
        visit_runs(start, &range, &entries[..pages], |entry| entry & PRESENT_OR_SWAPPED != 0, &mut visit);
    }
}

/// `pages` describes those from `start` on.
fn visit_runs<T>(
    mut start: usize,
    range: &Range<usize>,
    pages: &[T],
    is_wanted: impl Fn(&T) -> bool,
    visit: &mut impl FnMut(Range<usize>),
) {
    for run in pages.chunk_by(|a, b| is_wanted(a) == is_wanted(b)) {
        let end = start + run.len() * PAGE;
        if is_wanted(&run[0]) {
            visit(start.max(range.start)..end.min(range.end));
        }
        start = end;
    }
}

const TOTAL_RAM: usize = 4;
const TOTAL_SWAP: usize = 8;
const FREE_SWAP: usize = 9;

fn system_information() -> Option<[usize; 14]> {
    let mut information = [0; 14];
    // SAFETY: the buffer is as large as `struct sysinfo`.
    unsafe { syscall(linux::__NR_sysinfo, [information.as_mut_ptr() as usize]) }.ok().map(|_| information)
}

/// The machine's memory and swap, in bytes.
pub fn installed() -> usize {
    system_information().map_or(usize::MAX, |information| information[TOTAL_RAM] + information[TOTAL_SWAP])
}

/// Whether a page that is not resident may still hold data.
pub fn swap_is_used() -> bool {
    system_information().is_none_or(|information| information[FREE_SWAP] != information[TOTAL_SWAP])
}

/// Moves whole pages without copying them, and leaves zeros behind.
///
/// # Safety
/// Both ranges must be private anonymous memory, and nothing may need the old contents of either.
pub unsafe fn move_pages(from: Range<usize>, to: usize) -> Result<(), Errno> {
    let flags = linux::MREMAP_MAYMOVE | linux::MREMAP_FIXED | linux::MREMAP_DONTUNMAP;
    // SAFETY: the caller's promise.
    unsafe { syscall(linux::__NR_mremap, [from.start, from.len(), from.len(), flags as usize, to]) }.map(drop)
}

/// The size of a System V segment of shared memory.
pub fn shared_segment_size(id: usize) -> Result<usize, Errno> {
    const STAT: usize = 2;
    const SIZE_FIELD: usize = 6;
    let mut status = [0usize; 14];
    // SAFETY: the buffer is a `struct shmid_ds`.
    unsafe { syscall(linux::__NR_shmctl, [id, STAT, status.as_mut_ptr() as usize]) }.map(|_| status[SIZE_FIELD])
}
