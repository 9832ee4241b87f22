//! `malloc` and its family.

use crate::export::caller;
use crate::{host, libc, thread};
use core::ffi::c_int;
use memtether_abi::layout::GRANULE;
use memtether_checker::allocation::{Call, Function, Resized};
use memtether_checker::heap::{self, Slot};
use memtether_checker::stacks::Caller;
use memtether_sys::{Errno, PAGE, errno};

/// Gives null if there is no memory.
#[inline(always)]
pub fn allocate(caller: Caller, function: Function, size: usize, alignment: usize) -> usize {
    thread::with(
        #[inline(always)]
        |state| Call { thread: &state.checker, caller, function }.allocate(size, alignment),
    )
    .inspect(|&slot| host().block_made(slot))
    .inspect(|&slot| host().block_grew(slot, 0, function == Function::Calloc))
    .map_or(0, Slot::start)
}

#[inline(always)]
pub fn release(caller: Caller, function: Function, address: usize, sized: Option<usize>) {
    #[cfg(not(feature = "static-link"))]
    if crate::guest::is_foreign(address) {
        return crate::guest::free(address);
    }
    if address != 0 {
        thread::with(
            #[inline(always)]
            |state| {
                let call = Call { thread: &state.checker, caller, function };
                if let Some(slot) = call.check_release(address, sized) {
                    host().block_ending(slot, caller);
                    let stack = call.stack();
                    host().block_freeing(slot, 0, stack);
                    call.release(slot, stack);
                }
            },
        );
    }
}

#[inline(always)]
fn or_no_memory(address: usize) -> usize {
    if address == 0 {
        libc::set_errno(Errno(errno::ENOMEM));
    }
    address
}

#[inline(always)]
fn resize(caller: Caller, address: usize, size: usize) -> usize {
    if address == 0 {
        or_no_memory(allocate(caller, Function::Realloc, size, GRANULE))
    } else {
        resize_block(caller, address, size)
    }
}

fn resize_block(caller: Caller, address: usize, size: usize) -> usize {
    #[cfg(not(feature = "static-link"))]
    if crate::guest::is_foreign(address) {
        return crate::guest::realloc(address, size);
    }
    if size == 0 {
        release(caller, Function::Realloc, address, None);
        return 0;
    }
    let old = heap::slot_at(address).filter(|slot| slot.is_live() && slot.start() == address);
    old.inspect(|&old| host().block_ending(old, caller));
    match thread::with(|state| {
        let call = Call { thread: &state.checker, caller, function: Function::Realloc };
        old.filter(|old| size < old.size()).inspect(|&old| host().block_freeing(old, size, call.stack()));
        call.reallocate(address, size)
    }) {
        // After a bad release, the program can still go on with a new block.
        Resized::Failed if old.is_none() => resize(caller, 0, size),
        Resized::Failed => {
            old.inspect(|&old| host().block_made(old));
            or_no_memory(0)
        }
        Resized::InPlace { slot, old_size } => {
            host().block_made(slot);
            host().block_grew(slot, old_size.min(size), false);
            slot.start()
        }
        Resized::Moved { slot, from } => {
            host().block_made(slot);
            host().block_grew(slot, from.len().min(size), false);
            host().block_moved(from.start..from.start + from.len().min(size), slot.start());
            slot.start()
        }
    }
}

/// As glibc does, it rounds an alignment up to a power of two.
fn aligned(caller: Caller, function: Function, alignment: usize, size: usize) -> usize {
    or_no_memory(
        alignment.checked_next_power_of_two().map_or(0, |alignment| allocate(caller, function, size, alignment)),
    )
}

pub fn is_free(function: usize) -> bool {
    function == free as extern "C" fn(usize) as usize
}

replace! {
    fn malloc(size: usize) -> usize {
        or_no_memory(allocate(caller(), Function::Malloc, size, GRANULE))
    }

    fn calloc(count: usize, size: usize) -> usize {
        or_no_memory(allocate(caller(), Function::Calloc, count.saturating_mul(size), GRANULE))
    }

    fn realloc(address: usize, size: usize) -> usize {
        resize(caller(), address, size)
    }

    fn reallocarray(address: usize, count: usize, size: usize) -> usize {
        resize(caller(), address, count.saturating_mul(size))
    }

    fn free(address: usize) {
        release(caller(), Function::Free, address, None);
    }

    fn free_sized(address: usize, size: usize) {
        release(caller(), Function::Free, address, Some(size));
    }

    fn free_aligned_sized(address: usize, _alignment: usize, size: usize) {
        release(caller(), Function::Free, address, Some(size));
    }

    fn aligned_alloc(alignment: usize, size: usize) -> usize {
        aligned(caller(), Function::AlignedAlloc, alignment, size)
    }

    fn memalign(alignment: usize, size: usize) -> usize {
        aligned(caller(), Function::Memalign, alignment, size)
    }

    fn valloc(size: usize) -> usize {
        aligned(caller(), Function::Memalign, PAGE, size)
    }

    fn pvalloc(size: usize) -> usize {
        aligned(caller(), Function::Memalign, PAGE, size.checked_next_multiple_of(PAGE).unwrap_or(size))
    }

    fn posix_memalign(result: &mut usize, alignment: usize, size: usize) -> c_int {
        if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
            return errno::EINVAL as c_int;
        }
        match allocate(caller(), Function::PosixMemalign, size, alignment) {
            0 => errno::ENOMEM as c_int,
            address => {
                *result = address;
                0
            }
        }
    }

    /// No more than was asked for, since no more may be touched.
    fn malloc_usable_size(address: usize) -> usize {
        #[cfg(not(feature = "static-link"))]
        if crate::guest::is_foreign(address) {
            return crate::guest::usable_size(address);
        }
        heap::slot_at(address).filter(|slot| slot.is_live() && slot.start() == address).map_or(0, Slot::size)
    }
}
