//! Rarely taken branches to slow paths.
//!
//! A guard's conditions are built in place and its slow path in a block of its own. The branches between them are made
//! last, all at once, so that the function's blocks stay as they were analysed while the checks are being built.

use crate::unit::Unit;
use memtether_llvm::{Block, Opcode, Value};

/// Conditions under which a slow path runs, tested in order. A value built between two of them serves only the later.
#[derive(Default)]
pub struct Conditions(Vec<Value>);

impl Conditions {
    /// Call it as soon as the condition is built.
    pub fn or(&mut self, unit: &Unit, condition: Value) {
        if condition.is_instruction() {
            self.0.push(condition);
        } else if !condition.is_zero() {
            self.0.push(unit.freeze(condition));
        }
    }

    pub fn of(unit: &Unit, condition: Value) -> Self {
        let mut conditions = Self::default();
        conditions.or(unit, condition);
        conditions
    }

    /// For a condition that was built somewhere else.
    pub fn or_earlier(&mut self, unit: &Unit, condition: Value) {
        self.0.push(unit.freeze(condition));
    }
}

pub struct Guard {
    pub conditions: Vec<Value>,
    /// The slow path's first block, and the instruction that stands in for its way back.
    pub slow: Block,
    pub end: Value,
    pub result: Option<Choice>,
    pub is_often_taken: bool,
}

/// Both are `freeze`s, whose operands stay right while other values are replaced.
#[derive(Clone, Copy)]
pub struct Choice {
    /// What the result's users have meanwhile. Its operand is the usual value.
    pub stand_in: Value,
    pub otherwise: Value,
}

pub struct Guards<'a> {
    unit: &'a Unit,
    function: Value,
    pending: Vec<Guard>,
}

impl<'a> Guards<'a> {
    pub fn new(unit: &'a Unit, function: Value) -> Self {
        Self { unit, function, pending: Vec::new() }
    }

    /// `slow` builds straight-line code, which must use only what was built before the first condition.
    pub fn add(&mut self, conditions: Conditions, slow: impl FnOnce()) {
        self.add_nested(conditions, |_| slow());
    }

    /// For a short slow path that a correct program takes again and again.
    pub fn add_frequent(&mut self, conditions: Conditions, slow: impl FnOnce()) {
        let earlier = self.pending.len();
        self.add(conditions, slow);
        self.pending[earlier..].iter_mut().for_each(|guard| guard.is_often_taken = true);
    }

    /// The slow path may have guards of its own.
    pub fn add_nested(&mut self, Conditions(conditions): Conditions, slow: impl FnOnce(&mut Self)) {
        if !conditions.is_empty() {
            self.build_aside(conditions, |guards| {
                slow(guards);
                None
            });
        }
    }

    /// Gives `usual`, or if the condition, which has just been built, holds, what `slow` builds.
    pub fn choose(&mut self, condition: Value, usual: Value, slow: impl FnOnce() -> Value) -> Value {
        self.choose_nested(Conditions::of(self.unit, condition), usual, |_| slow())
    }

    pub fn choose_nested(
        &mut self,
        Conditions(conditions): Conditions,
        usual: Value,
        slow: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        if conditions.is_empty() {
            return usual;
        }
        let (unit, stand_in) = (self.unit, self.unit.freeze(usual));
        self.build_aside(conditions, |guards| Some(Choice { stand_in, otherwise: unit.freeze(slow(guards)) }));
        stand_in
    }

    fn build_aside(&mut self, conditions: Vec<Value>, build: impl FnOnce(&mut Self) -> Option<Choice>) {
        let (unit, slow, mut inner) = (self.unit, self.function.append_block(), Self::new(self.unit, self.function));
        unit.elsewhere(|| {
            unit.at_end(slow);
            let was_in_slow_path = unit.is_in_slow_path.replace(true);
            let result = build(&mut inner);
            unit.is_in_slow_path.set(was_in_slow_path);
            self.pending.push(Guard { conditions, slow, end: unit.return_void(), result, is_often_taken: false });
            inner.finish();
        });
    }

    pub fn finish(self) {
        self.finish_with(|_| false);
    }

    /// Makes branches for the guards that `lower` declines.
    pub fn finish_with(self, mut lower: impl FnMut(&Guard) -> bool) {
        let unit = self.unit;
        let declined: Vec<_> = self.pending.into_iter().filter(|guard| !lower(guard)).collect();
        // Backwards, so that each split moves few instructions.
        declined.iter().rev().for_each(|guard| guard.branch(unit));
    }
}

/// What a condition tests, if it is only a copy.
pub fn original(condition: Value) -> Value {
    let is_copy = condition.opcode() == Opcode::Freeze && condition.operand(0).is_instruction();
    if is_copy { condition.operand(0) } else { condition }
}

impl Guard {
    fn branch(&self, unit: &Unit) {
        let rarely = unit.module.node("branch_weights", &[unit.small_number(1), unit.small_number(1 << 20)]);
        let mut join = None;
        for &condition in self.conditions.iter().rev() {
            let (head, tail) = (condition.block(), condition.next().expect("it is no terminator").split_block());
            let jump = head.terminator();
            unit.before(jump);
            unit.locate(condition.location());
            unit.branch(original(condition), self.slow, tail).set_metadata(unit.marks.weights, Some(rarely));
            unit.erase(jump);
            join = join.or(Some((condition, tail)));
        }
        let (last_condition, tail) = join.expect("a guard has a condition");
        if let Some(Choice { stand_in, otherwise }) = self.result {
            unit.before(tail.first());
            let phi = unit.phi(stand_in.ty());
            phi.add_incoming(stand_in.operand(0), last_condition.block());
            phi.add_incoming(otherwise.operand(0), self.end.block());
            stand_in.replace_with(phi);
            [stand_in, otherwise].into_iter().for_each(|it| unit.erase(it));
        }
        unit.before(self.end);
        unit.jump(tail);
        unit.erase(self.end);
    }
}
