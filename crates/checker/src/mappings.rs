//! Keeps the block database in step with the program's `mmap`, `munmap`, `shmat` and their kin.

use crate::descriptor::Descriptor;
use crate::ranges::{self, Entry, Ranges};
use crate::space;
use crate::stacks::StackId;
use alloc::vec::Vec;
use core::ops::Range;
use memtether_finding::Segment;
use memtether_sys::PAGE;

/// A new mapping.
pub struct Mapped {
    pub segment: Segment,
    /// What the program may touch.
    pub bytes: Range<usize>,
    /// Whether the engine mapped one more page after it, so that no other mapping can touch it.
    pub has_gap: bool,
    /// The program chose the address, and so may mean it to continue a neighbour.
    pub was_placed: bool,
    pub stack: StackId,
}

fn is_mapping(entry: &Entry) -> bool {
    matches!(entry.segment, Segment::Mapping | Segment::SharedMemory)
}

fn bytes_of(entry: &Entry) -> Range<usize> {
    let descriptor = Descriptor::of(entry.first);
    descriptor.start.get()..descriptor.end.get()
}

fn pages(bytes: &Range<usize>) -> Range<usize> {
    bytes.start..bytes.end.next_multiple_of(PAGE)
}

fn add(ranges: &mut Ranges, segment: Segment, range: Range<usize>, bytes: Range<usize>, history: usize) {
    if let Some(descriptor) = ranges.add_block(segment, range, bytes) {
        descriptor.history.set(history);
    }
}

pub fn mapped(new: Mapped) {
    crate::pools::forget(new.bytes.clone());
    let mut ranges = ranges::open();
    let mut bytes = new.bytes;
    let mut range = pages(&bytes);
    range.end += usize::from(new.has_gap) * PAGE;
    if new.was_placed {
        // Mapping over a part of a block, as when committing a reservation, leaves it the same block.
        let encloses = |entry: &Entry| !is_mapping(entry) || bytes.end <= bytes_of(entry).end;
        if space::range().contains(&bytes.start) || ranges.at(bytes.start).is_some_and(encloses) {
            return;
        }
        let touching =
            ranges.overlapping(range.start.saturating_sub(1)..range.end + 1).filter(|entry| is_mapping(entry));
        for entry in touching.filter(|entry| pages(&bytes_of(entry)).end >= range.start).cloned().collect::<Vec<_>>() {
            bytes = bytes.start.min(entry.range.start)..bytes.end.max(bytes_of(&entry).end);
            range = bytes.start..range.end.max(entry.range.end);
        }
    }
    add(&mut ranges, new.segment, range, bytes, new.stack.0 as usize);
}

/// Call before the pages go. If that leaves a gap page with no block, it is returned, and must be unmapped too.
pub fn unmapping(gone: Range<usize>) -> Vec<Range<usize>> {
    let gone = pages(&gone);
    let mut ranges = ranges::open();
    let mut gaps = Vec::new();
    for entry in ranges.overlapping(gone.clone()).filter(|entry| is_mapping(entry)).cloned().collect::<Vec<_>>() {
        let (bytes, history) = (bytes_of(&entry), Descriptor::of(entry.first).history.get());
        ranges.remove(entry.range.clone());
        if bytes.start < gone.start {
            add(&mut ranges, entry.segment, bytes.start..gone.start, bytes.start..bytes.end.min(gone.start), history);
        }
        if gone.end < bytes.end {
            add(&mut ranges, entry.segment, gone.end..entry.range.end, gone.end..bytes.end, history);
        } else if gone.end < entry.range.end {
            gaps.push(gone.end..entry.range.end);
        }
    }
    gaps
}

/// The mapping that has this address: its segment, and what the program may touch.
pub fn at(address: usize) -> Option<(Segment, Range<usize>)> {
    ranges::open().at(address).filter(|entry| is_mapping(entry)).map(|entry| (entry.segment, bytes_of(entry)))
}
