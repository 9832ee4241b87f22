//! Call stacks: walking them, and storing each distinct one once.

mod depot;
mod rules;
mod walk;

pub use depot::StackId;
pub(crate) use rules::forget_rules;
pub use walk::{Caller, callers};

use crate::allocation::Function;
use crate::{Thread, modules};
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memtether_finding::raw;

pub const DEEPEST: usize = 64;

static RECORDED_DEPTH: AtomicUsize = AtomicUsize::new(12);

pub(crate) fn set_recorded_depth(depth: usize) {
    RECORDED_DEPTH.store(depth.clamp(1, DEEPEST), Relaxed);
}

/// Stores the stack of a call that makes or ends a block.
#[inline]
pub fn record(thread: &Thread, caller: Caller, function: Function) -> StackId {
    let mut room = [MaybeUninit::uninit(); DEEPEST];
    let (addresses, hash) = walk::walk(thread, caller, &mut room[..RECORDED_DEPTH.load(Relaxed).min(DEEPEST)]);
    depot::intern(addresses, hash, function, modules::generation())
}

/// An address inside each of the innermost calls.
pub fn addresses(thread: &Thread, caller: Caller, depth: usize) -> alloc::vec::Vec<usize> {
    walk::walk(thread, caller, &mut [MaybeUninit::uninit(); DEEPEST][..depth.min(DEEPEST)]).0.to_vec()
}

/// Tells stacks apart by their innermost `DEPTH` calls.
pub(crate) fn fingerprint<const DEPTH: usize>(thread: &Thread, caller: Caller) -> u64 {
    walk::walk(thread, caller, &mut [MaybeUninit::uninit(); DEPTH]).1
}

/// Of code that is loaded now.
pub fn frames(addresses: &[usize]) -> raw::Stack {
    let mut modules = modules::open();
    let mut frame = |address: usize| {
        modules.at(address);
        modules.frame(address, modules::generation())
    };
    addresses.iter().map(|&address| frame(address)).collect()
}

/// An address in code that ran after `earlier` was recorded, and that may have been unloaded since.
pub(crate) fn frame_since(earlier: StackId, address: usize) -> raw::Stack {
    let mut modules = modules::open();
    modules.at(address);
    let mut frames = (earlier.generation()..=modules::generation()).map(|then| modules.frame(address, then));
    frames.find(|frame| frame.module.is_some()).into_iter().collect()
}
