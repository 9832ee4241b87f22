//! The way into a slow path. It keeps every register but `r11`, so the fast path need not make room for the call.

use core::arch::naked_asm;
use core::arch::x86_64::{__cpuid, __cpuid_count};
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};
use memtether_abi::{SITE_DISTANCE_AT, returns_to_site};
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
    /// `r10`. A stub leaves here the complement of its stack pointer plus its flags, which no other caller has by chance.
    stub_mark: usize,
    pub result: usize,
    frame: usize,
    return_address: usize,
}

impl Saved {
    #[inline]
    fn stub_flags(&self) -> Option<usize> {
        Some((!self.stub_mark).wrapping_sub(&raw const self.return_address as usize + 8)).filter(|&it| it < STUB_KINDS)
    }

    /// That of the program's function.
    #[inline]
    pub fn frame(&self) -> usize {
        let is_in_helper = self.stub_flags().is_some_and(|flags| flags & IN_HELPER != 0);
        // SAFETY: a helper has a frame pointer.
        if is_in_helper { unsafe { program::word(self.frame) } } else { self.frame }
    }

    #[inline]
    pub fn caller(&self) -> Caller {
        let (flags, own) = (self.stub_flags(), &raw const self.return_address as usize);
        let slot = flags.map_or(own, |it| if it & IN_HELPER != 0 { self.frame + 8 } else { own + 8 + STUB_FRAME });
        // SAFETY: each of those is where a call left its return address.
        let mut caller = unsafe { Caller::of_call(slot, self.frame()) };
        if flags.is_some_and(|it| it & (ASIDE | IN_HELPER) != 0) {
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
        "lea rax, [r10 + rbp + 16 + {narrow}]",
        "not rax",
        "cmp rax, {narrow}",
        "jb 2f",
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
        narrow = const NARROW,
        vectors = sym VECTORS,
        if_in_use = const AVX_IF_IN_USE,
    )
}

const STUB_FRAME: usize = 72;
/// A stub's flags say where it is called from (`crates/pass/src/assembly/`).
const ASIDE: usize = 1;
const IN_HELPER: usize = 2;
/// From a function without AVX. That saves asking the processor about its vectors, which costs more than all the rest.
const NARROW: usize = 4;
const STUB_KINDS: usize = 2 * NARROW;

/// Each calls the slow path that has been pushed after its arguments, and leaves the result in its place. It keeps every
/// register.
macro_rules! stubs {
    ($($name:ident: $flags:expr $(, $unwinding:expr)?;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                $($unwinding,)?
                ".irp register, rax, r10, r9, r8, rcx, rdx, rsi, rdi, r11",
                "push \\register",
                ".cfi_adjust_cfa_offset 8",
                ".cfi_rel_offset \\register, 0",
                ".endr",
                "mov rdi, [rsp + {frame} + 16]",
                "mov rsi, [rsp + {frame} + 24]",
                "mov rdx, [rsp + {frame} + 32]",
                "mov rcx, [rsp + {frame} + 40]",
                "mov r8, [rsp + {frame} + 48]",
                "mov r9, [rsp + {frame} + 56]",
                "lea r10, [rsp + {flags}]",
                "not r10",
                "call [rsp + {frame} + 8]",
                "mov [rsp + {frame} + 8], rax",
                ".irp register, r11, rdi, rsi, rdx, rcx, r8, r9, r10, rax",
                "pop \\register",
                ".cfi_adjust_cfa_offset -8",
                ".endr",
                "ret",
                ".cfi_endproc",
                frame = const STUB_FRAME,
                flags = const $flags,
            )
        }
    )*};
}

stubs! {
    __memtether_stub: 0;
    __memtether_stub_narrow: NARROW;
    __memtether_stub_aside: ASIDE, returns_to_site!();
    __memtether_stub_aside_narrow: ASIDE | NARROW, returns_to_site!();
    __memtether_stub_in_helper: IN_HELPER;
    __memtether_stub_in_helper_narrow: IN_HELPER | NARROW;
}
