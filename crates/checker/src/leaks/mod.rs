//! The leak scan: which live blocks nothing points to, and which of those the rest were lost with.

pub mod descriptors;
mod groups;
mod pieces;
mod reach;
mod threads;

pub use memtether_sys::threads::Running;
pub use threads::{hold, let_go, note_thread};

use crate::heap::{self, Flags};
use crate::stacks::StackId;
use crate::{pools, reporter};
use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};
use core::ops::Range;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use groups::Groups;
use memtether_finding::raw::LeakClass;
use memtether_options::Leaks;
use memtether_sys::process::{self, SignalsBlocked};
use memtether_sys::{maps::Maps, stack};
use reach::{Graph, State};

pub(crate) use threads::lock;

/// The process that is checking. A thread must take signals while it waits, and a forked child must not wait at all.
static CHECKING: AtomicU32 = AtomicU32::new(0);
static IS_DUE_AT_EXIT: AtomicBool = AtomicBool::new(true);
static WAS_SCANNED_AT_EXIT: AtomicBool = AtomicBool::new(false);
static IS_HEAP_WATCHED: AtomicBool = AtomicBool::new(true);
/// Blocks from before this generation may have been held by threads that this process lacks.
static FIRST_OWN_GENERATION: AtomicU32 = AtomicU32::new(0);

/// The program's threads. Only the part of a stack above its stack pointer is a root, so after `main` has returned, pass
/// that thread with no registers and its stack pointer at the top.
pub enum Threads<'a> {
    /// The engine has stopped them all, and knows each one's own stack.
    Stopped(&'a [(Running, Range<usize>)]),
    /// This is the calling thread. The others are stopped with a signal if the scan needs their registers.
    Caller(&'a Running),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    pub blocks: u64,
    pub bytes: u64,
}

impl Amount {
    fn add(&mut self, other: Self) {
        self.blocks += other.blocks;
        self.bytes += other.bytes;
    }

    fn of(slot: heap::Slot) -> Self {
        Self { blocks: 1, bytes: slot.size() as u64 }
    }
}

/// What a check found, suppressed or not. Blocks that an earlier check found lost are in none of these.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    pub definite: Amount,
    pub indirect: Amount,
    /// Told apart from reachable blocks only if they were asked for.
    pub possible: Amount,
    pub reachable: Amount,
    /// How many findings were not suppressed.
    pub reported: u32,
}

/// Reports what the options ask for, as the process ends. Call it before [`reporter::close`].
pub fn check_at_exit(threads: Threads) {
    stack::on_spare(descriptors::report);
    match reporter::options().map(|options| options.leaks).filter(|_| IS_DUE_AT_EXIT.load(Relaxed)) {
        None | Some(Leaks::No) => {}
        Some(wanted) => WAS_SCANNED_AT_EXIT.store(try_check(threads, wanted).is_some(), Relaxed),
    }
}

/// Whether the check at exit was made, and covered all of the program's blocks.
pub(crate) fn was_heap_accounted_for() -> bool {
    WAS_SCANNED_AT_EXIT.load(Relaxed) && IS_HEAP_WATCHED.load(Relaxed) && FIRST_OWN_GENERATION.load(Relaxed) == 0
}

/// The program's blocks come from another allocator than ours.
pub fn note_unwatched_heap() {
    IS_HEAP_WATCHED.store(false, Relaxed);
}

/// Call in the forked child of a process that had other threads. Their registers are gone, and may have held the only
/// pointer to any block, so the child answers only for the blocks that it makes itself.
pub fn note_lost_threads() {
    FIRST_OWN_GENERATION.store(crate::modules::start_generation(), Relaxed);
}

fn is_parents(allocated: StackId) -> bool {
    let first_own = FIRST_OWN_GENERATION.load(Relaxed);
    first_own != 0 && allocated.generation() < first_own
}

pub fn skip_check_at_exit() {
    IS_DUE_AT_EXIT.store(false, Relaxed);
}

/// Reports the blocks that have been lost since the last check, and any others that are `wanted`.
/// If none are, it only counts them.
pub fn check(threads: Threads, wanted: Leaks) -> Summary {
    try_check(threads, wanted).unwrap_or_default()
}

fn try_check(threads: Threads, wanted: Leaks) -> Option<Summary> {
    if heap::live_blocks().next().is_none() && !pools::is_used() {
        return Some(Summary::default());
    }
    while CHECKING.swap(process::id(), Relaxed) == process::id() {
        memtether_sys::threads::nap();
    }
    let _signals = SignalsBlocked::new();
    let summary = stack::on_spare(|| match find(threads, wanted) {
        Ok(groups) => Some(groups.report(wanted)),
        Err(obstacle) => {
            reporter::notice(&alloc::format!("leaks were not looked for: {obstacle}"));
            None
        }
    });
    CHECKING.store(0, Relaxed);
    summary
}

fn find(threads: Threads, wanted: Leaks) -> Result<Groups, &'static str> {
    if Maps::read().iter().next().is_none() {
        return Err("/proc cannot be read");
    }
    let (is_final, wanted) = if wanted == Leaks::No { (false, Leaks::Reachable) } else { (true, wanted) };
    let candidates = pools::leak_candidates();
    let has_pieces = !candidates.is_empty();
    let trace =
        |all: &[_]| sort(Graph::trace(all, wanted, true), pieces::Pieces::trace(candidates, all), wanted, is_final);
    let caller = match threads {
        Threads::Stopped(all) => return Ok(trace(all)),
        Threads::Caller(caller) => caller,
    };
    let mut all = Vec::from([threads::with_stack(caller.clone())]);
    if memtether_sys::threads::is_alone() {
        return Ok(trace(&all));
    }
    // Running threads can make a block seem lost, but hardly the reverse. So a program with no leak is seldom disturbed.
    let graph = Graph::trace(&all, wanted, false);
    if wanted <= Leaks::Definite && !has_pieces && graph.unreached().next().is_none() {
        return Ok(sort(graph, Default::default(), wanted, is_final));
    }
    let libc = crate::modules::open().named(&[b"libc.so"]);
    let others = memtether_sys::threads::stop_others().ok_or("a thread could not be stopped")?;
    all.extend(others.running().map(|it| threads::with_hidden_words(it, &libc)).map(threads::with_stack));
    Ok(trace(&all))
}

/// What earlier checks have found lost.
pub(crate) fn reported_so_far() -> Amount {
    let blocks = heap::live_blocks().filter(|slot| slot.flags().has(Flags::REPORTED)).map(Amount::of);
    let mut sum = Amount::default();
    blocks
        .chain(pools::leak_candidates().iter().filter(|it| it.was_leaked).map(pieces::amount))
        .for_each(|it| sum.add(it));
    sum
}

/// Unless it is final, a later check finds the same blocks again.
fn sort(mut graph: Graph, pieces: pieces::Pieces, wanted: Leaks, is_final: bool) -> Groups {
    let mut groups = Groups::new(pieces);
    for (slot, state) in graph.blocks() {
        match state {
            State::Possible => groups.add(LeakClass::Possible, slot, Amount::default()),
            State::Reachable => groups.add(LeakClass::Reachable, slot, Amount::default()),
            _ => {}
        }
    }
    let mut lost: Vec<_> = graph.unreached().collect();
    // Any block of a cycle could lead it. The one that was held from outside is likely to have the rarest stamp.
    let stamp = |slot: &heap::Slot| slot.descriptor().detail.get();
    let mut counts = BTreeMap::<_, usize>::new();
    lost.iter().for_each(|slot| *counts.entry(stamp(slot)).or_default() += 1);
    lost.sort_by_cached_key(|slot| (stamp(slot) == 0, counts[&stamp(slot)]));
    let leaders = graph.leaders(&lost);
    if wanted == Leaks::All {
        let leading: BTreeSet<_> = leaders.iter().map(|leader| leader.slot.start()).collect();
        let held = lost.iter().filter(|slot| !leading.contains(&slot.start()));
        held.for_each(|&slot| groups.add(LeakClass::Indirect, slot, Amount::default()));
    }
    for leader in leaders {
        groups.add(if leader.is_in_cycle { LeakClass::Cycle } else { LeakClass::Definite }, leader.slot, leader.holds);
    }
    lost.into_iter().filter(|_| is_final).for_each(|slot| slot.add_flag(Flags::REPORTED));
    groups
}
