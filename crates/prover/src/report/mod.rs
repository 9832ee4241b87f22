//! Turns the analyses of all functions into verdicts.
//!
//! An analysis *counts* if its function can be called from outside, or through its summary by one that counts, or is
//! reached by none that counts. A function whose own analysis does not count is run only in place inside others, so
//! it is safe if none of those raised an alarm in it.

mod coverage;
mod finding;
mod requirement;

pub(crate) use requirement::describe_condition;

use crate::event::{Alarm, Problem};
use crate::schedule::Context;
use memtether_finding::Finding;
use memtether_prover_ir::{FunctionId, Linkage};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Unsafe,
    Unknown,
    Safe,
}

/// Something other than a suspect access that keeps a function from being proved.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Reason {
    pub message: String,
    pub file: String,
    pub line: u32,
}

/// A function's loads and stores, apart from those of scalar locals whose address is never taken.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct AccessCounts {
    pub total: usize,
    /// Those proved under the function's own preconditions.
    pub conditional: usize,
    /// Those proved under preconditions that are themselves proved at every call.
    pub proved: usize,
    /// Those, and the ones that also take a pointer that a caller has lost track of to be what its type says.
    pub typed: usize,
}

/// One line of the JSON output.
#[derive(Clone, Debug, Serialize)]
pub struct FunctionReport {
    pub function: String,
    pub file: String,
    pub line: u32,
    pub verdict: Verdict,
    pub requires: Vec<String>,
    /// Whether it is safe, and each call to it is proved to meet what it requires.
    pub confirmed: bool,
    pub findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<Reason>,
    pub accesses: AccessCounts,
}

/// Which analyses count.
struct Scope {
    counted: FxHashSet<FunctionId>,
    /// The functions that may be called in ways that no analysis has checked.
    open: FxHashSet<FunctionId>,
    /// For each function, the counted analyses of others that ran it in place.
    hosts: FxHashMap<FunctionId, Vec<FunctionId>>,
}

impl Scope {
    fn new(context: &Context) -> Self {
        let (counted, open, hosts) = Default::default();
        let mut scope = Self { counted, open, hosts };
        let (program, overview) = (context.program, &context.overview);
        let has_main = program.functions().any(|id| context.is_main(id));
        let addressed = || program.functions().filter(|&id| overview.outline(id).address_taken);
        match has_main {
            true => program.functions().filter(|&id| context.is_main(id)).for_each(|id| scope.open_up(context, id)),
            false => program
                .functions()
                .filter(|&id| program.function(id).linkage != Linkage::Local)
                .for_each(|id| scope.open_up(context, id)),
        }
        let mut is_closed = true;
        // Callers come first, so that what they reach is known when their callees' turn comes.
        for &id in overview.order.iter().rev() {
            if is_closed
                && (!has_main
                    || overview.has_constructors
                    || scope.counted.iter().any(|&one| context.analysis(one).lost_control))
            {
                addressed().for_each(|id| scope.open_up(context, id));
                is_closed = false;
            }
            if !scope.counted.contains(&id) && !scope.hosts.contains_key(&id) {
                scope.open_up(context, id);
            }
        }
        if scope.counted.iter().any(|&one| context.analysis(one).lost_control) {
            addressed().for_each(|id| scope.open_up(context, id));
        }
        scope
    }

    fn open_up(&mut self, context: &Context, id: FunctionId) {
        self.open.insert(id);
        self.count(context, id);
    }

    fn count(&mut self, context: &Context, id: FunctionId) {
        if !self.counted.insert(id) {
            return;
        }
        let analysis = context.analysis(id);
        analysis
            .entered
            .iter()
            .filter(|&&other| other != id)
            .for_each(|&other| self.hosts.entry(other).or_default().push(id));
        analysis.summarized.iter().chain(&analysis.unsummarized).for_each(|&callee| self.count(context, callee));
        if analysis.abandoned {
            context.overview.outline(id).mentions.iter().for_each(|&callee| self.open_up(context, callee));
        }
    }

    fn hosts(&self, id: FunctionId) -> &[FunctionId] {
        self.hosts.get(&id).map_or(&[], |hosts| hosts)
    }
}

pub(crate) fn report(context: &Context) -> Vec<FunctionReport> {
    let scope = Scope::new(context);
    let coverage = coverage::Coverage::new(context, &scope);
    let reports = context.program.functions().map(|id| {
        let mut report = judge(context, &scope, id);
        report.accesses = coverage.of(id);
        let AccessCounts { total, proved, .. } = report.accesses;
        report.confirmed = report.verdict == Verdict::Safe && proved == total && coverage.is_confirmed(id);
        report
    });
    reports.collect()
}

fn judge(context: &Context, scope: &Scope, id: FunctionId) -> FunctionReport {
    let (function, own) = (context.program.function(id), context.analysis(id));
    let place = finding::frame(context, id, function.at);
    let (requires, findings, reasons, accesses) = Default::default();
    let mut report = FunctionReport {
        function: place.function,
        file: place.file,
        line: place.line,
        verdict: Verdict::Unknown,
        requires,
        confirmed: false,
        findings,
        reasons,
        accesses,
    };
    if !own.abandoned && own.alarms.is_empty() {
        return FunctionReport { verdict: Verdict::Safe, requires: requirement::describe(context, id), ..report };
    }
    let is_wrong = own.alarms.iter().any(|alarm| alarm.path.is_some());
    let mut alarms: Vec<(FunctionId, &Alarm)> = own.alarms.iter().map(|alarm| (id, alarm)).collect();
    let raised =
        scope.hosts(id).iter().flat_map(|&host| context.analysis(host).alarms.iter().map(move |alarm| (host, alarm)));
    let raised: Vec<_> = raised.filter(|(_, alarm)| alarm.stack.iter().any(|site| site.function == id)).collect();
    if raised.is_empty() && !scope.counted.contains(&id) {
        return FunctionReport {
            verdict: Verdict::Safe,
            requires: vec![requirement::describe_callers(context, scope.hosts(id))],
            ..report
        };
    } else if is_wrong {
        report.verdict = Verdict::Unsafe;
    } else if !scope.counted.contains(&id) {
        alarms = raised;
    } else if own.abandoned {
        report.reasons.push(Reason {
            message: "the work budget ran out".into(),
            file: report.file.clone(),
            line: report.line,
        });
    }
    alarms.sort_by_key(|(_, alarm)| (alarm.path.is_none(), alarm.stack.len() > 1, alarm.stack[0]));
    let mut seen = FxHashSet::default();
    for (root, alarm) in
        alarms.into_iter().filter(|(_, alarm)| seen.insert((alarm.stack[0], std::mem::discriminant(&alarm.problem))))
    {
        match &alarm.problem {
            Problem::Unmodelled(_) | Problem::Callee(_) => report.reasons.push(finding::reason(context, alarm)),
            _ => report.findings.push(finding::describe(context, root, alarm, root == id && alarm.path.is_some())),
        }
    }
    report.reasons.dedup();
    report
}
