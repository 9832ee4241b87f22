//! Reads and writes: finding the earlier access that one races with, and remembering it for later ones.
//!
//! Threads update the shadow without locks. Every word that they write describes an access that really happened, so
//! a lost update loses only knowledge.

use crate::clock::Epoch;
use crate::objects::{self, Key};
use crate::shadow::{self, CELLS, Granule};
use crate::sites::{self, Site};
use crate::{Action, threads};
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use memtether_abi::races::{EPOCH, GRANULE, covering};

/// A filter also says how many of its granule's cells are in use.
const COUNT_SHIFT: u32 = 17;
const COUNT: u64 = 7 << COUNT_SHIFT;
/// A freed block is recorded as written this far. Beyond, it is only checked where it has been used.
const RECORDED_OF_FREED: usize = 4096;
/// A thread takes a filter over from another reader once in this many tries, so that they do not fight over its line.
const TRIES_FOR_A_FILTER: usize = 64;

/// One access to some bytes of a granule: its epoch, site, kind and bytes. With no bytes, it is vacant.
#[derive(Clone, Copy)]
pub struct Cell(u64);

impl Cell {
    const BYTES: u64 = 0xff;
    pub const WRITES: u64 = 1 << 8;
    /// It is not atomic. Each of the two bits makes an access race with more.
    pub const PLAIN: u64 = 1 << 9;
    const KIND: u64 = Self::WRITES | Self::PLAIN;
    const SITE_SHIFT: u32 = 10;

    pub fn epoch(self) -> Epoch {
        Epoch::unpack(self.0)
    }

    pub fn site(self) -> Site {
        Site((self.0 >> Self::SITE_SHIFT) as u32 % sites::CAPACITY as u32)
    }

    pub fn kind(self) -> u64 {
        self.0 & Self::KIND
    }

    #[inline]
    fn conflicts_with(self, other: Self) -> bool {
        self.0 & other.0 & Self::BYTES != 0 && (self.0 | other.0) & Self::KIND == Self::KIND
    }

    /// Whether all that races with the other kind of access races with this kind too.
    #[inline]
    fn outranks(self, other: Self) -> bool {
        other.0 & !self.0 & Self::KIND == 0
    }

    #[inline]
    fn agrees(self, other: Self, bits: u64) -> bool {
        (self.0 ^ other.0) & bits == 0
    }
}

const _: () = assert!(Cell::SITE_SHIFT + sites::CAPACITY.ilog2() == EPOCH.trailing_zeros());

/// An access that is being checked.
pub struct Probe {
    pub bytes: Range<usize>,
    pub kind: u64,
    pub is_free: bool,
    /// Its site, in its place in a cell, once some granule has needed it.
    site: Option<u64>,
    /// The first earlier access that it races with, and an address that both reach.
    pub race: Option<(Cell, usize)>,
}

impl Probe {
    #[inline]
    pub fn new(address: usize, size: usize, kind: u64) -> Self {
        Self { bytes: address..address.saturating_add(size), kind, is_free: false, site: None, race: None }
    }
}

impl Action<'_> {
    /// A plain read or write.
    #[inline]
    pub fn access(&mut self, address: usize, size: usize, writes: bool) {
        if self.thread.key() == 0 {
            return;
        }
        self.thread.settle();
        if self.thread.infers_atomics && size <= GRANULE && self.access_as_atomic(address, size, writes) {
            return;
        }
        let mut probe = Probe::new(address, size, Cell::PLAIN | if writes { Cell::WRITES } else { 0 });
        self.probe(&mut probe);
        // Another thread may have found it to be an atomic variable just now, and too early to see this access.
        if self.thread.infers_atomics && size <= GRANULE && self.access_as_atomic(address, size, writes) {
            return;
        }
        if probe.race.is_some() {
            self.report_race(&probe);
        }
    }

    #[inline]
    fn access_as_atomic(&mut self, address: usize, size: usize, writes: bool) -> bool {
        let marks = Granule::existing(address).map_or(0, |granule| granule.marks().load(Relaxed));
        if u16::from(marks) >> (address % GRANULE) & ((1 << size) - 1) == 0 {
            return false;
        }
        if writes {
            objects::within(address..address + size).for_each(|address| self.thread.release(Key::at(address)));
        } else {
            self.thread.owed = address..address + size;
        }
        true
    }

    /// A heap block is being freed, which counts as a write to all of it.
    pub fn free(&mut self, block: Range<usize>) {
        self.free_with_locks(&block);
        if self.thread.key() == 0 {
            return;
        }
        self.thread.settle();
        let mut probe = Probe { is_free: true, ..Probe::new(block.start, block.len(), Cell::KIND) };
        let recorded = block.end.min(block.start + RECORDED_OF_FREED);
        self.probe_part(block.start..recorded, &mut probe, false);
        if block.len() > 16 * RECORDED_OF_FREED {
            shadow::used_parts(recorded..block.end, |part| self.probe_part(part, &mut probe, true));
        } else {
            self.probe_part(recorded..block.end, &mut probe, true);
        }
        if probe.race.is_some() {
            self.report_race(&probe);
        }
    }

    /// Checks and records an access. The thread's key must not be zero.
    #[inline]
    pub(crate) fn probe(&mut self, probe: &mut Probe) {
        self.probe_part(probe.bytes.clone(), probe, false);
    }

    #[inline(never)]
    fn probe_part(&mut self, range: Range<usize>, probe: &mut Probe, skips_unused: bool) {
        let (key, writes) = (self.thread.key(), probe.kind & Cell::WRITES != 0);
        for part in shadow::by_chunk(range) {
            let Some(mut granule) = Granule::at(part.start) else { continue };
            let (mut at, mut bytes) = (part.start & !(GRANULE - 1), u8::MAX << (part.start % GRANULE));
            while at < part.end {
                if part.end - at < GRANULE {
                    bytes &= u8::MAX >> (GRANULE - (part.end - at));
                }
                let filter = granule.filter().load(Acquire);
                let is_covered = (filter ^ key) & (EPOCH | covering(bytes, writes)) == 0;
                if (!is_covered || probe.is_free) && (filter != 0 || !skips_unused) {
                    self.touch(granule, filter, Cell(key & EPOCH | probe.kind | u64::from(bytes)), at, probe);
                }
                (granule, at, bytes) = (granule.after(1), at + GRANULE, u8::MAX);
            }
        }
    }

    #[inline(always)]
    fn touch(&mut self, granule: Granule, filter: u64, mut new: Cell, at: usize, probe: &mut Probe) {
        let mut count = (((filter & COUNT) >> COUNT_SHIFT) as usize).min(CELLS);
        let (mut known, mut vacant, mut siblings) = (0, count, 0);
        for index in 0..count {
            let mut old = Cell(granule.cell(index).load(Relaxed));
            let is_same_epoch = old.agrees(new, EPOCH);
            if is_same_epoch && old.outranks(new) && !probe.is_free {
                known |= old.0;
                siblings |= u32::from(old.agrees(new, Cell::KIND)) << index;
            } else if is_same_epoch || self.thread.clock.has_seen(old.epoch()) {
                if new.outranks(old) && old.0 & new.0 & Cell::BYTES != 0 {
                    old.0 &= !(new.0 & Cell::BYTES);
                    granule.cell(index).store(old.0, Relaxed);
                }
            } else if old.conflicts_with(new) && probe.race.is_none() {
                probe.race = Some((old, at + (old.0 & new.0).trailing_zeros() as usize));
            }
            if old.0 & Cell::BYTES == 0 {
                vacant = vacant.min(index);
            }
        }
        let is_own_filter = Cell(filter).agrees(new, EPOCH);
        if new.0 & !known & Cell::BYTES != 0 {
            let bytes = new.0 & Cell::BYTES;
            let siblings = (0..count).filter(|index| siblings >> index & 1 != 0);
            let mut siblings = siblings.map(|index| (index, Cell(granule.cell(index).load(Relaxed))));
            new.0 |= self.site_bits(probe);
            // With no room left, neighbouring bytes share the site of the first of them.
            let bits = if vacant < CELLS { !Cell::BYTES } else { EPOCH | Cell::KIND };
            let (index, cell) = match siblings.find(|(_, old)| old.agrees(new, bits)) {
                Some((index, old)) => (index, old.0 | bytes),
                None if vacant < CELLS => (vacant, new.0),
                None => (self.victim(granule), new.0),
            };
            granule.cell(index).store(cell, Relaxed);
            count = count.max(index + 1);
        } else if !is_own_filter && !self.next_turn().is_multiple_of(TRIES_FOR_A_FILTER) {
            return;
        }
        let covered = match probe.kind & Cell::PLAIN {
            0 => filter & !COUNT,
            _ if is_own_filter => filter & !COUNT | covering(new.0 as u8, probe.kind & Cell::WRITES != 0),
            _ => new.0 & EPOCH | covering(new.0 as u8, probe.kind & Cell::WRITES != 0),
        };
        granule.filter().store(covered | (count as u64) << COUNT_SHIFT, Release);
        if self.thread.infers_atomics
            && let marks @ 1.. = granule.marks().load(Relaxed)
        {
            granule.filter().fetch_and(!covering(marks, true), Relaxed);
        }
    }

    #[inline(always)]
    fn site_bits(&mut self, probe: &mut Probe) -> u64 {
        let (size, is_free) = (probe.bytes.len(), probe.is_free);
        *probe.site.get_or_insert_with(|| u64::from(self.site(size, is_free).0) << Cell::SITE_SHIFT)
    }

    fn next_turn(&mut self) -> usize {
        self.thread.turn += 1;
        self.thread.turn
    }

    /// The cell that is least likely to be needed: a read rather than a write, and one that has been ordered.
    #[cold]
    fn victim(&mut self, granule: Granule) -> usize {
        let first = self.next_turn();
        let worth = |&index: &usize| {
            let cell = Cell(granule.cell(index).load(Relaxed));
            (cell.0 & Cell::WRITES, !self.thread.clock.has_seen(cell.epoch()))
        };
        (first..first + CELLS).map(|index| index % CELLS).min_by_key(worth).unwrap_or(0)
    }
}

/// An address has turned out to be an atomic variable, so its earlier writes were releases and its reads acquisitions.
pub fn reinterpret(granule: Granule, address: usize, mut released: impl FnMut(Epoch)) {
    let bit = 1 << (address % GRANULE);
    let filter = granule.filter().fetch_and(!covering(bit, true), Acquire);
    for index in 0..((filter & COUNT) >> COUNT_SHIFT) as usize {
        let cell = Cell(granule.cell(index).load(Relaxed));
        if cell.0 as u8 & bit != 0 {
            threads::ask_to_acquire(cell.epoch().slot, address);
            if cell.0 & Cell::WRITES != 0 {
                released(cell.epoch());
            }
        }
    }
}
