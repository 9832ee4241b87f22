//! What the annotations of pools and Valgrind's client requests do in a program built by `memtether cc`.

pub mod views;

use crate::judge::Pointer;
use crate::trampoline::slow_paths;
use crate::{host, shadow, thread, uninit};
use core::ops::Range;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};
use memtether_abi::{Bytes, Checks, Id, Origin, Record};
use memtether_checker::descriptor::Descriptor;
use memtether_checker::pools::{self, Annotation, Host, Marks};
use memtether_checker::{block::Block, space::Area, stacks::Caller};
use memtether_finding::raw;
use memtether_native::{caller, readable};
use memtether_sys::{PAGE, program};

/// A local with poison has a copy of its record, from here. Its slot's next local will have its own record again.
static RECORDS: [[AtomicU8; Record::LONGEST]; 64] = [const { [const { AtomicU8::new(0) }; Record::LONGEST] }; 64];

fn has_copied_record(local: &Descriptor) -> bool {
    RECORDS.as_ptr_range().contains(&(local.detail.get() as *const _))
}

fn copy_record(local: &Descriptor) {
    let (copy, mut bytes) = (&RECORDS[local.detail.get() % (RECORDS.len() - 1)], [0; Record::LONGEST]);
    program::read(local.detail.get(), &mut bytes);
    copy.iter().zip(bytes).for_each(|(to, byte)| to.store(byte, Relaxed));
    local.detail.set(copy.as_ptr() as usize);
}

/// Drops what an earlier local has left in this one's slot.
fn clean_slot(address: usize) {
    if let Some(local) = Block::at(address) {
        pools::forget(local.extent.clone());
        shadow::forget(local.extent);
    }
}

pub struct Compiled;

impl Marks for Compiled {
    /// Only code that was not rebuilt has its locals on the real stack.
    fn host(&self, range: Range<usize>, is_on_stack: bool) -> Option<Host> {
        let id = shadow::block_at(range.start);
        let (block, is_local) = (Descriptor::of(id), Area::Locals.range().contains(&range.start));
        if is_on_stack || !block.admits(range.start, 1) {
            return None;
        }
        if is_local && pools::is_used() && !has_copied_record(block) {
            clean_slot(range.start);
            copy_record(block);
        }
        // Nothing says where memory that is none of our blocks ends.
        let limit = if id == Id::UNKNOWN { self.first_outside(range) } else { None };
        Some(Host { id, bytes: block.start.get()..limit.unwrap_or(block.end.get()), is_local })
    }

    fn poison_changed(&self, range: Range<usize>, host: &Host, is_poisoned: bool) {
        if is_poisoned { views::poisoned(range, host) } else { views::unpoisoned(range, host) }
    }

    fn host_ended(&self, bytes: Range<usize>) {
        shadow::forget(bytes);
    }

    fn is_current(&self, address: usize) -> bool {
        let is_current =
            !Area::Locals.range().contains(&address) || has_copied_record(Descriptor::of(shadow::block_at(address)));
        if !is_current {
            clean_slot(address);
        }
        is_current
    }

    fn first_outside(&self, range: Range<usize>) -> Option<usize> {
        let block = Descriptor::of(shadow::block_at(range.start));
        if !block.admits(range.start, 1) {
            Some(range.start)
        } else if block.id() == Id::UNKNOWN {
            let mut pages = (range.start / PAGE * PAGE..range.end).step_by(PAGE);
            pages.find(|&page| !readable::is_mapped(page)).map(|page| page.max(range.start))
        } else {
            Some(block.end.get()).filter(|&end| end < range.end)
        }
    }

    /// A byte with any unwritten bit counts as wholly unwritten.
    fn set_unwritten(&self, range: Range<usize>, bits: u8) {
        if bits == 0 {
            uninit::bits::clear(range);
        } else if host::checks().has(Checks::UNINIT) {
            uninit::declare_unwritten(range);
        }
    }

    fn unwritten_bits(&self, address: usize) -> u8 {
        self.first_unwritten(address..address + 1).map_or(0, |_| u8::MAX)
    }

    fn first_unwritten(&self, range: Range<usize>) -> Option<usize> {
        uninit::first_unwritten(range)
    }

    fn origin(&self, _: Caller, address: usize) -> Option<raw::Block> {
        uninit::origins::describe(Origin::at(address))
    }
}

pub fn annotate<R>(caller: Caller, work: impl FnOnce(Annotation) -> R) -> R {
    thread::with(|state| work(Annotation { thread: &state.checker, caller }))
}

#[unsafe(no_mangle)]
extern "C" fn __asan_poison_memory_region(start: usize, size: usize) {
    annotate(caller(), |annotation| annotation.poison(pools::span(start, size)));
}

#[unsafe(no_mangle)]
extern "C" fn __asan_unpoison_memory_region(start: usize, size: usize) {
    annotate(caller(), |annotation| annotation.unpoison(pools::span(start, size)));
}

/// Gives the first byte of the range that may not be accessed, or null.
#[unsafe(no_mangle)]
extern "C" fn __asan_region_is_poisoned(start: usize, size: usize) -> usize {
    pools::requests::first_forbidden(pools::span(start, size)).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn __asan_address_is_poisoned(address: usize) -> core::ffi::c_int {
    (__asan_region_is_poisoned(address, 1) != 0).into()
}

#[unsafe(no_mangle)]
extern "C" fn __asan_describe_address(address: usize) {
    memtether_checker::debugger::memtether_describe(address);
}

/// The pass puts it in the place of a client request's assembly.
#[unsafe(no_mangle)]
extern "C" fn __memtether_request(words: &[usize; 6], default: usize) -> usize {
    let answer = annotate(caller(), |annotation| annotation.request(*words, &memtether_native::check_leaks));
    answer.or_else(|| crate::races::request(*words)).unwrap_or(default)
}

slow_paths! {
    /// An access has left the descriptor at its own address. Its host's bounds are checked apart.
    fn check_poison(saved, [address, bytes, ..]) {
        let (owner, bytes) = (shadow::block_at(address), Bytes::unpack(bytes as u64));
        if pools::first_poisoned(pools::span(address, bytes.size as usize)).is_some() {
            Pointer { address, base: address, owner }.check(bytes, saved.caller());
        }
    }
}
