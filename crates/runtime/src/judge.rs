//! Decides whether an access that has failed its compiled comparison is really wrong.
//!
//! The comparison also fails when the id is missing, or belongs to a block that the pointer only seemed to come from.

use crate::strays::{self, Place};
use crate::{shadow, thread, uninit};
use memtether_abi::{Bytes, Id};
use memtether_checker::block::{BadAccess, Block, read_record};
use memtether_checker::descriptor::Descriptor;
use memtether_checker::stacks::Caller;
use memtether_checker::{pools, reporter};
use memtether_finding::raw::{Access, Array, Event, RawFinding, Use};
use memtether_finding::{Kind, Segment};
use memtether_native::faults;
use memtether_sys::program;

/// A pointer as compiled code knows it.
#[derive(Clone, Copy)]
pub struct Pointer {
    pub address: usize,
    /// The pointer that it was derived from, or zero if that is not known.
    pub base: usize,
    pub owner: Id,
}

impl Pointer {
    /// `owner` may be a raw entry of the shadow, or a marked id.
    #[inline]
    pub fn new(address: usize, base: usize, owner: Id) -> Self {
        let owner = Id(owner.0 & !Id::STRAY_MARK);
        let is_usable = owner >= Id::NOWHERE && !shadow::RANGE.contains(&base);
        let owner =
            if is_usable { owner } else { strays::resolve(if base == 0 { address } else { base }, Place::NONE) };
        Self { address, base, owner }
    }

    /// The block that lets it reach `size` bytes, or else the block to blame.
    #[inline]
    pub fn block(self, size: usize) -> Result<&'static Descriptor, Option<Block>> {
        let owner = Descriptor::of(self.owner);
        if owner.admits(self.address, size) { Ok(owner) } else { self.other_block(size) }
    }

    #[cold]
    fn other_block(self, size: usize) -> Result<&'static Descriptor, Option<Block>> {
        let (seeming, real) = thread::with(|state| state.last_excuse.get());
        if seeming == self.owner && Descriptor::of(real).admits(self.address, size) {
            return Ok(Descriptor::of(real));
        }
        let landing = shadow::block_at(self.address);
        let lands = Descriptor::of(landing).admits(self.address, size);
        let owner = (self.owner > Id::NO_SLOT).then(|| Block::of(self.owner)).flatten().filter(Block::was_ever_used);
        match owner {
            None if lands => Ok(Descriptor::of(landing)),
            None => Err(Block::at(self.address).filter(Block::was_ever_used)),
            Some(owner) if lands && self.is_excused(&owner, landing) => Ok(Descriptor::of(landing)),
            owner => Err(owner),
        }
    }

    /// Whether the pointer may belong to the block that it lands in after all.
    fn is_excused(self, owner: &Block, landing: Id) -> bool {
        let bytes = owner.bytes();
        let has_plain_base = self.base != 0 && !strays::is_recorded(self.base);
        // Code that was not rebuilt made a stray, or the block's id has been used again.
        let base_is_elsewhere = has_plain_base && !(bytes.start..=bytes.end).contains(&self.base);
        // After `realloc`, programs move their pointers by the distance between the two blocks.
        let was_rebased = owner.segment == Segment::Heap && !owner.is_live() && landing != Id::UNKNOWN;
        // One past the end of a mapping is the start of the next.
        let ends_neighbour = matches!(owner.segment, Segment::Mapping | Segment::SharedMemory)
            && [0, bytes.start].contains(&self.base)
            && self.address < bytes.start
            && shadow::block_at(bytes.start - 1) == landing
            && Descriptor::of(landing).end.get() > bytes.start - memtether_sys::PAGE
            && program::is_readable(bytes.start - 1);
        let took_strays_place = strays::was_uncontested(self.base) && shadow::block_at(self.base) == landing;
        if base_is_elsewhere || was_rebased || took_strays_place {
            return true;
        }
        let lasts = ends_neighbour || strays::may_belong_to(landing, owner.extent.clone());
        if lasts {
            thread::with(|state| state.last_excuse.set((self.owner, landing)));
        }
        lasts
    }

    #[inline]
    fn avoids_poison(self, size: usize) -> Result<(), Option<Block>> {
        pools::first_poisoned(pools::span(self.address, size)).map_or(Ok(()), |first| Err(Block::at(first)))
    }

    #[inline]
    pub fn check(self, bytes: Bytes, caller: Caller) {
        if bytes.size > 0
            && let Err(owner) = self.block(bytes.size as usize).and_then(|_| self.avoids_poison(bytes.size as usize))
        {
            let bad =
                BadAccess { owner, address: self.address, size: bytes.size as usize, access: access(bytes.writes) };
            if uninit::is_near_pattern(self.address) {
                let origin = thread::with(|state| state.unwritten_pointer.take());
                return faults::foresee(&bad, |_| uninit::entries::report(Use::Address, origin, caller));
            }
            report(bad, caller, |_| {});
        }
    }

    /// It leaves its function's registers.
    #[inline]
    pub fn escape(self, to: Place) {
        let (owner, value) = (Descriptor::of(self.owner), self.address);
        if self.owner <= Id::NO_SLOT || !owner.is_live() || owner.admits(value & shadow::ADDRESS_MASK, 0) {
            strays::note_good(value, to);
        } else if !strays::note_known(value, self.owner, to) {
            // A pointer into the gap after its block still finds its way back.
            if shadow::block_at(value) == self.owner || self.other_block(0).is_ok() {
                strays::note_good(value, to);
            } else {
                strays::record(value, self.owner, to);
            }
        }
    }
}

pub fn access(writes: bool) -> Access {
    if writes { Access::Write } else { Access::Read }
}

#[cold]
pub fn report(bad: BadAccess, caller: Caller, add_detail: impl FnOnce(&mut RawFinding)) {
    faults::foresee(&bad, |thread| {
        reporter::report(thread, caller, bad.kind(), |finding| {
            bad.fill(finding);
            add_detail(finding);
        });
    });
}

/// An array that the compiler had in sight, by the address of its record.
#[derive(Clone, Copy)]
pub struct KnownArray {
    pub record: usize,
    pub size: usize,
}

impl KnownArray {
    pub fn admits(self, offset: isize, size: u64) -> bool {
        (offset as u64).checked_add(size).is_some_and(|end| end <= self.size as u64)
    }

    pub fn report(self, offset: isize, bytes: Bytes, caller: Caller, add_detail: impl FnOnce(&mut RawFinding)) {
        let fill = |finding: &mut RawFinding| {
            let record = read_record(self.record).unwrap_or_default();
            let (offset, element_size) = (offset as i64, record.variable.element_size.max(1));
            finding.event = if record.is_container {
                let container = record.variable.type_name;
                Event::Subscript {
                    container,
                    index: offset / element_size as i64,
                    length: self.size as u64 / element_size,
                }
            } else {
                let array = Array { variable: record.variable, size: self.size as u64, segment: record.segment };
                Event::Index { access: access(bytes.writes), offset, size: bytes.size, array }
            };
            add_detail(finding);
        };
        thread::with(|state| reporter::report(&state.checker, caller, Kind::OutOfBounds, fill));
    }

    /// Reports the first of a loop's accesses that leaves the array.
    pub fn check_loop(self, first: isize, step: isize, repeats: usize, bytes: Bytes, caller: Caller) {
        let room = if step < 0 {
            first as usize
        } else {
            self.size.wrapping_sub(bytes.size as usize).wrapping_sub(first as usize)
        };
        let passing = if self.admits(first, bytes.size) {
            room.checked_div(step.unsigned_abs()).map(|it| it + 1)
        } else {
            Some(0)
        };
        if let Some(passing) = passing.filter(|&passing| passing <= repeats) {
            self.report(first.wrapping_add(step * passing as isize), bytes, caller, |_| {});
        }
    }
}
