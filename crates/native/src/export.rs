//! How our functions get the names of libc's, and how we reach libc's own.

use memtether_checker::stacks::Caller;
use memtether_sys::program;

/// Defines functions that take the place of libc's. In a static link, each name must also be in `wrapped.txt`.
macro_rules! replace {
    ($($(#[$doc:meta])* fn $name:ident($($parameter:ident: $ty:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        $(#[$doc])*
        #[cfg_attr(not(feature = "static-link"), unsafe(export_name = stringify!($name)))]
        #[cfg_attr(feature = "static-link", unsafe(export_name = concat!("__wrap_", stringify!($name))))]
        #[inline(never)]
        pub extern "C" fn $name($($parameter: $ty),*) $(-> $result)? $body
    )*};
}

/// Libc's own function of a name that we replace.
macro_rules! original {
    ($name:literal as $ty:ty) => {{
        #[cfg(feature = "static-link")]
        let address = symbol!(concat!("__real_", $name), ".globl");
        #[cfg(not(feature = "static-link"))]
        let address = {
            static ADDRESS: memtether_sys::once::Once<usize> = memtether_sys::once::Once::new();
            // Looking it up takes the dynamic linker's lock, which must not happen under one of ours.
            ADDRESS.get().copied().unwrap_or_else(|| {
                let address = crate::libc::next_definition(concat!($name, "\0"));
                *ADDRESS.get_or_init(|| address)
            })
        };
        // SAFETY: libc has a function of this name and type.
        unsafe { core::mem::transmute::<usize, $ty>(address) }
    }};
}

/// The address that the linker gives a name. That of a weak one may be zero.
macro_rules! symbol {
    ($name:expr, $binding:literal) => {{
        let address: usize;
        // SAFETY: it only reads the global offset table.
        unsafe {
            core::arch::asm!(
                concat!($binding, " ", $name),
                concat!("mov {}, qword ptr [rip + ", $name, "@GOTPCREL]"),
                out(reg) address,
                options(nostack, readonly, preserves_flags),
            );
        }
        address
    }};
}

/// The caller of the function that this is inlined into.
#[inline(always)]
pub fn caller() -> Caller {
    let frame: usize;
    let in_frame = core::mem::MaybeUninit::<u8>::uninit();
    // SAFETY: the crate is built with frame pointers, and an operand that is in the frame keeps this below the prologue.
    unsafe {
        core::arch::asm!("mov {}, rbp /* {} */", lateout(reg) frame, in(reg) &in_frame, options(preserves_flags));
        Caller::of_call(frame + 8, program::word(frame))
    }
}
