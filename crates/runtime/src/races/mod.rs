//! The thread checks of a compiled program: the ways into the race detector.

mod annotations;
#[cfg(not(feature = "static-link"))]
mod library;
mod openmp;

use crate::entries::table;
use crate::thread;
use alloc::{boxed::Box, vec::Vec};
use core::cell::Cell;
use core::ops::Range;
use core::sync::atomic::{AtomicPtr, Ordering, compiler_fence};
use memtether_abi::Bytes;
use memtether_checker::{modules, stacks::Caller};
use memtether_contracts::Argument;
use memtether_native::caller;
use memtether_races::{self as races, Action, Atomic, Birth, Setup};
use memtether_sys::{lock::RawLock, program};

/// What stands for a thread's detector before it has one, while it is in use, and after the thread's end.
const ABSENT: usize = 0;
const UNAVAILABLE: usize = 1;

/// The part of the thread-local block that is for these checks.
#[repr(C)]
pub struct Local {
    key: Cell<u64>,
    watched: Cell<usize>,
}

struct Watched {
    thread: races::Thread,
    state: &'static thread::State,
    atomic: Option<Atomic>,
    /// The control and the routine of the innermost `pthread_once`.
    #[cfg_attr(feature = "static-link", expect(dead_code, reason = "a static program has no thread checks"))]
    once: [usize; 2],
}

/// The modules that have thread checks.
struct Checked {
    code: Range<usize>,
    next: *mut Checked,
}

static CHECKED: AtomicPtr<Checked> = AtomicPtr::new(core::ptr::null_mut());

fn is_checked(address: usize) -> bool {
    // SAFETY: a node is finished before it is linked in, and is never freed.
    let node = |node: *mut Checked| unsafe { node.as_ref() };
    core::iter::successors(node(CHECKED.load(Ordering::Acquire)), |it| node(it.next))
        .any(|it| it.code.contains(&address))
}

fn start() {
    thread::own();
    // SAFETY: the function that the program is calling reads the same word.
    let peek = |address: usize| (address >= 1 << 16).then(|| unsafe { (address as *const u32).read_volatile() });
    if !races::is_started() {
        memtether_native::while_reserving(|| races::start(Setup { infers_atomics: false, peek }));
    }
}

#[cold]
fn begin(birth: Option<Birth>) {
    let local = thread::races();
    if local.watched.replace(UNAVAILABLE) == ABSENT && thread::is_running() {
        start();
        let state = thread::own();
        let thread = races::Thread::new(birth, thread::pointer(), state.checker.stack());
        local.key.set(thread.key());
        local.watched.set(Box::into_raw(Box::new(Watched { thread, state, atomic: None, once: [0; 2] })) as usize);
    }
}

/// Does nothing in a signal handler that has interrupted the detector.
#[inline(always)]
fn with<R>(work: impl FnOnce(&mut Watched) -> R) -> Option<R> {
    let local = thread::races();
    if local.watched.get() == ABSENT {
        begin(None);
    }
    let address = Some(local.watched.replace(UNAVAILABLE)).filter(|&it| it != UNAVAILABLE)?;
    compiler_fence(Ordering::SeqCst);
    // SAFETY: `begin` stored it, and nothing else has it until it is put back.
    let watched = unsafe { &mut *(address as *mut Watched) };
    let result = watched.atomic.is_none().then(|| work(watched));
    local.key.set(watched.thread.key());
    compiler_fence(Ordering::SeqCst);
    local.watched.set(address);
    result
}

#[inline(always)]
fn act<R>(caller: Caller, work: impl FnOnce(&mut Action) -> R) -> Option<R> {
    with(|watched| work(&mut Action { thread: &mut watched.thread, checker: &watched.state.checker, caller }))
}

pub fn end(state: &thread::State) {
    if races::is_started() {
        if thread::races().watched.get() != ABSENT {
            act(caller(), |action| action.end());
        }
        let local = thread::races();
        local.key.set(0);
        if let address @ 2.. = local.watched.replace(UNAVAILABLE) {
            // SAFETY: `begin` stored it, and it is not put back.
            drop(unsafe { Box::from_raw(address as *mut Watched) });
        }
        // The next thread to have these slots has nothing to do with this one.
        state.locals.rows().for_each(races::forget);
    }
}

#[inline(never)]
pub fn block_made(block: Range<usize>) {
    races::forget(block);
}

/// Code without thread checks may have synchronised in ways that we have not seen, so its releases race with nothing.
#[inline(never)]
pub fn block_ending(block: Range<usize>, caller: Caller) {
    if thread::races().watched.get() != ABSENT && (!races::has_threads() || is_checked(caller.address)) {
        act(caller, |action| action.free(block));
    }
}

pub fn request(words: [usize; 6]) -> Option<usize> {
    races::is_started().then(|| with(|watched| watched.thread.request(words)))??
}

pub fn locks() -> Vec<&'static RawLock> {
    if races::is_started() { races::locks() } else { Vec::new() }
}

pub fn forked() {
    if races::is_started() {
        with(|watched| watched.thread.forked());
    }
}

#[unsafe(no_mangle)]
extern "C" fn __memtether_register_threads() {
    let address = caller().address;
    start();
    #[cfg(not(feature = "static-link"))]
    library::start();
    if !is_checked(address)
        && let Some(code) = modules::open().at(address).map(|module| module.range.clone())
    {
        // The dynamic linker runs one constructor at a time.
        CHECKED.store(Box::leak(Box::new(Checked { code, next: CHECKED.load(Ordering::Acquire) })), Ordering::Release);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __memtether_race_access(address: usize, bytes: u64) {
    let Bytes { size, writes } = Bytes::unpack(bytes);
    act(caller(), |action| action.access(address, size as usize, writes));
}

/// A library function is about to be called, or has returned.
#[unsafe(no_mangle)]
unsafe extern "C" fn __memtether_race_call(
    contract: usize,
    list: *const Argument,
    count: usize,
    result: u64,
    is_after: u32,
) {
    // SAFETY: the page is one that the call reads.
    let load = |address: usize| (address >= 1 << 16).then(|| unsafe { program::vector(address) });
    if let Some(contract) = crate::calls::contract_at(contract) {
        // SAFETY: the caller has filled the list.
        let arguments = unsafe { table(list, count) };
        act(caller(), |action| action.library_call(contract, arguments, (is_after != 0).then_some(result), load));
    }
}

#[unsafe(no_mangle)]
extern "C" fn __memtether_begin_atomic(address: usize, size: usize) {
    if races::has_threads() {
        // SAFETY: the program is about to read it. If that faults, no lock must be held.
        unsafe { (address as *const u8).read_volatile() };
        with(|watched| watched.atomic = Some(watched.thread.begin_atomic(address, size)));
    }
}

#[unsafe(no_mangle)]
extern "C" fn __memtether_finish_atomic(address: usize, effects: u32) {
    if let watched @ 2.. = thread::races().watched.get() {
        // SAFETY: `begin` stored it, and it is not in use.
        let atomic = unsafe { &mut (*(watched as *mut Watched)).atomic };
        // A signal handler's operation must not finish the one that it has interrupted.
        if let Some(atomic) = atomic.take_if(|atomic| atomic.address() == address) {
            act(caller(), |action| action.finish_atomic(atomic, effects));
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn __memtether_fence(effects: u32) {
    with(|watched| watched.thread.fence(effects));
}
