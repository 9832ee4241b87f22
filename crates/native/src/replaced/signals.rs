//! The signals that we handle while the program does not: faults, and with `--light` those that stop a server, which
//! then gets its last checks and its profile.
//!
//! Programs ask how a signal is handled before they take it over, so our handlers and their stack must pass for none.

use crate::{faults, host, thread};
use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use memtether_sys::linux::{SIGABRT, SIGBUS, SIGHUP, SIGINT, SIGQUIT, SIGSEGV, SIGTERM};
use memtether_sys::{process, threads};

const DEFAULT: usize = 0;

/// Libc's `struct sigaction`.
#[repr(C)]
struct Action {
    handler: usize,
    mask: [u64; 16],
    flags: c_int,
    restorer: usize,
}

static HANDLES_STOPS: AtomicBool = AtomicBool::new(false);
static SHOWS_FAULT_HANDLER: AtomicBool = AtomicBool::new(false);

/// Libc's own function, given its place in `interpose`.
macro_rules! libcs {
    ($index:literal $name:literal as $ty:ty) => {{
        #[cfg(feature = "static-link")]
        let function = original!($name as $ty);
        #[cfg(not(feature = "static-link"))]
        // SAFETY: `divert` has stored the function of this name, before any call could come here.
        let function = unsafe { core::mem::transmute::<usize, $ty>(ORIGINALS[$index].load(Relaxed)) };
        function
    }};
}

#[cfg(not(feature = "static-link"))]
static ORIGINALS: [core::sync::atomic::AtomicUsize; 5] = [const { core::sync::atomic::AtomicUsize::new(0) }; _];

#[cfg(not(feature = "static-link"))]
fn interpose() -> bool {
    let ours: [(&[u8], _); _] = [
        (b"sigaction", sigaction as *const () as usize),
        (b"sigaltstack", sigaltstack as *const () as usize),
        (b"signal", signal as *const () as usize),
        (b"__sysv_signal", sysv_signal as *const () as usize),
        (b"sigset", sigset as *const () as usize),
    ];
    crate::calls::divert(&ours, &ORIGINALS, || {})
}

/// The linker has done it.
#[cfg(feature = "static-link")]
fn interpose() -> bool {
    true
}

pub fn start() {
    // The first process of a container is not ended by a signal that it does not handle.
    HANDLES_STOPS.store(interpose() && host().checks_only_calls() && process::id() != 1, Relaxed);
    (SIGHUP..=SIGTERM).for_each(take_if_default);
}

/// For a program that knows that it runs under a sanitizer. libFuzzer passes a fault on to the handler that it finds.
pub fn show_fault_handler() {
    SHOWS_FAULT_HANDLER.store(true, Relaxed);
}

fn handler_of(signal: u32) -> Option<usize> {
    match signal {
        SIGSEGV | SIGBUS => Some(faults::handle as *const () as usize),
        SIGHUP | SIGINT | SIGQUIT | SIGABRT | SIGTERM if HANDLES_STOPS.load(Relaxed) => {
            Some(stop as *const () as usize)
        }
        _ => None,
    }
}

extern "C" fn stop(signal: u32) -> ! {
    static STOPPING: AtomicU32 = AtomicU32::new(0);
    let _signals = process::SignalsBlocked::new();
    // A second signal, on another thread, must not cut the first one's work short.
    while STOPPING.swap(process::id(), Relaxed) == process::id() {
        threads::nap();
    }
    faults::die(signal)
}

fn take_if_default(signal: u32) {
    if let Some(handler) = handler_of(signal) {
        faults::handle_if_default(signal, handler);
    }
}

fn is_hidden(signal: u32, handler: usize) -> bool {
    handler_of(signal) == Some(handler) && !(signal == SIGSEGV && SHOWS_FAULT_HANDLER.load(Relaxed))
}

#[cfg_attr(feature = "static-link", unsafe(export_name = "__wrap_sigaction"))]
extern "C" fn sigaction(number: u32, new: usize, old: *mut Action) -> c_int {
    let result = libcs!(0 "sigaction" as extern "C" fn(u32, usize, *mut Action) -> c_int)(number, new, old);
    if result == 0
        // SAFETY: it is null, or libc has just filled it.
        && let Some(old) = unsafe { old.as_mut() }
        && is_hidden(number, old.handler)
    {
        (old.handler, old.flags, old.restorer) = (DEFAULT, 0, 0);
    }
    take_if_default(number);
    result
}

#[cfg_attr(feature = "static-link", unsafe(export_name = "__wrap_sigaltstack"))]
extern "C" fn sigaltstack(new: usize, old: *mut faults::Description) -> c_int {
    let result = libcs!(1 "sigaltstack" as extern "C" fn(usize, *mut faults::Description) -> c_int)(new, old);
    if result == 0 && thread::is_running() {
        let stack = &thread::own().signal_stack;
        // SAFETY: it is null, or libc has just filled it.
        unsafe { old.as_mut() }.into_iter().for_each(|old| stack.hide_in(old));
        stack.install();
    }
    result
}

type Signal = extern "C" fn(u32, usize) -> usize;

fn exchange_handler(original: Signal, number: u32, new: usize) -> usize {
    let old = original(number, new);
    take_if_default(number);
    if is_hidden(number, old) { DEFAULT } else { old }
}

#[cfg_attr(feature = "static-link", unsafe(export_name = "__wrap_signal"))]
extern "C" fn signal(number: u32, new: usize) -> usize {
    exchange_handler(libcs!(2 "signal" as Signal), number, new)
}

#[cfg_attr(feature = "static-link", unsafe(export_name = "__wrap___sysv_signal"))]
extern "C" fn sysv_signal(number: u32, new: usize) -> usize {
    exchange_handler(libcs!(3 "__sysv_signal" as Signal), number, new)
}

/// A static link cannot wrap it, since programs have variables of this name.
#[cfg(not(feature = "static-link"))]
extern "C" fn sigset(number: u32, new: usize) -> usize {
    exchange_handler(libcs!(4 "sigset" as Signal), number, new)
}
