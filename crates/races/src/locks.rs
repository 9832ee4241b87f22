//! Mutexes, spin locks and read-write locks: which a thread holds, and the ways to misuse them.

use crate::objects::{self, Key};
use crate::sites::{self, Site};
use crate::{Action, Call, Thread, deadlock, has_threads, order, peek};
use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use memtether_abi::races::{LockKind, Patience};

/// Offsets of fields in glibc's `pthread_mutex_t` and `pthread_rwlock_t`.
const MUTEX_KIND: usize = 16;
const MUTEX_SPARE: usize = 32;
const RWLOCK_IS_SHARED: usize = 28;
const RWLOCK_SPARE: usize = 40;
/// Values and bits of a mutex's kind.
const TYPE: u32 = 3;
const RECURSIVE: u32 = 1;
const ERROR_CHECKING: u32 = 2;
const ROBUST: u32 = 16;
const SHARED: u32 = 128;

/// A lock, told apart from earlier ones at its address.
///
/// A `std::mutex` ends without any call, and its successor must not inherit its place in the order of locks. So a lock
/// is given a serial number, in a field that glibc does not use and that every way of making a lock clears.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lock {
    pub address: usize,
    /// Zero for one that has no such field. Only a call can make that kind.
    pub serial: u64,
    spare: usize,
}

impl Lock {
    /// The thread must hold it.
    fn identify(address: usize, kind: LockKind) -> Self {
        static SERIALS: AtomicU64 = AtomicU64::new(1);
        let spare = match kind {
            LockKind::Mutex if peek(address + MUTEX_KIND).is_some_and(|it| it & (ROBUST | SHARED) == 0) => MUTEX_SPARE,
            LockKind::Read | LockKind::Write if peek(address + RWLOCK_IS_SHARED) == Some(0) => RWLOCK_SPARE,
            _ => 0,
        };
        if spare == 0 || !address.is_multiple_of(align_of::<AtomicU64>()) {
            return Self::without_serial(address);
        }
        // SAFETY: the lock has just been taken, so it is writable memory.
        let field = unsafe { AtomicU64::from_ptr((address + spare) as *mut u64) };
        if field.load(Relaxed) == 0 {
            // The top bit keeps a search for pointers from taking it for one.
            let _ = field.compare_exchange(0, 1 << 63 | SERIALS.fetch_add(1, Relaxed), Relaxed, Relaxed);
        }
        Self { address, serial: field.load(Relaxed), spare }
    }

    pub fn without_serial(address: usize) -> Self {
        Self { address, serial: 0, spare: 0 }
    }

    pub fn still_exists(self) -> bool {
        let is_freed = memtether_checker::heap::slot_at(self.address).is_some_and(|slot| !slot.is_live());
        let field = || memtether_sys::program::read_word(self.address + self.spare);
        !is_freed && (self.serial == 0 || field() == Some(self.serial as usize))
    }
}

#[derive(Clone, Copy)]
pub struct Held {
    pub lock: Lock,
    pub kind: LockKind,
    pub taken: Site,
    /// How many more times it has been taken.
    repeats: u32,
    /// The list of it and the locks before it, once an access has needed that.
    list: Option<Site>,
    /// What stands for the list of the locks before it.
    hash_before: u64,
}

impl Held {
    pub fn is_shared(&self) -> bool {
        self.kind == LockKind::Read
    }
}

/// Whether any thread holds it, by its own memory.
fn is_locked(address: usize, kind: LockKind) -> bool {
    const WRITE_LOCKED_OR_READERS: u32 = !0b101;
    peek(address).is_some_and(|word| match kind {
        LockKind::Mutex => word != 0,
        LockKind::Spin => word as i32 <= 0,
        LockKind::Read | LockKind::Write => word & WRITE_LOCKED_OR_READERS != 0,
    })
}

fn mutex_kind(address: usize, kind: LockKind) -> u32 {
    (kind == LockKind::Mutex).then(|| peek(address + MUTEX_KIND)).flatten().unwrap_or(0)
}

impl Thread {
    #[inline]
    pub(crate) fn position_of(&self, address: usize) -> Option<usize> {
        self.held.iter().rposition(|held| held.lock.address == address)
    }

    #[inline]
    fn add_lock(&mut self, held: Held) {
        self.held.push(held);
        self.relist_locks(self.held.len() - 1);
    }

    #[inline]
    fn drop_lock(&mut self, index: usize) -> Held {
        let held = self.held.remove(index);
        self.recorder.locks = held.hash_before;
        self.relist_locks(index);
        held
    }

    /// The recorder's hash must be that of the locks before `first`.
    #[inline]
    fn relist_locks(&mut self, first: usize) {
        for held in &mut self.held[first..] {
            (held.list, held.hash_before) = (None, self.recorder.locks);
            self.recorder.locks = sites::hash_holding(held.hash_before, held.lock.address, held.taken);
        }
    }

    pub(crate) fn list_of_locks(&mut self) -> Site {
        let listed = self.held.iter().rposition(|held| held.list.is_some());
        let mut list = listed.and_then(|index| self.held[index].list).unwrap_or(Site::UNKNOWN);
        for held in &mut self.held[listed.map_or(0, |index| index + 1)..] {
            list = *held.list.insert(list.holding(held.lock.address, held.taken));
        }
        list
    }
}

impl Action<'_> {
    pub(crate) fn before_lock(&mut self, call: &Call, kind: LockKind, patience: Patience) {
        let address = call.arguments[0];
        let Some(index) = self.thread.position_of(address) else { return };
        let held = self.thread.held[index];
        if !is_locked(address, kind) {
            // Another thread has unlocked it, or it is a new lock in the place of an abandoned one.
            self.thread.drop_lock(index);
            return;
        }
        let nests = mutex_kind(address, kind) & TYPE == RECURSIVE || kind == LockKind::Read && held.is_shared();
        if !nests && patience == Patience::Unlimited && !deadlock::locks_change_hands() {
            self.misuse(call, "`{call}` on {}, which this thread already holds", address, held.taken);
            let only_fails = mutex_kind(address, kind) & TYPE == ERROR_CHECKING || held.kind == LockKind::Write;
            if !only_fails {
                deadlock::end_process();
            }
        }
    }

    pub(crate) fn locked(&mut self, call: &Call, kind: LockKind, patience: Patience) {
        let (address, thread) = (call.arguments[0], &mut *self.thread);
        if has_threads() {
            objects::with(Key::at(address), |object| {
                let sides = if kind == LockKind::Write { 2 } else { 1 };
                object.clocks[..sides].iter().for_each(|clock| thread.clock.join(clock));
            });
        }
        if call.is_internal {
            return;
        }
        if let Some(index) = thread.position_of(address) {
            if kind == LockKind::Read || mutex_kind(address, kind) & TYPE == RECURSIVE {
                thread.held[index].repeats += 1;
                return;
            }
            thread.drop_lock(index);
        }
        let (lock, taken) = (Lock::identify(address, kind), self.place());
        let held = Held { lock, kind, taken, repeats: 0, list: None, hash_before: 0 };
        if patience == Patience::Unlimited && !self.thread.held.is_empty() {
            self.note_order(&held);
        }
        self.thread.add_lock(held);
    }

    /// A wait for a condition has taken its mutex again, while the thread held the other locks.
    pub(crate) fn locked_again(&mut self, address: usize) {
        self.thread.acquire(Key::at(address));
        if let Some(index) = self.thread.position_of(address).filter(|&index| index + 1 < self.thread.held.len()) {
            let held = Held { taken: self.place(), ..self.thread.drop_lock(index) };
            self.note_order(&held);
            self.thread.add_lock(held);
        }
    }

    pub(crate) fn unlocking(&mut self, call: &Call, kind: LockKind) {
        let address = call.arguments[0];
        let was_shared = match self.thread.position_of(address).filter(|_| !call.is_internal) {
            Some(index) if self.thread.held[index].repeats > 0 => {
                self.thread.held[index].repeats -= 1;
                return;
            }
            Some(index) => self.thread.drop_lock(index).is_shared(),
            None => {
                self.unlocking_unheld(call, kind);
                false
            }
        };
        self.thread.release_to(Key::at(address), usize::from(was_shared));
    }

    #[cold]
    fn unlocking_unheld(&mut self, call: &Call, kind: LockKind) {
        let address = call.arguments[0];
        // In a binary, the call that makes a spin lock cannot be told from this one.
        if kind == LockKind::Spin && self.thread.infers_atomics {
            return order::remove(address);
        }
        if call.is_internal {
            return;
        }
        if is_locked(address, kind) {
            deadlock::note_locks_change_hands();
            self.misuse(call, "`{call}` on {}, which another thread holds", address, Site::UNKNOWN);
        } else {
            self.misuse(call, "`{call}` on {}, which is not locked", address, Site::UNKNOWN);
        }
    }

    pub(crate) fn renewing_lock(&mut self, address: usize) {
        self.thread.position_of(address).map(|index| self.thread.drop_lock(index));
        order::remove(address);
    }

    pub(crate) fn destroying_lock(&mut self, call: &Call, kind: LockKind) {
        let address = call.arguments[0];
        if is_locked(address, kind) && mutex_kind(address, kind) & ROBUST == 0 {
            let taken = self.thread.position_of(address).map_or(Site::UNKNOWN, |index| self.thread.held[index].taken);
            self.misuse(call, "`{call}` on {}, which is still locked", address, taken);
        } else {
            self.renewing_lock(address);
        }
    }

    /// Memory that holds one of the thread's locks may be freed, but the lock is then gone.
    #[inline]
    pub(crate) fn free_with_locks(&mut self, block: &Range<usize>) {
        while let Some(index) = self.thread.held.iter().position(|held| block.contains(&held.lock.address)) {
            let held = self.thread.drop_lock(index);
            self.report_misuse("{} is freed while it is locked".into(), held.lock.address, held.taken, false);
        }
    }

    pub(crate) fn end_with_locks(&mut self) {
        let can_read = |held: &Held| memtether_sys::program::is_readable(held.lock.address + MUTEX_KIND);
        let is_abandoned = |held: &Held| {
            can_read(held)
                && is_locked(held.lock.address, held.kind)
                && mutex_kind(held.lock.address, held.kind) & ROBUST == 0
        };
        self.thread.held.retain(is_abandoned);
        if let Some(&held) = self.thread.held.first().filter(|_| !deadlock::locks_change_hands()) {
            self.report_misuse("a thread ends while it holds {}".into(), held.lock.address, held.taken, true);
            self.abandon_locks();
        }
    }
}
