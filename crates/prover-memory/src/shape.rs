//! Keeps the number of blocks finite, by folding lists and trees and by summarising the rest.

use crate::block::{Block, BlockId, Count, Life, Segment};
use crate::contents::{Field, Place};
use crate::state::State;
use crate::value::{Data, Pointer, Target, Value};
use crate::world::World;
use memtether_prover_domains::{Linear, Origin, Sign};
use memtether_prover_ir::{Kind, Tag};
use rustc_hash::FxHashMap;
use std::rc::Rc;
/// Where the pointers to a block are.
#[derive(Clone, Default)]
pub(crate) struct References {
    /// The blocks that have one in a field.
    pub holders: Vec<BlockId>,
    pub in_registers: usize,
    in_layers: usize,
}

impl References {
    fn only_holder(&self) -> Option<BlockId> {
        if let ([holder], 0, 0) = (&self.holders[..], self.in_registers, self.in_layers) { Some(*holder) } else { None }
    }
}

pub(crate) fn is_node(block: &Block) -> bool {
    matches!(block.segment, Segment::Heap(_) | Segment::Node(_))
        && block.life == Life::Live
        && !block.count.is_summary()
}

pub(crate) fn are_kin(first: &Block, second: &Block) -> bool {
    let same_owner = matches!((first.segment, second.segment), (Segment::Heap(_), Segment::Heap(_)))
        || first.segment == second.segment;
    same_owner && first.size == second.size && first.open_ended == second.open_ended
}

impl State {
    /// Brings a state to the form in which it is compared with others at the head of a loop or a recursive call.
    pub fn canonicalize(&mut self, world: &World) {
        self.tidy();
        if self.blocks.values().any(|block| !matches!(block.segment, Segment::Global | Segment::Input)) {
            while self.fold_chain(world) || self.fold_one(world) || self.summarize_one(world) {
                self.facts.charge(8 * self.blocks.len());
            }
            // There is only so much room for nodes.
            for nodes in self.blocks.values().filter_map(|block| block.nodes.as_ref()) {
                self.facts.assume(&(-nodes + crate::LARGEST_BLOCK));
            }
        }
    }

    /// Drops what is known to be out of reach.
    pub fn tidy(&mut self) {
        let facts = std::mem::take(&mut self.facts);
        self.replace_pointers(|pointer| {
            let is_input = matches!(pointer.block(), Some(BlockId::Input(_)));
            if !pointer.targets.is_empty() && !is_input && facts.constant(&pointer.present) == Some(0) {
                return Some(Rc::new(Pointer { displaced: pointer.displaced, ..Pointer::null() }));
            }
            // Being a copy of another is a fact that inclusion does not test, so it goes.
            (pointer.targets.len() > 1).then(|| Rc::new((**pointer).clone()))
        });
        self.facts = facts;
        self.drop_stale_homes();
        self.collect_garbage();
    }

    pub(crate) fn references(&self) -> FxHashMap<BlockId, References> {
        let mut all = FxHashMap::<BlockId, References>::default();
        Self::blocks_of(self.register_values()).into_iter().for_each(|id| all.entry(id).or_default().in_registers += 1);
        for (&holder, block) in &self.blocks {
            block.each_reference(&mut |id, in_layer| match in_layer {
                true => all.entry(id).or_default().in_layers += 1,
                false => all.entry(id).or_default().holders.push(holder),
            });
        }
        all
    }

    fn fold_one(&mut self, world: &World) -> bool {
        let references = self.references();
        let owner = |id: BlockId| references.get(&id)?.only_holder().filter(|&holder| holder != id);
        let nodes: Vec<_> = self.blocks.iter().filter(|entry| is_node(entry.1)).map(|entry| *entry.0).collect();
        for id in nodes {
            let block = self.blocks[&id].clone();
            let folded = match &block.count {
                Count::Linked { links, hole: Some(hole) } => {
                    self.fold_links(world, id, links, vec![hole.clone()], &owner)
                }
                // A node that a variable names stays as it is, so that what is known of it is not lost.
                Count::One
                    if owner(id).is_some_and(|holder| {
                        matches!(self.blocks[&holder].segment, Segment::Heap(_) | Segment::Node(_))
                    }) =>
                {
                    world.links_of(&block).iter().any(|links| {
                        let read = |&at: &u64| self.link(world, id, at);
                        let values = links.iter().map(read).collect();
                        self.fold_links(world, id, links, values, &owner)
                    })
                }
                _ => false,
            };
            if folded {
                return true;
            }
        }
        false
    }

    fn link(&mut self, world: &World, id: BlockId, offset: u64) -> Value {
        let (block, place) = (self.blocks[&id].clone(), Place::at(i128::from(offset).into()));
        let known = self.read_known(world, id, &block, &place, &Kind::Pointer, Sign::Unsigned);
        known.unwrap_or_else(|| self.read_summary(world, &block, &place, &Kind::Pointer, Sign::Unsigned))
    }

    /// Makes one list or tree of block `id` and the ones that it owns through `values`: its links, or its hole.
    fn fold_links(
        &mut self,
        world: &World,
        id: BlockId,
        links: &[u64],
        values: Vec<Value>,
        owner: &impl Fn(BlockId) -> Option<BlockId>,
    ) -> bool {
        let mut block = (*self.blocks[&id]).clone();
        let (mut children, mut holes, mut is_counted) =
            (Vec::new(), Vec::new(), world.counts_nodes && links.len() == 1);
        for value in values {
            if value.is_zero(&self.facts) {
                continue;
            }
            let Data::Pointer(pointer) = &value.data else { return false };
            let Some(target) = pointer.block().filter(|_| value.unwritten == 0 && !pointer.displaced) else {
                return false;
            };
            if self.is_family(Target::Block(target)) {
                return false;
            }
            let is_present = self.facts.proves(&(&pointer.present - 1));
            is_counted &= is_present;
            let child = self
                .blocks
                .get(&target)
                .filter(|child| owner(target) == Some(id) && is_node(child) && are_kin(&block, child));
            match child.filter(|_| self.facts.constant(&pointer.offset) == Some(0)).map(|child| &child.count) {
                Some(Count::Linked { links: own, hole }) if **own == *links && (is_present || hole.is_none()) => {
                    children.push(target);
                    holes.extend(hole.clone());
                }
                _ if is_present => holes.push(Pointer { present: 1.into(), ..(**pointer).clone() }.into()),
                _ => return false,
            }
        }
        if holes.len() > 1 || block.count != Count::One && children.is_empty() {
            return false;
        }
        block.contents.fields.retain(|field| field.width != 8 || !links.contains(&(field.offset as u64)));
        block.contents.generalize(&block.size, &mut self.facts);
        block.nodes = if block.count == Count::One { Some(1.into()) } else { block.nodes }.filter(|_| is_counted);
        for child in children.iter().filter_map(|child| self.blocks.remove(child)) {
            block.contents.absorb(&child.contents, &self.facts);
            block.escaped |= child.escaped;
            block.nodes = block.nodes.zip(child.nodes.as_ref()).map(|(own, more)| own + more);
        }
        block.count = Count::Linked { links: links.into(), hole: holes.pop() };
        self.blocks.insert(id, Rc::new(block));
        true
    }

    /// Whether a target is a node that has to be taken out of a list or a tree before it is accessed.
    pub fn is_folded(&self, target: Target) -> bool {
        target.block().and_then(|id| self.blocks.get(&id)).is_some_and(|block| block.count.is_folded())
    }

    /// The ways in which the node that `target` means can be a block of its own.
    pub fn unfold(self, world: &World, target: Target) -> Vec<Self> {
        let Some(id) = target.block() else { return vec![self] };
        match self.blocks[&id].count.clone() {
            Count::Linked { links, hole } => self.unfold_root(world, id, &links, hole),
            Count::Chain { links, .. } => self.unfold_chain(world, id, links, usize::from(target == Target::Last(id))),
            _ => vec![self],
        }
    }

    /// The root keeps the name `id`.
    fn unfold_root(mut self, world: &World, id: BlockId, links: &Rc<[u64]>, hole: Option<Value>) -> Vec<Self> {
        let whole = self.blocks[&id].clone();
        let subtree = |state: &mut Self, hole: Option<Value>| {
            let (count, nodes) =
                (Count::Linked { links: links.clone(), hole }, whole.nodes.as_ref().map(|nodes| nodes - 1));
            Pointer::to_block(state.allocate(world, Block { count, nodes, ..(*whole).clone() }))
        };
        let root = self.block_mut(world, id);
        (root.count, root.nodes) = (Count::One, None);
        for &link in links.iter() {
            let rest = subtree(&mut self, None).or_null(&self.facts, Origin::Derived);
            self.set_pointer(world, id, link, rest.into());
        }
        if hole.is_none() && whole.nodes.is_none() {
            return vec![self];
        }
        let way = |(link, is_last): (u64, bool)| {
            let mut state = self.clone();
            state.assume_nodes(&whole, is_last).then_some(())?;
            let value = if is_last {
                hole.clone().unwrap_or(Pointer::null().into())
            } else {
                subtree(&mut state, hole.clone()).into()
            };
            state.set_pointer(world, id, link, value);
            Some(state)
        };
        links.iter().flat_map(|&link| [(link, true), (link, false)]).filter_map(way).collect()
    }

    /// Assumes that a list has just one node, or else more. Returns whether it can.
    pub(crate) fn assume_nodes(&mut self, list: &Block, is_single: bool) -> bool {
        list.nodes.as_ref().is_none_or(|nodes| {
            if is_single { self.facts.assume_equal(nodes, &1.into()) } else { self.facts.assume(&(nodes - 2)) }
        })
    }

    pub(crate) fn set_pointer(&mut self, world: &World, id: BlockId, offset: u64, value: Value) {
        let (facts, block) = self.edit(world, id);
        block.contents.set_field(
            Field { offset: offset.into(), width: 8, stride: 0, tag: Tag::Plain(8), value, redundant: false },
            facts,
        );
    }
    /// A block for a [`Target::String`], which `pointer` and its copies then point to.
    pub fn open_string(&mut self, world: &World, pointer: &Rc<Pointer>) -> Rc<Pointer> {
        let length = Linear::from(self.facts.symbol(31, Sign::Unsigned, Origin::Derived));
        let mut block = Block::new(Segment::Library, &length + 1, crate::Background::Written);
        (block.open_ended, block.read_only) = (true, true);
        block.contents.add_text(0.into(), length);
        let id = self.allocate(world, block);
        self.narrow(pointer, Target::Block(id))
    }
}
