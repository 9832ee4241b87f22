//! Linux without libc, for code that lives inside a checked process.
//!
//! Nothing here touches `errno`, thread-local storage or the program's heap, so all of it works before libc has
//! started, in signal handlers and after `fork`.
#![no_std]

extern crate alloc;

pub mod allocator;
pub mod file;
pub mod limits;
pub mod lock;
pub mod maps;
pub mod memory;
pub mod mutex;
pub mod once;
pub mod preloading;
pub mod process;
pub mod program;
pub mod stack;
pub mod syscall;
pub mod threads;

pub use linux_raw_sys::{errno, general as linux};
pub use syscall::Errno;

pub const PAGE: usize = 4096;
