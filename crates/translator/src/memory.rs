//! The program's memory, which may be unmapped or racing: it is copied by routines that survive a fault.
//!
//! Invariant: between `memtether_risky_start` and `memtether_risky_end` the stack holds only the return address, so the
//! signal handler can make any routine there return `false`.

use alloc::{ffi::CString, vec::Vec};
use core::arch::global_asm;
use core::mem::MaybeUninit;
use memtether_sys::{Errno, PAGE, errno};

global_asm!(
    ".globl memtether_risky_start, memtether_risky_end, memtether_move, memtether_fill, memtether_xrstor",
    ".hidden memtether_risky_start, memtether_risky_end, memtether_move, memtether_fill, memtether_xrstor",
    "memtether_risky_start:",
    "memtether_move:",
    "    cmp rdx, 32",
    "    jbe 6f",
    "    mov rax, rdi",
    "    sub rax, rsi",
    "    cmp rax, rdx",
    "    jb 3f",
    "    mov rcx, rdx",
    "    rep movsb",
    "    jmp 5f",
    // The destination overlaps the source's end, so the copy goes downwards.
    "2:  sub rdx, 16",
    "    movups xmm0, [rsi + rdx]",
    "    movups [rdi + rdx], xmm0",
    "3:  cmp rdx, 16",
    "    jae 2b",
    "4:  sub rdx, 1",
    "    jb 5f",
    "    movzx eax, byte ptr [rsi + rdx]",
    "    mov [rdi + rdx], al",
    "    jmp 4b",
    // A short copy is two that overlap, with both loads first.
    "6:  cmp edx, 16",
    "    jb 7f",
    "    movups xmm0, [rsi]",
    "    movups xmm1, [rsi + rdx - 16]",
    "    movups [rdi], xmm0",
    "    movups [rdi + rdx - 16], xmm1",
    "    jmp 5f",
    "7:  cmp edx, 8",
    "    jb 8f",
    "    mov rax, [rsi]",
    "    mov rcx, [rsi + rdx - 8]",
    "    mov [rdi], rax",
    "    mov [rdi + rdx - 8], rcx",
    "    jmp 5f",
    "8:  cmp edx, 4",
    "    jb 9f",
    "    mov eax, [rsi]",
    "    mov ecx, [rsi + rdx - 4]",
    "    mov [rdi], eax",
    "    mov [rdi + rdx - 4], ecx",
    "    jmp 5f",
    "9:  test edx, edx",
    "    jz 5f",
    "    mov r8d, edx",
    "    shr r8d, 1",
    "    movzx eax, byte ptr [rsi]",
    "    movzx ecx, byte ptr [rsi + r8]",
    "    movzx esi, byte ptr [rsi + rdx - 1]",
    "    mov [rdi], al",
    "    mov [rdi + r8], cl",
    "    mov [rdi + rdx - 1], sil",
    "    jmp 5f",
    "memtether_fill:",
    "    mov eax, esi",
    "    mov rcx, rdx",
    "    rep stosb",
    "    jmp 5f",
    "memtether_xrstor:",
    "    mov eax, esi",
    "    xor edx, edx",
    "    xrstor64 [rdi]",
    "5:  mov eax, 1",
    "    ret",
    "memtether_risky_end:",
    "    xor eax, eax",
    "    ret",
    ".globl memtether_attempt, memtether_abandon",
    ".hidden memtether_attempt, memtether_abandon",
    "memtether_attempt:",
    "    .irp r, rbx,rbp,r12,r13,r14,r15,rax",
    "        push \\r",
    "    .endr",
    "    stmxcsr [rsp]",
    "    mov qword ptr fs:[{escape}], rsp",
    "    call rsi",
    "    mov eax, 1",
    "    jmp 2f",
    "memtether_abandon:",
    "    mov rsp, qword ptr fs:[{escape}]",
    "    xor eax, eax",
    "2:  mov qword ptr fs:[{escape}], 0",
    "    ldmxcsr [rsp]",
    "    .irp r, rcx,r15,r14,r13,r12,rbp,rbx",
    "        pop \\r",
    "    .endr",
    "    ret",
    escape = const core::mem::offset_of!(crate::Thread, escape),
);

unsafe extern "C" {
    fn memtether_risky_start();
    fn memtether_risky_end();
    fn memtether_attempt(argument: usize, routine: usize) -> bool;
    fn memtether_abandon();
    fn memtether_move(to: usize, from: usize, length: usize) -> bool;
    fn memtether_fill(to: usize, byte: u8, length: usize) -> bool;
    /// Loads the components in `mask`, and fails if the area is malformed.
    pub(crate) fn memtether_xrstor(area: *const u8, mask: u32) -> bool;
}

const FAULT: Errno = Errno(errno::EFAULT);

/// Where to go on after a fault at `pc`, if it is in one of these routines or in an [`attempt`].
pub(crate) fn recovery(pc: usize, is_attempting: bool) -> Option<usize> {
    let end = memtether_risky_end as *const () as usize;
    let abandon = is_attempting.then_some(memtether_abandon as *const () as usize);
    abandon.or((memtether_risky_start as *const () as usize..end).contains(&pc).then_some(end))
}

/// Calls machine code with `argument` in `rdi`, and returns false if it faults. It may change any general register but
/// `rsp`, and `mxcsr`.
///
/// # Safety
/// Whatever else it does must be sound, and sound to cut short.
pub unsafe fn attempt(routine: usize, argument: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe { memtether_attempt(argument, routine) }
}

/// A type that any bytes are a value of.
///
/// # Safety
/// It must have no padding and no invalid values.
pub unsafe trait Plain: Copy {}

macro_rules! plain {
    ($($type:ty),*) => {$(
        // SAFETY: an integer.
        unsafe impl Plain for $type {}
    )*};
}
plain!(u8, u16, u32, i32, u64, usize);
// SAFETY: an array adds no padding.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// Copies within the program's memory, as `memmove` does. A fault leaves it partly done.
pub fn copy(to: usize, from: usize, length: usize) -> Result<(), Errno> {
    // SAFETY: the program could make the same accesses itself.
    unsafe { memtether_move(to, from, length) }.then_some(()).ok_or(FAULT)
}

pub fn fill(to: usize, byte: u8, length: usize) -> Result<(), Errno> {
    // SAFETY: the program could make the same accesses itself.
    unsafe { memtether_fill(to, byte, length) }.then_some(()).ok_or(FAULT)
}

pub fn read_bytes(address: usize, buffer: &mut [u8]) -> Result<(), Errno> {
    copy(buffer.as_mut_ptr() as usize, address, buffer.len())
}

pub fn write_bytes(address: usize, bytes: &[u8]) -> Result<(), Errno> {
    copy(address, bytes.as_ptr() as usize, bytes.len())
}

pub fn read<T: Plain>(address: usize) -> Result<T, Errno> {
    let mut value = MaybeUninit::<T>::uninit();
    copy(value.as_mut_ptr() as usize, address, size_of::<T>())?;
    // SAFETY: every byte has been written, and any bytes will do.
    Ok(unsafe { value.assume_init() })
}

pub fn write<T: Plain>(address: usize, value: &T) -> Result<(), Errno> {
    copy(address, value as *const T as usize, size_of::<T>())
}

pub fn read_string(mut address: usize) -> Result<CString, Errno> {
    let mut bytes = Vec::new();
    loop {
        let mut buffer = [0; 256];
        let part = &mut buffer[..(PAGE - address % PAGE).min(256)];
        read_bytes(address, part)?;
        let end = part.iter().position(|&byte| byte == 0);
        bytes.extend_from_slice(&part[..end.unwrap_or(part.len())]);
        if end.is_some() {
            return CString::new(bytes).map_err(|_| FAULT);
        }
        address += part.len();
    }
}

/// A list such as `argv`. A null list is empty.
pub fn read_strings(mut list: usize) -> Result<Vec<CString>, Errno> {
    let mut strings = Vec::new();
    while list != 0
        && let string @ 1.. = read::<usize>(list)?
    {
        strings.push(read_string(string)?);
        list += size_of::<usize>();
    }
    Ok(strings)
}
