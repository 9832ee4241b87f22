//! What happens each time a thread leaves the cache.

use crate::code::{self, Exit, Flow, Reason};
use crate::signals::{self, Signal};
use crate::{Reg, Thread, syscalls, world};
use core::arch::x86_64::__cpuid_count;

/// Deals with the exit, delivers any signal, and sets `thread.resume`.
pub(crate) extern "C" fn dispatch(thread: &mut Thread) {
    world::enter_engine(thread);
    let mut resume = Exit::take(thread).and_then(|exit| handle(thread, exit));
    thread.resume = loop {
        if let Some(address) = resume {
            break address;
        }
        signals::deliver(thread);
        resume = code::find(thread).map_err(|fetch| signals::raise(thread, Signal::bad_fetch(fetch))).ok();
    };
    world::enter_cache(thread);
}

/// Returns where in the cache to go on, unless that is wherever the thread's `pc` and `variant` now say.
#[inline]
fn handle(thread: &mut Thread, exit: &Exit) -> Option<usize> {
    (thread.pc, thread.variant) = (exit.pc, exit.variant);
    match exit.reason {
        Reason::Helper { helper, argument, resume } => {
            return (helper(thread, argument) == Flow::Resume).then_some(resume as usize);
        }
        Reason::Link { site, stub, arrival } => return code::link(thread, Some((site, stub)), arrival),
        Reason::Miss { arrival } => {
            thread.pc = thread.target;
            return code::link(thread, None, arrival);
        }
        Reason::SystemCall { length } => syscalls::perform(thread, length.into()),
        Reason::Cpuid => cpuid(thread),
        Reason::Breakpoint { length } => {
            if signals::raise(thread, Signal::breakpoint()) {
                thread.pc += usize::from(length);
            }
        }
        Reason::Changed { length } => code::forget(thread.pc..thread.pc + usize::from(length)),
    }
    None
}

/// Hides the extensions that the decoder does not know.
fn cpuid(thread: &mut Thread) {
    const AVX10: u32 = 1 << 19;
    const APX: u32 = 1 << 21;
    let (leaf, subleaf) = (thread[Reg::Rax] as u32, thread[Reg::Rcx] as u32);
    let mut result = __cpuid_count(leaf, subleaf);
    if (leaf, subleaf) == (7, 1) {
        result.edx &= !(AVX10 | APX);
    }
    for (register, value) in
        [(Reg::Rax, result.eax), (Reg::Rbx, result.ebx), (Reg::Rcx, result.ecx), (Reg::Rdx, result.edx)]
    {
        thread[register] = value as usize;
    }
}
