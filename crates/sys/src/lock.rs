//! A futex lock that a signal handler can never find held by its own thread.

use crate::linux;
use crate::process::SignalsBlocked;
use crate::syscall::syscall;
use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::{AtomicU32, Ordering};

const FREE: u32 = 0;
const HELD: u32 = 1;
const AWAITED: u32 = 2;

/// The lock alone, for `fork` handlers and for code that has blocked signals itself.
#[derive(Default)]
pub struct RawLock(AtomicU32);

impl RawLock {
    pub const fn new() -> Self {
        Self(AtomicU32::new(FREE))
    }

    pub fn try_acquire(&self) -> bool {
        self.0.compare_exchange(FREE, HELD, Ordering::Acquire, Ordering::Relaxed).is_ok()
    }

    pub fn acquire(&self) {
        if !self.try_acquire() {
            while self.0.swap(AWAITED, Ordering::Acquire) != FREE {
                self.futex(linux::FUTEX_WAIT_PRIVATE, AWAITED);
            }
        }
    }

    /// # Safety
    /// The caller must hold the lock.
    pub unsafe fn release(&self) {
        if self.0.swap(FREE, Ordering::Release) == AWAITED {
            self.futex(linux::FUTEX_WAKE_PRIVATE, 1);
        }
    }

    fn futex(&self, operation: u32, value: u32) {
        // SAFETY: waiting and waking only read the word.
        let _ = unsafe { syscall(linux::__NR_futex, [self.0.as_ptr() as usize, operation as usize, value as usize]) };
    }
}

/// Signals are blocked while it is held, which costs two system calls: keep it off hot paths.
pub struct Lock<T> {
    raw: RawLock,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a guard, and there is one guard at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self { raw: RawLock::new(), value: UnsafeCell::new(value) }
    }

    pub fn lock(&self) -> Guard<'_, T> {
        let signals = SignalsBlocked::new();
        self.raw.acquire();
        Guard { lock: self, _signals: signals }
    }

    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        let signals = SignalsBlocked::new();
        self.raw.try_acquire().then(|| Guard { lock: self, _signals: signals })
    }

    pub const fn raw(&self) -> &RawLock {
        &self.raw
    }
}

pub struct Guard<'a, T> {
    lock: &'a Lock<T>,
    _signals: SignalsBlocked,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the guard holds the lock.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard holds the lock.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        // SAFETY: the guard holds the lock.
        unsafe { self.lock.raw.release() }
    }
}
