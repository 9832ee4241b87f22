//! Integer expressions over a call's arguments and result. They are exact: nothing wraps around.
//!
//! An expression is a 16-bit code: zero for none, a parameter, a small constant, or the place of a node in the pool.

use super::contract::Contract;
use core::fmt;

pub(crate) const PARAMETER: u16 = 1 << 14;
pub(crate) const CONSTANT: u16 = 2 << 14;
pub(crate) const POOLED: u16 = 3 << 14;
pub(crate) const PAYLOAD: u16 = PARAMETER - 1;

byte_enum! {
    /// The first byte of a node. A constant's eight bytes follow, or else a detail byte and two codes.
    pub(crate) enum Tag { Constant, Result, Printed, Load, Length, Binary }
}

byte_enum! {
    /// Comparisons, `And` and `Or` give 0 or 1. `And` and `Or` skip their right side as C's do.
    pub enum Operator {
        Add, Subtract, Multiply, Divide, Remainder, BitAnd, BitOr, ShiftLeft, ShiftRight, Min, Max,
        Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual, And, Or,
    }
}

/// The infix operators, loosest first. Unlike C's, `&` and `|` bind tighter than comparisons.
pub(crate) const INFIX: [&[(&str, Operator)]; 8] = {
    use Operator::*;
    [
        &[("or", Or)],
        &[("and", And)],
        &[("==", Equal), ("!=", NotEqual), ("<", Less), ("<=", LessOrEqual), (">", Greater), (">=", GreaterOrEqual)],
        &[("|", BitOr)],
        &[("&", BitAnd)],
        &[("<<", ShiftLeft), (">>", ShiftRight)],
        &[("+", Add), ("-", Subtract)],
        &[("*", Multiply), ("/", Divide), ("%", Remainder)],
    ]
};

/// The bit of a load's detail byte that says it is signed. The rest is its width.
pub(crate) const SIGNED: u8 = 16;

impl Operator {
    /// `None` for a division by zero or a shift out of range.
    #[inline(always)]
    pub fn apply(self, left: i128, right: i128) -> Option<i128> {
        let shift = || u32::try_from(right).ok().filter(|&bits| bits < 64);
        Some(match self {
            Self::Add => left.saturating_add(right),
            Self::Subtract => left.saturating_sub(right),
            Self::Multiply => left.saturating_mul(right),
            Self::Divide => left.checked_div(right)?,
            Self::Remainder => left.checked_rem(right)?,
            Self::BitAnd => left & right,
            Self::BitOr => left | right,
            Self::ShiftLeft => left.saturating_mul(1 << shift()?),
            Self::ShiftRight => left >> shift()?,
            Self::Min => left.min(right),
            Self::Max => left.max(right),
            Self::Equal => (left == right).into(),
            Self::NotEqual => (left != right).into(),
            Self::Less => (left < right).into(),
            Self::LessOrEqual => (left <= right).into(),
            Self::Greater => (left > right).into(),
            Self::GreaterOrEqual => (left >= right).into(),
            Self::And => (left != 0 && right != 0).into(),
            Self::Or => (left != 0 || right != 0).into(),
        })
    }
}

/// A node as the pool has it.
pub(crate) struct Stored {
    pub tag: Tag,
    pub detail: u8,
    pub left: u16,
    pub right: u16,
}

impl Stored {
    #[inline(always)]
    pub fn at(pool: &[u8], offset: usize) -> Option<Self> {
        let &[tag, detail, a, b, c, d] = pool.get(offset..)?.first_chunk()?;
        Some(Self {
            tag: Tag::from_byte(tag),
            detail,
            left: u16::from_le_bytes([a, b]),
            right: u16::from_le_bytes([c, d]),
        })
    }

    #[inline(always)]
    pub fn constant_at(pool: &[u8], offset: usize) -> Option<i64> {
        Some(i64::from_le_bytes(*pool.get(offset + 1..)?.first_chunk()?))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Expr<'a> {
    contract: Contract<'a>,
    pub(crate) code: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node<'a> {
    Constant(i64),
    /// The argument's value, as its parameter's type reads it.
    Parameter(usize),
    Result,
    /// The least number of characters that the call's format prints: exact but for floating point and the locale.
    Printed,
    /// The integer of `width` bytes in memory.
    Load {
        address: Expr<'a>,
        width: u8,
        signed: bool,
    },
    /// The number of `unit`-byte characters before a string's terminator, at most `limit`.
    Length {
        string: Expr<'a>,
        unit: u8,
        limit: Option<Expr<'a>>,
    },
    Binary(Operator, Expr<'a>, Expr<'a>),
}

impl<'a> Expr<'a> {
    #[inline(always)]
    pub(crate) fn new(contract: Contract<'a>, code: u16) -> Option<Self> {
        (code != 0).then_some(Self { contract, code })
    }

    /// For a place where the parser always puts an expression.
    #[inline(always)]
    pub(crate) fn required(contract: Contract<'a>, code: u16) -> Self {
        Self { contract, code }
    }

    #[inline(always)]
    pub fn node(self) -> Node<'a> {
        self.leaf().or_else(|| self.pooled((self.code & PAYLOAD).into())).unwrap_or(Node::Constant(0))
    }

    /// The node, if the code alone holds it.
    #[inline(always)]
    pub(crate) fn leaf(self) -> Option<Node<'a>> {
        let payload = self.code & PAYLOAD;
        match self.code & !PAYLOAD {
            PARAMETER => Some(Node::Parameter(payload.into())),
            POOLED => None,
            _ => Some(Node::Constant(payload.into())),
        }
    }

    #[inline(always)]
    fn pooled(self, offset: usize) -> Option<Node<'a>> {
        let Stored { tag, detail, left, right } = Stored::at(self.contract.pool(0), offset)?;
        let left = Self::required(self.contract, left);
        Some(match tag {
            Tag::Constant => Node::Constant(Stored::constant_at(self.contract.pool(0), offset)?),
            Tag::Result => Node::Result,
            Tag::Printed => Node::Printed,
            Tag::Load => Node::Load { address: left, width: detail & !SIGNED, signed: detail & SIGNED != 0 },
            Tag::Length => Node::Length { string: left, unit: detail, limit: Self::new(self.contract, right) },
            Tag::Binary => Node::Binary(Operator::from_byte(detail), left, Self::required(self.contract, right)),
        })
    }

    /// Writes it, in parentheses if it binds less tightly than the level `context` of [`INFIX`].
    fn write(self, out: &mut fmt::Formatter, context: usize) -> fmt::Result {
        match self.node() {
            Node::Constant(value) => write!(out, "{value}"),
            Node::Parameter(index) => out.write_str(self.contract.parameter_name(index)),
            Node::Result => out.write_str("result"),
            Node::Printed => out.write_str("printed"),
            Node::Load { address, width, signed } => {
                write!(out, "{}{}({address})", if signed { 'i' } else { 'u' }, width * 8)
            }
            Node::Length { string, unit, limit } => {
                let family = if unit == 1 { "str" } else { "wcs" };
                match limit {
                    Some(limit) => write!(out, "{family}nlen({string}, {limit})"),
                    None => write!(out, "{family}len({string})"),
                }
            }
            Node::Binary(operator, left, right) => {
                let infix = INFIX.iter().enumerate().find_map(|(level, operators)| {
                    operators.iter().find(|entry| entry.1 == operator).map(|entry| (level, entry.0))
                });
                let Some((level, spelling)) = infix else {
                    return write!(out, "{}({left}, {right})", if operator == Operator::Min { "min" } else { "max" });
                };
                let (open, close) = if level < context { ("(", ")") } else { ("", "") };
                out.write_str(open)?;
                left.write(out, level)?;
                write!(out, " {spelling} ")?;
                right.write(out, level + 1)?;
                out.write_str(close)
            }
        }
    }
}

impl fmt::Display for Expr<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.write(out, 0)
    }
}

impl fmt::Debug for Expr<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "`{self}`")
    }
}
