//! Reads and writes: finding the earlier access that one races with, and remembering it for later ones.
//!
//! Threads update the shadow without locks. Every word that they write describes an access that really happened, so
//! a lost update loses only knowledge.

use crate::cells::{Cell, Filter, bytes_in_one_granule};
use crate::clock::Epoch;
use crate::objects::{self, Key};
use crate::recorder::{record_in_order, record_run};
use crate::shadow::{self, CELLS, Granule};
use crate::sites::{Extent, Site};
use crate::{Action, threads};
use alloc::collections::BTreeMap;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use memtether_abi::races::{EPOCH, GRANULE, covering};
use memtether_checker::reporter;
use memtether_sys::mutex::Mutex;

/// A freed block is recorded as written this far. Beyond, it is only checked where it has been used.
const RECORDED_OF_FREED: usize = 4096;
/// A thread takes a filter over from another reader once in this many tries, so that they do not fight over its line.
const TRIES_FOR_A_FILTER: usize = 64;

/// An access that is being checked.
pub struct Probe {
    pub bytes: Range<usize>,
    pub kind: u64,
    pub extent: Extent,
    /// Once some granule has needed it.
    site: Option<Site>,
    /// An earlier access that it races with, and the first address that it reaches in a race.
    pub race: Option<(Cell, usize)>,
}

impl Probe {
    #[inline]
    pub fn new(address: usize, size: usize, kind: u64, extent: Extent) -> Self {
        Self { bytes: address..address.saturating_add(size), kind, extent, site: None, race: None }
    }
}

impl Action<'_> {
    /// A plain read or write, by an instruction whose accesses all have this size.
    #[inline]
    pub fn operand(&mut self, address: usize, size: usize, writes: bool) {
        self.check_plain(address, size, writes, Extent::Fixed);
    }

    /// Any other plain read or write.
    #[inline(never)]
    pub fn access(&mut self, address: usize, size: usize, writes: bool) {
        self.check_plain(address, size, writes, Extent::Varying);
    }

    #[inline(always)]
    fn check_plain(&mut self, address: usize, size: usize, writes: bool, extent: Extent) {
        if self.thread.key() == 0 {
            return;
        }
        self.thread.settle();
        if self.thread.infers_atomics && size <= GRANULE && self.access_as_atomic(address, size, writes) {
            return;
        }
        let mut probe = Probe::new(address, size, Cell::plain(writes), extent);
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
        let mut probe = Probe::new(block.start, block.len(), Cell::KIND, Extent::Freed);
        // The rest of its last granule is no other block's, and whole granules are quicker.
        let recorded = block.end.next_multiple_of(GRANULE).min(block.start + RECORDED_OF_FREED);
        self.probe_range(block.start..recorded, &mut probe);
        if block.len() > 16 * RECORDED_OF_FREED {
            shadow::used_parts(recorded..block.end, |part| self.probe_used(part, &mut probe));
        } else if recorded < block.end {
            self.probe_used(recorded..block.end, &mut probe);
        }
        if probe.race.is_some() {
            self.report_race(&probe);
        }
    }

    /// Checks and records an access. The thread's key must not be zero.
    #[inline(always)]
    pub(crate) fn probe(&mut self, probe: &mut Probe) {
        let start = probe.bytes.start;
        let Some(bytes) = bytes_in_one_granule(start, probe.bytes.len()) else {
            return self.probe_range(probe.bytes.clone(), probe);
        };
        if let Some(granule) = Granule::at(start) {
            self.probe_granule(granule, start & !(GRANULE - 1), bytes, probe);
        }
    }

    #[inline(never)]
    fn probe_range(&mut self, range: Range<usize>, probe: &mut Probe) {
        if range.len() >= shadow::HUGE_PAGE {
            shadow::expect_dense_use(range.clone());
        }
        for part in shadow::by_chunk(range) {
            let Some(mut granule) = Granule::at(part.start) else { continue };
            let (mut at, mut bytes) = (part.start & !(GRANULE - 1), u8::MAX << (part.start % GRANULE));
            while at < part.end {
                if bytes == u8::MAX && part.end - at >= GRANULE {
                    let done = self.record_whole_granules(granule, (part.end - at) / GRANULE, probe);
                    (granule, at) = (granule.after(done), at + done * GRANULE);
                    if at == part.end {
                        break;
                    }
                }
                self.probe_granule(granule, at, bytes & (u8::MAX >> (at + GRANULE).saturating_sub(part.end)), probe);
                (granule, at, bytes) = (granule.after(1), at + GRANULE, u8::MAX);
            }
        }
    }

    /// Leaves out the granules that remember nothing. The range must start at one.
    #[inline(never)]
    fn probe_used(&mut self, range: Range<usize>, probe: &mut Probe) {
        let is_used = |at: usize| Granule::existing(at).is_some_and(|granule| granule.filter().load(Relaxed) != 0);
        let mut starts = range.clone().step_by(GRANULE);
        while let Some(start) = starts.find(|&at| is_used(at)) {
            self.probe_range(start..starts.find(|&at| !is_used(at)).unwrap_or(range.end), probe);
        }
    }

    /// As `probe_granule` for each, as far as they take the short way. Gives how many it has done.
    #[inline(always)]
    fn record_whole_granules(&mut self, first: Granule, most: usize, probe: &mut Probe) -> usize {
        let (recorder, infers_atomics) = (self.thread.recorder, self.thread.infers_atomics);
        let (new, is_free) = (Cell::new(recorder.key, probe.kind, u8::MAX), probe.extent == Extent::Freed);
        let filter = |index| Filter(first.after(index).filter().load(Acquire));
        let covered = (0..most).take_while(|&index| !is_free && filter(index).covers(new)).count();
        if covered == most || probe.kind & Cell::PLAIN == 0 || !recorder.has_ordered(filter(covered)) {
            return covered;
        }
        let (rest, count, site) = (first.after(covered), most - covered, self.site_of(probe));
        let recorded = match new.writes() {
            true => record_run::<true>(recorder, rest, count, site, is_free, infers_atomics),
            false => record_run::<false>(recorder, rest, count, site, is_free, infers_atomics),
        };
        covered + recorded
    }

    #[inline(always)]
    fn probe_granule(&mut self, granule: Granule, at: usize, bytes: u8, probe: &mut Probe) {
        let (recorder, filter) = (self.thread.recorder, Filter(granule.filter().load(Acquire)));
        let new = Cell::new(recorder.key, probe.kind, bytes);
        if filter.covers(new) && probe.extent != Extent::Freed {
            return;
        }
        if probe.kind & Cell::PLAIN != 0 && recorder.has_ordered(filter) {
            record_in_order(granule, filter, new.at(self.site_of(probe)), self.thread.infers_atomics);
        } else {
            self.touch(granule, filter, new, at, probe);
        }
    }

    /// Holds an access against each cell, and records it.
    #[inline(never)]
    fn touch(&mut self, granule: Granule, mut filter: Filter, new: Cell, at: usize, probe: &mut Probe) {
        let (mut known, mut is_ordered, mut rival) = (0, true, None::<Cell>);
        let mut cells = [Cell(0); CELLS];
        for index in filter.used() {
            let mut old = Cell(granule.cell(index).load(Relaxed));
            let is_same_epoch = old.agrees(new, EPOCH);
            if is_same_epoch && old.outranks(new) && probe.extent != Extent::Freed {
                known |= old.bytes();
            } else if !is_same_epoch && !self.thread.clock.has_seen(old.epoch()) {
                is_ordered = false;
                if old.conflicts_with(new) && rival.is_none_or(|rival| old.writes() && !rival.writes()) {
                    rival = Some(old);
                }
            } else if old.left_by(new).bytes() != old.bytes() {
                old = old.left_by(new);
                granule.cell(index).store(old.0, Relaxed);
            }
            (cells[index % CELLS], filter) = (old, filter.using(index, old.bytes() != 0));
        }
        if let Some(rival) = rival {
            probe.race.get_or_insert((rival, at + (rival.bytes() & new.bytes()).trailing_zeros() as usize));
        }
        if new.bytes() & !known != 0 {
            let (index, cell) = new.at(self.site_of(probe)).place_among(&cells, || self.victim(&cells));
            granule.cell(index).store(cell.0, Relaxed);
            filter = filter.using(index, true);
        } else if !filter.is_of_epoch(new) && !self.next_turn().is_multiple_of(TRIES_FOR_A_FILTER) {
            return;
        }
        // An atomic access covers nothing, and so may leave the filter with another thread's epoch.
        filter = if probe.kind & Cell::PLAIN == 0 {
            filter.ordered(false)
        } else {
            filter.covering(new).ordered(is_ordered)
        };
        granule.set_filter(filter.0, self.thread.infers_atomics);
    }

    #[inline(always)]
    fn site_of(&mut self, probe: &mut Probe) -> Site {
        match probe.site {
            Some(site) => site,
            None => *probe.site.insert(self.site(probe.bytes.len(), probe.extent)),
        }
    }

    fn next_turn(&mut self) -> usize {
        self.thread.turn += 1;
        self.thread.turn
    }

    /// The cell that is least likely to be needed: a read rather than a write, and one that has been ordered.
    #[inline(never)]
    fn victim(&mut self, cells: &[Cell; CELLS]) -> usize {
        let first = self.next_turn();
        let worth = |&index: &usize| (cells[index].writes(), !self.thread.clock.has_seen(cells[index].epoch()));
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
    for index in Filter(granule.filter().fetch_and(!covering(bit, true), Acquire)).used() {
        let cell = Cell(granule.cell(index).load(Relaxed));
        if cell.bytes() & bit != 0 {
            threads::ask_to_acquire(cell.epoch().slot, address);
            if cell.writes() {
                released(cell.epoch());
            }
        }
    }
}
