//! What a program built by `memtether cc` links: the slow paths of its compiled checks, and the shadow.
//!
//! It must be built with frame pointers, by which each entry point finds its caller.
#![no_std]

extern crate alloc;

mod annotations;
mod calls;
mod entries;
mod globals;
mod host;
mod judge;
mod locals;
mod races;
mod sanitizers;
mod shadow;
mod stamps;
mod strays;
mod thread;
mod trampoline;
mod undefined;
mod uninit;
