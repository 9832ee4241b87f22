//! Which local an address in a frame belongs to.
//!
//! Compilers let variables share a slot with each other, and with temporaries that debug information leaves out. Those that
//! share one start at the same address, so where a temporary is possible, only the next slot is surely out of bounds.

use super::dwarf::{Base, Function, Slot};
use super::module_at;
use crate::state::Local;
use alloc::{boxed::Box, collections::BTreeMap};
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memtether_checker::stacks::Caller;
use memtether_finding::raw::Variable;
use memtether_translator::{Mutex, Reg, Thread, memory};

pub const RECENT: usize = 64;

/// By an address in a call.
static FUNCTIONS: Mutex<BTreeMap<usize, Option<&'static Function>>> = Mutex::new(BTreeMap::new());
/// Counts the modules that have been unloaded.
static GENERATION: AtomicUsize = AtomicUsize::new(0);

/// A thread's latest lookups. Zeros are an empty one.
pub struct Recent {
    generation: usize,
    functions: [(usize, Option<&'static Function>); RECENT],
    pub(super) globals: [(usize, usize, bool); RECENT],
}

impl Recent {
    #[inline]
    pub(super) fn fresh(&mut self) -> &mut Self {
        let generation = GENERATION.load(Relaxed);
        if self.generation != generation {
            *self = Self { generation, functions: [(0, None); RECENT], globals: [(0, 0, false); RECENT] };
        }
        self
    }
}

pub fn forget(image: &Range<usize>) {
    FUNCTIONS.lock().extract_if(image.clone(), |_, _| true).for_each(drop);
    GENERATION.fetch_add(1, Relaxed);
}

#[inline]
fn function_at(thread: &Thread, pc: usize) -> Option<&'static Function> {
    let entry = &mut Local::of(thread).variables.fresh().functions[pc % RECENT];
    if entry.0 != pc {
        *entry = (pc, look_up(pc));
    }
    entry.1
}

#[cold]
fn look_up(pc: usize) -> Option<&'static Function> {
    *FUNCTIONS.lock().entry(pc).or_insert_with(|| {
        let module = module_at(pc)?;
        let function = module.index.lock().function_at(&module.file, module.bias, pc)?;
        Some(Box::leak(Box::new(function)))
    })
}

/// The function, what its offsets count from, and the largest variable that has the address, if one is in scope there.
#[inline]
fn find(
    thread: &Thread,
    frame: Caller,
    end: usize,
    address: usize,
) -> Option<(&'static Function, usize, &'static Slot)> {
    let function = function_at(thread, frame.address)?;
    let base = match function.base {
        Base::FrameEnd => end,
        Base::FramePointer => frame.frame_pointer,
        Base::StackPointer => frame.stack_pointer,
    };
    let offset = address.wrapping_sub(base) as isize;
    let holders = || function.slots.iter().filter(|slot| slot.offsets.contains(&offset));
    holders().find(|slot| slot.is_in_scope)?;
    Some((function, base, holders().max_by_key(|slot| slot.offsets.end)?))
}

#[inline]
pub fn limit(thread: &Thread, frame: Caller, end: usize, address: usize) -> Option<usize> {
    let (function, base, slot) = find(thread, frame, end, address)?;
    let own_end = base.wrapping_add_signed(slot.offsets.end);
    if own_end <= address || own_end > end {
        return None;
    }
    if !function.is_optimised {
        return Some(own_end);
    }
    let start = base.wrapping_add_signed(slot.offsets.start);
    let own_end = own_end.max(start.saturating_add(function.largest_unplaced as usize).min(end));
    if function.is_c && !may_be_compilers_copy(thread, frame) {
        return Some(own_end);
    }
    let next = function.slots.iter().map(|it| it.offsets.start).filter(|&start| start >= slot.offsets.end).min();
    Some(next.map_or(end, |next| base.wrapping_add_signed(next).min(end)).max(own_end))
}

/// The compiler's own calls of `memcpy` and `memset` come just after `mov edx, SIZE`.
fn may_be_compilers_copy(thread: &Thread, frame: Caller) -> bool {
    let size = (thread[Reg::Rdx] as u32).to_le_bytes();
    let code: [u8; 32] = memory::read(frame.address - 32).unwrap_or_default();
    code.windows(5).any(|bytes| bytes[0] == 0xba && bytes[1..] == size)
}

pub fn describe(thread: &Thread, frame: Caller, end: usize, address: usize) -> Option<(Range<usize>, Variable)> {
    let (function, base, largest) = find(thread, frame, end, address)?;
    let is_it = |slot: &&Slot| slot.is_in_scope && slot.offsets.contains(&(address.wrapping_sub(base) as isize));
    let slot = function.slots.iter().rfind(is_it).unwrap_or(largest);
    let [start, end] = [slot.offsets.start, slot.offsets.end].map(|offset| base.wrapping_add_signed(offset));
    Some((start..end, slot.variable.clone()))
}
