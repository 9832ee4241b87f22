//! Reads and writes: finding the earlier access that one races with, and remembering it for later ones.
//!
//! Threads update the shadow without locks. Every word that they write describes an access that really happened, so
//! a lost update loses only knowledge.

use crate::clock::Epoch;
use crate::objects::{self, Key};
use crate::shadow::{self, CELLS, Granule};
use crate::sites::{self, Site};
use crate::{Action, threads};
use alloc::collections::BTreeMap;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use memtether_abi::races::{EPOCH, GRANULE, covering};
use memtether_checker::reporter;
use memtether_sys::mutex::Mutex;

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
        if self.thread.infers_atomics && size <= GRANULE {
            if probe.race.is_some_and(|(earlier, _)| self.races_with_atomic(earlier)) {
                objects::with(Key::at(address), |_| {});
            }
            if self.access_as_atomic(address, size, writes) {
                return;
            }
        }
        if probe.race.is_some() {
            self.report_race(&probe);
        }
    }

    #[cold]
    fn races_with_atomic(&self, earlier: Cell) -> bool {
        is_atomic_in_source(self.caller.address)
            && earlier.site().stack().addresses().first().is_some_and(|&other| is_atomic_in_source(other))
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
        if self.thread.key() != 0 {
            self.probe_free(&block);
        }
        crate::excuse(block, false);
    }

    #[inline]
    fn probe_free(&mut self, block: &Range<usize>) {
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
        let (start, size) = (probe.bytes.start, probe.bytes.len());
        if size.wrapping_sub(1) >= GRANULE - start % GRANULE {
            return self.probe_part(probe.bytes.clone(), probe, false);
        }
        if let Some(granule) = Granule::at(start) {
            let bytes = u8::MAX >> (GRANULE - size) << (start % GRANULE);
            self.probe_granule(granule, start & !(GRANULE - 1), bytes, probe);
        }
    }

    #[inline(always)]
    fn probe_granule(&mut self, granule: Granule, at: usize, bytes: u8, probe: &mut Probe) {
        let (key, filter) = (self.thread.key(), granule.filter().load(Acquire));
        if (filter ^ key) & (EPOCH | covering(bytes, probe.kind & Cell::WRITES != 0)) != 0 || probe.is_free {
            self.touch(granule, filter, Cell(key & EPOCH | probe.kind | u64::from(bytes)), at, probe);
        }
    }

    #[inline(never)]
    fn probe_part(&mut self, range: Range<usize>, probe: &mut Probe, skips_unused: bool) {
        for part in shadow::by_chunk(range) {
            let Some(first) = Granule::at(part.start) else { continue };
            let (base, mut at) = (part.start & !(GRANULE - 1), part.start);
            while at < part.end {
                if at.is_multiple_of(GRANULE) && part.end - at >= GRANULE {
                    let (granule, whole) = (first.after((at - base) / GRANULE), (part.end - at) / GRANULE);
                    at += GRANULE * self.probe_simple_granules(granule, whole, probe, skips_unused);
                    if at == part.end {
                        break;
                    }
                }
                let (start, granule) = (at & !(GRANULE - 1), first.after((at - base) / GRANULE));
                let bytes = (u8::MAX << (at - start)) & (u8::MAX >> (start + GRANULE).saturating_sub(part.end));
                if !skips_unused || granule.filter().load(Relaxed) != 0 {
                    self.probe_granule(granule, start, bytes, probe);
                }
                at = start + GRANULE;
            }
        }
    }

    /// Does the work of `touch` for whole granules, as long as each is covered already or this access takes the place
    /// of all that it remembers. Gives how many it has done.
    #[inline(never)]
    fn probe_simple_granules(&mut self, first: Granule, most: usize, probe: &mut Probe, skips_unused: bool) -> usize {
        let (key, is_free, infers_atomics) = (self.thread.key(), probe.is_free, self.thread.infers_atomics);
        let (covers, mut new) = (covering(u8::MAX, probe.kind & Cell::WRITES != 0), Cell(key & EPOCH | probe.kind));
        if probe.kind & Cell::PLAIN == 0 {
            return 0;
        }
        for done in 0..most {
            let granule = first.after(done);
            let filter = granule.filter().load(Acquire);
            if (filter ^ key) & (EPOCH | covers) == 0 && !is_free || filter == 0 && skips_unused {
                continue;
            }
            let is_replaced = |index| {
                let old = Cell(granule.cell(index).load(Relaxed));
                new.outranks(old) && self.thread.clock.has_seen(old.epoch())
            };
            if !(0..((filter & COUNT) >> COUNT_SHIFT) as usize).all(is_replaced) {
                return done;
            }
            if new.0 & Cell::BYTES == 0 {
                new.0 |= Cell::BYTES | self.site_bits(probe);
            }
            granule.cell(0).store(new.0, Relaxed);
            granule.set_filter(key & EPOCH | covers | 1 << COUNT_SHIFT, infers_atomics);
        }
        most
    }

    #[inline(always)]
    fn touch(&mut self, granule: Granule, filter: u64, mut new: Cell, at: usize, probe: &mut Probe) {
        let mut count = (((filter & COUNT) >> COUNT_SHIFT) as usize).min(CELLS);
        let (mut known, mut vacant, mut siblings, mut in_use) = (0, count, 0, 0);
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
            } else {
                in_use = index + 1;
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
            // Vacant cells at the end would be read again by every later access.
            count = in_use.max(index + 1);
        } else if !is_own_filter && !self.next_turn().is_multiple_of(TRIES_FOR_A_FILTER) {
            return;
        }
        let covered = match probe.kind & Cell::PLAIN {
            0 => filter & !COUNT,
            _ if is_own_filter => filter & !COUNT | covering(new.0 as u8, probe.kind & Cell::WRITES != 0),
            _ => new.0 & EPOCH | covering(new.0 as u8, probe.kind & Cell::WRITES != 0),
        };
        granule.set_filter(covered | (count as u64) << COUNT_SHIFT, self.thread.infers_atomics);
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

/// The reporter is asked once about each instruction.
fn is_atomic_in_source(instruction: usize) -> bool {
    static ANSWERS: Mutex<BTreeMap<usize, bool>> = Mutex::new(BTreeMap::new());
    let known = ANSWERS.lock().get(&instruction).copied();
    known.unwrap_or_else(|| {
        let answer = reporter::is_atomic(instruction);
        ANSWERS.lock().insert(instruction, answer);
        answer
    })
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
