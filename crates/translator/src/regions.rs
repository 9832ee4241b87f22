//! What the program has mapped, as far as it decides where code may run and whether that code can change unseen.

use crate::layout::NEAR_CODE;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Range;
use memtether_sys::linux::{PROT_EXEC, PROT_WRITE};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    File,
    Anonymous,
    /// Another mapping, perhaps another process's, may write to it.
    Shared,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub protection: u32,
    pub backing: Backing,
}

impl Region {
    pub fn is_executable(self) -> bool {
        self.protection & PROT_EXEC != 0
    }

    /// Whether its bytes can change without a system call.
    pub fn is_volatile(self) -> bool {
        self.protection & PROT_WRITE != 0 || self.backing == Backing::Shared
    }
}

/// Each region by its start, with its end.
pub struct Regions(BTreeMap<usize, (usize, Region)>);

impl Regions {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn at(&self, address: usize) -> Option<(Range<usize>, Region)> {
        let (&start, &(end, region)) = self.0.range(..=address).next_back()?;
        (address < end).then_some((start..end, region))
    }

    fn split(&mut self, address: usize) {
        if let Some((range, region)) = self.at(address).filter(|(range, _)| range.start < address) {
            self.0.insert(range.start, (address, region));
            self.0.insert(address, (range.end, region));
        }
    }

    /// Removes the parts of regions that lie in `range`, and returns them.
    pub fn remove(&mut self, range: Range<usize>) -> Vec<(Range<usize>, Region)> {
        self.split(range.start);
        self.split(range.end);
        self.0.extract_if(range, |_, _| true).map(|(start, (end, region))| (start..end, region)).collect()
    }

    /// The range must be free. It is joined to neighbours that are like it.
    pub fn insert(&mut self, mut range: Range<usize>, region: Region) {
        for neighbour in [range.start.wrapping_sub(1), range.end] {
            if let Some((other, _)) = self.at(neighbour).filter(|&(_, other)| other == region) {
                self.0.remove(&other.start);
                range = range.start.min(other.start)..range.end.max(other.end);
            }
        }
        self.0.insert(range.start, (range.end, region));
    }

    /// A free place where code is cheapest to translate, or zero.
    pub fn near_place(&self, length: usize) -> usize {
        const ALIGNMENT: usize = 64 << 10;
        let mut place = self.at(NEAR_CODE.start).map_or(NEAR_CODE.start, |(range, _)| range.end);
        for (&start, &(end, _)) in self.0.range(NEAR_CODE) {
            if start.saturating_sub(place.next_multiple_of(ALIGNMENT)) >= length {
                break;
            }
            place = end;
        }
        place = place.next_multiple_of(ALIGNMENT);
        if NEAR_CODE.end.saturating_sub(place) >= length { place } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CODE: Region = Region { protection: PROT_EXEC, backing: Backing::File };

    #[test]
    fn a_hole_splits_a_region_and_filling_it_joins_them() {
        let mut regions = Regions::new();
        regions.insert(0x1000..0x9000, CODE);
        assert_eq!(regions.remove(0x3000..0x4000), [(0x3000..0x4000, CODE)]);
        assert_eq!((regions.at(0x2fff), regions.at(0x3000)), (Some((0x1000..0x3000, CODE)), None));
        regions.insert(0x3000..0x4000, CODE);
        assert_eq!(regions.at(0x8000), Some((0x1000..0x9000, CODE)));
    }

    #[test]
    fn a_near_place_is_the_first_that_fits() {
        let (mut regions, start) = (Regions::new(), NEAR_CODE.start);
        regions.insert(start..start + 0x1000, CODE);
        regions.insert(start + 0x20000..start + 0x21000, CODE);
        assert_eq!([0x10000, 0x11000].map(|length| regions.near_place(length) - start), [0x10000, 0x30000]);
        assert_eq!(regions.near_place(NEAR_CODE.len()), 0);
    }
}
