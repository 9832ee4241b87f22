//! A first-level cache for data, which is set-associative and evicts the line least recently used.
//!
//! Invariant: every hint is the offset of a way, in bytes.

use crate::geometry::{oldest, set_of};
use crate::replay::Access;
use alloc::{boxed::Box, vec, vec::Vec};
use memtether_options::Geometry;

const HINTS: usize = 8192;

#[derive(Clone, Copy)]
struct Way {
    line: usize,
    used: usize,
}

pub struct DataCache {
    pub line_bits: u32,
    associativity: usize,
    sets: usize,
    time: usize,
    ways: Vec<Way>,
    /// By a line's low bits, where such a line was last found. A hit then takes no search, and no branch to mispredict.
    hints: Box<[u32; HINTS]>,
}

impl DataCache {
    pub fn new(Geometry { size, associativity, line }: Geometry) -> Self {
        let (line_bits, ways) = (line.ilog2(), vec![Way { line: usize::MAX, used: 0 }; size / line]);
        Self { line_bits, associativity, sets: ways.len() / associativity, time: 0, ways, hints: Box::new([0; HINTS]) }
    }

    /// Makes accesses while they hit, and gives the rest. It makes no call, so that all it needs stays in registers.
    #[inline(never)]
    pub fn skip_hits<'a>(&mut self, accesses: &'a [Access]) -> &'a [Access] {
        const USUAL_BITS: u32 = 6;
        // The order in which two lines are used is lost, which matters only if they are in one set.
        let hits = match (self.line_bits, self.sets) {
            (USUAL_BITS, 2..) => self.count_hits(accesses, USUAL_BITS, |_| true),
            (bits, sets) => self.count_hits(accesses, bits, |more_lines| more_lines < sets.min(2)),
        };
        &accesses[hits..]
    }

    #[inline(always)]
    fn count_hits(&mut self, accesses: &[Access], line_bits: u32, is_short: impl Fn(usize) -> bool) -> usize {
        let (ways, hints, start) = (&mut self.ways[..], &*self.hints, self.time + 1);
        let hits = (start..).zip(accesses).position(|(time, &Access { address, tag })| {
            let (first, last) = (address >> line_bits, address.wrapping_add(tag.size() - 1) >> line_bits);
            // To use a line twice changes nothing, and spares a branch.
            !(is_short(last.wrapping_sub(first)) && hit(ways, hints, first, time) && hit(ways, hints, last, time))
        });
        self.time += accesses.len();
        hits.unwrap_or(accesses.len())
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

    #[inline(always)]
    fn misses_line(&mut self, line: usize) -> bool {
        self.time += 1;
        if hit(&mut self.ways, &self.hints, line, self.time) {
            return false;
        }
        let first = set_of(line, self.sets) * self.associativity;
        let set = &self.ways[first..first + self.associativity];
        let found = set.iter().position(|way| way.line == line);
        let place = first + found.unwrap_or_else(|| oldest(set.iter().map(|way| way.used)));
        self.ways[place] = Way { line, used: self.time };
        self.hints[line % HINTS] = (place * size_of::<Way>()) as u32;
        found.is_none()
    }
}

/// Uses a line, if it is where it was last.
#[inline(always)]
fn hit(ways: &mut [Way], hints: &[u32; HINTS], line: usize, time: usize) -> bool {
    // SAFETY: the module's invariant.
    let way = unsafe { &mut *ways.as_mut_ptr().byte_add(hints[line % HINTS] as usize) };
    let is_there = way.line == line;
    if is_there {
        way.used = time;
    }
    is_there
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::instructions::{InstructionCache, Line};
    use crate::{last_level::LastLevel, replay::Tag};

    #[test]
    fn every_cache_agrees_with_a_list_in_order_of_use() {
        for (sets, associativity) in [(1, 4), (64, 8), (12, 3), (16, 1)] {
            let geometry = Geometry { size: sets * associativity * 64, associativity, line: 64 };
            let (mut data, mut last_level) = (DataCache::new(geometry), LastLevel::new(geometry));
            let mut instructions = InstructionCache::new(geometry);
            instructions.lines.resize_with(2 * HINTS, Default::default);
            let (mut lists, mut seed) = (vec![Vec::new(); sets], 1usize);
            for _ in 0..50_000 {
                seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                // Some lines share a hint.
                let line = (seed >> 40) % (sets * associativity) + (seed >> 62) / 2 * HINTS;
                let list = &mut lists[line % sets];
                let misses = list.iter().position(|&it| it == line).map(|index| list.remove(index)).is_none();
                list.insert(0, line);
                list.truncate(associativity);
                let access = [Access { address: line * 64, tag: Tag::new(0, 8) }];
                assert_eq!(!data.skip_hits(&access).is_empty() && data.misses(line * 64, 8), misses);
                assert_eq!(instructions.misses(Line(line as u32 + 1), line * 64), misses);
                assert_eq!(last_level.misses_line(line), misses);
            }
        }
    }
}
