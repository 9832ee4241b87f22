//! Counts the accesses that are proved, leaving out those behind a precondition that some call may break.

use super::{AccessCounts, Scope};
use crate::event::{Need, Obligation};
use crate::schedule::Context;
use memtether_prover_domains::Linear;
use memtether_prover_ir::{FunctionId, Op, Tag};
use memtether_prover_memory::{Input, InputId, Site, Source};
use rustc_hash::{FxHashMap, FxHashSet};

/// How strictly the calls in sight are judged.
#[derive(Clone, Copy, PartialEq)]
enum Standard {
    /// Each must be proved to meet each need.
    Strict,
    /// One that passes a pointer that is not tracked is taken to meet the needs that only repeat its type.
    Typed,
}

pub(super) struct Coverage<'a> {
    context: &'a Context<'a>,
    scope: &'a Scope,
    /// For each standard, what failed in a counted analysis, or rests there on a need that is not confirmed.
    doubtful: [FxHashSet<Obligation>; 2],
}

/// The input, if a need asks no more of it than that it point to a struct of its type.
fn declared(context: &Context, inputs: &[Input], need: &Need) -> Option<InputId> {
    let Need::Room { input, bytes, .. } = need else { return None };
    let Input { module, pointee, type_key, .. } = inputs[*input as usize];
    let size = context.program.module(module).types.size(pointee).filter(|_| type_key.is_some())?;
    (bytes.as_constant()? <= size.into()).then_some(*input)
}

/// Whether callers that cannot be seen are taken to meet a need. They are trusted with the arguments, and with the
/// types of the structs that those lead to, but not with what is in the structs.
fn is_trusted(context: &Context, inputs: &[Input], need: &Need) -> bool {
    let is_argument = |input: InputId| inputs[input as usize].depth == 0;
    let of_arguments = |value: &Linear| {
        value.symbols().all(|symbol| inputs.iter().any(|input| input.symbol == symbol && input.depth == 0))
    };
    match need {
        Need::Room { input, bytes, nonnull } => {
            is_argument(*input) && of_arguments(bytes) || !nonnull && declared(context, inputs, need).is_some()
        }
        Need::Text(input) | Need::Shape(input) | Need::Owned(input, _) => is_argument(*input),
        Need::Holds(condition) => of_arguments(condition),
        Need::Range { .. }
        | Need::Written { .. }
        | Need::Callback { .. }
        | Need::Apart { .. }
        | Need::Alone
        | Need::Stated => true,
    }
}

fn is_member_access(context: &Context, obligation: Obligation) -> bool {
    let Obligation::Instruction(site) = obligation else { return false };
    match &context.program.function(site.function).code[site.index as usize].op {
        Op::Load(access) | Op::Store(access, _) => matches!(access.tag, Tag::Member(_)) && !access.is_indexed,
        _ => false,
    }
}

fn doubtful(context: &Context, scope: &Scope, standard: Standard) -> FxHashSet<Obligation> {
    let (mut queue, mut resting_on) = (Vec::new(), FxHashMap::<Obligation, Vec<Obligation>>::default());
    let blind: FxHashSet<_> = scope.counted.iter().flat_map(|&id| &context.analysis(id).unsummarized).collect();
    let is_presumed = |obligation| match obligation {
        _ if standard == Standard::Strict => false,
        Obligation::Need(callee, index) => {
            let summary = &context.analysis(callee).summary;
            matches!(summary.needs[index], Need::Callback { .. })
                || declared(context, &summary.inputs, &summary.needs[index]).is_some()
        }
        other => matches!(other, Obligation::Argument(..)),
    };
    for &id in &scope.counted {
        let analysis = context.analysis(id);
        let (needs, inputs) = (&analysis.summary.needs, &analysis.summary.inputs);
        // These keep memory from changing unseen, so everything rests on them.
        let general: Vec<_> = (0..needs.len())
            .filter(|&index| {
                matches!(needs[index], Need::Apart { .. } | Need::Callback { .. }) || analysis.assumed.contains(&index)
            })
            .collect();
        for (&obligation, outcome) in &analysis.outcomes {
            queue.extend((outcome.is_suspect || outcome.failed && !is_presumed(obligation)).then_some(obligation));
            // If structs are what their types say, no overlap changes where a member is.
            let is_member =
                standard == Standard::Typed && (is_presumed(obligation) || is_member_access(context, obligation));
            for &index in outcome.needs.iter().chain(&general) {
                // A proof holds for any value that is read, written or not.
                if !matches!(needs[index], Need::Written { .. })
                    && !(is_member && matches!(needs[index], Need::Apart { .. }))
                {
                    resting_on.entry(Obligation::Need(id, index)).or_default().push(obligation);
                }
            }
        }
        let outline = context.overview.outline(id);
        let has_only_unseen_callers = scope.open.contains(&id) && (outline.address_taken || !outline.called);
        for (index, need) in needs.iter().enumerate() {
            let obligation = Obligation::Need(id, index);
            queue.extend((has_only_unseen_callers && !is_trusted(context, inputs, need)).then_some(obligation));
            // A call that had no summary to go by has checked only that its arguments point to their types.
            match (need, declared(context, inputs, need).map(|input| inputs[input as usize].source)) {
                (Need::Stated, _) => resting_on.entry(Obligation::Stated(id)).or_default().push(obligation),
                _ if !blind.contains(&id) => {}
                (_, Some(Source::Parameter(index))) => {
                    resting_on.entry(Obligation::Argument(id, index)).or_default().push(obligation)
                }
                (Need::Room { nonnull: false, .. } | Need::Callback { .. }, _) if is_presumed(obligation) => {}
                _ => queue.push(obligation),
            }
        }
    }
    let mut doubtful = FxHashSet::default();
    while let Some(obligation) = queue.pop() {
        if doubtful.insert(obligation) {
            queue.extend(resting_on.get(&obligation).into_iter().flatten());
        }
    }
    doubtful
}

impl<'a> Coverage<'a> {
    pub fn new(context: &'a Context<'a>, scope: &'a Scope) -> Self {
        Self {
            context,
            scope,
            doubtful: [Standard::Strict, Standard::Typed].map(|standard| doubtful(context, scope, standard)),
        }
    }

    /// Whether each call in sight is proved to meet all that a function needs.
    pub fn is_confirmed(&self, id: FunctionId) -> bool {
        let is_met = |id| {
            (0..self.context.analysis(id).summary.needs.len())
                .all(|index| !self.doubtful[Standard::Strict as usize].contains(&Obligation::Need(id, index)))
        };
        self.scope.hosts(id).iter().copied().chain(self.scope.counted.contains(&id).then_some(id)).all(is_met)
    }

    pub fn of(&self, id: FunctionId) -> AccessCounts {
        let own = self.context.analysis(id);
        let hosts = self.scope.hosts(id).iter().chain(self.scope.counted.contains(&id).then_some(&id));
        let counted: Vec<_> = hosts.map(|&host| self.context.analysis(host)).collect();
        let is_whole = counted.iter().all(|analysis| !analysis.abandoned);
        // What no analysis reaches is dead code, unless one that might have reached it was stopped by an error.
        let may_be_dead = counted.iter().all(|analysis| analysis.alarms.iter().all(|alarm| !alarm.definite));
        let mut counts = AccessCounts::default();
        for (instruction, index) in self.context.program.function(id).code.iter().zip(0..) {
            if matches!(instruction.op, Op::Load(_) | Op::Store(..)) {
                let access = Obligation::Instruction(Site { function: id, index });
                let is_judged =
                    is_whole && (may_be_dead || counted.iter().any(|analysis| analysis.outcomes.contains_key(&access)));
                let [strict, typed] = self.doubtful.each_ref().map(|doubtful| is_judged && !doubtful.contains(&access));
                counts.total += 1;
                counts.proved += usize::from(strict);
                counts.typed += usize::from(typed);
                counts.conditional +=
                    usize::from(typed || own.outcomes.get(&access).is_some_and(|outcome| !outcome.failed));
            }
        }
        counts
    }
}
