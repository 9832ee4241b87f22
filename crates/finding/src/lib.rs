//! What every engine reports.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod cache;
pub mod heap;
pub mod raw;
mod stored;
pub mod threads;
pub mod undefined;

pub use stored::{Address, Block, Call, Finding, Frame, Leak, Related};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    OutOfBounds,
    UseAfterFree,
    UseAfterScope,
    NullDereference,
    WildAccess,
    StackOverflow,
    DoubleFree,
    InvalidFree,
    MismatchedFree,
    Uninitialized,
    Leak,
    BadArgument,
    UndefinedBehavior,
    DataRace,
    LockOrder,
    ThreadMisuse,
    FailedCall,
}

impl Kind {
    /// Every kind with its fixed name and its meaning, in the order of declaration.
    pub const TABLE: &[(Kind, &str, &str)] = &[
        (Kind::OutOfBounds, "out-of-bounds", "An access outside the block or array that the pointer belongs to"),
        (Kind::UseAfterFree, "use-after-free", "An access to a heap block that was freed, or moved by realloc"),
        (Kind::UseAfterScope, "use-after-scope", "An access to a local whose scope or function has ended"),
        (Kind::NullDereference, "null-dereference", "An access through a null pointer"),
        (Kind::WildAccess, "wild-access", "An access to memory that is no block at all"),
        (Kind::StackOverflow, "stack-overflow", "A thread ran out of stack"),
        (Kind::DoubleFree, "double-free", "A block released twice"),
        (Kind::InvalidFree, "invalid-free", "A release of something that is not a heap block's start"),
        (Kind::MismatchedFree, "mismatched-free", "A block released by the wrong family of functions"),
        (Kind::Uninitialized, "uninitialized", "A value never written decides a branch, an address or an argument"),
        (Kind::Leak, "leak", "A block that nothing points to any more"),
        (Kind::BadArgument, "bad-argument", "A library call that breaks the function's contract"),
        (Kind::UndefinedBehavior, "undefined-behavior", "An operation that the language leaves undefined"),
        (Kind::DataRace, "data-race", "Two threads reach the same memory with nothing to order them"),
        (Kind::LockOrder, "lock-order", "Locks taken in orders that can deadlock"),
        (Kind::ThreadMisuse, "thread-misuse", "A thread or lock used against its rules"),
        (Kind::FailedCall, "failed-call", "A library call that returned failure"),
    ];

    pub fn name(self) -> &'static str {
        Self::TABLE[self as usize].1
    }

    pub fn meaning(self) -> &'static str {
        Self::TABLE[self as usize].2
    }

    /// Whether it is a read, write or call that reaches memory that it may not.
    pub fn is_bad_access(self) -> bool {
        matches!(
            self,
            Self::OutOfBounds | Self::UseAfterFree | Self::UseAfterScope | Self::NullDereference | Self::WildAccess
        )
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::TABLE.iter().find(|row| row.1.eq_ignore_ascii_case(name)).map(|row| row.0)
    }
}

impl core::fmt::Display for Kind {
    fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        out.pad(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Segment {
    Heap,
    Stack,
    Global,
    ThreadLocal,
    Mapping,
    SharedMemory,
    /// A part of another block, which the program's own allocator has annotated.
    Pool,
}

/// Whose fault a finding at or inside a library call is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Blame {
    Caller,
    Library,
}
