//! The short way to record an access, for memory that no other thread has used since this one did.
//!
//! Most accesses that the filter does not cover are of that kind: the memory is new, or the thread has released a lock.
//! They can race with nothing, so they need no clock, and seldom a look at any cell but the one that they take.

use crate::cells::{Cell, Filter, bytes_in_one_granule};
use crate::shadow::{self, CELLS, Granule};
use crate::sites::{self, Site};
use core::hint::select_unpredictable;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use memtether_abi::races::GRANULE;

/// All that the short way needs to know of a thread. It changes nothing of the thread's, so a signal may interrupt it.
#[derive(Clone, Copy, Default)]
pub struct Recorder {
    pub key: u64,
    /// Since when the thread has had its slot.
    pub first_epoch: u64,
    /// Stands for the locks that it holds.
    pub locks: u64,
}

impl Recorder {
    /// Does what [`crate::Action::operand`] would, or else gives false. It is for an engine that knows its atomics.
    #[inline(always)]
    pub fn try_operand(self, address: usize, size: usize, writes: bool, instruction: usize, context: u64) -> bool {
        let is_pair = size == 2 * GRANULE && address.is_multiple_of(GRANULE) && shadow::is_in_one_chunk(address, size);
        let Some(bytes) = bytes_in_one_granule(address, if is_pair { GRANULE } else { size }) else { return false };
        let Some(first) = Granule::existing(address) else { return false };
        let Some(site @ Site(1..)) = sites::by_context(instruction, context, self.locks).answer() else { return false };
        let new = Cell::new(self.key, Cell::plain(writes), bytes).at(site);
        self.try_granule(first, new) && (!is_pair || self.try_granule(first.after(1), new))
    }

    #[inline(always)]
    fn try_granule(self, granule: Granule, new: Cell) -> bool {
        let filter = Filter(granule.filter().load(Acquire));
        let is_ordered = self.has_ordered(filter);
        if is_ordered {
            record_in_order(granule, filter, new, false);
        }
        is_ordered
    }

    #[inline(always)]
    pub(crate) fn has_ordered(self, filter: Filter) -> bool {
        filter.is_ordered_by(self.first_epoch, self.key)
    }
}

/// Records a plain access that comes after all that the granule remembers.
#[inline(always)]
pub fn record_in_order(granule: Granule, filter: Filter, new: Cell, spares_objects: bool) {
    let filter = if new.writes() && new.bytes() == u8::MAX { Filter(0) } else { filter };
    let [first, second, ..] = new.homes();
    if !try_cell(granule, first, filter, new, spares_objects) && !try_cell(granule, second, filter, new, spares_objects)
    {
        record_among_all(granule, filter, new, spares_objects);
    }
}

/// Gives false if the cell must go on remembering another access.
#[inline(always)]
fn try_cell(granule: Granule, index: usize, filter: Filter, new: Cell, spares_objects: bool) -> bool {
    let mut cell = new;
    // To read a cell that is not in use could cost a page fault.
    if filter.uses(index) {
        let old = Cell(granule.cell(index).load(Relaxed));
        let is_neighbour = old.agrees(new, !Cell::BYTES);
        if !(is_neighbour | new.supersedes(old)) {
            granule.cell(index).store(old.left_by(new).0, Relaxed);
            return false;
        }
        cell.0 |= select_unpredictable(is_neighbour, old.0, 0);
    }
    granule.cell(index).store(cell.0, Relaxed);
    granule.set_filter(filter.covering(new).using(index, true).ordered(true).0, spares_objects);
    true
}

#[inline(never)]
fn record_among_all(granule: Granule, filter: Filter, new: Cell, spares_objects: bool) {
    let mut cells = [Cell(0); CELLS];
    for (index, cell) in cells.iter_mut().enumerate() {
        // A word of our own stands in for a cell that is not in use, which spares a branch.
        let unused = AtomicU64::new(0);
        let word = select_unpredictable(filter.uses(index), granule.cell(index), &unused);
        *cell = Cell(word.load(Relaxed)).left_by(new);
        word.store(cell.0, Relaxed);
    }
    let oldest = || (0..CELLS).min_by_key(|&index| (cells[index].writes(), cells[index].0)).unwrap_or(0);
    let (index, cell) = new.place_among(&cells, oldest);
    granule.cell(index).store(cell.0, Relaxed);
    granule.set_filter(filter.covering(new).using(index, true).ordered(true).0, spares_objects);
}

/// Records an access to whole granules, as far as they take the short way. Gives how many do.
#[inline(always)]
pub fn record_run<const WRITES: bool>(
    recorder: Recorder,
    first: Granule,
    most: usize,
    site: Site,
    is_free: bool,
    spares_objects: bool,
) -> usize {
    let new = Cell::new(recorder.key, Cell::plain(WRITES), u8::MAX).at(site);
    for (done, granule) in (0..most).map(|index| (index, first.after(index))) {
        let filter = Filter(granule.filter().load(Acquire));
        if is_free || !filter.covers(new) {
            if !recorder.has_ordered(filter) {
                return done;
            }
            record_in_order(granule, filter, new, spares_objects);
        }
    }
    most
}
