//! The start of a thread, the unloading of a library, and the ways out of a process that skip its exit handlers.

use crate::{libc, thread};
use alloc::boxed::Box;
use core::ffi::c_int;
use core::sync::atomic::{AtomicI32, Ordering::Relaxed};
use memtether_checker::leaks;
use memtether_sys::{process, threads};

#[repr(C)]
struct Start {
    function: usize,
    argument: usize,
}

/// It jumps to the program's function, so that no frame of ours is under it for `pthread_exit` to unwind.
#[unsafe(naked)]
extern "C" fn run_thread(start: *mut Start) {
    extern "C" fn begin(start: Box<Start>) -> Start {
        let state = thread::begin(libc::own_stack);
        leaks::note_thread(threads::thread_pointer(), state.checker.stack());
        state.argument.set(Some(start.argument));
        *start
    }
    core::arch::naked_asm!(
        ".cfi_startproc",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "call {begin}",
        "pop rcx",
        ".cfi_adjust_cfa_offset -8",
        "mov rdi, rdx",
        "jmp rax",
        ".cfi_endproc",
        begin = sym begin,
    )
}

fn leave(status: c_int) -> ! {
    // libFuzzer leaves so once it has saved a leak's input, and must not save that again as a crash.
    if memtether_checker::reporter::has_findings() {
        *memtether_checker::reporter::DEATH_CALLBACK.lock() = None;
    }
    process::exit(crate::start::close_abruptly(status).unwrap_or(status))
}

static QUICK_STATUS: AtomicI32 = AtomicI32::new(0);

/// Registered before the program's own handlers of `quick_exit`, and so run after them.
pub extern "C" fn finish_quickly() {
    if let Some(status) = crate::start::close_abruptly(QUICK_STATUS.load(Relaxed)) {
        process::exit(status);
    }
}

replace! {
    fn quick_exit(status: c_int) -> ! {
        QUICK_STATUS.store(status, Relaxed);
        original!("quick_exit" as extern "C" fn(c_int) -> !)(status)
    }

    fn pthread_create(handle: usize, attributes: usize, function: usize, argument: usize) -> c_int {
        type Create = extern "C" fn(usize, usize, extern "C" fn(*mut Start), *mut Start) -> c_int;
        let start = Box::into_raw(Box::new(Start { function, argument }));
        leaks::hold(argument);
        let error = original!("pthread_create" as Create)(handle, attributes, run_thread, start);
        if error != 0 {
            leaks::let_go(argument);
            // SAFETY: no thread has been given it.
            drop(unsafe { Box::from_raw(start) });
        }
        error
    }

    fn _exit(status: c_int) -> ! {
        leave(status)
    }

    #[allow(non_snake_case, reason = "it is libc's name")]
    fn _Exit(status: c_int) -> ! {
        leave(status)
    }
}

#[cfg(not(feature = "static-link"))]
replace! {
    fn dlclose(handle: usize) -> c_int {
        let result = original!("dlclose" as extern "C" fn(usize) -> c_int)(handle);
        crate::readable::forget(0..usize::MAX);
        memtether_checker::modules::open().refresh();
        result
    }
}
