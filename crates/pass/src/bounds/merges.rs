//! What the inputs of each phi and select of pointers have in common.

use super::offsets::lead;
use crate::cfg::Cfg;
use crate::pointers::root;
use crate::unit::Unit;
use memtether_llvm::{Opcode, Value};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Merge {
    OneBase(Value),
    /// Every input is a base, so the result can be looked up as one.
    Plain,
    Mixed,
}

pub struct Merges {
    kinds: FxHashMap<Value, Merge>,
    /// Those that may be below their base, or far above it.
    wayward: FxHashSet<Value>,
}

fn inputs(merge: Value) -> impl Iterator<Item = Value> {
    merge.operands().skip(usize::from(merge.opcode() == Opcode::Select))
}

impl Merges {
    /// Starts from the best hopes, and gives them up for each merge whose inputs disagree.
    pub fn classify(unit: &Unit, cfg: &Cfg) -> Self {
        let is_merge = |it: &Value| matches!(it.opcode(), Opcode::Phi | Opcode::Select) && it.ty().is_pointer();
        let all: Vec<_> = cfg.nodes.iter().flat_map(|node| node.block.instructions()).filter(is_merge).collect();
        let settle = |update: &mut dyn FnMut(Value) -> bool| {
            while all.iter().fold(false, |changed, &merge| changed | update(merge)) {}
        };
        let mut bases: FxHashMap<Value, Option<Value>> = all.iter().map(|&merge| (merge, None)).collect();
        settle(&mut |merge| {
            if bases[&merge] == Some(merge) {
                return false;
            }
            let mut found = inputs(merge).map(root).filter_map(|it| bases.get(&it).copied().unwrap_or(Some(it)));
            let base = found.next().map(|first| if found.all(|other| other == first) { first } else { merge });
            bases.insert(merge, base) != Some(base)
        });
        let kind = |merge: Value| bases[&merge].filter(|&base| base != merge).map_or(Merge::Plain, Merge::OneBase);
        let mut kinds: FxHashMap<_, _> = all.iter().map(|&merge| (merge, kind(merge))).collect();
        settle(&mut |merge| {
            let is_derived = |it: Value| root(it) != it || kinds.get(&it).is_some_and(|&kind| kind != Merge::Plain);
            kinds[&merge] == Merge::Plain
                && inputs(merge).any(is_derived)
                && kinds.insert(merge, Merge::Mixed).is_some()
        });
        let goes_back = |&merge: &Value| inputs(merge).any(|it| lead(unit, it).is_none_or(|least| least < 0));
        let mut wayward: FxHashSet<_> = all.iter().copied().filter(goes_back).collect();
        settle(&mut |merge| inputs(merge).any(|it| wayward.contains(&root(it))) && wayward.insert(merge));
        Self { kinds, wayward }
    }

    pub fn kind(&self, pointer: Value) -> Option<Merge> {
        self.kinds.get(&pointer).copied()
    }

    /// Whether a pointer that has no arithmetic of its own is a base, or has come from one by short steps up.
    pub fn is_forward(&self, root: Value) -> bool {
        !self.wayward.contains(&root)
    }
}
