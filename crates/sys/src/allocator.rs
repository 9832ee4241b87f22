//! An allocator for our own data, apart from the program's heap.
//!
//! It takes no lock, so signal handlers and forked children may use it. Each power of two has a region of one
//! reservation, and a stack of free blocks.

use crate::memory;
use core::alloc::{GlobalAlloc, Layout};
use core::ops::Range;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

const SMALLEST: usize = 16;
const REGION: usize = 1 << 35;
const CLASSES: usize = (REGION / SMALLEST).ilog2() as usize;
const LENGTH: usize = CLASSES * REGION;
const RETURNED_WHEN_FREED: usize = 1 << 20;

static BASE: AtomicUsize = AtomicUsize::new(0);
static STACKS: [Class; CLASSES] = [const { Class { free: AtomicU64::new(0), used: AtomicUsize::new(0) } }; CLASSES];

struct Class {
    /// The top block's number plus one, under a count of changes that tells a stale top from a reused one.
    free: AtomicU64,
    used: AtomicUsize,
}

pub struct Private;

impl Private {
    pub const LENGTH: usize = LENGTH;

    /// Where its blocks are, which a scan for the program's pointers must skip. Empty if it could not be reserved.
    pub fn range() -> Range<usize> {
        if BASE.load(Acquire) == 0
            && let Ok(base) = memory::reserve(LENGTH)
            && BASE.compare_exchange(0, base, AcqRel, Acquire).is_err()
        {
            // SAFETY: another thread's reservation won, and nothing has seen this one.
            let _ = unsafe { memory::unmap(base..base + LENGTH) };
        }
        match BASE.load(Acquire) {
            0 => 0..0,
            base => base..base + LENGTH,
        }
    }
}

fn class_of(layout: Layout) -> (usize, usize) {
    let size = layout.size().max(layout.align()).max(SMALLEST).next_power_of_two();
    ((size / SMALLEST).ilog2() as usize, size)
}

fn changed(top: u64, number: u32) -> u64 {
    ((top >> 32) + 1) << 32 | u64::from(number)
}

// SAFETY: a block is in one place at a time: past `used`, on its class's stack, or with one caller.
unsafe impl GlobalAlloc for Private {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (index, size) = class_of(layout);
        let (Some(class), base @ 1..) = (STACKS.get(index), Self::range().start) else { return core::ptr::null_mut() };
        let block = |number: usize| base + index * REGION + number * size;
        let popped = class.free.try_update(AcqRel, Acquire, |top| {
            let number = (top as u32).checked_sub(1)?;
            // SAFETY: the reservation is never unmapped. If the block has been taken, the exchange fails.
            Some(changed(top, unsafe { AtomicU32::from_ptr(block(number as usize) as *mut u32) }.load(Relaxed)))
        });
        let number = popped.map_or_else(|_| class.used.fetch_add(1, Relaxed), |top| top as u32 as usize - 1);
        if number < REGION / size { block(number) as *mut u8 } else { core::ptr::null_mut() }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        let (index, size) = class_of(layout);
        let number = (pointer as usize - BASE.load(Relaxed)) % REGION / size;
        if size >= RETURNED_WHEN_FREED {
            // SAFETY: the caller gives the block up.
            unsafe { memory::discard(pointer as usize..pointer as usize + size) };
        }
        // SAFETY: the block is ours again, and aligned.
        let link = unsafe { AtomicU32::from_ptr(pointer.cast()) };
        let _ = STACKS[index].free.try_update(AcqRel, Acquire, |top| {
            link.store(top as u32, Relaxed);
            Some(changed(top, number as u32 + 1))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_distinct_and_reused() {
        let layout = Layout::from_size_align(100, 64).unwrap();
        // SAFETY: each block is freed once, with its own layout.
        unsafe {
            let (first, second) = (Private.alloc(layout), Private.alloc(layout));
            assert!((first as usize).abs_diff(second as usize) >= 100 && (second as usize).is_multiple_of(64));
            Private.dealloc(first, layout);
            Private.dealloc(second, layout);
            assert_eq!([Private.alloc(layout), Private.alloc(layout)], [second, first]);
        }
    }
}
