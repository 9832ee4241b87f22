//! Where an access was made and which locks were held, as a number small enough for a cell of the shadow.
//!
//! A site is a place in a hash table of words that never change. A word may name other sites, which makes lists.

use crate::site_cache::{self, Query};
use crate::{Action, shadow};
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use memtether_abi::races::context;
use memtether_checker::stacks::{self, StackId};
use memtether_checker::{modules, space};

pub const CAPACITY: usize = 1 << BITS;
const BITS: u32 = 20;
const LONGEST_SEARCH: usize = 64;
/// A context has enough bits left of this many frames to tell them apart.
const FRAMES_IN_CONTEXT: usize = 12;
/// The most frames of unchecked code that start a thread.
const ROOT_FRAMES: usize = 8;

/// The top bits of a word.
const PLACE: u64 = 1 << 62;
const LOCK: u64 = 2 << 62;
const HOLDING: u64 = 3 << 62;
/// What stands for the size of a release. That of a long range is zero.
const FREE: usize = 0x3ff;

static USED: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Site(pub u32);

fn table() -> &'static [AtomicU64; CAPACITY] {
    shadow::spare_words::<{ site_cache::WORDS }, CAPACITY>()
}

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
            let entry = &table()[index];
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
        table()[self.0 as usize].load(Relaxed)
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

    /// This list of locks with one more.
    pub fn holding(self, lock: usize, taken: Self) -> Self {
        let lock = name_of(lock).filter(|_| !is_filling_up()).map_or(Self::UNKNOWN, |it| Self::of(LOCK | it as u64));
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

/// The heap's locks are too many to tell apart, so only where they were taken is kept.
#[inline]
fn name_of(lock: usize) -> Option<usize> {
    Some(lock).filter(|lock| !space::range().contains(lock))
}

/// Each bit of the result depends on every bit of the word.
#[inline]
pub fn scramble(word: u64) -> u64 {
    let product = u128::from(word) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> u64::BITS) as u64
}

/// What stands for a list of locks with one more, with no need to make the list.
#[inline]
pub fn hash_holding(locks: u64, lock: usize, taken: Site) -> u64 {
    scramble(scramble(locks ^ u64::from(taken.0) << 32) ^ name_of(lock).unwrap_or(1) as u64)
}

/// `details` stands for whatever else may differ between the sites of one instruction in one context.
#[inline]
pub fn by_context(instruction: usize, context: u64, details: u64) -> Query {
    Query::new(instruction, context ^ details ^ u64::from(modules::generation()) << 32)
}

/// How many bytes an access has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// As many as every access by its instruction.
    Fixed,
    Varying,
    /// It is the release of a block.
    Freed,
}

impl Action<'_> {
    /// The site of an access.
    #[inline(always)]
    pub(crate) fn site(&mut self, size: usize, extent: Extent) -> Site {
        let size = if extent == Extent::Freed { FREE } else { Some(size).filter(|&size| size < FREE).unwrap_or(0) };
        let details = self.thread.recorder.locks ^ if extent == Extent::Fixed { 0 } else { size as u64 + 1 };
        self.find_site(details, Some(size))
    }

    /// A site that is only a stack.
    #[inline]
    pub(crate) fn place(&mut self) -> Site {
        self.find_site(u64::MAX, None)
    }

    /// An access has a `size`. The cache has an unknown site for a context that does not tell its stack.
    #[inline(always)]
    fn find_site(&mut self, details: u64, size: Option<usize>) -> Site {
        let query = (self.context != 0).then(|| by_context(self.caller.address, self.context, details));
        match query.map(|query| (query, query.answer())) {
            Some((_, Some(site))) if site != Site::UNKNOWN => site,
            Some((query, None)) => self.learn_context(query, details, size),
            _ => self.unwind(details, size),
        }
    }

    #[cold]
    fn learn_context(&mut self, query: Query, details: u64, size: Option<usize>) -> Site {
        let site = self.unwind(details, size);
        let is_told = site.stack().addresses().len() <= 1 + FRAMES_IN_CONTEXT && self.context_tells_stack();
        query.remember(if is_told { site } else { Site::UNKNOWN });
        site
    }

    /// It does not if unchecked code has called back into the program, or a signal or a fiber has come between.
    fn context_tells_stack(&self) -> bool {
        let (mut callers, mut hash) = (stacks::callers(self.checker, self.caller), 0);
        for (depth, shift) in (1..).zip((0..u64::BITS).step_by(context::SHIFT as usize)) {
            let Some(caller) = callers.next() else { break };
            hash ^= context::term(caller.address + 1) << shift;
            if hash == self.context {
                return depth >= FRAMES_IN_CONTEXT || callers.nth(ROOT_FRAMES).is_none();
            }
        }
        false
    }

    #[inline(never)]
    fn unwind(&mut self, details: u64, size: Option<usize>) -> Site {
        let callers = *self.callers.get_or_insert_with(|| stacks::record_callers(self.checker, self.caller));
        let query = Query::new(self.caller.address, scramble(!u64::from(callers.0)) ^ details);
        query.answer().unwrap_or_else(|| self.new_site(query, callers, size))
    }

    #[cold]
    fn new_site(&mut self, query: Query, callers: StackId, size: Option<usize>) -> Site {
        let stack = stacks::record_within(if is_filling_up() { StackId(0) } else { callers }, self.caller.address);
        let details = size.map_or(0, |size| (size as u64) << BITS | u64::from(self.thread.list_of_locks().0));
        let site = Site::of(PLACE | u64::from(stack.0) << 30 | details);
        query.remember(site);
        site
    }
}
