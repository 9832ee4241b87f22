//! Whether code that does not keep the bits could have written some memory since it was made.
//!
//! If so, the memory is *exposed*: one byte of it that equals the pattern's may have been written as such.

use crate::{host, shadow, thread};
use core::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed};
use memtether_abi::layout::{self, locals};
use memtether_abi::{CHECKED_FUNCTION, Checks};
use memtether_checker::descriptor::Descriptor;
use memtether_checker::heap::{self, Flags, Slot};
use memtether_checker::{block::Block, space::Area, stacks};
use memtether_finding::Segment;
use memtether_native::readable;
use memtether_sys::program;

const REMEMBERED: usize = 1 << 12;
/// It has been given bits from memory that was exposed.
const TAINTED: Flags = Flags((REMEMBERED as u32) << Flags::ENGINE_SHIFT);

/// For allocation stacks, by their number: the number, and whether only checked code asked for the block.
static VERDICTS: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];

/// The eras in which the latest blocks were made, while there is one thread. A block's flags have its position here.
static BIRTHS: [AtomicU64; REMEMBERED] = [const { AtomicU64::new(0) }; REMEMBERED];
static BIRTH_COUNT: AtomicUsize = AtomicUsize::new(0);

#[inline]
fn born_now(slot: Slot) -> u64 {
    (thread::era().get() as u64) << 32 | u64::from(slot.descriptor().id().0)
}

fn unseen_writes() -> &'static AtomicU8 {
    // SAFETY: the page of variables is reserved before anything runs.
    unsafe { AtomicU8::from_ptr(layout::WRITES_ARE_UNSEEN as *mut u8) }
}

/// From now on all memory is exposed.
pub fn expose_all() {
    if unseen_writes().load(Relaxed) == 0 {
        unseen_writes().store(1, Relaxed);
    }
}

/// Another thread, or a `main` that is foreign, can write at any time.
#[inline]
fn is_all_exposed() -> bool {
    unsafe extern "C" {
        safe static __libc_single_threaded: AtomicU8;
    }
    unseen_writes().load(Relaxed) != 0
        || __libc_single_threaded.load(Relaxed) == 0
        || !host::checks().has(Checks::UNINIT_FROM_MAIN)
}

pub fn has_only_checked_code_run() -> bool {
    !is_all_exposed() && !has_run_foreign_code()
}

pub fn has_run_foreign_code() -> bool {
    thread::era().get() != thread::FIRST_ERA
}

#[inline]
pub fn note_birth(slot: Slot) {
    if has_run_foreign_code() && !is_all_exposed() {
        let position = BIRTH_COUNT.load(Relaxed) % REMEMBERED;
        BIRTH_COUNT.store(position + 1, Relaxed);
        BIRTHS[position].store(born_now(slot), Relaxed);
        slot.add_flag(Flags((position as u32) << Flags::ENGINE_SHIFT));
    }
}

fn birth_of_local(address: usize) -> Option<usize> {
    let local = Area::Locals.range().contains(&address).then(|| Descriptor::of(shadow::block_at(address)))?;
    Some(local.history.get() + locals::BIRTH).filter(|&birth| local.is_live() && readable::is(birth))
}

pub fn is_exposed(address: usize) -> bool {
    if is_all_exposed() {
        true
    } else if let Some(slot) = heap::slot_at(address) {
        let position = (slot.flags().0 >> Flags::ENGINE_SHIFT) as usize % REMEMBERED;
        let is_young = || BIRTHS[position].load(Relaxed) == born_now(slot);
        slot.flags().has(TAINTED) || has_run_foreign_code() && !is_young() || !was_made_for_checked_code(slot)
    } else if let Some(birth) = birth_of_local(address) {
        // SAFETY: it can be read.
        (unsafe { program::word(birth) }) != thread::era().get()
    } else {
        let is_shared = |block: Block| matches!(block.segment, Segment::Mapping | Segment::SharedMemory);
        has_run_foreign_code() || Block::at(address).is_some_and(is_shared)
    }
}

pub fn expose(address: usize) {
    if let Some(slot) = heap::slot_at(address) {
        slot.add_flag(TAINTED);
    } else if let Some(birth) = birth_of_local(address).filter(|birth| thread::own().checker.stack().contains(birth)) {
        // SAFETY: the word is ours, in the frame of a function that has not returned.
        unsafe { (birth as *mut usize).write(0) };
    } else {
        thread::era().set(thread::era().get() + 1);
    }
}

/// Foreign code can write a block that it has asked for, even through checked code, with no call that we would see.
/// The frames that started the program are foreign too, but no checked one is under those.
fn was_made_for_checked_code(slot: Slot) -> bool {
    let stack = slot.allocated();
    let verdict = &VERDICTS[stack.0 as usize % VERDICTS.len()];
    if verdict.load(Relaxed) >> 1 != u64::from(stack.0) {
        let is_checked = |address: &&usize| stacks::function_around(**address).is_some_and(is_checked_function);
        let (addresses, inner) = (stack.addresses(), stack.addresses().iter().take_while(is_checked).count());
        let is_trusted = inner > 0 && !addresses[inner..].iter().any(|address| is_checked(&address));
        verdict.store(u64::from(stack.0) << 1 | u64::from(is_trusted), Relaxed);
    }
    verdict.load(Relaxed) & 1 == 1
}

pub fn is_checked_function(start: usize) -> bool {
    let prefix = start.wrapping_sub(16);
    // SAFETY: both ends of the word can be read.
    readable::is(prefix) && readable::is(prefix + 7) && unsafe { program::word(prefix) } as u64 == CHECKED_FUNCTION
}

fn checked_callees() -> &'static [AtomicUsize; layout::CALLEES_SIZE / 8] {
    // SAFETY: the table is reserved before anything runs.
    unsafe { &*(layout::CHECKED_CALLEES as *const _) }
}

/// A function is about to be called through a pointer.
pub fn meet_callee(function: usize) {
    if is_checked_function(function) {
        checked_callees()[function / 16 % checked_callees().len()].store(function, Relaxed);
    } else {
        thread::era().set(thread::era().get() + 1);
    }
    if is_all_exposed() {
        expose_all();
    }
}

/// Other code may come to have the addresses of a module that is being unloaded.
pub fn forget_callees() {
    checked_callees().iter().filter(|it| it.load(Relaxed) != 0).for_each(|it| it.store(0, Relaxed));
}
