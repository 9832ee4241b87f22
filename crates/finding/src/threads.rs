//! The raw facts of a data race, a cycle of locks, or a misuse of the thread library.

use crate::raw::{Access, Block, Frame, Stack};
use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    /// The first side is at the finding's stack, and the second came earlier.
    Race { object: Object, sides: [Side; 2] },
    /// Each step wants what the next one holds. The first is at the finding's stack.
    Cycle { steps: Vec<Step>, is_deadlock: bool },
    /// `problem` is a sentence in which `{}` stands for the object.
    Misuse { problem: String, object: Object, locked: Stack },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Thread {
    /// The main thread is 0, and the others count from 1 in the order of their creation.
    pub number: u32,
    pub created: Stack,
}

/// Some memory, with whatever could name it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Object {
    pub address: u64,
    pub block: Option<Block>,
    /// Its address in a module, whose symbols may have a variable there.
    pub in_module: Option<Frame>,
    /// The thread whose stack it is on.
    pub stack_of: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Held {
    /// Not known of every lock that an earlier access held.
    pub lock: Option<Object>,
    pub locked: Stack,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Side {
    pub thread: Thread,
    pub access: Access,
    /// Not known of an earlier access to a long range.
    pub size: Option<u64>,
    pub is_atomic: bool,
    pub is_free: bool,
    pub stack: Stack,
    pub locks: Vec<Held>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub thread: Thread,
    /// `None` if the step before it waits for this thread's end.
    pub holds: Option<Held>,
    /// Where it asks for the next step's lock, or joins its thread.
    pub stack: Stack,
}
