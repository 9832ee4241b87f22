//! The way into a slow path. It keeps every register but `r11`, so the fast path need not make room for the call.

use core::arch::naked_asm;
use core::arch::x86_64::{__cpuid, __cpuid_count};
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};
use memtether_abi::SITE_DISTANCE_AT;
use memtether_checker::stacks::Caller;
use memtether_sys::program;

const NO_AVX: u8 = 0;
/// The processor can say whether the upper halves of the vector registers are in use.
const AVX_IF_IN_USE: u8 = 1;
const AVX: u8 = 2;

static VECTORS: AtomicU8 = AtomicU8::new(NO_AVX);

pub fn start() {
    const OSXSAVE_AND_AVX: u32 = 0b11 << 27;
    const XGETBV_IN_USE: u32 = 1 << 2;
    if __cpuid(1).ecx & OSXSAVE_AND_AVX == OSXSAVE_AND_AVX {
        VECTORS.store(if __cpuid_count(0xd, 1).eax & XGETBV_IN_USE != 0 { AVX_IF_IN_USE } else { AVX }, Relaxed);
    }
}

/// What [`enter`] pushes.
#[repr(C)]
pub struct Saved {
    pub arguments: [usize; 6],
    r10: usize,
    pub result: usize,
    frame: usize,
    return_address: usize,
}

impl Saved {
    /// The stub's return address, if the call came from this one.
    #[inline]
    fn beyond(&self, stub: extern "C" fn()) -> Option<usize> {
        let is_from_stub = self.return_address.wrapping_sub(stub as usize) < STUB_LENGTH;
        is_from_stub.then_some(&raw const self.return_address as usize + 8 + STUB_FRAME)
    }

    /// That of the program's function.
    #[inline]
    pub fn frame(&self) -> usize {
        // SAFETY: a helper has a frame pointer.
        self.beyond(__memtether_stub_in_helper).map_or(self.frame, |_| unsafe { program::word(self.frame) })
    }

    #[inline]
    pub fn caller(&self) -> Caller {
        let in_helper = self.beyond(__memtether_stub_in_helper).map(|_| self.frame + 8);
        let aside = self.beyond(__memtether_stub_aside).or(in_helper);
        let slot = aside.or(self.beyond(__memtether_stub)).unwrap_or(&raw const self.return_address as usize);
        // SAFETY: each of those is where a call left its return address.
        let mut caller = unsafe { Caller::of_call(slot, self.frame()) };
        if aside.is_some() {
            // SAFETY: the pass has put these bytes after the call, and more code after them.
            caller.address -= unsafe { program::word(caller.address + 1 + SITE_DISTANCE_AT) } as u32 as usize;
        }
        caller
    }
}

/// Defines slow paths. The assembly in brackets runs first and may return by itself. It may use `r11` and the flags.
macro_rules! slow_paths {
    ($($(#[$doc:meta])* fn $name:ident($saved:ident, $arguments:pat) $([$($shortcut:literal),* ; $($operands:tt)*])? $body:block)*) => {$(
        $(#[$doc])*
        #[unsafe(naked)]
        #[unsafe(export_name = concat!("__memtether_", stringify!($name)))]
        extern "C" fn $name() {
            extern "C" fn handle($saved: &mut crate::trampoline::Saved) {
                let $arguments = $saved.arguments;
                $body
            }
            core::arch::naked_asm!(
                ".cfi_startproc",
                $($($shortcut,)*)?
                "lea r11, [rip + {handle}]",
                "jmp {enter}",
                ".cfi_endproc",
                handle = sym handle,
                enter = sym crate::trampoline::enter,
                $($($operands)*)?
            )
        }
    )*};
}
pub(crate) use slow_paths;

/// Calls `r11` with the address of the saved registers.
#[unsafe(naked)]
pub extern "C" fn enter() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        ".irp register, rax, r10, r9, r8, rcx, rdx, rsi, rdi",
        "push \\register",
        ".endr",
        "mov rdi, rsp",
        "cmp byte ptr [rip + {vectors}], {if_in_use}",
        "ja 3f",
        "jb 2f",
        "mov ecx, 1",
        "xgetbv",
        "test al, 4",
        "jnz 3f",
        "2:",
        "and rsp, -16",
        "sub rsp, 256",
        ".irp number, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
        "movaps [rsp + 16 * \\number], xmm\\number",
        ".endr",
        "call r11",
        ".irp number, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
        "movaps xmm\\number, [rsp + 16 * \\number]",
        ".endr",
        "jmp 4f",
        "3:",
        "and rsp, -32",
        "sub rsp, 512",
        ".irp number, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
        "vmovaps [rsp + 32 * \\number], ymm\\number",
        ".endr",
        "vzeroupper",
        "call r11",
        ".irp number, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
        "vmovaps ymm\\number, [rsp + 32 * \\number]",
        ".endr",
        "4:",
        "lea rsp, [rbp - 64]",
        ".irp register, rdi, rsi, rdx, rcx, r8, r9, r10, rax, rbp",
        "pop \\register",
        ".endr",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        vectors = sym VECTORS,
        if_in_use = const AVX_IF_IN_USE,
    )
}

const STUB_FRAME: usize = 64;
/// The stub has made its call within this many bytes, and is longer.
const STUB_LENGTH: usize = 56;

/// Each calls the slow path that has been pushed after its arguments, and leaves the result in its place. It keeps every
/// register. They differ in where they are called from (`crates/pass/src/assembly/`).
macro_rules! stubs {
    ($($name:ident $($unwinding:expr)?;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                $($unwinding,)?
                ".irp register, rax, r9, r8, rcx, rdx, rsi, rdi, r11",
                "push \\register",
                ".cfi_adjust_cfa_offset 8",
                ".endr",
                "mov rdi, [rsp + {frame} + 16]",
                "mov rsi, [rsp + {frame} + 24]",
                "mov rdx, [rsp + {frame} + 32]",
                "mov rcx, [rsp + {frame} + 40]",
                "mov r8, [rsp + {frame} + 48]",
                "mov r9, [rsp + {frame} + 56]",
                "call [rsp + {frame} + 8]",
                "mov [rsp + {frame} + 8], rax",
                ".irp register, r11, rdi, rsi, rdx, rcx, r8, r9, rax",
                "pop \\register",
                ".cfi_adjust_cfa_offset -8",
                ".endr",
                "ret",
                ".cfi_endproc",
                frame = const STUB_FRAME,
            )
        }
    )*};
}

stubs! {
    __memtether_stub;
    __memtether_stub_aside memtether_abi::returns_to_site!();
    __memtether_stub_in_helper;
}
