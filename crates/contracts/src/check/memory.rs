//! Reads and searches the program's memory. Nothing here reports, and every length is in bytes.

use super::lanes;
use super::program::Program;
use core::ops::Range;

pub const PAGE: u64 = 4096;

/// How a search ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    /// The offset of the character that stopped it.
    Found(u64),
    /// Nothing stopped it within its limit.
    Exhausted,
    /// The offset of the first character that cannot be read.
    Unreadable(u64),
}

/// Up to 16 bytes at `address`, and how many of them there are: fewer than `least` only if memory cannot be read.
///
/// It goes into the next page only to make up `least`, since a string may end just before a guard page.
#[inline(always)]
pub fn window(program: &mut impl Program, address: u64, least: u64) -> ([u8; 16], u64) {
    if address % PAGE > PAGE - 16 {
        return window_at_page_end(program, address, least);
    }
    program.load(address).map_or(([0; 16], 0), |bytes| (bytes, 16))
}

#[cold]
fn window_at_page_end(program: &mut impl Program, address: u64, least: u64) -> ([u8; 16], u64) {
    let in_first = PAGE - address % PAGE;
    let boundary = address.wrapping_add(in_first);
    let Some(first) = program.load(boundary.wrapping_sub(16)) else { return ([0; 16], 0) };
    let low = u128::from_le_bytes(first) >> (8 * (16 - in_first));
    match (in_first < least).then(|| program.load(boundary)).flatten() {
        Some(second) => ((low | u128::from_le_bytes(second) << (8 * in_first)).to_le_bytes(), 16),
        None => (low.to_le_bytes(), in_first),
    }
}

/// The unsigned integer of `width` bytes, at most 8, at `address`.
#[inline]
pub fn integer(program: &mut impl Program, address: u64, width: u64) -> Option<u64> {
    let (bytes, valid) = window(program, address, width);
    (valid >= width).then(|| u128::from_le_bytes(bytes) as u64 & u64::MAX >> (64 - 8 * width.clamp(1, 8)))
}

/// Steps through windows, from which `stops` makes a bit for each byte that ends the search, and the bytes' count.
/// It may also move the offset on past bytes that end nothing.
#[inline(always)]
fn search(limit: u64, unit: u64, mut stops: impl FnMut(&mut u64) -> (u32, u64)) -> Search {
    let mut offset = 0;
    while offset < limit {
        let (mask, valid) = stops(&mut offset);
        let valid = valid & !(unit - 1);
        let first = u64::from(mask.trailing_zeros());
        if first < valid {
            return if offset + first < limit { Search::Found(offset + first) } else { Search::Exhausted };
        }
        if valid == 0 {
            return Search::Unreadable(offset);
        }
        offset += valid;
    }
    Search::Exhausted
}

/// Finds the first character that is one of `wanted`.
#[inline(always)]
pub fn find(program: &mut impl Program, address: u64, limit: u64, unit: u64, wanted: [u32; 2]) -> Search {
    let [one, other] = wanted.map(|character| lanes::repeated(character, unit));
    let stops = |bytes| lanes::equal(bytes, one, unit) | lanes::equal(bytes, other, unit);
    search(
        limit,
        unit,
        #[inline(always)]
        |offset| {
            let at = address.wrapping_add(*offset);
            let (bytes, valid) = window(program, at, unit);
            if *offset == 0 || stops(bytes) != 0 || valid < 16 || at % PAGE > PAGE - 16 {
                return (stops(bytes), valid);
            }
            // It is a long one, and the rest of this page is known to be readable.
            let last = (at | (PAGE - 1)).min(address.saturating_add(limit));
            *offset += plain_run(program, at + 16..last, one, other, unit);
            (0, 16)
        },
    )
}

/// How many bytes at the start of a readable range hold neither character, counted in runs of 64.
#[inline(never)]
fn plain_run(program: &mut impl Program, range: Range<u64>, one: [u8; 16], other: [u8; 16], unit: u64) -> u64 {
    let mut at = range.start;
    while at + 64 <= range.end
        && !lanes::any_is([0, 16, 32, 48].map(|it| program.load_again(at + it)), one, other, unit)
    {
        at += 64;
    }
    at - range.start
}

/// Finds the first character for which `stops` is true.
#[inline]
pub fn find_by<P: Program>(
    program: &mut P,
    address: u64,
    limit: u64,
    unit: u64,
    mut stops: impl FnMut(&mut P, u64, u32) -> bool,
) -> Search {
    search(limit, unit, |&mut offset| {
        let (bytes, valid) = window(program, address.wrapping_add(offset), unit);
        let character = |index: u64| match unit {
            1 => bytes[index as usize % 16].into(),
            _ => u32::from_le_bytes(bytes.as_chunks().0[index as usize / 4 % 4]),
        };
        let mut starts = (0..valid & !(unit - 1)).step_by(unit as usize);
        (starts.find(|&index| stops(program, offset + index, character(index))).map_or(0, |index| 1 << index), valid)
    })
}

/// Finds the first character that differs, or that ends both strings if they are `terminated`.
#[inline(always)]
pub fn mismatch(
    program: &mut impl Program,
    [left, right]: [u64; 2],
    limit: u64,
    unit: u64,
    terminated: bool,
    ignores_case: bool,
) -> Search {
    search(
        limit,
        unit,
        #[inline(always)]
        |&mut offset| {
            let (mut left, left_valid) = window(program, left.wrapping_add(offset), unit);
            let (mut right, right_valid) = window(program, right.wrapping_add(offset), unit);
            if ignores_case {
                // Folding ASCII alone can only stop sooner than the locale's folding does.
                (left, right) =
                    (left.map(|byte| byte.to_ascii_lowercase()), right.map(|byte| byte.to_ascii_lowercase()));
            }
            let ends = if terminated { lanes::equal(left, [0; 16], unit) } else { 0 };
            (lanes::equal(left, right, unit) ^ 0xffff | ends, left_valid.min(right_valid))
        },
    )
}
