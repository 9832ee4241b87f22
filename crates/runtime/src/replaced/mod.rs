//! The functions of libc, libstdc++ and the sanitizers' runtimes that we define in their place.

pub mod limits;
pub mod malloc;
mod mapping;
pub mod operators;
mod process;
mod sanitizers;
