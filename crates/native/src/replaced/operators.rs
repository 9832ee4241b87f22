//! C++'s `operator new` and `operator delete`.
//!
//! A program may replace some of them. The standard then has each of the rest call a simpler one, and so do these.

use super::exceptions;
use super::malloc::{allocate, release};
use crate::export::caller;
use core::arch::naked_asm;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memtether_abi::layout::GRANULE;
use memtether_checker::allocation::{FAMILIES_MUST_MATCH, Function};
use memtether_checker::stacks::Caller;
use memtether_sys::process;

/// Defines operators. Each has its mangled name, the simpler one that it stands on with anything that a call of that
/// needs first, and the moves that put its size, alignment and form where its target wants them.
macro_rules! operators {
    ($($name:ident $(on $simpler:ident $($shuffle:literal)?)? => $($action:literal),* ; $target:path,)*) => {
        $(
            #[allow(non_snake_case, reason = "it is a mangled name")]
            mod $name {
                use super::*;

                /// The program's own, if it has one, or the one of the program's that this must call.
                pub static FOREIGN: AtomicUsize = AtomicUsize::new(0);

                #[unsafe(naked)]
                #[cfg_attr(not(feature = "static-link"), unsafe(export_name = stringify!($name)))]
                pub extern "C" fn operator() {
                    naked_asm!(
                        ".cfi_startproc",
                        $(
                            concat!("/* ", stringify!($simpler), " */ mov rax, [rip + {foreign}]"),
                            "test rax, rax",
                            "jz 2f",
                            $($shuffle,)?
                            "jmp rax",
                            "2:",
                        )?
                        $($action,)*
                        "jmp {target} /* {foreign} {catching} */",
                        ".cfi_endproc",
                        foreign = sym FOREIGN,
                        catching = sym exceptions::catching,
                        target = sym $target,
                    )
                }

                #[cfg(feature = "static-link")]
                core::arch::global_asm!(concat!(".weak ", stringify!($name)), concat!(".set ", stringify!($name), ", {}"), sym operator);

                /// The program's own definition.
                pub fn replacement() -> Option<usize> {
                    #[cfg(not(feature = "static-link"))]
                    let address = Some(crate::libc::first_definition(concat!(stringify!($name), "\0")))
                        .filter(|&address| address != operator as extern "C" fn() as usize)
                        .filter(|&address| is_programs_own(stringify!($name), address))?;
                    #[cfg(feature = "static-link")]
                    let address = symbol!(stringify!($name), ".weak");
                    Some(address).filter(|&address| address != operator as extern "C" fn() as usize)
                }
            }
        )*

        /// Simpler operators come first, so each finds what the one that it stands on leads to.
        pub fn start() {
            $(
                let simpler = None $(.or(Some($simpler::FOREIGN.load(Relaxed))))?;
                if let Some(foreign @ 1..) = $name::replacement().or(simpler) {
                    $name::FOREIGN.store(foreign, Relaxed);
                    FAMILIES_MUST_MATCH.store(false, Relaxed);
                }
            )*
        }
    };
}

operators! {
    _Znwm => "mov esi, 16", "xor edx, edx"; new_or_throw,
    _Znam on _Znwm => "mov esi, 16", "mov edx, 1"; new_or_throw,
    _ZnwmRKSt9nothrow_t on _Znwm "jmp {catching}" => "mov esi, 16", "xor edx, edx"; new_or_null,
    _ZnamRKSt9nothrow_t on _Znam "jmp {catching}" => "mov esi, 16", "mov edx, 1"; new_or_null,
    _ZnwmSt11align_val_t => "xor edx, edx"; new_or_throw,
    _ZnamSt11align_val_t on _ZnwmSt11align_val_t => "mov edx, 1"; new_or_throw,
    _ZnwmSt11align_val_tRKSt9nothrow_t on _ZnwmSt11align_val_t "jmp {catching}" => "xor edx, edx"; new_or_null,
    _ZnamSt11align_val_tRKSt9nothrow_t on _ZnamSt11align_val_t "jmp {catching}" => "mov edx, 1"; new_or_null,
    _ZdlPv => "mov rsi, -1", "xor edx, edx"; delete,
    _ZdaPv on _ZdlPv => "mov rsi, -1", "mov edx, 1"; delete,
    _ZdlPvm on _ZdlPv => "xor edx, edx"; delete,
    _ZdaPvm on _ZdaPv => "mov edx, 1"; delete,
    _ZdlPvRKSt9nothrow_t on _ZdlPv => "mov rsi, -1", "xor edx, edx"; delete,
    _ZdaPvRKSt9nothrow_t on _ZdaPv => "mov rsi, -1", "mov edx, 1"; delete,
    _ZdlPvSt11align_val_t => "mov rsi, -1", "xor edx, edx"; delete,
    _ZdaPvSt11align_val_t on _ZdlPvSt11align_val_t => "mov rsi, -1", "mov edx, 1"; delete,
    _ZdlPvmSt11align_val_t on _ZdlPvSt11align_val_t "mov rsi, rdx" => "xor edx, edx"; delete,
    _ZdaPvmSt11align_val_t on _ZdaPvSt11align_val_t "mov rsi, rdx" => "mov edx, 1"; delete,
    _ZdlPvSt11align_val_tRKSt9nothrow_t on _ZdlPvSt11align_val_t => "mov rsi, -1", "xor edx, edx"; delete,
    _ZdaPvSt11align_val_tRKSt9nothrow_t on _ZdaPvSt11align_val_t => "mov rsi, -1", "mov edx, 1"; delete,
}

/// An executable at a fixed address has a stub for each function whose address it takes, which would lead back to us.
#[cfg(not(feature = "static-link"))]
fn is_programs_own(name: &str, address: usize) -> bool {
    let defines =
        |module: &crate::calls::elf::Module| module.range.contains(&address) && module.defines(name.as_bytes());
    !crate::guest::is_standard_operator(address)
        && crate::calls::elf::with_modules(|modules| modules.iter().any(defines)) == Some(true)
}

const UNSIZED: usize = usize::MAX;

#[inline(always)]
fn new(caller: Caller, size: usize, alignment: usize, is_array: bool) -> usize {
    allocate(caller, if is_array { Function::NewArray } else { Function::New }, size, alignment.max(GRANULE))
}

#[inline(never)]
extern "C" fn new_or_null(size: usize, alignment: usize, is_array: bool) -> usize {
    #[cold]
    #[inline(never)]
    fn try_again(caller: Caller, size: usize, alignment: usize, is_array: bool) -> usize {
        let remedies = core::iter::from_fn(exceptions::new_handler).take_while(|&handler| exceptions::returns(handler));
        remedies.map(|_| new(caller, size, alignment, is_array)).find(|&block| block != 0).unwrap_or(0)
    }
    match new(caller(), size, alignment, is_array) {
        0 => try_again(caller(), size, alignment, is_array),
        block => block,
    }
}

#[inline(never)]
extern "C" fn delete(address: usize, size: usize, is_array: bool) {
    release(
        caller(),
        if is_array { Function::DeleteArray } else { Function::Delete },
        address,
        (size != UNSIZED).then_some(size),
    );
}

/// In assembly, because an exception must not pass through a Rust frame.
#[unsafe(naked)]
extern "C" fn new_or_throw() {
    extern "C" fn attempt(size: usize, alignment: usize, is_array: bool, stack_pointer: usize, frame: usize) -> usize {
        // SAFETY: the assembly passes the registers as they were on entry.
        new(unsafe { Caller::of_call(stack_pointer, frame) }, size, alignment, is_array)
    }
    /// The new-handler, or else the function that throws `std::bad_alloc`.
    extern "C" fn remedy() -> usize {
        exceptions::new_handler()
            .or_else(exceptions::bad_alloc)
            .unwrap_or_else(|| process::fail(format_args!("`operator new` is out of memory")))
    }
    naked_asm!(
        ".cfi_startproc",
        "sub rsp, 24",
        ".cfi_adjust_cfa_offset 24",
        "mov [rsp], rdi",
        "mov [rsp + 8], rsi",
        "mov [rsp + 16], rdx",
        "2:",
        "lea rcx, [rsp + 24]",
        "mov r8, rbp",
        "call {attempt}",
        "test rax, rax",
        "jz 3f",
        "add rsp, 24",
        ".cfi_adjust_cfa_offset -24",
        "ret",
        "3:",
        ".cfi_adjust_cfa_offset 24",
        "call {remedy}",
        "call rax",
        "mov rdi, [rsp]",
        "mov rsi, [rsp + 8]",
        "mov rdx, [rsp + 16]",
        "jmp 2b",
        ".cfi_endproc",
        attempt = sym attempt,
        remedy = sym remedy,
    )
}
