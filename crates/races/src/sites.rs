//! Where an access was made and which locks were held, as a number small enough for a cell of the shadow.
//!
//! A site is a place in a hash table of words that never change. A word may name other sites, which makes lists.

use crate::{Action, shadow};
use alloc::{boxed::Box, vec, vec::Vec};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memtether_checker::space;
use memtether_checker::stacks::{self, StackId};

pub const CAPACITY: usize = 1 << BITS;
const BITS: u32 = 20;
const LONGEST_SEARCH: usize = 64;
const CACHED: usize = 2048;

/// The top bits of a word.
const PLACE: u64 = 1 << 62;
const LOCK: u64 = 2 << 62;
const HOLDING: u64 = 3 << 62;
/// What stands for the size of a release. That of a long range is zero.
const FREE: usize = 0x3ff;

static USED: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Site(pub u32);

/// From here on, new sites keep one frame and no lock's name, so that the table lasts.
fn is_filling_up() -> bool {
    USED.load(Relaxed) > CAPACITY / 2
}

impl Site {
    /// Also the empty list of locks.
    pub const UNKNOWN: Self = Self(0);

    #[inline]
    fn of(word: u64) -> Self {
        let first = (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - BITS)) as usize;
        for index in (first..first + LONGEST_SEARCH).map(|index| (index % CAPACITY).max(1)) {
            let entry = &shadow::spare_words::<CAPACITY>()[index];
            if entry.load(Relaxed) == 0 && entry.compare_exchange(0, word, Relaxed, Relaxed).is_ok() {
                USED.fetch_add(1, Relaxed);
            }
            if entry.load(Relaxed) == word {
                return Self(index as u32);
            }
        }
        Self::UNKNOWN
    }

    fn word(self) -> u64 {
        shadow::spare_words::<CAPACITY>()[self.0 as usize].load(Relaxed)
    }

    fn part(self, index: u32) -> Self {
        Self((self.word() >> (index * BITS)) as u32 % CAPACITY as u32)
    }

    pub fn stack(self) -> StackId {
        StackId((self.word() >> 30) as u32)
    }

    fn size_field(self) -> usize {
        (self.word() >> BITS) as usize & FREE
    }

    pub fn size(self) -> Option<usize> {
        Some(self.size_field()).filter(|size| (1..FREE).contains(size))
    }

    pub fn is_free(self) -> bool {
        self.size_field() == FREE
    }

    /// This list of locks with one more. The heap's are too many to tell apart, so only where it was taken is kept.
    pub fn holding(self, lock: usize, taken: Self) -> Self {
        let is_named = !space::range().contains(&lock) && !is_filling_up();
        let lock = if is_named { Self::of(LOCK | lock as u64) } else { Self::UNKNOWN };
        Self::of(HOLDING | u64::from(taken.0) << (2 * BITS) | u64::from(lock.0) << BITS | u64::from(self.0))
    }

    /// The locks that were held at an access, each with where it was taken.
    pub fn locks(self) -> Vec<(Option<usize>, Self)> {
        let lists = core::iter::successors(Some(self.part(0)), |list| Some(list.part(0)));
        let address = |lock: Self| (lock != Self::UNKNOWN).then(|| (lock.word() & !LOCK) as usize);
        let mut locks: Vec<_> =
            lists.take_while(|&list| list != Self::UNKNOWN).map(|it| (address(it.part(1)), it.part(2))).collect();
        locks.reverse();
        locks
    }
}

/// A thread's latest sites, by their instruction, callers and details.
#[derive(Default)]
pub struct Cache(Box<[(usize, u64, Site)]>);

impl Action<'_> {
    /// The site of an access.
    #[inline]
    pub(crate) fn site(&mut self, size: usize, is_free: bool) -> Site {
        let size = if is_free { FREE } else { Some(size).filter(|&size| size < FREE).unwrap_or(0) };
        let locks = if self.thread.held.is_empty() { Site::UNKNOWN } else { self.thread.list_of_locks() };
        self.site_with((size as u64) << BITS | u64::from(locks.0))
    }

    /// A site that is only a stack.
    pub(crate) fn place(&mut self) -> Site {
        self.site_with(0)
    }

    #[inline]
    fn site_with(&mut self, details: u64) -> Site {
        let (address, callers) = (self.caller.address, stacks::record_callers(self.checker, self.caller));
        let word = u64::from(callers.0) << 30 | details;
        let index = ((word ^ (address as u64) << 7).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - CACHED.ilog2()))
            as usize;
        match self.thread.sites.0.get(index) {
            Some(&(known_address, known, site)) if (known_address, known) == (address, word) => site,
            _ => {
                let site = new_site(callers, address, details);
                self.thread.sites.remember(index, (address, word, site));
                site
            }
        }
    }
}

#[inline(never)]
fn new_site(callers: StackId, address: usize, details: u64) -> Site {
    let stack = stacks::record_within(if is_filling_up() { StackId(0) } else { callers }, address);
    Site::of(PLACE | u64::from(stack.0) << 30 | details)
}

impl Cache {
    #[inline(never)]
    fn remember(&mut self, index: usize, entry: (usize, u64, Site)) {
        if self.0.is_empty() {
            self.0 = vec![Default::default(); CACHED].into();
        }
        self.0[index] = entry;
    }
}
