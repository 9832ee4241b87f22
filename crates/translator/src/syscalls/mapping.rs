//! Calls that change the address space. Each is made under the cache's lock, so that the regions are never behind.

use super::SystemCall;
use crate::layout::{self, ALLOWANCE, BREAK};
use crate::regions::{Backing, Region};
use crate::tool::tool;
use crate::{Mutex, code, load, memory};
use alloc::vec::Vec;
use core::ops::Range;
use memtether_sys::linux::{self, MAP_ANONYMOUS, MAP_FIXED, MAP_FIXED_NOREPLACE, PROT_EXEC, PROT_READ, PROT_WRITE};
use memtether_sys::{Errno, PAGE, errno, syscall::syscall};

const NO_MEMORY: Errno = Errno(errno::ENOMEM);
const INVALID: Errno = Errno(errno::EINVAL);

static CURRENT_BREAK: Mutex<usize> = Mutex::new(BREAK.start);

/// The cap that the program has put on its own heap, by either of its limits.
pub fn address_space_limit() -> usize {
    let [address_space, data] = ALLOWANCE.caps();
    address_space.min(data) as usize
}

fn pages(start: usize, length: usize) -> Range<usize> {
    start..start.saturating_add(length).checked_next_multiple_of(PAGE).unwrap_or(usize::MAX)
}

fn make(call: &SystemCall) -> Result<usize, Errno> {
    // SAFETY: callers have checked that the call leaves our own memory alone.
    unsafe { syscall(call.number, call.arguments) }
}

/// We have to read code, even if the program does not.
fn readable(protection: usize) -> usize {
    if protection as u32 & PROT_EXEC == 0 { protection } else { protection | PROT_READ as usize }
}

fn announce(lost_code: Vec<Range<usize>>) {
    lost_code.into_iter().for_each(|range| tool().code_unmapped(range));
}

pub fn map(call: &SystemCall) -> Result<usize, Errno> {
    let [address, length, protection, flags, descriptor, offset] = call.arguments;
    let (flags, mut call) = (flags as u32, call.with(2, readable(protection)));
    let is_fixed = flags & (MAP_FIXED | MAP_FIXED_NOREPLACE) != 0;
    let is_data = protection as u32 & PROT_WRITE != 0 && flags & linux::MAP_SHARED == 0;
    let limit = if is_data { address_space_limit() } else { ALLOWANCE.limits(linux::RLIMIT_AS)[0] as usize };
    if is_fixed && layout::is_ours(&pages(address, length)) || length > limit {
        return Err(NO_MEMORY);
    }
    let backing = match (flags & linux::MAP_SHARED, flags & MAP_ANONYMOUS) {
        (0, 0) => Backing::File,
        (0, _) => Backing::Anonymous,
        _ => Backing::Shared,
    };
    let mut cache = code::open();
    // Only dynamic linkers still pass this flag.
    if address == 0 && !is_fixed && flags & linux::MAP_DENYWRITE != 0 {
        call.arguments[0] = cache.regions.near_place(length);
    } else if !is_fixed && layout::is_ours(&pages(address, length)) {
        call.arguments[0] = 0;
    }
    let start = make(&call)?;
    let lost_code = cache.remap(pages(start, length), Some(Region { protection: protection as u32, backing }));
    drop(cache);
    announce(lost_code);
    if backing == Backing::File && protection as u32 & PROT_EXEC != 0 {
        load::announce_library(descriptor, offset, start);
    }
    Ok(start)
}

pub fn unmap(call: &SystemCall) -> Result<usize, Errno> {
    let range = pages(call.arguments[0], call.arguments[1]);
    if layout::is_ours(&range) {
        return Err(INVALID);
    }
    let mut cache = code::open();
    make(call)?;
    let lost_code = cache.remap(range, None);
    drop(cache);
    announce(lost_code);
    Ok(0)
}

pub fn protect(call: &SystemCall) -> Result<usize, Errno> {
    let [address, length, protection, ..] = call.arguments;
    let mut range = pages(address, length);
    if layout::is_ours(&range) {
        return Err(NO_MEMORY);
    }
    let mut cache = code::open();
    make(&call.with(2, readable(protection)))?;
    if protection as u32 & linux::PROT_GROWSDOWN != 0 {
        range.start = cache.regions.at(address).map_or(address, |(stack, _)| stack.start);
    }
    cache.protect(range, protection as u32 & (PROT_READ | PROT_WRITE | PROT_EXEC));
    Ok(0)
}

pub fn remap(call: &SystemCall) -> Result<usize, Errno> {
    let [address, length, new_length, flags, target, _] = call.arguments;
    let is_fixed = flags as u32 & linux::MREMAP_FIXED != 0;
    if layout::is_ours(&pages(address, length)) || is_fixed && layout::is_ours(&pages(target, new_length)) {
        return Err(INVALID);
    }
    let mut cache = code::open();
    let start = make(call)?;
    let region = cache.regions.at(address).map(|(_, region)| region);
    let left_behind = region.filter(|_| flags as u32 & linux::MREMAP_DONTUNMAP != 0);
    let mut lost_code = if length == 0 { Vec::new() } else { cache.remap(pages(address, length), left_behind) };
    lost_code.extend(cache.remap(pages(start, new_length), region));
    drop(cache);
    announce(lost_code);
    Ok(start)
}

pub fn advise(call: &SystemCall) -> Result<usize, Errno> {
    let range = pages(call.arguments[0], call.arguments[1]);
    if layout::is_ours(&range) {
        return Err(NO_MEMORY);
    }
    make(call)?;
    if call.arguments[2] as u32 == linux::MADV_DONTNEED {
        code::forget(range);
    }
    Ok(0)
}

pub fn attach(call: &SystemCall) -> Result<usize, Errno> {
    const READ_ONLY: usize = 0o10000;
    const EXECUTABLE: usize = 0o100000;
    let [segment, address, flags, ..] = call.arguments;
    let size = memtether_sys::memory::shared_segment_size(segment)?;
    if address != 0 && layout::is_ours(&pages(address, size)) {
        return Err(INVALID);
    }
    let protection = PROT_READ
        | if flags & READ_ONLY == 0 { PROT_WRITE } else { 0 }
        | if flags & EXECUTABLE == 0 { 0 } else { PROT_EXEC };
    let mut cache = code::open();
    let start = make(call)?;
    cache.remap(pages(start, size), Some(Region { protection, backing: Backing::Shared }));
    Ok(start)
}

pub fn detach(call: &SystemCall) -> Result<usize, Errno> {
    let mut cache = code::open();
    make(call)?;
    // The region may have been joined to a neighbour, so it stays, and code there is found to be gone when it is read.
    if let Some((range, _)) = cache.regions.at(call.arguments[0]) {
        cache.forget(range);
    }
    Ok(0)
}

pub fn start_break() -> Result<(), Errno> {
    layout::claim(BREAK, linux::PROT_NONE, 0)
}

/// The kernel's own break is next to our image, so the program's is a reservation.
pub fn set_break(wanted: usize) -> usize {
    let mut current = CURRENT_BREAK.lock();
    let [data_limit, _] = ALLOWANCE.limits(linux::RLIMIT_DATA);
    let limit = data_limit.min(memtether_sys::memory::installed() as u64);
    if BREAK.contains(&wanted) && (wanted - BREAK.start) as u64 <= limit {
        let (old_end, new_end) = (current.next_multiple_of(PAGE), wanted.next_multiple_of(PAGE));
        let protection = if new_end > old_end { PROT_READ | PROT_WRITE } else { linux::PROT_NONE };
        let changed = old_end.min(new_end)..old_end.max(new_end);
        let flags = linux::MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | linux::MAP_NORESERVE;
        let arguments = [changed.start, changed.len(), protection as usize, flags as usize, usize::MAX, 0];
        if changed.is_empty() || map(&SystemCall { number: linux::__NR_mmap, arguments }).is_ok() {
            *current = wanted;
        }
    }
    *current
}

pub fn limit(resource: usize, new: usize, old: usize) -> Result<usize, Errno> {
    let former = ALLOWANCE.limits(resource as u32);
    if new != 0 {
        ALLOWANCE.set_limits(resource as u32, memory::read(new)?)?;
    }
    if old == 0 { Ok(0) } else { memory::write(old, &former).map(|()| 0) }
}
