//! Where unwritten bytes came from: the block that they are in, unless a copy has brought them from another.

use crate::shadow;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memtether_abi::{Id, Origin, layout::GRANULE};
use memtether_checker::block::read_record;
use memtether_checker::{descriptor::Descriptor, heap, stacks::StackId};
use memtether_finding::{Segment, raw};

const ENTRIES: usize = 1 << 14;
const LARGEST_SIZE: usize = (1 << 30) - 1;

/// Each entry is a granule mixed with the origin of its block, and the origin that was copied there.
static COPIED: [[AtomicUsize; 2]; ENTRIES] = [const { [const { AtomicUsize::new(0) }; 2] }; ENTRIES];

/// Of the block itself. It stays good after the block's end.
pub fn of_block(address: usize) -> Origin {
    if let Some(slot) = heap::slot_at(address) {
        return Origin(Origin::HEAP | slot.size().min(LARGEST_SIZE) << 32 | slot.allocated().0 as usize);
    }
    let record = Some(shadow::block_at(address))
        .filter(|&id| id >= Id::FIRST_OTHER)
        .map_or(0, |id| Descriptor::of(id).detail.get());
    Origin(if record == 0 { 0 } else { Origin::VARIABLE | record })
}

fn entry(address: usize, holder: Origin) -> (&'static [AtomicUsize; 2], usize) {
    (&COPIED[address / GRANULE % ENTRIES], (address / GRANULE) ^ holder.0.rotate_left(17))
}

/// `holder` is what [`of_block`] gives.
pub fn at(address: usize, holder: Origin) -> Origin {
    let ([key, origin], wanted) = entry(address, holder);
    if key.load(Relaxed) == wanted { Origin(origin.load(Relaxed)) } else { holder }
}

pub fn note(address: usize, holder: Origin, new: Origin) {
    if new != Origin::default() && at(address, holder) != new {
        let ([key, origin], wanted) = entry(address, holder);
        origin.store(new.0, Relaxed);
        key.store(wanted, Relaxed);
    }
}

/// Turns an origin that is only an address into one that lasts.
pub fn resolve(origin: Origin) -> Origin {
    let address = origin.0 ^ Origin::DISGUISE;
    if origin.0 >= Origin::HEAP || origin.0 == 0 { origin } else { at(address, of_block(address)) }
}

pub fn describe(origin: Origin) -> Option<raw::Block> {
    let (allocator, allocated) = (Default::default(), Vec::new());
    let empty =
        raw::Block { segment: Segment::Heap, start: 0, size: 0, variable: None, allocator, allocated, end: None };
    match resolve(origin).0 {
        0 => None,
        bits @ Origin::VARIABLE.. => {
            let record = read_record(bits - Origin::VARIABLE)?;
            Some(raw::Block { segment: record.segment?, size: record.size, variable: Some(record.variable), ..empty })
        }
        bits => {
            let (stack, size) = (StackId(bits as u32), (bits >> 32 & LARGEST_SIZE) as u64);
            Some(raw::Block { size, allocator: stack.function().into(), allocated: stack.frames(), ..empty })
        }
    }
}
