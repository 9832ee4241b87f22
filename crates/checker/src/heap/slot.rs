//! What a heap slot's descriptor says.
//!
//! | state | end | history |
//! | --- | --- | --- |
//! | never used | 0 | 0 |
//! | live | one past the block | allocation stack, flags |
//! | freed | the size, with `ZEROED` | allocation stack, release stack |

use crate::allocation::Family;
use crate::descriptor::Descriptor;
use crate::space::REGION;
use crate::stacks::StackId;
use core::ops::Range;

const ZEROED: usize = REGION << 1;

/// What is noted of a live block.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Flags(pub u32);

impl Flags {
    const FAMILY: u32 = 0b11;
    /// The program has said that it is no leak.
    pub const IGNORED: Self = Self(1 << 2);
    /// The program has changed the protection of some of its pages.
    pub const GUARDED: Self = Self(1 << 3);
    /// An earlier leak check has reported it.
    pub const REPORTED: Self = Self(1 << 4);
    const MOVES_SHIFT: u32 = 5;
    pub const MOST_MOVES: u32 = 7;
    /// The bits from here up to the next flag are the engine's.
    pub const ENGINE_SHIFT: u32 = 8;
    /// The program has annotated some of it as a pool's.
    pub const POOL: Self = Self(1 << 23);
    const HANDLE_SHIFT: u32 = 24;

    pub const fn new(family: Family) -> Self {
        Self(family as u32)
    }

    /// An open handle is of no family.
    pub const fn is_of(self, family: Family) -> bool {
        self.0 & (Self::FAMILY | u32::MAX << Self::HANDLE_SHIFT) == family as u32
    }

    /// The kind of handle that it is open as, or zero.
    pub(crate) const fn handle(self) -> u8 {
        (self.0 >> Self::HANDLE_SHIFT) as u8
    }

    pub const fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    /// How many times in a row `realloc` has moved it although it would have fitted.
    pub const fn needless_moves(self) -> u32 {
        self.0 >> Self::MOVES_SHIFT & Self::MOST_MOVES
    }

    pub const fn with_needless_moves(self, moves: u32) -> Self {
        Self(self.0 | moves << Self::MOVES_SHIFT)
    }
}

#[derive(Clone, Copy)]
pub struct Slot(pub(super) &'static Descriptor);

impl Slot {
    /// The descriptor must be a heap slot's.
    #[inline]
    pub fn of(descriptor: &'static Descriptor) -> Self {
        Self(descriptor)
    }

    #[inline]
    pub fn descriptor(self) -> &'static Descriptor {
        self.0
    }

    #[inline]
    pub fn start(self) -> usize {
        self.0.start.get()
    }

    #[inline]
    pub fn is_live(self) -> bool {
        self.0.end.get() >= ZEROED << 1
    }

    /// Blocks are often freed in the order of their allocation, or in the reverse.
    #[inline(always)]
    pub(crate) fn prefetch_neighbours(self) {
        const DISTANCE: usize = 4 * size_of::<Descriptor>();
        let own = core::ptr::from_ref(self.0) as usize;
        [own - DISTANCE, own + DISTANCE].into_iter().for_each(memtether_sys::program::prefetch);
    }

    pub fn was_ever_used(self) -> bool {
        self.is_live() || self.0.history.get() != 0
    }

    #[inline]
    pub fn size(self) -> usize {
        // A region is aligned to its size, so this also drops a freed block's bits.
        (self.0.end.get() - if self.is_live() { self.start() } else { 0 }) % REGION
    }

    #[inline]
    pub fn bytes(self) -> Range<usize> {
        self.start()..self.start() + self.size()
    }

    pub fn allocated(self) -> StackId {
        StackId(self.0.history.get() as u32)
    }

    /// Of a live block.
    #[inline]
    pub fn flags(self) -> Flags {
        Flags((self.0.history.get() >> 32) as u32)
    }

    pub fn add_flag(self, flag: Flags) {
        if self.is_live() {
            self.0.history.set(self.0.history.get() | (flag.0 as usize) << 32);
        }
    }

    /// Of a live block.
    pub(crate) fn set_handle(self, kind: u8) {
        let change = usize::from(self.flags().handle() ^ kind) << (32 + Flags::HANDLE_SHIFT);
        self.0.history.set(self.0.history.get() ^ change);
    }

    /// Of a freed block.
    pub fn freed(self) -> StackId {
        StackId(self.flags().0)
    }

    /// Of a slot with no live block.
    #[inline]
    pub fn holds_only_zeros(self) -> bool {
        self.0.end.get() & ZEROED != 0 || self.0.history.get() == 0
    }

    #[inline]
    pub(crate) fn begin(self, size: usize, stack: StackId, flags: Flags) {
        self.0.history.set(stack.0 as usize | (flags.0 as usize) << 32);
        self.0.detail.set(0);
        self.resize(size);
    }

    #[inline]
    pub(crate) fn resize(self, size: usize) {
        self.0.end.set(self.start() + size);
    }

    #[inline]
    pub(crate) fn end(self, stack: StackId) {
        self.0.end.set(self.size());
        self.0.history.set(self.allocated().0 as usize | (stack.0 as usize) << 32);
    }

    pub(crate) fn note_zeroed(self) {
        self.0.end.set(self.0.end.get() | ZEROED);
    }
}
