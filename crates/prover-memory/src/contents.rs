//! What a block holds, and how a write changes that.
//!
//! A byte has the value that a field gives it. Failing that, it has one that an overlapping layer gives it, or the
//! background's unless a layer's run covers it.

use crate::LARGEST_BLOCK;
use crate::element::Element;
use crate::home::Home;
use crate::layer::{Footprint, Lane, Layer, Stripes};
use crate::span::Span;
use crate::text::Text;
use crate::value::{Data, Value};
use memtether_prover_domains::{Facts, Interval, Linear};
use memtether_prover_ir::{GlobalId, Tag};

const MAX_RUNS_IN_LANE: usize = 3;
const MAX_RECENT: usize = 4;
/// Beyond this, the fields of an array go into layers.
const MAX_FIELDS: usize = 160;

/// What a block held before the stores that its contents record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Background {
    Unwritten,
    Zero,
    Initializer(GlobalId),
    /// What the caller left there.
    Input,
    /// Any written bytes.
    Written,
    /// Any bytes, written or not.
    Anything,
}

impl Background {
    pub(crate) fn join(self, other: Self) -> Self {
        match self {
            _ if self == other => self,
            _ if self.is_written() && other.is_written() => Self::Written,
            _ => Self::Anything,
        }
    }

    pub(crate) fn is_written(self) -> bool {
        !matches!(self, Self::Unwritten | Self::Anything)
    }
}

/// Where in a block an access starts.
#[derive(Clone, Debug)]
pub struct Place {
    pub offset: Linear,
    /// The likely size of the array element that it is in, or 0 if it is in no array.
    pub stride: u64,
    pub tag: Tag,
    pub member: Option<(Linear, u64)>,
    /// Whether it has been checked, and so is known or assumed to stay in `member`.
    pub is_confined: bool,
    /// The bytes that a store is taken to touch, if those are more than it does.
    pub marks: Option<Interval>,
}

impl Place {
    pub fn at(offset: Linear) -> Self {
        Self { offset, stride: 1, tag: Tag::Plain(1), member: None, is_confined: false, marks: None }
    }

    pub fn plus(&self, bytes: i128) -> Self {
        Self { offset: &self.offset + bytes, ..self.clone() }
    }
}

/// A scalar at a known offset.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub offset: i128,
    pub width: u64,
    pub stride: u64,
    pub tag: Tag,
    pub value: Value,
    /// Whether the layers and the background allow this value too, so that the field can be dropped.
    pub redundant: bool,
}

impl Field {
    pub fn end(&self) -> i128 {
        self.offset + i128::from(self.width)
    }

    pub fn footprint(&self) -> Footprint {
        Footprint::bytes(self.offset, self.width.into())
    }
}

/// A scalar at an unknown offset that was lately read or written. It can always be dropped.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cell {
    pub offset: Linear,
    pub width: u64,
    pub stride: u64,
    pub value: Value,
}

impl Cell {
    /// Whether two cells, one from each side of a join, are worth keeping as one.
    pub fn pairs_with(&self, other: &Self) -> bool {
        self.width == other.width
            && (self.offset == other.offset || self.value.is_sentinel() && self.value == other.value)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Contents {
    pub background: Background,
    /// Sorted and disjoint.
    pub(crate) fields: Vec<Field>,
    pub(crate) layers: Vec<Layer>,
    pub(crate) texts: Vec<Text>,
    pub(crate) recent: Vec<Cell>,
    pub(crate) homes: Vec<Home>,
    pub(crate) spans: Vec<Span>,
    /// Whether `realloc` may have cut off bytes that all of this still describes.
    pub(crate) is_cut: bool,
}

/// Whether two stretches, each an offset and a length, have no byte in common.
pub(crate) fn apart(first: (&Linear, &Linear), second: (&Linear, &Linear), facts: &Facts) -> bool {
    let gap = first.1.as_constant().zip(second.1.as_constant()).map(|(own, other)| Interval::new(1 - own, other - 1));
    gap.is_some_and(|gap| !first.0.may_differ_by(second.0, gap))
        || facts.proves_le(&(first.0 + first.1), second.0)
        || facts.proves_le(&(second.0 + second.1), first.0)
}

impl Contents {
    pub fn new(background: Background, size: &Linear) -> Self {
        // The last zero of a zeroed block outlasts what is written before it.
        let texts = if background == Background::Zero { vec![Text::empty(size - 1)] } else { Vec::new() };
        let (fields, layers, recent, homes, spans) = Default::default();
        Self { background, fields, layers, texts, recent, homes, spans, is_cut: false }
    }

    /// Whether nothing has been written over the background.
    pub fn is_pristine(&self) -> bool {
        self.layers.is_empty() && self.fields.iter().all(|field| field.redundant)
    }

    /// The offset and width of each scalar that is known to have been written.
    pub fn written_fields(&self) -> impl Iterator<Item = (i128, u64)> + '_ {
        let written = self.fields.iter().filter(|field| !field.redundant && field.value.unwritten == 0);
        written.map(|field| (field.offset, field.width))
    }

    /// The scalar that is known to start at an offset.
    pub fn field_at(&self, offset: i128) -> Option<&Value> {
        self.fields.binary_search_by_key(&offset, |field| field.offset).ok().map(|index| &self.fields[index].value)
    }

    pub(crate) fn overlapping(&self, extent: Interval) -> std::ops::Range<usize> {
        let first = self.fields.partition_point(|field| field.end() <= extent.low);
        first..self.fields.partition_point(|field| field.offset <= extent.high).max(first)
    }

    /// Stores a scalar. `lengths` is as for [`Element::of`].
    pub(crate) fn write(&mut self, place: &Place, width: u64, value: &Value, facts: &mut Facts, lengths: &[Linear]) {
        if let Data::Parts(parts) = &value.data {
            let stride = if place.stride == 0 { 0 } else { place.stride.max(width) };
            for part in parts.iter() {
                self.write(
                    &Place { stride, ..place.plus(part.offset.into()) },
                    part.width,
                    &part.value,
                    facts,
                    lengths,
                );
            }
            return;
        }
        let length = Linear::from(i128::from(width));
        self.note_write(&place.offset, &length, Some(value), facts);
        self.vacate(&place.offset, &length, |_| true, facts);
        if let Some(offset) = facts.constant(&place.offset) {
            let (stride, tag) = (place.stride, place.tag);
            self.set_field(Field { offset, width, stride, tag, value: value.clone(), redundant: false }, facts);
            if stride != 0 && width > 1 && value.is_sentinel() {
                self.recent.retain(|cell| cell.offset.as_constant().is_none());
                self.remember(&Place { offset: offset.into(), ..place.clone() }, width, value);
            }
            if self.fields.len() > MAX_FIELDS {
                self.spill(|field| field.stride != 0, facts, lengths);
                self.fields.retain(|field| !field.redundant);
            }
            return;
        }
        self.deposit(place, width, Element::of(value, facts, lengths), true, facts, lengths);
        self.remember(place, width, value);
    }

    /// Stores a scalar that the block may or may not get.
    pub(crate) fn write_weakly(
        &mut self,
        place: &Place,
        width: u64,
        value: &Value,
        facts: &mut Facts,
        lengths: &[Linear],
    ) {
        self.note_write(&place.offset, &i128::from(width).into(), None, facts);
        self.deposit(place, width, Element::of(value, facts, lengths), false, facts, lengths);
    }

    fn deposit(
        &mut self,
        place: &Place,
        width: u64,
        element: Element,
        certain: bool,
        facts: &mut Facts,
        lengths: &[Linear],
    ) {
        let length = Linear::from(i128::from(width));
        let footprint = Footprint::of(place, &length, facts);
        self.evict(&footprint, facts, lengths);
        let (lane, element) = match Lane::of(&place.offset, width, place.stride) {
            Some(lane) => (lane, element),
            None => (Lane::BYTES, element.scrambled()),
        };
        // The first elements were stored at constant offsets, and belong to the same run.
        if certain && !self.background.is_written() {
            self.spill(
                |field| field.stride != 0 && Lane::of(&field.offset.into(), field.width, field.stride) == Some(lane),
                facts,
                lengths,
            );
        }
        self.add_homes(&element, Some([place.offset.clone(), &place.offset + &length]));
        let run = [place.offset.clone(), &place.offset + lane.stride.max(width.into())];
        self.add_layer(Layer { lane, footprint, element, run: certain.then_some(run) }, facts);
    }

    /// Sets `length` bytes, which is a multiple of `width`, to scalars that `element` describes.
    pub(crate) fn fill(
        &mut self,
        place: &Place,
        length: &Linear,
        width: u64,
        element: Element,
        certain: bool,
        facts: &mut Facts,
    ) {
        let zero = (element.is_zero() && !element.unwritten && certain).then(|| Value::integer(0, 8));
        self.note_write(&place.offset, length, zero.as_ref(), facts);
        let footprint = Footprint::of(place, length, facts);
        if let (Some(start), true) = (facts.constant(&place.offset), certain) {
            let gone = Interval::new(start, start + facts.minimum(length) - 1);
            self.fields.retain(|field| !field.footprint().extent.within(gone));
            self.layers.retain(|layer| !layer.footprint.extent.within(gone));
        }
        self.evict(&footprint, facts, &[]);
        let (lane, element) = match Lane::of(&place.offset, width, width).filter(|lane| lane.is_dense()) {
            Some(lane) => (lane, element),
            None => (Lane::BYTES, element.scrambled()),
        };
        self.add_homes(&element, None);
        let run = certain.then(|| [place.offset.clone(), &place.offset + length]);
        self.add_layer(Layer { lane, footprint, element, run }, facts);
    }

    /// Drops the recent cells, and updates the strings, that a write may touch.
    fn note_write(&mut self, offset: &Linear, length: &Linear, value: Option<&Value>, facts: &Facts) {
        self.recent.retain(|cell| apart((&cell.offset, &i128::from(cell.width).into()), (offset, length), facts));
        self.update_texts(offset, length, value, facts);
        self.update_spans(offset, length, value, facts);
    }

    pub(crate) fn remember(&mut self, place: &Place, width: u64, value: &Value) {
        if self.recent.len() == MAX_RECENT {
            self.recent.remove(self.recent.iter().position(|cell| !cell.value.is_sentinel()).unwrap_or(0));
        }
        self.recent.push(Cell { offset: place.offset.clone(), width, stride: place.stride, value: value.clone() });
    }

    pub(crate) fn set_field(&mut self, mut field: Field, facts: &Facts) {
        let range = self.overlapping(field.footprint().extent);
        let mut pieces = Vec::new();
        for old in &self.fields[range.clone()] {
            field.stride = if old.stride == 0 { 0 } else { field.stride };
            for (start, end) in
                [(old.offset, field.offset), (field.end(), old.end())].into_iter().filter(|rest| rest.0 < rest.1)
            {
                let width = (end - start) as u64;
                let value = old.value.slice(old.width, (start - old.offset) as u64, width, facts);
                pieces.push(Field { offset: start, width, value, ..old.clone() });
            }
        }
        pieces.insert(pieces.partition_point(|piece| piece.offset < field.offset), field);
        self.fields.splice(range, pieces);
    }

    /// Removes the fields that `footprint` may touch, leaving what is known of them in layers.
    pub(crate) fn evict(&mut self, footprint: &Footprint, facts: &mut Facts, lengths: &[Linear]) {
        let touched = |field: &Field| field.footprint().overlaps(footprint);
        self.spill(touched, facts, lengths);
        self.fields.retain(|field| !touched(field));
    }

    /// Makes some fields redundant by recording them in layers.
    pub(crate) fn spill(&mut self, chosen: impl Fn(&Field) -> bool, facts: &mut Facts, lengths: &[Linear]) {
        for index in 0..self.fields.len() {
            let field = &self.fields[index];
            // A stretch of odd length is not a scalar, and a lane of its own would keep it from the run around it.
            let is_bytes = field.stride <= field.width && (field.width > 8 || !field.width.is_power_of_two());
            let Some(lane) =
                (if is_bytes { Some(Lane::BYTES) } else { Lane::of(&field.offset.into(), field.width, field.stride) })
            else {
                continue;
            };
            if !field.redundant && chosen(field) {
                let footprint = Footprint { stripes: lane.stripes(), ..field.footprint() };
                let run = Some([field.offset.into(), (field.offset + lane.stride).max(field.end()).into()]);
                let element = Element::of(&field.value, facts, lengths);
                let element = if is_bytes { element.scrambled() } else { element };
                self.add_homes(&element, Some([field.offset.into(), field.end().into()]));
                self.add_layer(Layer { lane, footprint, element, run }, facts);
                self.fields[index].redundant = true;
            }
        }
    }

    pub(crate) fn add_layer(&mut self, mut new: Layer, facts: &mut Facts) {
        if !new.lane.is_dense() {
            new.footprint.stripes = new.lane.stripes();
        }
        if self.background == Background::Input {
            return self.mark_changed(&new, facts);
        }
        let lane = new.lane;
        let peers: Vec<_> = (0..self.layers.len()).filter(|&index| self.layers[index].pairs_with(&new)).collect();
        // Stores that take turns, as to `out[2 * i]` and `out[2 * i + 1]`, make one run between them.
        let touching = new.run.as_ref().and_then(|[first, last]| {
            self.layers.iter_mut().position(|layer| layer.lane == lane && layer.extend_run(first, last, facts))
        });
        let overlapping = peers.iter().copied().find(|&index| self.layers[index].footprint.overlaps(&new.footprint));
        // Over a background that is written, a run tells little, and scattered ones would only crowd out other facts.
        let most = if self.background.is_written() { 1 } else { MAX_RUNS_IN_LANE };
        let runs: Vec<_> = peers.iter().copied().filter(|&index| self.layers[index].run.is_some()).collect();
        if touching.is_none() && new.run.is_some() && !self.background.is_written() {
            // The latest stretch is the likeliest to be read next, so it takes the place of the one before it.
            let Some(&index) = runs.get(most - 1) else { return self.layers.push(new) };
            self.layers[index].absorb(&new, facts);
            self.layers[index].run = new.run;
            return;
        }
        let is_full = peers.len() >= most;
        let chosen = touching.or(overlapping.filter(|_| new.run.is_none() || is_full));
        let is_apart = self.background.is_written()
            && peers.len() < MAX_RUNS_IN_LANE
            && new.footprint.extent.high - new.footprint.extent.low > 64;
        let Some(index) = chosen.or(peers.last().copied().filter(|_| is_full && !is_apart)) else {
            return self.layers.push(new);
        };
        self.layers[index].absorb(&new, facts);
        if touching.is_none() && self.background.is_written() && self.layers[index].element.targets.is_empty() {
            self.layers[index].run = None;
        }
        // The new stretch may have closed the gap between two runs.
        let Some([first, last]) = self.layers[index].run.clone().filter(|_| touching.is_some()) else { return };
        let mut later = self.layers.iter_mut().skip(index + 1);
        if let Some(other) = later.position(|layer| layer.lane == lane && layer.extend_run(&first, &last, facts)) {
            let other = self.layers.remove(index + 1 + other);
            self.layers[index].absorb(&other, facts);
            self.layers[index].run = other.run;
        }
    }
    /// The caller's memory may have other names, through which it changes unseen. So a layer there says little more
    /// than which bytes are no longer as the caller left them.
    pub(crate) fn mark_changed(&mut self, changed: &Layer, facts: &Facts) {
        let extent = changed.footprint.extent.meet(Interval::new(0, LARGEST_BLOCK));
        if extent.low > extent.high {
            return;
        }
        let element = Element {
            unwritten: changed.element.unwritten,
            targets: changed.element.targets.clone(),
            ..Element::anything()
        };
        let mut mark =
            Layer { lane: Lane::BYTES, footprint: Footprint { extent, stripes: Stripes::SOLID }, element, run: None };
        let first = self.layers.partition_point(|layer| layer.footprint.extent.high < extent.low);
        let last = self.layers.partition_point(|layer| layer.footprint.extent.low <= extent.high);
        self.layers.drain(first..last).for_each(|old| mark.absorb(&old, facts));
        self.layers.insert(first, mark);
        self.homes.clear();
    }

    /// Leaves only what can be said of many blocks of `size` bytes alike: layers, with one for each field.
    pub(crate) fn generalize(&mut self, size: &Linear, facts: &mut Facts) {
        let whole = size.as_constant().unwrap_or(0) as u64;
        self.fields.iter_mut().for_each(|field| field.stride = field.stride.max(whole));
        self.spill(|_| true, facts, &[]);
        (self.fields, self.recent, self.spans) = Default::default();
    }

    /// Makes this describe the blocks of `other` too. Both have been generalized.
    pub(crate) fn absorb(&mut self, other: &Self, facts: &Facts) {
        self.absorb_homes(other);
        self.background = self.background.join(other.background);
        self.is_cut |= other.is_cut;
        self.texts.retain(|text| other.texts.contains(text));
        let mut unmatched = other.layers.clone();
        for layer in &mut self.layers {
            let Some(peer) = unmatched.iter().position(|peer| peer.pairs_with(layer)).map(|at| unmatched.remove(at))
            else {
                layer.run = None;
                continue;
            };
            layer.absorb(&peer, facts);
            layer.run = layer.run.take().filter(|run| {
                peer.run.is_some_and(|[start, end]| facts.proves_le(&start, &run[0]) && facts.proves_le(&run[1], &end))
            });
        }
        for layer in unmatched {
            match self.layers.iter_mut().find(|peer| peer.pairs_with(&layer)) {
                Some(peer) => peer.absorb(&layer, facts),
                None => self.layers.push(Layer { run: None, ..layer }),
            }
        }
    }
}

impl Layer {
    /// Makes this describe the stores of `other` too, apart from its run.
    pub fn absorb(&mut self, other: &Self, facts: &Facts) {
        self.element = self.element.join(facts, &other.element, facts);
        self.footprint.extent = self.footprint.extent.hull(other.footprint.extent);
        if self.footprint.stripes != other.footprint.stripes {
            self.footprint.stripes = Stripes::SOLID;
        }
    }

    pub fn pairs_with(&self, other: &Self) -> bool {
        self.lane == other.lane && self.footprint.stripes == other.footprint.stripes
    }
}
