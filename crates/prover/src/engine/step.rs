//! Runs one instruction on one state.

use super::{Engine, Fork};
use crate::event::Problem;
use memtether_prover_domains::{Interval, Linear, Machine, Origin, Sign};
use memtether_prover_ir::{FunctionId, Instruction, Kind, Label, Lifetime, Op, Operand};
use memtether_prover_memory::{Background, Block, BlockId, Data, Segment, State, Target, Value, declared_key};
use std::mem::take;
use std::rc::Rc;

/// What follows an instruction. `Cases` and `Jump` take the state over.
pub enum Next {
    /// Nothing: no run gets past it.
    Stop,
    Value(Value),
    Cases(Vec<(State, Value)>),
    /// A callee is to be analysed in place, with these arguments.
    Enter(FunctionId, Vec<Value>),
    Jump(Vec<(State, Label)>),
    Return(Value),
}

impl Engine<'_> {
    /// It may change the state before it asks for a fork, but only in ways that can be repeated.
    pub(super) fn step(&mut self, instruction: &Instruction, state: &mut State) -> Result<Next, Fork> {
        let sign = instruction.result.map_or(Sign::Unsigned, |result| self.function().likely_signs[result as usize]);
        let value = match &instruction.op {
            Op::Copy(value, kind) => {
                let (mut value, pointees) = (self.operand(state, value, kind), &self.function().pointees);
                if let Data::Pointer(pointer) = &mut value.data
                    && let Ok(index) = pointees.binary_search_by_key(&instruction.result, |entry| Some(entry.0))
                {
                    let (module, pointee) = (self.site.function.module, Some(pointees[index].1));
                    self.retype(pointer, module, pointee);
                    if pointer.targets[..] == [Target::Unknown] && pointer.declared.is_none() {
                        Rc::make_mut(pointer).declared = declared_key(self.world.types(module), pointee);
                    }
                }
                value
            }
            Op::Allocate { size, count, .. } => return self.allocate(state, *size, count),
            Op::StartScope(_) => Value::UNKNOWN,
            Op::EndScope(address) | Op::MayEndScope(address) => {
                let pointer = self.operand(state, address, &Kind::Pointer).as_pointer(&state.facts);
                let certainly = pointer.targets.len() == 1 && matches!(instruction.op, Op::EndScope(_));
                pointer.blocks().for_each(|id| state.block_mut(&self.world, id).end_life(certainly));
                Value::UNKNOWN
            }
            Op::SaveStack => Value::integer(i128::from(self.site.index), 64),
            Op::RestoreStack(saved) => self.restore_stack(state, saved),
            Op::Load(access) => return self.load(state, access, sign),
            Op::Store(access, value) => return self.store(state, access, value),
            Op::Offset { base, constant, indices, member } => self.offset(state, base, *constant, indices, *member)?,
            Op::Binary { operation, bits, operands } => {
                let operands = operands.each_ref().map(|one| self.operand(state, one, &Kind::Integer(*bits)));
                self.binary(state, *operation, *bits, &operands, sign)?
            }
            Op::Compare { comparison, negated, kind, operands } => {
                let operands = operands.each_ref().map(|one| self.operand(state, one, kind));
                return self.compare(state, *comparison, *negated, kind, &operands);
            }
            Op::Resize { value, from, to, sign } => {
                let value = self.operand(state, value, &Kind::Integer(*from));
                self.resize(state, &value, (*from, *to), *sign)?
            }
            Op::Select { condition, kind, operands } => {
                let edges = self.switch(state, condition, 1, &[(0, 1)], 0)?;
                let choose = |(state, index): (State, Label)| {
                    let value = self.operand(&state, &operands[index], kind);
                    (state, value)
                };
                return Ok(Next::Cases(edges.into_iter().map(choose).collect()));
            }
            Op::Extract { aggregate, offset, kind } => {
                let whole = self.operand(state, aggregate, &Kind::Other(0));
                let part = whole.slice(u64::MAX, *offset, kind.size(), &state.facts);
                self.conform(state, part, kind, sign)
            }
            Op::Compute { operands, kind } => {
                let values: Vec<_> = operands.iter().map(|one| self.operand(state, one, &Kind::Pointer)).collect();
                state.escape_values(&values);
                Value::any(kind, sign, &state.facts).maybe_unwritten(values.iter().any(|value| value.unwritten != 0))
            }
            Op::Call { callee, arguments, kind } => return self.call(state, callee, arguments, kind),
            Op::Unmodelled { what, operands, kind } => {
                let values: Vec<_> = operands.iter().map(|one| self.operand(state, one, &Kind::Pointer)).collect();
                self.unmodelled(state, what);
                self.lose_control(state, &values);
                Value::any(kind, sign, &state.facts)
            }
            Op::Jump(labels) => return Ok(self.jump(state, labels)),
            Op::Switch { value, bits, cases, default } => {
                return Ok(Next::Jump(self.switch(state, value, *bits, cases, *default)?));
            }
            Op::Return(None) => return Ok(Next::Return(Value::UNKNOWN)),
            Op::Return(Some((value, kind))) => {
                let value = self.operand(state, value, kind);
                // A function may fall off its end if no caller uses the result, so this is never a certain error.
                if value.unwritten != 0 && (self.function().returns_scalar || self.calls.is_empty()) {
                    self.alarm(state, Problem::Unwritten("is returned"), false);
                }
                return Ok(Next::Return(value));
            }
        };
        Ok(Next::Value(value))
    }

    fn jump(&mut self, state: &mut State, labels: &[Label]) -> Next {
        match *labels {
            [only] => Next::Jump(vec![(take(state), only)]),
            [] => {
                // A call that never returns has ended the path before this.
                self.unmodelled(state, "a point that is marked unreachable, but may be reached");
                Next::Stop
            }
            _ => {
                self.note_guess(state);
                Next::Jump(labels.iter().map(|&label| (state.clone(), label)).collect())
            }
        }
    }

    /// Reports a value that is used although it may not have been written. Returns whether any run gets past that.
    pub fn require_written(&mut self, state: &mut State, value: &Value, usage: &'static str) -> bool {
        let is_nothing = value.data == Data::Nothing;
        if value.unwritten != 0 {
            self.alarm(state, Problem::Unwritten(usage), is_nothing);
        }
        !is_nothing
    }

    fn allocate(&mut self, state: &mut State, size: u64, count: &Operand) -> Result<Next, Fork> {
        let count = self.operand(state, count, &Kind::Integer(64));
        let number = self.number(state, &count, 64, Sign::Unsigned)?;
        if !self.require_written(state, &count, "decides the size of a local") {
            return Ok(Next::Stop);
        }
        let bytes = number * i128::from(size);
        // Running out of stack is not looked for, but a size so large that it wraps around moves the stack up.
        let room = -&bytes + (1 << 62);
        if !state.facts.proves(&room) && !self.infer_holds(state, &room) {
            self.unmodelled(state, "a local whose size may be negative");
        }
        state.facts.assume(&room);
        if count.unwritten == 0 {
            self.pass();
        }
        Ok(Next::Value(self.new_local(state, bytes).1))
    }

    pub fn new_local(&mut self, state: &mut State, size: Linear) -> (BlockId, Value) {
        let segment = Segment::Stack { site: self.site, depth: state.frames.len() };
        let id = state.allocate(&self.world, Block::new(segment, size, Background::Unwritten));
        (id, memtether_prover_memory::Pointer::to_block(id).into())
    }

    /// Ends the variable-length locals that were made after the stack was saved.
    fn restore_stack(&mut self, state: &mut State, saved: &Operand) -> Value {
        let saved = match self.operand(state, saved, &Kind::Pointer).data {
            Data::Integer(index, _) => index.as_constant(),
            _ => None,
        };
        let own_depth = state.frames.len();
        for block in state.blocks.values_mut() {
            if let Segment::Stack { site, depth } = block.segment
                && (depth, site.function) == (own_depth, self.site.function)
                && matches!(
                    self.function().code[site.index as usize].op,
                    Op::Allocate { lifetime: Lifetime::Dynamic, .. }
                )
                && saved.is_none_or(|saved| saved < site.index.into())
            {
                // The order of the code is only a guide to the order of events.
                Rc::make_mut(block).end_life(false);
            }
        }
        Value::UNKNOWN
    }

    fn switch(
        &mut self,
        state: &mut State,
        value: &Operand,
        bits: u8,
        cases: &[(i128, Label)],
        default: Label,
    ) -> Result<Vec<(State, Label)>, Fork> {
        let sign = match value {
            Operand::Register(register) if bits > 1 => self.function().likely_signs[*register as usize],
            _ => Sign::Unsigned,
        };
        let value = self.operand(state, value, &Kind::Integer(bits));
        let number = self.number(state, &value, bits, sign)?;
        if !self.require_written(state, &value, "decides a branch") {
            return Ok(Vec::new());
        }
        if value.unwritten == 0 && self.calls.is_empty() {
            self.pass();
        }
        let mut machine = Machine { facts: &mut state.facts, bits, may_split: false };
        let mut cases: Vec<_> =
            cases.iter().map(|&(case, label)| (machine.read_roughly(&case.into(), sign).constant(), label)).collect();
        if let Some(constant) = state.facts.constant(&number) {
            return Ok(vec![(
                take(state),
                cases.iter().find(|case| case.0 == constant).map_or(default, |case| case.1),
            )]);
        }
        cases.sort();
        self.hints.extend(cases.last().map(|last| &number - last.0));
        let mut edges = Vec::new();
        // A run of values with one label makes one state.
        for run in cases.chunk_by(|a, b| a.0 + 1 == b.0 && a.1 == b.1) {
            let (range, mut case) = (Interval::new(run[0].0, run[run.len() - 1].0), state.clone());
            if case.facts.assume(&(&number - range.low)) && case.facts.assume(&(-&number + range.high)) {
                edges.push((case, run[0].1));
            }
        }
        // Going up and then down wears away the cases at each end of the range.
        if cases.iter().chain(cases.iter().rev()).all(|case| state.facts.assume_nonzero(&(&number - case.0))) {
            edges.push((take(state), default));
        }
        if edges.len() > 1 {
            edges.iter_mut().for_each(|edge| {
                self.note_choice(&mut edge.0, number.has_only(Origin::Free), "one of the cases is taken")
            });
        }
        Ok(edges)
    }
}
