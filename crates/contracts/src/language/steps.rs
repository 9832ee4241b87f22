//! The rules of a simple contract, decoded when it is compiled, so that a right call costs a few instructions for each.

use super::contract::{Contract, Type};
use super::expr::{Expr, Node, Operator};
use super::rule::{Effect, Fill, Rule, Until};
use alloc::vec::Vec;

pub(crate) const STEP_SIZE: usize = 8;

byte_enum! {
    /// What a step needs of its argument. Its size is the product of its two operands, unless it says otherwise.
    pub(crate) enum Action {
        Room,
        Read,
        Fill,
        /// Up to the terminator or to the character in the second operand. The first is the limit.
        String,
        /// The same, but a terminator does not stop it.
        Search,
        /// The first operand is the limit, and `other` the second string.
        CompareStrings,
        CompareBytes,
        /// Room for the string that the step before has read, which is `other`, and apart from it.
        CopyString,
    }
}

/// A constant below `WORD`, or else that plus the number of an argument, or `INT` plus it.
pub(crate) mod operand {
    pub const WORD: u16 = 0x4000;
    pub const INT: u16 = 0x8000;
    pub const UNLIMITED: u16 = 0xc000;
}

#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub action: Action,
    pub parameter: u8,
    pub other: u8,
    pub is_optional: bool,
    pub operands: [u16; 2],
}

impl Step {
    #[inline(always)]
    pub fn from_bytes(&[action, parameter, other, optional, a, b, c, d]: &[u8; STEP_SIZE]) -> Self {
        let operands = [[a, b], [c, d]].map(u16::from_le_bytes);
        Self { action: Action::from_byte(action), parameter, other, is_optional: optional != 0, operands }
    }

    fn to_bytes(self) -> [u8; STEP_SIZE] {
        let [[a, b], [c, d]] = self.operands.map(u16::to_le_bytes);
        [self.action as u8, self.parameter, self.other, self.is_optional.into(), a, b, c, d]
    }
}

/// `None` unless every rule that is checked before a call has a step.
pub(crate) fn compile(contract: Contract) -> Option<Vec<u8>> {
    let is_before = |it: &Rule| !matches!(it.effect, Effect::Wrote { .. } | Effect::Opens { .. } | Effect::Ensures(_));
    let mut steps: Vec<Step> = Vec::new();
    for rule in contract.rules().filter(is_before) {
        let last = steps.last().copied();
        match rule.effect {
            _ if rule.at.is_some() || rule.condition.is_some() => return None,
            Effect::Disjoint { other } => {
                let pair = [rule.parameter as u8, other as u8];
                last.filter(|last| last.action == Action::CopyString && [last.parameter, last.other] == pair)?;
            }
            _ => steps.push(step(contract, rule, last)?),
        }
    }
    Some(steps.into_iter().flat_map(Step::to_bytes).collect())
}

fn step(contract: Contract, rule: Rule, last: Option<Step>) -> Option<Step> {
    let operand = |expr: Expr| match expr.node() {
        Node::Constant(value) => u16::try_from(value).ok().filter(|&value| value < operand::WORD),
        Node::Parameter(index) if contract.parameter(index).ty == Type::Size => Some(operand::WORD + index as u16),
        Node::Parameter(index) if contract.parameter(index).ty == Type::Int => Some(operand::INT + index as u16),
        _ => None,
    };
    let size = |expr: Expr| match expr.node() {
        Node::Binary(Operator::Multiply, left, right) => Some([operand(left)?, operand(right)?]),
        _ => Some([operand(expr)?, 1]),
    };
    let limit = |limit: Option<Expr>| limit.map_or(Some(operand::UNLIMITED), operand);
    let whole_string = last.filter(|last| last.action == Action::String && last.operands == [operand::UNLIMITED, 0]);
    let is_its_size = |expr: Expr| {
        let Node::Binary(Operator::Add, length, one) = expr.node() else { return false };
        let Node::Length { string, unit: 1, limit: None } = length.node() else { return false };
        let is_that_string = |step: Step| !step.is_optional && string.node() == Node::Parameter(step.parameter.into());
        one.node() == Node::Constant(1) && whole_string.is_some_and(is_that_string)
    };
    let (action, operands, other) = match rule.effect {
        Effect::Open { .. } => (Action::Room, [1, 1], 0),
        Effect::Reads { size: bytes } => (Action::Read, size(bytes)?, 0),
        Effect::Writes { size, fill: Fill::All } if is_its_size(size) => (Action::CopyString, [0; 2], last?.parameter),
        Effect::Writes { size: bytes, fill: Fill::All | Fill::Any } => (Action::Fill, size(bytes)?, 0),
        Effect::Peeks { size: bytes } | Effect::Writes { size: bytes, .. } => (Action::Room, size(bytes)?, 0),
        Effect::Scans { unit: 1, limit: most, until } => match until {
            Until::Terminator => (Action::String, [limit(most)?, 0], 0),
            Until::TerminatorOr(character) => (Action::String, [limit(most)?, operand(character)?], 0),
            Until::Character(character) => (Action::Search, [limit(most)?, operand(character)?], 0),
            _ => return None,
        },
        Effect::Compares { other, unit: 1, limit: most, terminated, ignores_case: false } => {
            (if terminated { Action::CompareStrings } else { Action::CompareBytes }, [limit(most)?, 0], other as u8)
        }
        _ => return None,
    };
    let is_optional = contract.parameter(rule.parameter).optional;
    Some(Step { action, parameter: rule.parameter as u8, other, is_optional, operands })
}
