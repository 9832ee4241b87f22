//! States that are widened until they cover all that reaches a loop's head or a recursive function.

use super::{Engine, Mode};
use memtether_prover_domains::{Linear, Strategy, Substitution};
use memtether_prover_memory::{Data, Joined, Segment, Site, State, Widening};
use std::sync::LazyLock;

/// After this many rounds no new relation is looked for, after the next no hint is used, and after the last the
/// analysis gives up.
const ROUNDS: [u32; 3] = [7, 15, 66];
const MAX_HEAP_BLOCKS: usize = 20;
const MAX_RESTARTS: u32 = 3;
const MAX_HINTS: usize = 96;

static TRACED: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("MEMTETHER_TRACE").ok());

pub(super) struct Invariant {
    pub state: State,
    /// How many of its forms code has been run from, and whether the present one is yet to be counted.
    rounds: u32,
    is_new: bool,
    /// Whether it has stopped telling the blocks of one site apart, since their shape would not settle.
    is_collapsed: bool,
    /// The rounds since a variable last began to vary, and how many more times that may start the count again.
    age: u32,
    restarts: u32,
    /// How many times it grew in the contents of blocks alone.
    stalls: u32,
    hints: Vec<Linear>,
}

impl Invariant {
    pub fn new(state: State) -> Self {
        Self {
            state,
            rounds: 0,
            is_new: true,
            is_collapsed: false,
            age: 0,
            restarts: MAX_RESTARTS,
            stalls: 0,
            hints: Vec::new(),
        }
    }

    /// Counts a round, in which the code compared these with zero. Unless it `feeds_back`, the invariant grows only
    /// as others do, so that widening is left to them.
    pub fn learn(&mut self, mut hints: Vec<Linear>, feeds_back: bool) {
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
        let step = u32::from(std::mem::take(&mut self.is_new));
        (self.hints, self.rounds, self.age) = (hints, self.rounds + step, self.age + step * u32::from(feeds_back));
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
    /// The invariant of a loop that is entered again, in these states.
    pub(super) fn resume_invariant(&self, last: Invariant, mut entering: Vec<State>) -> Invariant {
        entering.insert(0, last.state);
        let mut state = self.join_where(entering, |_, _| true).pop().unwrap_or_default();
        state.canonicalize(&self.world);
        Invariant { state, rounds: 0, age: last.age.min(self.limits.delay + 1), ..last }
    }

    /// If the invariant covers `state`, gives the values of its symbols there. If not, widens it.
    pub(super) fn absorb(&mut self, invariant: &mut Invariant, mut state: State) -> Option<Substitution> {
        let is_hopeless = invariant.rounds >= ROUNDS[2] / 3
            || invariant.state.blocks.values().filter(|block| matches!(block.segment, Segment::Heap(_))).count()
                > MAX_HEAP_BLOCKS;
        invariant.is_collapsed |= is_hopeless;
        if invariant.is_collapsed {
            state.collapse();
        }
        let age = invariant.age * if self.mode.is_precise() { 1 } else { 2 };
        let hints = if age < ROUNDS[1] { &invariant.hints[..] } else { &[] };
        let widens = invariant.age > self.limits.delay;
        let numbers = if widens { Strategy::Widen { hints, discover: age < ROUNDS[0] } } else { Strategy::Join };
        let (contents, margins) =
            (invariant.stalls >= 2 || age >= ROUNDS[1], if self.mode.is_thorough() { hints } else { &[] });
        let how = Widening { numbers, contents, effort: self.limits.effort, margins };
        let spare = (widens && invariant.restarts > 0 && self.mode.is_precise()).then(|| state.clone());
        let (mut wider, numbers) = match invariant.state.widen(&self.world, state, how, true) {
            Joined::Covered(values) => return Some(values),
            Joined::Grew { state, numbers } => (state, numbers),
        };
        // What has only now begun to vary, such as the capacity of a vector, has had no chance to show its relations.
        if let Some(state) = spare.filter(|_| wider.symbols().len() > invariant.state.symbols().len()) {
            wider = invariant.state.join(&self.world, state, self.limits.effort);
            (invariant.age, invariant.restarts) = (self.limits.delay, invariant.restarts - 1);
        }
        wider.canonicalize(&self.world);
        if invariant.is_collapsed {
            wider.collapse();
        }
        (invariant.state, invariant.is_new) = (wider, true);
        invariant.stalls += u32::from(!numbers);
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
                    mode if mode.is_precise() => self.join_by_shape(states),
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
