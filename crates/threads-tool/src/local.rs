//! What the tool keeps for each thread.
//!
//! Invariant: a `Local` is reached only by its own thread, from one helper or callback at a time.

use crate::calls::Awaited;
use alloc::{boxed::Box, vec::Vec};
use core::cell::{Cell, RefCell};
use core::ops::Range;
use memtether_checker::{self as checker, stacks::Caller};
use memtether_races::{self as races, Action};
use memtether_translator::Thread;

#[repr(C)]
pub struct Local {
    pub key: Cell<u64>,
    /// Of the access that is being checked.
    pub address: Cell<usize>,
    /// Where generated code keeps a register for a moment.
    pub spare: usize,
    /// The stack of the calls that led to the running function, or zero if no access of it has needed that yet.
    pub callers: Cell<u32>,
    state: Option<Box<State>>,
}

#[derive(Default)]
pub struct State {
    pub checker: checker::Thread,
    /// A child of `vfork` has none.
    detector: RefCell<Option<races::Thread>>,
    pub awaited: RefCell<Vec<Awaited>>,
    /// Some of the return addresses that are known to have a hook.
    pub hooked: [[Cell<usize>; 32]; 8],
}

impl Local {
    pub fn start(thread: &mut Thread, stack: Range<usize>, detector: Option<races::Thread>) {
        // SAFETY: the module's invariant. It is zeroed, which is a value, or as an ended thread left it.
        let local = unsafe { &mut *thread.local::<Self>() };
        local.key.set(detector.as_ref().map_or(0, races::Thread::key));
        local.callers.set(0);
        let state = local.state.get_or_insert_default();
        state.checker.set_stack(stack);
        state.awaited.get_mut().clear();
        *state.detector.get_mut() = detector;
    }

    #[inline(always)]
    pub fn of(thread: &Thread) -> &Self {
        // SAFETY: the module's invariant.
        unsafe { &*thread.local() }
    }
}

#[inline(always)]
pub fn state(thread: &Thread) -> &State {
    Local::of(thread).state.as_deref().expect("the thread has started")
}

#[inline(always)]
pub fn act<R>(thread: &Thread, caller: Caller, work: impl FnOnce(&mut Action) -> R) -> Option<R> {
    let state = state(thread);
    let mut detector = state.detector.borrow_mut();
    let mut action = Action { thread: detector.as_mut()?, checker: &state.checker, caller, context: 0, callers: None };
    let result = work(&mut action);
    Local::of(thread).key.set(action.thread.key());
    Some(result)
}
