//! A value that is made once, by the first thread that needs it.

use crate::lock::Lock;
use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicBool, Ordering};

pub struct Once<T> {
    is_set: AtomicBool,
    making: Lock<()>,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: the value is written once, under the lock, and is shared only after `is_set` says so.
unsafe impl<T: Send + Sync> Sync for Once<T> {}

impl<T> Once<T> {
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self { is_set: AtomicBool::new(false), making: Lock::new(()), value: UnsafeCell::new(None) }
    }

    #[inline]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: nothing writes the value once it is set.
        self.is_set.load(Ordering::Acquire).then(|| unsafe { &*self.value.get() }.as_ref()).flatten()
    }

    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        if self.get().is_none() {
            let _making = self.making.lock();
            if self.get().is_none() {
                // SAFETY: nothing reads the value until it is set, and the lock keeps out other writers.
                unsafe { *self.value.get() = Some(make()) };
                self.is_set.store(true, Ordering::Release);
            }
        }
        self.get().expect("it has just been set")
    }
}
