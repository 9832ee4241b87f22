//! What the checker and the replaced functions ask of this runtime.

use crate::sanitizers::allocator;
use crate::{locals, races, shadow, stamps, strays, thread, trampoline, uninit};
use alloc::{vec, vec::Vec};
use core::ops::Range;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use memtether_abi::{Checks, Id, layout};
use memtether_checker::{Engine, descriptor::Descriptor, fences, heap::Slot, pools, stacks::Caller, stacks::StackId};
use memtether_native::{self as native, Host};
use memtether_sys::{Errno, lock::RawLock};

static CHECKS: AtomicU32 = AtomicU32::new(0);

pub fn add_checks(checks: Checks) {
    native::start::start();
    CHECKS.fetch_or(checks.0, Relaxed);
    if !checks.has(Checks::ADDRESS) {
        fences::stop();
    }
}

/// Those that any module was built with.
#[inline]
pub fn checks() -> Checks {
    Checks(CHECKS.load(Relaxed))
}

struct Compiled;

native::install_host!(Compiled);

impl Engine for Compiled {
    fn own_memory(&self, visit: &mut dyn FnMut(Range<usize>)) {
        shadow::reserved()
            .iter()
            .cloned()
            .chain([strays::memory()])
            .filter(|it| !it.is_empty())
            .chain(memtether_races::own_memory())
            .for_each(visit);
    }

    fn ownership_changed(&self, range: Range<usize>) {
        memtether_races::forget_accesses(range.clone());
        pools::forget(range.clone());
        shadow::forget(range);
    }

    fn marks(&self) -> Option<&'static dyn pools::Marks> {
        Some(&crate::annotations::Compiled)
    }

    #[cfg(not(feature = "static-link"))]
    fn has_own_operators(&self, address: usize) -> bool {
        native::calls::has_own_operators(address)
    }

    fn is_free(&self, function: usize) -> bool {
        native::is_free(function)
    }

    fn heap_grew(&self, slots: Range<usize>, slot_size: usize, first: Id) {
        memtether_races::heap_grew(slots.clone(), slot_size);
        shadow::fill_for_slots(slots, slot_size, first);
    }

    fn expect_block(&self, start: usize) {
        memtether_sys::program::prefetch(shadow::entry(start).as_ptr() as usize);
        memtether_races::expect(start);
    }

    fn bytes_moved(&self, from: Slot, to: Slot) {
        if checks().has(Checks::UNINIT) {
            uninit::move_block(from, to);
        }
    }

    fn is_half_made(&self, slot: Slot) -> bool {
        uninit::has_pattern_over_fence(slot)
    }

    fn around_sweep(&self) {
        strays::purge();
    }

    fn strays(&self, visit: &mut dyn FnMut(usize, Slot)) {
        strays::of_heap(visit);
    }
}

impl Host for Compiled {
    fn reserve(&self) -> Result<(), Errno> {
        shadow::reserve()?;
        uninit::bits::choose_pattern();
        fences::start();
        memtether_checker::start(&Compiled, Some(layout::TABLE))?;
        thread::publish_offset();
        trampoline::start();
        locals::start();
        stamps::start();
        Ok(())
    }

    fn reserved_bytes(&self) -> usize {
        shadow::RANGE.len() + memtether_races::own_memory().map(|it| it.len()).sum::<usize>()
    }

    fn is_forbidden(&self, address: usize) -> bool {
        shadow::is_forbidden(address)
    }

    fn is_lookup(&self, instruction: usize) -> bool {
        shadow::is_read_by(instruction)
    }

    #[inline(always)]
    fn block_at(&self, address: usize) -> Option<&'static Descriptor> {
        Some(shadow::block_at(address)).filter(|&id| id != Id::UNKNOWN).map(Descriptor::of)
    }

    fn new_thread_state(&self) -> &'static native::thread::State {
        thread::new_state()
    }

    fn thread_ended(&self, state: &'static native::thread::State) {
        thread::end(state);
    }

    fn locks(&self) -> Vec<&'static RawLock> {
        [vec![strays::lock()], races::locks()].concat()
    }

    #[inline(always)]
    fn block_made(&self, slot: Slot) {
        if self.checks_leaks() {
            stamps::block_made(slot);
        }
        if memtether_races::has_threads() {
            races::block_made(slot.bytes());
        }
        if allocator::has_hooks() {
            allocator::block_made(slot);
        }
    }

    #[inline(always)]
    fn block_grew(&self, slot: Slot, kept: usize, is_zeroed: bool) {
        if checks().has(Checks::UNINIT) {
            uninit::begin_block(slot, kept, is_zeroed);
        }
    }

    #[inline(always)]
    fn block_ending(&self, slot: Slot, caller: Caller) {
        if allocator::has_hooks() {
            allocator::block_ending(slot);
        }
        if memtether_races::is_started() {
            races::block_ending(slot.bytes(), caller);
        }
    }

    fn started(&self, options: &memtether_options::Options) -> bool {
        // SAFETY: the page of variables has been reserved.
        unsafe { (layout::REPORTS_FAILURES as *mut bool).write(options.failed_calls) };
        true
    }

    fn forked(&self) {
        races::forked();
    }

    fn checks_leaks(&self) -> bool {
        checks().has(Checks::LEAK)
    }

    #[inline]
    fn block_freeing(&self, slot: Slot, kept: usize, stack: StackId) {
        if self.checks_leaks() {
            stamps::holder_freed(slot, kept, stack);
        }
    }

    fn block_moved(&self, from: Range<usize>, to: usize) {
        strays::copied(to, from.start, from.len(), to);
    }
}
