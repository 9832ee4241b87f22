//! The list of threads, and stopping them: for `fork`, so that none holds a lock, and at exit, so that none runs.

use crate::Mutex;
use crate::thread::{Home, Shared, Thread};
use alloc::vec::Vec;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, compiler_fence, fence};
use memtether_sys::{linux, process, syscall::syscall};

/// Values of `Shared::activity`.
pub const ENDED: u8 = 0;
const IN_CACHE: u8 = 1;
const IN_ENGINE: u8 = 2;
/// In a system call or held at the gate, with its registers saved and no lock.
const WAITING: u8 = 3;

/// Values of `GATE`.
const OPEN: u32 = 0;
const CLOSED: u32 = 1;
const CLOSED_FOR_GOOD: u32 = 2;

/// Threads pass it on their way into our code.
static GATE: AtomicU32 = AtomicU32::new(OPEN);
/// The thread that closes the gate can then pay for the ordering, which the others need on every pass.
static CAN_FENCE_OTHERS: AtomicBool = AtomicBool::new(false);
static HOMES: Mutex<Vec<usize>> = Mutex::new(Vec::new());

fn shared(home: usize) -> &'static Shared {
    // SAFETY: a home is never freed, and this part of it is never borrowed mutably.
    unsafe { &(*(home as *const Home)).shared }
}

fn membarrier(command: linux::membarrier_cmd) -> bool {
    // SAFETY: it only orders accesses.
    unsafe { syscall(linux::__NR_membarrier, [command as usize, 0, 0]) }.is_ok()
}

/// Call while there is one thread.
pub fn start() {
    CAN_FENCE_OTHERS.store(membarrier(linux::membarrier_cmd::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED), Relaxed);
}

/// The state for a thread that is about to start.
pub fn recruit() -> &'static mut Thread {
    let mut homes = HOMES.lock();
    let home = homes.iter().copied().find(|&home| shared(home).activity.load(Acquire) == ENDED).unwrap_or_else(|| {
        homes.push(Home::allocate() as usize);
        homes[homes.len() - 1]
    });
    shared(home).activity.store(WAITING, Relaxed);
    shared(home).inbox.clear();
    // SAFETY: no thread lives there.
    unsafe { &mut (*(home as *mut Home)).thread }
}

#[inline]
pub fn enter_engine(thread: &Thread) {
    let activity = &thread.shared().activity;
    loop {
        activity.store(IN_ENGINE, Relaxed);
        if CAN_FENCE_OTHERS.load(Relaxed) {
            compiler_fence(SeqCst)
        } else {
            fence(SeqCst)
        }
        let gate @ 1.. = GATE.load(SeqCst) else { return };
        activity.store(WAITING, Release);
        futex(linux::FUTEX_WAIT_PRIVATE, gate);
    }
}

#[inline]
pub fn enter_cache(thread: &Thread) {
    thread.shared().activity.store(IN_CACHE, Release);
}

/// Runs something that may block for long, and uses no lock.
pub fn while_waiting<R>(thread: &Thread, wait: impl FnOnce() -> R) -> R {
    thread.shared().activity.store(WAITING, Release);
    let result = wait();
    enter_engine(thread);
    result
}

pub fn is_ending() -> bool {
    GATE.load(Relaxed) == CLOSED_FOR_GOOD
}

fn futex(operation: u32, value: u32) {
    // SAFETY: waiting and waking only read the word.
    let _ = unsafe { syscall(linux::__NR_futex, [GATE.as_ptr() as usize, operation as usize, value as usize]) };
}

fn others(thread: &Thread) -> Vec<usize> {
    let is_other = |&home: &usize| home != thread.home as usize && shared(home).activity.load(Acquire) != ENDED;
    HOMES.lock().iter().copied().filter(is_other).collect()
}

/// Whether the process has no other thread.
pub fn is_alone(thread: &Thread) -> bool {
    others(thread).is_empty()
}

fn pause() {
    // SAFETY: the buffer is a `struct timespec`.
    let _ = unsafe { syscall(linux::__NR_nanosleep, [[0usize, 50_000].as_ptr() as usize]) };
}

/// Returns when no other thread is in our code.
fn close(thread: &Thread, how: u32) {
    while GATE.compare_exchange(OPEN, how, SeqCst, SeqCst).is_err() {
        enter_engine(thread);
    }
    let others = others(thread);
    // A sandbox may have forbidden the call since, and then time must do.
    if !others.is_empty() && !membarrier(linux::membarrier_cmd::MEMBARRIER_CMD_PRIVATE_EXPEDITED) {
        pause();
    }
    for home in others {
        while shared(home).activity.load(SeqCst) == IN_ENGINE {
            pause();
        }
    }
}

/// Runs `fork`, which returns zero in the child, while no other thread is in our code.
pub fn across_fork(thread: &Thread, fork: impl FnOnce() -> usize) -> usize {
    close(thread, CLOSED);
    let result = fork();
    if result == 0 {
        others(thread).into_iter().for_each(|home| shared(home).activity.store(ENDED, Relaxed));
        thread.shared().id.store(process::thread_id(), Relaxed);
    }
    GATE.store(OPEN, SeqCst);
    futex(linux::FUTEX_WAKE_PRIVATE, i32::MAX as u32);
    result
}

/// Stops every other thread for good, and returns them.
pub fn stop_others(thread: &Thread) -> Vec<&'static Thread> {
    close(thread, CLOSED_FOR_GOOD);
    let is_stopped = |&home: &usize| loop {
        match shared(home).activity.load(SeqCst) {
            WAITING => return true,
            ENDED => return false,
            _ => {}
        }
        let target = [process::id(), shared(home).id.load(Relaxed), linux::SIGTRAP].map(|it| it as usize);
        // SAFETY: our handler takes the signal for a request to stop. It fails for a child that shares our memory.
        if unsafe { syscall(linux::__NR_tgkill, target) }.is_err() {
            return false;
        }
        pause();
    };
    // SAFETY: a stopped thread changes nothing of its own.
    others(thread).into_iter().filter(is_stopped).map(|home| unsafe { &(*(home as *const Home)).thread }).collect()
}
