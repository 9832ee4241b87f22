//! What `memtether run --light` preloads: the checker's heap and the checks of library calls, with nothing compiled in.
//! `--tool=heap` preloads it too, and has it count blocks instead.
#![no_std]

extern crate alloc;

mod profile;

use alloc::{vec, vec::Vec};
use core::ops::Range;
use memtether_checker::descriptor::Descriptor;
use memtether_checker::heap::{self, Slot};
use memtether_checker::space::{self, Area};
use memtether_checker::{Engine, fences};
use memtether_native::{self as native, Host};
use memtether_options::{Options, ToolName};
use memtether_sys::{Errno, lock::RawLock};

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

    fn locks(&self) -> Vec<&'static RawLock> {
        vec![&profile::LOCK]
    }

    fn started(&self, options: &Options) -> bool {
        if options.tool == ToolName::Heap {
            fences::stop();
            profile::start();
        }
        !profile::is_on()
    }

    fn checks_leaks(&self) -> bool {
        !profile::is_on()
    }

    fn forked(&self) {
        if profile::is_on() {
            profile::adopt();
        }
    }

    fn ending(&self) {
        profile::finish();
    }

    #[inline(always)]
    fn block_made(&self, slot: Slot) {
        if profile::is_on() {
            profile::record_allocation(slot);
        }
    }

    #[inline(always)]
    fn block_ending(&self, slot: Slot, _: memtether_checker::stacks::Caller) {
        if profile::is_on() {
            profile::record_release(slot);
        }
    }
}
