//! What earlier checks have shown. Blocks must be visited in order of dominance.

use super::owners::Owner;
use super::sites::{Epoch, Moment};
use crate::cfg::{BlockId, Cfg};
use crate::pointers::Anchor;
use core::hash::Hash;
use core::ops::Range;
use rustc_hash::FxHashMap;

/// For each key, the latest value from a block that dominates the current one.
struct Scoped<K, V>(FxHashMap<K, Vec<(BlockId, V)>>);

impl<K: Hash + Eq, V: Clone> Scoped<K, V> {
    fn get(&mut self, cfg: &Cfg, key: &K, block: BlockId) -> Option<V> {
        let stack = self.0.get_mut(key)?;
        while stack.pop_if(|(from, _)| !cfg.dominates(*from, block)).is_some() {}
        stack.last().map(|(_, value)| value.clone())
    }

    fn set(&mut self, key: K, block: BlockId, value: V) {
        self.0.entry(key).or_default().push((block, value));
    }
}

pub struct Facts<'a> {
    cfg: &'a Cfg,
    /// Offsets from an anchor that lie within its block. A block never changes its place, so these never expire.
    inside: Scoped<Anchor, Range<i64>>,
    alive: Scoped<Owner, Epoch>,
}

impl<'a> Facts<'a> {
    pub fn new(cfg: &'a Cfg) -> Self {
        Self { cfg, inside: Scoped(FxHashMap::default()), alive: Scoped(FxHashMap::default()) }
    }

    pub fn inside(&mut self, anchor: Anchor, now: Moment) -> Option<Range<i64>> {
        self.inside.get(self.cfg, &anchor, now.block)
    }

    pub fn is_alive(&mut self, owner: Owner, now: Moment) -> bool {
        matches!(owner, Owner::Fixed { .. }) || self.alive.get(self.cfg, &owner, now.block) == Some(now.frees)
    }

    /// A block has no holes, so what lies between two checked ranges is inside too.
    pub fn learn(&mut self, owner: Owner, anchor: Anchor, checked: Range<i64>, now: Moment) {
        let known = self.inside(anchor, now).unwrap_or(checked.clone());
        self.inside.set(anchor, now.block, known.start.min(checked.start)..known.end.max(checked.end));
        self.alive.set(owner, now.block, now.frees);
    }
}
