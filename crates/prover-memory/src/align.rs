//! Matches the local blocks of two states by where they are pointed to from, and tells if their shapes are the same.

use crate::block::{Block, BlockId, Count, Segment};
use crate::contents::Background;
use crate::owned::are_one_sort;
use crate::state::State;
use crate::value::{Data, Target, Targets, Value};
use crate::world::World;
use rustc_hash::{FxHashMap, FxHashSet};

struct Aligner<'a> {
    world: &'a World<'a>,
    left: &'a State,
    right: &'a State,
    /// The left name of each matched block of the right state.
    names: FxHashMap<BlockId, BlockId>,
    taken: FxHashSet<BlockId>,
    queue: Vec<(BlockId, BlockId)>,
    alike: bool,
}

/// Whether two blocks can be joined into one.
fn compatible(left: &Block, right: &Block) -> bool {
    let same_count = match (&left.count, &right.count) {
        (Count::Linked { links, hole }, Count::Linked { links: other, hole: gap }) => {
            links == other && hole.is_some() == gap.is_some()
        }
        (Count::Chain { links, .. }, Count::Chain { links: other, .. }) => links == other,
        (Count::One, Count::One) => true,
        _ => return left.count.is_summary() && are_one_sort(left, right),
    };
    let are_nodes = [left, right].iter().all(|block| matches!(block.segment, Segment::Heap(_)))
        && left.size.as_constant().is_some()
        && left.size == right.size;
    same_count && left.read_only == right.read_only && (left.segment == right.segment || are_nodes)
}

fn is_local(target: &&Target) -> bool {
    matches!(target.block(), Some(BlockId::Local(_)))
}

impl Aligner<'_> {
    fn values(&mut self, left: Option<&Value>, right: Option<&Value>, in_heap: bool) {
        let (left, right) = (left.unwrap_or(&Value::NOTHING), right.unwrap_or(&Value::NOTHING));
        self.alike &= (left.unwritten == 0) == (right.unwritten == 0);
        match (&left.data, &right.data) {
            (Data::Parts(left), Data::Parts(right)) => {
                left.iter().zip(right.iter()).for_each(|(a, b)| self.values(Some(&a.value), Some(&b.value), in_heap));
            }
            (left, right) => {
                if let (Data::Pointer(left), Data::Pointer(right)) = (left, right) {
                    // Which link of a node is pointed to, and which end of a chain, is part of the shape.
                    let node = left.block().and_then(|id| self.left.blocks.get(&id));
                    let is_node = node.is_some_and(|node| !self.world.links_of(node).is_empty());
                    let offsets = left.offset.as_constant().zip(right.offset.as_constant());
                    let is_last = |targets: &[Target]| matches!(targets, [Target::Last(_)]);
                    self.alike &= !(is_node && offsets.is_some_and(|(a, b)| a != b))
                        && is_last(&left.targets) == is_last(&right.targets);
                }
                let targets = |data: &Data| {
                    if let Data::Pointer(pointer) = data { pointer.targets.clone() } else { Targets::new() }
                };
                self.alike &= self.targets(&targets(left), &targets(right), in_heap);
            }
        }
    }

    /// Returns whether the two sets match. In a node, a whole list or tree is as good as null.
    fn targets(&mut self, left: &[Target], right: &[Target], in_heap: bool) -> bool {
        let mut alike = left.iter().filter(|one| !is_local(one)).eq(right.iter().filter(|one| !is_local(one)));
        let closed = |state: &State, id| {
            in_heap && matches!(*state.blocks[&id], Block { count: Count::Linked { hole: None, .. }, nodes: None, .. })
        };
        let mut spare: Vec<_> = left.iter().filter(is_local).filter_map(|target| target.block()).collect();
        for id in right.iter().filter(is_local).filter_map(|target| target.block()) {
            let fits = |own: &BlockId| match self.names.get(&id) {
                Some(name) => name == own,
                None => !self.taken.contains(own) && compatible(&self.left.blocks[own], &self.right.blocks[&id]),
            };
            match spare.iter().position(|own| *own == id && fits(own)).or_else(|| spare.iter().position(fits)) {
                Some(at) => self.pair(spare.remove(at), id),
                None => alike &= closed(self.right, id) && !self.names.contains_key(&id),
            }
        }
        alike && spare.iter().all(|&id| closed(self.left, id) && !self.taken.contains(&id))
    }

    fn pair(&mut self, left: BlockId, right: BlockId) {
        if self.taken.insert(left) {
            self.names.insert(right, left);
            self.queue.push((left, right));
        }
    }

    fn blocks(&mut self, left: &Block, right: &Block) {
        self.alike &= left.life == right.life;
        left.exits().iter().zip(right.exits()).for_each(|(a, b)| self.values(Some(a), Some(b), false));
        let in_heap = matches!(left.segment, Segment::Heap(_) | Segment::Node(_));
        let find =
            |block: &'_ Block, offset| block.contents.fields.binary_search_by_key(&offset, |field| field.offset).ok();
        let blank = |block: &Block| {
            (block.contents.background != Background::Unwritten || !block.contents.layers.is_empty())
                .then_some(Value::UNKNOWN)
        };
        // Elements of arrays, and what is only remembered, match where they can but never tell shapes apart.
        for (own, other, is_left) in [(left, right, true), (right, left, false)] {
            for field in &own.contents.fields {
                let alike = self.alike;
                match find(other, field.offset).map(|at| &other.contents.fields[at].value) {
                    Some(peer) if is_left => self.values(Some(&field.value), Some(peer), in_heap),
                    Some(_) => continue,
                    None if is_left => self.values(Some(&field.value), blank(other).as_ref(), in_heap),
                    None => self.values(blank(other).as_ref(), Some(&field.value), in_heap),
                }
                self.alike |= alike && (field.stride != 0 || field.redundant);
            }
        }
        for cell in &left.contents.recent {
            if let Some(peer) =
                right.contents.recent.iter().find(|peer| (&peer.offset, peer.width) == (&cell.offset, cell.width))
            {
                let alike = self.alike;
                self.values(Some(&cell.value), Some(&peer.value), false);
                self.alike |=
                    alike && State::blocks_of([&cell.value]).iter().all(|id| !matches!(id, BlockId::Local(_)));
            }
        }
        let mut layers: Vec<_> = right.contents.layers.iter().collect();
        for layer in &left.contents.layers {
            if let Some(at) = layers.iter().position(|peer| peer.pairs_with(layer)) {
                self.targets(&layer.element.targets, &layers.remove(at).element.targets, false);
            }
        }
    }

    /// With `strict`, gives up at the first difference.
    fn walk(&mut self, strict: bool) {
        let world = self.world;
        for (left, right) in self.left.frames.iter().zip(&self.right.frames) {
            left.0.iter().for_each(|(register, value)| self.values(Some(value), right.get(*register), false));
            let extra = right.0.iter().filter(|entry| left.get(entry.0).is_none());
            extra.for_each(|(_, value)| self.values(None, Some(value), false));
        }
        let lasting =
            self.left.blocks.keys().chain(self.right.blocks.keys()).filter(|id| !matches!(id, BlockId::Local(_)));
        lasting.for_each(|&id| self.pair(id, id));
        let mut next = 0;
        while let Some(&(left, right)) = self.queue.get(next).filter(|_| self.alike || !strict) {
            next += 1;
            self.blocks(&self.left.block(world, left), &self.right.block(world, right));
        }
    }
}

impl State {
    fn aligner<'a>(&'a self, world: &'a World<'a>, other: &'a Self, strict: bool) -> Aligner<'a> {
        let (names, taken, queue) = Default::default();
        let mut aligner = Aligner {
            world,
            left: self,
            right: other,
            names,
            taken,
            queue,
            alike: self.frames.len() == other.frames.len(),
        };
        aligner.walk(strict);
        self.facts.charge(2 + aligner.queue.len());
        aligner
    }

    /// Whether the two states have the same pointers, live blocks and written variables, whatever their numbers.
    pub fn has_shape_of(&self, world: &World, other: &Self) -> bool {
        self.aligner(world, other, true).alike
    }

    /// Renames the local blocks of `other`, so that one has a name from here only if it is to be joined with that.
    pub(crate) fn align(&self, world: &World, other: &mut Self) {
        let Aligner { mut names, mut taken, .. } = self.aligner(world, other, false);
        for (&id, block) in &other.blocks {
            if names.contains_key(&id) {
                continue;
            }
            // A site has one summary of many blocks, wherever that is pointed to from.
            let joinable = |(own, peer): &(&BlockId, &std::rc::Rc<Block>)| {
                (**own == id || block.count.is_summary()) && !taken.contains(own) && compatible(peer, block)
            };
            let name = self.blocks.iter().find(joinable).map(|entry| *entry.0);
            let name = name.unwrap_or_else(|| if self.blocks.contains_key(&id) { world.new_block_id() } else { id });
            taken.insert(name);
            names.insert(id, name);
        }
        other.rename_blocks(&names);
    }
}
