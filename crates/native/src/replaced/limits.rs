//! Hides our reservations from the limits that the program sets on its own address space.

use crate::{host, libc};
use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;
use memtether_checker::{allocation, space};
use memtether_sys::syscall::syscall;
use memtether_sys::{allocator::Private, linux, process, program};

type Limits = [u64; 2];

pub fn reserved() -> u64 {
    (host().reserved_bytes() + space::LENGTH + space::REGION + Private::range().len()) as u64
}

fn counts_reservations(resource: u32) -> bool {
    [linux::RLIMIT_AS, linux::RLIMIT_DATA].contains(&resource)
}

fn without_reservations(limit: u64) -> u64 {
    if limit == u64::MAX { limit } else { limit.checked_sub(reserved()).unwrap_or(limit) }
}

/// The heap is reserved already, so it must mind the limits by itself.
pub fn start() {
    let limit =
        [linux::RLIMIT_AS, linux::RLIMIT_DATA].map(|resource| without_reservations(process::limits(resource)[0]));
    allocation::LIMIT.store(limit[0].min(limit[1]) as usize, Relaxed);
}

fn exchange(process: c_int, resource: u32, new: usize, old: *mut Limits) -> c_int {
    let is_adjusted = counts_reservations(resource) && [0, process::id()].contains(&(process as u32));
    let raise = |offset: usize| Some(program::read_word(new + offset)? as u64).map(|it| it.saturating_add(reserved()));
    let raised = is_adjusted.then(|| Some([raise(0)?, raise(8)?])).flatten();
    let new = raised.as_ref().map_or(new, |raised| raised.as_ptr() as usize);
    // SAFETY: the program answers for both pointers, and the kernel has just written through the second.
    unsafe {
        let result = syscall(linux::__NR_prlimit64, [process as usize, resource as usize, new, old as usize]);
        if is_adjusted && result.is_ok() {
            old.as_mut().into_iter().for_each(|old| *old = old.map(without_reservations));
            start();
        }
        libc::result(result) as c_int
    }
}

replace! {
    fn prlimit(process: c_int, resource: u32, new: usize, old: *mut Limits) -> c_int {
        exchange(process, resource, new, old)
    }

    fn prlimit64(process: c_int, resource: u32, new: usize, old: *mut Limits) -> c_int {
        exchange(process, resource, new, old)
    }

    fn setrlimit(resource: u32, new: usize) -> c_int {
        exchange(0, resource, new, core::ptr::null_mut())
    }

    fn setrlimit64(resource: u32, new: usize) -> c_int {
        exchange(0, resource, new, core::ptr::null_mut())
    }

    fn getrlimit(resource: u32, old: *mut Limits) -> c_int {
        exchange(0, resource, 0, old)
    }

    fn getrlimit64(resource: u32, old: *mut Limits) -> c_int {
        exchange(0, resource, 0, old)
    }
}
