//! Compares 16 bytes at once.
#![allow(unsafe_code)]

use core::arch::x86_64::{__m128i, _mm_cmpeq_epi8, _mm_cmpeq_epi32, _mm_movemask_epi8, _mm_or_si128};
use core::mem::transmute;

/// A bit for each byte whose character, of 1 or 4 bytes, is the same on both sides.
#[inline(always)]
pub fn equal(left: [u8; 16], right: [u8; 16], unit: u64) -> u32 {
    // SAFETY: any 16 bytes are a valid vector, and every x86-64 processor has SSE2.
    unsafe {
        let (left, right) = (transmute::<[u8; 16], __m128i>(left), transmute::<[u8; 16], __m128i>(right));
        _mm_movemask_epi8(if unit == 1 { _mm_cmpeq_epi8(left, right) } else { _mm_cmpeq_epi32(left, right) }) as u32
    }
}

/// Whether any character of any of the vectors is the same as in `one` or in `other`.
#[inline(always)]
pub fn any_is(vectors: [[u8; 16]; 4], one: [u8; 16], other: [u8; 16], unit: u64) -> bool {
    // SAFETY: as above.
    unsafe {
        let same = |left, right| {
            let (left, right) = (transmute::<[u8; 16], __m128i>(left), transmute::<[u8; 16], __m128i>(right));
            if unit == 1 { _mm_cmpeq_epi8(left, right) } else { _mm_cmpeq_epi32(left, right) }
        };
        let [a, b, c, d] = vectors.map(|vector| _mm_or_si128(same(vector, one), same(vector, other)));
        _mm_movemask_epi8(_mm_or_si128(_mm_or_si128(a, b), _mm_or_si128(c, d))) != 0
    }
}

/// The character in every lane.
#[inline(always)]
pub fn repeated(character: u32, unit: u64) -> [u8; 16] {
    let bytes = if unit == 1 { [character as u8; 4] } else { character.to_le_bytes() };
    core::array::from_fn(|index| bytes[index % 4])
}

#[inline(always)]
pub fn first_zero(bytes: [u8; 16]) -> Option<usize> {
    core::num::NonZero::new(equal(bytes, [0; 16], 1)).map(|mask| mask.trailing_zeros() as usize)
}
