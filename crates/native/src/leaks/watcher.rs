//! A thread that looks for leaks at a signal or on an interval. It exists only if the options ask for one of those.

use super::{check_now, with_registers};
use core::ffi::c_int;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use memtether_checker::reporter;
use memtether_sys::process::{self, SignalsBlocked};
use memtether_sys::syscall::syscall;
use memtether_sys::{linux, threads};

/// Glibc's own two, which every thread must take.
const RESERVED_SIGNALS: u64 = 0b11 << 31;

static WATCHER: AtomicU32 = AtomicU32::new(0);

fn signal() -> Option<c_int> {
    reporter::options()?.leak_signal.map(|signal| signal.0.into())
}

fn interval() -> Option<u32> {
    reporter::options()?.leak_interval.filter(|&seconds| seconds > 0)
}

/// Call at start-up, and in a forked child.
pub fn start() {
    if signal().is_none() && interval().is_none() {
        return;
    }
    if let Some(signal) = signal() {
        // Blocked, it interrupts none of the program's waits. The handler is for a thread that unblocks it.
        crate::libc::signal(signal, pass_on);
        change_mask(linux::SIG_BLOCK, 1 << (signal - 1));
    }
    type Create = extern "C" fn(&mut usize, usize, extern "C" fn(usize) -> usize, usize) -> c_int;
    let create = original!("pthread_create" as Create);
    let _signals = SignalsBlocked::new();
    if create(&mut 0, 0, watch, 0) != 0 {
        reporter::notice("leaks are looked for only at exit: no thread could be started");
    }
}

/// Whether the program has another thread than the calling one.
pub fn has_company() -> bool {
    !threads::is_alone_but_for(WATCHER.load(Relaxed))
}

fn change_mask(how: u32, signals: u64) {
    // SAFETY: the kernel reads one mask.
    let _ = unsafe { syscall(linux::__NR_rt_sigprocmask, [how as usize, &raw const signals as usize, 0, 8]) };
}

extern "C" fn pass_on(signal: c_int) {
    // SAFETY: no memory is involved.
    let _ = unsafe { syscall(linux::__NR_tgkill, [process::id() as _, WATCHER.load(Relaxed) as _, signal as _]) };
}

/// It wakes each second, so that it does not keep a process alive whose own threads have all ended.
extern "C" fn watch(_: usize) -> usize {
    WATCHER.store(process::thread_id(), Relaxed);
    change_mask(linux::SIG_UNBLOCK, RESERVED_SIGNALS);
    let (awaited, second) = (signal().map_or(0u64, |signal| 1 << (signal - 1)), [1usize, 0]);
    let mut waited = 0;
    while !threads::is_alone() {
        // SAFETY: the kernel reads a mask and a `timespec`.
        let woken =
            unsafe { syscall(linux::__NR_rt_sigtimedwait, [&raw const awaited as _, 0, second.as_ptr() as _, 8]) };
        waited += 1;
        if woken.is_ok() || interval() == Some(waited) {
            let found = with_registers(0, check_now);
            if woken.is_ok() && found == 0 {
                reporter::remark("no new leaks");
            }
            waited = 0;
        }
    }
    0
}
