//! The most that a simple function can touch, which is quicker to check than exactly what it does.

use super::contract::{Contract, Shape, Type};
use super::expr::{Expr, Node};
use super::rule::{Effect, Until};
use super::steps::{Action, Step};

byte_enum! {
    /// How far a call may go through one argument. N is the third argument.
    pub enum Reach {
        Nothing,
        /// N bytes, which need not have been written.
        Room,
        /// N bytes, which are used.
        Data,
        /// A size that the contract fixes. Less than a word of it is used.
        Fixed,
        String,
        /// A string, or N bytes of it.
        Prefix,
        /// Room for the second argument's string.
        Copy,
    }
}

/// A call whose first two arguments allow this much keeps its contract. One whose arguments do not may keep it too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outline {
    pub reaches: [Reach; 2],
    pub disjoint: bool,
    pub fixed_size: u64,
}

impl Contract<'_> {
    /// `None` unless it has at most four parameters, all in integer registers, and rules that an outline can hold.
    pub fn outline(self) -> Option<Outline> {
        if self.parameter_count() > 4 || self.is_variadic() || self.parameters().any(|it| it.ty.shape() == Shape::Float)
        {
            return None;
        }
        let is_third = |size: Expr| size.node() == Node::Parameter(2) && self.parameter(2).ty == Type::Size;
        let string =
            |limit: Option<Expr>| limit.map_or(Some(Reach::String), |it| is_third(it).then_some(Reach::Prefix));
        let copies_string =
            self.steps().is_some_and(|it| it.iter().any(|it| Step::from_bytes(it).action == Action::CopyString));
        let mut outline = Outline::default();
        for rule in self.rules().filter(|rule| !matches!(rule.effect, Effect::Ensures(_))) {
            let mut fixed = |size: u64| {
                outline.fixed_size = outline.fixed_size.max(size);
                Reach::Fixed
            };
            let (reach, other) = match rule.effect {
                _ if rule.at.is_some() => return None,
                Effect::Disjoint { other } if rule.parameter + other == 1 => {
                    outline.disjoint = true;
                    continue;
                }
                Effect::Open { .. } => (fixed(1), None),
                Effect::Writes { .. } if copies_string => (Reach::Copy, None),
                Effect::Reads { size } if matches!(size.node(), Node::Constant(1..8)) => (fixed(8), None),
                Effect::Peeks { size } | Effect::Copies { size, .. } | Effect::Writes { size, .. } => match size.node()
                {
                    Node::Constant(size @ 1..) => (fixed(size as u64), None),
                    _ => (is_third(size).then_some(Reach::Room)?, None),
                },
                Effect::Reads { size } if is_third(size) => (Reach::Data, None),
                Effect::Scans { unit: 1, limit, until: Until::Character(_) } => {
                    (limit.filter(|&limit| is_third(limit)).map(|_| Reach::Data)?, None)
                }
                Effect::Scans { unit: 1, limit, .. } => (string(limit)?, None),
                Effect::Compares { other, unit: 1, limit, terminated: true, .. } => (string(limit)?, Some(other)),
                Effect::Compares { other, unit: 1, limit: Some(size), .. } if is_third(size) => {
                    (Reach::Data, Some(other))
                }
                _ => return None,
            };
            for parameter in [rule.parameter].into_iter().chain(other) {
                *outline
                    .reaches
                    .get_mut(parameter)
                    .filter(|it| **it == Reach::Nothing || [**it, reach] == [Reach::Fixed; 2])? = reach;
            }
        }
        Some(outline)
    }
}
