//! Forgetting what may have changed unseen: through another name for a block, an untracked pointer or a call.

use crate::block::{Block, BlockId, Count, Life, Segment};
use crate::contents::{Background, Contents, Place};
use crate::layer::Footprint;
use crate::state::State;
use crate::value::{Target, Value};
use crate::world::{BUFFER, World};
use memtether_prover_domains::{Interval, Linear};
use memtether_prover_ir::Tag;
use std::collections::BTreeSet;
use std::rc::Rc;

/// What may have happened to the caller's memory and to globals since the function was entered.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clobbers {
    /// Any of it may have been written.
    pub everything: bool,
    /// Any of it may have been freed.
    pub freed: bool,
    /// What was written through pointers that are not tracked.
    pub tags: BTreeSet<Tag>,
    /// The first and last byte written in some struct of a type, which two inputs may both point to.
    pub members: BTreeSet<(u64, i128, i128)>,
    /// The type keys of what was freed. Blocks that have escaped go by [`BUFFER`].
    pub freed_types: BTreeSet<u64>,
}

impl Clobbers {
    pub fn covers(&self, other: &Self) -> bool {
        let writes = self.everything
            || !other.everything && other.tags.is_subset(&self.tags) && other.members.is_subset(&self.members);
        writes && (self.freed || !other.freed && other.freed_types.is_subset(&self.freed_types))
    }

    pub fn add(&mut self, other: &Self) {
        self.everything |= other.everything;
        self.freed |= other.freed;
        self.tags.extend(&other.tags);
        self.members.extend(&other.members);
        self.freed_types.extend(&other.freed_types);
        if self.everything {
            (self.tags, self.members) = Default::default();
        }
    }

    /// Whether some bytes of the caller's block may have changed, other than as its own contents record.
    pub(crate) fn spoils(&self, world: &World, id: BlockId, tag: Tag, bytes: Interval) -> bool {
        let as_member = |key| {
            let before = self.members.range((key, i128::MIN, 0)..=(key, bytes.high, i128::MAX));
            before.rev().any(|member| member.2 >= bytes.low)
        };
        self.everything || self.tags.contains(&tag) || world.type_key(id).is_some_and(as_member)
    }

    pub(crate) fn apply_to_pristine(&self, id: BlockId, (mut block, key): (Rc<Block>, Option<u64>)) -> Rc<Block> {
        // A global's first value has no tags to go by.
        let initial = matches!(block.contents.background, Background::Initializer(_) | Background::Zero);
        if !block.read_only
            && !matches!(id, BlockId::Library(_))
            && (self.everything || initial && !self.tags.is_empty())
        {
            Rc::make_mut(&mut block).contents = Contents::new(Background::Written, &0.into());
        }
        if block.segment == Segment::Input && (self.freed || self.freed_types.contains(&key.unwrap_or(BUFFER))) {
            Rc::make_mut(&mut block).life = Life::MaybeEnded;
        }
        block
    }
}

impl State {
    /// Notes that pointers to these blocks are about to go where they are not tracked.
    pub fn escape(&mut self, roots: Vec<BlockId>) {
        for id in self.reachable(roots) {
            if let Some(block) =
                self.blocks.get_mut(&id).filter(|block| matches!(id, BlockId::Local(_)) && !block.escaped)
            {
                Rc::make_mut(block).escaped = true;
            }
        }
    }

    pub(crate) fn escape_targets(&mut self, targets: &[Target]) {
        self.escape(targets.iter().filter_map(|target| target.block()).collect());
    }

    pub fn escape_values<'a>(&mut self, values: impl IntoIterator<Item = &'a Value>) {
        self.escape(Self::blocks_of(values));
    }

    /// Before a write to one of the caller's structs: other inputs of its type may be the same struct. Gives the place
    /// to record the write at.
    pub(crate) fn spoil_aliases(&mut self, world: &World, id: BlockId, place: &Place, length: &Linear) -> Place {
        if !matches!(id, BlockId::Input(_) | BlockId::Global(_)) || world.at_start {
            return place.clone();
        }
        let bytes = world.member_bytes(id, Footprint::of(place, length, &self.facts).extent);
        if let Some(key) = world.type_key(id) {
            if !self.clobbers.everything && !self.clobbers.members.contains(&(key, bytes.low, bytes.high)) {
                Rc::make_mut(&mut self.clobbers).members.insert((key, bytes.low, bytes.high));
            }
            self.forget_in_inputs(|other, _, extent| {
                other != id && extent.overlaps(bytes) && world.type_key(other) == Some(key)
            });
        }
        let is_exact = place.offset.as_constant().is_some() && length.as_constant().is_some();
        Place { marks: (!is_exact).then_some(bytes), ..place.clone() }
    }

    /// Forgets the fields of the caller's blocks for which `doomed` holds, and those blocks' strings and cells.
    fn forget_in_inputs(&mut self, doomed: impl Fn(BlockId, Option<Tag>, Interval) -> bool) {
        let mut lost = Vec::new();
        for (&id, block) in
            self.blocks.iter_mut().filter(|entry| matches!(entry.0, BlockId::Input(_) | BlockId::Global(_)))
        {
            let contents = &block.contents;
            let loose = (!contents.texts.is_empty() || !contents.spans.is_empty() || !contents.recent.is_empty())
                && doomed(id, None, Interval::ALL);
            let hit = |field: &crate::contents::Field| doomed(id, Some(field.tag), field.footprint().extent);
            if !block.read_only && (loose || contents.fields.iter().any(hit)) {
                let contents = &mut Rc::make_mut(block).contents;
                for field in contents.fields.iter_mut().filter(|field| hit(field)) {
                    lost.extend(Self::blocks_of([&field.value]));
                    field.value = Value::UNKNOWN;
                }
                contents.fields.retain(|field| !(field.redundant && hit(field)));
                if loose {
                    (contents.texts, contents.recent, contents.spans) = Default::default();
                }
            }
        }
        self.escape(lost);
    }

    /// Applies what a call, or a write or a release through an untracked pointer, may have done.
    pub fn clobber(&mut self, world: &World, effect: &Clobbers) {
        if *effect == Clobbers::default() {
            return;
        }
        if !self.clobbers.covers(effect) {
            Rc::make_mut(&mut self.clobbers).add(effect);
        }
        let untracked = effect.everything || !effect.tags.is_empty();
        if untracked || effect.freed || effect.freed_types.contains(&BUFFER) {
            self.escape(self.blocks.keys().copied().filter(|id| !matches!(id, BlockId::Local(_))).collect());
        }
        self.forget_in_inputs(|id, tag, bytes| match tag {
            Some(tag) => effect.spoils(world, id, tag, bytes),
            None => untracked || effect.spoils(world, id, Tag::Plain(0), bytes),
        });
        for (&id, block) in &mut self.blocks {
            let is_input = block.contents.background == Background::Input;
            let exposed = !block.read_only && (block.escaped || !matches!(id, BlockId::Local(_)));
            if exposed && (effect.everything || untracked && !is_input && block.segment != Segment::Input) {
                let block = Rc::make_mut(block);
                block.contents = Contents::new(Background::Written, &0.into());
                if block.count != Count::One {
                    (block.count, block.nodes) = (Count::Many, None);
                }
            }
            let freeable =
                matches!(block.segment, Segment::Heap(_) | Segment::Handle(..) | Segment::Input | Segment::Node(_));
            let freed = effect.freed || effect.freed_types.contains(&world.type_key(id).unwrap_or(BUFFER));
            if exposed && freeable && freed && block.life == Life::Live {
                Rc::make_mut(block).life = Life::MaybeEnded;
            }
        }
    }
}
