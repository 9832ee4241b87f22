//! Calls that may throw, and the parts of the C++ library that they need. A C program may load that late, or never.

use core::arch::naked_asm;
use core::ffi::c_int;

/// A function of the C++ library, if that is loaded.
macro_rules! cxx {
    ($name:literal as $ty:ty) => {{
        let address = symbol!($name, ".weak");
        #[cfg(not(feature = "static-link"))]
        let address = if address == 0 { loaded_later($name) } else { address };
        // SAFETY: the ABI gives the function of this name this type.
        unsafe { core::mem::transmute::<usize, Option<$ty>>(address) }
    }};
}

#[cfg(not(feature = "static-link"))]
fn loaded_later(name: &str) -> usize {
    let found = crate::calls::elf::with_modules(|all| all.iter().find_map(|it| it.function(name.as_bytes(), None)));
    found.flatten().unwrap_or(0)
}

pub fn new_handler() -> Option<usize> {
    Some(cxx!("_ZSt15get_new_handlerv" as extern "C" fn() -> usize)?()).filter(|&handler| handler != 0)
}

/// The function that throws `std::bad_alloc`.
pub fn bad_alloc() -> Option<usize> {
    cxx!("_ZSt17__throw_bad_allocv" as extern "C" fn()).map(|function| function as usize)
}

/// Calls a function of the program's that takes no arguments. Gives false if it threw.
pub fn returns(function: usize) -> bool {
    let has_thrown: usize;
    // SAFETY: it is an ordinary call, from which no exception comes out.
    unsafe {
        core::arch::asm!("call {}", sym catching, in("rax") function, lateout("rdx") has_thrown, clobber_abi("C"))
    };
    has_thrown == 0
}

/// Calls the function in `rax`, as in `try { … } catch (...) { return nullptr; }`, and sets `rdx` to whether it threw.
#[unsafe(naked)]
pub extern "C" fn catching() {
    type Personality = extern "C" fn(c_int, c_int, u64, usize, usize) -> c_int;
    extern "C" fn personality(version: c_int, actions: c_int, class: u64, exception: usize, context: usize) -> c_int {
        const CONTINUE_UNWINDING: c_int = 8;
        cxx!("__gxx_personality_v0" as Personality)
            .map_or(CONTINUE_UNWINDING, |real| real(version, actions, class, exception, context))
    }
    static PERSONALITY: Personality = personality;
    extern "C" fn discard(exception: usize) {
        cxx!("__cxa_begin_catch" as extern "C" fn(usize) -> usize).inspect(|begin| _ = begin(exception));
        cxx!("__cxa_end_catch" as extern "C" fn()).inspect(|end| end());
    }
    naked_asm!(
        "2:",
        ".cfi_startproc",
        ".cfi_personality 0x9b, {personality}",
        ".cfi_lsda 0x1b, .Lmemtether_catch_all",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        "call rax",
        "xor edx, edx",
        "jmp 4f",
        "3:",
        "mov rdi, rax",
        "call {discard}",
        "xor eax, eax",
        "mov edx, 1",
        "4:",
        "pop rbp",
        ".cfi_def_cfa_offset 8",
        "ret",
        ".cfi_endproc",
        ".pushsection .gcc_except_table, \"a\", @progbits",
        // No base for landing pads, a table of types that ends 12 bytes on, and 4 bytes of call sites.
        ".Lmemtether_catch_all: .byte 0xff, 0x03, 12, 0x01, 4",
        // The one site's start, length, landing pad and action. That action's type, and the null type that matches all.
        ".byte 0, 3b - 2b, 3b - 2b, 1",
        ".byte 1, 0",
        ".long 0",
        ".popsection",
        personality = sym PERSONALITY,
        discard = sym discard,
    )
}
