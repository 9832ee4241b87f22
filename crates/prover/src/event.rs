//! What the engine logs: checks that passed, what they need of the caller, and alarms.

use memtether_prover_domains::{Interval, Linear};
use memtether_prover_ir::FunctionId;
use memtether_prover_memory::{BlockId, InputId, Segment, Site};

/// Something that has to be shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Obligation {
    /// That an instruction is safe.
    Instruction(Site),
    /// That a call meets the need with this index in the callee's summary.
    Need(FunctionId, usize),
    /// That an argument points to a whole struct, for a callee that has no summary yet.
    Argument(FunctionId, usize),
    /// That a call meets one of the contracts that the user has stated for the callee.
    Stated(FunctionId),
}

/// A precondition. Its expressions are over the symbols of the function's inputs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Need {
    /// If `bytes` is positive, the input points to that many live bytes, or is null unless `nonnull`.
    Room { input: InputId, bytes: Linear, nonnull: bool },
    /// The input is null or points to a terminated string.
    Text(InputId),
    /// The input is null or leads to a list or a tree of heap blocks.
    Shape(InputId),
    /// The input is null or may be passed to `free`, or with a number to another allocator's function.
    Owned(InputId, Option<u64>),
    /// This is at least zero.
    Holds(Linear),
    /// Two parameters point into one array with elements of this size, the first not after the second.
    Range { start: usize, end: usize, size: u64 },
    /// These bytes of an input's block or of a global have been written.
    Written { block: BlockId, start: i128, end: Linear },
    /// The input is null or a function that is safe to call, and that does no more than its role allows.
    Callback { input: InputId, role: Role },
    /// What the function writes through one name, it does not reach through another: if either is a struct, or else
    /// if neither is.
    Apart { structs: bool },
    /// No other thread changes what the function is given.
    Alone,
    /// What the user has stated.
    Stated,
}

/// What a callback may do, beyond changing what its arguments point to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    /// Nothing.
    Plain,
    /// It returns null, or a new block with at least as many bytes as the product of its integer arguments.
    Allocates,
    /// It may free what its last pointer points to.
    Releases,
    /// It may free what any argument points to.
    Destroys,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Usage {
    Read,
    Write,
    Release,
    Call,
    /// A callee is given it.
    Pass,
}

/// A block, as far as a message needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subject {
    pub id: BlockId,
    pub segment: Segment,
    /// Missing if it is not known.
    pub size: Option<Interval>,
    /// Whether it may be larger than that.
    pub is_open: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    /// `member` is the size of the array member that it may leave.
    Bounds {
        usage: Usage,
        subject: Subject,
        offsets: Interval,
        length: Interval,
        member: Option<u64>,
    },
    Null(Usage),
    Ended(Usage, Subject),
    Untracked(Usage),
    ReadOnly(Subject),
    Unterminated(Subject),
    /// The block is not one that this function releases, or the pointer is not to its start.
    BadRelease(Subject, Interval),
    /// What an unwritten value does.
    Unwritten(&'static str),
    /// How a call breaks a contract or a precondition.
    Breach(String),
    Unmodelled(String),
    /// A call to a function that has not been proved.
    Callee(FunctionId),
}

#[derive(Clone, Debug)]
pub struct Alarm {
    pub problem: Problem,
    /// Innermost first.
    pub stack: Vec<Site>,
    /// Whether it happens in all cases of the state that raised it.
    pub definite: bool,
    /// The function whose contract or summary asked for the access.
    pub callee: Option<String>,
    /// For an error that is certain, the choices that lead to it.
    pub path: Option<Vec<(Site, &'static str)>>,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// Some cases got past a check. The flag tells whether this was in the function being proved itself.
    Passed(Obligation, bool),
    Needs(Obligation, Need),
    /// A need that holds from the start, so that anything may rest on it.
    Assumes(Need),
    Failed(Obligation, Box<Alarm>),
    /// An error that a precondition rules out.
    Excused(Box<Alarm>),
    /// Bytes of an input's block or of a global were read or, with the flag, written.
    Touched(BlockId, Interval, bool),
    /// What an input points to may have been freed.
    Released(InputId),
    Entered(FunctionId),
    Summarized(FunctionId),
    /// A call to a function whose summary was not to be had.
    Unsummarized(FunctionId),
    /// Code that is not known may have run, and called any function whose address is taken.
    LostControl,
}
