//! Runs an x86-64 Linux program from a cache of its own instructions, with a [`Tool`]'s code around them.
//!
//! The program's registers stay in the real registers and its instructions are copied, so results are the CPU's own.
//! Only two registers are taken: `fs` points to the [`Thread`], and `gs` to the shadow. The program's uses of them
//! are rewritten.
//!
//! The core is the process's only runtime. It has no libc and no thread-local storage, and it loads the program itself.
#![no_std]

extern crate alloc;

pub mod accesses;
mod code;
mod dispatch;
pub mod layout;
mod load;
pub mod memory;
mod regions;
mod signals;
mod start;
mod switch;
mod syscalls;
mod thread;
mod tool;
mod vectors;
mod world;

pub use code::assembler::{Alu, Assembler, Condition, Label, Mem, Reg, Shift, Size};
pub use code::emitter::Emitter;
pub use code::reader::Reader;
pub use code::{Arrival, Flow, Helper, Variant, forget as translate_again};
pub use iced_x86;
pub use load::{Image, ImageFile, Launch, Role, Symbol, SymbolKind, add_code, is_code};
pub use memtether_sys::mutex::Mutex;
pub use signals::Signal;
pub use start::{image, start};
pub use syscalls::{SystemCall, address_space_limit};
pub use thread::Thread;
pub use tool::Tool;
pub use vectors::Vectors;
pub use world::is_alone;

/// Files, system calls and the like, since a tool has no `std`.
pub use memtether_sys as sys;
