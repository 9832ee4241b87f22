//! `malloc`, `operator new` and their families, done by the checker's heap.
//!
//! A request that cannot be met goes on to the real function, which sets `errno` or throws.

use super::{HOOKS, Hook};
use crate::shadow::{self, FORBIDDEN, UNWRITTEN, WRITTEN};
use crate::state::{ENTERED, Local, REGISTERS};
use crate::{origins, report};
use alloc::{format, string::String, vec::Vec};
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memtether_checker::allocation::{Call, FAMILIES_MUST_MATCH, Function, Resized};
use memtether_checker::heap::{self, Slot};
use memtether_checker::reporter;
use memtether_sys::{PAGE, errno, once::Once};
use memtether_translator::{Flow, Helper, Reg, Symbol, SymbolKind, Thread, memory};

const ALIGNMENT: usize = 16;
/// How much is kept forbidden beside a block or a slot where there is more to be had.
const FENCE: usize = PAGE;
/// A slot of this size has only its fences marked while it is unused.
const LARGE_SLOT: usize = 4 * PAGE;

static REAL_MALLOC: AtomicUsize = AtomicUsize::new(0);
pub static REAL_FREE: AtomicUsize = AtomicUsize::new(0);
static OTHER_ALLOCATOR: Once<String> = Once::new();

const ALLOCATOR: &[(&str, Helper)] = &[
    ("malloc", malloc),
    ("free", free),
    ("calloc", calloc),
    ("realloc", realloc),
    ("aligned_alloc", memalign),
    ("memalign", memalign),
    ("posix_memalign", posix_memalign),
    ("valloc", valloc),
    ("pvalloc", pvalloc),
    ("malloc_usable_size", usable_size),
];

/// Bits of an operator's argument.
const ARRAY: usize = 1;
const SIZED: usize = 2;
const ALIGNED: usize = 4;

/// Returns whether there is one.
pub fn add_allocator<'a>(symbols: impl Iterator<Item = Symbol<'a>>) -> bool {
    let mut found = Vec::new();
    for symbol in symbols.filter(|symbol| symbol.kind == SymbolKind::Function) {
        let Some(&(name, helper)) = ALLOCATOR.iter().find(|(name, _)| symbol.is_named(name)) else { continue };
        if name == "malloc" {
            let _ = REAL_MALLOC.compare_exchange(0, symbol.range.start, Relaxed, Relaxed);
        }
        if name == "free" {
            REAL_FREE.store(symbol.range.start, Relaxed);
        }
        found.push((symbol.range.start, Hook::Replaced(helper, 0)));
    }
    let has_malloc = REAL_MALLOC.load(Relaxed) != 0;
    HOOKS.lock().extend(found.into_iter().filter(|_| has_malloc));
    has_malloc
}

fn operator(symbol: &Symbol) -> Option<Hook> {
    let forms: [(_, Helper, _); 4] =
        [("_Znwm", new, 0), ("_Znam", new, ARRAY), ("_ZdlPv", delete, 0), ("_ZdaPv", delete, ARRAY)];
    let (prefix, helper, mut form) = forms.into_iter().find(|(prefix, ..)| symbol.starts_with(prefix))?;
    let mut rest = &symbol.name()[prefix.len()..];
    for (parameter, bit) in [("m", SIZED), ("St11align_val_t", ALIGNED), ("RKSt9nothrow_t", 0)] {
        if let Some(shorter) = rest.strip_prefix(parameter.as_bytes()) {
            (rest, form) = (shorter, form | bit);
        }
    }
    rest.is_empty().then_some(Hook::Replaced(helper, form))
}

pub fn is_operator(symbol: &Symbol) -> bool {
    operator(symbol).is_some()
}

pub fn add_operators<'a>(symbols: impl Iterator<Item = Symbol<'a>>) {
    if FAMILIES_MUST_MATCH.load(Relaxed) {
        HOOKS.lock().extend(symbols.filter_map(|symbol| Some((symbol.range.start, operator(&symbol)?))));
    }
}

/// The standard has the library's other operators call those that the program replaces.
pub fn leave_operators_alone() {
    FAMILIES_MUST_MATCH.store(false, Relaxed);
}

pub fn note_other_allocator(module: String) {
    OTHER_ALLOCATOR.get_or_init(|| module);
}

/// Another `malloc` may be a wrapper around the C library's, which shows only once the program has run.
pub fn say_if_unused() {
    if let Some(module) = OTHER_ALLOCATOR.get().filter(|_| heap::footprint() == 0) {
        reporter::notice(&format!(
            "THE HEAP WAS NOT CHECKED: {module} has a `malloc` of its own; check a build that uses the C library's"
        ));
    }
}

pub fn fence_new_slots(slots: Range<usize>, slot_size: usize) {
    let is_first = heap::slot_at(slots.start - 1).is_none();
    shadow::fill(slots.start - if is_first { FENCE } else { 0 }..slots.start, FORBIDDEN);
    if slot_size < LARGE_SLOT {
        return shadow::fill(slots.start..slots.end + FENCE / 4, FORBIDDEN);
    }
    slots.step_by(slot_size).for_each(|start| shadow::fill(start + slot_size - FENCE..start + slot_size, FORBIDDEN));
}

/// Marks a block from `offset` on, and what follows it.
#[inline]
fn mark(slot: Slot, offset: usize, value: u8) {
    let bytes = slot.bytes();
    shadow::fill(bytes.start + offset..bytes.end, value);
    if bytes.len() >= LARGE_SLOT / 2 {
        shadow::fill(bytes.end..heap::extent(slot).end.min(bytes.end + FENCE), FORBIDDEN);
    }
}

pub fn move_shadow(from: Slot, to: Slot) {
    let length = from.size().min(to.size());
    if shadow::first_marked(from.start()..from.start() + length).is_some() {
        origins::copy(to.start(), from.start(), length);
        shadow::copy(to.start(), from.start(), length);
    } else {
        shadow::fill(to.start()..to.start() + length, WRITTEN);
    }
    mark(to, length, UNWRITTEN);
    shadow::fill(from.bytes(), FORBIDDEN);
}

/// A call whose first `count` arguments must have been written.
#[inline(always)]
fn call(thread: &Thread, function: Function, count: usize) -> Call<'_> {
    let caller = report::caller_of_function(thread);
    if thread.variant & REGISTERS != 0 {
        (0..count).for_each(|index| report::require_argument(thread, caller, function.name(), (index, "")));
    }
    Call { thread: &Local::of(thread).checker, caller, function }
}

#[inline(always)]
fn allocate(call: Call, size: usize, alignment: usize) -> Option<usize> {
    let slot = call.allocate(size, alignment)?;
    mark(slot, 0, if call.function == Function::Calloc { WRITTEN } else { UNWRITTEN });
    Some(slot.start())
}

#[inline(always)]
fn release(thread: &Thread, function: Function, sized: Option<usize>) {
    let (call, address) = (call(thread, function, 1), thread[Reg::Rdi]);
    if address == 0 {
        return;
    }
    memtether_sys::program::prefetch(address.wrapping_add(memtether_translator::layout::SHADOW));
    if let Some(slot) = call.check_release(address, sized) {
        shadow::fill(slot.bytes(), FORBIDDEN);
        call.release(slot, call.stack());
    }
}

#[inline(always)]
fn is_block(address: usize) -> bool {
    heap::slot_at(address).is_some_and(|slot| slot.is_live() && slot.start() == address)
}

#[inline(always)]
fn answer(thread: &mut Thread, result: Option<usize>) -> Flow {
    let Some(result) = result else {
        (thread[Reg::Rdi], thread.pc, thread.variant) = (usize::MAX, REAL_MALLOC.load(Relaxed), ENTERED);
        return Flow::Jump;
    };
    thread[Reg::Rax] = result;
    Flow::Resume
}

fn malloc(thread: &mut Thread, _: usize) -> Flow {
    answer(thread, allocate(call(thread, Function::Malloc, 1), thread[Reg::Rdi], ALIGNMENT))
}

fn calloc(thread: &mut Thread, _: usize) -> Flow {
    let size = thread[Reg::Rdi].saturating_mul(thread[Reg::Rsi]);
    answer(thread, allocate(call(thread, Function::Calloc, 2), size, ALIGNMENT))
}

fn free(thread: &mut Thread, _: usize) -> Flow {
    release(thread, Function::Free, None);
    Flow::Resume
}

fn realloc(thread: &mut Thread, _: usize) -> Flow {
    let (address, size) = (thread[Reg::Rdi], thread[Reg::Rsi]);
    if address != 0 && size == 0 {
        release(thread, Function::Realloc, None);
        return answer(thread, Some(0));
    }
    let call = call(thread, Function::Realloc, 2);
    let result = match (address != 0).then(|| call.reallocate(address, size)) {
        Some(Resized::Moved { slot, .. }) => Some(slot.start()),
        Some(Resized::InPlace { slot, old_size }) => {
            shadow::fill(address + size.min(old_size)..address + old_size, FORBIDDEN);
            mark(slot, old_size.min(size), UNWRITTEN);
            Some(address)
        }
        Some(Resized::Failed) if is_block(address) => None,
        // After a bad release, the program can still go on with a new block.
        _ => allocate(call, size, ALIGNMENT),
    };
    answer(thread, result)
}

/// As glibc does, it rounds an alignment up to a power of two.
fn memalign(thread: &mut Thread, _: usize) -> Flow {
    let (call, alignment) = (call(thread, Function::Memalign, 2), thread[Reg::Rdi].checked_next_power_of_two());
    answer(thread, alignment.and_then(|alignment| allocate(call, thread[Reg::Rsi], alignment)))
}

fn valloc(thread: &mut Thread, _: usize) -> Flow {
    answer(thread, allocate(call(thread, Function::Memalign, 1), thread[Reg::Rdi], PAGE))
}

fn pvalloc(thread: &mut Thread, _: usize) -> Flow {
    thread[Reg::Rdi] = thread[Reg::Rdi].checked_next_multiple_of(PAGE).unwrap_or(usize::MAX);
    valloc(thread, 0)
}

fn posix_memalign(thread: &mut Thread, _: usize) -> Flow {
    let [result, alignment, size, ..] = thread.arguments();
    let call = call(thread, Function::PosixMemalign, 3);
    let status = if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
        errno::EINVAL
    } else if let Some(address) = allocate(call, size, alignment) {
        let word = result..result.saturating_add(size_of::<usize>());
        if shadow::room(result).is_some_and(|room| room < word.len()) || memory::write(result, &address).is_err() {
            report::bad_access(thread, call.caller, word.clone(), report::Access::Write);
        }
        shadow::define(word);
        0
    } else {
        errno::ENOMEM
    };
    answer(thread, Some(status as usize))
}

/// No more than was asked for, since no more may be touched.
fn usable_size(thread: &mut Thread, _: usize) -> Flow {
    answer(thread, Some(shadow::room(thread[Reg::Rdi]).unwrap_or(0)))
}

/// What the real operator then allocates is `malloc`'s.
fn run_real_operator(thread: &mut Thread) -> Flow {
    leave_operators_alone();
    thread.variant |= ENTERED;
    Flow::Jump
}

fn new(thread: &mut Thread, form: usize) -> Flow {
    let function = if form & ARRAY == 0 { Function::New } else { Function::NewArray };
    let alignment = if form & ALIGNED == 0 { ALIGNMENT } else { thread[Reg::Rsi] };
    let address = alignment.is_power_of_two().then(|| allocate(call(thread, function, 1), thread[Reg::Rdi], alignment));
    match address.flatten() {
        None => run_real_operator(thread),
        address => answer(thread, address),
    }
}

fn delete(thread: &mut Thread, form: usize) -> Flow {
    let function = if form & ARRAY == 0 { Function::Delete } else { Function::DeleteArray };
    release(thread, function, (form & SIZED != 0).then(|| thread[Reg::Rsi]));
    Flow::Resume
}
