//! Walks a stack, through code with and without frame pointers.
//!
//! Invariant: every read lies between the stack pointer and the top of the stack that it points into.

use super::rules::{self, Rule};
use crate::Thread;
use crate::block::Block;
use core::mem::MaybeUninit;
use memtether_sys::{maps::Maps, program};

/// Offsets of registers in the kernel's `ucontext`.
const CONTEXT_RBP: usize = 120;
const CONTEXT_RSP: usize = 160;
const CONTEXT_RIP: usize = 168;

/// Where the program is: an address inside its current instruction, and the registers that find its frames.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    pub address: usize,
    pub stack_pointer: usize,
    pub frame_pointer: usize,
}

impl Caller {
    /// From the registers at a function's first instruction.
    ///
    /// # Safety
    /// `stack_pointer` must point to the return address.
    #[inline]
    pub unsafe fn of_call(stack_pointer: usize, frame_pointer: usize) -> Self {
        // SAFETY: the caller's promise.
        let address = unsafe { program::word(stack_pointer) }.wrapping_sub(1);
        Self { address, stack_pointer: stack_pointer + 8, frame_pointer }
    }

    /// Where a signal arrived.
    ///
    /// # Safety
    /// `context` must be the address of a `ucontext`.
    pub unsafe fn of_context(context: usize) -> Self {
        // SAFETY: the caller's promise.
        let register = |offset: usize| unsafe { program::word(context + offset) };
        Self {
            address: register(CONTEXT_RIP),
            stack_pointer: register(CONTEXT_RSP),
            frame_pointer: register(CONTEXT_RBP),
        }
    }
}

#[inline]
pub fn mix(hash: u64, word: usize) -> u64 {
    (hash.rotate_left(23) ^ word as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Fills `room` as far as the stack goes, and returns that part with its hash.
#[inline]
pub fn walk<'a>(thread: &Thread, mut at: Caller, room: &'a mut [MaybeUninit<usize>]) -> (&'a [usize], u64) {
    let mut top = stack_top(thread, at.stack_pointer);
    let (mut depth, mut hash) = (0, 0);
    while depth < room.len() {
        room[depth].write(at.address);
        hash = mix(hash, at.address);
        depth += 1;
        let Some(caller) = step(thread, at, &mut top) else { break };
        at = caller;
    }
    // SAFETY: that many have been written.
    (unsafe { room[..depth].assume_init_ref() }, hash)
}

/// The frames outside the one at `at`.
#[inline]
pub fn callers(thread: &Thread, mut at: Caller) -> impl Iterator<Item = Caller> {
    let mut top = stack_top(thread, at.stack_pointer);
    core::iter::from_fn(move || step(thread, at, &mut top).inspect(|&caller| at = caller))
}

#[inline(always)]
fn step(thread: &Thread, at: Caller, top: &mut usize) -> Option<Caller> {
    if rules::is_known_to_have_frame_pointer(at.address) {
        leave_frame(at, *top, at.frame_pointer.wrapping_add(16), 2)
    } else {
        match rules::rule_at(at.address) {
            Rule::FramePointer => leave_frame(at, *top, at.frame_pointer.wrapping_add(16), 2),
            Rule::Offset { from_rbp, words, saved_at } => {
                let base = if from_rbp { at.frame_pointer } else { at.stack_pointer };
                leave_frame(at, *top, base.wrapping_add(words as usize * 8), saved_at as usize)
            }
            Rule::Signal if at.stack_pointer + CONTEXT_RIP < *top => {
                // SAFETY: the module's invariant.
                let interrupted = unsafe { Caller::of_context(at.stack_pointer) };
                *top = stack_top(thread, interrupted.stack_pointer);
                Some(interrupted)
            }
            Rule::Signal | Rule::Outermost => None,
        }
    }
}

#[inline(always)]
fn leave_frame(at: Caller, top: usize, end: usize, saved_at: usize) -> Option<Caller> {
    if end > top || end < at.stack_pointer + saved_at.max(1) * 8 {
        return None;
    }
    // SAFETY: the module's invariant.
    let below_end = |words: usize| unsafe { program::word(end - words * 8) };
    let frame_pointer = if saved_at == 0 { at.frame_pointer } else { below_end(saved_at) };
    Some(Caller { address: below_end(1).checked_sub(1)?, stack_pointer: end, frame_pointer })
}

#[inline]
fn stack_top(thread: &Thread, stack_pointer: usize) -> usize {
    let (start, end) = thread.stacks[0].get();
    if (start..end).contains(&stack_pointer) { end } else { other_stack_top(thread, stack_pointer) }
}

/// A fiber's stack, or a signal handler's.
#[cold]
fn other_stack_top(thread: &Thread, stack_pointer: usize) -> usize {
    if let Some(slot) = crate::heap::slot_at(stack_pointer) {
        return slot.bytes().end;
    }
    let (start, end) = thread.stacks[1].get();
    // The stack that was there may have made way for a smaller one.
    if (start..end).contains(&stack_pointer) && program::is_readable(end - 1) {
        return end;
    }
    let stack = Block::at(stack_pointer).map(|block| block.bytes());
    let stack = stack.or_else(|| Maps::read().containing(stack_pointer).map(|mapping| mapping.range)).unwrap_or(0..0);
    thread.stacks[1].set((stack.start, stack.end));
    stack.end
}
