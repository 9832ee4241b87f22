//! Findings as a checked process sends them to the reporter: facts and addresses, with no symbols and no prose.

use crate::{Blame, Kind, Segment};
use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};

/// What the reporter reads, in postcard's encoding, from the start of the file that is its standard input.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Request {
    pub pid: u32,
    /// The process's options, in the syntax of `MEMTETHER_OPTIONS`.
    pub options: String,
    /// The working directory at start-up, against which relative paths in `options` are resolved.
    pub directory: Vec<u8>,
    pub modules: Vec<Module>,
    pub findings: Vec<RawFinding>,
    /// Plain remarks, such as what cannot be watched.
    pub notices: Vec<String>,
    pub cache_profile: Option<crate::cache::CacheProfile>,
    pub heap_profile: Option<crate::heap::HeapProfile>,
    pub question: Option<Question>,
    /// An instruction, of which `Reply::is_atomic` is to say whether it is an atomic operation in the source.
    pub maybe_atomic: Option<Frame>,
    /// The process is ending: print the summary.
    pub closing: bool,
    /// It has accounted for every block as it ended, so that no leak finding means no leak.
    pub was_scanned: bool,
    /// `Reply::memory` of the process's last request. Empty at first.
    pub memory: Vec<u8>,
}

/// What the reporter leaves in place of the request, in the same file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reply {
    /// How many of the request's findings were neither suppressed nor repeats of a place.
    pub reported: u32,
    pub is_atomic: bool,
    /// What the reporter needs to remember between requests: places seen and counts.
    pub memory: Vec<u8>,
    /// To the request's question.
    pub answer: String,
}

/// What a debugger or the program itself wants put into words.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Question {
    /// With the block that it is in.
    Address(u64, Option<Block>),
    Stack(Stack),
    /// With a format of the sanitizers', such as `%f %L`.
    Code(Frame, String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Module {
    pub path: Vec<u8>,
    /// The checker's own code, whose frames are left out.
    pub is_checker: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    /// An index into `Request::modules`.
    pub module: Option<u32>,
    /// An address inside the instruction, as the module's ELF file numbers it. Absolute if there is no module.
    pub address: u64,
}

/// Innermost first. Empty if it is not known.
pub type Stack = Vec<Frame>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RawFinding {
    pub kind: Kind,
    pub event: Event,
    pub stack: Stack,
    /// The block that the pointer belongs to, or that an unwritten value came from.
    pub block: Option<Block>,
    /// Another live block, in which the access lands.
    pub landing: Option<Block>,
    /// The library call that was about to do it.
    pub call: Option<Call>,
    pub blame: Option<Blame>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    Read,
    Write,
    Execute,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    /// A fault that the hardware raised may lack any of the three facts.
    Access {
        access: Option<Access>,
        address: Option<u64>,
        size: Option<u64>,
    },
    /// An access to a part of the finding's block that the program has poisoned, and that is near no piece of a pool.
    Poisoned {
        access: Access,
        address: u64,
        size: u64,
        poisoned: Stack,
    },
    /// An access that leaves an array known to the compiler, whose address is not known. `offset` is from its start.
    Index {
        access: Access,
        offset: i64,
        size: u64,
        array: Array,
    },
    /// A subscript outside a container's size, such as `std::vector`'s.
    Subscript {
        container: String,
        index: i64,
        length: u64,
    },
    /// `sized` is the size that a sized `operator delete` was told.
    Release {
        function: String,
        address: u64,
        sized: Option<u64>,
    },
    StackOverflow {
        limit: Option<u64>,
    },
    Unwritten(Use),
    /// `blocks` and `bytes` were allocated at the finding's stack. The indirect ones were lost with them.
    Leak {
        class: LeakClass,
        blocks: u64,
        bytes: u64,
        indirect_blocks: u64,
        indirect_bytes: u64,
        lost: Option<Loss>,
    },
    /// A write that was found afterwards, at the finding's stack: to a fence at `address`, or else to a freed block.
    Damage {
        address: Option<u64>,
        noticed: Noticed,
        /// The last library call that found the fence whole.
        last_whole: Stack,
    },
    /// The operation's check says what the values are.
    Undefined {
        operation: crate::undefined::Operation,
        values: [u128; 3],
    },
    Threads(alloc::boxed::Box<crate::threads::Event>),
    /// A broken rule that its checker has put in words: a contract's, or the language's.
    Rule {
        message: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Use {
    Branch,
    Address,
    Argument,
    /// Memory that a library or system call reads, `offset` bytes into the block.
    Buffer {
        offset: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LeakClass {
    Definite,
    Cycle,
    /// Also counted among the indirect blocks of the leak that holds it.
    Indirect,
    Possible,
    Reachable,
}

/// When damage was found. At exit, the finding's stack is the block's allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Noticed {
    Release,
    Reuse,
    BeforeCall,
    AfterCall,
    Exit,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loss {
    pub how: Dropped,
    pub stack: Stack,
}

/// How the last pointer to a block went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Dropped {
    Overwritten,
    OutOfScope,
    HolderFreed,
    HolderCleared,
    ResultIgnored,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Array {
    pub variable: Variable,
    pub size: u64,
    /// Where it lives if it is a whole variable. `None` for an array member of a struct.
    pub segment: Option<Segment>,
}

/// What the compiler knew of a variable or member. Unknown text is empty, and unknown numbers are zero.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    /// As C spells it: `int[10]`.
    pub type_name: String,
    /// The size of an array's element.
    pub element_size: u64,
    /// The function of a local, or the struct of a member.
    pub parent: String,
    pub file: String,
    pub line: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    pub segment: Segment,
    /// Zero for a variable that lives in registers.
    pub start: u64,
    pub size: u64,
    pub variable: Option<Variable>,
    /// The function that made it: `malloc`, `new[]`, `mmap`, `alloca`. Empty for a declared variable.
    pub allocator: String,
    pub allocated: Stack,
    pub end: Option<End>,
}

/// The allocator of a block that stands for all of a function's locals, since nothing more is known of them.
pub const WHOLE_FRAME: &str = "frame";

/// How a block's life ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum End {
    /// By `free`, `realloc`, `delete`, `munmap` and so on.
    Released {
        function: String,
        stack: Stack,
    },
    ScopeEnded,
    FunctionReturned,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub function: String,
    /// The argument at fault: its position, counted from 1, and its name in the contract, if it has one.
    pub argument: Option<(u32, String)>,
}
