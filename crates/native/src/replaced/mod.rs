//! The functions of libc and libstdc++ that we define in their place.

mod exceptions;
pub mod exec;
pub mod limits;
pub mod malloc;
mod mapping;
pub mod operators;
pub mod process;
pub mod signals;
