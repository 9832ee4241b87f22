//! Data races, lock order, deadlocks and misuse of the thread library.
//!
//! Races are found by happens-before: each thread has a vector clock, each synchronising object passes clocks on, and
//! each eight bytes of memory remember their last few accesses. Wherever something is not known, it is taken to be
//! ordered, so a gap costs a missed race and never a false one.
//!
//! An engine calls [`start`], gives each thread a [`Thread`], and tells what that does through an [`Action`]. It must
//! not enter the detector again on the same thread, as from a signal handler.
#![no_std]

extern crate alloc;

mod access;
mod atomics;
mod calls;
mod cells;
mod clock;
mod deadlock;
mod excused;
mod library;
mod locks;
mod objects;
mod order;
mod recorder;
mod report;
mod requests;
mod shadow;
mod site_cache;
mod sites;
mod threads;

pub use atomics::Atomic;
pub use calls::Call;
pub use excused::excuse;
pub use objects::Key;
pub use recorder::Recorder;
pub use shadow::{expect, forget, forget_accesses, heap_grew, own_memory};
pub use threads::{Birth, Thread, has_threads};

use alloc::vec::Vec;
use memtether_checker::stacks::{Caller, StackId};
use memtether_sys::{lock::RawLock, once::Once, process};

pub struct Setup {
    /// The engine cannot tell an atomic load or store from a plain one, so it is taken for one at any address that a
    /// locked instruction or a futex has used.
    pub infers_atomics: bool,
    /// Reads the program's memory at an address that it has passed to the thread library.
    pub peek: fn(usize) -> Option<u32>,
}

static SETUP: Once<Setup> = Once::new();

/// Call it after the checker has started. Later calls do nothing.
pub fn start(setup: Setup) {
    SETUP.get_or_init(|| {
        if shadow::reserve().is_err() {
            process::fail(format_args!("cannot reserve address space for the thread checks"));
        }
        setup
    });
}

#[inline]
pub fn is_started() -> bool {
    SETUP.get().is_some()
}

#[inline]
fn peek(address: usize) -> Option<u32> {
    (SETUP.get()?.peek)(address)
}

/// Something that a thread does, and where.
pub struct Action<'a> {
    pub thread: &'a mut Thread,
    pub checker: &'a memtether_checker::Thread,
    pub caller: Caller,
    /// The caller's, as in [`memtether_abi::races::context`], or zero. It is not believed until it has been checked.
    pub context: u64,
    /// The calls that led to the caller, if they are known. An action that has unwound them leaves them here.
    pub callers: Option<StackId>,
}

/// Every lock, outermost first. An engine in which a thread may hold one during another's `fork` must take them all.
pub fn locks() -> Vec<&'static RawLock> {
    objects::locks().chain([order::lock(), deadlock::lock(), threads::lock(), excused::lock()]).collect()
}
