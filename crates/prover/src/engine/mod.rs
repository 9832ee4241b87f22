//! The abstract interpreter. It runs one function, with some of its callees, on sets of states, and logs events.

mod access;
mod arithmetic;
mod call;
mod callback;
mod control;
mod entry;
mod infer;
mod invariant;
mod loops;
mod recursion;
mod step;
mod summary;
mod witness;

pub use access::Located;

pub use step::Next;

use crate::event::{Alarm, Event, Need, Obligation, Problem};
use crate::guess::Assumptions;
use crate::schedule::Context;
use memtether_prover_domains::{Effort, Facts, Linear, Origin, Split};
use memtether_prover_ir::{Function, FunctionId, Kind, Label, Operand, Tag};
use memtether_prover_memory::{BlockId, Input, Pointer, Site, State, Target, Value, World};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::rc::Rc;

/// How many times one instruction may be tried again on narrower states.
const MAX_FORKS: u8 = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// [`Mode::Thorough`], with each short loop run round by round.
    Unrolling,
    /// For what [`Mode::Precise`] leaves in doubt: it keeps more states apart, and counts the nodes of lists.
    Thorough,
    Precise,
    Coarse,
    /// For what is too large even for [`Mode::Coarse`].
    Hasty,
    /// Follows single paths, with no joins, to find errors that really happen.
    Witness,
}

/// What a mode trades between time and precision.
struct Limits {
    /// How many states are kept apart at a block, and how many shapes at a loop's head.
    states: usize,
    shapes: usize,
    /// How many rounds of a loop are joined before widening starts.
    delay: u32,
    /// The highest cost of a callee that is analysed in place.
    inline_cost: u64,
    effort: Effort,
    /// How many relations a state keeps.
    relations: usize,
    /// The budget: so much for any function, and so much more for each of its instructions.
    work: (u64, u64),
}

impl Mode {
    pub fn is_precise(self) -> bool {
        self.is_thorough() || self == Self::Precise
    }

    fn is_thorough(self) -> bool {
        matches!(self, Self::Unrolling | Self::Thorough)
    }
    fn limits(self, is_main: bool) -> Limits {
        let (states, shapes, delay, inline_cost, effort, relations, work) = match (self, is_main) {
            (Self::Unrolling | Self::Thorough, true) => (32, 256, 3, u64::MAX, Effort::High, 96, (1_500_000, 0)),
            (Self::Unrolling | Self::Thorough, false) => (16, 48, 3, u64::MAX, Effort::High, 96, (40_000, 0)),
            (Self::Precise, true) => (12, 64, 2, u64::MAX, Effort::High, 96, (3_000_000, 0)),
            (Self::Precise, false) => (8, 24, 2, u64::MAX, Effort::High, 96, (40_000, 200)),
            (Self::Coarse, _) => (3, 1, 1, 150, Effort::Low, 24, (30_000, 200)),
            (Self::Hasty, _) => (2, 1, 0, 150, Effort::Least, 6, (300_000, 500)),
            (Self::Witness, true) => (24, 0, 0, u64::MAX, Effort::Low, 96, (200_000, 0)),
            (Self::Witness, false) => (8, 0, 0, 3_000, Effort::Low, 96, (10_000, 0)),
        };
        Limits { states, shapes, delay, inline_cost, effort, relations, work }
    }
}
/// A request to run an instruction again on each of some cases of its state.
pub enum Fork {
    /// That this is at least zero, and that it is not.
    Sign(Linear),
    /// One for each of the pointer's targets.
    Target(Rc<Pointer>),
    /// One for each way in which this node of a list or a tree can be.
    Unfold(Target),
}

impl From<Split> for Fork {
    fn from(split: Split) -> Self {
        Self::Sign(split.0)
    }
}

/// A run: its log, and the states in which the function returns, each with the result.
pub struct Run {
    /// If not, the budget ran out, and the rest covers only some cases.
    pub is_whole: bool,
    pub log: Vec<Event>,
    pub inputs: Vec<Input>,
    pub exits: Vec<(State, Value)>,
    pub written_tags: BTreeSet<Tag>,
}

pub struct Engine<'a> {
    pub context: &'a Context<'a>,
    pub world: World<'a>,
    pub log: Vec<Event>,
    /// The instruction being run, and what its checks are for.
    pub site: Site,
    pub obligation: Obligation,
    /// The function whose contract or summary is being checked.
    pub callee: Option<&'a str>,
    /// Whether a fork that only adds precision is welcome, and whether one that is needed is still possible.
    pub may_split: bool,
    pub may_fork: bool,
    root: FunctionId,
    mode: Mode,
    limits: Limits,
    assumptions: &'a Assumptions,
    /// The calls that lead to the current function, outermost first.
    calls: Vec<Site>,
    /// What the code has compared with zero: likely bounds for a loop's invariant.
    hints: Vec<Linear>,
    /// No facts, but the supply of symbols and the count of work that all states share.
    origin: Facts,
    budget: u64,
    /// The inputs whose size was stated, so that none is to be inferred.
    sized: Vec<BlockId>,
    /// The conditions on the inputs that have been asked for, which must all be possible together.
    conditions: Vec<Linear>,
    /// How the caller's memory has been written.
    written_tags: BTreeSet<Tag>,
    /// The heads of the loops that have proved too long to unroll.
    long_loops: Vec<(FunctionId, Label)>,
    /// The invariant that each loop had when it was last left, by its head and the calls that lead to it.
    last_invariants: FxHashMap<Vec<Site>, invariant::Invariant>,
    recursions: recursion::Table,
    witness: witness::Search,
}

impl<'a> Engine<'a> {
    pub fn new(context: &'a Context<'a>, root: FunctionId, mode: Mode, assumptions: &'a Assumptions) -> Self {
        let (overview, is_main) = (&context.overview, context.is_main(root));
        let at_start = is_main && !overview.has_constructors;
        let mut world = World::new(context.program, &overview.links, at_start);
        world.counts_nodes = mode.is_thorough();
        world.strings = assumptions.strings.iter().cloned().collect();
        let (limits, site) = (mode.limits(is_main), Site { function: root, index: 0 });
        let limits = Limits { inline_cost: if context.settings.is_quick { 0 } else { limits.inline_cost }, ..limits };
        let budget = limits.work.0 + limits.work.1 * context.program.function(root).code.len() as u64;
        let origin = Facts::with_room_for(limits.relations);
        let (log, callee, calls, hints, sized, conditions, written_tags, recursions, witness) = Default::default();
        let (obligation, may_split, may_fork) = (Obligation::Instruction(site), false, false);
        Self {
            context,
            world,
            log,
            site,
            obligation,
            callee,
            may_split,
            may_fork,
            root,
            mode,
            limits,
            assumptions,
            calls,
            hints,
            origin,
            budget,
            sized,
            conditions,
            written_tags,
            long_loops: Vec::new(),
            last_invariants: FxHashMap::default(),
            recursions,
            witness,
        }
    }

    pub fn run(mut self) -> Run {
        let exits = self.run_root();
        let inputs = self.world.inputs().clone();
        Run { is_whole: !self.is_exhausted(), log: self.log, inputs, exits, written_tags: self.written_tags }
    }

    /// Where the values that the outside world chooses come from. Only the search for errors needs to know that it does.
    pub fn chosen(&self) -> Origin {
        if self.mode == Mode::Witness { Origin::Free } else { Origin::Derived }
    }

    fn is_exhausted(&self) -> bool {
        self.origin.work() > self.budget
    }

    fn give_up(&mut self) {
        self.origin.charge(self.budget as usize + 1);
    }

    fn function(&self) -> &'a Function {
        self.context.program.function(self.site.function)
    }

    fn operand(&self, state: &State, operand: &Operand, kind: &Kind) -> Value {
        match operand {
            Operand::Register(register) => state.frame().get(*register).cloned().unwrap_or(Value::NOTHING),
            constant => self.world.constant(self.site.function.module, constant, kind),
        }
    }

    /// Runs `attempt` on a state, and again on each case that it asks for, until it has an answer for all.
    pub fn cases<T>(
        &mut self,
        state: State,
        mut attempt: impl FnMut(&mut Self, &mut State) -> Result<T, Fork>,
    ) -> Vec<(State, T)> {
        let (may_split, mut done, mut waiting) = (self.may_split, Vec::new(), vec![(state, 0)]);
        while let Some((mut state, forks)) = waiting.pop() {
            self.may_fork = forks < MAX_FORKS;
            self.may_split = may_split && forks < MAX_FORKS / 3;
            match attempt(self, &mut state) {
                Ok(answer) => done.push((state, answer)),
                Err(_) if forks >= 2 * MAX_FORKS || self.is_exhausted() => self.give_up(),
                Err(fork) => waiting.extend(self.fork(state, fork).into_iter().map(|case| (case, forks + 1))),
            }
        }
        self.may_split = may_split;
        done
    }

    fn fork(&mut self, state: State, fork: Fork) -> Vec<State> {
        self.origin.charge(4);
        let (mut cases, is_exact) = match fork {
            Fork::Sign(value) => {
                let side =
                    |side: Linear| Some(state.clone()).and_then(|mut case| case.facts.assume(&side).then_some(case));
                ([-&value - 1, value.clone()].into_iter().filter_map(side).collect(), value.has_only(Origin::Free))
            }
            Fork::Target(pointer) => {
                let narrowed = |&target: &Target| {
                    let mut case = state.clone();
                    case.narrow(&pointer, target);
                    case
                };
                (pointer.targets.iter().map(narrowed).collect(), false)
            }
            Fork::Unfold(target) => (state.unfold(&self.world, target), false),
        };
        if cases.len() > 1 && !is_exact {
            cases.iter_mut().for_each(|case| self.note_guess(case));
        }
        cases
    }

    /// Whether `value` is at least zero, by a fork if need be. Gives nothing when no more forks are possible.
    pub fn settle(&self, state: &State, value: &Linear) -> Result<Option<bool>, Fork> {
        match state.facts.decide(value) {
            None if self.may_fork && !value.overflowed() => Err(Fork::Sign(value.clone())),
            answer => Ok(answer),
        }
    }

    fn new_alarm(&self, problem: Problem, definite: bool) -> Box<Alarm> {
        let stack = [self.site].into_iter().chain(self.calls.iter().rev().copied()).collect();
        Box::new(Alarm { problem, stack, definite, callee: self.callee.map(String::from), path: None })
    }

    /// Reports what could not be shown. The analysis goes on as if it did not happen.
    pub fn alarm(&mut self, state: &mut State, problem: Problem, definite: bool) {
        let alarm = self.new_alarm(problem, definite);
        if self.mode == Mode::Witness {
            return self.note_alarm(state, *alarm);
        }
        self.log.push(Event::Failed(self.obligation, alarm));
        if !definite {
            self.pass();
        }
    }

    pub fn unmodelled(&mut self, state: &mut State, what: impl Into<String>) {
        self.alarm(state, Problem::Unmodelled(what.into()), false);
    }

    /// Notes that some case got past the current instruction's checks.
    pub fn pass(&mut self) {
        if self.mode != Mode::Witness {
            self.log.push(Event::Passed(self.obligation, self.calls.is_empty()));
        }
    }

    pub fn need(&mut self, need: Need) {
        self.log.push(Event::Needs(self.obligation, need));
    }
}
