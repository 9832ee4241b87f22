//! The annotations by which a container poisons the room that it has no elements in.

use crate::annotations::annotate;
use core::ffi::c_int;
use core::ops::Range;
use memtether_checker::{pools, stacks::Caller};
use memtether_native::{caller, sanitizer_options};
use memtether_sys::once::Once;

fn elements_moved(old: Range<usize>, new: Range<usize>, caller: Caller) {
    static IS_OFF: Once<bool> = Once::new();
    if *IS_OFF.get_or_init(|| sanitizer_options::is_off("detect_container_overflow")) {
        return;
    }
    let only_in = |one: &Range<usize>, other: &Range<usize>| {
        [one.start..one.end.min(other.start), one.start.max(other.end)..one.end].into_iter().filter(|it| !it.is_empty())
    };
    annotate(caller, |annotation| {
        only_in(&old, &new).for_each(|part| annotation.poison(part));
        only_in(&new, &old).for_each(|part| annotation.allow(part));
    });
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_annotate_contiguous_container(start: usize, _limit: usize, old_end: usize, new_end: usize) {
    elements_moved(start..old_end, start..new_end, caller());
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_annotate_double_ended_contiguous_container(
    _storage: usize,
    _limit: usize,
    old_start: usize,
    old_end: usize,
    new_start: usize,
    new_end: usize,
) {
    elements_moved(old_start..old_end, new_start..new_end, caller());
}

/// Only the elements are looked at, since the annotations of the rest may have been passed over.
#[unsafe(no_mangle)]
extern "C" fn __sanitizer_contiguous_container_find_bad_address(start: usize, end: usize) -> usize {
    pools::first_poisoned(start..end).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_double_ended_contiguous_container_find_bad_address(
    _: usize,
    start: usize,
    end: usize,
) -> usize {
    __sanitizer_contiguous_container_find_bad_address(start, end)
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_verify_contiguous_container(start: usize, end: usize) -> c_int {
    pools::first_poisoned(start..end).is_none().into()
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_verify_double_ended_contiguous_container(_: usize, start: usize, end: usize) -> c_int {
    __sanitizer_verify_contiguous_container(start, end)
}
