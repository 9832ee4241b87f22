//! What `memtether run --light` preloads: the checker's heap and the checks of library calls, with nothing compiled in.
//! `--tool=heap` preloads it too, and has it count blocks instead.
#![no_std]

use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use memtether_checker::descriptor::Descriptor;
use memtether_checker::heap::{self, Slot};
use memtether_checker::space::{self, Area};
use memtether_checker::{Engine, fences, profile};
use memtether_native::{self as native, Host, thread};
use memtether_options::{Options, ToolName};
use memtether_sys::Errno;

static IS_PROFILING: AtomicBool = AtomicBool::new(false);

struct Light;

native::install_host!(Light);

impl Engine for Light {
    fn own_memory(&self, _visit: &mut dyn FnMut(Range<usize>)) {}

    fn recycles(&self) -> bool {
        true
    }

    fn has_own_operators(&self, address: usize) -> bool {
        native::calls::has_own_operators(address)
    }

    fn is_free(&self, function: usize) -> bool {
        native::is_free(function)
    }
}

impl Host for Light {
    fn reserve(&self) -> Result<(), Errno> {
        fences::start();
        fences::trust_nothing();
        memtether_checker::start(&Light, None)
    }

    fn is_forbidden(&self, address: usize) -> bool {
        space::range().contains(&address) && !Area::Heap.range().contains(&address)
    }

    #[inline(always)]
    fn checks_only_calls(&self) -> bool {
        true
    }

    #[inline(always)]
    fn block_at(&self, address: usize) -> Option<&'static Descriptor> {
        heap::slot_at(address).map(Slot::descriptor)
    }

    fn started(&self, options: &Options) -> bool {
        if options.tool == ToolName::Heap {
            fences::stop();
            profile::start(&thread::own().checker);
            IS_PROFILING.store(true, Relaxed);
        }
        !IS_PROFILING.load(Relaxed)
    }

    fn checks_leaks(&self) -> bool {
        !IS_PROFILING.load(Relaxed)
    }

    fn forked(&self) {
        if IS_PROFILING.load(Relaxed) {
            profile::adopt();
        }
    }

    fn ending(&self) {
        profile::finish();
    }

    #[inline(always)]
    fn block_made(&self, slot: Slot) {
        if IS_PROFILING.load(Relaxed) {
            thread::with(|state| profile::block_made(&state.checker, slot));
        }
    }

    #[inline(always)]
    fn block_ending(&self, slot: Slot, _: memtether_checker::stacks::Caller) {
        if IS_PROFILING.load(Relaxed) {
            thread::with(|state| profile::block_ending(&state.checker, slot));
        }
    }
}
