//! What `memtether run --light` preloads: the checker's heap and the checks of library calls, with nothing compiled in.
#![no_std]

extern crate alloc;

use core::ops::Range;
use memtether_checker::descriptor::Descriptor;
use memtether_checker::space::{self, Area};
use memtether_checker::{Engine, fences, heap};
use memtether_native::{self as native, Host};
use memtether_sys::Errno;

struct Light;

native::install_host!(Light);

impl Engine for Light {
    fn own_memory(&self, _visit: &mut dyn FnMut(Range<usize>)) {}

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
        heap::slot_at(address).map(heap::Slot::descriptor)
    }
}
