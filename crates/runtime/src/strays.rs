//! Pointers that have left both their block and their function's registers.
//!
//! A stray's value may be that of a good pointer into another block. So its granule of the shadow is marked, which sends
//! each lookup here, and what tells the two apart is *evidence*: a note that this value, in this slot or argument, has
//! this owner. Without evidence a pointer gets the benefit of the doubt. Losing evidence costs a missed finding, never a
//! false one, so its table is small and takes no lock.

use crate::shadow::{self, ADDRESS_MASK};
use crate::{thread, uninit::bits};
use alloc::{collections::BTreeMap, collections::BTreeSet, vec::Vec};
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use memtether_abi::{Id, Origin, layout::GRANULE, place};
use memtether_checker::descriptor::Descriptor;
use memtether_sys::lock::{Lock, RawLock};
use memtether_sys::program;

/// Past this many, a block that makes more is no longer told from those that its strays land in.
const MOST: usize = 1 << 22;
const LONGEST_CHAIN: usize = 64;
pub const EVIDENCE_SIZE: usize = 1 << 14;
pub const PLACE_KEY: u64 = 0x9e37_79b9_7f4a_7c15;
pub const VALUE_KEY: u64 = 0xc2b2_ae3d_27d4_eb4f;
const RECENT_SLOTS: usize = 32;
/// A longer copy carries only the evidence of the most recent slots.
const LONGEST_SCANNED_COPY: usize = 256;

#[derive(Default)]
struct Record {
    value: AtomicUsize,
    owner: AtomicU32,
    /// The next record of the same granule, or zero.
    next: AtomicU32,
    /// When it was made, a good pointer could have had its value.
    is_contested: AtomicBool,
    /// A pointer with this value and no evidence has turned out to be the stray.
    is_ambiguous: AtomicBool,
}

struct Index {
    by_value: BTreeMap<(usize, Id), u32>,
    spare: Vec<u32>,
    unrecorded_owners: BTreeSet<Id>,
}

static INDEX: Lock<Index> =
    Lock::new(Index { by_value: BTreeMap::new(), spare: Vec::new(), unrecorded_owners: BTreeSet::new() });
static RECORDS: memtether_sys::once::Once<&[Record]> = memtether_sys::once::Once::new();
/// Each entry is the high bits of a hash of a place and a value, over the owner's id.
pub static EVIDENCE: [AtomicU64; EVIDENCE_SIZE] = [const { AtomicU64::new(0) }; EVIDENCE_SIZE];
static SLOTS: [AtomicUsize; RECENT_SLOTS] = [const { AtomicUsize::new(0) }; RECENT_SLOTS];

pub fn lock() -> &'static RawLock {
    INDEX.raw()
}

/// A slot's address, or a mixture of a frame's address and a position.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place(usize);

impl Place {
    pub const NONE: Self = Self(place::NONE as usize);

    /// Arguments and results are filed under the frame of the function that makes the call.
    fn new(code: usize, arguments_frame: impl FnOnce() -> usize, result_frame: impl FnOnce() -> usize) -> Self {
        match code as u64 {
            place::NONE | place::FIRST_SLOT.. => Self(code),
            place::RESULT => Self(code << 48 | result_frame()),
            _ => Self(code << 48 | arguments_frame()),
        }
    }

    /// Where the function with this frame got a pointer from.
    pub fn origin(code: usize, value: usize, frame: usize) -> Self {
        let slot = code & !(place::STALE as usize);
        if value == bits::pattern() && slot as u64 >= place::FIRST_SLOT {
            thread::with(|state| state.unwritten_pointer.set(Origin::at(slot)));
        }
        if slot != code {
            return if is_marked(value) && peek(slot) == Some(value) { Self(slot) } else { Self::NONE };
        }
        Self::new(code, || outer_frame(frame), || frame)
    }

    pub fn destination(code: usize, frame: usize) -> Self {
        Self::new(code, || frame, || outer_frame(frame))
    }

    fn evidence(self, value: usize) -> (&'static AtomicU64, u64) {
        let product = u128::from(self.0 as u64 ^ PLACE_KEY) * u128::from(value as u64 ^ VALUE_KEY);
        let hash = (product >> 64) as u64 ^ product as u64;
        (&EVIDENCE[hash as usize % EVIDENCE_SIZE], hash >> 32)
    }

    fn owner(self, value: usize) -> Option<Id> {
        let (entry, tag) = self.evidence(value);
        let entry = entry.load(Relaxed);
        (entry >> 32 == tag && entry as u32 != 0).then_some(Id(entry as u32))
    }

    fn note(self, value: usize, owner: Option<Id>) {
        let (entry, tag) = self.evidence(value);
        if self.owner(value) != owner {
            entry.store(owner.map_or(0, |owner| tag << 32 | u64::from(owner.0)), Relaxed);
        }
        if owner.is_some() && (1..=ADDRESS_MASK).contains(&self.0) {
            SLOTS[self.0 / 8 % RECENT_SLOTS].store(self.0, Relaxed);
        }
    }
}

fn outer_frame(frame: usize) -> usize {
    // SAFETY: checked functions keep a frame pointer, which points to their caller's.
    unsafe { program::word(frame) & ADDRESS_MASK }
}

/// A slot that was read a while ago may have been unmapped since, unless it is in the heap.
fn peek(slot: usize) -> Option<usize> {
    if memtether_checker::heap::slot_at(slot).is_some() {
        // SAFETY: the heap is never unmapped.
        Some(unsafe { program::word(slot) })
    } else {
        program::read_word(slot)
    }
}

#[inline]
pub fn is_marked(value: usize) -> bool {
    shadow::entry(value).load(Relaxed) & Id::STRAY_MARK != 0
}

fn records() -> &'static [Record] {
    RECORDS.get().copied().unwrap_or_default()
}

/// The records of a value that are linked from its granule.
fn records_of(value: usize) -> impl Iterator<Item = &'static Record> {
    let record = |number: u32| records().get(number as usize).filter(|_| number != 0);
    let first = shadow::entry(value).load(Acquire).checked_sub(Id::STRAY_MARK).and_then(record);
    core::iter::successors(first, move |it| record(it.next.load(Acquire)))
        .take(LONGEST_CHAIN)
        .filter(move |it| it.value.load(Relaxed) == value)
}

impl Record {
    fn owner(&self) -> Id {
        Id(self.owner.load(Relaxed))
    }

    fn is_live(&self) -> bool {
        Descriptor::of(self.owner()).is_live()
    }
}

pub fn is_recorded(value: usize) -> bool {
    records_of(value).next().is_some()
}

/// Whether a stray had this value before any good pointer could, so that nothing was noted when one took its place.
pub fn was_uncontested(value: usize) -> bool {
    records_of(value).any(|record| !record.is_contested.load(Relaxed))
}

/// The block that a pointer belongs to.
#[inline]
pub fn resolve(value: usize, origin: Place) -> Id {
    if is_marked(value) { resolve_marked(value, origin) } else { shadow::block_at(value) }
}

fn resolve_marked(value: usize, origin: Place) -> Id {
    let mut live = records_of(value).filter(|record| record.is_live());
    let Some(record) = live.next() else {
        let natural = shadow::block_at(value);
        let dead_owner = records_of(value).next().map(Record::owner);
        return dead_owner.filter(|_| !Descriptor::of(natural).admits(value, 0)).unwrap_or(natural);
    };
    let is_shared = live.next().is_some();
    if let Some(owner) = origin
        .owner(value)
        .filter(|&owner| origin != Place::NONE && records_of(value).any(|it| it.owner() == owner && it.is_live()))
    {
        return owner;
    }
    let natural = shadow::block_at(value);
    let could_be_good =
        Descriptor::of(natural).admits(value, 0) && (natural != Id::UNKNOWN || record.is_contested.load(Relaxed));
    match could_be_good {
        true if !records_of(value).any(|it| it.is_ambiguous.load(Relaxed)) => natural,
        false if !is_shared => {
            if origin != Place::NONE {
                origin.note(value, Some(record.owner()));
            }
            record.owner()
        }
        _ => Id::UNKNOWN,
    }
}

/// A pointer that is in its block has gone somewhere.
#[inline]
pub fn note_good(value: usize, to: Place) {
    if to != Place::NONE && is_marked(value) {
        to.note(value, None);
    }
}

/// Notes where a stray has gone, if it is one that is known already.
pub fn note_known(value: usize, owner: Id, to: Place) -> bool {
    let is_known =
        records_of(value).any(|record| record.owner() == owner) || to == Place::NONE && to.owner(value) == Some(owner);
    if is_known {
        to.note(value, Some(owner));
    }
    is_known
}

pub fn record(value: usize, owner: Id, to: Place) {
    let natural = shadow::block_at(value);
    let is_contested =
        Descriptor::of(natural).admits(value, 0) && (natural != Id::UNKNOWN || program::is_readable(value));
    let mut index = INDEX.lock();
    if index.by_value.len() + 1 >= MOST {
        index.unrecorded_owners.insert(owner);
        return;
    }
    let all = RECORDS.get_or_init(|| {
        // SAFETY: fresh pages are zeros, which are empty records, and they are never unmapped.
        memtether_sys::memory::reserve(MOST * size_of::<Record>())
            .map_or(&[], |at| unsafe { core::slice::from_raw_parts(at as *const Record, MOST) })
    });
    let Index { by_value, spare, .. } = &mut *index;
    let unused = by_value.len() as u32 + 1;
    let number = *by_value.entry((value, owner)).or_insert_with(|| spare.pop().unwrap_or(unused));
    let Some(record) = all.get(number as usize) else { return };
    record.value.store(value, Relaxed);
    record.owner.store(owner.0, Relaxed);
    record.is_contested.store(is_contested, Relaxed);
    // A value made from integers that lands in a live block is most likely meant to. It is only remembered, in case not.
    if !is_contested || to != Place::NONE {
        link(number, record);
        shadow::strays_are_ambiguous().fetch_or(is_contested.into(), Relaxed);
    }
    to.note(value, Some(owner));
}

fn link(number: u32, record: &Record) {
    let value = record.value.load(Relaxed);
    if shadow::can_cache(value) && !records_of(value).any(|it| core::ptr::eq(it, record)) {
        let entry = shadow::entry(value);
        record.next.store(entry.load(Relaxed).saturating_sub(Id::STRAY_MARK), Relaxed);
        entry.store(Id::STRAY_MARK | number, Release);
    }
}

/// Whether a pointer that seemed to belong to the block at `extent` may really be a stray of `owner`.
pub fn may_belong_to(owner: Id, extent: Range<usize>) -> bool {
    if records().is_empty() {
        return false;
    }
    let index = INDEX.lock();
    let mut is_found = index.unrecorded_owners.contains(&owner);
    for (_, &number) in
        index.by_value.range((extent.start, Id::MISSING)..(extent.end, Id::MISSING)).filter(|it| it.0.1 == owner)
    {
        let record = &records()[number as usize];
        record.is_ambiguous.store(true, Relaxed);
        link(number, record);
        is_found = true;
    }
    is_found
}

/// Carries evidence along with a copy. `contents` has the bytes: it is `from` before the copy and `to` after it.
pub fn copied(to: usize, from: usize, size: usize, contents: usize) {
    if shadow::strays_are_ambiguous().load(Relaxed) == 0 || size < 8 {
        return;
    }
    let carry = |offset: usize, value: usize| {
        if is_marked(value) {
            Place(to + offset).note(value, Place(from + offset).owner(value));
        }
    };
    if size <= LONGEST_SCANNED_COPY {
        // SAFETY: the program is copying these bytes itself.
        return (0..size / 8).for_each(|word| carry(word * 8, unsafe { program::word(contents + word * 8) }));
    }
    for offset in SLOTS.iter().map(|slot| slot.load(Relaxed).wrapping_sub(from)).filter(|&offset| offset <= size - 8) {
        // SAFETY: as above.
        carry(offset, unsafe { program::word(contents + offset) });
    }
}

/// Drops the records of blocks that have ended, before their ids can be used again.
pub fn purge() {
    if records().is_empty() {
        return;
    }
    let mut index = INDEX.lock();
    let Index { by_value, spare, unrecorded_owners } = &mut *index;
    unrecorded_owners.retain(|&owner| Descriptor::of(owner).is_live());
    let ended: Vec<_> = by_value.extract_if(.., |&(_, owner), _| !Descriptor::of(owner).is_live()).collect();
    let is_stale =
        |entry: &&AtomicU64| entry.load(Relaxed) != 0 && !Descriptor::of(Id(entry.load(Relaxed) as u32)).is_live();
    if !ended.is_empty() {
        EVIDENCE.iter().filter(is_stale).for_each(|entry| entry.store(0, Relaxed));
    }
    for ((value, _), number) in ended {
        if shadow::can_cache(value) && is_marked(value) {
            shadow::entry(value).store(Id::MISSING.0, Relaxed);
            let granule = value / GRANULE * GRANULE;
            by_value
                .range((granule, Id::MISSING)..=(granule + (GRANULE - 1), Id(u32::MAX)))
                .for_each(|(_, &it)| link(it, &records()[it as usize]));
        }
        records()[number as usize].is_ambiguous.store(false, Relaxed);
        spare.push(number);
    }
    let is_contested = |&number: &u32| records()[number as usize].is_contested.load(Relaxed);
    shadow::strays_are_ambiguous().fetch_and(by_value.values().any(is_contested).into(), Relaxed);
}

/// The table of records, which holds none of the program's own pointers.
pub fn memory() -> Range<usize> {
    records().as_ptr() as usize..records().as_ptr() as usize + size_of_val(records())
}

/// Visits each stray of a heap block, with that block.
pub fn of_heap(visit: &mut dyn FnMut(usize, memtether_checker::heap::Slot)) {
    for &(value, owner) in INDEX.lock().by_value.keys() {
        let slot = memtether_checker::heap::slot_at(Descriptor::of(owner).start.get());
        slot.into_iter().for_each(|slot| visit(value & ADDRESS_MASK, slot));
    }
}
