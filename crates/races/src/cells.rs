//! The words that a granule's shadow is made of.

use crate::clock::Epoch;
use crate::shadow::CELLS;
use crate::sites::{self, Site};
use core::hint::select_unpredictable;
use memtether_abi::races::{EPOCH, GRANULE, covering};

/// One access to some bytes of a granule: its epoch, site, kind and bytes. With no bytes, it is vacant.
#[derive(Clone, Copy)]
pub struct Cell(pub u64);

impl Cell {
    pub const BYTES: u64 = 0xff;
    pub const WRITES: u64 = 1 << 8;
    /// It is not atomic. Each of the two bits makes an access race with more.
    pub const PLAIN: u64 = 1 << 9;
    pub const KIND: u64 = Self::WRITES | Self::PLAIN;
    const SITE_SHIFT: u32 = 10;

    #[inline]
    pub fn new(key: u64, kind: u64, bytes: u8) -> Self {
        Self(key & EPOCH | kind | u64::from(bytes))
    }

    #[inline]
    pub fn plain(writes: bool) -> u64 {
        Self::PLAIN | if writes { Self::WRITES } else { 0 }
    }

    /// It must have none yet.
    #[inline]
    pub fn at(self, site: Site) -> Self {
        Self(self.0 | u64::from(site.0) << Self::SITE_SHIFT)
    }

    /// What must still be remembered of it after a later access.
    #[inline]
    pub fn left_by(self, later: Self) -> Self {
        Self(self.0 & !select_unpredictable(later.outranks(self), later.0 & Self::BYTES, 0))
    }

    #[inline]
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
    pub fn bytes(self) -> u8 {
        self.0 as u8
    }

    #[inline]
    pub fn writes(self) -> bool {
        self.0 & Self::WRITES != 0
    }

    #[inline]
    pub fn conflicts_with(self, other: Self) -> bool {
        self.bytes() & other.bytes() != 0 && (self.0 | other.0) & Self::KIND == Self::KIND
    }

    /// Whether all that races with the other kind of access races with this kind too.
    #[inline]
    pub fn outranks(self, other: Self) -> bool {
        other.0 & !self.0 & Self::KIND == 0
    }

    /// Whether the other need not be remembered, given that it came before.
    #[inline]
    pub fn supersedes(self, other: Self) -> bool {
        other.0 & !self.0 & (Self::KIND | Self::BYTES) == 0
    }

    #[inline]
    pub fn agrees(self, other: Self, bits: u64) -> bool {
        (self.0 ^ other.0) & bits == 0
    }

    /// The cells in the order that it takes them. Reads start elsewhere than writes, and so leave the last write alone.
    #[inline]
    pub fn homes(self) -> [usize; CELLS] {
        [0, 2, 3, 1].map(|index| index ^ usize::from(!self.writes()))
    }

    /// The cell that it is to take, and what that is then to hold. Which cells suit is not predictable, so all are tested.
    #[inline(always)]
    pub fn place_among(self, cells: &[Self; CELLS], victim: impl FnOnce() -> usize) -> (usize, Self) {
        let homes = self.homes();
        let those =
            |test: &dyn Fn(usize) -> bool| (0..CELLS).fold(0, |bits, it| bits | u32::from(test(homes[it])) << it);
        let vacant = those(&|index| cells[index].bytes() == 0);
        let mut shared = those(&|index| cells[index].agrees(self, !Self::BYTES));
        let mut free = vacant;
        if shared | free == 0 {
            free = those(&|index| is_superseded(cells, index));
            // With no room left, neighbouring bytes share the site of the first of them.
            shared = if free == 0 { those(&|index| cells[index].agrees(self, EPOCH | Self::KIND)) } else { 0 };
            if shared | free == 0 {
                return (victim(), self);
            }
        }
        let index = homes[(shared | free << CELLS).trailing_zeros() as usize % CELLS];
        (index, Self(select_unpredictable(shared != 0, cells[index].0 | self.0 & Self::BYTES, self.0)))
    }
}

/// Whether a cell's own thread has used all its bytes again since. The short way leaves such cells behind.
#[inline(always)]
fn is_superseded(cells: &[Cell; CELLS], index: usize) -> bool {
    let old = cells[index];
    let left = (1..CELLS).map(|step| cells[index ^ step]).fold(old.bytes(), |left, new| {
        let follows = (new.epoch().slot == old.epoch().slot) & (new.0 | !EPOCH >= old.0);
        left & !select_unpredictable(follows & new.outranks(old), new.bytes(), 0)
    });
    left == 0
}

const _: () = assert!(Cell::SITE_SHIFT + sites::CAPACITY.ilog2() == EPOCH.trailing_zeros());

/// Which bytes of a granule some bytes of memory are. `None` if there are none, or they reach into the next.
#[inline]
pub fn bytes_in_one_granule(address: usize, size: usize) -> Option<u8> {
    match size {
        GRANULE => address.is_multiple_of(GRANULE).then_some(u8::MAX),
        1..GRANULE => u8::try_from(((1u32 << size) - 1) << (address % GRANULE)).ok(),
        _ => None,
    }
}

/// Besides what inline checks look at, a filter says which of its granule's cells are in use.
#[derive(Clone, Copy)]
pub struct Filter(pub u64);

impl Filter {
    const USED_SHIFT: u32 = 17;
    const USED: u64 = ((1 << CELLS) - 1) << Self::USED_SHIFT;
    /// The access in every cell came before the filter's epoch, so none can race with what its thread does later.
    const ORDERED: u64 = 1 << 16 << (1 + CELLS);

    #[inline]
    pub fn covers(self, access: Cell) -> bool {
        (self.0 ^ (access.0 | 0xffff)) & (EPOCH | covering(access.bytes(), access.writes())) == 0
    }

    #[inline]
    pub fn is_of_epoch(self, access: Cell) -> bool {
        (self.0 ^ access.0) & EPOCH == 0
    }

    /// Whether every cell came before one of the epochs from `first` to that of the key, which must be of one slot.
    #[inline]
    pub fn is_ordered_by(self, first: u64, key: u64) -> bool {
        self.0 == 0 || self.0 & Self::ORDERED != 0 && (first..=key | !EPOCH).contains(&self.0)
    }

    #[inline]
    pub fn uses(self, index: usize) -> bool {
        self.0 >> Self::USED_SHIFT >> index & 1 != 0
    }

    #[inline]
    pub fn used(self) -> impl Iterator<Item = usize> + Clone {
        let without_first = |&bits: &u64| Some(bits & bits.wrapping_sub(1));
        let rests = core::iter::successors(Some((self.0 & Self::USED) >> Self::USED_SHIFT), without_first);
        rests.take_while(|&bits| bits != 0).map(|bits| bits.trailing_zeros() as usize)
    }

    #[inline]
    pub fn using(self, index: usize, is_used: bool) -> Self {
        Self(self.0 & !(1 << Self::USED_SHIFT << index) | u64::from(is_used) << Self::USED_SHIFT << index)
    }

    #[inline]
    pub fn ordered(self, is_ordered: bool) -> Self {
        Self(self.0 & !Self::ORDERED | if is_ordered { Self::ORDERED } else { 0 })
    }

    /// After a plain access.
    #[inline]
    pub fn covering(self, access: Cell) -> Self {
        let kept = select_unpredictable(self.is_of_epoch(access), self.0, self.0 & Self::USED);
        Self(kept | access.0 & EPOCH | covering(access.bytes(), access.writes()))
    }
}
