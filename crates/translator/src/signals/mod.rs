//! The program's signals.
//!
//! The kernel delivers a signal to our handler, on our own stack. That puts it in the thread's [`Inbox`], blocks the
//! rest, and gets the thread to the dispatcher with its state exact. The dispatcher then builds the frame that the kernel
//! would have built.

pub mod calls;
mod frame;
mod handler;

use crate::code::BadFetch;
use crate::tool::tool;
use crate::{Mutex, Thread};
use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};
use memtether_sys::linux::{self, SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSTOP, SIGTRAP};
use memtether_sys::{process, syscall::syscall};

const fn bit(signal: u32) -> u64 {
    1 << (signal - 1)
}

/// Instructions raise these, and we need to see that whatever the program's masks and actions say.
const FAULTS: u64 = bit(SIGSEGV) | bit(SIGBUS) | bit(SIGILL) | bit(SIGFPE) | bit(SIGTRAP);
const UNBLOCKABLE: u64 = bit(SIGKILL) | bit(SIGSTOP);
const DEFAULT: usize = 0;
const IGNORE: usize = 1;

/// A signal, with the kernel's account of it.
#[derive(Clone, Copy)]
pub struct Signal {
    /// A `siginfo_t`.
    info: [usize; 16],
    /// The error code, trap number, old mask and faulting address that end a `sigcontext`.
    trap: [usize; 4],
}

impl Signal {
    fn raised(number: u32, code: u32, address: usize, trap: [usize; 4]) -> Self {
        let mut info = [0; 16];
        info[..3].copy_from_slice(&[number as usize, code as usize, address]);
        Self { info, trap }
    }

    pub(crate) fn bad_fetch(BadFetch { address, is_mapped }: BadFetch) -> Self {
        const PAGE_FAULT: usize = 14;
        const FETCH_BY_USER: usize = 0x14;
        let code = if is_mapped { linux::SEGV_ACCERR } else { linux::SEGV_MAPERR };
        Self::raised(SIGSEGV, code, address, [FETCH_BY_USER | usize::from(is_mapped), PAGE_FAULT, 0, address])
    }

    pub(crate) fn breakpoint() -> Self {
        Self::raised(SIGTRAP, linux::SI_KERNEL, 0, [0, 3, 0, 0])
    }

    fn bad_frame() -> Self {
        Self::raised(SIGSEGV, linux::SI_KERNEL, 0, [0; 4])
    }

    pub fn number(&self) -> u32 {
        self.info[0] as u32
    }

    /// `si_code`.
    pub fn code(&self) -> i32 {
        self.info[1] as i32
    }

    /// `si_addr`.
    pub fn address(&self) -> usize {
        self.info[2]
    }

    /// Of a page fault.
    pub fn is_write(&self) -> bool {
        self.trap[0] & 1 << 1 != 0
    }

    /// Of a page fault.
    pub fn is_fetch(&self) -> bool {
        self.trap[0] & 1 << 4 != 0
    }

    /// Whether an instruction raised it, and not `kill`.
    pub fn is_fault(&self) -> bool {
        bit(self.number()) & FAULTS != 0 && self.code() > 0
    }
}

/// The one signal that a thread has taken from the kernel and not yet given to the program.
#[repr(C)]
pub(crate) struct Inbox {
    /// While it is set, every signal but the `FAULTS` is blocked, and nothing writes `signal`.
    pub is_full: AtomicBool,
    signal: UnsafeCell<Signal>,
    /// Those of the `FAULTS` that were sent by `kill` and cannot be delivered yet.
    held: AtomicU64,
    /// The program's signal mask.
    mask: AtomicU64,
}

// SAFETY: only the thread itself and its signal handler reach `signal`, in turns that `is_full` decides.
unsafe impl Sync for Inbox {}

impl Inbox {
    pub fn clear(&self) {
        self.is_full.store(false, Relaxed);
        self.held.store(0, Relaxed);
    }

    /// Signals must be blocked.
    fn put(&self, signal: Signal) -> bool {
        let is_empty = !self.is_full.load(Acquire);
        if is_empty {
            // SAFETY: it is the writer's turn.
            unsafe { self.signal.get().write(signal) };
            self.is_full.store(true, Release);
        }
        is_empty
    }

    #[inline]
    fn take(&self) -> Option<Signal> {
        // SAFETY: it is the reader's turn.
        let signal = self.is_full.load(Acquire).then(|| unsafe { self.signal.get().read() })?;
        self.is_full.store(false, Release);
        Some(signal)
    }

    pub fn mask(&self) -> u64 {
        self.mask.load(Relaxed)
    }
}

/// The kernel's `struct sigaction`: handler, flags, restorer and mask.
type Action = [usize; 4];
type Actions = [Action; 64];

static ACTIONS: Mutex<Actions> = Mutex::new([[0; 4]; 64]);

/// The rest of what the kernel would keep for the thread.
pub(crate) struct SignalState {
    /// The program's `stack_t`: start, flags and size.
    alternate_stack: [usize; 3],
    /// The mask that a call such as `sigsuspend` was waiting with when a signal ended it.
    waiting_mask: Option<u64>,
    /// A child that shares our memory has actions of its own.
    own_actions: Option<Actions>,
}

impl SignalState {
    pub const fn new() -> Self {
        Self { alternate_stack: [0; 3], waiting_mask: None, own_actions: None }
    }

    pub fn for_child(&mut self, clone_flags: u32) -> Self {
        let keeps_stack = clone_flags & linux::CLONE_VFORK != 0;
        let shares_actions = clone_flags & linux::CLONE_SIGHAND != 0;
        Self {
            alternate_stack: if keeps_stack { self.alternate_stack } else { [0; 3] },
            waiting_mask: None,
            own_actions: (!shares_actions).then(|| self.with_actions(|actions| *actions)),
        }
    }

    fn with_actions<R>(&mut self, work: impl FnOnce(&mut Actions) -> R) -> R {
        match &mut self.own_actions {
            Some(actions) => work(actions),
            None => work(&mut ACTIONS.lock()),
        }
    }
}

fn set_kernel_mask(mask: u64) -> u64 {
    let mut old = 0u64;
    let arguments = [linux::SIG_SETMASK as usize, &raw const mask as usize, &raw mut old as usize, 8];
    // SAFETY: both masks have the kernel's size.
    let _ = unsafe { syscall(linux::__NR_rt_sigprocmask, arguments) };
    old
}

/// Blocks signals until [`set_mask`]. Returns false if one has come already, which must be delivered first.
pub(crate) fn block(thread: &Thread) -> bool {
    set_kernel_mask(!FAULTS);
    !thread.shared().inbox.is_full.load(Acquire)
}

/// For a thread that is about to lose its stack, or has none yet.
pub(crate) fn block_even_faults() {
    set_kernel_mask(u64::MAX);
}

/// Gives the kernel the whole of the program's mask, for `exec` to hand on.
pub(crate) fn reveal_mask(thread: &Thread) {
    set_kernel_mask(thread.shared().inbox.mask());
}

/// Signals must be blocked.
pub(crate) fn set_mask(thread: &Thread, mask: u64) {
    let inbox = &thread.shared().inbox;
    inbox.mask.store(mask & !UNBLOCKABLE, Relaxed);
    set_kernel_mask(if inbox.is_full.load(Acquire) { !FAULTS } else { mask & !FAULTS });
    send_held(thread);
}

fn send_held(thread: &Thread) {
    let inbox = &thread.shared().inbox;
    if let ready @ 1.. = inbox.held.load(Relaxed) & !inbox.mask() {
        let signal = ready.trailing_zeros() + 1;
        inbox.held.fetch_and(!bit(signal), Relaxed);
        send_to_self(signal);
    }
}

fn send_to_self(signal: u32) {
    // SAFETY: the program was sent this signal.
    let _ = unsafe { syscall(linux::__NR_tgkill, [process::id(), process::thread_id(), signal].map(|it| it as usize)) };
}

/// Takes over the actions and the mask that the process started with.
pub(crate) fn start(thread: &Thread) {
    let mask = set_kernel_mask(u64::MAX);
    for (signal, action) in (1..).zip(ACTIONS.lock().iter_mut()) {
        // SAFETY: the buffer has the kernel's size.
        let _ = unsafe { syscall(linux::__NR_rt_sigaction, [signal as usize, 0, action.as_mut_ptr() as usize, 8]) };
        if bit(signal) & FAULTS != 0 {
            handler::install(signal, *action);
        }
    }
    start_thread(thread, mask);
}

pub(crate) fn start_thread(thread: &Thread, mask: u64) {
    let stack = [thread.signal_stack().start, 0, thread.signal_stack().len()];
    // SAFETY: the stack is the thread's for good.
    let _ = unsafe { syscall(linux::__NR_sigaltstack, [stack.as_ptr() as usize]) };
    set_mask(thread, mask);
}

/// Raises a signal as an instruction does. Returns false if another came first, so that the instruction must run again.
pub(crate) fn raise(thread: &Thread, signal: Signal) -> bool {
    block(thread) && thread.shared().inbox.put(signal)
}

/// Enters the program's handler for the signal that is waiting, if there is one.
#[inline]
pub(crate) fn deliver(thread: &mut Thread) {
    if let Some(signal) = thread.shared().inbox.take() {
        act_on(thread, &signal);
    }
}

#[cold]
fn act_on(thread: &mut Thread, signal: &Signal) {
    let (number, old_mask) = (signal.number(), thread.shared().inbox.mask());
    let mask = thread.signals.waiting_mask.take().unwrap_or(old_mask);
    let action @ [function, flags, _, blocked] = thread.signals.with_actions(|actions| {
        let action = actions[number as usize - 1];
        if action[1] as u32 & linux::SA_RESETHAND != 0 {
            actions[number as usize - 1][0] = DEFAULT;
            handler::install(number, actions[number as usize - 1]);
        }
        action
    });
    if signal.is_fault() && (function <= IGNORE || mask & bit(number) != 0) {
        crash(thread, signal);
    }
    if function <= IGNORE {
        match function {
            DEFAULT if bit(number) & FAULTS != 0 => crash(thread, signal),
            // The action has changed since the signal came, so the kernel now knows what to do.
            DEFAULT => send_to_self(number),
            _ => {}
        }
        return set_mask(thread, old_mask);
    }
    if frame::push(thread, signal, action, old_mask).is_err() {
        if number == SIGSEGV {
            crash(thread, signal);
        }
        return act_on(thread, &Signal::bad_frame());
    }
    let itself = if flags as u32 & linux::SA_NODEFER == 0 { bit(number) } else { 0 };
    set_mask(thread, mask | blocked as u64 | itself);
}

fn crash(thread: &mut Thread, signal: &Signal) -> ! {
    tool().crashed(thread, signal);
    process::die_by(signal.number())
}
