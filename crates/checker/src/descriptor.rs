//! The table that holds the two ends of every block, out of the program's reach.
//!
//! Invariant: the table is zeroed memory that covers every 32-bit id and is never unmapped, so any id may be read.

use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use memtether_abi::{Id, layout};

static TABLE: AtomicUsize = AtomicUsize::new(0);
static NEXT_OTHER: AtomicU32 = AtomicU32::new(Id::FIRST_OTHER.0);
static NEXT_HEAP: AtomicU32 = AtomicU32::new(Id::FIRST_HEAP.0);

/// A field that other threads and compiled code may change at any time. Reading a stale value is harmless.
#[derive(Default)]
#[repr(transparent)]
pub struct Word(AtomicUsize);

impl Word {
    #[inline]
    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    #[inline]
    pub fn set(&self, value: usize) {
        self.0.store(value, Relaxed);
    }
}

#[repr(C)]
pub struct Descriptor {
    pub start: Word,
    pub end: Word,
    /// Of a local, its anchor. Of a heap block or a mapping, the stacks and flags that its own module defines.
    pub history: Word,
    /// Of a variable, the address of its record. Of a heap block, where a pointer to it was last dropped.
    pub detail: Word,
}

const _: () = {
    use core::mem::offset_of;
    assert!(size_of::<Descriptor>() == Id::STEP as usize * 8);
    assert!(offset_of!(Descriptor, start) == layout::descriptor::START);
    assert!(offset_of!(Descriptor, end) == layout::descriptor::END);
    assert!(offset_of!(Descriptor, history) == layout::descriptor::ANCHOR);
    assert!(offset_of!(Descriptor, detail) == layout::descriptor::RECORD);
};

impl Descriptor {
    #[inline]
    pub fn of(id: Id) -> &'static Self {
        // SAFETY: the module's invariant. Every bit pattern is a descriptor.
        unsafe { core::ptr::NonNull::new_unchecked((TABLE.load(Relaxed) + id.0 as usize * 8) as *mut Self).as_ref() }
    }

    #[inline]
    pub fn id(&self) -> Id {
        Id(((core::ptr::from_ref(self) as usize - TABLE.load(Relaxed)) / 8) as u32)
    }

    #[inline]
    pub fn is_live(&self) -> bool {
        self.end.get() >= self.start.get().max(1)
    }

    /// Whether the block lives and the access lies wholly in it.
    #[inline]
    pub fn admits(&self, address: usize, size: usize) -> bool {
        address >= self.start.get() && address.checked_add(size).is_some_and(|end| end <= self.end.get())
    }
}

pub(crate) fn start(table: usize) {
    TABLE.store(table, Relaxed);
    Descriptor::of(Id::UNKNOWN).start.set(crate::block::NULL_LIMIT);
    Descriptor::of(Id::UNKNOWN).end.set(1 << layout::ADDRESS_BITS);
    Descriptor::of(Id::NO_SLOT).end.set(layout::locals::OUT_OF_SCOPE);
}

fn take(next: &AtomicU32, count: usize, limit: u32) -> Option<Id> {
    let advance =
        |first: u32| u32::try_from(first as usize + count * Id::STEP as usize).ok().filter(|&end| end <= limit);
    next.try_update(Relaxed, Relaxed, advance).ok().map(Id)
}

/// The first of `count` neighbouring descriptors for blocks outside the heap.
pub fn new_others(count: usize) -> Option<Id> {
    take(&NEXT_OTHER, count, Id::FIRST_HEAP.0)
}

pub(crate) fn new_for_heap(count: usize) -> Option<Id> {
    let address = |id: Id| core::ptr::from_ref(Descriptor::of(id)) as usize;
    take(&NEXT_HEAP, count, Id::STRAY_MARK).inspect(|&first| {
        let table = address(Id::FIRST_HEAP)..address(Id(Id::STRAY_MARK));
        memtether_sys::memory::fill_densely(table, address(first)..address(first.after(count as u32)));
    })
}

/// How many descriptors the heap has.
pub(crate) fn heap_count() -> usize {
    ((NEXT_HEAP.load(Relaxed) - Id::FIRST_HEAP.0) / Id::STEP) as usize
}

#[inline]
pub(crate) fn heap_index(descriptor: &Descriptor) -> usize {
    ((descriptor.id().0 - Id::FIRST_HEAP.0) / Id::STEP) as usize
}

/// The start of the heap block whose descriptor is at this address.
pub(crate) fn heap_start_at(address: usize) -> Option<usize> {
    let index =
        address.checked_sub(core::ptr::from_ref(Descriptor::of(Id::FIRST_HEAP)) as usize)? / size_of::<Descriptor>();
    (index < heap_count()).then(|| Descriptor::of(Id::FIRST_HEAP.after(index as u32)).start.get())
}
