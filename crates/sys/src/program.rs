//! Reads of the program's memory, which may be unmapped or racing: it is copied, and never borrowed.

use crate::syscall::syscall;
use crate::{PAGE, linux, process};

/// Copies as many bytes as can be read at `address`, and returns their number.
pub fn read(address: usize, buffer: &mut [u8]) -> usize {
    let local = [buffer.as_mut_ptr() as usize, buffer.len()];
    let remote = [address, buffer.len()];
    let arguments = [process::thread_id() as usize, local.as_ptr() as usize, 1, remote.as_ptr() as usize, 1];
    // SAFETY: the kernel writes only to `buffer`, and checks the other side itself.
    match unsafe { syscall(linux::__NR_process_vm_readv, arguments) } {
        Ok(count) => count,
        Err(crate::Errno(crate::errno::EFAULT)) => 0,
        Err(_) => read_probing(address, buffer),
    }
}

/// Sandboxes often forbid `process_vm_readv`.
fn read_probing(address: usize, buffer: &mut [u8]) -> usize {
    let mut count = 0;
    while count < buffer.len() && is_readable(address + count) {
        let part = (PAGE - (address + count) % PAGE).min(buffer.len() - count);
        // SAFETY: the page was readable a moment ago, and `part` fits both it and the buffer.
        unsafe { buffer.as_mut_ptr().add(count).copy_from((address + count) as *const u8, part) };
        count += part;
    }
    count
}

pub fn is_readable(address: usize) -> bool {
    const INVALID_HOW: usize = usize::MAX;
    // SAFETY: the kernel reads the eight-byte mask first, and then refuses the call without any effect.
    let result = unsafe { syscall(linux::__NR_rt_sigprocmask, [INVALID_HOW, address & !7, 0, 8]) };
    address >= 8 && result != Err(crate::Errno(crate::errno::EFAULT))
}

pub fn read_word(address: usize) -> Option<usize> {
    let mut bytes = [0; 8];
    (read(address, &mut bytes) == bytes.len()).then(|| usize::from_ne_bytes(bytes))
}

/// Reads a word of memory that is known to be mapped.
///
/// # Safety
/// The eight bytes must be readable.
#[inline(always)]
pub unsafe fn word(address: usize) -> usize {
    let value;
    // SAFETY: the caller's promise. Assembly has no rules about alignment, races or unwritten bytes.
    unsafe { core::arch::asm!("mov {}, [{}]", lateout(reg) value, in(reg) address, options(nostack, readonly, pure)) };
    value
}

/// As [`word`], for sixteen bytes.
///
/// # Safety
/// They must be readable.
#[inline(always)]
pub unsafe fn vector(address: usize) -> [u8; 16] {
    let value: core::arch::x86_64::__m128i;
    // SAFETY: as for `word`. Any bits are bytes.
    unsafe {
        core::arch::asm!("movups {}, [{}]", lateout(xmm_reg) value, in(reg) address, options(nostack, readonly, pure));
        core::mem::transmute(value)
    }
}

/// Starts to bring an address into the cache. It may be any address at all.
#[inline]
pub fn prefetch(address: usize) {
    use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has the instruction, and it never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address as *const i8) }
}
