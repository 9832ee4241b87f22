//! Counts the accesses that are proved, leaving out those behind a precondition that some call may break.

use super::{AccessCounts, Scope};
use crate::event::{Need, Obligation};
use crate::schedule::Context;
use memtether_prover_ir::{FunctionId, Op};
use memtether_prover_memory::{BlockId, Input, InputId, Site, Source};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) struct Coverage<'a> {
    context: &'a Context<'a>,
    scope: &'a Scope,
    /// What failed in a counted analysis, or rests there on a need that is not confirmed.
    doubtful: FxHashSet<Obligation>,
}

/// Whether a need asks no more of an input than that it point to its declared type.
fn is_declared(context: &Context, inputs: &[Input], need: &Need) -> Option<InputId> {
    let (input, bytes) = match need {
        Need::Room { input, bytes, .. } | Need::Written { block: BlockId::Input(input), end: bytes, .. } => {
            (*input, bytes)
        }
        _ => return None,
    };
    let Input { module, pointee, type_key, .. } = inputs[input as usize];
    let size = context.program.module(module).types.size(pointee).filter(|_| type_key.is_some())?;
    (bytes.as_constant()? <= size.into()).then_some(input)
}

/// Whether callers that cannot be seen are taken to meet a need. They are trusted with the arguments, and with the
/// types of the structs that those lead to, but not with what is in the structs.
fn is_trusted(context: &Context, inputs: &[Input], need: &Need) -> bool {
    let is_argument = |input: InputId| inputs[input as usize].depth == 0;
    let of_arguments = |value: &memtether_prover_domains::Linear| {
        value.symbols().all(|symbol| inputs.iter().any(|input| input.symbol == symbol && input.depth == 0))
    };
    match need {
        Need::Room { input, bytes, nonnull } => {
            is_argument(*input) && of_arguments(bytes) || !nonnull && is_declared(context, inputs, need).is_some()
        }
        Need::Text(input) | Need::Shape(input) | Need::Owned(input, _) => is_argument(*input),
        Need::Holds(condition) => of_arguments(condition),
        Need::Written { .. } | Need::Apart | Need::Stated => true,
    }
}

impl<'a> Coverage<'a> {
    pub fn new(context: &'a Context<'a>, scope: &'a Scope) -> Self {
        let mut queue = Vec::new();
        let mut resting_on = FxHashMap::<Obligation, Vec<Obligation>>::default();
        let blind: FxHashSet<_> = scope.counted.iter().flat_map(|&id| &context.analysis(id).unsummarized).collect();
        for &id in &scope.counted {
            let analysis = context.analysis(id);
            let (needs, inputs) = (&analysis.summary.needs, &analysis.summary.inputs);
            let apart = needs.iter().position(|need| *need == Need::Apart);
            for (&obligation, outcome) in &analysis.outcomes {
                queue.extend(outcome.failed.then_some(obligation));
                for &need in outcome.needs.iter().chain(&apart) {
                    resting_on.entry(Obligation::Need(id, need)).or_default().push(obligation);
                }
            }
            for (index, need) in needs.iter().enumerate() {
                let obligation = Obligation::Need(id, index);
                queue.extend((scope.open.contains(&id) && !is_trusted(context, inputs, need)).then_some(obligation));
                // A call that had no summary to go by has checked only that its arguments point to their types.
                match (need, is_declared(context, inputs, need).map(|input| inputs[input as usize].source)) {
                    (Need::Stated, _) => resting_on.entry(Obligation::Stated(id)).or_default().push(obligation),
                    _ if !blind.contains(&id) => {}
                    (_, Some(Source::Parameter(index))) => {
                        resting_on.entry(Obligation::Argument(id, index)).or_default().push(obligation)
                    }
                    (Need::Apart | Need::Written { block: BlockId::Global(_), .. }, _) => {}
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
        Self { context, scope, doubtful }
    }

    pub fn of(&self, id: FunctionId) -> AccessCounts {
        let own = self.context.analysis(id);
        let hosts = self.scope.hosts(id).iter().chain(self.scope.counted.contains(&id).then_some(&id));
        let counted: Vec<_> = hosts.map(|&host| self.context.analysis(host)).collect();
        let mut counts = AccessCounts::default();
        for (instruction, index) in self.context.program.function(id).code.iter().zip(0..) {
            if matches!(instruction.op, Op::Load(_) | Op::Store(..)) {
                let access = Obligation::Instruction(Site { function: id, index });
                let is_seen = counted.iter().any(|analysis| analysis.outcomes.contains_key(&access));
                // What no analysis reaches is dead code, unless one that might have reached it was cut short.
                let is_dead = counted
                    .iter()
                    .all(|analysis| !analysis.abandoned && analysis.alarms.iter().all(|alarm| !alarm.definite));
                let is_whole = counted.iter().all(|analysis| !analysis.abandoned);
                let is_proved = (is_seen && is_whole || is_dead) && !self.doubtful.contains(&access);
                counts.total += 1;
                counts.proved += usize::from(is_proved);
                counts.conditional +=
                    usize::from(is_proved || own.outcomes.get(&access).is_some_and(|outcome| !outcome.failed));
            }
        }
        counts
    }
}
