//! The program's own anonymous and shared mappings that end inside a page. The rest of that page is forbidden.
//!
//! Libraries' mappings and those of files are left alone, since allocators and parsers count on whole pages.

use crate::shadow::{self, FORBIDDEN};
use crate::state::Local;
use crate::{hooks, report};
use alloc::collections::BTreeMap;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use memtether_checker::allocation::Function;
use memtether_checker::stacks::{self, StackId};
use memtether_finding::{Segment, raw};
use memtether_sys::PAGE;
use memtether_translator::{Mutex, Thread};

/// By start: the end, and where it was made.
static MAPPINGS: Mutex<BTreeMap<usize, (usize, StackId)>> = Mutex::new(BTreeMap::new());
static HAS_HAD_ANY: AtomicBool = AtomicBool::new(false);

/// The thread is at the system call, in the C library's function.
pub fn add(thread: &Thread, bytes: Range<usize>, function: Function) {
    let checker = &Local::of(thread).checker;
    let caller = || stacks::callers(checker, report::here(thread)).next();
    if !bytes.end.is_multiple_of(PAGE)
        && let Some(caller) = caller().filter(|caller| hooks::is_in_dynamic_executable(caller.address))
    {
        HAS_HAD_ANY.store(true, Relaxed);
        MAPPINGS.lock().insert(bytes.start, (bytes.end, stacks::record(checker, caller, function)));
        shadow::fill(bytes.end..bytes.end.next_multiple_of(PAGE), FORBIDDEN);
    }
}

/// Forgets every mapping that has a part of the range.
pub fn remove(range: Range<usize>) {
    let first = at(range.start).map_or(range.start, |(bytes, _)| bytes.start);
    for (_, (end, _)) in MAPPINGS.lock().extract_if(first..range.end.max(first), |_, _| true) {
        shadow::fill(end..end.next_multiple_of(PAGE), shadow::WRITTEN);
    }
}

/// The mapping whose pages have an address.
#[inline]
fn at(address: usize) -> Option<(Range<usize>, StackId)> {
    HAS_HAD_ANY.load(Relaxed).then_some(())?;
    let (&start, &(end, stack)) = MAPPINGS.lock().range(..=address).next_back()?;
    (address < end.next_multiple_of(PAGE)).then_some((start..end, stack))
}

#[inline]
pub fn room(address: usize) -> Option<usize> {
    at(address).map(|(bytes, _)| bytes.end.saturating_sub(address))
}

pub fn describe(address: usize) -> Option<raw::Block> {
    let (bytes, stack) = at(address)?;
    let segment = if stack.function() == Function::Shmat.name() { Segment::SharedMemory } else { Segment::Mapping };
    let (start, size, allocator) = (bytes.start as u64, bytes.len() as u64, stack.function().into());
    Some(raw::Block { segment, start, size, variable: None, allocator, allocated: stack.frames(), end: None })
}
