//! Running on a stack of our own, since the program's may be a fiber's few kilobytes, or exhausted.

use alloc::vec::Vec;
use core::arch::naked_asm;

const SIZE: usize = 256 << 10;

/// Calls `work` on a spare stack.
pub fn on_spare<R>(work: impl FnOnce() -> R) -> R {
    extern "C" fn enter(call: &mut &mut dyn FnMut()) {
        call();
    }
    let (mut work, mut result) = (Some(work), None);
    let mut call = || result = work.take().map(|work| work());
    let mut stack = Vec::<u128>::with_capacity(SIZE / size_of::<u128>());
    // SAFETY: the vector's spare capacity is an aligned stack that outlives the call.
    unsafe { switch(&mut (&mut call as &mut dyn FnMut()), enter, stack.as_mut_ptr() as usize + SIZE) };
    result.expect("the work has run")
}

/// The registers that a caller may still need, followed by zeros. Any other of its values is on the stack by now.
#[inline(always)]
pub fn callee_saved() -> [usize; 16] {
    let mut words = [0; 16];
    // SAFETY: it writes five of the words.
    unsafe {
        core::arch::asm!(
            "mov [rdi], rbx",
            ".irp number, 12,13,14,15",
            "mov [rdi + 8 * (\\number - 11)], r\\number",
            ".endr",
            in("rdi") words.as_mut_ptr(),
            options(nostack, preserves_flags),
        );
    }
    words
}

#[unsafe(naked)]
unsafe extern "C" fn switch(call: &mut &mut dyn FnMut(), enter: extern "C" fn(&mut &mut dyn FnMut()), top: usize) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
