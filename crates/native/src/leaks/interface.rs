//! The functions of `memtether.h` and of LeakSanitizer's header.

use super::{Kept, check_now, count_findings, with_registers};
use crate::thread;
use core::arch::naked_asm;
use core::ffi::c_int;
use memtether_checker::heap::{self, Flags};
use memtether_options::Leaks;
use memtether_sys::process;

/// Defines functions that begin with their caller's registers as they were.
macro_rules! checks {
    ($($name:ident $($prologue:literal)? => $work:path,)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            naked_asm!($($prologue,)? "lea rsi, [rip + {}]", "jmp {}", sym $work, sym with_registers)
        }
    )*};
}

checks! {
    __memtether_check_leaks => check_now,
    __lsan_do_recoverable_leak_check => check_recoverably,
    __lsan_do_leak_check => check_finally,
}

/// It never halts: libFuzzer has the input to save first.
extern "C" fn check_recoverably(_: c_int, kept: &Kept) -> c_int {
    (count_findings(Leaks::Definite, kept) > 0).into()
}

/// It takes the place of the check at exit, and ends the process if it finds anything.
extern "C" fn check_finally(_: c_int, kept: &Kept) -> c_int {
    if check_now(0, kept) > 0
        && let Some(status) = crate::start::close(0)
    {
        process::exit(status);
    }
    memtether_checker::leaks::skip_check_at_exit();
    0
}

#[unsafe(no_mangle)]
extern "C" fn __memtether_ignore_leak(address: usize) {
    heap::slot_at(address).into_iter().for_each(|slot| slot.add_flag(Flags::IGNORED));
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_ignore_object(address: usize) {
    __memtether_ignore_leak(address);
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_disable() {
    thread::with(|state| state.checker.ignoring_leaks.update(|depth| depth + 1));
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_enable() {
    thread::with(|state| state.checker.ignoring_leaks.update(|depth| depth.saturating_sub(1)));
}

/// Every mapping is a root already, so only a region in the heap is news.
#[unsafe(no_mangle)]
extern "C" fn __lsan_register_root_region(start: usize, _size: usize) {
    __memtether_ignore_leak(start);
}

#[unsafe(no_mangle)]
extern "C" fn __lsan_unregister_root_region(_start: usize, _size: usize) {}
