//! Looks for errors that really happen, by following paths one by one.
//!
//! An error is certain if a path leads to it on which nothing was guessed: each branch was decided by what is known,
//! or by values that the outside world is free to choose. It is also certain if all paths were followed, and every one
//! that reached the instruction failed there in the end.

use super::control::Waiting;
use super::{Engine, Mode};
use crate::event::{Alarm, Problem};
use memtether_prover_domains::{Linear, Origin};
use memtether_prover_ir::{FunctionId, Label};
use memtether_prover_memory::{Site, State};
use rustc_hash::FxHashSet;
use std::ops::Range;

/// How many rounds of a loop are followed in which some path also leaves it.
const MAX_OPEN_ROUNDS: usize = 80;
const MAX_STEPS_SHOWN: usize = 5;

/// What is known of the way to a state. States refer to these by number.
#[derive(Clone, Default)]
struct Trail {
    is_guessed: bool,
    /// The latest choices.
    choices: Vec<(Site, &'static str)>,
    /// The suspects that it has passed in the function being proved itself.
    visited: Vec<Site>,
    /// The last character read from standard input.
    last_read: Option<Linear>,
}

#[derive(Default)]
pub(super) struct Search {
    suspects: FxHashSet<Site>,
    trails: Vec<Trail>,
    errors: Vec<Alarm>,
    /// Errors on guessed paths, and the suspects that some path has passed for good.
    candidates: Vec<Alarm>,
    survived: FxHashSet<Site>,
    is_incomplete: bool,
}

impl Engine<'_> {
    /// Gives the certain errors among the instructions that raised alarms.
    pub fn find_errors(mut self, suspects: FxHashSet<Site>) -> Vec<Alarm> {
        self.witness = Search { suspects, trails: vec![Trail::default()], ..Search::default() };
        self.run_root().iter().for_each(|exit| self.note_end(&exit.0));
        let is_complete = !self.is_exhausted() && !self.witness.is_incomplete;
        let Search { mut errors, candidates, survived, .. } = self.witness;
        for candidate in candidates.into_iter().filter(|one| is_complete && !survived.contains(&one.stack[0])) {
            if errors.iter().all(|error| error.stack != candidate.stack) {
                errors.push(candidate);
            }
        }
        errors
    }

    fn extend_trail(&mut self, state: &mut State, change: impl FnOnce(&mut Trail)) {
        if self.mode == Mode::Witness {
            let mut trail = self.witness.trails[state.trail as usize].clone();
            change(&mut trail);
            state.trail = self.witness.trails.len() as u32;
            self.witness.trails.push(trail);
        }
    }

    fn is_guessed(&self, state: &State) -> bool {
        self.mode != Mode::Witness || self.witness.trails[state.trail as usize].is_guessed
    }

    /// Notes that no run may really get here as this state says.
    pub fn note_guess(&mut self, state: &mut State) {
        if !self.is_guessed(state) {
            self.extend_trail(state, |trail| trail.is_guessed = true);
        }
    }

    pub(super) fn note_guess_unless_free(&mut self, state: &mut State, condition: &Linear) {
        if !condition.has_only(Origin::Free) {
            self.note_guess(state);
        }
    }

    /// Passes on what checking some cases of a state has found.
    pub(super) fn carry_guess(&mut self, from: &State, to: &mut State) {
        if self.is_guessed(from) {
            self.note_guess(to);
        }
    }

    /// Notes one of several ways on. It is `exact` if the outside world can really choose it.
    pub fn note_choice(&mut self, state: &mut State, exact: bool, what: &'static str) {
        let site = self.site;
        self.extend_trail(state, |trail| {
            trail.is_guessed |= !exact;
            trail.choices.retain(|choice| choice.0 != site);
            trail.choices.drain(..trail.choices.len().saturating_sub(MAX_STEPS_SHOWN - 1));
            trail.choices.push((site, what));
        });
    }

    /// Notes a character read from standard input, after whose end there are no more.
    pub fn note_read(&mut self, state: &mut State, character: &Linear) {
        let mut last = None;
        self.extend_trail(state, |trail| last = trail.last_read.replace(character.clone()));
        if let Some(last) = last {
            state.facts.assume_le(&(character + 1), &((last + 1) * 256));
        }
    }

    pub(super) fn note_visit(&mut self, state: &mut State) {
        let site = self.site;
        let is_suspect = self.mode == Mode::Witness && self.calls.is_empty() && self.witness.suspects.contains(&site);
        if is_suspect && !self.witness.trails[state.trail as usize].visited.contains(&site) {
            self.extend_trail(state, |trail| trail.visited.push(site));
        }
    }

    /// Notes that a path has ended. If an error ended it, that instruction has already been taken off its trail.
    pub fn note_end(&mut self, state: &State) {
        if self.mode == Mode::Witness {
            self.witness.survived.extend(&self.witness.trails[state.trail as usize].visited);
        }
    }

    pub(super) fn note_alarm(&mut self, state: &mut State, mut alarm: Alarm) {
        let is_new = self.witness.errors.iter().all(|error| error.stack != alarm.stack);
        // A call that went by a summary stands for all that happens inside it.
        if alarm.definite && is_new && alarm.stack.iter().any(|site| self.witness.suspects.contains(site)) {
            alarm.path = Some(self.witness.trails[state.trail as usize].choices.clone());
            if !self.is_guessed(state) && state.facts.has_witness() {
                self.witness.errors.push(alarm.clone());
            } else if self.calls.is_empty() && self.witness.candidates.iter().all(|known| known.stack != alarm.stack) {
                self.witness.candidates.push(alarm.clone());
            }
        }
        let site = self.site;
        self.extend_trail(state, |trail| {
            trail.is_guessed = true;
            trail.visited.retain(|&visited| !alarm.definite || visited != site);
        });
    }

    /// Reports an error if free values can make `margin` negative. Returns whether they alone decide that.
    pub(super) fn try_witness(&mut self, mut state: State, margin: &Linear, problem: &Problem) -> bool {
        let is_exact = !self.is_guessed(&state) && margin.has_only(Origin::Free);
        if is_exact && state.facts.assume(&(-margin - 1)) {
            let alarm = self.new_alarm(problem.clone(), true);
            self.note_alarm(&mut state, *alarm);
        }
        is_exact
    }

    /// Runs checks whose failure need not be an error, so that they only log their alarms.
    pub fn without_witness(&mut self, checks: impl FnOnce(&mut Self)) {
        let mode = self.mode;
        self.mode = if mode == Mode::Witness { Mode::Coarse } else { mode };
        checks(self);
        self.mode = mode;
    }

    pub(super) fn prune(&mut self, mut states: Vec<State>, limit: usize) -> Vec<State> {
        self.witness.is_incomplete = true;
        states.sort_by_key(|state| self.is_guessed(state));
        states.truncate(limit);
        states
    }

    pub(super) fn unroll(&mut self, id: FunctionId, labels: Range<Label>, waiting: &mut Waiting) {
        let outside = |waiting: &Waiting| {
            waiting.iter().filter(|entry| !labels.contains(entry.0)).map(|entry| entry.1.len()).sum::<usize>()
        };
        let mut open_rounds = 0;
        while waiting.range(labels.clone()).next().is_some() && !self.is_exhausted() {
            let before = outside(waiting);
            self.run_block(id, labels.start, waiting);
            self.run_blocks(id, labels.start + 1..labels.end, waiting);
            open_rounds += usize::from(outside(waiting) > before);
            let Some(again) = waiting.get_mut(&labels.start) else { break };
            again.iter_mut().for_each(State::collect_garbage);
            // Guessed paths count only if all are followed to their end.
            if self.witness.is_incomplete || open_rounds >= MAX_OPEN_ROUNDS / 4 {
                let count = again.len();
                again.retain(|state| !self.is_guessed(state) && open_rounds < MAX_OPEN_ROUNDS);
                self.witness.is_incomplete |= again.len() < count;
            }
            if again.is_empty() {
                waiting.remove(&labels.start);
            }
            self.log.clear();
            self.hints.clear();
        }
    }
}
