//! A first-level cache for instructions, which is set-associative and evicts the line least recently used.
//!
//! Code is known when it is translated, so each of its lines gets a number, and a hit needs no search and no tag.

use crate::geometry::{oldest, set_of};
use alloc::{vec, vec::Vec};
use memtether_options::Geometry;

/// The number of a line of code.
#[derive(Clone, Copy)]
pub struct Line(pub u32);

impl Line {
    /// It is never in the cache, and stands for an empty way.
    pub const ABSENT: Self = Self(0);
}

/// A hit reads one field and writes the other, so it never waits for an earlier hit.
#[derive(Clone, Copy, Default)]
pub struct State {
    pub is_present: bool,
    pub used: usize,
}

pub struct InstructionCache {
    line_bits: u32,
    associativity: usize,
    sets: usize,
    ways: Vec<Line>,
    pub lines: Vec<State>,
    pub time: usize,
}

impl InstructionCache {
    pub fn new(Geometry { size, associativity, line }: Geometry) -> Self {
        let (line_bits, ways) = (line.ilog2(), vec![Line::ABSENT; size / line]);
        Self { line_bits, associativity, sets: ways.len() / associativity, ways, lines: Vec::new(), time: 0 }
    }

    /// Uses a line, which has this address in it.
    #[inline]
    pub fn misses(&mut self, line: Line, address: usize) -> bool {
        let is_absent = !self.lines[line.0 as usize].is_present;
        if is_absent {
            let first = set_of(address >> self.line_bits, self.sets) * self.associativity;
            let set = &mut self.ways[first..first + self.associativity];
            let victim = oldest(set.iter().map(|it| self.lines[it.0 as usize].used));
            self.lines[core::mem::replace(&mut set[victim], line).0 as usize].is_present = false;
        }
        self.time += 1;
        self.lines[line.0 as usize] = State { is_present: true, used: self.time };
        is_absent
    }
}
