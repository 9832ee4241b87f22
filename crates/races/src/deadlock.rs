//! Threads that wait for each other for ever. The one whose wait closes the circle finds it.

use crate::locks::Held;
use crate::sites::Site;
use crate::{Action, Call, Thread};
use alloc::{vec, vec::Vec};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use memtether_abi::races::{LockKind, Patience, Role};
use memtether_checker::reporter;
use memtether_sys::{lock::RawLock, mutex::Mutex, process};

static WAITERS: Mutex<Vec<Waiter>> = Mutex::new(Vec::new());
static LOCKS_CHANGE_HANDS: AtomicBool = AtomicBool::new(false);

pub fn lock() -> &'static RawLock {
    WAITERS.raw()
}

/// Whether the program has let one thread unlock another's lock, so that a holder need not be the one to wait for.
pub fn locks_change_hands() -> bool {
    LOCKS_CHANGE_HANDS.load(Relaxed)
}

pub fn note_locks_change_hands() {
    LOCKS_CHANGE_HANDS.store(true, Relaxed);
}

pub fn forget_waiters() {
    WAITERS.lock().clear();
}

/// The program would hang. What it would have hung on has been reported.
pub fn end_process() -> ! {
    process::exit(reporter::close(1).unwrap_or(1))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wanted {
    Lock {
        address: usize,
        is_shared: bool,
    },
    End {
        handle: usize,
    },
    /// The thread has ended.
    Nothing,
}

struct Waiter {
    number: u32,
    handle: usize,
    wanted: Wanted,
    site: Site,
    held: Vec<Held>,
}

impl Waiter {
    /// Whether this thread stands in the way of a wait, and with which lock.
    fn blocks(&self, wanted: Wanted) -> Option<Option<Held>> {
        match wanted {
            Wanted::Lock { address, is_shared } => {
                let conflicts = |held: &&Held| held.lock.address == address && !(is_shared && held.is_shared());
                self.held.iter().find(conflicts).copied().map(Some)
            }
            Wanted::End { handle } => (handle == self.handle && self.wanted != Wanted::Nothing).then_some(None),
            Wanted::Nothing => None,
        }
    }
}

/// A circle of waits through the last waiter, which comes first.
fn circle(waiters: &[Waiter]) -> Option<Vec<(u32, Option<Held>, Site)>> {
    let last = waiters.len() - 1;
    let (mut reached_from, mut pending) = (vec![None; waiters.len()], vec![last]);
    while let Some(from) = pending.pop().filter(|_| reached_from[last].is_none()) {
        for (index, waiter) in waiters.iter().enumerate().filter(|&(index, _)| index != from) {
            if let Some(held) = waiter.blocks(waiters[from].wanted).filter(|_| reached_from[index].is_none()) {
                reached_from[index] = Some((from, held));
                pending.push(index);
            }
        }
    }
    let (mut steps, mut at) = (Vec::new(), last);
    while steps.is_empty() || at != last {
        let (from, held) = reached_from[at]?;
        steps.push((waiters[at].number, held, waiters[at].site));
        at = from;
    }
    steps[1..].reverse();
    Some(steps)
}

impl Thread {
    #[inline]
    pub(crate) fn stop_waiting(&mut self) {
        if core::mem::take(&mut self.is_waiting) {
            WAITERS.lock().retain(|waiter| waiter.number != self.number);
        }
    }

    fn waiter(&self, wanted: Wanted, site: Site) -> Waiter {
        Waiter { number: self.number, handle: self.handle, wanted, site, held: self.held.clone() }
    }
}

impl Action<'_> {
    /// A call has not got what it wants at once, and is about to wait. It may be said more than once.
    pub fn blocking(&mut self, call: &Call) {
        let wanted = match call.role() {
            _ if self.thread.is_waiting || call.is_internal || locks_change_hands() => return,
            Role::Lock(kind, Patience::Unlimited) => {
                Wanted::Lock { address: call.arguments[0], is_shared: kind == LockKind::Read }
            }
            Role::Join(Patience::Unlimited) => Wanted::End { handle: call.arguments[0] },
            _ => return,
        };
        let site = self.place();
        self.thread.is_waiting = true;
        let mut waiters = WAITERS.lock();
        waiters.push(self.thread.waiter(wanted, site));
        let abandoned = waiters.iter().filter(|it| it.wanted == Wanted::Nothing).find_map(|it| it.blocks(wanted)?);
        let circle = circle(&waiters);
        drop(waiters);
        if let Some(steps) = circle {
            self.report_cycle(&steps, true);
            end_process();
        }
        if let Some(held) = abandoned.filter(|held| held.lock.serial != 0 && held.lock.still_exists()) {
            self.misuse(call, "`{call}` waits for ever for {}, whose holder has ended", held.lock.address, held.taken);
            end_process();
        }
    }

    /// The thread ends with locks that nothing will unlock.
    pub(crate) fn abandon_locks(&mut self) {
        let ended = self.thread.waiter(Wanted::Nothing, Site::UNKNOWN);
        let mut waiters = WAITERS.lock();
        let is_awaited = waiters.iter().any(|waiter| ended.blocks(waiter.wanted).is_some());
        waiters.push(ended);
        drop(waiters);
        if is_awaited {
            end_process();
        }
    }
}
