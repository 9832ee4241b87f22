//! The one reservation that holds the heap and the checker's tables, as regions of equal size.
//!
//! It is made at start-up, so a program that later caps its address space can still allocate.

use crate::heap::CLASSES;
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memtether_sys::{Errno, memory};

pub const REGION: usize = 1 << 36;
pub const LENGTH: usize = (Area::Descriptors.regions().end + 1) * REGION;
/// Above where executables are loaded and below libraries.
const PREFERRED: usize = 0x6780_0000_0000;

static BASE: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy)]
pub enum Area {
    /// One region for each size class.
    Heap,
    /// Locals that an engine keeps off the real stack.
    Locals,
    Groups,
    Stacks,
    Descriptors,
}

impl Area {
    /// An empty region stands between the program's memory and our tables.
    const fn regions(self) -> Range<usize> {
        match self {
            Self::Heap => 0..CLASSES,
            Self::Locals => CLASSES + 1..CLASSES + 9,
            Self::Groups => CLASSES + 10..CLASSES + 18,
            Self::Stacks => CLASSES + 18..CLASSES + 19,
            Self::Descriptors => CLASSES + 19..CLASSES + 20,
        }
    }

    pub const fn length(self) -> usize {
        (self.regions().end - self.regions().start) * REGION
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        let (base, regions) = (BASE.load(Relaxed), self.regions());
        base + regions.start * REGION..base + regions.end * REGION
    }
}

pub(crate) fn reserve() -> Result<(), Errno> {
    let start = memory::reserve_near(PREFERRED, LENGTH + REGION)?;
    BASE.store(start.next_multiple_of(REGION), Relaxed);
    for slack in [start..range().start, range().end..start + LENGTH + REGION].into_iter().filter(|it| !it.is_empty()) {
        // SAFETY: it was reserved only to leave room for aligning the rest.
        unsafe { memory::unmap(slack) }?;
    }
    Ok(())
}

/// The whole reservation.
pub fn range() -> Range<usize> {
    BASE.load(Relaxed)..BASE.load(Relaxed) + LENGTH
}
