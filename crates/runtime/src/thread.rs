//! What compiled checks add to each thread's state.
//!
//! Invariant: every shared state in this process is the first field of a [`State`].

use crate::{locals, shadow};
use alloc::{boxed::Box, vec::Vec};
use core::arch::{asm, global_asm};
use core::cell::Cell;
use core::mem::offset_of;
use core::ops::{Deref, Range};
use memtether_abi::layout::{locals::CLASSES, thread as field};
use memtether_abi::{Id, Origin};
use memtether_checker::ranges;
use memtether_native::thread as shared;

pub use shared::is_running;

/// It is unlike anything that a frame would hold by chance.
pub const FIRST_ERA: usize = 0x3c9e_51d7_0000_0000;

// Initial-exec, and so at one offset from every thread's pointer. It must stay tiny, or a late `dlopen` fails.
global_asm!(
    ".pushsection .tdata, \"awT\", @progbits",
    ".balign 8",
    ".globl memtether_thread",
    ".hidden memtether_thread",
    "memtether_thread:",
    ".fill {classes}, 4, {no_slot}",
    ".zero {races}",
    ".quad {first_era}",
    ".fill {hand_overs}, 1, 0xff",
    ".zero {own}",
    ".popsection",
    races = const field::ERA - field::RACE_KEY,
    own = const size_of::<Local>() - field::SIZE,
    first_era = const FIRST_ERA,
    hand_overs = const field::SIZE - field::HAND_OVERS,
    classes = const CLASSES,
    no_slot = const Id::NO_SLOT.0,
);

#[repr(C)]
struct Local {
    cursors: [Cell<Id>; CLASSES],
    race_key: Cell<u64>,
    race_context: Cell<u64>,
    era: Cell<usize>,
    hand_overs: [u8; field::SIZE - field::HAND_OVERS],
    first_epoch: Cell<u64>,
    locks: Cell<u64>,
    watched: Cell<usize>,
}

const _: () = assert!(offset_of!(Local, race_key) == field::RACE_KEY && offset_of!(Local, first_epoch) == field::SIZE);

#[derive(Default)]
#[repr(C)]
pub struct State {
    shared: shared::State,
    pub locals: locals::Rings,
    /// A block that a pointer seemed to belong to, and the block that it was last found to belong to.
    pub last_excuse: Cell<(Id, Id)>,
    /// Where the last unwritten pointer that it looked up came from.
    pub unwritten_pointer: Cell<Origin>,
    /// What its registered thread-local variables span.
    thread_locals: Cell<Vec<Range<usize>>>,
}

impl Deref for State {
    type Target = shared::State;

    fn deref(&self) -> &shared::State {
        &self.shared
    }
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

#[inline(always)]
pub fn races() -> crate::races::Local {
    let Local { race_key: key, race_context: context, first_epoch, locks, watched, .. } = local();
    crate::races::Local { key, context, first_epoch, locks, watched }
}

#[unsafe(no_mangle)]
extern "C" fn __memtether_thread_block() -> usize {
    core::ptr::from_ref(local()).expose_provenance()
}

/// The thread pointer, which is also glibc's `pthread_t`.
pub fn pointer() -> usize {
    (core::ptr::from_ref(local()) as usize).wrapping_sub(offset())
}

pub fn cursors() -> &'static [Cell<Id>; CLASSES] {
    &local().cursors
}

#[inline]
pub fn era() -> &'static Cell<usize> {
    &local().era
}

pub fn new_state() -> &'static shared::State {
    let state = Box::into_raw(Box::<State>::default());
    state.expose_provenance();
    // SAFETY: it is never freed.
    unsafe { &(*state).shared }
}

#[inline(always)]
fn whole(shared: &'static shared::State) -> &'static State {
    // SAFETY: the module's invariant.
    unsafe { &*core::ptr::with_exposed_provenance(core::ptr::from_ref(shared).addr()) }
}

#[inline(always)]
pub fn with<R>(work: impl FnOnce(&'static State) -> R) -> R {
    shared::with(|state| work(whole(state)))
}

/// The state, for work that outlasts a call.
#[inline]
pub fn own() -> &'static State {
    whole(shared::own())
}

pub fn end(state: &'static shared::State) {
    let state = whole(state);
    crate::races::end(state);
    cursors().iter().for_each(|cursor| cursor.set(Id::NO_SLOT));
    state.locals.release_anchored_in(state.checker.stack());
    state.thread_locals.take().into_iter().for_each(|variable| ranges::open().remove(variable));
}

impl State {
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
