//! The analysis of one function: which attempts are made, and what is kept of the best.

use crate::digest::digest;
use crate::engine::{Engine, Mode};
use crate::event::{Alarm, Need, Obligation, Problem};
use crate::guess::{Assumptions, Guess};
use crate::schedule::Context;
use memtether_prover_domains::Interval;
use memtether_prover_ir::{FunctionId, Tag};
use memtether_prover_memory::{BlockId, Clobbers, Input, InputId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
/// The highest cost of a function, with its callees, for which the precise mode is tried.
const PRECISE_COST: u64 = 3_000;
const PRECISE_COST_OF_MAIN: u64 = 200_000;

/// Bytes of an input's block or of a global that a function may read or write.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Touch {
    pub block: BlockId,
    pub writes: bool,
    pub first: i128,
    pub last: i128,
}

/// What a call needs and does.
#[derive(Default)]
pub struct Summary {
    pub inputs: Vec<Input>,
    pub needs: Vec<Need>,
    pub touches: Vec<Touch>,
    /// The scalars that every return has written: block, offset and width.
    pub fills: Vec<(BlockId, i128, u64)>,
    /// The inputs whose blocks it may free.
    pub releases: BTreeSet<InputId>,
    pub clobbers: Clobbers,
    /// How it writes through its inputs, for a caller that does not know where those point.
    pub written_tags: BTreeSet<Tag>,
    pub returns: bool,
    pub result: Option<Interval>,
}

impl Summary {
    pub fn is_callback(&self, id: InputId) -> bool {
        self.needs.iter().any(|need| matches!(*need, Need::Callback { input, .. } if input == id))
    }
}

/// How an obligation fared, over all the times that it was met.
#[derive(Default)]
pub struct Outcome {
    pub failed: bool,
    /// Whether it failed for another reason than that a pointer is not tracked.
    pub is_suspect: bool,
    /// Indices into the summary's needs.
    pub needs: Vec<usize>,
}

#[derive(Default)]
pub struct Analysis {
    /// Whether it ran out of budget, so that nothing else here says anything but the alarms.
    pub abandoned: bool,
    pub summary: Summary,
    pub outcomes: FxHashMap<Obligation, Outcome>,
    pub alarms: Vec<Alarm>,
    pub entered: BTreeSet<FunctionId>,
    pub summarized: BTreeSet<FunctionId>,
    pub unsummarized: BTreeSet<FunctionId>,
    pub lost_control: bool,
    /// The needs that anything may rest on, as indices into the summary's.
    pub assumed: Vec<usize>,
}

struct Attempts<'a> {
    context: &'a Context<'a>,
    id: FunctionId,
    /// How the best analysis so far was made.
    mode: Mode,
    assumptions: Assumptions,
    best: Analysis,
}

pub fn analyze(context: &Context, id: FunctionId) -> Analysis {
    let (outline, assumptions) = (context.overview.outline(id), Assumptions::default());
    let affordable = if context.is_main(id) { PRECISE_COST_OF_MAIN } else { PRECISE_COST };
    let is_small = !context.settings.is_quick && outline.cost <= affordable;
    let mut modes = [Mode::Precise, Mode::Coarse, Mode::Hasty].into_iter().skip(usize::from(!is_small));
    let mut leads = Vec::new();
    let finish = |mode| {
        let run = Engine::new(context, id, mode, &assumptions).run();
        if run.is_whole {
            return Some((mode, digest(context, run)));
        }
        // What a precise attempt had found when it ran out is nearer to the fault than what a coarse one finds.
        if mode == Mode::Precise && run.inputs.is_empty() {
            leads.extend(digest(context, run).alarms.into_iter().map(|alarm| Alarm { path: None, ..alarm }));
        }
        None
    };
    let Some((mode, mut best)) = modes.find_map(finish) else {
        return Analysis { abandoned: true, alarms: leads, ..Analysis::default() };
    };
    if !best.alarms.is_empty() {
        best.alarms.extend(leads);
    }
    let mut attempts = Attempts { context, id, mode, assumptions, best };
    attempts.find_errors();
    Guess::ALL
        .into_iter()
        .filter(|&guess| is_small || guess == Guess::Strings)
        .for_each(|guess| attempts.try_guess(guess));
    if attempts.mode == Mode::Precise
        && outline.cost <= affordable / 4
        && attempts.retry(Mode::Thorough)
        && outline.loops
    {
        attempts.retry(Mode::Unrolling);
    }
    attempts.best
}

fn attempt(context: &Context, id: FunctionId, mode: Mode, assumptions: &Assumptions) -> Option<Analysis> {
    Some(Engine::new(context, id, mode, assumptions).run()).filter(|run| run.is_whole).map(|run| digest(context, run))
}

/// Whether an alarm may be a real error, as opposed to a limit of the prover.
fn is_suspect(alarm: &Alarm) -> bool {
    !matches!(alarm.problem, Problem::Unmodelled(_) | Problem::Callee(_))
}

impl Attempts<'_> {
    fn is_wrong(&self) -> bool {
        self.best.alarms.iter().any(|alarm| alarm.path.is_some())
    }

    /// Replaces each alarm that can be shown to be an error with that error.
    fn find_errors(&mut self) {
        // From the start of a program, single paths keep track of what joins have lost.
        let is_main = self.context.is_main(self.id);
        let may_be_certain = |alarm: &&Alarm| match alarm.problem {
            Problem::Unmodelled(_) => false,
            Problem::Untracked(_) | Problem::Callee(_) => is_main,
            _ => true,
        };
        let suspects: FxHashSet<_> =
            self.best.alarms.iter().filter(may_be_certain).map(|alarm| alarm.stack[0]).collect();
        if suspects.is_empty() {
            return;
        }
        let mut errors = Engine::new(self.context, self.id, Mode::Witness, &self.assumptions).find_errors(suspects);
        self.widen_offsets(&mut errors);
        for error in errors {
            self.best.alarms.retain(|alarm| alarm.stack != error.stack);
            self.best.alarms.push(error);
        }
    }

    /// An error is found at its first bad offset. All the offsets that the access has say more of the mistake.
    fn widen_offsets(&self, errors: &mut [Alarm]) {
        let is_bounds = errors.iter().any(|error| matches!(error.problem, Problem::Bounds { .. }));
        let assumptions = Assumptions { ignores_errors: true, ..Assumptions::default() };
        let whole =
            (is_bounds && self.mode == Mode::Precise).then(|| attempt(self.context, self.id, self.mode, &assumptions));
        for alarm in whole.flatten().map(|whole| whole.alarms).unwrap_or_default() {
            for error in errors.iter_mut().filter(|error| error.stack == alarm.stack) {
                if let (Problem::Bounds { offsets, subject, .. }, Problem::Bounds { offsets: all, subject: same, .. }) =
                    (&mut error.problem, &alarm.problem)
                    && (subject.segment, subject.size) == (same.segment, same.size)
                    && offsets.within(*all)
                    && all.within(Interval::of_width(24))
                {
                    *offsets = *all;
                }
            }
        }
    }

    fn try_guess(&mut self, guess: Guess) {
        if self.is_wrong() || self.context.is_main(self.id) {
            return;
        }
        // A walk over a tree that is taken for any memory may be what has made the precise mode fail.
        let mode = if guess == Guess::Shapes { Mode::Precise } else { self.mode };
        for assumptions in guess.options(self.context.program, self.id, &self.assumptions, &self.best) {
            if self.best.alarms.is_empty() {
                return;
            }
            let Some(mut other) = attempt(self.context, self.id, mode, &assumptions) else { continue };
            // Only a guess that settles every doubt is worth asking of callers, unless it is as safe as a string.
            if other.alarms.len() < if guess == Guess::Strings { self.best.alarms.len() } else { 1 } {
                // An error that shows only now may be the guess's fault.
                other.alarms.iter_mut().for_each(|alarm| alarm.path = None);
                (self.mode, self.assumptions, self.best) = (mode, assumptions, other);
            }
        }
    }

    /// Looks again at the doubts that are left. Returns false if there is no point in looking harder.
    fn retry(&mut self, mode: Mode) -> bool {
        let is_in_doubt = !self.best.alarms.is_empty() && !self.is_wrong() && self.best.alarms.iter().all(is_suspect);
        let Some(mut other) = is_in_doubt.then(|| attempt(self.context, self.id, mode, &self.assumptions)).flatten()
        else {
            return false;
        };
        if self.assumptions != Assumptions::default() {
            other.alarms.iter_mut().for_each(|alarm| alarm.path = None);
        }
        let is_shared = |alarm: &Alarm| other.alarms.iter().any(|peer| peer.stack[0] == alarm.stack[0]);
        let is_plain =
            self.context.is_main(self.id) && self.best.summary.needs.is_empty() && other.summary.needs.is_empty();
        // A run's first fault raises an alarm in every analysis, so one that any of them lacks is false.
        // That fails if one of them has lost a member's bounds, or has read through an untracked pointer.
        let is_common = |alarm: &Alarm| {
            is_suspect(alarm)
                && !matches!(alarm.problem, Problem::Bounds { member: Some(_), .. } | Problem::Untracked(_))
        };
        if is_plain
            && other.alarms.iter().chain(&self.best.alarms).all(is_common)
            && !self.best.alarms.iter().any(is_shared)
        {
            self.best.alarms.clear();
            self.best.outcomes.values_mut().for_each(|outcome| (outcome.failed, outcome.is_suspect) = (false, false));
        } else if other.alarms.len() < self.best.alarms.len() {
            self.best = other;
        }
        true
    }
}
