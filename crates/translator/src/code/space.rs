//! The memory of the code cache.
//!
//! Invariant: each area only grows, so what a thread is running or reading is never reused.

use crate::layout::CACHE;
use core::ops::Range;
use memtether_sys::linux::{PROT_EXEC, PROT_READ, PROT_WRITE};
use memtether_sys::{memory, process};

const START: u32 = CACHE.start as u32;
const MEBIBYTE: u32 = 1 << 20;
const HUGE_PAGE: usize = 2 << 20;
pub const HOT: Range<u32> = START..START + 896 * MEBIBYTE;
pub const COLD: Range<u32> = HOT.end..HOT.end + 384 * MEBIBYTE;
pub const MISSES: Range<u32> = COLD.end..COLD.end + 16 * MEBIBYTE;
pub const DATA: Range<u32> = MISSES.end..CACHE.end as u32;

pub struct Area {
    next: u32,
    usable_end: u32,
    end: u32,
}

impl Area {
    pub const fn new(range: Range<u32>) -> Self {
        Self { next: range.start, usable_end: range.start, end: range.end }
    }

    pub fn next(&self) -> u32 {
        self.next
    }

    fn take(&mut self, length: usize) -> u32 {
        let start = self.next;
        self.next += length as u32;
        if self.next > self.usable_end {
            let grown = self.usable_end as usize..(self.next as usize).next_multiple_of(HUGE_PAGE);
            // Large programs spend much time on finding their code's pages.
            if HOT.contains(&start) {
                memory::fill_densely(HOT.start as usize..HOT.end as usize, grown.clone());
            }
            let protection = PROT_READ | PROT_WRITE | if start < DATA.start { PROT_EXEC } else { 0 };
            // SAFETY: this only allows more, in the cache's own reservation.
            if grown.end > self.end as usize || unsafe { memory::protect(grown.clone(), protection) }.is_err() {
                process::fail(format_args!("there is no more room for translated code"));
            }
            self.usable_end = grown.end as u32;
        }
        start
    }

    pub fn append(&mut self, bytes: &[u8]) {
        let start = self.take(bytes.len());
        // SAFETY: the bytes are new, and ours.
        unsafe { (start as usize as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }

    /// For the data area, whose values are all multiples of eight bytes long.
    pub fn place<T>(&mut self, value: T) -> u32 {
        const { assert!(size_of::<T>().is_multiple_of(8) && align_of::<T>() <= 8) };
        let start = self.take(size_of::<T>());
        // SAFETY: the bytes are new, aligned and ours.
        unsafe { (start as usize as *mut T).write(value) };
        start
    }

    pub fn place_table(&mut self, entries: usize, value: u32) -> u32 {
        let start = self.take(entries * size_of::<u32>());
        // SAFETY: the bytes are new, aligned and ours.
        unsafe { core::slice::from_raw_parts_mut(start as usize as *mut u32, entries) }.fill(value);
        start
    }
}

/// Four bytes of the cache, within one cache line, that running threads may be using.
#[derive(Clone, Copy)]
pub struct Site(pub u32);

impl Site {
    pub fn get(self) -> u32 {
        // SAFETY: sites lie in the used part of an area, and change only under the cache's lock.
        unsafe { (self.0 as usize as *const u32).read_unaligned() }
    }

    pub fn set(self, value: u32) {
        // SAFETY: as above. One store within a cache line is atomic, whatever its alignment.
        unsafe { core::arch::asm!("mov [{}], {:e}", in(reg) self.0 as usize, in(reg) value, options(nostack)) };
    }

    /// For the distance of a branch.
    pub fn aim(self, target: u32) {
        self.set(target.wrapping_sub(self.0 + 4));
    }
}

/// Makes the short jump whose distance is at this address go nowhere.
pub fn cancel_short_jump(distance: u32) {
    // SAFETY: the byte is in the used part of an area, and either value of it is valid code.
    unsafe { (distance as usize as *mut u8).write_volatile(0) };
}
