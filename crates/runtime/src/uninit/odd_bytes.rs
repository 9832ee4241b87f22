//! Unwritten bytes that are not the pattern's: those of bitfields, and those computed from unwritten values.
//!
//! The table is small. A byte that loses its place there counts as written.

use super::bits::{self, WORD};
use core::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};
use memtether_abi::layout::{self, copies};
use memtether_sys::PAGE;

const ENTRIES: usize = 1 << 18;
/// More would only push one another out.
pub const MOST_AT_ONCE: usize = ENTRIES / 4;

/// Each entry is an address above the byte's unwritten bits and its contents.
static TABLE: [AtomicU64; ENTRIES] = [const { AtomicU64::new(0) }; ENTRIES];

fn entry(address: usize) -> &'static AtomicU64 {
    &TABLE[(address + address / ENTRIES * 0x9e37) % ENTRIES]
}

pub fn copy_mode(address: usize) -> &'static AtomicU8 {
    // SAFETY: the table is reserved before anything runs.
    unsafe { AtomicU8::from_ptr((layout::COPY_MODES + address / PAGE % copies::PAGES) as *mut u8) }
}

#[inline]
pub fn may_be_in_page_of(address: usize) -> bool {
    copy_mode(address).load(Relaxed) == copies::NEVER_INLINE
}

/// The byte's unwritten bits and the contents that it had.
#[inline]
pub fn get(address: usize) -> Option<[u8; 2]> {
    let entry = may_be_in_page_of(address).then(|| entry(address).load(Relaxed))?;
    (entry >> 16 == address as u64).then_some([(entry >> 8) as u8, entry as u8])
}

pub fn set(address: usize, odd: Option<[u8; 2]>) {
    let Some([unwritten, contents]) = odd else {
        return get(address).into_iter().for_each(|_| entry(address).store(0, Relaxed));
    };
    if !may_be_in_page_of(address) {
        copy_mode(address).store(copies::NEVER_INLINE, Relaxed);
    }
    let new = (address as u64) << 16 | u64::from(unwritten) << 8 | u64::from(contents);
    let evicted = (entry(address).load(Relaxed) >> 16) as usize;
    entry(address).store(new, Relaxed);
    if ![0, address].contains(&evicted) {
        bits::update(evicted, 1 << (evicted % WORD), 0);
    }
}
