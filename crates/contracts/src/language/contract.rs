//! One function's contract, as a view of position-independent bytes.
//!
//! The bytes are: a header, the result's record, a record for each rule, a byte for each parameter, the pool of
//! expressions and words, and the names (the function's, its library's, then each parameter's) with a NUL after each.
//! A simple contract ends with its steps.

use super::expr::Expr;
use super::rule::{Effect, RECORD_SIZE, Record, Returns, Rule};
use super::steps::{self, STEP_SIZE};
use alloc::vec::Vec;

pub const MAX_PARAMETERS: usize = 16;
/// The name that stands for all of the C library's files, and how theirs begin.
const C_LIBRARY: &[&str] =
    &["libc.so", "libm.so", "libpthread.so", "libdl.so", "librt.so", "libutil.so", "libresolv.so", "libcrypt.so"];
const VERSION: u8 = 1;
const HEADER_SIZE: usize = 14;
const RULES_START: usize = HEADER_SIZE + RECORD_SIZE;

pub(crate) mod flag {
    pub const VARIADIC: u8 = 1;
    pub const FREES: u8 = 2;
    pub const CALLS_BACK: u8 = 4;
    pub const INCOMPLETE: u8 = 8;
    pub const AFTER: u8 = 16;
    pub const NEVER_RETURNS: u8 = 32;
    pub const C_LIBRARY: u8 = 64;

    // These share a parameter's byte with its type.
    pub const TYPE: u8 = 15;
    pub const OPTIONAL: u8 = 16;
    pub const KEPT: u8 = 32;
    pub const UNDESCRIBED: u8 = 64;
}

byte_enum! {
    /// How a parameter or a result is passed. Integers narrower than `int` count as `int`.
    pub enum Type { Void, Int, Unsigned, Long, Size, Pointer, Float, Double, LongDouble }
}

/// What a declaration must agree with to be the function that a contract describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Void,
    Integer,
    Pointer,
    Float,
}

impl Type {
    pub fn shape(self) -> Shape {
        match self {
            Self::Void => Shape::Void,
            Self::Int | Self::Unsigned | Self::Long | Self::Size => Shape::Integer,
            Self::Pointer => Shape::Pointer,
            Self::Float | Self::Double | Self::LongDouble => Shape::Float,
        }
    }

    /// The number that a register holds, whatever is in its unused bits.
    #[inline(always)]
    pub fn value(self, register: u64) -> i128 {
        match self {
            Self::Int => (register as i32).into(),
            Self::Unsigned => (register as u32).into(),
            Self::Long => (register as i64).into(),
            _ => register.into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub ty: Type,
    /// It may be null, and then its rules do not apply.
    pub optional: bool,
    /// The library may use the pointer after the call has returned.
    pub kept: bool,
    /// The contract does not say what the function does through this pointer.
    pub undescribed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Contract<'a> {
    header: &'a [u8; RULES_START],
    bytes: &'a [u8],
}

impl<'a> Contract<'a> {
    /// Views what [`Self::as_bytes`] gave. Bytes after its end are ignored. `None` if another version made it.
    #[inline(always)]
    pub fn from_bytes(bytes: &'a [u8]) -> Option<Self> {
        let header: &[u8; RULES_START] = bytes.first_chunk()?;
        let bytes = bytes.get(..usize::from(u16::from_le_bytes([header[6], header[7]])))?;
        (header[0] == VERSION).then_some(Self { header, bytes })
    }

    pub fn as_bytes(self) -> &'a [u8] {
        self.bytes
    }

    pub fn name(self) -> &'a str {
        self.nth_name(0)
    }

    /// The name that a caller wrote, before the C library's headers chose a standard's or a fortified form.
    pub fn source_name(self) -> &'a str {
        let name = self.name();
        let fortified = || name.strip_prefix("__")?.strip_suffix("_chk");
        ["__isoc99_", "__isoc23_"].iter().find_map(|it| name.strip_prefix(it)).or_else(fortified).unwrap_or(name)
    }

    /// How the file name of the library that defines it begins, such as `libz.so`. Empty if any library may.
    pub fn library(self) -> &'a str {
        self.nth_name(1)
    }

    pub fn is_in_c_library(self) -> bool {
        self.has(flag::C_LIBRARY)
    }

    /// Whether a function of its name in this file is the one that it describes, and not a program's own.
    pub fn belongs_to(self, file_name: &[u8]) -> bool {
        let names = if self.is_in_c_library() { C_LIBRARY } else { &[self.library()] };
        names.iter().any(|name| file_name.starts_with(name.as_bytes()))
    }

    /// Empty if the parameter has no name.
    pub fn parameter_name(self, index: usize) -> &'a str {
        self.nth_name(index.saturating_add(2))
    }

    /// Variadic ones are not counted.
    #[inline(always)]
    pub fn parameter_count(self) -> usize {
        self.header[2].into()
    }

    /// `index` must be less than [`Self::parameter_count`], or be a rule's.
    #[inline(always)]
    pub fn parameter(self, index: usize) -> Parameter {
        let byte = self.bytes.get(self.parameters_start() + index).copied().unwrap_or(0);
        Parameter {
            ty: Type::from_byte(byte & flag::TYPE),
            optional: byte & flag::OPTIONAL != 0,
            kept: byte & flag::KEPT != 0,
            undescribed: byte & flag::UNDESCRIBED != 0,
        }
    }

    pub fn parameters(self) -> impl ExactSizeIterator<Item = Parameter> {
        (0..self.parameter_count()).map(move |index| self.parameter(index))
    }

    #[inline(always)]
    pub fn result_type(self) -> Type {
        Type::from_byte(self.header[4])
    }

    pub fn returns(self) -> Returns<'a> {
        self.header.last_chunk().map_or(Returns::Value, |record| Record::from_bytes(record).returns(self))
    }

    /// In the order in which they are checked: what is read comes before what is written.
    pub fn rules(self) -> impl ExactSizeIterator<Item = Rule<'a>> {
        self.records().iter().map(move |record| Record::from_bytes(record).rule(self))
    }

    /// The condition under which the call has failed.
    #[inline]
    pub fn fails(self) -> Option<Expr<'a>> {
        Expr::new(self, u16::from_le_bytes([self.header[10], self.header[11]]))
    }

    pub fn is_variadic(self) -> bool {
        self.has(flag::VARIADIC)
    }

    /// Whether the call may release memory that the caller can point to.
    pub fn may_free(self) -> bool {
        self.has(flag::FREES | flag::CALLS_BACK)
    }

    pub fn may_call_back(self) -> bool {
        self.has(flag::CALLS_BACK)
    }

    pub fn keeps_a_pointer(self) -> bool {
        self.parameters().any(|parameter| parameter.kept)
    }

    /// Whether the rules name all of the caller's memory that the call writes, kept pointers aside.
    pub fn is_complete(self) -> bool {
        !self.has(flag::INCOMPLETE)
    }

    /// Whether [`crate::after`] has anything to do besides [`crate::Program::call_failed`].
    pub fn has_after(self) -> bool {
        self.has(flag::AFTER)
    }

    /// The same, for an engine that keeps no record of written bytes or of descriptors.
    pub fn checks_after(self) -> bool {
        let is_handle = |kind: &str| kind != "descriptor";
        matches!(self.returns(), Returns::Opens { kind } if is_handle(kind))
            || self.rules().any(|rule| match rule.effect {
                Effect::Opens { kind } => is_handle(kind),
                effect => matches!(effect, Effect::Wrote { .. } | Effect::Parses { list: None, .. }),
            })
    }

    /// Whether a call can break the contract, or gets something that it must release.
    pub fn checks_anything(self) -> bool {
        self.rules().any(|rule| !matches!(rule.effect, Effect::Ensures(_)))
            || matches!(self.returns(), Returns::Allocates { .. } | Returns::Opens { .. })
    }

    pub fn never_returns(self) -> bool {
        self.has(flag::NEVER_RETURNS)
    }

    #[inline(always)]
    pub(crate) fn records(self) -> &'a [[u8; RECORD_SIZE]] {
        self.bytes.get(RULES_START..self.parameters_start()).unwrap_or_default().as_chunks().0
    }

    #[inline(always)]
    pub(crate) fn steps(self) -> Option<&'a [[u8; STEP_SIZE]]> {
        let start = Some(u16::from_le_bytes([self.header[12], self.header[13]])).filter(|&start| start != 0)?;
        Some(self.bytes.get(start.into()..)?.as_chunks().0)
    }

    #[inline]
    pub(crate) fn pool(self, offset: usize) -> &'a [u8] {
        self.bytes.get(self.parameters_start() + usize::from(self.header[5]) + offset..).unwrap_or_default()
    }

    pub(crate) fn name_bytes(self) -> &'a [u8] {
        self.names().next().unwrap_or_default()
    }

    #[inline(always)]
    fn has(self, flags: u8) -> bool {
        self.header[1] & flags != 0
    }

    #[inline(always)]
    fn parameters_start(self) -> usize {
        RULES_START + usize::from(self.header[3]) * RECORD_SIZE
    }

    fn names(self) -> impl Iterator<Item = &'a [u8]> {
        let start = usize::from(u16::from_le_bytes([self.header[8], self.header[9]]));
        self.bytes.get(start..).unwrap_or_default().split(|&byte| byte == 0)
    }

    fn nth_name(self, index: usize) -> &'a str {
        let count = 2 + usize::from(self.header[5]);
        self.names().take(count).nth(index).and_then(|name| str::from_utf8(name).ok()).unwrap_or_default()
    }
}

/// A contract while it is being parsed. The parser's limits keep every count within its field.
#[derive(Default)]
pub(crate) struct Draft<'a> {
    pub flags: u8,
    pub result_type: Type,
    pub result: Record,
    pub fails: u16,
    pub records: Vec<Record>,
    pub parameters: Vec<u8>,
    /// The last of `parameters` is the first variadic argument.
    pub describes_rest: bool,
    pub parameter_names: Vec<&'a str>,
    pub pool: Vec<u8>,
}

impl Draft<'_> {
    pub fn to_bytes(&self, name: &str, library: &str) -> Vec<u8> {
        let (described, rules) = (self.parameters.len() as u8, self.records.len() as u8);
        let fixed = described - u8::from(self.describes_rest);
        let flags = self.flags | if library == C_LIBRARY[0] { flag::C_LIBRARY } else { 0 };
        let mut bytes = Vec::from([VERSION, flags, fixed, rules, self.result_type as u8, described, 0, 0, 0, 0]);
        bytes.extend(self.fails.to_le_bytes().into_iter().chain([0; 2]));
        bytes.extend([&self.result].into_iter().chain(&self.records).flat_map(|record| record.to_bytes()));
        bytes.extend(self.parameters.iter().chain(&self.pool));
        let names_start = bytes.len() as u16;
        bytes.extend(
            [&name, &library].into_iter().chain(&self.parameter_names).flat_map(|name| name.bytes().chain([0])),
        );
        let set = |bytes: &mut [u8], at: usize, value: u16| bytes[at..at + 2].copy_from_slice(&value.to_le_bytes());
        let names_end = bytes.len() as u16;
        set(&mut bytes, 6, names_end);
        set(&mut bytes, 8, names_start);
        if let Some(steps) = Contract::from_bytes(&bytes).and_then(steps::compile) {
            set(&mut bytes, 6, names_end + steps.len() as u16);
            set(&mut bytes, 12, names_end);
            bytes.extend(steps);
        }
        bytes
    }
}
