//! Stamps a heap block with each place where a pointer to it is dropped. The last stamp of a leak is the line to fix.

use crate::shadow::{self, ADDRESS_MASK};
use crate::trampoline::slow_paths;
use core::arch::x86_64::*;
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memtether_abi::layout::{self, descriptor};
use memtether_abi::{Id, Stamp};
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
const HEAP_BITS: u32 = (CLASSES * REGION).next_power_of_two().ilog2();
const TAG_BITS: u32 = 64 - layout::ADDRESS_BITS;

static HEAP: AtomicUsize = AtomicUsize::new(0);

pub fn start() {
    HEAP.store(Area::Heap.range().start, Relaxed);
}

/// Defines entry points that take one pointer. They are called often, so all but a miss in the shadow is assembly.
macro_rules! drops {
    ($($name:ident $how:ident,)*) => {slow_paths! {$(
        fn $name(saved, [pointer, ..]) [
            "mov r11, rdi",
            "sub r11, [rip + {heap}]",
            "shl r11, {tag_bits}",
            "shr r11, {tag_bits} + {heap_bits}",
            "jnz 2f",
            "mov r11, rdi",
            "shl r11, {tag_bits}",
            "shr r11, {tag_bits} + {granule}",
            "mov r11d, [{table} + 4 * r11]",
            "cmp r11d, {first_heap}",
            "jl 3f",
            "mov [rsp - 8], rax",
            "mov rax, [rsp]",
            "mov [{stamp} + 8 * r11], rax",
            "mov rax, [rsp - 8]",
            "mov byte ptr [{stamp} + {how_at} + 8 * r11], {how}",
            "2:",
            "ret",
            "3:";
            heap = sym HEAP,
            tag_bits = const TAG_BITS,
            heap_bits = const HEAP_BITS,
            granule = const layout::GRANULE.ilog2(),
            table = const layout::TABLE,
            first_heap = const Id::FIRST_HEAP.0,
            stamp = const layout::TABLE + descriptor::RECORD,
            how_at = const Stamp::HOW_AT,
            how = const Dropped::$how as u8,
        ] {
            stamp(pointer, Stamp { how: Dropped::$how, place: saved.caller().address + 1 });
        }
    )*}};
}

drops! {
    overwritten Overwritten,
    out_of_scope OutOfScope,
    field_out_of_scope OutOfScope,
    result_ignored ResultIgnored,
    field_cleared HolderCleared,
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
pub fn holder_freed(holder: Slot, stack: StackId) {
    if !holder.flags().has(Flags::GUARDED) {
        stamp_all(holder.bytes(), Stamp { how: Dropped::HolderFreed, place: stack.0 as usize });
    }
}

/// Gives whether it points into the heap.
#[inline(always)]
fn stamp(pointer: usize, stamp: Stamp) -> bool {
    let address = pointer & ADDRESS_MASK;
    let is_in_heap = address.wrapping_sub(HEAP.load(Relaxed)) >> HEAP_BITS == 0;
    if is_in_heap {
        let id = Id(shadow::entry(address).load(Relaxed));
        let cached = (id.is_resolved() && id >= Id::FIRST_HEAP).then(|| Descriptor::of(id));
        cached.or_else(|| look_up(address)).inspect(|block| block.detail.set(stamp.pack()));
    }
    is_in_heap
}

#[cold]
fn look_up(address: usize) -> Option<&'static Descriptor> {
    heap::slot_at(address).inspect(|_| _ = shadow::block_at(address)).map(Slot::descriptor)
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
        let heap = _mm_set1_epi32((HEAP.load(Relaxed) >> 32) as i32);
        let outside = _mm_set1_epi32(((ADDRESS_MASK >> HEAP_BITS << HEAP_BITS) >> 32) as i32);
        let pair = |index: usize| core::mem::transmute::<[u8; 16], __m128>(program::vector(words + index * 16));
        let test = |index: usize| {
            let halves = _mm_castps_si128(_mm_shuffle_ps::<0b11_01_11_01>(pair(index), pair(index + 1)));
            _mm_cmpeq_epi32(_mm_and_si128(_mm_sub_epi32(halves, heap), outside), _mm_setzero_si128())
        };
        _mm_movemask_epi8(_mm_or_si128(test(0), test(2))) != 0
    }
}
