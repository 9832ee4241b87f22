//! Everything that is known at one point of a program.

use crate::block::{Block, BlockId, Segment};
use crate::havoc::Clobbers;
use crate::layer::Lane;
use crate::value::{Pointer, Target, Value};
use crate::world::World;
use memtether_prover_domains::{Facts, Linear, Substitution, Symbol};
use memtether_prover_ir::Register;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::rc::Rc;

const MAX_LENGTHS: usize = 5;

/// The registers of one call that have been assigned and may yet be used, sorted.
#[derive(Clone, Debug, Default)]
pub struct Frame(pub Vec<(Register, Value)>);

impl Frame {
    pub fn get(&self, register: Register) -> Option<&Value> {
        self.0.binary_search_by_key(&register, |entry| entry.0).ok().map(|at| &self.0[at].1)
    }

    pub fn set(&mut self, register: Register, value: Value) {
        match self.0.binary_search_by_key(&register, |entry| entry.0) {
            Ok(at) => self.0[at].1 = value,
            Err(at) => self.0.insert(at, (register, value)),
        }
    }

    pub fn holding(values: impl IntoIterator<Item = Value>) -> Self {
        Self((0..).zip(values).collect())
    }

    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().map(|entry| &entry.1)
    }
}

#[derive(Clone, Debug, Default)]
pub struct State {
    pub facts: Facts,
    /// Innermost last.
    pub frames: Vec<Rc<Frame>>,
    pub blocks: BTreeMap<BlockId, Rc<Block>>,
    pub clobbers: Rc<Clobbers>,
    /// A number for the way that led here, for an analysis that never joins states.
    pub trail: u32,
}

impl State {
    pub fn frame(&self) -> &Frame {
        &self.frames[self.frames.len() - 1]
    }

    pub fn frame_mut(&mut self) -> &mut Frame {
        let last = self.frames.len() - 1;
        Rc::make_mut(&mut self.frames[last])
    }

    pub fn block(&self, world: &World, id: BlockId) -> Rc<Block> {
        self.blocks
            .get(&id)
            .cloned()
            .unwrap_or_else(|| self.clobbers.apply_to_pristine(id, world.pristine(id, &self.facts)))
    }

    pub(crate) fn edit(&mut self, world: &World, id: BlockId) -> (&mut Facts, &mut Block) {
        let Self { facts, blocks, clobbers, .. } = self;
        let block = blocks.entry(id).or_insert_with(|| clobbers.apply_to_pristine(id, world.pristine(id, facts)));
        (facts, Rc::make_mut(block))
    }

    pub fn block_mut(&mut self, world: &World, id: BlockId) -> &mut Block {
        self.edit(world, id).1
    }

    pub fn allocate(&mut self, world: &World, block: Block) -> BlockId {
        let id = world.new_block_id();
        self.blocks.insert(id, Rc::new(block));
        id
    }

    /// What a number or an offset in an array may be bounded by: the element counts of blocks, and the ends of strings
    /// and of the bytes that have been filled.
    pub(crate) fn lengths(&self) -> Vec<Linear> {
        let mut lengths = Vec::new();
        for block in self.blocks.values().rev().filter(|block| !block.open_ended) {
            let counts = [8, 4, 2, 1]
                .into_iter()
                .find(|&size| block.size.remainder(size) == Some(0))
                .map(|size| block.size.divided(size));
            let ends = block.contents.texts.iter().map(|text| text.end.clone());
            let layers = block.contents.layers.iter().filter(|layer| layer.lane == Lane::BYTES);
            let filled = layers.filter_map(|layer| layer.run.as_ref()).map(|run| run[1].clone());
            for length in counts
                .into_iter()
                .chain([block.size.tightened()])
                .chain(ends)
                .chain(filled.filter(|_| !block.contents.background.is_written()))
                .filter(|length| !length.terms().is_empty())
            {
                if lengths.len() < MAX_LENGTHS && lengths.iter().all(|known: &Linear| known.terms() != length.terms()) {
                    lengths.push(length);
                }
            }
        }
        lengths
    }

    /// Ends the life of the innermost frame's locals, and removes the frame.
    pub fn pop_frame(&mut self) {
        let depth = self.frames.len();
        for block in self.blocks.values_mut() {
            if matches!(block.segment, Segment::Stack { depth: own, .. } if own == depth) {
                let block = Rc::make_mut(block);
                block.end_life(true);
                if let Segment::Stack { depth, .. } = &mut block.segment {
                    *depth = 0;
                }
            }
        }
        self.frames.pop();
    }

    pub fn register_values(&self) -> impl Iterator<Item = &Value> {
        self.frames.iter().flat_map(|frame| frame.values())
    }

    /// The blocks that `roots` lead to, themselves included, in the order of a breadth-first walk.
    pub fn reachable(&self, roots: impl IntoIterator<Item = BlockId>) -> Vec<BlockId> {
        let mut seen = FxHashSet::default();
        let mut order: Vec<_> = roots.into_iter().filter(|&id| seen.insert(id)).collect();
        let mut next = 0;
        while let Some(&id) = order.get(next) {
            next += 1;
            if let Some(block) = self.blocks.get(&id) {
                block.each_reference(&mut |id, _| order.extend(seen.insert(id).then_some(id)));
            }
        }
        order
    }

    pub fn blocks_of<'a>(values: impl IntoIterator<Item = &'a Value>) -> Vec<BlockId> {
        let mut ids = Vec::new();
        values.into_iter().for_each(|value| value.each_pointer(&mut |pointer| ids.extend(pointer.blocks())));
        ids
    }

    /// Drops the local blocks that nothing leads to.
    pub fn collect_garbage(&mut self) {
        if !matches!(self.blocks.last_key_value(), Some((BlockId::Local(_), _))) {
            return;
        }
        let lasting = self.blocks.keys().copied().filter(|id| !matches!(id, BlockId::Local(_)));
        let alive: FxHashSet<_> =
            self.reachable(Self::blocks_of(self.register_values()).into_iter().chain(lasting)).into_iter().collect();
        // What an escaped block points to can still be reached through it.
        let lost = self.blocks.iter().filter(|(id, block)| block.escaped && !alive.contains(id)).map(|entry| *entry.0);
        self.escape(lost.collect());
        self.blocks.retain(|id, _| alive.contains(id));
    }

    /// Replaces pointers wherever `change` gives a new one.
    pub(crate) fn replace_pointers(&mut self, mut change: impl FnMut(&Rc<Pointer>) -> Option<Rc<Pointer>>) {
        let affected = |value: &Value, change: &mut dyn FnMut(&Rc<Pointer>) -> Option<Rc<Pointer>>| {
            let mut found = false;
            value.each_pointer(&mut |pointer| found |= change(pointer).is_some());
            found
        };
        for frame in &mut self.frames {
            if frame.values().any(|value| affected(value, &mut change)) {
                Rc::make_mut(frame).0.iter_mut().for_each(|entry| entry.1.replace_pointers(&mut change));
            }
        }
        for block in self.blocks.values_mut() {
            if block.values().any(|value| affected(value, &mut change)) {
                Rc::make_mut(block).values_mut().for_each(|value| value.replace_pointers(&mut change));
            }
        }
    }

    /// Learns which of its targets a pointer and its copies have.
    pub fn narrow(&mut self, pointer: &Rc<Pointer>, target: Target) -> Rc<Pointer> {
        let narrowed = Rc::new(Pointer { targets: [target].into(), ..(**pointer).clone() });
        self.replace_pointers(|other| Rc::ptr_eq(other, pointer).then(|| narrowed.clone()));
        narrowed
    }

    /// Replaces targets wherever `change` gives a new one. Homes are up to the caller.
    pub(crate) fn retarget(&mut self, change: impl Fn(Target) -> Option<Target>) {
        let changed = |targets: &[Target]| {
            targets.iter().any(|&target| change(target).is_some_and(|new| new != target)).then(|| {
                let all: Vec<_> = targets.iter().map(|&target| change(target).unwrap_or(target)).collect();
                crate::value::union(&all, &[])
            })
        };
        self.replace_pointers(|pointer| {
            changed(&pointer.targets).map(|targets| Rc::new(Pointer { targets, ..(**pointer).clone() }))
        });
        for block in self.blocks.values_mut() {
            for index in 0..block.contents.layers.len() {
                if let Some(targets) = changed(&block.contents.layers[index].element.targets) {
                    Rc::make_mut(block).contents.layers[index].element.targets = targets;
                }
            }
        }
    }

    /// Gives blocks new names, all of them different.
    pub fn rename_blocks(&mut self, names: &FxHashMap<BlockId, BlockId>) {
        if names.iter().all(|(old, new)| old == new) {
            return;
        }
        self.drop_stale_homes();
        self.retarget(|target| match target {
            Target::Block(id) => names.get(&id).copied().map(Target::Block),
            Target::Last(id) => names.get(&id).copied().map(Target::Last),
            _ => None,
        });
        let renamed = |id: BlockId| names.get(&id).copied().unwrap_or(id);
        for (id, mut block) in std::mem::take(&mut self.blocks) {
            if !block.contents.homes.is_empty() {
                Rc::make_mut(&mut block).contents.homes.iter_mut().for_each(|home| home.block = renamed(home.block));
            }
            self.blocks.insert(renamed(id), block);
        }
    }

    /// Drops the homes of blocks that the layers no longer point to, and of those that are never freed.
    pub(crate) fn drop_stale_homes(&mut self) {
        let mut stale = Vec::new();
        for (&holder, Block { contents, .. }) in self.blocks.iter().map(|(id, block)| (id, &**block)) {
            let is_lasting = |id| self.blocks.get(&id).is_some_and(|block| !matches!(block.segment, Segment::Heap(_)));
            let ids = contents.homes.iter().map(|home| home.block);
            stale.extend(ids.filter(|&id| is_lasting(id) || !contents.layers_point_to(id)).map(|id| (holder, id)));
        }
        for (holder, id) in stale {
            self.blocks.entry(holder).and_modify(|block| Rc::make_mut(block).contents.set_homes(id, None));
        }
    }

    /// Rewrites the numbers that have a symbol for which `wanted` holds.
    pub(crate) fn change_numbers(&mut self, wanted: impl Fn(Symbol) -> bool, mut change: impl FnMut(&mut Linear)) {
        let affected = |value: &Value| {
            let mut found = false;
            value.each_number(&mut |number| found |= number.symbols().any(&wanted));
            found
        };
        for frame in self.frames.iter_mut().filter(|frame| frame.values().any(affected)) {
            let entries = Rc::make_mut(frame).0.iter_mut();
            entries.filter(|entry| affected(&entry.1)).for_each(|entry| entry.1.change_numbers(&mut change));
        }
        for block in self.blocks.values_mut() {
            let mut found = false;
            block.each_number(&mut |number| found |= number.symbols().any(&wanted));
            if found {
                Rc::make_mut(block).change_numbers(&mut change);
            }
        }
    }

    /// Replaces symbols in the values, but not in the facts.
    pub fn substitute(&mut self, values: &Substitution) {
        self.change_numbers(
            |symbol| values.contains_key(&symbol),
            |number| *number = number.substitute(|one| values.get(&one).cloned()),
        );
    }

    /// The symbols that the values use, sorted.
    pub fn symbols(&self) -> Vec<Symbol> {
        let mut symbols = Vec::new();
        let mut add = |number: &Linear| symbols.extend(number.symbols());
        self.register_values().for_each(|value| value.each_number(&mut add));
        self.blocks.values().for_each(|block| block.each_number(&mut add));
        symbols.sort();
        symbols.dedup();
        symbols
    }
}
