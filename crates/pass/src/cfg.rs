//! A snapshot of a function's reachable blocks, with their dominators and loops. It stays valid while only
//! straight-line code is added.

use crate::unit::Unit;
use memtether_llvm::{Block, Opcode, Value};
use rustc_hash::FxHashMap;

/// A block's position in reverse post-order, in which a block comes after all that dominate it.
pub type BlockId = usize;

pub struct Node {
    pub block: Block,
    pub predecessors: Vec<BlockId>,
    pub successors: Vec<BlockId>,
    /// The entry is its own.
    pub dominator: BlockId,
    /// The header of the innermost loop that has this block.
    pub header: Option<BlockId>,
    /// Of a header: the header of the loop around its own.
    pub outer_header: Option<BlockId>,
    /// The positions in `Cfg::by_dominance` of the blocks that this one dominates.
    dominated: core::ops::Range<usize>,
}

pub struct Cfg {
    pub nodes: Vec<Node>,
    /// The dominator tree in pre-order.
    pub by_dominance: Vec<BlockId>,
    ids: FxHashMap<Block, BlockId>,
}

impl Cfg {
    pub fn new(unit: &Unit, function: Value) -> Self {
        let blocks = reverse_post_order(function);
        let ids: FxHashMap<_, _> = blocks.iter().copied().zip(0..).collect();
        let node = |&block: &Block| {
            let header = unit.analyses.loop_header(block);
            let outer_header = (header == Some(block)).then(|| unit.analyses.outer_loop_header(block)).flatten();
            Node {
                block,
                predecessors: Vec::new(),
                successors: block.terminator().successors().map(|successor| ids[&successor]).collect(),
                dominator: unit.analyses.dominator(block).map_or(0, |it| ids[&it]),
                header: header.map(|it| ids[&it]),
                outer_header: outer_header.map(|it| ids[&it]),
                dominated: 0..1,
            }
        };
        let mut nodes: Vec<_> = blocks.iter().map(node).collect();
        for id in (0..nodes.len()).rev() {
            for index in 0..nodes[id].successors.len() {
                let successor = nodes[id].successors[index];
                nodes[successor].predecessors.push(id);
            }
            let (dominator, size) = (nodes[id].dominator, nodes[id].dominated.end);
            nodes[dominator].dominated.end += if id == 0 { 0 } else { size };
        }
        let (mut by_dominance, mut next_child) = (vec![0; nodes.len()], vec![1; nodes.len()]);
        for id in 1..nodes.len() {
            let (start, size) = (next_child[nodes[id].dominator], nodes[id].dominated.end);
            next_child[nodes[id].dominator] += size;
            (nodes[id].dominated, next_child[id], by_dominance[start]) = (start..start + size, start + 1, id);
        }
        Self { nodes, by_dominance, ids }
    }

    /// `None` if the block is unreachable.
    pub fn id(&self, block: Block) -> Option<BlockId> {
        self.ids.get(&block).copied()
    }

    /// The first block in which a value can be used.
    pub fn home(&self, value: Value) -> BlockId {
        match value.opcode() {
            _ if !value.is_instruction() => 0,
            Opcode::Invoke | Opcode::CallBranch => self.nodes[self.block_of(value)].successors[0],
            _ => self.block_of(value),
        }
    }

    /// The block that an instruction is in.
    pub fn block_of(&self, instruction: Value) -> BlockId {
        self.id(instruction.block()).unwrap_or(0)
    }

    pub fn dominates(&self, above: BlockId, below: BlockId) -> bool {
        self.nodes[above].dominated.contains(&self.nodes[below].dominated.start)
    }

    /// The headers of the loops that have a block, innermost first.
    pub fn loops_around(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        core::iter::successors(self.nodes[block].header, |&header| self.nodes[header].outer_header)
    }

    /// The block that is passed on the way into a loop. Usually it leads nowhere else.
    pub fn before_loop(&self, header: BlockId) -> BlockId {
        self.nodes[header].dominator
    }

    pub fn is_defined_before_loop(&self, value: Value, header: BlockId) -> bool {
        self.dominates(self.home(value), self.before_loop(header))
    }

    pub fn terminator(&self, block: BlockId) -> Value {
        self.nodes[block].block.terminator()
    }
}

fn reverse_post_order(function: Value) -> Vec<Block> {
    let entry = function.entry();
    let mut seen: rustc_hash::FxHashSet<_> = [entry].into_iter().collect();
    let (mut order, mut path) = (Vec::new(), vec![(entry, entry.terminator().successors().rev())]);
    while let Some((block, successors)) = path.last_mut() {
        match successors.find(|&successor| seen.insert(successor)) {
            Some(successor) => path.push((successor, successor.terminator().successors().rev())),
            None => {
                order.push(*block);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}
