//! The analysis of one function: which attempts are made, and what is kept of the best.

use crate::engine::{Assumptions, Engine, Mode, Run};
use crate::event::{Alarm, Event, Need, Obligation, Problem};
use crate::schedule::Context;
use memtether_prover_domains::{Interval, Linear};
use memtether_prover_ir::{FunctionId, Kind, Tag};
use memtether_prover_memory::{BlockId, Clobbers, Data, Input, InputId, Source};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;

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
    /// Whether it ran out of budget, so that nothing else here says anything.
    pub abandoned: bool,
    pub summary: Summary,
    pub outcomes: FxHashMap<Obligation, Outcome>,
    pub alarms: Vec<Alarm>,
    pub entered: BTreeSet<FunctionId>,
    pub summarized: BTreeSet<FunctionId>,
    pub unsummarized: BTreeSet<FunctionId>,
    pub lost_control: bool,
}

pub fn analyze(context: &Context, id: FunctionId) -> Analysis {
    let affordable = if context.is_main(id) { PRECISE_COST_OF_MAIN } else { PRECISE_COST };
    let modes = [Mode::Precise, Mode::Coarse, Mode::Hasty];
    let attempt = |mode, assumptions: &Assumptions| {
        Engine::new(context, id, mode, assumptions).run().map(|run| digest(context, run))
    };
    let mut assumptions = Assumptions::default();
    let mut modes = modes.into_iter().skip(usize::from(context.overview.outline(id).cost > affordable));
    let Some((mode, mut best)) = modes.find_map(|mode| Some((mode, attempt(mode, &assumptions)?))) else {
        return Analysis { abandoned: true, ..Analysis::default() };
    };
    let guessed = guess_assumptions(context, &best, mode);
    if guessed != assumptions
        && let Some(other) = attempt(mode, &guessed).filter(|other| other.alarms.len() < best.alarms.len())
    {
        (best, assumptions) = (other, guessed);
    }
    find_errors(context, id, &assumptions, &mut best);
    let is_doubt = |alarm: &Alarm| alarm.path.is_none() && is_suspect(alarm);
    if mode == Mode::Precise
        && !best.alarms.is_empty()
        && best.alarms.iter().all(is_doubt)
        && context.overview.outline(id).cost <= affordable / 4
    {
        let better = attempt(Mode::Thorough, &assumptions).filter(|other| other.alarms.len() < best.alarms.len());
        return better.unwrap_or(best);
    }
    best
}

/// Whether an alarm may be a real error, as opposed to a limit of the prover.
fn is_suspect(alarm: &Alarm) -> bool {
    !matches!(alarm.problem, Problem::Unmodelled(_) | Problem::Callee(_))
}

/// Replaces each alarm that can be shown to be an error with that error.
fn find_errors(context: &Context, id: FunctionId, assumptions: &Assumptions, analysis: &mut Analysis) {
    let may_be_certain = |alarm: &&Alarm| is_suspect(alarm) && !matches!(alarm.problem, Problem::Untracked(_));
    let suspects: FxHashSet<_> = analysis.alarms.iter().filter(may_be_certain).map(|alarm| alarm.stack[0]).collect();
    if !suspects.is_empty() {
        for error in Engine::new(context, id, Mode::Witness, assumptions).find_errors(suspects) {
            analysis.alarms.retain(|alarm| alarm.stack != error.stack);
            analysis.alarms.push(error);
        }
    }
}
/// A scan that runs off an argument may be over a string, and a walk that gets lost may be over a list.
fn guess_assumptions(context: &Context, analysis: &Analysis, mode: Mode) -> Assumptions {
    let mut guess = Assumptions::default();
    let inputs = &analysis.summary.inputs;
    let types = |input: &Input| &context.program.module(input.module).types;
    for alarm in &analysis.alarms {
        if let Problem::Bounds { subject, .. } = &alarm.problem
            && let BlockId::Input(input) = subject.id
            && let input = &inputs[input as usize]
            && input.depth == 0
            && types(input).name(input.pointee) == "char"
        {
            guess.strings.insert(input.name.clone());
        }
    }
    if mode == Mode::Precise && analysis.alarms.iter().any(|alarm| matches!(alarm.problem, Problem::Untracked(_))) {
        let is_node = |input: &&Input| input.kind == Kind::Pointer && !types(input).links(input.pointee).is_empty();
        let is_first = |input: &&Input| match input.source {
            Source::Load { from: BlockId::Input(parent), .. } => {
                input.depth == 1 && !is_node(&&inputs[parent as usize])
            }
            _ => true,
        };
        guess.shapes = inputs.iter().filter(is_node).filter(is_first).map(|input| input.name.clone()).collect();
    }
    guess
}

/// Needs with the same key differ only in a constant, and the strongest stands for them all.
fn key(need: &Need, inputs: &[Input], context: &Context) -> (Need, i128) {
    match need {
        Need::Room { input, bytes, nonnull } => {
            let Input { module, pointee, .. } = inputs[*input as usize];
            let declared = context.program.module(module).types.size(pointee).unwrap_or(0);
            let beyond = Linear::from(i128::from(bytes.as_constant().is_some_and(|bytes| bytes > declared.into())));
            (Need::Room { input: *input, bytes: bytes.direction() + &beyond, nonnull: *nonnull }, bytes.constant())
        }
        Need::Holds(value) => (Need::Holds(value.direction()), -value.constant()),
        other => (other.clone(), 0),
    }
}

fn digest(context: &Context, run: Run) -> Analysis {
    let mut analysis = Analysis::default();
    let mut strongest = BTreeMap::<Need, (i128, Need)>::new();
    let mut needed = FxHashSet::default();
    let (mut touches, mut passed, mut alarms) = (BTreeSet::new(), FxHashSet::default(), Vec::new());
    for event in run.log {
        match event {
            Event::Passed(obligation, is_own) => {
                analysis.outcomes.entry(obligation).or_default();
                passed.extend(is_own.then_some(obligation));
            }
            Event::Needs(obligation, need) => {
                let (key, strength) = key(&need, &run.inputs, context);
                if strongest.get(&key).is_none_or(|known| known.0 < strength) {
                    strongest.insert(key.clone(), (strength, need));
                }
                needed.insert((obligation, key));
            }
            Event::Failed(obligation, alarm) => {
                let outcome = analysis.outcomes.entry(obligation).or_default();
                outcome.failed = true;
                outcome.is_suspect |= !matches!(alarm.problem, Problem::Untracked(_));
                alarms.push((Some(obligation), *alarm));
            }
            Event::Excused(alarm) => alarms.push((None, *alarm)),
            Event::Touched(block, bytes, writes) => {
                _ = touches.insert(Touch { block, writes, first: bytes.low, last: bytes.high })
            }
            Event::Released(input) => _ = analysis.summary.releases.insert(input),
            Event::Entered(id) => _ = analysis.entered.insert(id),
            Event::Summarized(id) => _ = analysis.summarized.insert(id),
            Event::Unsummarized(id) => _ = analysis.unsummarized.insert(id),
            Event::LostControl => analysis.lost_control = true,
        }
    }
    let keys: Vec<_> = strongest.keys().collect();
    for (obligation, key) in needed {
        analysis.outcomes.entry(obligation).or_default().needs.extend(keys.binary_search(&&key));
    }
    for (obligation, mut alarm) in alarms {
        // An instruction that fails whenever it is reached is wrong. In a callee, it may just never be reached so.
        let own = Obligation::Instruction(alarm.stack[0]);
        if alarm.definite && alarm.stack.len() == 1 && obligation.is_none_or(|one| one == own) && !passed.contains(&own)
        {
            alarm.path = Some(Vec::new());
        } else if obligation.is_none() {
            continue;
        }
        add_alarm(&mut analysis.alarms, alarm);
    }
    let mut summary = Summary {
        needs: strongest.into_values().map(|entry| entry.1).collect(),
        inputs: run.inputs,
        ..std::mem::take(&mut analysis.summary)
    };
    (summary.touches, summary.written_tags) = (coalesce(touches), run.written_tags);
    let blocks: BTreeSet<_> = summary.touches.iter().map(|touch| touch.block).collect();
    let is_input = |block: &BlockId| matches!(block, BlockId::Input(_));
    if blocks.len() > 1 && blocks.iter().any(is_input) && summary.touches.iter().any(|touch| touch.writes) {
        summary.needs.extend([true, false].map(|structs| Need::Apart { structs }));
    }
    let mut ranges = Vec::new();
    for (index, (state, result)) in run.exits.iter().enumerate() {
        summary.clobbers.add(&state.clobbers);
        let given = state.blocks.iter().filter(|entry| is_input(entry.0));
        let fills =
            given.flat_map(|(&id, block)| block.contents.written_fields().map(move |(at, width)| (id, at, width)));
        summary.fills = fills.filter(|fill| index == 0 || summary.fills.contains(fill)).collect();
        ranges.push(if let Data::Integer(number, _) = &result.data { Some(state.facts.range(number)) } else { None });
    }
    summary.returns = !run.exits.is_empty();
    summary.result = ranges.into_iter().reduce(|all, one| Some(all?.hull(one?))).flatten();
    if summary.needs.iter().any(|need| matches!(need, Need::Shape(_))) {
        (summary.clobbers.everything, summary.clobbers.freed) = (true, true);
    }
    Analysis { summary, ..analysis }
}

/// Keeps one alarm for each place and sort of problem.
fn add_alarm(alarms: &mut Vec<Alarm>, alarm: Alarm) {
    let same =
        |old: &&mut Alarm| old.stack == alarm.stack && discriminant(&old.problem) == discriminant(&alarm.problem);
    let Some(old) = alarms.iter_mut().rev().take(256).find(same) else { return alarms.push(alarm) };
    if let (
        Problem::Bounds { subject, offsets, length, .. },
        Problem::Bounds { subject: other, offsets: more, length: longer, .. },
    ) = (&mut old.problem, alarm.problem)
        && subject.segment == other.segment
    {
        (*offsets, *length) = (offsets.hull(more), length.hull(longer));
        subject.size = subject.size.zip(other.size).map(|(own, other)| own.hull(other));
    }
}

/// Merges ranges that overlap or meet.
fn coalesce(touches: BTreeSet<Touch>) -> Vec<Touch> {
    let mut merged: Vec<Touch> = Vec::new();
    for touch in touches {
        match merged.last_mut() {
            Some(last) if (last.block, last.writes) == (touch.block, touch.writes) && touch.first <= last.last + 1 => {
                last.last = last.last.max(touch.last);
            }
            _ => merged.push(touch),
        }
    }
    merged
}
