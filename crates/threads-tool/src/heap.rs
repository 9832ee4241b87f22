//! A new block has no history, and a release is a write.

use crate::images;
use crate::local::{act, state};
use memtether_checker::allocation::{Call, Function};
use memtether_checker::{heap::Slot, stacks::Caller};
use memtether_tool_kit::caller_of_function;
use memtether_tool_kit::heap::{Heap, live_block};
use memtether_translator::{Thread, Variant, memory};

pub struct Watched;

impl Heap for Watched {
    const ENTERED: Variant = 1;

    #[inline(always)]
    fn call(thread: &Thread, function: Function, _: usize) -> Call<'_> {
        Call { thread: &state(thread).checker, caller: caller_of_function(thread), function }
    }

    #[inline(always)]
    fn made(slot: Slot, _: bool) {
        memtether_races::forget(slot.bytes());
    }

    /// The standard libraries may have synchronised in ways that we have not seen.
    #[inline(always)]
    fn freeing(thread: &Thread, slot: Slot) {
        let caller = caller_of_function(thread);
        if !images::is_in_c_library(caller.address) && !images::is_in_cxx_library(caller.address) {
            act(thread, caller, |action| action.free(slot.bytes()));
        }
    }

    fn resizing(thread: &Thread, address: usize) {
        live_block(address).inspect(|&slot| Self::freeing(thread, slot));
    }

    fn resized(slot: Slot, _: usize) {
        Self::made(slot, false);
    }

    fn store_result(_: &Thread, _: Caller, result: usize, address: usize) {
        let _ = memory::write(result, &address);
    }
}
