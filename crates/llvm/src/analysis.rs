//! LLVM's analyses. Ask only about reachable blocks.

use crate::ffi::*;
use crate::{Block, Value};

handle!(Analyses);

#[repr(C)]
pub(crate) struct RawRecurrence {
    first: Option<Value>,
    repeats: Option<Value>,
    step: i64,
}

/// A value that is `first` in a loop's first iteration, and `step` more in each of the `repeats` that follow.
pub struct Recurrence {
    pub first: Value,
    pub repeats: Value,
    pub step: i64,
}

impl Analyses {
    /// Call after changing a function's control flow, to ask about it again.
    pub fn forget(self, function: Value) {
        memtether_forget(self, function);
    }

    pub fn dominator(self, block: Block) -> Option<Block> {
        memtether_dominator(self, block)
    }

    /// The header of the innermost loop that has the block.
    pub fn loop_header(self, block: Block) -> Option<Block> {
        memtether_loop_header(self, block, false)
    }

    /// The header of the loop around that one.
    pub fn outer_loop_header(self, block: Block) -> Option<Block> {
        memtether_loop_header(self, block, true)
    }

    /// On success, the instructions that compute it have been put before `before_loop`.
    pub fn recurrence(self, value: Value, header: Block, before_loop: Value) -> Option<Recurrence> {
        let mut found = RawRecurrence { first: None, repeats: None, step: 0 };
        memtether_recurrence(self, value, before_loop, header, &mut found);
        Some(Recurrence { first: found.first?, repeats: found.repeats?, step: found.step })
    }
}
