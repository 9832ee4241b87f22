//! Works out a contract's expressions for one call.

use super::Call;
use crate::engine::{Engine, Fork};
use memtether_contracts::{Expr, Node, Operator, Type};
use memtether_prover_domains::{Interval, Linear, Machine, Operation, Origin, Sign};
use memtether_prover_ir::Kind;
use memtether_prover_memory::{Data, Pointer, State, Value};
use std::rc::Rc;

pub(super) enum Term {
    Number(Linear),
    Address(Rc<Pointer>),
}

/// Leaves a function that returns `Result<Option<_>, _>` when there is no value.
macro_rules! known {
    ($value:expr) => {
        match $value {
            Some(value) => value,
            None => return Ok(None),
        }
    };
}

pub(super) fn sign_of(ty: Type) -> Sign {
    if matches!(ty, Type::Int | Type::Long) { Sign::Signed } else { Sign::Unsigned }
}

/// Each function here gives nothing for an expression that cannot be worked out.
impl Engine<'_> {
    fn term_of(
        &mut self,
        state: &mut State,
        value: &Value,
        ty: Type,
        kind: Option<&Kind>,
    ) -> Result<Option<Term>, Fork> {
        Ok(match (&value.data, kind) {
            _ if ty == Type::Pointer => Some(Term::Address(value.as_pointer(&state.facts))),
            (_, Some(&Kind::Integer(bits))) | (&Data::Integer(_, bits), None) => {
                Some(Term::Number(self.number(state, value, bits, sign_of(ty))?))
            }
            _ => None,
        })
    }

    pub(super) fn term(&mut self, state: &mut State, call: &Call, expr: Expr) -> Result<Option<Term>, Fork> {
        let number = match expr.node() {
            Node::Constant(constant) => i128::from(constant).into(),
            Node::Parameter(index) => {
                return self.term_of(
                    state,
                    &call.arguments[index],
                    call.contract.parameter(index).ty,
                    call.kinds.get(index),
                );
            }
            Node::Result => return self.term_of(state, known!(&call.result), call.contract.result_type(), None),
            Node::Printed => known!(call.printed.clone()),
            Node::Length { string, unit: 1, limit } => {
                let Node::Parameter(index) = string.node() else { return Ok(None) };
                let length = known!(call.checked[index].length.clone());
                match limit {
                    Some(limit) => {
                        let limit = known!(self.amount(state, call, limit)?);
                        known!(self.least(state, length, limit)?)
                    }
                    None => length,
                }
            }
            Node::Load { .. } | Node::Length { .. } => return Ok(None),
            Node::Binary(operator, left, right) if is_arithmetic(operator) => {
                let (left, right) = (known!(self.term(state, call, left)?), known!(self.term(state, call, right)?));
                return self.combine(state, operator, left, right);
            }
            Node::Binary(..) => i128::from(known!(self.truth(state, call, expr)?)).into(),
        };
        Ok(Some(Term::Number(number)))
    }

    pub(super) fn amount(&mut self, state: &mut State, call: &Call, expr: Expr) -> Result<Option<Linear>, Fork> {
        Ok(if let Some(Term::Number(number)) = self.term(state, call, expr)? {
            Some(number).filter(|one| !one.overflowed())
        } else {
            None
        })
    }

    pub(super) fn least(&mut self, state: &State, a: Linear, b: Linear) -> Result<Option<Linear>, Fork> {
        if state.facts.proves_le(&b, &a) {
            return Ok(Some(b));
        }
        Ok(self.settle(state, &(&b - &a))?.map(|is_less| if is_less { a } else { b }))
    }

    fn combine(
        &mut self,
        state: &mut State,
        operator: Operator,
        left: Term,
        right: Term,
    ) -> Result<Option<Term>, Fork> {
        let (a, b) = match (operator, left, right) {
            (_, Term::Number(a), Term::Number(b)) => (a, b),
            (Operator::Add, Term::Address(base), Term::Number(bytes)) => {
                return Ok(Some(Term::Address(base.plus(&bytes).into())));
            }
            (Operator::Subtract, Term::Address(a), Term::Address(b))
                if a.block().is_some() && a.block() == b.block() =>
            {
                (a.offset.clone(), b.offset.clone())
            }
            _ => return Ok(None),
        };
        let constants = state.facts.constant(&a).zip(state.facts.constant(&b));
        let is_natural = |value| state.facts.rough_range(value).within(Interval::of_type(64, Sign::Unsigned));
        let number = match (operator, constants) {
            (_, Some((a, b))) => operator.apply(a, b).map(Linear::from),
            (Operator::Add, _) => Some(a + &b),
            (Operator::Subtract, _) => Some(a - &b),
            (Operator::Multiply, _) => state.facts.multiply(&a, &b),
            (Operator::Min, _) => self.least(state, a, b)?,
            (Operator::Max, _) => self.least(state, -a, -b)?.map(|least| -least),
            (Operator::Divide | Operator::Remainder | Operator::BitAnd, _) if is_natural(&a) && is_natural(&b) => {
                let operation = match operator {
                    Operator::Divide => Operation::Divide(Sign::Unsigned),
                    Operator::Remainder => Operation::Remainder(Sign::Unsigned),
                    _ => Operation::And,
                };
                let mut machine = Machine { facts: &mut state.facts, bits: 64, may_split: false };
                let result = machine.apply(operation, &a, &b, Sign::Unsigned)?;
                Some(machine.read_roughly(&result, Sign::Unsigned))
            }
            _ => None,
        };
        Ok(number.map(Term::Number))
    }

    /// A number that has the sign of `left - right`.
    fn difference(&mut self, state: &mut State, call: &Call, left: Expr, right: Expr) -> Result<Option<Linear>, Fork> {
        let is_present = |pointer: &Pointer, state: &State| state.facts.proves(&(&pointer.present - 1));
        Ok(match (known!(self.term(state, call, left)?), known!(self.term(state, call, right)?)) {
            (Term::Number(a), Term::Number(b)) => Some(a - &b),
            (Term::Address(pointer), Term::Number(zero)) if zero == 0.into() => Some(pointer.present.clone()),
            (Term::Address(a), Term::Address(b))
                if a.block().is_some() && a.block() == b.block() && is_present(&a, state) && is_present(&b, state) =>
            {
                Some(&a.offset - &b.offset)
            }
            _ => None,
        })
    }

    pub(super) fn truth(&mut self, state: &mut State, call: &Call, expr: Expr) -> Result<Option<bool>, Fork> {
        let (operator, difference) = match expr.node() {
            Node::Binary(operator @ (Operator::And | Operator::Or), left, right) => {
                let first = known!(self.truth(state, call, left)?);
                return if first == (operator == Operator::Or) {
                    Ok(Some(first))
                } else {
                    self.truth(state, call, right)
                };
            }
            Node::Binary(operator, left, right) if !is_arithmetic(operator) => {
                (operator, known!(self.difference(state, call, left, right)?))
            }
            _ => match known!(self.term(state, call, expr)?) {
                Term::Number(number) => (Operator::NotEqual, number),
                Term::Address(pointer) => (Operator::NotEqual, pointer.present.clone()),
            },
        };
        let mut holds = true;
        for margin in margins(operator, &difference) {
            holds = holds && known!(self.settle(state, &margin)?);
        }
        Ok(Some(holds != (operator == Operator::NotEqual)))
    }

    /// Adds a condition to the facts as far as it can be worked out. Returns whether it can hold.
    pub(super) fn assume(&mut self, state: &mut State, call: &Call, expr: Expr) -> Result<bool, Fork> {
        match expr.node() {
            Node::Binary(Operator::And, left, right) => {
                Ok(self.assume(state, call, left)? && self.assume(state, call, right)?)
            }
            Node::Binary(operator, left, right)
                if !is_arithmetic(operator) && !matches!(operator, Operator::Or | Operator::NotEqual) =>
            {
                let difference = self.difference(state, call, left, right)?;
                Ok(difference
                    .is_none_or(|difference| margins(operator, &difference).iter().all(|one| state.facts.assume(one))))
            }
            Node::Binary(Operator::Or, left, right) => {
                Ok(self.truth(state, call, left)? != Some(false) || self.assume(state, call, right)?)
            }
            _ => Ok(self.truth(state, call, expr)? != Some(false)),
        }
    }

    /// A new number from 0 to `most`.
    pub(super) fn up_to(&mut self, state: &mut State, most: &Linear) -> Linear {
        let number = state.facts.any_in(Interval::new(0, state.facts.maximum(most).clamp(0, 1 << 64)), Origin::Derived);
        state.facts.assume_le(&number, most);
        number
    }
}

fn is_arithmetic(operator: Operator) -> bool {
    use Operator::*;
    !matches!(operator, Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual | And | Or)
}

/// What must all be at least zero for a comparison to hold, or for `NotEqual` to fail.
fn margins(operator: Operator, difference: &Linear) -> Vec<Linear> {
    match operator {
        Operator::Less => vec![-difference - 1],
        Operator::LessOrEqual => vec![-difference],
        Operator::Greater => vec![difference - 1],
        Operator::GreaterOrEqual => vec![difference.clone()],
        _ => vec![difference.clone(), -difference],
    }
}
