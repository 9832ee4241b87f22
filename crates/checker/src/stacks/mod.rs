//! Call stacks: walking them, and storing each distinct one once.

mod depot;
mod memo;
mod rules;
mod walk;

pub use depot::StackId;
pub(crate) use memo::Memo;
pub(crate) use rules::forget_rules;
pub use rules::function_around;
pub use walk::{Caller, callers};

use crate::allocation::Function;
use crate::{Thread, modules};
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed, Ordering::SeqCst, compiler_fence};
use memtether_finding::raw;

pub const DEEPEST: usize = 64;

static RECORDED_DEPTH: AtomicUsize = AtomicUsize::new(12);

pub(crate) fn set_recorded_depth(depth: usize) {
    RECORDED_DEPTH.store(depth.clamp(1, DEEPEST), Relaxed);
}

/// Stores the stack of a call that makes or ends a block.
#[inline(always)]
pub fn record(thread: &Thread, caller: Caller, function: Function) -> StackId {
    // A signal handler may find the memo in use.
    let (true, Ok(mut memo)) = (thread.stack().contains(&caller.stack_pointer), thread.memo.try_borrow_mut()) else {
        return record_by_walking(thread, caller, function, None);
    };
    compiler_fence(SeqCst);
    let salt = (modules::generation() as usize) << 8 | function as usize;
    let stack = memo.recognise(caller, salt).unwrap_or_else(|unknown| match unknown {
        memo::Unknown::New(key) => record_by_walking(thread, caller, function, Some((&mut memo, key))),
        memo::Unknown::TooAlike => record_by_walking(thread, caller, function, None),
    });
    compiler_fence(SeqCst);
    stack
}

#[inline(never)]
fn record_by_walking(thread: &Thread, caller: Caller, function: Function, memo: Option<(&mut Memo, u64)>) -> StackId {
    let mut room = [MaybeUninit::uninit(); DEEPEST];
    let (addresses, hash) = walk::walk(thread, caller, &mut room[..RECORDED_DEPTH.load(Relaxed).min(DEEPEST)]);
    let stack = depot::intern(addresses, hash, function, modules::generation());
    if let Some((memo, key)) = memo {
        memo.remember(key, thread, caller, stack);
    }
    stack
}

/// Stores the calls that led to an instruction, which every instruction of its function shares.
#[inline]
pub fn record_callers(thread: &Thread, at: Caller) -> StackId {
    walk::callers(thread, at).next().map_or(StackId(0), |caller| record(thread, caller, Function::Malloc))
}

/// Stores the stack of an instruction, given the calls that led to it.
pub fn record_within(callers: StackId, address: usize) -> StackId {
    let (mut room, count) = ([address; DEEPEST + 1], callers.addresses().len() + 1);
    room[1..count].copy_from_slice(callers.addresses());
    let hash = room[..count].iter().fold(0, |hash, &address| walk::mix(hash, address));
    depot::intern(&room[..count], hash, Function::Malloc, modules::generation())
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
