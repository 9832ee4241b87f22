//! Which slots of an array may point to which block.
//!
//! A layer says only what some of its slots point to. Homes narrow that down, so that a store can replace a pointer
//! for good, and so that the slots whose blocks have been freed can be told from the rest.

use crate::block::BlockId;
use crate::contents::Contents;
use crate::element::Element;

use memtether_prover_domains::{Facts, Interval, Linear};
use std::borrow::Cow;

const MAX_HOMES_OF_BLOCK: usize = 3;
/// Stands for the integers in the layers, so that a null pointer can have a home too.
const NULL: BlockId = BlockId::Local(u32::MAX);

/// What an element points to, as far as that can have a home.
fn residents(element: &Element) -> impl Iterator<Item = BlockId> + '_ {
    let blocks =
        element.targets.iter().filter_map(|target| target.block()).filter(|id| matches!(id, BlockId::Local(_)));
    blocks.chain(element.numbers.map(|_| NULL))
}

fn retain_residents(element: &mut Element, wanted: impl Fn(BlockId) -> bool) {
    element.numbers = element.numbers.filter(|_| wanted(NULL));
    element.retain_targets(|target| target.block().filter(|id| matches!(id, BlockId::Local(_))).is_none_or(&wanted));
}

/// If a block has homes, each slot of the layers that points to it is in one of them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Home {
    pub block: BlockId,
    /// From the first offset up to the second.
    pub slots: [Linear; 2],
}

impl Contents {
    pub(crate) fn layers_point_to(&self, id: BlockId) -> bool {
        self.layers.iter().flat_map(|layer| residents(&layer.element)).any(|other| other == id)
    }

    /// Gives nothing if any slot may point to the block.
    pub(crate) fn homes_of(&self, id: BlockId) -> Option<Vec<&[Linear; 2]>> {
        let homes = self.homes.iter().filter(|home| home.block == id).map(|home| &home.slots);
        if self.layers_point_to(id) {
            Some(homes.collect::<Vec<_>>()).filter(|homes| !homes.is_empty())
        } else {
            Some(Vec::new())
        }
    }

    pub(crate) fn set_homes(&mut self, id: BlockId, homes: Option<Vec<[Linear; 2]>>) {
        self.homes.retain(|home| home.block != id);
        let homes = homes.filter(|homes| homes.len() <= MAX_HOMES_OF_BLOCK).unwrap_or_default();
        self.homes.extend(homes.into_iter().map(|slots| Home { block: id, slots }));
    }

    /// Before an element goes into a layer, in these slots if they are known.
    pub(crate) fn add_homes(&mut self, element: &Element, slots: Option<[Linear; 2]>) {
        for id in residents(element) {
            let is_null =
                |[first, last]: &&[Linear; 2]| element.numbers == Some(Interval::point(0)) && *last == first + 8;
            let slots = slots.as_ref().filter(|slots| id != NULL || is_null(slots));
            let all = slots.and_then(|new| Some(self.homes_of(id)?.into_iter().chain([new]).cloned().collect()));
            self.set_homes(id, all);
        }
    }

    /// Before the layers of `other` are added to these. Homes are added up, so that two slots never look like one.
    pub(crate) fn absorb_homes(&mut self, other: &Self) {
        let mut ids: Vec<_> = other.layers.iter().flat_map(|layer| residents(&layer.element)).collect();
        ids.sort();
        ids.dedup();
        for id in ids {
            let both = self.homes_of(id).zip(other.homes_of(id));
            self.set_homes(id, both.map(|(own, more)| own.into_iter().chain(more).cloned().collect()));
        }
    }

    /// Before the pointers to `old` become pointers to the summary `new`, which gets one home for them all.
    pub(crate) fn merge_homes(&mut self, old: BlockId, new: BlockId, facts: &Facts) {
        let least = |a: Linear, b: &Linear| {
            if facts.proves_le(&a, b) { Some(a) } else { facts.proves_le(b, &a).then(|| b.clone()) }
        };
        let hull = self.homes_of(old).zip(self.homes_of(new)).and_then(|(own, more)| {
            let mut all = more.into_iter().chain(own);
            let first = all.next()?.clone();
            all.try_fold(first, |[start, end], next| Some([least(start, &next[0])?, -least(-end, &-&next[1])?]))
        });
        self.set_homes(old, None);
        self.set_homes(new, hull.map(|hull| vec![hull]));
    }

    /// Notes that some bytes no longer point to any of the `chosen` blocks.
    pub(crate) fn vacate(&mut self, offset: &Linear, length: &Linear, chosen: impl Fn(BlockId) -> bool, facts: &Facts) {
        let (end, mut left) = (offset + length, Vec::new());
        self.homes.retain_mut(|Home { block, slots: [first, last] }| {
            match chosen(*block).then(|| (facts.proves_le(offset, first), facts.proves_le(last, &end))) {
                Some((true, true)) => {
                    left.push(*block);
                    return false;
                }
                Some((true, false)) if facts.proves_le(first, &end) => *first = end.clone(),
                Some((false, true)) if facts.proves_le(offset, last) => *last = offset.clone(),
                _ => {}
            }
            true
        });
        left.retain(|&id| self.homes.iter().all(|home| home.block != id));
        for layer in self.layers.iter_mut().filter(|_| !left.is_empty()) {
            retain_residents(&mut layer.element, |id| !left.contains(&id));
        }
    }

    /// A layer's element, without the targets that have no home in some bytes.
    pub(crate) fn at_home<'a>(
        &self,
        element: &'a Element,
        offset: &Linear,
        length: &Linear,
        facts: &Facts,
    ) -> Cow<'a, Element> {
        if self.homes.is_empty() || element.targets.is_empty() {
            return Cow::Borrowed(element);
        }
        let overlaps = |[first, last]: &[Linear; 2]| {
            let mut facts = facts.clone();
            [last - first, last - offset, offset + length - first].iter().all(|margin| facts.assume(&(margin - 1)))
        };
        let mut element = element.clone();
        retain_residents(&mut element, |id| self.homes_of(id).is_none_or(|homes| homes.into_iter().any(overlaps)));
        Cow::Owned(element)
    }
}
