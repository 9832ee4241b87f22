//! Summaries of many blocks from one site: of any at all, or of those that each belong to one slot.

use crate::block::{Block, BlockId, Count, Family, Life, Segment};
use crate::contents::{Field, Place};
use crate::element::Element;
use crate::layer::{Footprint, Lane, Layer};
use crate::state::State;
use crate::value::{Data, Pointer, Target, Value, union};
use crate::world::World;
use memtether_prover_domains::{Interval, Linear, Origin, Sign};
use std::rc::Rc;

/// How many unnamed blocks from one site are kept apart.
const MAX_PER_SITE: usize = 3;

/// Whether two summaries are of one sort, so that they can become one.
pub(crate) fn are_one_sort(first: &Block, second: &Block) -> bool {
    let same_count = match (&first.count, &second.count) {
        (Count::Owned(first), Count::Owned(second)) => first.is_filled == second.is_filled,
        (first, second) => first == second,
    };
    same_count && first.segment == second.segment && (first.life == Life::Ended) == (second.life == Life::Ended)
}

impl State {
    /// Moves one block that no variable names into a summary, if only arrays point to it or it has too many peers.
    pub(crate) fn summarize_one(&mut self, world: &World) -> bool {
        let references = self.references();
        let is_unnamed = |id: &BlockId| {
            let in_variable =
                |holder: &BlockId| !matches!(self.blocks[holder].segment, Segment::Heap(_) | Segment::Node(_));
            references.get(id).is_some_and(|found| found.in_registers == 0 && !found.holders.iter().any(in_variable))
        };
        let unnamed = || {
            self.blocks
                .iter()
                .filter(|(id, block)| matches!(id, BlockId::Local(_)) && !block.count.is_summary() && is_unnamed(id))
        };
        let crowded = |block: &Block| {
            unnamed().filter(|peer| peer.1.segment == block.segment && !peer.1.count.is_folded()).count() > MAX_PER_SITE
        };
        let found = unnamed()
            .find(|(id, _)| references[id].holders.is_empty())
            .or_else(|| unnamed().find(|(_, block)| crowded(block)));
        let Some((&id, _)) = found else { return false };
        let family = references[&id].holders.is_empty().then(|| self.family_of(world, id)).flatten();
        self.add_to_summary(id, family.map_or(Count::Many, Count::Owned));
        true
    }

    fn add_to_summary(&mut self, id: BlockId, count: Count) {
        let mut block = Block { count, ..self.generalized(id) };
        self.blocks.remove(&id);
        let summary = self.blocks.iter().find(|entry| are_one_sort(entry.1, &block)).map(|entry| *entry.0);
        if let Some(old) = summary.and_then(|name| self.blocks.remove(&name)) {
            self.absorb_summary(&mut block, &old);
        }
        let name = summary.unwrap_or(id);
        self.blocks.insert(name, Rc::new(block));
        for holder in self
            .blocks
            .values_mut()
            .filter(|holder| holder.contents.layers_point_to(id) || holder.contents.layers_point_to(name))
        {
            Rc::make_mut(holder).contents.merge_homes(id, name, &self.facts);
        }
        self.retarget(|target| (target.block() == Some(id)).then_some(Target::Block(name)));
    }

    /// The family that a block can join, if just one slot points to it.
    fn family_of(&mut self, world: &World, id: BlockId) -> Option<Family> {
        let block = self.blocks[&id].clone();
        let mut homes = Vec::new();
        for holder in self.blocks.values() {
            homes.extend(holder.contents.homes_of(id)?);
        }
        let is_single = matches!(homes[..], [[first, last]] if self.facts.proves_le(last, &(first + 8)));
        let is_plain = matches!(block.segment, Segment::Heap(_)) && block.life == Life::Live && !block.escaped;
        (is_single && is_plain && !matches!(block.count, Count::Chain { .. })).then_some(())?;
        let is_written =
            |state: &mut Self, length: &Linear| !state.bytes(world, id, &Place::at(0.into()), length).unwritten;
        let mut trial = self.clone();
        let length =
            (block.count == Count::One).then(|| trial.string_length(world, id, &Pointer::to_block(id))).flatten();
        let is_text = length.is_some_and(|length| {
            trial.facts.proves_le(&(&length + 1), &block.size) && is_written(&mut trial, &(length + 1))
        });
        Some(Family {
            is_text,
            is_filled: block.size.as_constant().is_none()
                && !block.open_ended
                && !is_text
                && is_written(&mut trial, &block.size),
        })
    }

    /// A block with no field left, and with its links in layers if it is a list or a tree.
    fn generalized(&mut self, id: BlockId) -> Block {
        let mut block = Block { nodes: None, ..(*self.blocks[&id]).clone() };
        block.contents.generalize(&block.size, &mut self.facts);
        let links = match &block.count {
            Count::Linked { links, .. } => links.to_vec(),
            Count::Chain { links, .. } => links.to_vec(),
            _ => Vec::new(),
        };
        let own = Value::from(Pointer::to_block(id).or_null(&self.facts, Origin::Derived));
        let elements = block.exits().iter().chain([&own]).map(|value| Element::of(value, &self.facts, &[]));
        let element = elements.fold(Element::default(), |all, one| all.join(&self.facts, &one, &self.facts));
        for offset in links.into_iter().map(i128::from) {
            let lane = Lane { width: 8, stride: block.size.constant(), phase: offset };
            let (footprint, run) = (Footprint::bytes(offset, 8), Some([offset.into(), (offset + lane.stride).into()]));
            block.contents.add_homes(&element, Some([offset.into(), (offset + 8).into()]));
            block.contents.add_layer(Layer { lane, footprint, element: element.clone(), run }, &mut self.facts);
        }
        block
    }

    fn absorb_summary(&self, block: &mut Block, old: &Block) {
        block.contents.absorb(&old.contents, &self.facts);
        if self.facts.proves_equal(&block.size, &old.size) {
            block.size = old.size.clone();
        } else {
            block.size = self.facts.minimum(&block.size).min(self.facts.minimum(&old.size)).max(0).into();
            block.open_ended = true;
        }
        if let (Count::Owned(own), Count::Owned(other)) = (&mut block.count, &old.count) {
            own.is_text &= other.is_text;
        }
        block.life = if block.life == old.life { old.life } else { Life::MaybeEnded };
        (block.escaped, block.open_ended) = (block.escaped || old.escaped, block.open_ended || old.open_ended);
    }

    /// Makes one summary of all heap blocks from each site, whatever points to them. After this, no shape can grow.
    pub fn collapse(&mut self) {
        let is_loose =
            |block: &Block| matches!(block.segment, Segment::Heap(_) | Segment::Node(_)) && block.count != Count::Many;
        while let Some(id) = self.blocks.iter().find(|entry| is_loose(entry.1)).map(|entry| *entry.0) {
            self.add_to_summary(id, Count::Many);
        }
        for block in self.blocks.values_mut().filter(|block| !block.contents.layers.is_empty()) {
            let contents = &mut Rc::make_mut(block).contents;
            (contents.spans, contents.homes, contents.recent) = Default::default();
            contents.layers.iter_mut().for_each(|layer| layer.element.ceilings.clear());
        }
    }

    pub(crate) fn is_family(&self, target: Target) -> bool {
        target.block().and_then(|id| self.blocks.get(&id)).is_some_and(|block| matches!(block.count, Count::Owned(_)))
    }

    /// Notes that the pointers to these targets may be copied, so that a block no longer belongs to one slot.
    pub(crate) fn share(&mut self, targets: &[Target]) {
        for id in targets.iter().filter_map(|target| target.block()) {
            if let Some(block) = self.blocks.get_mut(&id).filter(|block| matches!(block.count, Count::Owned(_))) {
                Rc::make_mut(block).count = Count::Many;
            }
        }
    }

    /// Given what was just read from a slot of `holder`, makes the member of a family that it points to a block.
    /// Returns whether there was one.
    pub(crate) fn single_out(&mut self, world: &World, holder: BlockId, place: &Place, value: &mut Value) -> bool {
        let Data::Pointer(pointer) = &mut value.data else { return false };
        let (families, mut targets): (Vec<_>, Vec<_>) =
            pointer.targets.iter().partition(|&&target| self.is_family(target));
        if families.is_empty() || self.block(world, holder).count != Count::One {
            self.share(&families);
            return false;
        }
        let (slot, length) = ([place.offset.clone(), &place.offset + 8], Linear::from(8));
        for family in families.iter().filter_map(|target| target.block()) {
            let member = Target::Block(self.new_member(world, family));
            targets.push(member);
            let (facts, block) = self.edit(world, holder);
            if facts.constant(&place.offset).is_none() {
                block
                    .contents
                    .add_homes(&Element { targets: [member].into(), ..Element::default() }, Some(slot.clone()));
                for layer in block
                    .contents
                    .layers
                    .iter_mut()
                    .filter(|layer| layer.element.targets.contains(&Target::Block(family)))
                {
                    layer.element.targets = union(&layer.element.targets, &[member]);
                }
                block.contents.vacate(&place.offset, &length, |id| id == family, facts);
            }
        }
        Rc::make_mut(pointer).targets = union(&targets, &[]);
        let (facts, block) = self.edit(world, holder);
        if let Some(offset) = facts.constant(&place.offset) {
            block.contents.vacate(&place.offset, &length, |_| true, facts);
            let (stride, tag) = (place.stride, place.tag);
            block
                .contents
                .set_field(Field { offset, width: 8, stride, tag, value: value.clone(), redundant: false }, facts);
        }
        true
    }

    fn new_member(&mut self, world: &World, family: BlockId) -> BlockId {
        let mut block = (*self.blocks[&family]).clone();
        let is_text =
            matches!(std::mem::replace(&mut block.count, Count::One), Count::Owned(Family { is_text: true, .. }));
        if is_text && block.contents.texts.iter().all(|text| text.start != 0.into()) {
            let length = Linear::from(self.facts.symbol(47, Sign::Unsigned, Origin::Derived));
            if block.open_ended {
                block.size = &length + 1;
            }
            self.facts.assume_le(&(&length + 1), &block.size);
            let run = Some([0.into(), &length + 1]);
            let footprint =
                Footprint { extent: Interval::new(0, self.facts.maximum(&length)), ..Footprint::bytes(0, 1) };
            // What the string's bytes are is not known, but none of them is unwritten.
            if block.contents.layers.iter().all(|layer| !layer.element.unwritten)
                && !block.contents.background.is_written()
            {
                block.contents.layers.push(Layer { lane: Lane::BYTES, footprint, element: Element::anything(), run });
            }
            block.contents.add_text(0.into(), length);
        }
        self.allocate(world, block)
    }
}
