//! The prover's abstract memory.
//!
//! A [`State`] holds registers and [`Block`]s, whose numbers are expressions of the numeric domain. A block's
//! [`Contents`] describe single fields exactly, arrays by layers, and strings by their terminators. Lists and trees
//! fold into one block, and so do the blocks that the slots of an array own. This crate reads, writes and joins; whether an access is allowed is not its business.

#![forbid(unsafe_code)]

mod align;
mod block;
mod chain;
mod contents;
mod copy;
mod element;
mod havoc;
mod home;
mod join;
mod layer;
mod owned;
mod read;
mod shape;
mod show;
mod span;
mod state;
mod text;
mod value;
mod world;

pub use block::{Block, BlockId, Count, Library, Life, Segment, Site};
pub use contents::{Background, Contents, Place};
pub use element::Element;
pub use havoc::Clobbers;
pub use join::{Joined, Widening};
pub use state::{Frame, State};
pub use value::{Data, Part, Pointer, Target, Value};
pub use world::{
    ALLOCATOR, BUFFER, Input, InputId, RELEASER, Source, World, declared_key, function_key, links_by_size,
};

/// No block is larger than the address space.
pub const LARGEST_BLOCK: i128 = 1 << 47;
