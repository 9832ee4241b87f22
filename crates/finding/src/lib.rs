//! What every engine reports.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod raw;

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
}

/// Whose fault a finding at or inside a library call is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Blame {
    Caller,
    Library,
}
