//! Runs loops to a fixed point, with one invariant for each shape that reaches the head.

use super::control::Waiting;
use super::invariant::Invariant;
use super::{Engine, Mode};
use crate::event::Event;
use memtether_prover_domains::{Origin, Sign};
use memtether_prover_ir::{Function, FunctionId, Label, Op, Operand, Register};
use memtether_prover_memory::{Data, Site, State};
use std::mem::{replace, take};
use std::ops::Range;

/// Enough rounds for each bit of a word, and the work that they may take.
const MAX_UNROLLED_ROUNDS: usize = 66;
const MAX_UNROLLING_WORK: u64 = 80_000;

/// What one round of a loop leads to, but for the next round.
struct Round {
    exits: Waiting,
    log: Vec<Event>,
}

/// The variables of a loop that are given nothing but constants, such as flags and the state of a machine.
fn flags(function: &Function, head: Label) -> Vec<Register> {
    let is_flag = |&register: &Register| {
        let mut assignments = function.code.iter().filter(|instruction| instruction.result == Some(register));
        assignments.all(|instruction| matches!(instruction.op, Op::Copy(Operand::Integer(_) | Operand::Undefined, _)))
    };
    function.blocks[head].live.iter().copied().filter(is_flag).collect()
}

impl Engine<'_> {
    pub(super) fn run_loop(&mut self, id: FunctionId, labels: Range<Label>, waiting: &mut Waiting) {
        let mut inside = waiting.split_off(&labels.start);
        waiting.append(&mut inside.split_off(&labels.end));
        let older = self.origin.symbol(1, Sign::Unsigned, Origin::Derived);
        let rounds = self.unrolled(id, &labels, &inside).unwrap_or_else(|| self.fixed_point(id, &labels, inside));
        for round in rounds {
            self.log.extend(round.log);
            for (label, mut states) in round.exits {
                // A counter that has reached its limit is better known as that limit.
                for state in states.iter_mut().filter(|_| self.mode.is_precise()) {
                    state.substitute(&state.facts.equalities_since(older));
                }
                waiting.entry(label).or_default().extend(states);
            }
        }
    }

    /// All the rounds of a loop that soon ends.
    fn unrolled(&mut self, id: FunctionId, labels: &Range<Label>, inside: &Waiting) -> Option<Vec<Round>> {
        if self.mode != Mode::Unrolling || self.long_loops.contains(&(id, labels.start)) {
            return None;
        }
        let (mut rounds, mut waiting, limit) =
            (Vec::new(), inside.clone(), self.origin.work() + MAX_UNROLLING_WORK.min(self.budget / 16));
        while rounds.len() < MAX_UNROLLED_ROUNDS && self.origin.work() < limit {
            let mut again = Vec::new();
            rounds.push(self.run_round(id, labels, waiting, &mut again));
            if again.is_empty() {
                return Some(rounds);
            }
            waiting = Waiting::from([(labels.start, self.reduce(again, 4))]);
        }
        self.long_loops.push((id, labels.start));
        None
    }

    /// Each invariant covers all that reaches it, so only its last round counts.
    fn fixed_point(&mut self, id: FunctionId, labels: &Range<Label>, mut inside: Waiting) -> Vec<Round> {
        let (function, is_thorough) = (self.context.program.function(id), self.mode.is_thorough());
        let flags = if is_thorough { flags(function, labels.start) } else { Vec::new() };
        let flag = |state: &State, register| match &state.frame().get(register)?.data {
            Data::Integer(number, _) => number.as_constant(),
            _ => None,
        };
        let mut arriving = inside.remove(&labels.start).unwrap_or_default();
        // States that jump into the middle of the loop make a round of their own.
        let side = (!inside.is_empty()).then(|| self.run_round(id, labels, inside, &mut arriving));
        // The first round often differs from the rest.
        let first = is_thorough.then(|| Waiting::from([(labels.start, take(&mut arriving))]));
        let first = first.map(|entering| self.run_round(id, labels, entering, &mut arriving));
        let head = Site { function: id, index: function.blocks[labels.start].code.start as u32 };
        let key: Vec<_> = self.calls.iter().copied().chain([head]).collect();
        let mut heads: Vec<(Invariant, Option<Round>)> = Vec::new();
        // Starting from the last invariant is less precise, but keeps nested loops from multiplying their rounds.
        if let Some(last) = self.last_invariants.remove(&key) {
            heads.push((self.resume_invariant(last, take(&mut arriving)), None));
        }
        let (mut by_shape, mut is_first) = (self.limits.shapes > 1, true);
        let alike = |engine: &Self, a: &State, b: &State| {
            flags.iter().all(|&one| flag(a, one) == flag(b, one)) && a.has_shape_of(&engine.world, b)
        };
        while !self.is_exhausted() {
            arriving.iter_mut().for_each(|state| state.canonicalize(&self.world));
            for mut state in self.join_where(take(&mut arriving), |a, b| !by_shape || alike(self, a, b)) {
                match heads.iter_mut().find(|head| !by_shape || alike(self, &head.0.state, &state)) {
                    Some((invariant, round)) => {
                        if self.absorb(invariant, state).is_none() {
                            *round = None;
                        }
                    }
                    None => {
                        state.canonicalize(&self.world);
                        heads.push((Invariant::new(state), None));
                    }
                }
            }
            if heads.len() > self.limits.shapes {
                (by_shape, arriving) = (false, heads.drain(..).map(|head| head.0.state).collect());
                continue;
            }
            let Some((invariant, round)) = heads.iter_mut().find(|head| head.1.is_none()) else { break };
            self.trace(head, invariant);
            let (outer, start) =
                (take(&mut self.hints), Waiting::from([(labels.start, vec![invariant.state.clone()])]));
            *round = Some(self.run_round(id, labels, start, &mut arriving));
            // What an inner loop compares may bound the variables of the loop around it.
            let hints = replace(&mut self.hints, outer);
            if is_first {
                self.hints.extend(hints.iter().cloned());
            }
            is_first = false;
            invariant.learn(hints, !arriving.is_empty());
        }
        let (mut invariants, rounds): (Vec<_>, Vec<_>) = heads.into_iter().unzip();
        self.last_invariants.extend(invariants.pop().filter(|_| !self.mode.is_precise()).map(|last| (key, last)));
        side.into_iter().chain(first).chain(rounds.into_iter().flatten()).collect()
    }

    fn run_round(
        &mut self,
        id: FunctionId,
        labels: &Range<Label>,
        mut waiting: Waiting,
        again: &mut Vec<State>,
    ) -> Round {
        let start = self.log.len();
        self.run_block(id, labels.start, &mut waiting);
        self.run_blocks(id, labels.start + 1..labels.end, &mut waiting);
        let mut next = waiting.remove(&labels.start).unwrap_or_default();
        next.iter_mut().filter(|_| self.mode.is_thorough()).for_each(|state| state.extend_spans(&self.world));
        again.extend(next);
        Round { exits: waiting, log: self.log.split_off(start) }
    }
}
