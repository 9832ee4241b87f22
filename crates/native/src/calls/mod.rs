//! Holds the library calls of code that was not rebuilt to their contracts.
//!
//! The slots through which a module reaches such a function are pointed at a stub, which checks the call and goes on to
//! the function. No symbol is interposed, so a program pays only for the functions that it imports.

mod check;
mod children;
pub(crate) mod elf;
mod patch;
mod quick;
mod stubs;

pub(crate) use patch::{divert, is_checked, is_executable_checked, start};
pub use patch::{has_own_operators, is_the_librarys};
