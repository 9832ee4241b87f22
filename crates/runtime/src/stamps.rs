//! Stamps a heap block with each place where a pointer to it is dropped. The last stamp of a leak is the line to fix.

use crate::shadow::{self, ADDRESS_MASK};
use core::arch::x86_64::*;
use core::ops::Range;
use memtether_abi::Stamp;
use memtether_abi::layout::{self, HEAP_BITS};
use memtether_checker::descriptor::Descriptor;
use memtether_checker::heap::{self, CLASSES, Flags, Slot};
use memtether_checker::space::{Area, REGION};
use memtether_checker::stacks::StackId;
use memtether_finding::raw::Dropped;
use memtether_native::caller;
use memtether_sys::{PAGE, program};

const WORD: usize = size_of::<usize>();
/// Memory is read on only while it has had a pointer within this many bytes, so a large buffer of data costs little.
const LONGEST_WITHOUT_POINTER: usize = 16 << 10;
const _: () = assert!(CLASSES * REGION == 1 << HEAP_BITS);

pub fn start() {
    // SAFETY: the page of variables has been reserved.
    unsafe { (layout::HEAP_START as *mut usize).write(Area::Heap.range().start) };
}

/// Compiled code stamps a block only if the shadow has it.
#[inline]
pub fn block_made(slot: Slot) {
    shadow::block_at(slot.start());
}

/// `memset` or `memcpy` is about to write these bytes.
#[unsafe(no_mangle)]
extern "C" fn __memtether_cleared(start: usize, size: usize) {
    // Memory that is none of our blocks is written next in any case.
    if size >= WORD && Descriptor::of(shadow::block_at(start)).admits(start, size) {
        stamp_all(start..start + size, Stamp { how: Dropped::HolderCleared, place: caller().address + 1 });
    }
}

/// A local with many pointers ends.
#[unsafe(no_mangle)]
extern "C" fn __memtether_all_out_of_scope(start: usize, size: usize) {
    stamp_all(start..start + size, Stamp { how: Dropped::OutOfScope, place: caller().address + 1 });
}

#[inline]
pub fn holder_freed(holder: Slot, kept: usize, stack: StackId) {
    if !holder.flags().has(Flags::GUARDED) {
        let freed = holder.start() + kept / WORD * WORD..holder.bytes().end;
        stamp_all(freed, Stamp { how: Dropped::HolderFreed, place: stack.0 as usize });
    }
}

/// Gives whether it points to a slot. The shadow is no shortcut: data that only looks like pointers would fault its pages in.
#[inline(always)]
fn stamp(pointer: usize, stamp: Stamp) -> bool {
    heap::slot_at(pointer & ADDRESS_MASK).inspect(|slot| slot.descriptor().detail.set(stamp.pack())).is_some()
}

/// The bytes must be readable.
#[inline]
fn stamp_all(bytes: Range<usize>, with: Stamp) {
    const STRIDE: usize = 8 * WORD;
    let words = |part: Range<usize>| {
        // SAFETY: the word is among the bytes.
        let word = |index: usize| unsafe { program::word(part.start + index * WORD) };
        (0..part.len() / WORD).fold(false, |found, index| found | stamp(word(index), with))
    };
    let (mut at, mut last_found) = (bytes.start, bytes.start);
    while at + STRIDE <= bytes.end {
        if at - last_found > LONGEST_WITHOUT_POINTER {
            // A buffer in a struct may have pointers after it.
            at = at.max((bytes.end - PAGE / 4) / WORD * WORD - STRIDE);
            last_found = at;
        }
        if may_point_into_heap(at) && words(at..at + STRIDE) {
            last_found = at;
        }
        at += STRIDE;
    }
    words(at..bytes.end);
}

/// Tests the upper halves of eight words at once.
#[inline(always)]
fn may_point_into_heap(words: usize) -> bool {
    // SAFETY: every x86-64 has SSE2, and the caller's bytes are readable.
    unsafe {
        let heap = _mm_set1_epi32((Area::Heap.range().start >> 32) as i32);
        let outside = _mm_set1_epi32(((ADDRESS_MASK >> HEAP_BITS << HEAP_BITS) >> 32) as i32);
        let pair = |index: usize| core::mem::transmute::<[u8; 16], __m128>(program::vector(words + index * 16));
        let test = |index: usize| {
            let halves = _mm_castps_si128(_mm_shuffle_ps::<0b11_01_11_01>(pair(index), pair(index + 1)));
            _mm_cmpeq_epi32(_mm_and_si128(_mm_sub_epi32(halves, heap), outside), _mm_setzero_si128())
        };
        _mm_movemask_epi8(_mm_or_si128(test(0), test(2))) != 0
    }
}
