//! Analyses every function, callees first, on all cores.

use crate::analysis::{Analysis, analyze};
use crate::contracts::Contracts;
use crate::overview::Overview;
use crate::report::{FunctionReport, report};
use memtether_prover_ir::{FunctionId, Program};
use std::collections::HashSet;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Reading and analysing recurse along a function's blocks and calls. Only the pages that they use are touched.
pub const STACK_SIZE: usize = 1 << 29;

/// What users can choose.
#[derive(Default)]
pub struct Settings {
    /// The functions other than `main` at which a program starts.
    pub entries: HashSet<String>,
    /// Whether each function gets one cheap analysis, in which every call goes by its callee's summary.
    pub is_quick: bool,
}

/// What all analyses of one program share.
pub(crate) struct Context<'a> {
    pub program: &'a Program,
    pub contracts: &'a Contracts,
    pub settings: &'a Settings,
    pub overview: Overview,
    /// By rank.
    analyses: Vec<OnceLock<Analysis>>,
}

impl Context<'_> {
    /// Waits for the analysis of a function. Asking for one that comes later in the order would never return.
    pub fn analysis(&self, id: FunctionId) -> &Analysis {
        self.analyses[self.overview.outline(id).rank].wait()
    }

    pub fn is_main(&self, id: FunctionId) -> bool {
        let name = &self.program.module(id.module).names[self.program.function(id).symbol as usize];
        name == "main" || self.settings.entries.contains(name)
    }
}

/// Calls `job` with each number below `count`, starting them in order, on all cores.
pub fn in_parallel(count: usize, job: impl Fn(usize) + Sync) {
    let next = AtomicUsize::new(0);
    let work =
        || std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&at| at < count).for_each(&job);
    std::thread::scope(|scope| {
        for _ in 1..std::thread::available_parallelism().map_or(1, usize::from).min(count) {
            // If a thread cannot start, the others do its share.
            std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, work).ok();
        }
        work();
    });
}

/// Gives each function of the program a verdict. `progress` is told how many are done, and of how many.
/// The calling thread needs a stack of [`STACK_SIZE`].
pub fn prove(
    program: &Program,
    contracts: &Contracts,
    settings: &Settings,
    progress: impl Fn(usize, usize) + Sync,
) -> Vec<FunctionReport> {
    let overview = Overview::new(program, contracts);
    let (count, done) = (overview.order.len(), AtomicUsize::new(0));
    let context =
        Context { program, contracts, settings, overview, analyses: (0..count).map(|_| OnceLock::new()).collect() };
    in_parallel(count, |rank| {
        context.analyses[rank].get_or_init(|| analyze(&context, context.overview.order[rank]));
        progress(done.fetch_add(1, Ordering::Relaxed) + 1, count);
    });
    report(&context)
}
