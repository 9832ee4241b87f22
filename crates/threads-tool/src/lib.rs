//! The thread checks of `memtether run`: shows the race detector what an unmodified program does.
//!
//! Until a second thread starts, only calls of the thread library are followed. Then all code is translated again,
//! with a check before each access.
#![no_std]

extern crate alloc;

mod accesses;
mod calls;
mod heap;
mod images;
mod local;

use alloc::collections::BTreeMap;
use core::ops::Range;
use images::Code;
use local::{Local, act};
use memtether_checker::{self as checker, heap::Slot, reporter};
use memtether_races::{self as races, Birth, Key, Setup};
use memtether_sys::{Errno, PAGE, linux, process};
use memtether_tool_kit::{here, requests};
use memtether_translator::{
    Emitter, Flow, Image, Launch, Mutex, Reg, Signal, SystemCall, Thread, Tool, Variant, layout, memory,
};

/// For the threads that are being created, by their first stack pointers.
static BIRTHS: Mutex<BTreeMap<usize, Birth>> = Mutex::new(BTreeMap::new());

pub struct ThreadsTool;

impl Tool for ThreadsTool {
    fn start(&'static self, launch: &'static Launch) {
        memtether_tool_kit::start(self, launch);
        races::start(Setup { infers_atomics: true, peek: |address| memory::read(address).ok() });
        calls::start();
    }

    fn image_loaded(&self, image: &Image) {
        images::add(image);
    }

    fn code_unmapped(&self, range: Range<usize>) {
        images::remove(range);
    }

    fn thread_started(&self, thread: &mut Thread, stack: Range<usize>) {
        let birth = BIRTHS.lock().remove(&thread[Reg::Rsp]);
        // Glibc keeps a thread's own variables just above its stack.
        let is_above = (stack.end..stack.end + (64 << 20)).contains(&(thread.fs_base + PAGE));
        let own = stack.start..if is_above { thread.fs_base + PAGE } else { stack.end };
        let detector = (!thread.is_borrowing_memory).then(|| races::Thread::new(birth, thread.fs_base, own));
        Local::start(thread, stack, detector);
    }

    fn instrument(&self, code: &mut Emitter) {
        if requests::is_at(code) {
            code.call(serve_request, 0);
        }
        if !calls::instrument(code) && races::has_threads() {
            accesses::instrument(code);
        }
    }

    fn before_system_call(&self, thread: &mut Thread, call: &SystemCall) {
        match call.number {
            linux::__NR_clone if call.arguments[0] as u32 & linux::CLONE_THREAD != 0 => create(thread, call),
            linux::__NR_futex => futex(thread, call),
            linux::__NR_exit => drop(act(thread, here(thread), |action| action.end())),
            _ => {}
        }
    }

    fn after_system_call(&self, _: &mut Thread, call: &SystemCall, result: Result<usize, Errno>) {
        match (call.number, result) {
            (linux::__NR_mmap, Ok(start)) => races::forget_accesses(start..start + call.arguments[1]),
            (linux::__NR_mremap, Ok(start)) => races::forget_accesses(start..start + call.arguments[2]),
            _ => {}
        }
    }

    fn signal_delivered(&self, thread: &mut Thread, _: Range<usize>) -> Variant {
        Local::of(thread).callers.set(0);
        thread.variant
    }

    fn crashed(&self, _: &mut Thread, signal: &Signal) {
        if let Some(status) = reporter::close(128 + signal.number() as i32) {
            process::exit(status);
        }
    }

    fn forked(&self, thread: &mut Thread) {
        reporter::forget_findings();
        act(thread, here(thread), |action| action.thread.forked());
    }

    fn exiting(&self, _: &mut Thread, _: &[&Thread], status: i32) -> i32 {
        reporter::close(status).unwrap_or(status)
    }
}

fn serve_request(thread: &mut Thread, _: usize) -> Flow {
    requests::answer(thread, |thread, words| act(thread, here(thread), |action| action.thread.request(words))?);
    Flow::Resume
}

fn create(thread: &Thread, call: &SystemCall) {
    let (is_first, [_, stack_pointer, _, _, handle, _]) = (!races::has_threads(), call.arguments);
    let caller = calls::running(thread).map_or(here(thread), |(_, caller)| caller);
    act(thread, caller, |action| {
        action.thread.set_handle(thread.fs_base);
        let birth = action.spawn();
        action.spawned(handle);
        BIRTHS.lock().insert(stack_pointer, birth);
    });
    if is_first {
        memtether_translator::translate_again(0..1 << 47);
    }
}

/// The C library's own futexes belong to calls that are understood as a whole.
fn futex(thread: &Thread, call: &SystemCall) {
    use linux::{FUTEX_LOCK_PI, FUTEX_WAIT, FUTEX_WAIT_BITSET};
    let [address, operation, ..] = call.arguments;
    let waits = [FUTEX_WAIT, FUTEX_WAIT_BITSET, FUTEX_LOCK_PI].contains(&(operation as u32 & 0x7f));
    if images::code_at(thread.pc) != Code::CLibrary || images::is_raw_system_call(thread.pc) {
        act(thread, here(thread), |action| match waits {
            true => action.thread.will_read(address, size_of::<u32>()),
            false => action.thread.release(Key::at(address)),
        });
    } else if let Some((call, caller)) = calls::running(thread).filter(|_| waits) {
        act(thread, caller, |action| action.blocking(&call));
    }
}

impl checker::Engine for ThreadsTool {
    fn own_memory(&self, visit: &mut dyn FnMut(Range<usize>)) {
        races::own_memory().chain([layout::CACHE, memtether_translator::image()]).for_each(visit);
    }

    fn heap_grew(&self, slots: Range<usize>, slot_size: usize, _: memtether_abi::Id) {
        races::heap_grew(slots, slot_size);
    }

    fn expect_block(&self, start: usize) {
        races::expect(start);
    }

    fn recycles(&self) -> bool {
        true
    }

    fn is_free(&self, function: usize) -> bool {
        memtether_tool_kit::heap::is_free(function)
    }

    fn bytes_moved(&self, _: Slot, to: Slot) {
        races::forget(to.bytes());
    }
}
