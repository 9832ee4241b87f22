//! Passing between the cache and our own code, and between our own code and the kernel.
//!
//! `leave` saves the program's registers, calls the dispatcher on our stack and falls into `enter`, so no frame of ours
//! is live while the program runs, and the CPU's stack of return addresses stays the program's.

use crate::thread::{Home, Shared, Thread};
use core::arch::global_asm;
use core::mem::offset_of;

pub const TRAP_FLAG: usize = 1 << 8;
pub const DIRECTION_FLAG: usize = 1 << 10;
/// The flags that arithmetic sets.
const STATUS_FLAGS: usize = 0x8d5;
/// The others, as nearly every program leaves them.
pub const USUAL_FLAGS: usize = 0x202;
/// What [`interruptible`] returns in place of a call that a signal came before. No system call does.
const RESTART: isize = -512;

global_asm!(
    ".macro memtether_label name",
    "    .globl \\name",
    "    .hidden \\name",
    "    \\name:",
    ".endm",
    ".p2align 6",
    "memtether_label memtether_leave",
    "    .set slot, 0",
    "    .irp r, rax,rcx,rdx,rbx,rsp,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15",
    "        mov qword ptr fs:[{registers} + slot], \\r",
    "        .set slot, slot + 8",
    "    .endr",
    "    mov rsp, qword ptr fs:[{stack_top}]",
    "    mov rdi, qword ptr fs:[{home}]",
    "    pushfq",
    "    pop rax",
    "    mov [rdi + {flags}], rax",
    "    and eax, {control}",
    "    cmp eax, {usual}",
    "    je 2f",
    "    push {usual}",
    "    popfq",
    "2:  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
    "        movaps [rdi + {xmm} + 16 * \\n], xmm\\n",
    "    .endr",
    "memtether_label memtether_dispatch",
    "    mov rsp, qword ptr fs:[{stack_top}]",
    "    mov rdi, qword ptr fs:[{home}]",
    "    xor ebp, ebp",
    "    call {dispatch}",
    // Until the jump, nothing is lost by starting again from here.
    "memtether_label memtether_enter",
    "    mov rsp, qword ptr fs:[{stack_top}]",
    "    mov r15, qword ptr fs:[{home}]",
    "    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
    "        movaps xmm\\n, [r15 + {xmm} + 16 * \\n]",
    "    .endr",
    // With a signal waiting, the thread steps to the next point at which its state is exact.
    "    movzx eax, byte ptr [r15 + {pending}]",
    "    shl eax, 8",
    "    or rax, [r15 + {flags}]",
    "    mov ecx, eax",
    "    and ecx, {control}",
    "    cmp ecx, {usual}",
    "    jne 4f",
    "    mov ecx, eax",
    "    shl eax, 8",
    "    and ecx, 0x800",
    "    imul ecx, ecx, 1 << 20",
    "    sahf",
    "3:  .set slot, 0",
    "    .irp r, rax,rcx,rdx,rbx,rsp,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15",
    "        mov \\r, [r15 + {registers} + slot]",
    "        .set slot, slot + 8",
    "    .endr",
    "    jmp qword ptr fs:[{resume}]",
    "4:  push rax",
    "    popfq",
    "    jmp 3b",
    "memtether_label memtether_enter_end",
    //
    "memtether_label memtether_interruptible",
    "    mov rax, rdi",
    "    mov rdi, [rsi]",
    "    mov rdx, [rsi + 16]",
    "    mov r10, [rsi + 24]",
    "    mov r8, [rsi + 32]",
    "    mov r9, [rsi + 40]",
    "    mov rsi, [rsi + 8]",
    "memtether_label memtether_window",
    "    cmp byte ptr fs:[{pending}], 0",
    "    jne memtether_restart",
    "    syscall",
    "memtether_label memtether_window_end",
    "    ret",
    "memtether_label memtether_restart",
    "    mov rax, {restart}",
    "    ret",
    registers = const offset_of!(Thread, registers),
    xmm = const offset_of!(Thread, xmm),
    flags = const offset_of!(Thread, flags),
    resume = const offset_of!(Thread, resume),
    home = const offset_of!(Thread, home),
    stack_top = const offset_of!(Thread, stack_top),
    pending = const offset_of!(Home, shared) + offset_of!(Shared, inbox.is_full),
    control = const !STATUS_FLAGS as i32,
    usual = const USUAL_FLAGS,
    restart = const RESTART,
    dispatch = sym crate::dispatch::dispatch,
);

unsafe extern "C" {
    fn memtether_leave();
    fn memtether_dispatch() -> !;
    fn memtether_enter();
    fn memtether_enter_end();
    fn memtether_interruptible(number: usize, arguments: &[usize; 6]) -> isize;
    fn memtether_window();
    fn memtether_window_end();
    fn memtether_restart();
}

macro_rules! address {
    ($label:ident) => {
        $label as *const () as usize
    };
}

pub(crate) fn leave_address() -> usize {
    address!(memtether_leave)
}

/// Runs the thread that `fs` points to, from its `pc`. The current stack is abandoned.
pub(crate) fn run() -> ! {
    // SAFETY: the routine uses only the thread's own state and stack.
    unsafe { memtether_dispatch() }
}

pub(crate) fn is_entering(pc: usize) -> bool {
    (address!(memtether_enter)..address!(memtether_enter_end)).contains(&pc)
}

/// Where our code must go on if a signal arrives at `pc`, which is past its last look for one.
pub(crate) fn retreat(pc: usize) -> usize {
    if is_entering(pc) {
        address!(memtether_enter)
    } else if (address!(memtether_window)..address!(memtether_window_end)).contains(&pc) {
        address!(memtether_restart)
    } else {
        pc
    }
}

/// Makes a system call, unless a signal arrives first or the kernel would restart the call after one.
///
/// # Safety
/// The call must be sound with these arguments.
pub(crate) unsafe fn interruptible(number: usize, arguments: &[usize; 6]) -> Option<usize> {
    // SAFETY: the caller's promise.
    let result = unsafe { memtether_interruptible(number, arguments) };
    (result != RESTART).then_some(result as usize)
}
