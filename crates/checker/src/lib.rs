//! The heap, the block database, stacks and the leak scan that every engine shares.
//!
//! It does not know how it got into the process, and uses neither libc nor thread-local storage. An engine calls
//! [`start`] once, gives each thread a [`Thread`], and routes the program's allocation functions to [`allocation`].
#![no_std]

extern crate alloc;

pub mod allocation;
pub mod block;
pub mod calls;
pub mod debugger;
pub mod descriptor;
pub mod fences;
pub mod fresh;
pub mod handles;
pub mod heap;
pub mod leaks;
pub mod mappings;
pub mod modules;
pub mod pools;
pub mod profile;
pub mod ranges;
pub mod reporter;
mod roots;
pub mod space;
pub mod stacks;
mod sweep;

use core::cell::{Cell, RefCell};
use core::ops::Range;
use memtether_sys::{Errno, lock::RawLock, once::Once};

/// What the checker asks of the engine that it runs in.
pub trait Engine: Sync {
    /// Visits the engine's own mappings, such as its shadow, which hold none of the program's pointers.
    fn own_memory(&self, visit: &mut dyn FnMut(Range<usize>));

    /// The block at these addresses, or the absence of one, has changed. The heap's slots never do.
    fn ownership_changed(&self, _range: Range<usize>) {}

    /// The heap has new slots of this size here, with ids from `first` on, which no thread has taken yet.
    fn heap_grew(&self, _slots: Range<usize>, _slot_size: usize, _first: memtether_abi::Id) {}

    /// A block will soon begin here, so whatever the engine keeps for it is best brought into the cache.
    fn expect_block(&self, _start: usize) {}

    /// `realloc` has copied a block, and is about to free the old one.
    fn bytes_moved(&self, _from: heap::Slot, _to: heap::Slot) {}

    /// Whether a live block's fence is broken only as the engine itself breaks it, for a moment, as it makes a block.
    fn is_half_made(&self, _slot: heap::Slot) -> bool {
        false
    }

    /// How many times as often to sweep. An engine with a large shadow pays more for each byte in quarantine.
    fn sweep_rate(&self) -> usize {
        1
    }

    /// Whether the code at an address may be that of an `operator new` or `delete` which the engine has not replaced.
    fn has_own_operators(&self, _address: usize) -> bool {
        false
    }

    /// Whether the program's calls of `free` go to this address.
    fn is_free(&self, _function: usize) -> bool {
        false
    }

    /// Whether, once the first sweep has been needed, small blocks are reused after a short delay and with no sweep.
    fn recycles(&self) -> bool {
        false
    }

    /// The calling thread's registers, as far as the program may have a pointer only there. It must be on its own stack.
    fn registers(&self) -> [usize; 16] {
        memtether_sys::stack::callee_saved()
    }

    /// Called before and after each sweep, which lets freed blocks be reused.
    fn around_sweep(&self) {}

    /// Whether the word at this address, which looks like a pointer, is only left over from an earlier use of the memory.
    fn is_unwritten(&self, _word: usize) -> bool {
        false
    }

    /// Visits the value of each pointer that is known to have left its heap block, with that block.
    fn strays(&self, _visit: &mut dyn FnMut(usize, heap::Slot)) {}

    /// Visits the program's pointers that only the engine's own memory holds just now.
    fn held_pointers(&self, _visit: &mut dyn FnMut(usize)) {}

    /// An engine that passes annotations on to [`pools`] has these.
    fn marks(&self) -> Option<&'static dyn pools::Marks> {
        None
    }

    /// For a debugger: a variable that the block database does not have.
    fn variable_at(&self, _address: usize) -> Option<memtether_finding::raw::Block> {
        None
    }
}

static ENGINE: Once<&'static dyn Engine> = Once::new();

fn engine() -> &'static dyn Engine {
    *ENGINE.get().expect("the checker has been started")
}

/// Reserves the heap. `descriptors` is the engine's own zeroed descriptor table, if it needs one at a fixed place.
pub fn start(engine: &'static dyn Engine, descriptors: Option<usize>) -> Result<(), Errno> {
    space::reserve()?;
    descriptor::start(descriptors.unwrap_or(space::Area::Descriptors.range().start));
    ENGINE.get_or_init(|| engine);
    Ok(())
}

/// One thread's part of the checker. When the thread ends, it is best handed to the next one.
#[derive(Default)]
pub struct Thread {
    heap: heap::Cache,
    /// While it is not zero, the thread's new blocks are never leaks.
    pub ignoring_leaks: Cell<u32>,
    /// While it is not zero, the thread has no findings.
    muting: Cell<u32>,
    is_editing_pieces: Cell<bool>,
    /// Two stacks that the thread has run on: its own, and the last other one.
    stacks: [Cell<(usize, usize)>; 2],
    memo: RefCell<stacks::Memo>,
    profile: profile::Recorder,
}

impl Thread {
    pub fn set_stack(&self, stack: Range<usize>) {
        self.stacks[0].set((stack.start, stack.end));
        self.stacks[1].take();
        self.muting.take();
        self.memo.try_borrow_mut().iter_mut().for_each(|memo| memo.clear());
    }

    pub fn stack(&self) -> Range<usize> {
        let (start, end) = self.stacks[0].get();
        start..end
    }
}

/// Every lock, outermost first. Hold them all across `fork`, with signals blocked. The engine's own come where a sweep
/// may take them, and where they may be held while blocks are looked up.
pub fn locks(of_engine: &[&'static RawLock]) -> alloc::vec::Vec<&'static RawLock> {
    [
        &[sweep::lock(), reporter::lock(), profile::lock()],
        of_engine,
        &[heap::lock(), modules::lock(), ranges::lock(), pools::lock(), leaks::lock(), leaks::descriptors::lock()],
    ]
    .concat()
}
