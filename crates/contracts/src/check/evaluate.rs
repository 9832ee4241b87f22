//! Works out a contract's expressions for one call. `None` means that a fact is missing, such as unreadable memory.

use super::memory::{self, Search};
use super::{Call, Pointer, Program, bit};
use crate::language::contract::MAX_PARAMETERS;
use crate::language::expr::{Expr, Node, Operator, PAYLOAD, Stored, Tag};

const UNKNOWN: i128 = i128::MIN;

pub fn reads_memory(expr: Expr) -> bool {
    match expr.node() {
        Node::Load { .. } | Node::Length { .. } | Node::Printed => true,
        Node::Binary(_, left, right) => reads_memory(left) || reads_memory(right),
        Node::Constant(_) | Node::Parameter(_) | Node::Result => false,
    }
}

impl<P: Program> Call<'_, P> {
    #[inline(always)]
    pub(super) fn evaluate(&mut self, expr: Expr) -> Option<i128> {
        self.value_of(expr.code)
    }

    /// Recursion is on bare codes, and answers in registers, which makes it several times quicker.
    #[inline(always)]
    fn value_of(&mut self, code: u16) -> Option<i128> {
        match Expr::required(self.contract, code).leaf() {
            Some(Node::Constant(value)) => Some(value.into()),
            Some(Node::Parameter(index)) => Some(self.parameter_type(index).value(self.argument(index).value)),
            _ => match Tag::from_byte(*self.pool.get(usize::from(code & PAYLOAD))?) {
                Tag::Constant => Stored::constant_at(self.pool, (code & PAYLOAD).into()).map(i128::from),
                Tag::Result => Some(self.result),
                Tag::Printed => Some(self.printed.into()),
                Tag::Load | Tag::Length => self.value_in_memory(code),
                Tag::Binary => Some(self.binary_or_unknown(code)).filter(|&value| value != UNKNOWN),
            },
        }
    }

    /// A negative size is zero.
    #[inline(always)]
    pub(super) fn size(&mut self, expr: Expr) -> Option<u64> {
        Some(self.evaluate(expr)?.clamp(0, u64::MAX.into()) as u64)
    }

    /// A limit in characters, as bytes.
    #[inline(always)]
    pub(super) fn limit(&mut self, limit: Option<Expr>, unit: u64) -> Option<u64> {
        limit.map_or(Some(u64::MAX), |limit| Some(self.size(limit)?.saturating_mul(unit)))
    }

    /// An offset from an argument keeps that argument's owner. There is none from a null or faulty argument.
    pub(super) fn address(&mut self, expr: Expr) -> Option<Pointer> {
        match expr.node() {
            Node::Parameter(index) => (self.faulty & bit(index) == 0).then(|| self.argument(index)),
            Node::Binary(Operator::Add, base, offset) => {
                let base = self.address(base).filter(|base| base.value != 0)?;
                Some(Pointer { value: base.value.wrapping_add(self.evaluate(offset)? as u64), ..base })
            }
            _ => Some(Pointer::unowned(self.evaluate(expr)? as u64)),
        }
    }

    #[inline(never)]
    fn binary_or_unknown(&mut self, code: u16) -> i128 {
        let value =
            Stored::at(self.pool, (code & PAYLOAD).into()).and_then(|Stored { detail, left, right, .. }| {
                match (Operator::from_byte(detail), self.value_of(left)?) {
                    (Operator::And, 0) => Some(0),
                    (Operator::Or, left) if left != 0 => Some(1),
                    (operator, left) => operator.apply(left, self.value_of(right)?),
                }
            });
        value.unwrap_or(UNKNOWN)
    }

    #[inline(never)]
    fn value_in_memory(&mut self, code: u16) -> Option<i128> {
        match Expr::required(self.contract, code).node() {
            Node::Load { address, width, signed } => {
                let address = self.address(address).filter(|address| address.value != 0)?;
                let value = memory::integer(self.program, address.value, width.into())?;
                let unused = 64 - 8 * u32::from(width.clamp(1, 8));
                Some(if signed { ((value << unused) as i64 >> unused).into() } else { value.into() })
            }
            Node::Length { string, unit, limit } => {
                let unit = u64::from(unit);
                let limit = self.limit(limit, unit)?;
                Some((self.length(string, unit, limit)? >> unit.trailing_zeros()).into())
            }
            _ => None,
        }
    }

    fn length(&mut self, string: Expr, unit: u64, limit: u64) -> Option<u64> {
        if let Some(Node::Parameter(index)) = string.leaf()
            && self.measured & 1 << index != 0
        {
            return Some(self.extents[index % MAX_PARAMETERS].saturating_sub(unit).min(limit));
        }
        let string = self.address(string).filter(|string| string.value != 0 || limit == 0)?;
        match memory::find(self.program, string.value, limit, unit, [0; 2]) {
            Search::Found(offset) => Some(offset),
            Search::Exhausted => Some(limit),
            Search::Unreadable(_) => None,
        }
    }
}
