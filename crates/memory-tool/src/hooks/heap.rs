//! The shadow of the heap, whose functions the tool replaces.

use super::{HOOKS, Hook};
use crate::shadow::{self, FORBIDDEN, UNWRITTEN, WRITTEN};
use crate::state::{ENTERED, Local, REGISTERS};
use crate::{origins, report};
use alloc::{format, string::String, vec::Vec};
use core::ops::Range;
use memtether_checker::allocation::{Call, Function};
use memtether_checker::heap::{self, Slot};
use memtether_checker::{reporter, stacks::Caller};
use memtether_sys::{PAGE, once::Once};
use memtether_tool_kit::heap::{Heap, Replacement, allocator, operators};
use memtether_translator::{Symbol, Thread, Variant, memory};

/// How much is kept forbidden beside a block or a slot where there is more to be had.
const FENCE: usize = PAGE;
/// A slot of this size has only its fences marked while it is unused.
const LARGE_SLOT: usize = 4 * PAGE;

static OTHER_ALLOCATOR: Once<String> = Once::new();

/// Returns whether there are any.
fn replace(functions: Vec<Replacement>) -> bool {
    HOOKS.lock().extend(functions.iter().map(|it| (it.address, Hook::Replaced(it.helper, it.argument))));
    !functions.is_empty()
}

/// Returns whether there is one.
pub fn add_allocator<'a>(symbols: impl Iterator<Item = Symbol<'a>>) -> bool {
    replace(allocator::<Shadowed>(symbols))
}

pub fn add_operators<'a>(symbols: impl Iterator<Item = Symbol<'a>>) {
    replace(operators::<Shadowed>(symbols));
}

pub fn note_other_allocator(module: String) {
    OTHER_ALLOCATOR.get_or_init(|| module);
}

/// Another `malloc` may be a wrapper around the C library's, which shows only once the program has run.
pub fn say_if_unused() {
    if let Some(module) = OTHER_ALLOCATOR.get().filter(|_| heap::footprint() == 0) {
        memtether_checker::leaks::note_unwatched_heap();
        reporter::notice(&format!(
            "THE HEAP WAS NOT CHECKED: {module} has a `malloc` of its own; check a build that uses the C library's"
        ));
    }
}

pub fn fence_new_slots(slots: Range<usize>, slot_size: usize) {
    let is_first = heap::slot_at(slots.start - 1).is_none();
    shadow::fill(slots.start - if is_first { FENCE } else { 0 }..slots.start, FORBIDDEN);
    if slot_size < LARGE_SLOT {
        return shadow::fill(slots.start..slots.end + FENCE / 4, FORBIDDEN);
    }
    slots.step_by(slot_size).for_each(|start| shadow::fill(start + slot_size - FENCE..start + slot_size, FORBIDDEN));
}

/// Marks a block from `offset` on, and what follows it.
#[inline]
fn mark(slot: Slot, offset: usize, value: u8) {
    let bytes = slot.bytes();
    shadow::fill(bytes.start + offset..bytes.end, value);
    let extent = heap::extent(slot);
    if extent.len() >= LARGE_SLOT {
        shadow::fill(bytes.end..extent.end.min(bytes.end + FENCE), FORBIDDEN);
    }
}

pub fn move_shadow(from: Slot, to: Slot) {
    let length = from.size().min(to.size());
    if shadow::first_marked(from.start()..from.start() + length).is_some() {
        origins::copy(to.start(), from.start(), length);
        shadow::copy(to.start(), from.start(), length);
    } else {
        shadow::fill(to.start()..to.start() + length, WRITTEN);
    }
    mark(to, length, UNWRITTEN);
    shadow::fill(from.bytes(), FORBIDDEN);
}

struct Shadowed;

impl Heap for Shadowed {
    const ENTERED: Variant = ENTERED;

    /// The arguments must have been written.
    #[inline(always)]
    fn call(thread: &Thread, function: Function, count: usize) -> Call<'_> {
        let caller = report::caller_of_function(thread);
        if thread.variant & REGISTERS != 0 {
            (0..count).for_each(|index| report::require_argument(thread, caller, function.name(), (index, "")));
        }
        Call { thread: &Local::of(thread).checker, caller, function }
    }

    #[inline(always)]
    fn made(slot: Slot, is_zeroed: bool) {
        mark(slot, 0, if is_zeroed { WRITTEN } else { UNWRITTEN });
    }

    #[inline(always)]
    fn expect_release(address: usize) {
        memtether_sys::program::prefetch(address.wrapping_add(memtether_translator::layout::SHADOW));
    }

    #[inline(always)]
    fn freeing(_: &Thread, slot: Slot) {
        shadow::fill(slot.bytes(), FORBIDDEN);
    }

    fn resized(slot: Slot, old_size: usize) {
        let (address, size) = (slot.start(), slot.size());
        shadow::fill(address + size.min(old_size)..address + old_size, FORBIDDEN);
        mark(slot, old_size.min(size), UNWRITTEN);
    }

    fn store_result(thread: &Thread, caller: Caller, result: usize, address: usize) {
        let word = result..result.saturating_add(size_of::<usize>());
        if shadow::room(result).is_some_and(|room| room < word.len()) || memory::write(result, &address).is_err() {
            report::bad_access(thread, caller, word.clone(), report::Access::Write);
        }
        shadow::define(word);
    }
}
