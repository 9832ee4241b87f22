//! The order in which locks are nested, and the cycles in it that could deadlock.
//!
//! A cycle cannot deadlock if two of its steps are always made under one more lock, or if a step asks to read a lock
//! that the next only reads.

use crate::Action;
use crate::locks::{Held, Lock};
use crate::sites::Site;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::{boxed::Box, vec, vec::Vec};
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use memtether_sys::{lock::RawLock, mutex::Mutex};

/// A new lock is ordered after this many of the latest that are held, and through them after the rest.
const NEAREST: usize = 8;
const KNOWN: usize = 256;

static GRAPH: Mutex<Graph> = Mutex::new(Graph::new());
/// Locks with no serial number are in the graph, and how often one has left it.
static HAS_UNNUMBERED: AtomicBool = AtomicBool::new(false);
static REMOVALS: AtomicU64 = AtomicU64::new(0);

pub fn lock() -> &'static RawLock {
    GRAPH.raw()
}

/// Hashes of the nestings that a thread has already put in the graph.
#[derive(Default)]
pub struct Known(Box<[u64]>);

/// A thread held one lock and took another.
#[derive(Clone)]
pub struct Edge {
    pub thread: u32,
    pub held: Held,
    pub taken: Held,
    /// The locks that were held every time, and whether one was ever only shared.
    gates: Vec<(Lock, bool)>,
    is_reported: bool,
}

impl Edge {
    fn excludes(&self, other: &Self) -> bool {
        self.gates.iter().any(|&(gate, shared)| other.gates.iter().any(|it| it.0 == gate && !(shared && it.1)))
    }

    fn can_wait_for(&self, next: &Self) -> bool {
        !(self.taken.is_shared() && next.held.is_shared() || self.excludes(next))
    }

    /// Takes in another occurrence, and says whether it could deadlock in more ways.
    fn widen(&mut self, mut other: Self) -> bool {
        let is_shared_there = |gate: Lock| other.gates.iter().find(|it| it.0 == gate).map(|it| it.1);
        other.gates =
            self.gates.iter().filter_map(|&(it, shared)| Some((it, is_shared_there(it)? || shared))).collect();
        let is_stronger = |new: &Held, old: &Held| old.is_shared() && !new.is_shared();
        let (holds_more, takes_more) = (is_stronger(&other.held, &self.held), is_stronger(&other.taken, &self.taken));
        let is_wider = !self.is_reported && (other.gates != self.gates || holds_more || takes_more);
        if is_wider {
            *self = other;
        }
        is_wider
    }
}

#[derive(Default)]
struct Node {
    /// While there is no cycle, every edge leads to a higher level, so most new ones need no search.
    level: u32,
    edges: BTreeMap<Lock, Edge>,
}

struct Graph {
    nodes: BTreeMap<Lock, Node>,
    has_cycles: bool,
    pruned_at: usize,
}

impl Graph {
    const fn new() -> Self {
        Self { nodes: BTreeMap::new(), has_cycles: false, pruned_at: 1024 }
    }

    /// Gives the cycle that the edge closes, starting with it.
    fn add(&mut self, edge: Edge) -> Option<Vec<Edge>> {
        let (from, to) = (edge.held.lock, edge.taken.lock);
        self.nodes.entry(to).or_default();
        let edges = &mut self.nodes.entry(from).or_default().edges;
        match edges.get_mut(&to) {
            Some(known) => known.widen(edge).then_some(())?,
            None => drop(edges.insert(to, edge)),
        }
        self.has_cycles = self.has_cycles || !self.raise(to, from);
        let cycle = loop {
            let cycle = self.has_cycles.then(|| self.cycle(&self.nodes.get(&from)?.edges[&to])).flatten()?;
            match cycle.iter().map(|edge| edge.held.lock).find(|lock| !lock.still_exists()) {
                Some(gone) => drop(self.nodes.remove(&gone)),
                None => break cycle,
            }
        };
        self.nodes.get_mut(&from)?.edges.get_mut(&to)?.is_reported = true;
        Some(cycle)
    }

    /// Lifts a lock, and all that follow it, above another. Fails if that one follows it too.
    fn raise(&mut self, lock: Lock, above: Lock) -> bool {
        let mut pending = VecDeque::from([(lock, self.nodes[&above].level + 1)]);
        while let Some((lock, level)) = pending.pop_front() {
            let Some(node) = self.nodes.get_mut(&lock).filter(|node| node.level < level) else { continue };
            if lock == above {
                return false;
            }
            node.level = level;
            pending.extend(node.edges.keys().map(|&next| (next, level + 1)));
        }
        true
    }

    /// The shortest cycle through an edge in which every step can be under way at once.
    fn cycle(&self, first: &Edge) -> Option<Vec<Edge>> {
        let mut reached_by = BTreeMap::from([(first.taken.lock, first)]);
        let mut pending = VecDeque::from([first]);
        while let Some(last) = pending.pop_front() {
            let edges = self.nodes.get(&last.taken.lock).into_iter().flat_map(|node| node.edges.values());
            for next in edges.filter(|next| last.can_wait_for(next) && !next.excludes(first)) {
                if next.taken.lock != first.held.lock {
                    reached_by.entry(next.taken.lock).or_insert_with(|| {
                        pending.push_back(next);
                        next
                    });
                    continue;
                }
                let back = core::iter::successors(Some(next), |edge| reached_by.get(&edge.held.lock).copied());
                let mut cycle: Vec<_> = back.cloned().collect();
                cycle.reverse();
                let is_free = |(index, edge): (usize, &Edge)| cycle[..index].iter().all(|it| !it.excludes(edge));
                if next.can_wait_for(first) && cycle.iter().enumerate().all(is_free) {
                    return Some(cycle);
                }
            }
        }
        None
    }

    /// Drops the locks that have ended, whenever the graph has doubled.
    fn prune(&mut self) {
        if self.nodes.len() > 2 * self.pruned_at {
            self.nodes.retain(|lock, _| lock.still_exists());
            self.drop_loose_edges();
            self.pruned_at = self.pruned_at.max(self.nodes.len());
        }
    }

    fn drop_loose_edges(&mut self) {
        let locks: Vec<_> = self.nodes.keys().copied().collect();
        self.nodes.values_mut().for_each(|node| node.edges.retain(|to, _| locks.binary_search(to).is_ok()));
    }
}

/// A lock with no serial number is being made or destroyed at this address.
pub fn remove(address: usize) {
    if HAS_UNNUMBERED.load(Relaxed) {
        let (mut graph, lock) = (GRAPH.lock(), Lock::without_serial(address));
        if graph.nodes.remove(&lock).is_some() {
            graph.nodes.values_mut().for_each(|node| drop(node.edges.remove(&lock)));
            REMOVALS.fetch_add(1, Relaxed);
        }
    }
}

impl Action<'_> {
    /// The thread has waited for a lock, and got it, while it held others.
    pub(crate) fn note_order(&mut self, taken: &Held) {
        let (held, known) = (&self.thread.held, &mut self.thread.orders.0);
        let (outermost, nearest) = held.split_at(held.len().saturating_sub(NEAREST));
        let gates = || outermost.iter().take(NEAREST).chain(nearest);
        let mix = |hash: u64, it: &Held| {
            let word = it.lock.serial.rotate_left(40) ^ it.lock.address as u64 ^ u64::from(it.is_shared());
            (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        let hash = gates().chain([taken]).fold(REMOVALS.load(Relaxed), mix);
        if known.is_empty() {
            *known = vec![0; KNOWN].into();
        }
        if core::mem::replace(&mut known[(hash >> 48) as usize % KNOWN], hash) == hash {
            return;
        }
        if gates().chain([taken]).any(|it| it.lock.serial == 0) {
            HAS_UNNUMBERED.store(true, Relaxed);
        }
        let (thread, gates) = (self.thread.number, gates().map(|it| (it.lock, it.is_shared())).collect::<Vec<_>>());
        let edge = |&held: &Held| Edge { thread, held, taken: *taken, gates: gates.clone(), is_reported: false };
        let mut graph = GRAPH.lock();
        graph.prune();
        let cycle = nearest.iter().filter_map(|held| graph.add(edge(held))).min_by_key(Vec::len);
        drop(graph);
        if let Some(cycle) = cycle {
            let steps = cycle.iter().map(|edge| (edge.thread, Some(edge.held), edge.taken.taken));
            self.report_cycle(&steps.collect::<Vec<(u32, Option<Held>, Site)>>(), false);
        }
    }
}
