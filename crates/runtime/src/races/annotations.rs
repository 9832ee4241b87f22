//! What programs tell ThreadSanitizer of synchronisation that it cannot see. `memtether_abi::races::ALIASES` has the
//! names that they use.

use super::with;
use memtether_races::{Key, excuse, forget};

#[unsafe(no_mangle)]
pub extern "C" fn __memtether_acquire(address: usize) {
    with(|watched| watched.thread.acquire(Key::at(address)));
}

#[unsafe(no_mangle)]
pub extern "C" fn __memtether_release(address: usize) {
    with(|watched| watched.thread.release(Key::at(address)));
}

#[unsafe(no_mangle)]
extern "C" fn __memtether_happens_before(_file: usize, _line: u32, address: usize) {
    __memtether_release(address);
}

#[unsafe(no_mangle)]
extern "C" fn __memtether_happens_after(_file: usize, _line: u32, address: usize) {
    __memtether_acquire(address);
}

#[unsafe(no_mangle)]
extern "C" fn __memtether_new_memory(_file: usize, _line: u32, address: usize, size: usize) {
    forget(address..address.saturating_add(size));
}

#[unsafe(no_mangle)]
extern "C" fn __memtether_benign_race(file: usize, line: u32, address: usize) {
    __memtether_benign_races(file, line, address, 1);
}

#[unsafe(no_mangle)]
extern "C" fn __memtether_benign_races(_file: usize, _line: u32, address: usize, size: usize) {
    with(|_| excuse(address..address.saturating_add(size), true));
}

#[unsafe(no_mangle)]
pub extern "C" fn __memtether_ignore() {
    with(|watched| watched.thread.ignore_accesses(true));
}

#[unsafe(no_mangle)]
pub extern "C" fn __memtether_heed() {
    with(|watched| watched.thread.ignore_accesses(false));
}

/// Gives the number of times that a recursive lock was held, which only ThreadSanitizer needs back.
#[unsafe(no_mangle)]
extern "C" fn __memtether_unlocking(address: usize) -> u32 {
    __memtether_release(address);
    __memtether_ignore();
    1
}

#[unsafe(no_mangle)]
extern "C" fn __memtether_locked(address: usize) {
    __memtether_heed();
    __memtether_acquire(address);
}

#[unsafe(no_mangle)]
extern "C" fn __memtether_nothing() -> usize {
    0
}
