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

struct Guard {
    conditions: Vec<Value>,
    slow: Block,
    /// A stand-in for the result, and its value on the slow path. Its operand is its value otherwise.
    result: Option<(Value, Value)>,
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

    /// The slow path may have guards of its own.
    pub fn add_nested(&mut self, Conditions(conditions): Conditions, slow: impl FnOnce(&mut Self)) {
        if !conditions.is_empty() {
            let (slow, ()) = self.build_aside(slow);
            self.pending.push(Guard { conditions, slow, result: None });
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
        let stand_in = self.unit.freeze(usual);
        let (slow, value) = self.build_aside(slow);
        self.pending.push(Guard { conditions, slow, result: Some((stand_in, value)) });
        stand_in
    }

    fn build_aside<R>(&mut self, build: impl FnOnce(&mut Self) -> R) -> (Block, R) {
        let (unit, block) = (self.unit, self.function.append_block());
        unit.elsewhere(|| {
            unit.at_end(block);
            (block, build(self))
        })
    }

    pub fn finish(self) {
        let unit = self.unit;
        let rarely = unit.module.node("branch_weights", &[unit.small_number(1), unit.small_number(1 << 20)]);
        let mut stand_ins = Vec::new();
        // Backwards, so that each split moves few instructions, and a slow path is finished before the guards in it.
        for guard in self.pending.iter().rev() {
            let mut join = None;
            for &condition in guard.conditions.iter().rev() {
                let (head, tail) = (condition.block(), condition.next().expect("it is no terminator").split_block());
                let jump = head.terminator();
                unit.before(jump);
                unit.locate(condition.location());
                let is_copy = condition.opcode() == Opcode::Freeze && condition.operand(0).is_instruction();
                let tested = if is_copy { condition.operand(0) } else { condition };
                unit.branch(tested, guard.slow, tail).set_metadata(unit.marks.weights, Some(rarely));
                unit.erase(jump);
                join = join.or(Some((condition, tail)));
            }
            let Some((last_condition, tail)) = join else { continue };
            unit.at_end(guard.slow);
            unit.jump(tail);
            if let Some((stand_in, slow_value)) = guard.result {
                unit.before(tail.first());
                let phi = unit.phi(stand_in.ty());
                phi.add_incoming(stand_in.operand(0), last_condition.block());
                phi.add_incoming(slow_value, guard.slow);
                stand_ins.push((stand_in, phi));
            }
        }
        for (stand_in, phi) in stand_ins {
            stand_in.replace_with(phi);
            unit.erase(stand_in);
        }
    }
}
