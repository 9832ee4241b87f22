//! What joins a tool of the translator to the checker and the reporter. A tool that needs neither does not need this.
#![no_std]

extern crate alloc;

pub mod heap;
pub mod requests;

use alloc::ffi::CString;
use memtether_checker::stacks::Caller;
use memtether_checker::{self as checker, reporter};
use memtether_sys::process;
use memtether_translator::{Launch, Reg, Thread};

const REPORTER: &[u8] = b"memtether-reporter";

/// Starts the checker's heap and stacks, and the reporter.
pub fn start(tool: &'static dyn checker::Engine, launch: &Launch) {
    if checker::start(tool, None).is_err() {
        process::fail(format_args!("cannot reserve address space for the heap"));
    }
    checker::debugger::TRANSLATED.get_or_init(|| registers_at);
    start_reporter(launch);
}

/// It is beside the engine, unless that is a user's own.
pub fn start_reporter(launch: &Launch) {
    let engine = launch.engine.to_bytes();
    let directory = &engine[..engine.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1)];
    let path = launch.options.reporter.clone().map_or_else(|| [directory, REPORTER].concat(), Into::into);
    let program = CString::new(path).unwrap_or_default();
    let environment = launch.environment.iter().map(|&entry| entry.into());
    reporter::start(|| reporter::Setup::new(launch.options.clone(), program, environment, 0));
}

/// The calling thread's registers for a debugger, as they were at a place that it has just reached or called from.
fn registers_at(at: Caller) -> checker::debugger::Registers {
    const BY_NUMBER_IN_DWARF: [usize; 16] = [0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15];
    // SAFETY: a thread that is reporting a finding only waits.
    let mut all = *unsafe { Thread::current() }.registers();
    (all[Reg::Rsp as usize], all[Reg::Rbp as usize]) = (at.stack_pointer, at.frame_pointer);
    core::array::from_fn(|number| BY_NUMBER_IN_DWARF.get(number).map_or(at.address, |&index| all[index]))
}

/// At the thread's instruction.
#[inline]
pub fn here(thread: &Thread) -> Caller {
    Caller { address: thread.pc, stack_pointer: thread[Reg::Rsp], frame_pointer: thread[Reg::Rbp] }
}

/// At a function's first instruction, the call that led there.
#[inline]
pub fn caller_of_function(thread: &Thread) -> Caller {
    // SAFETY: a call has just written the word.
    unsafe { Caller::of_call(thread[Reg::Rsp], thread[Reg::Rbp]) }
}
