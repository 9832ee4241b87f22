//! Hides our reservations from the limits that the program sets on its own address space.

use crate::{host, libc};
use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;
use memtether_checker::{allocation, space};
use memtether_sys::limits::{Allowance, RESOURCES, UNLIMITED};
use memtether_sys::syscall::syscall;
use memtether_sys::{Errno, allocator::Private, errno, linux, process, program};

type Limits = [u64; 2];

pub fn allowance() -> Allowance {
    Allowance((host().reserved_bytes() + space::LENGTH + space::REGION + Private::LENGTH) as u64)
}

/// Runs what adds to our reservations, which the caps that the program inherited must not stop.
pub fn while_reserving(reserve: impl FnOnce()) {
    let caps = allowance().caps();
    allowance().set_caps([UNLIMITED; 2]);
    reserve();
    allowance().set_caps(caps);
}

pub fn start() {
    super::exec::locate();
    apply_caps();
}

/// The heap is reserved already, so it must mind the limits by itself.
fn apply_caps() {
    let [address_space, data] = allowance().caps();
    allocation::LIMIT.store(address_space.min(data) as usize, Relaxed);
    if address_space.min(data) != UNLIMITED {
        super::exec::take_over();
    }
}

fn exchange(process: c_int, resource: u32, new: usize, old: *mut Limits) -> c_int {
    // SAFETY: the program answers for both pointers.
    let ask_kernel = |new| unsafe { syscall(linux::__NR_prlimit64, [process as _, resource as _, new, old as _]) };
    if !RESOURCES.contains(&resource) || ![0, process::id()].contains(&(process as u32)) {
        return libc::result(ask_kernel(new)) as c_int;
    }
    let exchange = || {
        let word = |offset| program::read_word(new + offset).map(|it| it as u64).ok_or(Errno(errno::EFAULT));
        let former = allowance().limits(resource);
        if new != 0 {
            allowance().set_limits(resource, [word(0)?, word(8)?])?;
            apply_caps();
        }
        ask_kernel(0)?;
        // SAFETY: it is null, or the kernel has just written through it.
        unsafe { old.as_mut() }.into_iter().for_each(|old| *old = former);
        Ok(0)
    };
    libc::result(exchange()) as c_int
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
