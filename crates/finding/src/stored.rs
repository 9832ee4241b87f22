//! A finding with symbols and prose: one line of a JSON Lines file, and all that a renderer needs.
//!
//! Users keep these files, so a field is never renamed or given a new meaning, every field but `kind` has a default,
//! and unknown fields are skipped. Unknown text is empty and unknown lines are zero, and neither is written.

use crate::raw::{Access, Dropped, LeakClass, Use};
use crate::{Blame, Kind, Segment};
use alloc::{string::String, vec::Vec};
use core::fmt;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    /// From the prover only: whether the error happens on every run that gets there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub certain: Option<bool>,
    /// A headline that stands alone. Names from the program are in backticks.
    #[serde(default)]
    pub message: String,
    /// Innermost first. For a leak, where the block was allocated.
    #[serde(default)]
    pub stack: Vec<Frame>,
    /// Where the last pointer to a leaked block went.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lost: Vec<Frame>,
    /// The block that the pointer belongs to, or that an unwritten value came from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub block: Option<Block>,
    /// Another live block, in which the access lands.
    #[serde(default, skip_serializing_if = "is_default")]
    pub landing: Option<Block>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub blame: Option<Blame>,
    /// The library or system call, or the releasing function, that the innermost frame was making.
    #[serde(default, skip_serializing_if = "is_default")]
    pub call: Option<Call>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub access: Option<Access>,
    /// The bytes accessed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub size: Option<u64>,
    /// The address accessed or released.
    #[serde(default, skip_serializing_if = "is_default")]
    pub address: Option<Address>,
    /// What an unwritten value was used for.
    #[serde(default, rename = "use", skip_serializing_if = "is_default")]
    pub usage: Option<Use>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub leak: Option<Leak>,
    /// Which check of undefined behaviour it failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub check: String,
    /// The words under the guilty expression.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: String,
    /// Other places that explain it, such as the steps of a path.
    #[serde(default, skip_serializing_if = "is_default")]
    pub related: Vec<Related>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub help: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pid: u32,
    /// How many findings `memtether report` merged into this one. Zero if it has not been through there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub occurrences: u64,
}

impl Finding {
    /// A finding with nothing else known. Fill in more with `Finding { label, ..Finding::new(…) }`.
    pub fn new(kind: Kind, message: impl Into<String>, stack: Vec<Frame>) -> Self {
        Self {
            kind,
            certain: None,
            message: message.into(),
            stack,
            lost: Vec::new(),
            block: None,
            landing: None,
            blame: None,
            call: None,
            access: None,
            size: None,
            address: None,
            usage: None,
            leak: None,
            check: String::new(),
            label: String::new(),
            related: Vec::new(),
            notes: Vec::new(),
            help: String::new(),
            pid: 0,
            occurrences: 0,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    /// Demangled, without parameters.
    #[serde(skip_serializing_if = "is_default")]
    pub function: String,
    #[serde(skip_serializing_if = "is_default")]
    pub file: String,
    #[serde(skip_serializing_if = "is_default")]
    pub line: u32,
    /// In bytes, from 1.
    #[serde(skip_serializing_if = "is_default")]
    pub column: u32,
    /// The text of that line, kept for the frames that a report quotes.
    #[serde(skip_serializing_if = "is_default")]
    pub source: String,
    /// The mangled name, where it differs from `function`.
    #[serde(skip_serializing_if = "is_default")]
    pub symbol: String,
    /// The executable or shared library.
    #[serde(skip_serializing_if = "is_default")]
    pub module: String,
    /// As the module's ELF file numbers it. Absolute if there is no module.
    #[serde(skip_serializing_if = "is_default")]
    pub address: Option<Address>,
    /// The function was inlined into the next frame's.
    #[serde(skip_serializing_if = "is_default")]
    pub inlined: bool,
}

impl Frame {
    pub fn at(function: impl Into<String>, file: impl Into<String>, line: u32, column: u32) -> Self {
        Self { function: function.into(), file: file.into(), line, column, ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Block {
    /// `None` for an array member of a struct that may live anywhere.
    #[serde(skip_serializing_if = "is_default")]
    pub segment: Option<Segment>,
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// As C spells it: `int[10]`.
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub type_name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub size: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub address: Option<Address>,
    /// The function of a local, or the struct of a member.
    #[serde(skip_serializing_if = "is_default")]
    pub parent: String,
    #[serde(skip_serializing_if = "is_default")]
    pub declared: Option<Frame>,
    /// The function that made it: `malloc`, `new[]`, `mmap`, `alloca`.
    #[serde(skip_serializing_if = "is_default")]
    pub allocator: String,
    pub allocated: Vec<Frame>,
    /// The function that ended its life: `free`, `realloc`, `munmap`.
    #[serde(skip_serializing_if = "is_default")]
    pub releaser: String,
    pub freed: Vec<Frame>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    pub function: String,
    /// The position of the argument at fault, from 1.
    #[serde(skip_serializing_if = "is_default")]
    pub argument: u32,
    /// That argument's name in the contract.
    #[serde(skip_serializing_if = "is_default")]
    pub parameter: String,
}

/// `blocks` and `bytes` were allocated at the finding's stack. The indirect ones were lost with them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leak {
    pub class: LeakClass,
    pub blocks: u64,
    pub bytes: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub indirect_blocks: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub indirect_bytes: u64,
    /// What happened at `lost`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub how: Option<Dropped>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Related {
    pub message: String,
    pub stack: Vec<Frame>,
}

/// Written as `"0x1f40"`, since many JSON readers round large numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address(pub u64);

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:#x}", self.0)
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let value = text.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
        value
            .map(Self)
            .ok_or_else(|| de::Error::invalid_value(de::Unexpected::Str(&text), &"an address such as 0x1f40"))
    }
}
