//! A first-level cache, which is set-associative and evicts the line least recently used.
//!
//! Invariant: every hint is the index of a way.

use alloc::{boxed::Box, vec, vec::Vec};
use core::hint::select_unpredictable;
use memtether_options::Geometry;

const HINTS: usize = 8192;
const GROUPS: usize = 256;

#[derive(Clone, Copy, Default)]
struct Way {
    /// The complement of the line's number, so that zero is none.
    tag: usize,
    used: usize,
}

pub struct Cache {
    pub line_bits: u32,
    associativity: usize,
    sets: usize,
    time: usize,
    ways: Vec<Way>,
    /// By a line's low bits, where such a line was last found. A hit then takes no search, and no branch to mispredict.
    hints: Box<[u32; HINTS]>,
    /// The tag last used in each group of sets. To use it again changes nothing, so most hits store nothing.
    latest: [usize; GROUPS],
    group_mask: u8,
}

/// What a loop over hits keeps in registers.
pub struct Hits<'a> {
    ways: &'a mut [Way],
    hints: &'a [u32; HINTS],
    latest: &'a mut [usize; GROUPS],
    group_mask: u8,
    time: usize,
}

impl Hits<'_> {
    /// Uses a line, if it is where it was last. Otherwise it must be given to [`Cache::misses_line`].
    #[inline(always)]
    pub fn hit(&mut self, line: usize) -> bool {
        let latest = &mut self.latest[usize::from(line as u8 & self.group_mask)];
        if *latest == !line {
            return true;
        }
        core::hint::cold_path();
        // SAFETY: the module's invariant.
        let way = unsafe { self.ways.get_unchecked_mut(self.hints[line % HINTS] as usize) };
        let is_there = way.tag == !line;
        if is_there {
            self.time += 1;
            (way.used, *latest) = (self.time, !line);
        }
        is_there
    }
}

impl Cache {
    pub fn new(Geometry { size, associativity, line }: Geometry) -> Self {
        let (line_bits, sets, ways) = (line.ilog2(), size / line / associativity, vec![Way::default(); size / line]);
        let group_mask = ((1usize << sets.trailing_zeros()) - 1) as u8;
        Self {
            line_bits,
            associativity,
            sets,
            time: 0,
            ways,
            hints: Box::new([0; HINTS]),
            latest: [0; GROUPS],
            group_mask,
        }
    }

    #[inline(always)]
    pub fn with_hits<R>(&mut self, work: impl FnOnce(&mut Hits) -> R) -> R {
        let mut hits = Hits {
            ways: &mut self.ways,
            hints: &self.hints,
            latest: &mut self.latest,
            group_mask: self.group_mask,
            time: self.time,
        };
        let result = work(&mut hits);
        self.time = hits.time;
        result
    }

    /// Uses each line of some bytes, and says whether any was missing.
    #[inline]
    pub fn misses(&mut self, address: usize, size: usize) -> bool {
        let (first, last) = (address >> self.line_bits, address.wrapping_add(size - 1) >> self.line_bits);
        if first == last {
            return self.misses_line(first);
        }
        (first..last + 1).fold(false, |missed, line| self.misses_line(line) | missed)
    }

    #[inline]
    pub fn misses_line(&mut self, line: usize) -> bool {
        let first = set_of(line, self.sets) * self.associativity;
        // The least rank is that of the line itself, or else of the oldest.
        let (mut least, mut place) = (usize::MAX, first);
        for (index, way) in (first..).zip(&self.ways[first..first + self.associativity]) {
            let rank = select_unpredictable(way.tag == !line, 0, way.used + 1);
            (least, place) = (least.min(rank), select_unpredictable(rank < least, index, place));
        }
        self.time += 1;
        self.ways[place] = Way { tag: !line, used: self.time };
        self.hints[line % HINTS] = place as u32;
        self.latest[usize::from(line as u8 & self.group_mask)] = !line;
        least != 0
    }
}

#[inline]
pub fn set_of(line: usize, sets: usize) -> usize {
    if sets.is_power_of_two() { line & (sets - 1) } else { line % sets }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_levels_agree_with_a_list_in_order_of_use() {
        for (sets, associativity) in [(1, 4), (64, 8), (12, 3), (16, 1)] {
            let geometry = Geometry { size: sets * associativity * 64, associativity, line: 64 };
            let (mut cache, mut last_level) = (Cache::new(geometry), crate::last_level::LastLevel::new(geometry));
            let (mut lists, mut seed) = (vec![Vec::new(); sets], 1usize);
            for _ in 0..50_000 {
                seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                // Some lines share a hint.
                let line = (seed >> 40) % (sets * associativity) + (seed >> 62) / 2 * 8192;
                let list = &mut lists[line % sets];
                let found = list.iter().position(|&it| it == line).map(|index| list.remove(index));
                list.insert(0, line);
                list.truncate(associativity);
                assert_eq!(!cache.with_hits(|it| it.hit(line)) && cache.misses(line * 64, 8), found.is_none());
                assert_eq!(last_level.misses_line(line), found.is_none());
            }
        }
    }
}
