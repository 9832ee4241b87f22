//! `--tool=heap` for a program that nothing can be preloaded into, such as a static one. Only `malloc` and its kin change.
#![no_std]

extern crate alloc;

use alloc::{boxed::Box, collections::BTreeMap, string::String};
use core::ops::Range;
use memtether_checker::allocation::{Call, Function};
use memtether_checker::{self as checker, heap::Slot, modules, profile, reporter, stacks::Caller};
use memtether_sys::process;
use memtether_tool_kit::caller_of_function;
use memtether_tool_kit::heap::{self, Heap, Replacement};
use memtether_translator::{Emitter, Image, Launch, Mutex, Role, Signal, Thread, Tool, Variant, layout, memory};

const C_LIBRARIES: [&[u8]; 3] = [b"libc.so", b"libc-2.", b"ld-musl-"];

static REPLACED: Mutex<BTreeMap<usize, Replacement>> = Mutex::new(BTreeMap::new());

type Local = Option<Box<checker::Thread>>;

fn state(thread: &Thread) -> &checker::Thread {
    // SAFETY: only its own thread reaches it, and `thread_started` has set it.
    unsafe { &*thread.local::<Local>() }.as_deref().expect("the thread has started")
}

pub struct HeapTool;

impl Tool for HeapTool {
    fn start(&'static self, launch: &'static Launch) {
        memtether_tool_kit::start(self, launch);
        profile::adopt();
    }

    fn image_loaded(&self, image: &Image) {
        let name = image.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let found = match image.role {
            Role::StaticExecutable => heap::allocator::<Self>(image.all_symbols()),
            _ if C_LIBRARIES.iter().any(|it| name.starts_with(it)) => heap::allocator::<Self>(image.dynamic_symbols()),
            _ => return,
        };
        if found.is_empty() && reporter::is_first_process() {
            let path = String::from_utf8_lossy(image.path);
            process::fail(format_args!("cannot profile the heap: {path} has no symbol for `malloc`; do not strip it"));
        }
        REPLACED.lock().extend(found.into_iter().map(|it| (it.address, it)));
    }

    fn code_unmapped(&self, _: Range<usize>) {
        modules::open().refresh();
    }

    fn thread_started(&self, thread: &mut Thread, stack: Range<usize>) {
        // SAFETY: only this thread reaches it. It is zeroed, which is a value, or as an ended thread left it.
        unsafe { &mut *thread.local::<Local>() }.get_or_insert_default().set_stack(stack);
    }

    fn instrument(&self, code: &mut Emitter) {
        let replacement = REPLACED.lock().get(&code.pc()).map(|it| (it.helper, it.argument));
        if code.variant() == Self::ENTERED {
            code.continue_in(0);
        } else if let Some((helper, argument)) = replacement {
            code.call(helper, argument);
            code.ret();
        }
    }

    fn crashed(&self, _: &mut Thread, _: &Signal) {
        profile::finish();
    }

    fn forked(&self, _: &mut Thread) {
        reporter::forget_findings();
        profile::adopt();
    }

    fn exiting(&self, _: &mut Thread, _: &[&Thread], status: i32) -> i32 {
        profile::finish();
        reporter::close(status).unwrap_or(status)
    }
}

impl Heap for HeapTool {
    const ENTERED: Variant = 1;

    #[inline(always)]
    fn call(thread: &Thread, function: Function, _: usize) -> Call<'_> {
        Call { thread: state(thread), caller: caller_of_function(thread), function }
    }

    fn made(_: Slot, _: bool) {}

    fn handed_out(call: Call, slot: Slot) {
        profile::block_made(call.thread, slot);
    }

    fn freeing(thread: &Thread, slot: Slot) {
        profile::block_ending(state(thread), slot);
    }

    fn resizing(thread: &Thread, address: usize) {
        heap::live_block(address).inspect(|&slot| Self::freeing(thread, slot));
    }

    fn resized(_: Slot, _: usize) {}

    fn store_result(_: &Thread, _: Caller, result: usize, address: usize) {
        let _ = memory::write(result, &address);
    }
}

impl checker::Engine for HeapTool {
    fn own_memory(&self, visit: &mut dyn FnMut(Range<usize>)) {
        [layout::CACHE, memtether_translator::image()].into_iter().for_each(visit);
    }

    fn recycles(&self) -> bool {
        true
    }
}
