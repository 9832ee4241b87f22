//! The program's allocation functions, with the checks of each release.

use crate::block::Block;
use crate::heap::{self, Flags, Slot};
use crate::stacks::{self, Caller, StackId};
use crate::{Thread, fences, handles, pools, reporter, sweep};
use core::ops::Range;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use memtether_abi::layout::GRANULE;
use memtether_finding::{Kind, raw::Event};
use memtether_sys::{PAGE, linux, memory};

/// From this size, a request is held against the machine's memory and the program's limit.
const LARGE: usize = 1 << 20;
/// From this size, `realloc` moves pages and not bytes.
const MOVED_BY_PAGES: usize = 32 << 20;

/// The cap that the program has put on its address space, which the heap's reservation would otherwise escape.
pub static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);
/// Cleared if the program has its own `operator new` or `delete`, which may pair with any function.
pub static FAMILIES_MUST_MATCH: AtomicBool = AtomicBool::new(true);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Malloc,
    New,
    NewArray,
}

macro_rules! functions {
    ($($variant:ident $name:literal $family:ident,)*) => {
        /// A function that makes or ends a block.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Function { $($variant,)* }

        impl Function {
            pub(crate) const NAMES: &[&str] = &[$($name,)*];

            pub const fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }

            #[inline]
            pub const fn family(self) -> Family {
                match self { $(Self::$variant => Family::$family,)* }
            }
        }
    };
}

functions! {
    Malloc "malloc" Malloc,
    Calloc "calloc" Malloc,
    Realloc "realloc" Malloc,
    AlignedAlloc "aligned_alloc" Malloc,
    Memalign "memalign" Malloc,
    PosixMemalign "posix_memalign" Malloc,
    Free "free" Malloc,
    New "new" New,
    Delete "delete" New,
    NewArray "new[]" NewArray,
    DeleteArray "delete[]" NewArray,
    Mmap "mmap" Malloc,
    Mremap "mremap" Malloc,
    Shmat "shmat" Malloc,
}

/// A call of one of those functions.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub thread: &'a Thread,
    pub caller: Caller,
    pub function: Function,
}

/// What `realloc` did.
pub enum Resized {
    /// The block was not a live one, which has been reported, or there is no memory.
    Failed,
    InPlace {
        slot: Slot,
        old_size: usize,
    },
    Moved {
        slot: Slot,
        from: Range<usize>,
    },
}

impl Call<'_> {
    #[inline(always)]
    pub fn stack(&self) -> StackId {
        stacks::record(self.thread, self.caller, self.function)
    }

    /// `alignment` must be a power of two. `calloc`'s block is zeroed.
    #[inline(always)]
    pub fn allocate(&self, size: usize, alignment: usize) -> Option<Slot> {
        self.allocate_at(self.stack(), size, alignment, Flags::new(self.function.family()))
    }

    #[inline(always)]
    fn allocate_at(&self, stack: StackId, size: usize, alignment: usize, flags: Flags) -> Option<Slot> {
        if size >= LARGE && !can_afford(size) {
            return None;
        }
        let slot = self.thread.heap.take(size, alignment)?;
        fences::put_up(slot, size, self);
        if self.function == Function::Calloc && !slot.holds_only_zeros() {
            zero(slot.start()..slot.start() + size);
        }
        slot.begin(size, stack, flags);
        if self.thread.ignoring_leaks.get() != 0 {
            slot.add_flag(Flags::IGNORED);
        }
        Some(slot)
    }

    /// The live block that a release names, which must not be null. Anything wrong with the release is reported.
    /// `sized` is what a sized `operator delete` was told.
    #[inline(always)]
    pub fn check_release(&self, address: usize, sized: Option<usize>) -> Option<Slot> {
        fences::prefetch(address);
        match heap::slot_at(address) {
            Some(slot) if slot.start() == address && slot.is_live() => {
                slot.prefetch_neighbours();
                if !slot.flags().is_of(self.function.family()) || sized.is_some_and(|size| size != slot.size()) {
                    self.report_mismatch(slot, sized);
                }
                fences::check_at_release(slot, self);
                Some(slot)
            }
            _ => {
                self.report_bad_address(address);
                None
            }
        }
    }

    /// Frees a block that [`Self::check_release`] gave.
    #[inline(always)]
    pub fn release(&self, slot: Slot, stack: StackId) {
        undo_programs_changes(slot, false);
        let bytes = slot.size() + 2 * GRANULE;
        fences::watch_freed(slot);
        slot.end(stack);
        if !self.thread.heap.put_back(slot) {
            sweep::count_freed(self.thread, bytes);
        }
    }

    /// Moves the block even if it would fit, so that stale pointers to it are found, unless it keeps creeping up in size.
    pub fn reallocate(&self, address: usize, size: usize) -> Resized {
        let Some(old) = self.check_release(address, None) else { return Resized::Failed };
        let from = old.bytes();
        let would_fit = size >= PAGE && heap::class_for(size) == heap::class_for(from.len());
        let needless_moves = if would_fit { old.flags().needless_moves() + 1 } else { 0 };
        if needless_moves > Flags::MOST_MOVES {
            if old.flags().has(Flags::POOL) {
                pools::end_host(old, true);
            }
            fences::move_to(old, size);
            old.resize(size);
            return Resized::InPlace { slot: old, old_size: from.len() };
        }
        let (stack, flags) = (self.stack(), Flags::new(Family::Malloc).with_needless_moves(needless_moves));
        let Some(slot) = self.allocate_at(stack, size, GRANULE, flags) else { return Resized::Failed };
        undo_programs_changes(old, true);
        transfer(from.start..from.start + from.len().min(size), slot.start());
        crate::engine().bytes_moved(old, slot);
        self.release(old, stack);
        Resized::Moved { slot, from }
    }

    #[cold]
    fn report_mismatch(&self, slot: Slot, sized: Option<usize>) {
        if slot.flags().handle() != 0 {
            handles::check_release(slot, self);
        } else if FAMILIES_MUST_MATCH.load(Relaxed) {
            let in_c_terms = match (slot.flags().is_of(Family::Malloc), self.function.family() == Family::Malloc) {
                (true, false) => slot.allocated().addresses().first().copied(),
                (false, true) => Some(self.caller.address),
                _ => None,
            };
            if in_c_terms.is_some_and(|call| crate::engine().has_own_operators(call)) {
                return FAMILIES_MUST_MATCH.store(false, Relaxed);
            }
            self.report(Kind::MismatchedFree, slot.start(), sized);
        }
    }

    #[cold]
    fn report_bad_address(&self, address: usize) {
        /// `new[]` may give an address after the count of elements that it keeps.
        const LONGEST_COUNT: usize = 16;
        let kind = match heap::slot_at(address).filter(|slot| slot.was_ever_used()) {
            Some(slot) if slot.start() == address => Kind::DoubleFree,
            Some(slot)
                if slot.is_live()
                    && slot.flags().is_of(Family::NewArray)
                    && self.function.family() != Family::NewArray
                    && [LONGEST_COUNT / 2, LONGEST_COUNT].contains(&(address - slot.start())) =>
            {
                Kind::MismatchedFree
            }
            _ => Kind::InvalidFree,
        };
        self.report(kind, address, None);
    }

    fn report(&self, kind: Kind, address: usize, sized: Option<usize>) {
        reporter::report(self.thread, self.caller, kind, |finding| {
            let function = self.function.name().into();
            finding.event = Event::Release { function, address: address as u64, sized: sized.map(|size| size as u64) };
            finding.block = Block::at(address).filter(Block::was_ever_used).map(|block| block.describe());
        });
    }
}

/// Whether the system's own allocator would have got this much.
#[cold]
fn can_afford(size: usize) -> bool {
    let limit = LIMIT.load(Relaxed);
    let in_use = || heap::live_blocks().map(Slot::size).sum::<usize>();
    size <= memory::installed() && (heap::footprint() + size <= limit || in_use() + size <= limit)
}

#[inline]
fn zero(bytes: Range<usize>) {
    // SAFETY: the bytes are those of a slot that this thread has just taken.
    unsafe {
        if bytes.len() < LARGE { (bytes.start as *mut u8).write_bytes(0, bytes.len()) } else { memory::discard(bytes) }
    }
}

#[inline]
fn transfer(from: Range<usize>, to: usize) {
    // SAFETY: both are blocks of the heap with that many bytes, and slots this large are whole pages.
    unsafe {
        if from.len() < MOVED_BY_PAGES || memory::move_pages(from.start..from.end.next_multiple_of(PAGE), to).is_err() {
            (to as *mut u8).copy_from_nonoverlapping(from.start as *const u8, from.len());
        }
    }
}

/// Lifts a block's guard pages and poison, at the cost of one test if it has neither.
#[inline(always)]
fn undo_programs_changes(slot: Slot, keeps_bytes: bool) {
    if slot.flags().has(Flags(Flags::GUARDED.0 | Flags::POOL.0)) {
        if slot.flags().has(Flags::GUARDED) {
            remove_guards(slot);
        }
        if slot.flags().has(Flags::POOL) {
            pools::end_host(slot, keeps_bytes);
        }
    }
}

#[cold]
fn remove_guards(slot: Slot) {
    let pages = slot.start() / PAGE * PAGE..slot.bytes().end.next_multiple_of(PAGE);
    // SAFETY: this only allows more.
    let _ = unsafe { memory::protect(pages, linux::PROT_READ | linux::PROT_WRITE) };
}

/// Call before the program changes the protection of these pages, so that no scan of the heap trips on them.
pub fn note_protection(pages: Range<usize>) {
    let mut at = pages.start;
    while let Some(slot) = heap::slot_at(at).filter(|_| at < pages.end) {
        fences::expect_guards();
        slot.add_flag(Flags::GUARDED);
        heap::locate(at).inspect(|(group, _)| group.note_guard());
        at = heap::extent(slot).end;
    }
}
