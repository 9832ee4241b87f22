//! Joins two states, or finds that the first already covers the second.

use crate::block::{Block, BlockId, Count, Life, Segment};
use crate::contents::{Background, Cell, Contents, Field, Place};
use crate::element::widen;
use crate::home::Home;
use crate::layer::{Layer, Stripes};
use crate::span::Span;
use crate::state::{Frame, State};
use crate::text::Text;
use crate::value::{Data, Part, Pointer, Target, Value, union};
use crate::world::World;
use memtether_prover_domains::{Effort, Facts, Linear, Merger, Origin, Side, Sign, Strategy, Substitution};
use memtether_prover_ir::Kind;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// How far a join goes beyond what it must.
#[derive(Clone, Copy)]
pub struct Widening<'a> {
    pub numbers: Strategy<'a>,
    /// Whether the ranges in layers that have grown are given up.
    pub contents: bool,
    pub effort: Effort,
    /// What the code is known to need to be at least zero, in the symbols of the first state.
    pub margins: &'a [Linear],
}

pub enum Joined {
    /// The first state covers the second, in which its own symbols have these values.
    Covered(Substitution),
    /// `numbers` tells whether those grew, and not just the contents of blocks.
    Grew { state: State, numbers: bool },
}

struct Joiner<'a> {
    merger: Merger<'a>,
    left: &'a Facts,
    right: &'a Facts,
    widen_contents: bool,
    is_widening: bool,
    /// Whether the result allows more than the left side did, numbers aside.
    grew: bool,
    /// The blocks whose pointers were lost.
    lost: Vec<BlockId>,
}

impl State {
    pub fn join(&self, world: &World, other: Self, effort: Effort) -> Self {
        let how = Widening { numbers: Strategy::Join, contents: false, effort, margins: &[] };
        match self.widen(world, other, how, false) {
            Joined::Covered(_) => self.clone(),
            Joined::Grew { state, .. } => state,
        }
    }

    /// Without `test`, no time is spent on finding out whether this state covers the other.
    pub fn widen(&self, world: &World, mut right: Self, how: Widening, test: bool) -> Joined {
        let mut left = self.clone();
        let mut grew = !left.clobbers.covers(&right.clobbers) | match_blocks(world, &mut left, &mut right);
        // What the match leaves to arrays alone has to be summarised, as it has been on the left.
        let is_loose = |state: &State| {
            let mut targets =
                state.blocks.values().flat_map(|block| &block.contents.layers).flat_map(|layer| &layer.element.targets);
            targets.any(|target| matches!(target, Target::Block(id @ BlockId::Local(_)) if !state.blocks[id].count.is_summary()))
        };
        if test && is_loose(&right) {
            right.canonicalize(world);
            grew |= match_blocks(world, &mut left, &mut right);
        }
        let ids: BTreeSet<_> = left.blocks.keys().chain(right.blocks.keys()).copied().collect();
        let merger = Merger::new(&left.facts, &right.facts);
        let mut joiner = Joiner {
            merger,
            left: &left.facts,
            right: &right.facts,
            widen_contents: how.contents,
            is_widening: !matches!(how.numbers, Strategy::Join),
            grew,
            lost: Vec::new(),
        };
        let frames: Vec<_> =
            left.frames.iter().zip(&right.frames).map(|(left, right)| joiner.frame(left, right)).collect();
        let blocks: BTreeMap<_, _> =
            ids.into_iter().map(|id| (id, joiner.any_block(left.blocks.get(&id), right.blocks.get(&id)))).collect();
        let Joiner { merger, grew, lost, .. } = joiner;
        left.facts.charge(4 + left.blocks.len() + left.frame().0.len() / 2);
        let mut solved = merger.solve(how.effort);
        let inclusion = if test { solved.inclusion() } else { None };
        let numbers = inclusion.is_none();
        if let (Some(values), false) = (inclusion, grew) {
            return Joined::Covered(values);
        }
        if how.effort == Effort::High && matches!(how.numbers, Strategy::Join) {
            // A cursor in a string is likely to be before its terminator.
            for value in frames.iter().flat_map(|frame| frame.values()) {
                value.each_pointer(&mut |pointer| {
                    let texts =
                        pointer.blocks().filter_map(|id| blocks.get(&id)).flat_map(|block| &block.contents.texts);
                    texts.for_each(|text| solved.suggest(&(&text.end - &pointer.offset)));
                });
            }
            how.margins.iter().for_each(|margin| solved.suggest(margin));
        }
        let mut clobbers = left.clobbers.clone();
        if !Rc::ptr_eq(&clobbers, &right.clobbers) && !clobbers.covers(&right.clobbers) {
            Rc::make_mut(&mut clobbers).add(&right.clobbers);
        }
        let mut state =
            State { facts: solved.facts(how.numbers, how.effort), frames, blocks, clobbers, trail: left.trail };
        state.change_numbers(|symbol| symbol.origin() == Origin::Pending, |number| *number = solved.resolve(number));
        state.escape(lost);
        Joined::Grew { state, numbers }
    }
}

/// Gives the states' blocks the same names and fields. Returns whether the left one had to forget something.
fn match_blocks(world: &World, left: &mut State, right: &mut State) -> bool {
    left.align(world, right);
    let ids: BTreeSet<_> = left.blocks.keys().chain(right.blocks.keys()).copied().collect();
    let grew = ids.into_iter().fold(false, |grew, id| match_fields(world, id, left, right) | grew);
    let mut has_lost = false;
    for (id, block) in &mut right.blocks {
        let is_paired = |cell: &Cell| {
            left.blocks.get(id).is_none_or(|peer| peer.contents.recent.iter().any(|other| other.pairs_with(cell)))
        };
        if !block.contents.recent.iter().all(is_paired) {
            Rc::make_mut(block).contents.recent.retain(is_paired);
            has_lost = true;
        }
    }
    if has_lost {
        right.collect_garbage();
    }
    grew
}

/// Gives a block the same fields in both states. Returns whether the left one had to forget something.
fn match_fields(world: &World, id: BlockId, left: &mut State, right: &mut State) -> bool {
    let is_missing = |state: &State| !state.blocks.contains_key(&id);
    if matches!(id, BlockId::Local(_)) && (is_missing(left) || is_missing(right)) {
        return false;
    }
    for state in [&mut *left, &mut *right] {
        let block = state.block(world, id);
        state.blocks.insert(id, block);
    }
    let places = |state: &State| {
        state.blocks[&id].contents.fields.iter().map(|field| (field.offset, field.width)).collect::<Vec<_>>()
    };
    let marks = |state: &State| {
        state.blocks[&id]
            .contents
            .fields
            .iter()
            .map(|field| (field.offset, field.width, field.redundant))
            .collect::<Vec<_>>()
    };
    if Rc::ptr_eq(&left.blocks[&id], &right.blocks[&id]) || marks(left) == marks(right) {
        return false;
    }
    let before = places(left);
    supply_fields(world, id, left, right);
    supply_fields(world, id, right, left);
    let (own, other) = (marks(left), marks(right));
    for (state, kept) in [(&mut *left, other), (right, own)] {
        let lengths = state.lengths();
        let (facts, block) = state.edit(world, id);
        let has = |field: &Field, redundant| kept.binary_search(&(field.offset, field.width, redundant)).is_ok();
        let is_lone = |field: &Field| !has(field, true) && !has(field, false);
        // The members of a node go in the lanes that they will have once it is folded.
        let node = block
            .size
            .as_constant()
            .filter(|_| matches!(block.segment, Segment::Heap(_)) && !world.links_of(block).is_empty())
            .unwrap_or(0) as u64;
        block
            .contents
            .fields
            .iter_mut()
            .filter(|field| field.stride == 0 && is_lone(field))
            .for_each(|field| field.stride = node);
        block.contents.spill(|field| is_lone(field) || field.stride != 0 && has(field, true), facts, &lengths);
        block.contents.fields.retain(|field| !is_lone(field));
    }
    places(left) != before
}
/// Gives `to` the fields that only `from` has, but not elements of arrays, which are better kept in layers.
fn supply_fields(world: &World, id: BlockId, from: &State, to: &mut State) {
    for field in from.blocks[&id].contents.fields.iter().filter(|field| !field.redundant && field.stride == 0) {
        let block = to.block(world, id);
        if !block.contents.overlapping(field.footprint().extent).is_empty() {
            continue;
        }
        let (kind, sign) = match &field.value.data {
            Data::Integer(number, bits) if u64::from(*bits) == field.width * 8 => (
                Kind::Integer(*bits),
                if from.facts.rough_range(number).low < 0 { Sign::Signed } else { Sign::Unsigned },
            ),
            Data::Pointer(_) => (Kind::Pointer, Sign::Unsigned),
            _ => (world.kind_at(id, &field.offset.into(), field.width), Sign::Unsigned),
        };
        let place = Place { stride: field.stride, tag: field.tag, ..Place::at(field.offset.into()) };
        let known = to.read_known(world, id, &block, &place, &kind, sign);
        let value = known.unwrap_or_else(|| to.read_summary(world, &block, &place, &kind, sign));
        drop(block);
        if State::blocks_of([&value]).into_iter().any(|id| to.is_family(Target::Block(id))) {
            continue;
        }
        let (facts, block) = to.edit(world, id);
        block.contents.set_field(Field { value, ..field.clone() }, facts);
    }
}

impl Joiner<'_> {
    fn keep(&mut self, value: &Value) {
        value.each_number(&mut |number| self.merger.keep(number));
    }

    /// Merges a number that only one side has.
    fn lone(&mut self, number: &Linear, side: Side) -> Linear {
        let other = self.merger.counterpart(number, side);
        if side == Side::Left { self.merger.exact(number, &other) } else { self.merger.exact(&other, number) }
    }

    fn frame(&mut self, left: &Rc<Frame>, right: &Rc<Frame>) -> Rc<Frame> {
        if Rc::ptr_eq(left, right) && !left.values().any(has_several_targets) {
            left.values().for_each(|value| self.keep(value));
            return left.clone();
        }
        let mut registers: Vec<_> = left.0.iter().chain(&right.0).map(|entry| entry.0).collect();
        registers.sort_unstable();
        registers.dedup();
        // Pairs come first, since they guide what stands in for a missing value.
        registers.sort_by_key(|&register| {
            [left, right].iter().any(|frame| frame.get(register).is_none_or(|value| value.data == Data::Nothing))
        });
        let value = |frame: &'_ Frame, register| frame.get(register).cloned().unwrap_or(Value::NOTHING);
        let mut joined: Vec<_> =
            registers.into_iter().map(|one| (one, self.value(&value(left, one), &value(right, one)))).collect();
        joined.sort_by_key(|entry| entry.0);
        Rc::new(Frame(joined))
    }

    fn value(&mut self, left: &Value, right: &Value) -> Value {
        let unwritten = left.unwritten | right.unwritten;
        self.grew |= unwritten != left.unwritten;
        let same_layout = |a: &[Part], b: &[Part]| {
            a.iter().map(|one| (one.offset, one.width)).eq(b.iter().map(|one| (one.offset, one.width)))
        };
        let data = match (&left.data, &right.data) {
            (_, Data::Nothing) | (Data::Nothing, _) => {
                let (mut value, side) =
                    if right.data == Data::Nothing { (left.clone(), Side::Left) } else { (right.clone(), Side::Right) };
                self.grew |= side == Side::Right;
                value.change_numbers(&mut |number| *number = self.lone(number, side));
                if let Data::Parts(parts) = &mut value.data {
                    Rc::make_mut(parts).iter_mut().for_each(|part| part.value.unwritten = u64::MAX);
                }
                value.data
            }
            (Data::Integer(a, bits), Data::Integer(b, other)) if bits == other => {
                Data::Integer(self.merger.wrapping(a, b, *bits), *bits)
            }
            (Data::Parts(a), Data::Parts(b)) if same_layout(a, b) => Data::Parts(
                a.iter().zip(b.iter()).map(|(a, b)| Part { value: self.value(&a.value, &b.value), ..*a }).collect(),
            ),
            (Data::Pointer(_), Data::Pointer(_) | Data::Integer(..) | Data::Unknown)
            | (Data::Integer(..), Data::Pointer(_)) => {
                self.grew |= !matches!(left.data, Data::Pointer(_));
                Data::Pointer(self.pointer(&left.as_pointer(self.left), &right.as_pointer(self.right)))
            }
            _ => {
                self.grew |= left.data != Data::Unknown;
                self.lost.extend(State::blocks_of([left, right]));
                Data::Unknown
            }
        };
        Value { data, unwritten }
    }

    fn pointer(&mut self, left: &Rc<Pointer>, right: &Rc<Pointer>) -> Rc<Pointer> {
        if left.targets.len() <= 1 && left == right {
            self.keep(&Data::Pointer(left.clone()).into());
            return left.clone();
        }
        let mut targets = union(&left.targets, &right.targets);
        if targets.contains(&Target::Unknown) {
            self.lost.extend(targets.iter().filter_map(|target| target.block()));
            targets = [Target::Unknown].into();
        }
        let present = self.merger.exact(&left.present, &right.present);
        let (offset, member) = match (left.targets.is_empty(), right.targets.is_empty()) {
            _ if targets.iter().all(|&target| target == Target::Unknown) => (0.into(), None),
            (false, false) => {
                let both = left.member.as_ref().zip(right.member.as_ref()).filter(|(a, b)| a.1 == b.1);
                let offset = self.merger.wrapping(&left.offset, &right.offset, 64);
                (offset, both.map(|(a, b)| (self.merger.wrapping(&a.0, &b.0, 64), a.1)))
            }
            (_, right_is_null) => {
                let (own, side) = if right_is_null { (left, Side::Left) } else { (right, Side::Right) };
                (self.lone(&own.offset, side), own.member.as_ref().map(|(start, size)| (self.lone(start, side), *size)))
            }
        };
        let displaced = left.displaced || right.displaced;
        self.grew |=
            targets != left.targets || displaced != left.displaced || member.is_some() != left.member.is_some();
        let declared =
            |pointer: &Pointer| if pointer.targets.contains(&Target::Unknown) { Some(pointer.declared) } else { None };
        let declared = match (declared(left), declared(right)) {
            (Some(own), Some(other)) => own.filter(|_| own == other),
            (own, other) => own.or(other).flatten(),
        };
        self.grew |= declared != left.declared;
        Rc::new(Pointer { targets, present, offset, member, displaced, declared })
    }

    fn any_block(&mut self, left: Option<&Rc<Block>>, right: Option<&Rc<Block>>) -> Rc<Block> {
        match (left, right) {
            (Some(left), Some(right)) if Rc::ptr_eq(left, right) && !left.values().any(has_several_targets) => {
                left.each_number(&mut |number| self.merger.keep(number));
                left.clone()
            }
            (Some(left), Some(right)) => Rc::new(self.block(left, right)),
            _ => {
                let side = if left.is_some() { Side::Left } else { Side::Right };
                let mut block = left.or(right).cloned().expect("the name came from one of the two states");
                self.grew |= side == Side::Right;
                Rc::make_mut(&mut block).change_numbers(&mut |number| *number = self.lone(number, side));
                block
            }
        }
    }

    fn block(&mut self, left: &Block, right: &Block) -> Block {
        let mut count = left.count.clone();
        count.exits_mut().iter_mut().zip(right.exits()).for_each(|(own, other)| *own = self.value(own, other));
        if let (Count::Owned(own), Count::Owned(other)) = (&mut count, &right.count) {
            self.grew |= own.is_text && !other.is_text;
            own.is_text &= other.is_text;
        }
        let nodes = left.nodes.as_ref().zip(right.nodes.as_ref()).map(|(a, b)| self.merger.exact(a, b));
        self.grew |= nodes.is_some() != left.nodes.is_some();
        let life = if left.life == right.life { left.life } else { Life::MaybeEnded };
        let (open_ended, escaped) = (left.open_ended || right.open_ended, left.escaped || right.escaped);
        self.grew |= (life, open_ended, escaped) != (left.life, left.open_ended, left.escaped);
        let size = self.merger.exact(&left.size, &right.size);
        Block { life, count, nodes, size, open_ended, escaped, contents: self.contents(left, right), ..*left }
    }

    fn contents(&mut self, left_block: &Block, right_block: &Block) -> Contents {
        let (left, right) = (&left_block.contents, &right_block.contents);
        let background = left.background.join(right.background);
        self.grew |= right.is_cut && !left.is_cut;
        let fields = left.fields.iter().zip(&right.fields).map(|(a, b)| {
            self.grew |= a.redundant && !b.redundant;
            Field { value: self.value(&a.value, &b.value), redundant: a.redundant && b.redundant, ..*a }
        });
        let fields = fields.collect();
        let layers = self.layers(left_block, right_block);
        let is_trimmed = |a: &Text, b: &Text| {
            a.start == b.start && a.start != a.end && b.start != b.end && (&a.end - &b.end).as_constant().is_some()
        };
        let texts = paired(&left.texts, &right.texts, &[&is_trimmed, &|a, b| a.end == b.end, &|_, _| true]).into_iter();
        let texts: Vec<_> = texts
            .map(|(a, b)| Text { start: self.merger.exact(&a.start, &b.start), end: self.merger.exact(&a.end, &b.end) })
            .collect();
        let cells = paired(
            &left.recent,
            &right.recent,
            &[&|a, b| a.offset == b.offset && a.width == b.width, &Cell::pairs_with],
        )
        .into_iter();
        let recent: Vec<_> = cells
            .map(|(a, b)| Cell {
                offset: self.merger.exact(&a.offset, &b.offset),
                value: self.value(&a.value, &b.value),
                ..*a
            })
            .collect();
        self.grew |= (background, layers.len(), texts.len(), recent.len())
            != (left.background, left.layers.len(), left.texts.len(), left.recent.len());
        Contents {
            background,
            fields,
            layers,
            texts,
            recent,
            homes: self.homes(left, right),
            spans: self.spans(&left.spans, &right.spans),
            is_cut: left.is_cut || right.is_cut,
        }
    }

    fn layers(&mut self, left_block: &Block, right_block: &Block) -> Vec<Layer> {
        let (left, right) = (&left_block.contents.layers, &right_block.contents.layers);
        if [left_block, right_block].iter().all(|block| block.contents.background == Background::Input) {
            let mut all = Contents { layers: left.clone(), ..Contents::new(Background::Input, &left_block.size) };
            right.iter().for_each(|layer| all.mark_changed(layer, self.right));
            self.grew |= all.layers != *left;
            return all.layers;
        }
        let same_end = |a: &Layer, b: &Layer, end: usize| {
            a.lane == b.lane && a.run.as_ref().zip(b.run.as_ref()).is_some_and(|(a, b)| a[end] == b[end])
        };
        let is_near = |a: &Layer, b: &Layer| a.pairs_with(b) && a.footprint.extent.overlaps(b.footprint.extent);
        let found = peers(
            left,
            right,
            &[
                &|a, b| a == b,
                &|a, b| same_end(a, b, 0),
                &|a, b| same_end(a, b, 1),
                &|a, b| is_near(a, b) && a.run.is_some() == b.run.is_some(),
                &|a, b| a.pairs_with(b) && a.run.is_some() && b.run.is_some(),
                &is_near,
                &Layer::pairs_with,
            ],
        );
        let mut others: Vec<_> = found.iter().map(|peer| peer.map(|index| right[index].clone())).collect();
        let mut lone = Vec::new();
        for layer in (0..right.len()).filter(|&index| !found.contains(&Some(index))).map(|index| &right[index]) {
            // Runs that keep turning up in a loop are scattered stores, and following each would never end.
            let kin = || (0..left.len()).filter(|&index| left[index].pairs_with(layer));
            let is_spare =
                layer.run.is_none() || self.is_widening || kin().filter(|&index| left[index].run.is_some()).count() > 1;
            match kin().filter(|_| is_spare).find(|&index| others[index].is_some()) {
                Some(index) => others[index].iter_mut().for_each(|peer| peer.absorb(layer, self.right)),
                None => lone.push(layer),
            }
        }
        let mut layers: Vec<_> = left
            .iter()
            .zip(&others)
            .map(|(layer, peer)| self.layer(layer, peer.as_ref(), (Side::Left, left_block)))
            .collect();
        layers.extend(lone.into_iter().map(|layer| self.layer(layer, None, (Side::Right, right_block))));
        layers
    }

    fn spans(&mut self, left: &[Span], right: &[Span]) -> Vec<Span> {
        let is_alike = |a: &Span, b: &Span| a.lane == b.lane && a.element.is_some() == b.element.is_some();
        let found = peers(left, right, &[&|a, b| is_alike(a, b) && a.run[0] == b.run[0], &is_alike]);
        let lone =
            (0..right.len()).filter(|&index| !found.contains(&Some(index)) && !self.is_widening && left.is_empty());
        let pairs = left.iter().zip(&found).map(|(span, peer)| (span, Side::Left, peer.map(|index| &right[index])));
        let pairs: Vec<_> = pairs.chain(lone.map(|index| (&right[index], Side::Right, None))).collect();
        let join = |(span, side, peer): (&Span, Side, Option<&Span>)| {
            let mut element = span.element.clone();
            if let (Some(own), Some(other)) = (&mut element, peer.and_then(|peer| peer.element.as_ref())) {
                let joined = own.join(self.left, other, self.right);
                let old = std::mem::replace(own, joined);
                if self.widen_contents {
                    own.widen_from(&old);
                }
            }
            self.grew |= element != span.element || side == Side::Right;
            element.iter().flat_map(|element| &element.ceilings).for_each(|ceiling| self.merger.keep(ceiling));
            let run = self.stretch(&span.run, side, peer.map(|peer| &peer.run), span.run[0].as_constant().is_none());
            Span { run, element, ..*span }
        };
        pairs.into_iter().map(join).collect()
    }

    fn homes(&mut self, left: &Contents, right: &Contents) -> Vec<Home> {
        let mut homes = Vec::new();
        for block in left.homes.iter().chain(&right.homes).map(|home| home.block).collect::<BTreeSet<_>>() {
            let (own, other) = (left.homes_of(block), right.homes_of(block));
            self.grew |= own.as_ref().is_some_and(|own| other.as_ref().is_none_or(|other| other.len() > own.len()));
            let Some((own, other)) = own.zip(other) else { continue };
            for index in 0..own.len().max(other.len()) {
                let (side, slots) =
                    own.get(index).map_or_else(|| (Side::Right, other[index]), |&slots| (Side::Left, slots));
                let peer = other.get(index).copied().filter(|_| side == Side::Left);
                homes.push(Home { block, slots: self.stretch(slots, side, peer, slots[0].as_constant().is_none()) });
            }
        }
        homes
    }

    /// Joins a stretch with its peer on the other side, or else with an empty one at the end that it grew from.
    fn stretch(&mut self, own: &[Linear; 2], side: Side, peer: Option<&[Linear; 2]>, downwards: bool) -> [Linear; 2] {
        let other = peer.cloned().unwrap_or_else(|| {
            let at = self.merger.counterpart(&own[usize::from(downwards)], side);
            [at.clone(), at]
        });
        let (left, right) = if side == Side::Left { (own, &other) } else { (&other, own) };
        [0, 1].map(|end| self.merger.exact(&left[end], &right[end]))
    }

    /// Joins a layer with its peer on the right, or else with nothing. `own` is its side and its block there.
    fn layer(&mut self, layer: &Layer, peer: Option<&Layer>, own: (Side, &Block)) -> Layer {
        let mut joined = layer.clone();
        if let Some(peer) = peer {
            joined.element = layer.element.join(self.left, &peer.element, self.right);
            joined.footprint.extent = layer.footprint.extent.hull(peer.footprint.extent);
            if layer.footprint.stripes != peer.footprint.stripes {
                joined.footprint.stripes = Stripes::SOLID;
            }
            if self.widen_contents {
                joined.element.widen_from(&layer.element);

                joined.footprint.extent = widen(layer.footprint.extent, joined.footprint.extent);
            }
            self.grew |= joined != *layer;
        }
        joined.element.ceilings.iter().for_each(|ceiling| self.merger.keep(ceiling));
        joined.run = layer.run.as_ref().map(|run| {
            let downwards = run[0].as_constant() != Some(layer.lane.phase) && run[1] == &own.1.size + layer.lane.phase;
            self.stretch(run, own.0, peer.and_then(|peer| peer.run.as_ref()), downwards)
        });
        joined
    }
}

/// A join gives such a pointer a new identity, since it may be a copy of another on one side only.
fn has_several_targets(value: &Value) -> bool {
    let mut found = false;
    value.each_pointer(&mut |pointer| found |= pointer.targets.len() > 1);
    found
}

type Test<'a, T> = &'a dyn Fn(&T, &T) -> bool;

/// For each item on the left, which on the right it goes with: by the first of the `tests`, and failing that by the next.
fn peers<T>(left: &[T], right: &[T], tests: &[Test<T>]) -> Vec<Option<usize>> {
    let mut peers = vec![None; left.len()];
    for test in tests {
        for index in (0..left.len()).rev() {
            let is_match = |&other: &usize| !peers.contains(&Some(other)) && test(&left[index], &right[other]);
            peers[index] = peers[index].or_else(|| (0..right.len()).rev().find(is_match));
        }
    }
    peers
}

fn paired<'a, T>(left: &'a [T], right: &'a [T], tests: &[Test<T>]) -> Vec<(&'a T, &'a T)> {
    left.iter().zip(peers(left, right, tests)).filter_map(|(item, peer)| Some((item, &right[peer?]))).collect()
}
