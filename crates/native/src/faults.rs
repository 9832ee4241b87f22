//! What the hardware finds: wild accesses, calls of what is no function, and an exhausted stack.
//!
//! A program that handles these signals itself keeps them.

use crate::{host, thread};
use alloc::vec::Vec;
use core::cell::OnceCell;
use memtether_abi::layout::ADDRESS_MASK;
use memtether_checker::block::{BadAccess, Block, NULL_LIMIT};
use memtether_checker::reporter;
use memtether_checker::stacks::Caller;
use memtether_finding::Kind;
use memtether_finding::raw::{Access, Event};
use memtether_sys::syscall::syscall;
use memtether_sys::{PAGE, linux, process, program};

const SIGNAL_STACK_SIZE: usize = 256 << 10;
/// A fault this close to the stack pointer means that the stack has run out.
const NEAR_STACK_POINTER: usize = 64 << 10;
/// Offsets in the kernel's `siginfo` and `ucontext`.
const INFO_CODE: usize = 8;
const INFO_ADDRESS: usize = 16;
const CONTEXT_ERROR: usize = 192;
/// Bits of a page fault's error code.
const WAS_WRITE: usize = 1 << 1;
const WAS_FETCH: usize = 1 << 4;

#[derive(Default)]
pub(crate) struct SignalStack(OnceCell<Vec<u8>>);

/// The kernel's `stack_t`.
pub(crate) type Description = [usize; 3];
const NO_STACK: Description = [0, linux::SS_DISABLE as usize, 0];

fn exchange_signal_stack(new: Option<&Description>) -> Description {
    let mut old = Description::default();
    // SAFETY: both have the kernel's layout, and a stack that we name is never freed.
    let _ = unsafe {
        syscall(linux::__NR_sigaltstack, [new.map_or(0, |it| it.as_ptr() as usize), old.as_mut_ptr() as usize])
    };
    old
}

impl SignalStack {
    fn start(&self) -> usize {
        self.0.get_or_init(|| Vec::with_capacity(SIGNAL_STACK_SIZE)).as_ptr() as usize
    }

    pub fn install(&self) {
        if exchange_signal_stack(None)[0] == 0 {
            exchange_signal_stack(Some(&[self.start(), 0, SIGNAL_STACK_SIZE]));
        }
    }

    pub fn remove(&self) {
        if exchange_signal_stack(None)[0] == self.start() {
            exchange_signal_stack(Some(&NO_STACK));
        }
    }

    /// A handler of the program's that is running on it is told the truth.
    pub fn hide_in(&self, description: &mut Description) {
        let [start, flags, _] = *description;
        if start == self.start() && flags as u32 & linux::SS_ONSTACK == 0 {
            *description = NO_STACK;
        }
    }
}

/// The handler must never return.
pub(crate) fn handle_if_default(signal: u32, handler: usize) {
    /// The kernel insists on a function to return through.
    const HAS_RESTORER: u32 = 0x0400_0000;
    let action = [handler, (linux::SA_SIGINFO | linux::SA_ONSTACK | HAS_RESTORER) as usize, handler, 0];
    let mut old = [0usize; 4];
    // SAFETY: both have the layout of the kernel's `sigaction`.
    unsafe {
        if syscall(linux::__NR_rt_sigaction, [signal as usize, 0, old.as_mut_ptr() as usize, 8]).is_ok() && old[0] == 0
        {
            let _ = syscall(linux::__NR_rt_sigaction, [signal as usize, action.as_ptr() as usize, 0, 8]);
        }
    }
}

/// A program that saved this handler may call it with any arguments.
pub(crate) extern "C" fn handle(signal: u32, information: usize, context: usize) -> ! {
    let fields = [information + INFO_CODE, information + INFO_ADDRESS, context + CONTEXT_ERROR].map(program::read_word);
    // A code of zero or less means that a process sent the signal.
    if let [Some(code), Some(address), Some(error)] = fields
        && code as i32 > 0
    {
        // SAFETY: it could be read, and the kernel passes a context.
        let caller = unsafe { Caller::of_context(context) };
        report((code as u32 != linux::SI_KERNEL).then_some(address), error, caller);
    }
    die(signal)
}

fn report(address: Option<usize>, error: usize, mut caller: Caller) {
    let state = thread::own();
    let (known, size) = state.last_bad_access.get();
    if size > 0
        && address
            .map_or(known > ADDRESS_MASK, |it| it.wrapping_sub(known / PAGE * PAGE) < size.saturating_add(2 * PAGE))
    {
        return;
    }
    let access = if error & WAS_FETCH != 0 {
        Access::Execute
    } else if error & WAS_WRITE != 0 {
        Access::Write
    } else {
        Access::Read
    };
    if access == Access::Execute && program::is_readable(caller.stack_pointer) {
        // SAFETY: the call that led nowhere has just pushed its return address.
        caller = unsafe { Caller::of_call(caller.stack_pointer, caller.frame_pointer) };
    } else if address.is_some_and(|address| address.abs_diff(caller.stack_pointer) < NEAR_STACK_POINTER) {
        overflow(caller);
    }
    // Looking up a pointer that is no address at all faults in the shadow, which says nothing of the pointer.
    let address = address.filter(|_| access == Access::Execute || !host().is_lookup(caller.address));
    let kind = if address.is_some_and(|it| it < NULL_LIMIT) { Kind::NullDereference } else { Kind::WildAccess };
    reporter::report(&state.checker, caller, kind, |finding| {
        finding.event =
            Event::Access { access: address.map(|_| access), address: address.map(|it| it as u64), size: None };
        finding.block = address.and_then(Block::at).filter(Block::was_ever_used).map(|block| block.describe());
    });
}

/// Reports a bad access that is about to be made. A crash there is then no news, and our own tables are kept from it.
pub fn foresee(bad: &BadAccess, report: impl FnOnce(&memtether_checker::Thread)) {
    bad.excuse_damage();
    thread::with(|state| {
        state.last_bad_access.set((bad.address, bad.size));
        report(&state.checker);
    });
    if bad.access == Access::Write && host().is_forbidden(bad.address) {
        die(linux::SIGSEGV);
    }
}

pub fn overflow(mut caller: Caller) -> ! {
    let state = thread::own();
    let stack = state.checker.stack();
    if stack.contains(&caller.frame_pointer) {
        caller.stack_pointer = caller.stack_pointer.max(stack.start);
    }
    let limit = stack.contains(&caller.stack_pointer).then(|| state.stack_limit() as u64);
    reporter::report(&state.checker, caller, Kind::StackOverflow, |finding| {
        finding.event = Event::StackOverflow { limit }
    });
    die(linux::SIGSEGV)
}

/// Ends as the program would have, unless a status has been asked for.
pub fn die(signal: u32) -> ! {
    match crate::start::close_abruptly(128 + signal as i32) {
        Some(status) => process::exit(status),
        None => process::die_by(signal),
    }
}
