//! The blocks outside the heap, by address.

use crate::descriptor::{self, Descriptor};
use crate::engine;
use alloc::{collections::BTreeMap, vec::Vec};
use core::ops::Range;
use memtether_abi::Id;
use memtether_finding::Segment;
use memtether_sys::lock::{Guard, Lock, RawLock};

static RANGES: Lock<Ranges> = Lock::new(Ranges { by_start: BTreeMap::new(), spare_ids: Vec::new() });

pub(crate) fn lock() -> &'static RawLock {
    RANGES.raw()
}

/// Addresses that belong to one block and its gaps, or to a row of equal slots with neighbouring descriptors.
#[derive(Clone, Debug)]
pub struct Entry {
    pub range: Range<usize>,
    pub segment: Segment,
    pub first: Id,
    pub slot_size: usize,
}

impl Entry {
    /// The slot that covers an address of the range.
    pub fn slot_at(&self, address: usize) -> (Id, Range<usize>) {
        let index = (address - self.range.start) / self.slot_size;
        let start = self.range.start + index * self.slot_size;
        (self.first.after(index as u32), start..start + self.slot_size)
    }

    pub fn descriptors(&self) -> impl Iterator<Item = &'static Descriptor> + use<> {
        let first = self.first;
        (0..self.range.len() / self.slot_size).map(move |index| Descriptor::of(first.after(index as u32)))
    }
}

/// Invariant: no two entries overlap.
pub struct Ranges {
    by_start: BTreeMap<usize, Entry>,
    spare_ids: Vec<Id>,
}

pub fn open() -> Guard<'static, Ranges> {
    RANGES.lock()
}

impl Ranges {
    pub fn at(&self, address: usize) -> Option<&Entry> {
        self.by_start.range(..=address).next_back().map(|(_, entry)| entry).filter(|entry| address < entry.range.end)
    }

    /// In order of address.
    pub fn overlapping(&self, range: Range<usize>) -> impl Iterator<Item = &Entry> {
        let first = self.at(range.start).map_or(range.start, |entry| entry.range.start);
        self.by_start.range(first..range.end.max(first)).map(|(_, entry)| entry)
    }

    /// Makes `bytes` a block that owns all of `range`, in place of whatever was there.
    pub fn add_block(
        &mut self,
        segment: Segment,
        range: Range<usize>,
        bytes: Range<usize>,
    ) -> Option<&'static Descriptor> {
        self.remove(range.clone());
        let first = self.spare_ids.pop().or_else(|| descriptor::new_others(1))?;
        let descriptor = Descriptor::of(first);
        descriptor.start.set(bytes.start);
        descriptor.end.set(bytes.end);
        self.add(Entry { slot_size: range.len(), range, segment, first });
        Some(descriptor)
    }

    /// The range must be unused.
    pub fn add(&mut self, entry: Entry) {
        let range = entry.range.clone();
        self.by_start.insert(range.start, entry);
        engine().ownership_changed(range);
    }

    /// Ends every block that has a part of the range.
    pub fn remove(&mut self, range: Range<usize>) {
        while let Some(entry) = self.take_first(range.clone()) {
            Descriptor::of(entry.first).end.set(0);
            self.spare_ids.push(entry.first);
            engine().ownership_changed(entry.range);
        }
    }

    /// Takes out the first entry that has a part of the range.
    fn take_first(&mut self, range: Range<usize>) -> Option<Entry> {
        let start = self.overlapping(range).next()?.range.start;
        self.by_start.remove(&start)
    }
}

/// The locals that engines keep off the real stack and that are in scope.
pub(crate) fn live_locals() -> Vec<Range<usize>> {
    let ranges = open();
    let slots = ranges.overlapping(crate::space::Area::Locals.range()).flat_map(Entry::descriptors);
    slots.map(|slot| slot.start.get()..slot.end.get()).filter(|bytes| !bytes.is_empty()).collect()
}
