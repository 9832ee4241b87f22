//! Gives a program that is stopped by a signal, as servers are, its last checks and its profile.
//!
//! Programs ask how a signal is handled before they take it over, so our handler must pass for the default.

use crate::calls::divert;
use crate::faults;
use core::ffi::c_int;
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use memtether_sys::{linux, process, threads};

const SIGNALS: [u32; 5] = [linux::SIGHUP, linux::SIGINT, linux::SIGQUIT, linux::SIGABRT, linux::SIGTERM];
const DEFAULT: usize = 0;
/// The position of the flags among the words of libc's `struct sigaction`.
const FLAGS: usize = 17;

static ORIGINALS: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];

pub fn start() {
    let ours: [(&[u8], _); 4] = [
        (b"sigaction", sigaction as *const () as usize),
        (b"signal", signal::<1> as *const () as usize),
        (b"__sysv_signal", signal::<2> as *const () as usize),
        (b"sigset", signal::<3> as *const () as usize),
    ];
    // The first process of a container is not ended by a signal that it does not handle.
    if process::id() != 1 && divert(&ours, &ORIGINALS, || {}) {
        SIGNALS.into_iter().for_each(take_if_default);
    }
}

fn handler() -> usize {
    extern "C" fn handle(signal: u32) -> ! {
        static STOPPING: AtomicU32 = AtomicU32::new(0);
        let _signals = process::SignalsBlocked::new();
        // A second signal, on another thread, must not cut the first one's work short.
        while STOPPING.swap(process::id(), Relaxed) == process::id() {
            threads::nap();
        }
        faults::die(signal)
    }
    handle as *const () as usize
}

fn take_if_default(signal: u32) {
    if SIGNALS.contains(&signal) {
        faults::handle_if_default(signal, handler());
    }
}

extern "C" fn sigaction(number: u32, new: usize, old: *mut [usize; FLAGS + 1]) -> c_int {
    type Original = extern "C" fn(u32, usize, *mut [usize; FLAGS + 1]) -> c_int;
    // SAFETY: it is libc's function of this name.
    let result = unsafe { core::mem::transmute::<usize, Original>(ORIGINALS[0].load(Relaxed)) }(number, new, old);
    if result == 0
        // SAFETY: it is null, or libc has just filled it.
        && let Some(old) = unsafe { old.as_mut() }
        && old[0] == handler()
    {
        (old[0], old[FLAGS]) = (DEFAULT, 0);
    }
    take_if_default(number);
    result
}

extern "C" fn signal<const INDEX: usize>(number: u32, new: usize) -> usize {
    type Original = extern "C" fn(u32, usize) -> usize;
    // SAFETY: it is one of libc's forms of this function.
    let old = unsafe { core::mem::transmute::<usize, Original>(ORIGINALS[INDEX].load(Relaxed)) }(number, new);
    take_if_default(number);
    if old == handler() { DEFAULT } else { old }
}
