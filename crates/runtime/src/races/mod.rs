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
use memtether_races::{self as races, Action, Atomic, Birth, Recorder, Setup};
use memtether_sys::{lock::RawLock, program};

/// What stands for a thread's detector before it has one, while it is in use, and after the thread's end.
const ABSENT: usize = 0;
const UNAVAILABLE: usize = 1;

/// The words of the thread-local block that are for these checks.
pub struct Local {
    pub key: &'static Cell<u64>,
    pub context: &'static Cell<u64>,
    /// With the key, the parts of the thread's recorder.
    pub first_epoch: &'static Cell<u64>,
    pub locks: &'static Cell<u64>,
    pub watched: &'static Cell<usize>,
}

impl Local {
    #[inline(always)]
    fn recorder(&self) -> Recorder {
        Recorder { key: self.key.get(), first_epoch: self.first_epoch.get(), locks: self.locks.get() }
    }

    #[inline(always)]
    fn publish(&self, Recorder { key, first_epoch, locks }: Recorder) {
        self.first_epoch.set(first_epoch);
        self.locks.set(locks);
        self.key.set(key);
    }
}

struct Watched {
    thread: races::Thread,
    state: &'static thread::State,
    /// With the frame of the function that has begun it.
    atomic: Option<(Atomic, usize)>,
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
        local.publish(thread.recorder());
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
    local.publish(watched.thread.recorder());
    compiler_fence(Ordering::SeqCst);
    local.watched.set(address);
    result
}

/// For a call that the program has made itself, and so has stored its context for.
#[inline(always)]
fn act<R>(caller: Caller, work: impl FnOnce(&mut Action) -> R) -> Option<R> {
    act_in(thread::races().context.get(), caller, work)
}

#[inline(always)]
fn act_in<R>(context: u64, caller: Caller, work: impl FnOnce(&mut Action) -> R) -> Option<R> {
    with(|Watched { thread, state, .. }| {
        work(&mut Action { thread, checker: &state.checker, caller, context, callers: None })
    })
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

/// Defines the entries for accesses that have failed their inline tests.
macro_rules! operands {
    ($direction:literal, $writes:literal: $($size:literal)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("__memtether_race_", $direction, "_", $size))]
            extern "C" fn entry(address: usize, context: u64) {
                let caller = caller();
                if !thread::races().recorder().try_operand(address, $size, $writes, caller.address, context) {
                    let bytes = Bytes { size: $size, writes: $writes }.pack();
                    operand(address, context, bytes, caller.address, caller.stack_pointer, caller.frame_pointer);
                }
            }
        };
    )*};
}

operands!("read", false: 1 2 4 8 16);
operands!("write", true: 1 2 4 8 16);

/// Its arguments fit in registers, so that the entries need no frame of their own for it.
#[inline(never)]
fn operand(address: usize, context: u64, bytes: u64, instruction: usize, stack_pointer: usize, frame_pointer: usize) {
    let (Bytes { size, writes }, caller) =
        (Bytes::unpack(bytes), Caller { address: instruction, stack_pointer, frame_pointer });
    act_in(context, caller, |action| action.operand(address, size as usize, writes));
}

#[unsafe(no_mangle)]
extern "C" fn __memtether_race_range(address: usize, bytes: u64, context: u64) {
    let Bytes { size, writes } = Bytes::unpack(bytes);
    act_in(context, caller(), |action| action.access(address, size as usize, writes));
}

/// A library function is about to be called, or has returned.
#[unsafe(no_mangle)]
unsafe extern "C" fn __memtether_race_call(
    contract: usize,
    list: *const Argument,
    count: usize,
    result: u64,
    is_after: u32,
    context: u64,
) {
    // SAFETY: the page is one that the call reads.
    let load = |address: usize| (address >= 1 << 16).then(|| unsafe { program::vector(address) });
    if let Some(contract) = crate::calls::contract_at(contract) {
        // SAFETY: the caller has filled the list.
        let arguments = unsafe { table(list, count) };
        let result = (is_after != 0).then_some(result);
        act_in(context, caller(), |action| action.library_call(contract, arguments, result, load));
    }
}

#[unsafe(no_mangle)]
extern "C" fn __memtether_begin_atomic(address: usize, size: usize) {
    if races::has_threads() {
        // SAFETY: the program is about to read it. If that faults, no lock must be held.
        unsafe { (address as *const u8).read_volatile() };
        let frame = caller().frame_pointer;
        with(|watched| watched.atomic = Some((watched.thread.begin_atomic(address, size), frame)));
    }
}

#[unsafe(no_mangle)]
extern "C" fn __memtether_finish_atomic(context: u64, effects: u32) {
    if let watched @ 2.. = thread::races().watched.get() {
        // SAFETY: `begin` stored it, and it is not in use.
        let atomic = unsafe { &mut (*(watched as *mut Watched)).atomic };
        // A signal handler's operation must not finish the one that it has interrupted.
        let caller = caller();
        if let Some((atomic, _)) = atomic.take_if(|(_, frame)| *frame == caller.frame_pointer) {
            act_in(context, caller, |action| action.finish_atomic(atomic, effects));
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn __memtether_fence(effects: u32) {
    with(|watched| watched.thread.fence(effects));
}
