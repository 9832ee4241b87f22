//! The system call instruction.

use core::arch::asm;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub u32);

/// Makes a system call with up to six arguments.
///
/// # Safety
/// The call must be sound with these arguments: the kernel reads and writes wherever they point.
#[inline]
pub unsafe fn syscall<const N: usize>(number: u32, arguments: [usize; N]) -> Result<usize, Errno> {
    let argument = |index: usize| arguments.get(index).copied().unwrap_or(0);
    let result: usize;
    // SAFETY: the caller answers for the call's effects, and the registers are the kernel's convention.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number as usize => result,
            in("rdi") argument(0), in("rsi") argument(1), in("rdx") argument(2),
            in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    decode(result)
}

/// Splits what the kernel returns into a value or an error.
#[inline]
pub fn decode(result: usize) -> Result<usize, Errno> {
    if result > -4096isize as usize { Err(Errno(result.wrapping_neg() as u32)) } else { Ok(result) }
}

/// Repeats a call that a signal interrupted.
pub fn retry(mut call: impl FnMut() -> Result<usize, Errno>) -> Result<usize, Errno> {
    loop {
        match call() {
            Err(Errno(crate::errno::EINTR)) => {}
            result => return result,
        }
    }
}
