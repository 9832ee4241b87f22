//! Runs a function's blocks in order.

use super::step::Next;
use super::{Engine, Mode};
use crate::event::Obligation;
use crate::library::ARGUMENTS;
use memtether_prover_ir::{FunctionId, Instruction, Label, Register};
use memtether_prover_memory::{Site, State, Value};
use std::collections::BTreeMap;

use std::ops::Range;

/// Holds the result while the states that return are being joined.
const RESULT: Register = Register::MAX;
/// Stands for the end of the function among the places that states wait at.
const RETURN: Label = Label::MAX;

/// The states that wait at each block.
pub(super) type Waiting = BTreeMap<Label, Vec<State>>;

impl Engine<'_> {
    /// Runs a function from states whose innermost frame is its own. Gives those that return, with their results.
    pub(super) fn run_function(&mut self, id: FunctionId, states: Vec<State>) -> Vec<(State, Value)> {
        let mut waiting = Waiting::from([(0, states)]);
        self.run_blocks(id, 0..self.context.program.function(id).blocks.len(), &mut waiting);
        let returned = self.reduce(waiting.remove(&RETURN).unwrap_or_default(), self.limits.states);
        let leave = |mut state: State| {
            let result = state.frame().get(RESULT).cloned().unwrap_or(Value::NOTHING);
            state.pop_frame();
            (state, result)
        };
        returned.into_iter().map(leave).collect()
    }

    pub(super) fn run_blocks(&mut self, id: FunctionId, labels: Range<Label>, waiting: &mut Waiting) {
        let blocks = &self.context.program.function(id).blocks;
        let mut label = labels.start;
        while label < labels.end && !self.is_exhausted() {
            let end = blocks[label].loop_end.unwrap_or(label + 1);
            match (waiting.range(label..end).next().is_some(), blocks[label].loop_end, self.mode) {
                (false, ..) => {}
                (true, None, _) => self.run_block(id, label, waiting),
                (true, Some(_), Mode::Witness) => self.unroll(id, label..end, waiting),
                (true, Some(_), _) => self.run_loop(id, label..end, waiting),
            }
            label = end;
        }
    }

    pub(super) fn run_block(&mut self, id: FunctionId, label: Label, waiting: &mut Waiting) {
        let function = self.context.program.function(id);
        let mut states = self.reduce(waiting.remove(&label).unwrap_or_default(), self.limits.states);
        for index in function.blocks[label].code.clone() {
            if states.len() > 4 * self.limits.states.max(self.limits.shapes) {
                states = self.reduce(states, self.limits.states);
            }
            if states.is_empty() || self.is_exhausted() {
                return;
            }
            states = self.run_instruction(Site { function: id, index: index as u32 }, states, waiting);
        }
    }

    /// Gives the states that go on to the next instruction.
    fn run_instruction(&mut self, site: Site, mut states: Vec<State>, waiting: &mut Waiting) -> Vec<State> {
        let function = self.context.program.function(site.function);
        let instruction = &function.code[site.index as usize];
        let (count, mut onward, mut calls) = (states.len(), Vec::new(), BTreeMap::<FunctionId, Vec<_>>::new());
        self.origin.charge(count);
        for mut state in states.drain(..) {
            (self.site, self.obligation) = (site, Obligation::Instruction(site));
            self.may_split = count + onward.len() < 2 * self.limits.states;
            self.note_visit(&mut state);
            for (mut state, next) in self.cases(state, |engine, state| engine.step(instruction, state)) {
                match next {
                    Next::Stop => self.note_end(&state),
                    Next::Value(value) => onward.push(finish(instruction, state, value)),
                    Next::Cases(cases) => {
                        onward.extend(cases.into_iter().map(|(state, value)| finish(instruction, state, value)))
                    }
                    Next::Enter(callee, arguments) => {
                        let is_needed = |register: &Register| {
                            !instruction.last_uses.contains(register) && Some(*register) != instruction.result
                        };
                        state.frame_mut().0.retain(|entry| is_needed(&entry.0));
                        calls.entry(callee).or_default().push((state, arguments));
                    }
                    Next::Jump(edges) => {
                        for (mut state, label) in edges {
                            let is_live = |entry: &(Register, Value)| {
                                entry.0 == ARGUMENTS || function.blocks[label].live.binary_search(&entry.0).is_ok()
                            };
                            if !state.frame().0.iter().all(is_live) {
                                state.frame_mut().0.retain(is_live);
                            }
                            waiting.entry(label).or_default().push(state);
                        }
                    }
                    Next::Return(value) => {
                        state.frame_mut().0 = vec![(RESULT, value)];
                        waiting.entry(RETURN).or_default().push(state);
                    }
                }
            }
        }
        for (callee, entries) in calls {
            self.site = site;
            onward.extend(
                self.enter(callee, entries).into_iter().map(|(state, value)| finish(instruction, state, value)),
            );
        }
        onward
    }
}

/// Assigns an instruction's result, and drops what is of no more use.
fn finish(instruction: &Instruction, mut state: State, value: Value) -> State {
    let frame = state.frame_mut();
    if let Some(result) = instruction.result {
        frame.set(result, value);
    }
    if !instruction.last_uses.is_empty() {
        frame.0.retain(|entry| !instruction.last_uses.contains(&entry.0));
    }
    state
}
