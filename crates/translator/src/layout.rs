//! Where things are in the address space.
//!
//! Code is kept low, the program's below 2 GiB and ours below 4 GiB, so that an address fits in an instruction.
//! With a shadow, everything above [`END`] is ours or reserved, which makes the kernel map the program's memory below.

use core::ops::Range;
use memtether_sys::linux::{self, MAP_ANONYMOUS, MAP_FIXED_NOREPLACE, MAP_NORESERVE, MAP_PRIVATE};
use memtether_sys::syscall::syscall;
use memtether_sys::{Errno, PAGE, allocator::Private, limits::Allowance, maps::Maps, memory};

/// The end of the program's addresses, if there is a shadow.
pub const END: usize = 1 << 45;
/// The distance from a byte to its shadow. Processors take addresses whose low bits are equal for the same: they would
/// evict each for the other, and make a load of one wait for a store to the other.
pub const SHADOW: usize = END + 0x15800;
pub const SHADOW_AREA: Range<usize> = END..2 * END + (1 << 20);
/// Where position-independent code goes while there is room. Programs that want a fixed address pick rounder ones.
pub(crate) const NEAR_CODE: Range<usize> = 0x1340_0000..0x4000_0000;
/// The code cache and its tables.
pub const CACHE: Range<usize> = 0x8001_0000..0xfff0_0000;
/// The first thread's stack grows down from here, and the `brk` heap up from `BREAK`.
pub(crate) const STACK_TOP: usize = 0x40_0000_0000;
pub(crate) const BREAK: Range<usize> = 0x50_0000_0000..0x80_0000_0000;

/// Maps anonymous memory that costs nothing until it is touched, at an exact and free place.
pub(crate) fn claim(range: Range<usize>, protection: u32, flags: u32) -> Result<(), Errno> {
    let flags = flags | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
    let arguments = [range.start, range.len(), protection as usize, flags as usize, usize::MAX, 0];
    // SAFETY: the mapping replaces nothing.
    unsafe { syscall(linux::__NR_mmap, arguments) }.map(drop)
}

/// Our reservations are vast, so the kernel does not hold the program to its caps on address space. We do.
pub(crate) const ALLOWANCE: Allowance = Allowance::BOUNDLESS;

/// Under `setarch -L` the kernel loads the engine where the shadow belongs. Turns that off for the next `exec`, and
/// returns whether it was on.
pub(crate) fn leave_legacy_layout() -> bool {
    const ADDR_COMPAT_LAYOUT: usize = 0x20_0000;
    const ASK: usize = 0xffff_ffff;
    // SAFETY: no memory is involved.
    let personality = |new| unsafe { syscall(linux::__NR_personality, [new]) };
    personality(ASK).is_ok_and(|old| old & ADDR_COMPAT_LAYOUT != 0 && personality(old & !ADDR_COMPAT_LAYOUT).is_ok())
}

pub(crate) fn reserve(with_shadow: bool) -> Result<(), Errno> {
    if Private::range().is_empty() {
        return Err(Errno(memtether_sys::errno::ENOMEM));
    }
    claim(CACHE, linux::PROT_NONE, 0)?;
    if with_shadow { reserve_shadow() } else { Ok(()) }
}

fn reserve_shadow() -> Result<(), Errno> {
    memory::reserve_at(SHADOW_AREA)?;
    // A stray access to the cache then faults at its check.
    // SAFETY: the cache has no shadow.
    unsafe {
        memory::protect(
            (SHADOW + CACHE.start).next_multiple_of(PAGE)..(SHADOW + CACHE.end) / PAGE * PAGE,
            linux::PROT_NONE,
        )
    }?;
    fill_high_gaps()
}

/// Leaves the kernel no room to map anything where it would have no shadow.
pub(crate) fn fill_high_gaps() -> Result<(), Errno> {
    const ROOM_FOR_OUR_FIRST_STACK: usize = 2 << 20;
    let maps = Maps::read();
    maps.iter().next().ok_or(Errno(memtether_sys::errno::ENOENT))?;
    let mut free_from = SHADOW_AREA.end;
    for mapping in maps.iter().filter(|mapping| mapping.range.start >= SHADOW_AREA.end) {
        let is_stack = mapping.name == b"[stack]";
        let gap = free_from..mapping.range.start - if is_stack { ROOM_FOR_OUR_FIRST_STACK } else { 0 };
        if !gap.is_empty() {
            claim(gap, linux::PROT_NONE, 0)?;
        }
        if is_stack {
            break;
        }
        free_from = mapping.range.end;
    }
    Ok(())
}

/// Whether the program must not map, unmap or protect this range.
pub(crate) fn is_ours(range: &Range<usize>) -> bool {
    let overlaps = |ours: Range<usize>| range.start < ours.end && ours.start < range.end;
    overlaps(CACHE) || overlaps(Private::range()) || range.end > END && crate::tool::tool().wants_shadow()
}
