//! A contract's rules: their structured form, and the fixed-size records that store them.

use super::contract::Contract;
use super::expr::Expr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule<'a> {
    /// The argument that the rule is about, and that is blamed if it is broken. It may be the first variadic
    /// one, and then there is a `condition`.
    pub parameter: usize,
    /// The address that the effect applies to, if not the argument itself. A null one needs nothing.
    pub at: Option<Expr<'a>>,
    /// The rule applies only if this is not zero.
    pub condition: Option<Expr<'a>>,
    pub effect: Effect<'a>,
}

/// Sizes are in bytes, and a size of zero or less needs nothing. Limits count characters of `unit` bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect<'a> {
    /// The bytes must be readable and written.
    Reads {
        size: Expr<'a>,
    },
    /// The bytes must be readable. Some, such as padding, may be unwritten.
    Peeks {
        size: Expr<'a>,
    },
    /// There must be room for `size` bytes before the call.
    Writes {
        size: Expr<'a>,
        fill: Fill<'a>,
    },
    /// A call that did not fail has filled these bytes. Their room can be checked only after it.
    Wrote {
        size: Expr<'a>,
    },
    /// The bytes must be readable. They go to parameter `to`, written or not.
    Copies {
        size: Expr<'a>,
        to: usize,
    },
    /// Reads characters up to and including the first that `until` names, and at most `limit` of them.
    Scans {
        unit: u8,
        limit: Option<Expr<'a>>,
        until: Until<'a>,
    },
    /// Reads this argument and `other` up to their first difference. Unless `terminated`, both need room for `limit`.
    Compares {
        other: usize,
        unit: u8,
        limit: Option<Expr<'a>>,
        terminated: bool,
        ignores_case: bool,
    },
    /// An array of strings that ends with a null pointer.
    Strings,
    /// An array of `count` `struct iovec`s, whose buffers are read.
    ReadsVector {
        count: Expr<'a>,
    },
    /// The same, with buffers that are written: `filled` bytes in all, or else all of them.
    WritesVector {
        count: Expr<'a>,
        filled: Option<Expr<'a>>,
    },
    /// A `printf` format, for the variadic arguments or for the `va_list` in parameter `list`.
    Prints {
        unit: u8,
        list: Option<usize>,
    },
    /// A `scanf` format, likewise.
    Parses {
        unit: u8,
        list: Option<usize>,
    },
    /// What the other rules reach through this argument and through `other` must not overlap.
    Disjoint {
        other: usize,
    },
    NonNull,
    /// A handle that has not been closed.
    Open {
        kind: &'a str,
    },
    /// Closes a handle of this kind. A `descriptor` is an integer, and every other kind is a pointer.
    Closes {
        kind: &'a str,
    },
    /// A call that did not fail has stored a new handle here.
    Opens {
        kind: &'a str,
    },
    /// Releases a block that came from the allocator `family`.
    Frees {
        family: &'a str,
    },
    /// Must hold before the call.
    Requires(Expr<'a>),
    /// Holds after the call. Only the prover uses it.
    Ensures(Expr<'a>),
}

/// Which of the bytes that a call has room for it writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill<'a> {
    /// All of them, whatever the result.
    All,
    /// It may read and write any of them. Run-time checks take them all as written.
    Any,
    /// Those that a [`Effect::Copies`] rule brings.
    Copied,
    /// This many, unless the call failed.
    Bytes(Expr<'a>),
    /// A string with its terminator, unless the call failed.
    String { unit: u8 },
}

/// The character at which a scan stops. All but `Character` stop at a terminator too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until<'a> {
    Terminator,
    TerminatorOr(Expr<'a>),
    Character(Expr<'a>),
    /// One that is in the string at this address.
    AnyOf(Expr<'a>),
    NoneOf(Expr<'a>),
    /// The last of the first occurrence of the string at this address.
    Match(Expr<'a>),
    /// The first that cannot continue a number in this base.
    NumberEnd(Expr<'a>),
}

/// What is known of the result. A pointer may be null only if [`Contract::fails`] or the variant says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns<'a> {
    /// Nothing is known, and a pointer may be null.
    Value,
    /// That argument.
    Parameter(usize),
    /// Null, or a pointer into what the rules reach through that argument, or just past it.
    Inside(usize),
    /// Null, or a string that the library owns.
    String,
    /// A filled object of `size` bytes that the library owns.
    Owned { size: Expr<'a> },
    /// A new block of `size` bytes, which `family`'s function releases.
    Allocates { family: &'a str, size: Expr<'a>, filled: bool, zeroed: bool },
    /// A new handle.
    Opens { kind: &'a str },
}

byte_enum! {
    /// Listed in the order of checking: a rule's sizes may rest on what the earlier ones found to be readable.
    #[derive(PartialOrd, Ord)]
    pub(crate) enum Verb {
        NonNull, Open, Closes, Frees, Scans, Compares, Strings, Reads, Peeks, ReadsVector, Prints, Parses, Requires,
        Copies, Writes, WritesVector, Disjoint, Wrote, Opens, Ensures,
    }
}

byte_enum! {
    pub(crate) enum FillTag { All, Any, Copied, Bytes, String }
}

byte_enum! {
    pub(crate) enum UntilTag { Terminator, TerminatorOr, Character, AnyOf, NoneOf, Match, NumberEnd }
}

byte_enum! {
    pub(crate) enum ReturnsTag { Value, Parameter, Inside, String, Allocates, AllocatesFilled, AllocatesZeroed, Opens, Owned }
}

pub(crate) const TERMINATED: u8 = 1;
pub(crate) const IGNORES_CASE: u8 = 2;
pub(crate) const HAS_LIST: u8 = 1;
pub(crate) const RECORD_SIZE: usize = 13;

/// A stored rule. What `mode`, `first` and `second` mean depends on the verb: see [`Record::rule`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Record {
    pub verb: Verb,
    pub parameter: u8,
    pub other: u8,
    pub unit: u8,
    pub mode: u8,
    pub first: u16,
    pub second: u16,
    pub at: u16,
    pub condition: u16,
}

impl Record {
    pub fn to_bytes(self) -> [u8; RECORD_SIZE] {
        let [[a, b], [c, d], [e, f], [g, h]] = [self.first, self.second, self.at, self.condition].map(u16::to_le_bytes);
        [self.verb as u8, self.parameter, self.other, self.unit, self.mode, a, b, c, d, e, f, g, h]
    }

    #[inline(always)]
    pub fn from_bytes(bytes: &[u8; RECORD_SIZE]) -> Self {
        let code = |index: usize| u16::from_le_bytes([bytes[index], bytes[index + 1]]);
        Self {
            verb: Verb::from_byte(bytes[0]),
            parameter: bytes[1],
            other: bytes[2],
            unit: bytes[3],
            mode: bytes[4],
            first: code(5),
            second: code(7),
            at: code(9),
            condition: code(11),
        }
    }

    #[inline(always)]
    pub fn rule(self, contract: Contract<'_>) -> Rule<'_> {
        let (at, condition) = (Expr::new(contract, self.at), Expr::new(contract, self.condition));
        Rule { parameter: self.parameter.into(), at, condition, effect: self.effect(contract) }
    }

    #[inline(always)]
    pub fn effect(self, contract: Contract<'_>) -> Effect<'_> {
        let Self { unit, mode, .. } = self;
        let (first, second) = (Expr::required(contract, self.first), Expr::required(contract, self.second));
        let (other, limit) = (usize::from(self.other), Expr::new(contract, self.first));
        let list = (mode & HAS_LIST != 0).then_some(other);
        match self.verb {
            Verb::NonNull => Effect::NonNull,
            Verb::Open => Effect::Open { kind: self.word(contract) },
            Verb::Closes => Effect::Closes { kind: self.word(contract) },
            Verb::Opens => Effect::Opens { kind: self.word(contract) },
            Verb::Frees => Effect::Frees { family: self.word(contract) },
            Verb::Scans => {
                let until = match UntilTag::from_byte(mode) {
                    UntilTag::Terminator => Until::Terminator,
                    UntilTag::TerminatorOr => Until::TerminatorOr(second),
                    UntilTag::Character => Until::Character(second),
                    UntilTag::AnyOf => Until::AnyOf(second),
                    UntilTag::NoneOf => Until::NoneOf(second),
                    UntilTag::Match => Until::Match(second),
                    UntilTag::NumberEnd => Until::NumberEnd(second),
                };
                Effect::Scans { unit, limit, until }
            }
            Verb::Compares => {
                let (terminated, ignores_case) = (mode & TERMINATED != 0, mode & IGNORES_CASE != 0);
                Effect::Compares { other, unit, limit, terminated, ignores_case }
            }
            Verb::Strings => Effect::Strings,
            Verb::Reads => Effect::Reads { size: first },
            Verb::Peeks => Effect::Peeks { size: first },
            Verb::ReadsVector => Effect::ReadsVector { count: first },
            Verb::Prints => Effect::Prints { unit, list },
            Verb::Parses => Effect::Parses { unit, list },
            Verb::Requires => Effect::Requires(first),
            Verb::Copies => Effect::Copies { size: first, to: other },
            Verb::Writes => {
                let fill = match FillTag::from_byte(mode) {
                    FillTag::All => Fill::All,
                    FillTag::Any => Fill::Any,
                    FillTag::Copied => Fill::Copied,
                    FillTag::Bytes => Fill::Bytes(second),
                    FillTag::String => Fill::String { unit },
                };
                Effect::Writes { size: first, fill }
            }
            Verb::WritesVector => Effect::WritesVector { count: first, filled: Expr::new(contract, self.second) },
            Verb::Disjoint => Effect::Disjoint { other },
            Verb::Wrote => Effect::Wrote { size: first },
            Verb::Ensures => Effect::Ensures(first),
        }
    }

    pub fn returns(self, contract: Contract<'_>) -> Returns<'_> {
        let allocates = |filled, zeroed| {
            let size = Expr::required(contract, self.first);
            Returns::Allocates { family: self.word(contract), size, filled, zeroed }
        };
        match ReturnsTag::from_byte(self.mode) {
            ReturnsTag::Value => Returns::Value,
            ReturnsTag::Parameter => Returns::Parameter(self.parameter.into()),
            ReturnsTag::Inside => Returns::Inside(self.parameter.into()),
            ReturnsTag::String => Returns::String,
            ReturnsTag::Owned => Returns::Owned { size: Expr::required(contract, self.first) },
            ReturnsTag::Allocates => allocates(false, false),
            ReturnsTag::AllocatesFilled => allocates(true, false),
            ReturnsTag::AllocatesZeroed => allocates(true, true),
            ReturnsTag::Opens => Returns::Opens { kind: self.word(contract) },
        }
    }

    /// A word is kept in the pool: `second` is its place and `other` its length.
    #[inline]
    fn word(self, contract: Contract<'_>) -> &str {
        let bytes = contract.pool(self.second.into()).get(..self.other.into()).unwrap_or_default();
        str::from_utf8(bytes).unwrap_or_default()
    }
}
