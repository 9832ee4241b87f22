//! Lists that are linked both ways. The nodes that only their neighbours point to fold into a [`Count::Chain`].

use crate::block::{Block, BlockId, Count};
use crate::shape::{are_kin, is_node};
use crate::state::State;
use crate::value::{Data, Pointer, Target, Value};
use crate::world::World;
use std::rc::Rc;

/// The node at one end of a chain: the one whose link number `side` leads out of it.
fn end_of(id: BlockId, side: usize) -> Target {
    if side == 0 { Target::Block(id) } else { Target::Last(id) }
}

impl State {
    /// Link number `side` of a node, or of the node at that end of a chain.
    fn outward_link(&self, id: BlockId, links: [u64; 2], side: usize) -> Option<&Value> {
        let block = self.blocks.get(&id)?;
        match &block.count {
            Count::Chain { links: own, ends } if *own == links => Some(&ends[side]),
            Count::One => block
                .contents
                .fields
                .iter()
                .find(|field| (field.offset, field.width) == (links[side].into(), 8))
                .map(|field| &field.value),
            _ => None,
        }
    }

    /// The block on one side of a node or a chain, if it is linked back.
    fn neighbour(&self, id: BlockId, links: [u64; 2], side: usize) -> Option<BlockId> {
        let follow = |from: BlockId, side: usize| {
            let Value { data: Data::Pointer(pointer), unwritten: 0 } = self.outward_link(from, links, side)? else {
                return None;
            };
            let [target] = pointer.targets[..] else { return None };
            let id = target.block()?;
            let is_facing = self.blocks.get(&id)?.count == Count::One || target == end_of(id, 1 - side);
            (is_facing && pointer.offset == 0.into() && self.facts.proves(&(&pointer.present - 1))).then_some(id)
        };
        follow(id, side).filter(|&other| other != id && follow(other, 1 - side) == Some(id))
    }

    fn count_pointers_to(&self, target: Target) -> usize {
        let mut count = 0;
        for value in self.register_values().chain(self.blocks.values().flat_map(|block| block.values())) {
            value.each_pointer(&mut |pointer| count += usize::from(pointer.targets.contains(&target)));
        }
        let layers = self.blocks.values().flat_map(|block| &block.contents.layers);
        count + layers.filter(|layer| layer.element.targets.contains(&target)).count()
    }

    pub(crate) fn fold_chain(&mut self, world: &World) -> bool {
        let nodes: Vec<_> =
            self.blocks.iter().filter(|entry| is_node(entry.1)).map(|entry| (*entry.0, entry.1.clone())).collect();
        nodes.into_iter().any(|(id, block)| match block.count {
            Count::Chain { links, .. } => self.extend_chain(id, links).is_some(),
            Count::One => world
                .links_of(&block)
                .iter()
                .filter_map(|links| links[..].try_into().ok())
                .any(|links| self.start_chain(world, id, links).is_some()),
            _ => false,
        })
    }

    fn start_chain(&mut self, world: &World, id: BlockId, links: [u64; 2]) -> Option<()> {
        let neighbours = [0, 1].map(|side| self.neighbour(id, links, side));
        let count = neighbours.iter().flatten().count();
        (count > 0 && count == self.count_pointers_to(Target::Block(id))).then_some(())?;
        let ends = Box::new([self.outward_link(id, links, 0)?.clone(), self.outward_link(id, links, 1)?.clone()]);
        if let Some(next) = neighbours[1] {
            self.set_link(world, next, links, 0, Pointer::to(Target::Last(id)).into());
        }
        let (facts, block) = self.edit(world, id);
        block.contents.fields.retain(|field| !links.contains(&(field.offset as u64)));
        block.contents.generalize(&block.size, facts);
        (block.count, block.nodes) = (Count::Chain { links, ends }, world.counts_nodes.then(|| 1.into()));
        Some(())
    }

    fn extend_chain(&mut self, id: BlockId, links: [u64; 2]) -> Option<()> {
        let next = self.neighbour(id, links, 1)?;
        let (mut block, other) = ((*self.blocks[&id]).clone(), self.blocks[&next].clone());
        let is_hidden =
            [Target::Last(id), Target::Block(next)].iter().all(|&target| self.count_pointers_to(target) == 1);
        (matches!(other.count, Count::Chain { .. }) && is_node(&other) && are_kin(&block, &other) && is_hidden)
            .then_some(())?;
        block.count.exits_mut()[1] = other.exits()[1].clone();
        block.contents.absorb(&other.contents, &self.facts);
        block.escaped |= other.escaped;
        block.nodes = block.nodes.zip(other.nodes.as_ref()).map(|(own, more)| own + more);
        self.blocks.remove(&next);
        self.blocks.insert(id, Rc::new(block));
        self.retarget(|target| (target == Target::Last(next)).then_some(Target::Last(id)));
        Some(())
    }

    fn set_link(&mut self, world: &World, id: BlockId, links: [u64; 2], side: usize, value: Value) {
        match &mut self.block_mut(world, id).count {
            Count::Chain { ends, .. } => ends[side] = value,
            _ => self.set_pointer(world, id, links[side], value),
        }
    }

    /// The ways in which one end of a chain can be a block of its own: as its only node, or as one of several.
    pub(crate) fn unfold_chain(self, world: &World, id: BlockId, links: [u64; 2], side: usize) -> Vec<Self> {
        let way = |(mut state, is_alone): (Self, bool)| {
            let whole = state.blocks[&id].clone();
            state.assume_nodes(&whole, is_alone).then_some(())?;
            let node = state.allocate(world, Block { count: Count::One, nodes: None, ..(*whole).clone() });
            state.retarget(|target| {
                (target == end_of(id, side) || is_alone && target.block() == Some(id)).then_some(Target::Block(node))
            });
            let ends = state.blocks[&id].exits().to_vec();
            let inner = if is_alone { ends[1 - side].clone() } else { Pointer::to(end_of(id, side)).into() };
            state.set_link(world, node, links, side, ends[side].clone());
            state.set_link(world, node, links, 1 - side, inner);
            if is_alone {
                state.blocks.remove(&id);
            } else {
                state.set_link(world, id, links, side, Pointer::to_block(node).into());
                state.block_mut(world, id).nodes = whole.nodes.as_ref().map(|nodes| nodes - 1);
            }
            Some(state)
        };
        [(self.clone(), true), (self, false)].into_iter().filter_map(way).collect()
    }
}
