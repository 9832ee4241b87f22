//! What each call of the thread library does before it takes effect, and after.

use crate::objects::{self, Key};
use crate::sites::Site;
use crate::{Action, Thread, has_threads, peek};
use alloc::format;
use memtether_abi::races::{FUNCTIONS, Patience, Role};
use memtether_sys::errno;

/// The offset of the number of threads in glibc's `pthread_barrier_t`.
const BARRIER_COUNT: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct Call {
    /// An index into [`FUNCTIONS`].
    pub function: usize,
    pub arguments: [usize; 2],
    /// The C library makes it for itself, so it only orders accesses.
    pub is_internal: bool,
}

impl Call {
    pub fn name(&self) -> &'static str {
        FUNCTIONS[self.function].0
    }

    #[inline]
    pub fn role(&self) -> Role {
        FUNCTIONS[self.function].1
    }

    /// Whether [`Action::after`] has anything to do.
    pub fn has_after(&self) -> bool {
        use Role::{DestroyLock, InitLock, Send, Signal, Unlock, UnlockStream};
        !matches!(self.role(), Unlock(_) | InitLock | DestroyLock(_) | Signal | UnlockStream | Send)
    }
}

impl Action<'_> {
    pub fn before(&mut self, call: &Call) {
        let [object, mutex] = call.arguments;
        // A cancelled call has no `after`.
        if !matches!(call.role(), Role::Post | Role::Send | Role::Receive) {
            self.thread.stop_waiting();
            self.leave_condition();
            self.thread.give_up_join();
        }
        match call.role() {
            Role::Lock(kind, patience) if !call.is_internal => self.before_lock(call, kind, patience),
            Role::Unlock(kind) => self.unlocking(call, kind),
            Role::InitLock => self.renewing_lock(object),
            Role::DestroyLock(kind) => self.destroying_lock(call, kind),
            Role::Wait => self.before_wait(call, object, mutex),
            Role::Barrier => self.arrive(call, object),
            _ if !has_threads() => {}
            Role::Signal => {
                self.thread.release(Key::at(object));
                // Which waiters it wakes is not known, so all may have been.
                objects::with(Key::at(object), |it| (it.waiters, it.round) = (0, it.round + 1));
            }
            Role::DestroyCondition | Role::DestroyBarrier | Role::InitBarrier => self.renewing(call, object),
            Role::Post | Role::UnlockStream => self.thread.release(Key::at(object)),
            Role::Join(Patience::Unlimited) | Role::Detach => self.claim_thread(call, object),
            // What is printed for people to read orders nothing.
            Role::Send if !(1..=2).contains(&(object as u32)) => self.thread.release(Key::DESCRIPTORS),
            _ => {}
        }
    }

    pub fn after(&mut self, call: &Call, result: usize) {
        let ([object, mutex], status) = (call.arguments, result as u32);
        if call.role() != Role::Receive {
            self.thread.stop_waiting();
            self.thread.joining = None;
        }
        match call.role() {
            Role::Lock(kind, patience) if status == 0 || status == errno::EOWNERDEAD => {
                self.locked(call, kind, patience)
            }
            Role::Wait => {
                self.leave_condition();
                if status == 0 {
                    self.thread.acquire(Key::at(object));
                }
                self.locked_again(mutex);
            }
            _ if !has_threads() => {}
            Role::Barrier => objects::with(Key::at(object), |barrier| {
                // With more threads than it waits for, our rounds need not be its own.
                let is_crowded = barrier.members.len() > barrier.user;
                let rounds = (0..2).filter(|&side| is_crowded || side == self.thread.round % 2);
                rounds.for_each(|side| self.thread.clock.join(&barrier.clocks[side]));
            }),
            Role::Take | Role::TryStream if status == 0 => self.thread.acquire(Key::at(object)),
            Role::Once | Role::LockStream => self.thread.acquire(Key::at(object)),
            Role::Receive if status as i32 >= 0 => self.thread.acquire(Key::DESCRIPTORS),
            Role::Join(_) if status == 0 => {
                self.thread.acquire(Key::thread(object));
                if objects::with(Key::thread(object), |thread| thread.round == 0) {
                    self.thread.acquire_everything();
                }
            }
            _ => {}
        }
        self.check_status(call, status);
    }

    /// The routine of a [`Role::Once`] is about to run. If it ran before, it threw an exception and we saw no end of it.
    pub fn initializing(&mut self, once: usize) {
        if has_threads() && Key::at(once).set_taken(true) {
            self.thread.acquire_everything();
        }
    }

    pub fn initialized(&mut self, once: usize) {
        has_threads().then(|| Key::at(once).set_taken(false));
        self.thread.release(Key::at(once));
    }

    fn check_status(&mut self, call: &Call, status: u32) {
        let reason = match (call.role(), status) {
            (_, 0) | (Role::Once | Role::Create, _) => return,
            (Role::Semaphore, _) => "the value is too large",
            _ if !call.name().starts_with("pthread_") => return,
            (Role::Join(_), errno::EDEADLK) => "a thread cannot wait for its own end",
            (Role::Join(_) | Role::Detach, errno::EINVAL | errno::ESRCH) => "the thread is not joinable",
            (Role::InitBarrier, errno::EINVAL) => "the count is not valid",
            (Role::Wait, errno::EINVAL) => "the time or the mutex is not valid",
            (Role::Lock(..), errno::EINVAL) => "the lock or the time is not valid",
            _ => return,
        };
        self.misuse(call, &format!("`{{call}}` failed: {reason}"), 0, Site::UNKNOWN);
    }

    fn before_wait(&mut self, call: &Call, condition: usize, mutex: usize) {
        if self.thread.position_of(mutex).is_none() {
            self.misuse(call, "`{call}` with {}, which this thread does not hold", mutex, Site::UNKNOWN);
        }
        if !has_threads() {
            return;
        }
        let has_other_mutex = objects::with(Key::at(condition), |object| {
            (object.waiters, self.thread.round) = (object.waiters + 1, object.round);
            core::mem::replace(&mut object.user, mutex) != mutex && object.waiters > 1
        });
        if has_other_mutex {
            self.misuse(call, "`{call}` on {}, where a thread waits with another mutex", condition, Site::UNKNOWN);
        }
        self.thread.release(Key::at(mutex));
        // If the thread is cancelled, it has the mutex again when its handlers run.
        (self.thread.owed, self.thread.condition) = (mutex..mutex + 1, Some(condition));
    }

    pub(crate) fn leave_condition(&mut self) {
        if let Some(condition) = self.thread.condition.take() {
            objects::with(Key::at(condition), |object| {
                // A signal has struck off those that waited before it.
                object.waiters = object.waiters.saturating_sub((object.round == self.thread.round).into());
            });
        }
    }

    fn arrive(&mut self, call: &Call, barrier: usize) {
        let count = peek(barrier + BARRIER_COUNT).unwrap_or(1);
        if count == 0 {
            self.misuse(call, "`{call}` on {}, which has not been initialised", barrier, Site::UNKNOWN);
        }
        if !has_threads() {
            return;
        }
        let (thread, is_shared) = (&mut *self.thread, is_shared_between_processes(call, barrier));
        thread.settle();
        objects::with(Key::at(barrier), |object| {
            if object.members.len() <= count as usize && !object.members.contains(&thread.number) {
                object.members.push(thread.number);
            }
            (thread.round, object.user) = (object.round, if is_shared { 0 } else { count as usize });
            object.clocks[object.round % 2].join(&thread.clock);
            object.waiters += 1;
            if object.waiters >= count {
                (object.waiters, object.round) = (0, object.round + 1);
            }
        });
        thread.tick();
    }

    /// Threads that have been woken may still be on their way out, so the clocks stay.
    fn renewing(&mut self, call: &Call, address: usize) {
        let has_waiters = objects::with(Key::at(address), |object| {
            if call.role() == Role::InitBarrier {
                object.members.clear();
            }
            core::mem::take(&mut object.waiters) > 0
        });
        if has_waiters && !is_shared_between_processes(call, address) {
            self.misuse(call, "`{call}` on {}, where a thread is waiting", address, Site::UNKNOWN);
        }
    }

    fn claim_thread(&mut self, call: &Call, handle: usize) {
        if (handle != self.thread.handle || call.role() == Role::Detach) && Key::thread(handle).set_taken(true) {
            self.misuse(call, "`{call}` on a thread that has already been joined or detached", 0, Site::UNKNOWN);
        } else if call.role() != Role::Detach {
            self.thread.joining = Some(handle);
        }
    }
}

impl Thread {
    /// A thread that was cancelled in a join leaves the other joinable.
    pub(crate) fn give_up_join(&mut self) {
        self.joining.take().map(|handle| Key::thread(handle).set_taken(false));
    }
}

/// Other processes may have woken its waiters.
fn is_shared_between_processes(call: &Call, address: usize) -> bool {
    const BARRIER_IS_SHARED: usize = 12;
    const CONDITION_FLAGS: usize = 32;
    match call.role() {
        Role::DestroyCondition => peek(address + CONDITION_FLAGS).is_some_and(|flags| flags & 1 != 0),
        _ => peek(address + BARRIER_IS_SHARED).is_some_and(|flag| flag != 0),
    }
}
