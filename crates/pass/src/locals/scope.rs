//! What a local's lifetime markers say of the code that uses it.

use crate::cfg::{BlockId, Cfg};
use crate::pointers::{self, lifetime_marker};
use memtether_llvm::{Opcode, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// Each instruction's position in its block.
pub type Positions = FxHashMap<Value, usize>;

const OUTSIDE: u8 = 1;
const INSIDE: u8 = 2;

pub struct Scope {
    pub starts: Vec<Value>,
    pub ends: Vec<Value>,
    /// Some use may come while the local is out of scope.
    pub is_outlived: bool,
    /// The one start and the ends alternate on every path, and the start comes before every use.
    pub is_bracketed: bool,
    /// Address arithmetic that the optimiser has moved above the start, each after what it is computed from.
    pub early: Vec<Value>,
}

struct Finder<'a> {
    cfg: &'a Cfg,
    positions: &'a Positions,
    /// For each block that has markers: their positions, and whether each is a start.
    markers: FxHashMap<BlockId, Vec<(usize, bool)>>,
    /// The blocks that can be entered with the local in scope.
    entered_inside: FxHashSet<BlockId>,
    /// Those of them that can also be entered with it out of scope.
    entered_both_ways: FxHashSet<BlockId>,
}

impl Scope {
    pub fn of(cfg: &Cfg, positions: &Positions, alloca: Value, trusts_markers: bool) -> Self {
        let marker = |user: &Value| lifetime_marker(*user).filter(|_| trusts_markers && cfg.id(user.block()).is_some());
        let (starts, ends): (Vec<_>, Vec<_>) =
            alloca.users().filter(|user| marker(user).is_some()).partition(|user| marker(user).is_some_and(|it| it.1));
        if starts.is_empty() {
            return Self { starts, ends: Vec::new(), is_outlived: false, is_bracketed: false, early: Vec::new() };
        }
        let finder = Finder::new(cfg, positions, &starts, &ends);
        let (mut early, mut uses) = (Vec::new(), Vec::new());
        collect_uses(alloca, &mut uses);
        uses.retain(|user| cfg.id(user.block()).is_some());
        let is_arithmetic = |user: Value| pointers::source(user).is_some();
        let is_outlived =
            uses.iter().any(|&it| !is_arithmetic(it) && it.opcode() != Opcode::Phi && finder.state(it) != INSIDE);
        let is_bracketed = matches!(starts[..], [start] if finder.state(start) == OUTSIDE
        && ends.iter().all(|&end| finder.state(end) == INSIDE)
        && finder.is_closed_at_exits()
        && uses.iter().all(|&user| finder.comes_after(start, user, alloca) || {
            early.push(user);
            user.opcode() == Opcode::Gep && user.operands().skip(1).all(Value::is_constant)
        }));
        Self { starts, ends, is_outlived, is_bracketed, early }
    }
}

fn collect_uses(pointer: Value, uses: &mut Vec<Value>) {
    for user in pointer.users().filter(|&user| lifetime_marker(user).is_none()) {
        uses.push(user);
        if pointers::source(user) == Some(pointer) {
            collect_uses(user, uses);
        }
    }
}

impl<'a> Finder<'a> {
    fn new(cfg: &'a Cfg, positions: &'a Positions, starts: &[Value], ends: &[Value]) -> Self {
        let mut markers = FxHashMap::<_, Vec<_>>::default();
        for (&marker, is_start) in starts.iter().map(|it| (it, true)).chain(ends.iter().map(|it| (it, false))) {
            markers.entry(cfg.home(marker)).or_default().push((positions[&marker], is_start));
        }
        markers.values_mut().for_each(|list| list.sort_unstable());
        let last_is_start = |block: BlockId| markers.get(&block).and_then(|list| list.last()).map(|it| it.1);
        // Both searches stay inside the scope, so that many small scopes in a large function are cheap.
        let spread = |mut pending: Vec<BlockId>, allowed: &dyn Fn(BlockId) -> bool| {
            let mut entered = FxHashSet::default();
            while let Some(block) = pending.pop() {
                if allowed(block) && entered.insert(block) && last_is_start(block).is_none() {
                    pending.extend(&cfg.nodes[block].successors);
                }
            }
            entered
        };
        let opening = markers.keys().filter(|&&block| last_is_start(block) == Some(true));
        let entered_inside =
            spread(opening.flat_map(|&block| cfg.nodes[block].successors.clone()).collect(), &|_| true);
        let is_left_outside =
            |&block: &BlockId| last_is_start(block).map_or(!entered_inside.contains(&block), |it| !it);
        let joins =
            entered_inside.iter().copied().filter(|&block| cfg.nodes[block].predecessors.iter().any(is_left_outside));
        let entered_both_ways = spread(joins.collect(), &|block| entered_inside.contains(&block));
        Self { cfg, positions, markers, entered_inside, entered_both_ways }
    }

    /// Whether the local may be in scope, and whether it may be out of scope, just before an instruction.
    fn state(&self, instruction: Value) -> u8 {
        let (block, position) =
            (self.cfg.block_of(instruction), self.positions.get(&instruction).copied().unwrap_or(0));
        match self.markers.get(&block).and_then(|list| list.iter().rfind(|(at, _)| *at < position)) {
            Some((_, true)) => INSIDE,
            None if self.entered_both_ways.contains(&block) => INSIDE | OUTSIDE,
            None if self.entered_inside.contains(&block) => INSIDE,
            _ => OUTSIDE,
        }
    }

    fn is_closed_at_exits(&self) -> bool {
        let mut terminators =
            self.entered_inside.iter().chain(self.markers.keys()).map(|&block| self.cfg.terminator(block));
        terminators.all(|it| !matches!(it.opcode(), Opcode::Return | Opcode::Resume) || self.state(it) == OUTSIDE)
    }

    fn comes_after(&self, start: Value, user: Value, alloca: Value) -> bool {
        let start_block = self.cfg.home(start);
        if user.opcode() == Opcode::Phi {
            let edges = user.incoming().filter(|&(value, _)| pointers::root(value) == alloca);
            return edges.filter_map(|(_, from)| self.cfg.id(from)).all(|from| self.cfg.dominates(start_block, from));
        }
        match self.cfg.block_of(user) {
            block if block == start_block => self.positions.get(&user).is_some_and(|&it| self.positions[&start] < it),
            block => self.cfg.dominates(start_block, block),
        }
    }
}
