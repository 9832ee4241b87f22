//! A set-associative cache that evicts the line least recently used.

use alloc::{vec, vec::Vec};
use memtether_options::Geometry;

#[derive(Clone, Copy, Default)]
struct Way {
    /// The line's number plus one.
    tag: usize,
    used: usize,
}

#[derive(Default)]
pub struct Cache {
    pub line_bits: u32,
    associativity: usize,
    sets: usize,
    time: usize,
    ways: Vec<Way>,
    /// By a tag's low bits, where such a line was last found. A hit then takes no search, and no branch to mispredict.
    hints: Vec<u32>,
}

impl Cache {
    pub fn new(Geometry { size, associativity, line }: Geometry) -> Self {
        const FEWEST_HINTS: usize = 8192;
        let lines = size / line;
        let hints = vec![0; lines.next_power_of_two().max(FEWEST_HINTS)];
        let (line_bits, sets, ways) = (line.ilog2(), lines / associativity, vec![Way::default(); lines]);
        Self { line_bits, associativity, sets, time: 0, ways, hints }
    }

    /// Uses each line of some bytes, and says whether any was missing.
    #[inline(always)]
    pub fn misses(&mut self, address: usize, size: usize) -> bool {
        let (first, last) = (address >> self.line_bits, address.wrapping_add(size - 1) >> self.line_bits);
        if first == last { self.misses_line(first) } else { self.misses_lines(first, last) }
    }

    #[inline(never)]
    fn misses_lines(&mut self, first: usize, last: usize) -> bool {
        (first..=last).fold(false, |missed, line| self.misses_line(line) | missed)
    }

    #[inline(always)]
    pub fn misses_line(&mut self, line: usize) -> bool {
        let tag = line.wrapping_add(1);
        self.time += 1;
        let hint = self.hints[tag & (self.hints.len() - 1)];
        match self.ways.get_mut(hint as usize) {
            Some(way) if way.tag == tag => {
                way.used = self.time;
                false
            }
            _ => self.search(line, tag),
        }
    }

    #[inline(never)]
    fn search(&mut self, line: usize, tag: usize) -> bool {
        let set = if self.sets.is_power_of_two() { line & (self.sets - 1) } else { line % self.sets };
        let first = set * self.associativity;
        // The least of these is the line itself, or else the oldest.
        let rank = |(index, way): (usize, &Way)| (if way.tag == tag { 0 } else { way.used + 1 }) << 16 | index;
        let best = self.ways[first..first + self.associativity].iter().enumerate().map(rank).min().unwrap_or(0);
        let (place, hints) = (first + best % (1 << 16), self.hints.len());
        self.ways[place] = Way { tag, used: self.time };
        self.hints[tag & (hints - 1)] = place as u32;
        best >> 16 != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_list_in_order_of_use() {
        for (sets, associativity) in [(1, 4), (64, 8), (12, 3), (16, 1)] {
            let mut cache = Cache::new(Geometry { size: sets * associativity * 64, associativity, line: 64 });
            let (mut lists, mut seed) = (vec![Vec::new(); sets], 1usize);
            for _ in 0..50_000 {
                seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                // Some lines share a hint.
                let line = (seed >> 40) % (sets * associativity) + (seed >> 62) / 2 * 8192;
                let list = &mut lists[line % sets];
                let found = list.iter().position(|&it| it == line).map(|index| list.remove(index));
                list.insert(0, line);
                list.truncate(associativity);
                assert_eq!(cache.misses(line * 64 + 8, 8), found.is_none());
            }
        }
    }
}
