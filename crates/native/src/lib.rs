//! Puts the checker into a program that runs natively: replaces the functions of libc and libstdc++ that make and end
//! blocks, follows threads, forks and faults, and ends the process. A library made from it supplies one [`Host`].
//!
//! It must be built with frame pointers, by which each entry point finds its caller.
#![no_std]
#![allow(suspicious_runtime_symbol_definitions, reason = "the same ABI as libc's, with addresses as numbers")]

extern crate alloc;

#[macro_use]
mod export;

#[cfg(not(feature = "static-link"))]
pub mod calls;
pub mod faults;
#[cfg(not(feature = "static-link"))]
mod guest;
mod host;
mod leaks;
mod libc;
#[cfg(not(feature = "static-link"))]
mod preload;
pub mod readable;
mod replaced;
pub mod sanitizer_options;
pub mod start;
pub mod thread;

pub use export::caller;
pub use host::Host;
use host::host;
pub use leaks::check_leaks;
pub use libc::errno;
pub use replaced::{limits::while_reserving, malloc::is_free, signals::show_fault_handler};
#[cfg(not(feature = "static-link"))]
pub use {libc::next_version, replaced::process::pthread_create};

#[cfg(feature = "standalone")]
mod standalone {
    use memtether_sys::{allocator::Private, process};

    #[global_allocator]
    static ALLOCATOR: Private = Private;

    #[panic_handler]
    fn panic(information: &core::panic::PanicInfo) -> ! {
        process::fail(format_args!("internal error: {information}"))
    }

    // The precompiled `alloc` names these, although nothing here unwinds.
    core::arch::global_asm!(".weak rust_eh_personality", ".hidden rust_eh_personality", "rust_eh_personality: ud2");
    #[cfg(not(feature = "static-link"))]
    core::arch::global_asm!(".weak _Unwind_Resume", ".hidden _Unwind_Resume", "_Unwind_Resume: ud2");
}
