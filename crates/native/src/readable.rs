//! Which pages can be read. Asking the kernel is slow, so its answers are kept until the program changes a mapping.

use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memtether_checker::space;
use memtether_sys::{PAGE, memory, program};

const ENTRIES: usize = 1024;

/// The last byte of a page, which is never zero.
static KNOWN: [AtomicUsize; ENTRIES] = [const { AtomicUsize::new(0) }; ENTRIES];

#[inline(always)]
fn entry(address: usize) -> &'static AtomicUsize {
    &KNOWN[address / PAGE % ENTRIES]
}

#[inline(always)]
pub fn is_known(address: usize) -> bool {
    entry(address).load(Relaxed) == address | (PAGE - 1)
}

/// If the program has protected a page of the heap, the call that asks would have crashed itself.
#[inline(always)]
pub fn is(address: usize) -> bool {
    space::range().contains(&address) || is_known(address) || learn(address)
}

/// A page that cannot be read now may be one that the program's own fault handler opens.
#[inline(always)]
pub fn is_mapped(address: usize) -> bool {
    is_known(address) || learn(address) || memory::is_mapped(address)
}

/// Sixteen bytes of one page.
#[inline(always)]
pub fn load(address: usize) -> Option<[u8; 16]> {
    // SAFETY: the page is mapped.
    is(address).then(|| unsafe { program::vector(address) })
}

#[cold]
fn learn(address: usize) -> bool {
    let can = program::is_readable(address);
    if can {
        entry(address).store(address | (PAGE - 1), Relaxed);
    }
    can
}

pub(crate) fn forget(range: Range<usize>) {
    for entry in range.clone().step_by(PAGE).take(ENTRIES).map(entry) {
        if (range.start..range.end.saturating_add(PAGE)).contains(&entry.load(Relaxed)) {
            entry.store(0, Relaxed);
        }
    }
}
