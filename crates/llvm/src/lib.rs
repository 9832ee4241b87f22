//! Typed handles on the LLVM of the clang that loaded us: its C API, and a thin C++ bridge for what that lacks.
//!
//! Every symbol here exists in LLVM 19 and 22, and is resolved when the plugin loads, so one build serves both.
//!
//! Invariant: a handle is used only during the [`Stage`] that produced it, only before its value is erased, and only
//! with methods for its kind of value. LLVM's API cannot be checked for that, and the types here do not try to.

mod analysis;
mod builder;
mod debug;
mod ffi;
mod function;
mod module;
mod types;
mod value;

pub use analysis::{Analyses, Recurrence};
pub use builder::{Builder, Predicate};
pub use debug::{DebugFacts, DebugNode};
pub use function::{Attribute, Block, Place};
pub use module::{Linkage, Module};
pub use types::{Type, TypeKind};
pub use value::{Location, MetadataKind, Opcode, Ordering, Value, ValueKind};

/// The points in clang's pipeline at which the bridge calls `memtether_run`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Stage {
    /// Before any optimisation.
    Source,
    /// After inlining and simplification, and before vectorisation.
    Simplified,
    Optimized,
}
