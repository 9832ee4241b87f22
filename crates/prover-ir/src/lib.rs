//! Reads the text of clang's unoptimised LLVM IR into a small form that is easy to analyse.
//!
//! Types become sizes and offsets, locals whose address is never taken become registers, and blocks are ordered so
//! that each loop is a range. An instruction that is not understood becomes [`Op::Unmodelled`], never an error.

#![forbid(unsafe_code)]

mod code;
mod cursor;
mod debug;
mod flow;
mod function;
mod layout;
mod module;
mod operand;
mod program;
mod promote;
mod scopes;
mod types;

pub use code::*;
pub use memtether_prover_domains::Sign;
pub use module::{Global, Initializer, Module, ParseError};
pub use program::{Definition, FunctionId, GlobalId, Program};
pub use types::{Member, Type, TypeId, Types};
