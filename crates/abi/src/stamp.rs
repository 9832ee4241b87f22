//! Where a pointer to a heap block was last dropped. Of a leaked block, that is the place to fix.

use crate::layout::ADDRESS_BITS;
use memtether_finding::raw::Dropped;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    pub how: Dropped,
    /// A return address. If the holder was freed, the id of that stack instead.
    pub place: usize,
}

impl Stamp {
    /// The byte of the packed word that says how.
    pub const HOW_AT: usize = 6;
    const WAYS: [Dropped; 5] = [
        Dropped::Overwritten,
        Dropped::OutOfScope,
        Dropped::HolderFreed,
        Dropped::HolderCleared,
        Dropped::ResultIgnored,
    ];

    /// As the last word of a descriptor holds it.
    pub const fn pack(self) -> usize {
        (self.how as usize) << (8 * Self::HOW_AT) | self.place
    }

    pub fn unpack(word: usize) -> Option<Self> {
        let how = *Self::WAYS.get(word >> (8 * Self::HOW_AT)).filter(|_| word != 0)?;
        Some(Self { how, place: word % (1 << ADDRESS_BITS) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_survives_packing() {
        for stamp in Stamp::WAYS.map(|how| Stamp { how, place: (1 << ADDRESS_BITS) - 1 }) {
            assert_eq!(Stamp::unpack(stamp.pack()), Some(stamp));
        }
        assert_eq!(Stamp::unpack(0), None);
    }
}
