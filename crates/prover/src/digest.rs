//! Turns the log of a run into what is kept of it.

use crate::analysis::{Analysis, Summary, Touch};
use crate::engine::Run;
use crate::event::{Alarm, Event, Need, Obligation, Problem};
use crate::schedule::Context;
use memtether_prover_domains::Linear;
use memtether_prover_memory::{BlockId, Data, Input};
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;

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

pub fn digest(context: &Context, run: Run) -> Analysis {
    let mut analysis = Analysis::default();
    let mut strongest = BTreeMap::<Need, (i128, Need)>::new();
    let mut needed = FxHashSet::default();
    let (mut touches, mut passed, mut alarms) = (BTreeSet::new(), FxHashSet::default(), Vec::new());
    let mut note = |need: Need| {
        let (key, strength) = key(&need, &run.inputs, context);
        if strongest.get(&key).is_none_or(|known| known.0 < strength) {
            strongest.insert(key.clone(), (strength, need));
        }
        key
    };
    for event in run.log {
        match event {
            Event::Passed(obligation, is_own) => {
                analysis.outcomes.entry(obligation).or_default();
                passed.extend(is_own.then_some(obligation));
            }
            Event::Needs(obligation, need) => _ = needed.insert((Some(obligation), note(need))),
            Event::Assumes(need) => _ = needed.insert((None, note(need))),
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
        let resting = obligation
            .map_or(&mut analysis.assumed, |obligation| &mut analysis.outcomes.entry(obligation).or_default().needs);
        resting.extend(keys.binary_search(&&key));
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
