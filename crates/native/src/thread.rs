//! Each thread's state, from its start to its end.
//!
//! Invariant: a `State` is used by one thread at a time and is never freed. When its thread ends, the next one gets it.

use crate::{faults, host, libc, start};
use alloc::vec::Vec;
use core::arch::{asm, global_asm};
use core::cell::Cell;
use core::ops::Range;
use memtether_sys::lock::{Lock, RawLock};
use memtether_sys::{linux, maps::Maps, once::Once, process};

/// Libc runs the destructors of keys up to this many times. Ours waits for the last round.
const DESTRUCTOR_ROUNDS: usize = 4;
/// What stands for the state once the thread has given it up.
const ENDED: usize = 1;
/// An unlimited stack is taken to be this large.
const LARGEST_STACK: usize = 64 << 30;

// Initial-exec, which is twice as fast as `thread_local!`.
global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".balign 8",
    ".globl memtether_state",
    ".hidden memtether_state",
    "memtether_state:",
    ".zero 8",
    ".popsection",
);

#[derive(Default)]
pub struct State {
    pub checker: memtether_checker::Thread,
    pub(crate) signal_stack: faults::SignalStack,
    /// The address and size of the last access that was reported. A crash there is no news.
    pub(crate) last_bad_access: Cell<(usize, usize)>,
    /// What the thread was started with, which is no leak while it runs.
    pub(crate) argument: Cell<Option<usize>>,
    is_main: Cell<bool>,
}

struct Spare(&'static State);

// SAFETY: the module's invariant.
unsafe impl Send for Spare {}

static SPARE: Lock<Vec<Spare>> = Lock::new(Vec::new());
static KEY: Once<u32> = Once::new();

pub(crate) fn lock() -> &'static RawLock {
    SPARE.raw()
}

#[inline(always)]
fn local() -> &'static Cell<usize> {
    let address: usize;
    // SAFETY: the thread pointer points to itself, and the word above is at that offset from it.
    unsafe {
        asm!(
            "mov {0}, qword ptr fs:[0]",
            "add {0}, qword ptr [rip + memtether_state@GOTTPOFF]",
            out(reg) address,
            options(nostack, readonly),
        );
        &*(address as *const Cell<usize>)
    }
}

#[inline(always)]
fn current() -> Option<&'static State> {
    let state = local().get();
    // SAFETY: any other value was stored by `begin`.
    (state > ENDED).then(|| unsafe { &*(state as *const State) })
}

pub fn is_running() -> bool {
    local().get() != ENDED
}

/// A thread that has ended still frees a few blocks, for which it borrows a state.
#[inline(always)]
pub fn with<R>(work: impl FnOnce(&'static State) -> R) -> R {
    let state = current();
    let borrowed = state.unwrap_or_else(borrow);
    let result = work(borrowed);
    if state.is_none() && !is_running() {
        give_back(borrowed);
    }
    result
}

/// The state, for work that outlasts a call. A thread that has ended keeps it for good.
#[inline]
pub fn own() -> &'static State {
    current().unwrap_or_else(|| begin(guess_stack))
}

#[cold]
fn borrow() -> &'static State {
    if is_running() { begin(guess_stack) } else { take_spare() }
}

#[cold]
fn give_back(state: &'static State) {
    SPARE.lock().push(Spare(state));
}

fn take_spare() -> &'static State {
    let state = SPARE.lock().pop().map_or_else(|| host().new_thread_state(), |spare| spare.0);
    // Until its real extent is known, the stack is taken to end here.
    state.checker.set_stack(0..crate::export::caller().stack_pointer);
    state
}

fn guess_stack() -> Option<Range<usize>> {
    #[cfg(not(feature = "static-link"))]
    if let Some(stack) = crate::guest::note_hosts_thread() {
        return Some(stack);
    }
    Maps::read().containing(crate::export::caller().stack_pointer).map(|mapping| mapping.range)
}

#[cold]
#[inline(never)]
pub(crate) fn begin(find_stack: fn() -> Option<Range<usize>>) -> &'static State {
    start::reserve_memory();
    let state = take_spare();
    local().set(core::ptr::from_ref(state) as usize);
    let main_stack = libc::main_stack_end().saturating_sub(main_stack_limit())..libc::main_stack_end();
    state
        .is_main
        .set(process::id() == process::thread_id() && main_stack.contains(&crate::export::caller().stack_pointer));
    state.checker.set_stack(if state.is_main.get() { main_stack } else { find_stack().unwrap_or(0..0) });
    state.signal_stack.install();
    if !state.is_main.get() {
        let make_key = || {
            let mut key = 0;
            libc::pthread_key_create(&mut key, end);
            key
        };
        libc::pthread_setspecific(*KEY.get_or_init(make_key), 1);
    }
    state
}

fn main_stack_limit() -> usize {
    process::limits(linux::RLIMIT_STACK)[0].min(LARGEST_STACK as u64) as usize
}

extern "C" fn end(round: usize) {
    let (Some(state), Some(&key)) = (current(), KEY.get()) else { return };
    if round < DESTRUCTOR_ROUNDS {
        libc::pthread_setspecific(key, round + 1);
        return;
    }
    let _signals = process::SignalsBlocked::new();
    local().set(ENDED);
    host().thread_ended(state);
    state.argument.take().into_iter().for_each(memtether_checker::leaks::let_go);
    state.signal_stack.remove();
    give_back(state);
}

impl State {
    pub fn stack_limit(&self) -> usize {
        if self.is_main.get() { main_stack_limit() } else { self.checker.stack().len() }
    }
}
