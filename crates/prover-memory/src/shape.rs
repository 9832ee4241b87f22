//! Keeps the number of blocks finite, by folding lists and trees and by summarising the rest.

use crate::block::{Block, BlockId, Count, Life, Segment};
use crate::contents::{Field, Place};
use crate::element::Element;
use crate::layer::{Footprint, Lane, Layer};
use crate::state::State;
use crate::value::{Data, Pointer, Target, Value};
use crate::world::World;
use memtether_prover_domains::{Origin, Sign};
use memtether_prover_ir::{Kind, Tag};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// How many unnamed blocks from one site are kept apart.
const MAX_PER_SITE: usize = 3;

/// Where the pointers to a block are.
#[derive(Clone, Default)]
struct References {
    /// The blocks that have one in a field.
    holders: Vec<BlockId>,
    in_registers: usize,
    in_layers: usize,
}

impl References {
    fn only_holder(&self) -> Option<BlockId> {
        if let ([holder], 0, 0) = (&self.holders[..], self.in_registers, self.in_layers) { Some(*holder) } else { None }
    }
}

fn is_node(block: &Block) -> bool {
    matches!(block.segment, Segment::Heap(_) | Segment::Node(_))
        && block.life == Life::Live
        && block.count != Count::Many
}

fn are_kin(first: &Block, second: &Block) -> bool {
    let same_owner = matches!((first.segment, second.segment), (Segment::Heap(_), Segment::Heap(_)))
        || first.segment == second.segment;
    same_owner && first.size == second.size && first.open_ended == second.open_ended
}

impl State {
    /// Brings a state to the form in which it is compared with others at the head of a loop or a recursive call.
    pub fn canonicalize(&mut self, world: &World) {
        self.tidy();
        if self.blocks.values().any(|block| !matches!(block.segment, Segment::Global | Segment::Input)) {
            while self.fold_one(world) || self.summarize_one() {}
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
        self.collect_garbage();
    }

    fn references(&self) -> FxHashMap<BlockId, References> {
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
                Count::Linked { links, hole: Some(hole) } => self.fold_links(id, links, vec![hole.clone()], &owner),
                // A node that a variable names stays as it is, so that what is known of it is not lost.
                Count::One
                    if owner(id).is_some_and(|holder| {
                        matches!(self.blocks[&holder].segment, Segment::Heap(_) | Segment::Node(_))
                    }) =>
                {
                    let layouts = block.size.as_constant().and_then(|size| world.links.get(&(size as u64)));
                    layouts.into_iter().flatten().any(|links| {
                        let read = |&at: &u64| self.link(world, id, at);
                        let values = links.iter().map(read).collect();
                        self.fold_links(id, links, values, &owner)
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
        id: BlockId,
        links: &[u64],
        values: Vec<Value>,
        owner: &impl Fn(BlockId) -> Option<BlockId>,
    ) -> bool {
        let mut block = (*self.blocks[&id]).clone();
        let (mut children, mut holes) = (Vec::new(), Vec::new());
        for value in values {
            if value.is_zero(&self.facts) {
                continue;
            }
            let Data::Pointer(pointer) = &value.data else { return false };
            let Some(target) = pointer.block().filter(|_| value.unwritten == 0 && !pointer.displaced) else {
                return false;
            };
            let is_present = self.facts.proves(&(&pointer.present - 1));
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
        for child in children.iter().filter_map(|child| self.blocks.remove(child)) {
            block.contents.absorb(&child.contents, &self.facts);
            block.escaped |= child.escaped;
        }
        block.count = Count::Linked { links: links.into(), hole: holes.pop() };
        self.blocks.insert(id, Rc::new(block));
        true
    }

    /// The ways in which the root of a list or a tree can be a block of its own. It keeps the name `id`.
    pub fn unfold(mut self, world: &World, id: BlockId) -> Vec<Self> {
        let whole = self.blocks[&id].clone();
        let Count::Linked { links, hole } = &whole.count else { return vec![self] };
        let subtree = |state: &mut Self, hole: Option<Value>| {
            let block = Block { count: Count::Linked { links: links.clone(), hole }, ..(*whole).clone() };
            Pointer::to_block(state.allocate(world, block))
        };
        let set = |state: &mut Self, offset: u64, value: Value| {
            let (facts, block) = state.edit(world, id);
            block.contents.set_field(
                Field { offset: offset.into(), width: 8, stride: 0, tag: Tag::Plain(8), value, redundant: false },
                facts,
            );
        };
        self.block_mut(world, id).count = Count::One;
        for &link in links.iter() {
            let rest = subtree(&mut self, None).or_null(&self.facts, Origin::Derived);
            set(&mut self, link, rest.into());
        }
        let Some(hole) = hole else { return vec![self] };
        let ways = links.iter().flat_map(|&link| [(link, true), (link, false)]);
        ways.map(|(link, is_next)| {
            let mut state = self.clone();
            let value = if is_next { hole.clone() } else { subtree(&mut state, Some(hole.clone())).into() };
            set(&mut state, link, value);
            state
        })
        .collect()
    }

    /// Moves one block that no variable names into its site's summary, if it is in an array or has too many peers.
    fn summarize_one(&mut self) -> bool {
        let references = self.references();
        let is_unnamed = |id: &BlockId| {
            let in_variable =
                |holder: &BlockId| !matches!(self.blocks[holder].segment, Segment::Heap(_) | Segment::Node(_));
            references.get(id).is_some_and(|found| found.in_registers == 0 && !found.holders.iter().any(in_variable))
        };
        let locals = || self.blocks.iter().filter(|entry| matches!(entry.0, BlockId::Local(_)));
        let found = locals().filter(|(id, block)| block.count != Count::Many && is_unnamed(id)).find(|(id, block)| {
            let peers = locals().filter(|(other, peer)| peer.segment == block.segment && is_unnamed(other));
            let (count, has_summary) =
                peers.fold((0, false), |sum, peer| (sum.0 + 1, sum.1 || peer.1.count == Count::Many));
            references[id].holders.is_empty() || count > MAX_PER_SITE || has_summary && references[id].in_layers > 0
        });
        let Some((&id, block)) = found else { return false };
        let mut block = (**block).clone();
        let summary =
            locals().find(|(_, peer)| peer.count == Count::Many && peer.segment == block.segment).map(|entry| *entry.0);
        block.contents.generalize(&block.size, &mut self.facts);
        if let Count::Linked { links, hole } = std::mem::replace(&mut block.count, Count::Many) {
            let own = Value::from(Pointer::to_block(id).or_null(&self.facts, Origin::Derived));
            let elements = [own].into_iter().chain(hole).map(|value| Element::of(&value, &self.facts, &[]));
            let element = elements.fold(Element::default(), |all, one| all.join(&self.facts, &one, &self.facts));
            for offset in links.iter().map(|&link| i128::from(link)) {
                let lane = Lane { width: 8, stride: block.size.constant(), phase: offset };
                let run = Some([offset.into(), (offset + lane.stride).into()]);
                block.contents.add_layer(
                    Layer { lane, footprint: Footprint::bytes(offset, 8), element: element.clone(), run },
                    &mut self.facts,
                );
            }
        }
        self.blocks.remove(&id);
        let Some((name, old)) = summary.and_then(|name| self.blocks.remove_entry(&name)) else {
            self.blocks.insert(id, Rc::new(block));
            return true;
        };
        block.contents.absorb(&old.contents, &self.facts);
        if !self.facts.proves_equal(&block.size, &old.size) {
            (block.size, block.open_ended) =
                (self.facts.minimum(&block.size).min(self.facts.minimum(&old.size)).max(0).into(), true);
        }
        block.life = if block.life == old.life { old.life } else { Life::MaybeEnded };
        (block.escaped, block.open_ended) = (block.escaped || old.escaped, block.open_ended || old.open_ended);
        self.blocks.insert(name, Rc::new(block));
        self.rename_blocks(&[(id, name)].into_iter().collect());
        true
    }

    /// A block for a [`Target::String`], which `pointer` and its copies then point to.
    pub fn open_string(&mut self, world: &World, pointer: &Rc<Pointer>) -> Rc<Pointer> {
        let length = memtether_prover_domains::Linear::from(self.facts.symbol(31, Sign::Unsigned, Origin::Derived));
        let mut block = Block::new(Segment::Library, &length + 1, crate::Background::Written);
        (block.open_ended, block.read_only) = (true, true);
        block.contents.add_text(0.into(), length);
        let id = self.allocate(world, block);
        self.narrow(pointer, Target::Block(id))
    }
}
