//! The sites that any thread has needed lately, by their instruction and a hash of all else about them.
//!
//! An entry is one word, a tag above a site, so threads share the cache without locks.

use crate::shadow;
use crate::sites::{self, Site};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

const ENTRIES: usize = 1 << 18;
/// What an entry has had to make way for is kept here.
const DISPLACED: usize = 1 << 16;
pub const WORDS: usize = ENTRIES + DISPLACED;
const SITE_BITS: u32 = sites::CAPACITY.ilog2();

#[inline]
fn entries() -> &'static [AtomicU64; WORDS] {
    shadow::spare_words::<0, WORDS>()
}

#[inline]
fn second_place(entry: u64) -> &'static AtomicU64 {
    &entries()[ENTRIES + (entry >> SITE_BITS) as usize % DISPLACED]
}

#[derive(Clone, Copy)]
pub struct Query {
    index: usize,
    tag: u64,
}

impl Query {
    /// Neighbouring instructions get neighbouring entries, so those of one call of a function share cache lines.
    #[inline]
    pub fn new(instruction: usize, hash: u64) -> Self {
        let hash = sites::scramble(hash);
        let index = ((hash >> (u64::BITS - ENTRIES.ilog2())) as usize + instruction / 8) % ENTRIES;
        Self { index, tag: (hash ^ instruction as u64) << SITE_BITS }
    }

    #[inline]
    pub fn answer(self) -> Option<Site> {
        let mut site = entries()[self.index].load(Relaxed) ^ self.tag;
        if site >> SITE_BITS != 0 {
            core::hint::cold_path();
            site = second_place(self.tag).load(Relaxed) ^ self.tag;
        }
        (site >> SITE_BITS == 0).then_some(Site(site as u32))
    }

    pub fn remember(self, site: Site) {
        if let displaced @ 1.. = entries()[self.index].swap(self.tag | u64::from(site.0), Relaxed) {
            second_place(displaced).store(displaced, Relaxed);
        }
    }
}
