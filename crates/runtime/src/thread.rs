//! Each thread's state, from its start to its end.
//!
//! Invariant: a `State` is used by one thread at a time and is never freed. When its thread ends, the next one gets it.

use crate::{faults, libc, locals, shadow, start};
use alloc::{boxed::Box, vec::Vec};
use core::arch::{asm, global_asm};
use core::cell::Cell;
use core::ops::Range;
use memtether_abi::Id;
use memtether_abi::layout::{locals::CLASSES, thread as field};
use memtether_checker::ranges;
use memtether_sys::lock::{Lock, RawLock};
use memtether_sys::{linux, maps::Maps, once::Once, process};

/// Libc runs the destructors of keys up to this many times. Ours waits for the last round.
const DESTRUCTOR_ROUNDS: usize = 4;
/// What stands for the state once the thread has given it up.
const ENDED: usize = 1;
/// An unlimited stack is taken to be this large.
const LARGEST_STACK: usize = 64 << 30;

// Initial-exec, and so at one offset from every thread's pointer. It must stay tiny, or a late `dlopen` fails.
global_asm!(
    ".pushsection .tdata, \"awT\", @progbits",
    ".balign 8",
    ".globl memtether_thread",
    ".hidden memtether_thread",
    "memtether_thread:",
    ".fill {classes}, 4, {no_slot}",
    ".zero {rest}",
    ".popsection",
    classes = const CLASSES,
    no_slot = const Id::NO_SLOT.0,
    rest = const field::SIZE - field::STATE,
);

#[repr(C)]
struct Local {
    cursors: [Cell<Id>; CLASSES],
    state: Cell<usize>,
}

const _: () = assert!(core::mem::offset_of!(Local, state) == field::STATE && size_of::<Local>() == field::SIZE);

#[derive(Default)]
pub struct State {
    pub checker: memtether_checker::Thread,
    pub locals: locals::Rings,
    pub signal_stack: faults::SignalStack,
    /// A block that a pointer seemed to belong to, and the block that it was last found to belong to.
    pub last_excuse: Cell<(Id, Id)>,
    /// The address and size of the last access that was reported. A crash there is no news.
    pub last_bad_access: Cell<(usize, usize)>,
    /// Pages outside our blocks that could be read when last tried.
    pub readable_pages: [Cell<usize>; 8],
    /// What its registered thread-local variables span.
    thread_locals: Cell<Vec<Range<usize>>>,
    is_main: Cell<bool>,
}

struct Spare(&'static State);

// SAFETY: the module's invariant.
unsafe impl Send for Spare {}

static SPARE: Lock<Vec<Spare>> = Lock::new(Vec::new());
static KEY: Once<u32> = Once::new();

pub fn lock() -> &'static RawLock {
    SPARE.raw()
}

#[inline(always)]
fn offset() -> usize {
    let offset;
    // SAFETY: it only reads the global offset table.
    unsafe {
        asm!("mov {}, qword ptr [rip + memtether_thread@GOTTPOFF]", out(reg) offset, options(nostack, nomem, pure))
    };
    offset
}

#[inline(always)]
fn local() -> &'static Local {
    let pointer: usize;
    // SAFETY: the thread pointer points to itself, and the block above is at that offset from it.
    unsafe {
        asm!("mov {}, qword ptr fs:[0]", out(reg) pointer, options(nostack, readonly, preserves_flags));
        &*(pointer.wrapping_add(offset()) as *const Local)
    }
}

pub fn cursors() -> &'static [Cell<Id>; CLASSES] {
    &local().cursors
}

#[inline(always)]
fn current() -> Option<&'static State> {
    let state = local().state.get();
    // SAFETY: any other value was stored by `begin`.
    (state > ENDED).then(|| unsafe { &*(state as *const State) })
}

pub fn is_running() -> bool {
    local().state.get() != ENDED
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
    let state = SPARE.lock().pop().map_or_else(|| &*Box::leak(Box::default()), |spare| spare.0);
    // Until its real extent is known, the stack is taken to end here.
    state.checker.set_stack(0..crate::export::caller().stack_pointer);
    state
}

fn guess_stack() -> Option<Range<usize>> {
    Maps::read().containing(crate::export::caller().stack_pointer).map(|mapping| mapping.range)
}

#[cold]
#[inline(never)]
pub fn begin(find_stack: fn() -> Option<Range<usize>>) -> &'static State {
    start::reserve_memory();
    let state = take_spare();
    local().state.set(core::ptr::from_ref(state) as usize);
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
    local().state.set(ENDED);
    cursors().iter().for_each(|cursor| cursor.set(Id::NO_SLOT));
    state.locals.release_anchored_in(state.checker.stack());
    state.thread_locals.take().into_iter().for_each(|variable| ranges::open().remove(variable));
    state.signal_stack.remove();
    give_back(state);
}

impl State {
    pub fn stack_limit(&self) -> usize {
        if self.is_main.get() { main_stack_limit() } else { self.checker.stack().len() }
    }

    /// Signals must be blocked.
    pub fn note_thread_local(&self, extent: Range<usize>) {
        let mut all = self.thread_locals.take();
        all.push(extent);
        self.thread_locals.set(all);
    }
}

/// Lets compiled code find the block.
pub fn publish_offset() {
    shadow::thread_offset().store(offset(), core::sync::atomic::Ordering::Relaxed);
}
