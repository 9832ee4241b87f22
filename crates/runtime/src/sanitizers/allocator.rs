//! `<sanitizer/allocator_interface.h>`. libFuzzer counts on its hooks to know which inputs may leak.

use core::ffi::c_int;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memtether_checker::heap::{self, Slot};
use memtether_sys::once::Once;

type Made = extern "C" fn(usize, usize);
type Ending = extern "C" fn(usize);

/// As many pairs as the sanitizers take.
static HOOKS: [Once<(Made, Ending)>; 5] = [const { Once::new() }; 5];
static INSTALLED: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
pub fn has_hooks() -> bool {
    INSTALLED.load(Relaxed) != 0
}

#[cold]
pub fn block_made(slot: Slot) {
    HOOKS.iter().map_while(Once::get).for_each(|(made, _)| made(slot.start(), slot.size()));
}

#[cold]
pub fn block_ending(slot: Slot) {
    HOOKS.iter().map_while(Once::get).for_each(|(_, ending)| ending(slot.start()));
}

/// Gives how many pairs there now are, or zero if this one is refused.
#[unsafe(no_mangle)]
extern "C" fn __sanitizer_install_malloc_and_free_hooks(made: Option<Made>, ending: Option<Ending>) -> c_int {
    let Some(pair) = made.zip(ending) else { return 0 };
    let index = INSTALLED.fetch_add(1, Relaxed);
    HOOKS.get(index).map(|hook| hook.get_or_init(|| pair)).map_or(0, |_| index as c_int + 1)
}

fn block_around(address: usize) -> Option<Slot> {
    heap::slot_at(address).filter(|slot| slot.is_live() && (slot.start() == address || slot.bytes().contains(&address)))
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_get_allocated_begin(address: usize) -> usize {
    block_around(address).map_or(0, Slot::start)
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_get_ownership(address: usize) -> c_int {
    block_around(address).is_some_and(|slot| slot.start() == address).into()
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_get_allocated_size(address: usize) -> usize {
    block_around(address).map_or(0, Slot::size)
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_get_allocated_size_fast(address: usize) -> usize {
    __sanitizer_get_allocated_size(address)
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_get_estimated_allocated_size(size: usize) -> usize {
    size
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_get_current_allocated_bytes() -> usize {
    heap::live_blocks().map(Slot::size).sum()
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_get_heap_size() -> usize {
    heap::footprint()
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_get_free_bytes() -> usize {
    heap::footprint().saturating_sub(__sanitizer_get_current_allocated_bytes())
}
