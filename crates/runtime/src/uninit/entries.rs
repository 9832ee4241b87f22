//! What compiled code and the program call about unwritten values.

use super::{bits, exposure, origins};
use crate::trampoline::slow_paths;
use crate::{calls, host, thread};
use core::ffi::{CStr, c_char};
use memtether_abi::{Checks, Origin, Usage};
use memtether_checker::{reporter, stacks::Caller};
use memtether_contracts::Argument;
use memtether_finding::Kind;
use memtether_finding::raw::{Event, Use};
use memtether_native::caller;

pub fn report(usage: Use, origin: Origin, caller: Caller) {
    thread::with(|state| {
        reporter::report(&state.checker, caller, Kind::Uninitialized, |finding| {
            (finding.event, finding.block) = (Event::Unwritten(usage), origins::describe(origin));
        });
    });
}

slow_paths! {
    /// A value is being used, unless `receiver` is a function that will follow it further.
    fn use_value(saved, [_is_unwritten, origin, usage, receiver, ..]) [
        "test rdi, rdi",
        "jnz 2f",
        "ret",
        "2:";
    ] {
        let usage = match usage {
            _ if usage == Usage::Branch as usize => Use::Branch,
            _ if usage == Usage::Address as usize => Use::Address,
            _ => Use::Argument,
        };
        if receiver == 0 || !exposure::is_checked_function(receiver) {
            report(usage, Origin(origin), saved.caller());
        }
    }

    /// Writes the shadow of a load to `shadow`, and if that is not zero, its origin to `origin`.
    fn examine_load(_saved, [address, size, is_bool, shadow, origin, _]) {
        // SAFETY: both are slots of the caller's frame, with room for these.
        let (shadow, origin) = unsafe { (core::slice::from_raw_parts_mut(shadow as *mut u8, size), origin as *mut Origin) };
        if let Some(found) = super::examine_load(address, is_bool != 0, shadow) {
            // SAFETY: as above.
            unsafe { origin.write(found) };
        }
    }

    /// The scratch has the shadow, and then the value.
    fn store_shadow(_saved, [address, size, scratch, origin, ..]) {
        // SAFETY: the caller has just filled both parts of the scratch.
        let part = |offset: usize| unsafe { core::slice::from_raw_parts((scratch + offset) as *const u8, size) };
        super::store(address, part(0), part(size), Origin(origin));
    }

    fn copy_shadow(_saved, [to, from, size, ..]) {
        super::copy(to, from, size);
    }

    /// It matters no more once all memory is exposed.
    fn unknown_callee(_saved, [function, ..]) [
        "cmp byte ptr [{unseen}], 0",
        "je 2f",
        "ret",
        "2:";
        unseen = const memtether_abi::layout::WRITES_ARE_UNSEEN,
    ] {
        exposure::meet_callee(function);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __memtether_copy_written(to: usize, from: usize, size: usize) {
    super::copy(to, from, size);
}

#[unsafe(no_mangle)]
extern "C" fn __memtether_mark_written(start: usize, size: usize) {
    bits::clear(start..start + size);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __memtether_make_unwritten(start: usize, size: usize) {
    // SAFETY: the program was about to fill these bytes with a marker.
    unsafe { bits::make_unwritten(start..start + size) };
}

/// Before a call such as `memcmp`, whose bounds are checked apart. Mostly no byte near either argument is a suspect.
#[unsafe(no_mangle)]
extern "C" fn __memtether_follow_memory_call(contract: usize, first: usize, second: usize, size: usize) {
    const LONGEST_TRIED: usize = 64 << 10;
    let is_suspect = |start: usize| bits::first_set(start..start.saturating_add(size)).is_some();
    if size > LONGEST_TRIED || is_suspect(first) || is_suspect(second) {
        calls::follow_values(contract, &[first, second, size].map(|it| Argument::untyped(it as u64)), caller());
    }
}

#[unsafe(no_mangle)]
extern "C" fn __msan_unpoison(start: usize, size: usize) {
    bits::clear(start..start + size);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __msan_unpoison_string(string: *const c_char) {
    // SAFETY: the caller says that it is one.
    __msan_unpoison(string as usize, unsafe { CStr::from_ptr(string) }.count_bytes() + 1);
}

/// A pool calls it on memory that it hands out again.
#[unsafe(no_mangle)]
extern "C" fn __msan_allocated_memory(start: usize, size: usize) {
    if host::checks().has(Checks::UNINIT) {
        super::declare_unwritten(start..start + size);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __msan_poison(start: usize, size: usize) {
    __msan_allocated_memory(start, size);
}

/// Gives the offset of the first unwritten byte, or -1.
#[unsafe(no_mangle)]
extern "C" fn __msan_test_shadow(start: usize, size: usize) -> isize {
    super::first_unwritten(start..start + size).map_or(-1, |address| (address - start) as isize)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __msan_check_mem_is_initialized(start: usize, size: usize) {
    if let Some(address) = super::first_unwritten(start..start + size) {
        report(Use::Buffer { offset: (address - start) as u64 }, Origin::at(address), caller());
    }
}
