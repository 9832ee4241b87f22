//! The memory checks of `memtether run`.
//!
//! Every byte has a shadow byte that says which of its bits were never written, or that it is no block's. Nearly all
//! values are wholly written, so each instruction is translated for the set of registers that *may* hold unwritten
//! bits, which is its variant. For the empty set it only compares its memory's shadow with zero. Moves of unwritten
//! bits are inline too, and the rest is worked out by `step`.
#![no_std]

extern crate alloc;

mod contract;
mod effects;
mod emit;
mod ending;
mod hooks;
mod liveness;
mod mappings;
mod origins;
mod report;
mod requests;
mod shadow;
mod state;
mod step;
mod syscalls;
mod variables;

use core::ops::Range;
use memtether_abi::Id;
use memtether_checker::{self as checker, heap::Slot, reporter};
use memtether_sys::Errno;
use memtether_translator::{
    Arrival, Emitter, Image, Launch, Reader, Reg, Signal, SystemCall, Thread, Tool, Variant, layout,
};
use state::Local;

pub struct MemoryTool;

impl Tool for MemoryTool {
    fn wants_shadow(&self) -> bool {
        true
    }

    fn start(&'static self, launch: &'static Launch) {
        memtether_tool_kit::start(self, launch);
        hooks::calls::read_users_contracts(launch);
    }

    fn image_loaded(&self, image: &Image) {
        hooks::add(image);
    }

    fn code_unmapped(&self, range: Range<usize>) {
        hooks::remove(range);
    }

    fn thread_started(&self, thread: &mut Thread, stack: Range<usize>) {
        if thread.fs_base != 0 && !thread.is_borrowing_memory {
            checker::leaks::note_thread(thread.fs_base, stack.clone());
        }
        Local::start(thread, stack);
    }

    fn instrument(&self, code: &mut Emitter) {
        emit::instrument(code);
    }

    fn narrow(&self, code: &Reader, pc: usize, arrival: Arrival, variant: Variant) -> Variant {
        liveness::narrow(code, pc, arrival, variant)
    }

    fn before_system_call(&self, thread: &mut Thread, call: &SystemCall) {
        syscalls::before(thread, call);
    }

    fn after_system_call(&self, thread: &mut Thread, call: &SystemCall, result: Result<usize, Errno>) {
        syscalls::after(thread, call, result);
    }

    fn signal_delivered(&self, thread: &mut Thread, frame: Range<usize>) -> Variant {
        let local = Local::of(thread);
        local.has_inner_stack |= frame.end > thread[Reg::Rsp] && local.checker.stack().contains(&frame.start);
        shadow::define(frame);
        // The handler overwrites the registers' shadows, so they count as written afterwards.
        thread.variant & state::UNWATCHED
    }

    fn crashed(&self, thread: &mut Thread, signal: &Signal) {
        ending::crashed(thread, signal);
    }

    fn forked(&self, thread: &mut Thread) {
        ending::forked(thread);
        reporter::forget_findings();
    }

    fn exiting(&self, thread: &mut Thread, others: &[&Thread], status: i32) -> i32 {
        ending::exiting(thread, others, status)
    }
}

impl checker::Engine for MemoryTool {
    fn own_memory(&self, visit: &mut dyn FnMut(Range<usize>)) {
        visit(layout::CACHE);
        visit(layout::SHADOW_AREA);
        visit(memtether_translator::image());
    }

    fn is_unwritten(&self, word: usize) -> bool {
        shadow::word(word) == u64::MAX
    }

    fn heap_grew(&self, slots: Range<usize>, slot_size: usize, _: Id) {
        hooks::heap::fence_new_slots(slots, slot_size);
    }

    fn expect_block(&self, start: usize) {
        memtether_sys::program::prefetch(start + layout::SHADOW);
    }

    fn registers(&self) -> [usize; 16] {
        // SAFETY: sweeps run on the program's threads, and the reference is brief.
        *unsafe { memtether_translator::Thread::current() }.registers()
    }

    fn around_sweep(&self) {
        origins::forget_freed();
    }

    fn sweep_rate(&self) -> usize {
        4
    }

    fn has_own_operators(&self, address: usize) -> bool {
        hooks::has_own_operators(address)
    }

    fn marks(&self) -> Option<&'static dyn checker::pools::Marks> {
        Some(&requests::Shadow)
    }

    fn variable_at(&self, address: usize) -> Option<memtether_finding::raw::Block> {
        // SAFETY: the debugger has stopped it at a finding.
        let thread = unsafe { Thread::current() };
        variables::describe(thread, report::here(thread), address).or_else(|| mappings::describe(address))
    }

    fn is_free(&self, function: usize) -> bool {
        memtether_tool_kit::heap::is_free(function)
    }

    fn bytes_moved(&self, from: Slot, to: Slot) {
        hooks::heap::move_shadow(from, to);
    }
}
