//! What the runtime of compiled checks and the library of `--light` do differently.

use alloc::{boxed::Box, vec::Vec};
use core::ops::Range;
use memtether_checker::descriptor::Descriptor;
use memtether_checker::{heap::Slot, stacks::Caller, stacks::StackId};
use memtether_sys::{Errno, lock::RawLock};

use crate::thread::State;

pub trait Host: Sync {
    /// Reserves its own memory and starts the checker. Libc may not have started yet.
    fn reserve(&self) -> Result<(), Errno>;

    /// How much address space that takes, the checker's aside.
    fn reserved_bytes(&self) -> usize {
        0
    }

    /// Whether an address is in our own tables, where the program would natively have found nothing.
    fn is_forbidden(&self, address: usize) -> bool;

    /// Whether the instruction at an address reads our tables on the program's behalf.
    fn is_lookup(&self, _instruction: usize) -> bool {
        false
    }

    /// Whether none of the program's own code is checked, so that its library calls must show all that there is to see.
    fn checks_only_calls(&self) -> bool {
        false
    }

    /// The block, live or not, that an address is in or just after.
    fn block_at(&self, address: usize) -> Option<&'static Descriptor>;

    /// It may be the first field of something larger.
    fn new_thread_state(&self) -> &'static State {
        Box::leak(Box::default())
    }

    /// Called on the thread itself, with signals blocked.
    fn thread_ended(&self, _state: &'static State) {}

    /// Its locks, which are held across `fork`.
    fn locks(&self) -> Vec<&'static RawLock> {
        Vec::new()
    }

    /// The options have been read. Gives whether library calls are to be checked.
    fn started(&self, _options: &memtether_options::Options) -> bool {
        true
    }

    /// Called in the child.
    fn forked(&self) {}

    /// The process is about to end, in whatever way.
    fn ending(&self) {}

    /// The program has a new block, or has resized one.
    fn block_made(&self, _slot: Slot) {}

    /// All but the first `kept` bytes of a block are new.
    fn block_grew(&self, _slot: Slot, _kept: usize, _is_zeroed: bool) {}

    /// The program is about to free or resize a live block.
    fn block_ending(&self, _slot: Slot, _caller: Caller) {}

    fn checks_leaks(&self) -> bool {
        true
    }

    /// The program is freeing a block, from this stack. `realloc` keeps some of its first bytes.
    fn block_freeing(&self, _slot: Slot, _kept: usize, _stack: StackId) {}

    /// `realloc` has moved these bytes, and freed their block.
    fn block_moved(&self, _from: Range<usize>, _to: usize) {}
}

/// Names the library's [`Host`]. It is bound by the linker, so its methods are inlined into `malloc`.
#[macro_export]
macro_rules! install_host {
    ($host:expr) => {
        #[unsafe(no_mangle)]
        fn __memtether_host() -> &'static dyn $crate::Host {
            &$host
        }
    };
}

#[inline(always)]
pub fn host() -> &'static dyn Host {
    unsafe extern "Rust" {
        safe fn __memtether_host() -> &'static dyn Host;
    }
    __memtether_host()
}
