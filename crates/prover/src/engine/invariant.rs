//! States that are widened until they cover all that reaches a loop's head or a recursive function.

use super::{Engine, Mode};
use memtether_prover_domains::{Linear, Strategy, Substitution};
use memtether_prover_memory::{Data, Joined, Site, State, Widening};
use std::sync::LazyLock;

/// After this many rounds no new relation is looked for, after the next no hint is used, and after the last the
/// analysis gives up.
const ROUNDS: [u32; 3] = [6, 10, 40];
const MAX_HINTS: usize = 96;

static TRACED: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("MEMTETHER_TRACE").ok());

pub(super) struct Invariant {
    pub state: State,
    /// How many times code has been run from it.
    pub rounds: u32,
    /// How many times it grew in the contents of blocks alone.
    stalls: u32,
    hints: Vec<Linear>,
}

impl Invariant {
    pub fn new(state: State) -> Self {
        Self { state, rounds: 0, stalls: 0, hints: Vec::new() }
    }

    /// Counts a round, in which the code compared these with zero.
    pub fn learn(&mut self, mut hints: Vec<Linear>) {
        let own = self.state.symbols();
        hints.retain(|hint| hint.symbols().any(|symbol| own.binary_search(&symbol).is_ok()));
        // What a round compares is often the next value of a variable: that plus something new.
        let plain = hints
            .iter()
            .map(|hint| hint.substitute(|symbol| own.binary_search(&symbol).is_err().then(Linear::default)));
        hints.extend(plain.collect::<Vec<_>>());
        hints.sort();
        hints.dedup();
        hints.truncate(MAX_HINTS);
        (self.hints, self.rounds) = (hints, self.rounds + 1);
    }
}

impl Engine<'_> {
    /// Shows an invariant that code is about to be run from, if the function being proved is the one to trace.
    pub(super) fn trace(&self, site: Site, invariant: &Invariant) {
        let program = self.context.program;
        if TRACED.as_ref() == Some(&program.function(self.root).name) {
            let line = program.function(site.function).code[site.index as usize].at.line;
            eprintln!("line {line}, round {}, work {}:\n{}", invariant.rounds, self.origin.work(), invariant.state);
        }
    }
    /// If the invariant covers `state`, gives the values of its symbols there. If not, widens it.
    pub(super) fn absorb(&mut self, invariant: &mut Invariant, state: State) -> Option<Substitution> {
        let rounds = invariant.rounds * if self.mode.is_precise() { 1 } else { 2 };
        let hints = if rounds < ROUNDS[1] { &invariant.hints[..] } else { &[] };
        let numbers = match invariant.rounds <= self.limits.delay {
            true => Strategy::Join,
            false => Strategy::Widen { hints, discover: rounds < ROUNDS[0] },
        };
        let contents = invariant.stalls >= 2 || rounds >= ROUNDS[1];
        match invariant.state.widen(
            &self.world,
            state,
            Widening { numbers, contents, effort: self.limits.effort },
            true,
        ) {
            Joined::Covered(values) => return Some(values),
            Joined::Grew { mut state, numbers } => {
                state.canonicalize(&self.world);
                invariant.state = state;
                invariant.stalls += u32::from(!numbers);
            }
        }
        if invariant.rounds > ROUNDS[2] {
            self.give_up();
        }
        None
    }

    /// Joins states until at most `limit` are left, starting with those that are most alike.
    pub(super) fn reduce(&mut self, mut states: Vec<State>, limit: usize) -> Vec<State> {
        if states.len() <= limit {
            return states;
        }
        if self.mode == Mode::Witness {
            return self.prune(states, limit);
        }
        states.iter_mut().for_each(State::tidy);
        if limit > 1 {
            // A register that is a constant in every state is a flag or a status, which a branch will ask for.
            let constant = |state: &State, register| match &state.frame().get(register)?.data {
                Data::Integer(number, _) => number.as_constant(),
                _ => None,
            };
            let registers = states[0].frame().0.iter().map(|entry| entry.0);
            let flags: Vec<_> =
                registers.filter(|&one| states.iter().all(|state| constant(state, one).is_some())).collect();
            let same_flags = |a: &State, b: &State| flags.iter().all(|&flag| constant(a, flag) == constant(b, flag));
            states = self.join_where(states, |a, b| same_flags(a, b) && a.has_shape_of(&self.world, b));
            if states.len() > limit.max(self.limits.shapes)
                || states.len() > limit && !flags.is_empty() && self.mode.is_precise()
            {
                states = match self.mode {
                    Mode::Thorough | Mode::Precise => self.join_by_shape(states),
                    _ => self.join_where(states, same_flags),
                };
            }
        }
        if states.len() > limit.max(self.limits.shapes) { self.join_where(states, |_, _| true) } else { states }
    }

    pub(super) fn join_by_shape(&self, states: Vec<State>) -> Vec<State> {
        self.join_where(states, |a, b| a.has_shape_of(&self.world, b))
    }

    pub(super) fn join_where(&self, states: Vec<State>, alike: impl Fn(&State, &State) -> bool) -> Vec<State> {
        let mut joined: Vec<State> = Vec::new();
        for state in states.into_iter().take_while(|_| !self.is_exhausted()) {
            match joined.iter_mut().find(|old| alike(old, &state)) {
                Some(old) => *old = old.join(&self.world, state, self.limits.effort),
                None => joined.push(state),
            }
        }
        joined
    }
}
