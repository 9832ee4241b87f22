//! `malloc`, `operator new` and their families, done by the checker's heap.
//!
//! A request that cannot be met goes on to the real function, which sets `errno` or throws.

use alloc::{format, vec::Vec};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memtether_checker::allocation::{Call, FAMILIES_MUST_MATCH, Function, Resized};
use memtether_checker::heap::{self, Flags, Slot};
use memtether_checker::{block::Block, reporter, stacks::Caller};
use memtether_finding::{Kind, raw::Event};
use memtether_sys::{PAGE, errno};
use memtether_translator::{Flow, Helper, Image, Reg, Role, Symbol, SymbolKind, Thread, Variant};

const ALIGNMENT: usize = 16;
/// Bits of an operator's argument.
const ARRAY: usize = 1;
const SIZED: usize = 2;
const ALIGNED: usize = 4;
const ALIGNMENT_BITS: u32 = 0x7f << Flags::ENGINE_SHIFT;

static REAL_MALLOC: AtomicUsize = AtomicUsize::new(0);
static REAL_FREE: AtomicUsize = AtomicUsize::new(0);

/// What a tool adds to the heap's work.
pub trait Heap {
    /// The variant in which a function that has been replaced runs after all.
    const ENTERED: Variant;

    /// The thread is at the first instruction of a function that has `count` arguments.
    fn call(thread: &Thread, function: Function, count: usize) -> Call<'_>;

    fn made(slot: Slot, is_zeroed: bool);

    /// The program now holds a block: a new one, or whichever `realloc` has left it with.
    fn handed_out(_call: Call, _slot: Slot) {}

    /// The program has asked to free an address, which may be no block's.
    fn expect_release(_address: usize) {}

    fn freeing(thread: &Thread, slot: Slot);

    /// `realloc` has been called. If it moves the block, the checker's `Engine` is told.
    fn resizing(_thread: &Thread, _address: usize) {}

    fn resized(slot: Slot, old_size: usize);

    /// Writes the result of `posix_memalign` where the program wants it.
    fn store_result(thread: &Thread, caller: Caller, result: usize, address: usize);
}

/// The function at `address` is to call `helper` with `argument`, and to return if that resumes.
pub struct Replacement {
    pub address: usize,
    pub helper: Helper,
    pub argument: usize,
}

/// Empty if no `malloc` has been found, here or before.
pub fn allocator<'a, H: Heap>(symbols: impl Iterator<Item = Symbol<'a>>) -> Vec<Replacement> {
    let functions: [(&str, Helper); 10] = [
        ("malloc", malloc::<H>),
        ("free", free::<H>),
        ("calloc", calloc::<H>),
        ("realloc", realloc::<H>),
        ("aligned_alloc", memalign::<H>),
        ("memalign", memalign::<H>),
        ("posix_memalign", posix_memalign::<H>),
        ("valloc", valloc::<H>),
        ("pvalloc", pvalloc::<H>),
        ("malloc_usable_size", usable_size::<H>),
    ];
    let mut found = Vec::new();
    for symbol in symbols.filter(|symbol| symbol.kind == SymbolKind::Function) {
        let Some(&(name, helper)) = functions.iter().find(|(name, _)| symbol.is_named(name)) else { continue };
        if name == "malloc" {
            let _ = REAL_MALLOC.compare_exchange(0, symbol.range.start, Relaxed, Relaxed);
        }
        if name == "free" {
            REAL_FREE.store(symbol.range.start, Relaxed);
        }
        found.push(Replacement { address: symbol.range.start, helper, argument: 0 });
    }
    found.retain(|_| REAL_MALLOC.load(Relaxed) != 0);
    found
}

pub fn is_free(function: usize) -> bool {
    function == REAL_FREE.load(Relaxed)
}

/// Whether it is a `new`, and its form.
fn operator(symbol: &Symbol) -> Option<(bool, usize)> {
    let forms = [("_Znwm", true, 0), ("_Znam", true, ARRAY), ("_ZdlPv", false, 0), ("_ZdaPv", false, ARRAY)];
    let (prefix, is_new, mut form) = forms.into_iter().find(|(prefix, ..)| symbol.starts_with(prefix))?;
    let mut rest = &symbol.name()[prefix.len()..];
    for (parameter, bit) in [("m", SIZED), ("St11align_val_t", ALIGNED), ("RKSt9nothrow_t", 0)] {
        if let Some(shorter) = rest.strip_prefix(parameter.as_bytes()) {
            (rest, form) = (shorter, form | bit);
        }
    }
    rest.is_empty().then_some((is_new, form))
}

/// Those of the C++ library, unless the program has its own.
pub fn operators<'a, H: Heap>(symbols: impl Iterator<Item = Symbol<'a>>) -> Vec<Replacement> {
    let replacement = |symbol: Symbol| {
        let (is_new, argument) = operator(&symbol).filter(|_| FAMILIES_MUST_MATCH.load(Relaxed))?;
        Some(Replacement { address: symbol.range.start, helper: if is_new { new::<H> } else { delete::<H> }, argument })
    };
    symbols.filter_map(replacement).collect()
}

/// The standard has the library's other operators call those that the program replaces.
pub fn look_for_own_operators(image: &Image) {
    let hidden = (image.role == Role::Executable).then(|| image.all_symbols()).into_iter().flatten();
    if image.dynamic_symbols().chain(hidden).any(|it| it.kind == SymbolKind::Function && operator(&it).is_some()) {
        leave_operators_alone();
    }
}

fn leave_operators_alone() {
    FAMILIES_MUST_MATCH.store(false, Relaxed);
}

#[inline(always)]
fn allocate<H: Heap>(call: Call, size: usize, alignment: usize) -> Option<usize> {
    let slot = call.allocate(size, alignment)?;
    H::made(slot, call.function == Function::Calloc);
    H::handed_out(call, slot);
    Some(slot.start())
}

#[inline(always)]
fn release<H: Heap>(thread: &Thread, function: Function, sized: Option<usize>, alignment: usize) {
    let (call, address) = (H::call(thread, function, 1), thread[Reg::Rdi]);
    if address == 0 {
        return;
    }
    H::expect_release(address);
    if let Some(slot) = call.check_release(address, sized) {
        if slot.flags().0 & ALIGNMENT_BITS != alignment_flags(alignment).0 {
            report_other_alignment(call, slot, alignment);
        }
        H::freeing(thread, slot);
        call.release(slot, call.stack());
    }
}

/// What a block from an aligned `operator new` keeps of its alignment. Zero stands for the forms that take none.
#[inline(always)]
fn alignment_flags(alignment: usize) -> Flags {
    Flags((usize::BITS - alignment.leading_zeros()) << Flags::ENGINE_SHIFT)
}

#[cold]
fn report_other_alignment(call: Call, slot: Slot, given: usize) {
    // The wrong family has been reported already.
    if !slot.flags().is_of(call.function.family()) || !FAMILIES_MUST_MATCH.load(Relaxed) {
        return;
    }
    let made = (1u128 << ((slot.flags().0 & ALIGNMENT_BITS) >> Flags::ENGINE_SHIFT) >> 1) as usize;
    let [given, made] =
        [given, made].map(|it| if it == 0 { "no alignment".into() } else { format!("an alignment of {it}") });
    reporter::report(call.thread, call.caller, Kind::MismatchedFree, |finding| {
        let message = format!("`{}` with {given}, of a block that was made with {made}", call.function.name());
        finding.event = Event::Rule { message };
        finding.block = Block::at(slot.start()).map(|block| block.describe());
    });
}

#[inline(always)]
pub fn live_block(start: usize) -> Option<Slot> {
    heap::slot_at(start).filter(|slot| slot.is_live() && slot.start() == start)
}

#[inline(always)]
fn answer<H: Heap>(thread: &mut Thread, result: Option<usize>) -> Flow {
    let Some(result) = result else {
        (thread[Reg::Rdi], thread.pc, thread.variant) = (usize::MAX, REAL_MALLOC.load(Relaxed), H::ENTERED);
        return Flow::Jump;
    };
    thread[Reg::Rax] = result;
    Flow::Resume
}

fn malloc<H: Heap>(thread: &mut Thread, _: usize) -> Flow {
    answer::<H>(thread, allocate::<H>(H::call(thread, Function::Malloc, 1), thread[Reg::Rdi], ALIGNMENT))
}

fn calloc<H: Heap>(thread: &mut Thread, _: usize) -> Flow {
    let size = thread[Reg::Rdi].saturating_mul(thread[Reg::Rsi]);
    answer::<H>(thread, allocate::<H>(H::call(thread, Function::Calloc, 2), size, ALIGNMENT))
}

fn free<H: Heap>(thread: &mut Thread, _: usize) -> Flow {
    release::<H>(thread, Function::Free, None, 0);
    Flow::Resume
}

fn realloc<H: Heap>(thread: &mut Thread, _: usize) -> Flow {
    let (address, size) = (thread[Reg::Rdi], thread[Reg::Rsi]);
    if address != 0 && size == 0 {
        release::<H>(thread, Function::Realloc, None, 0);
        return answer::<H>(thread, Some(0));
    }
    let call = H::call(thread, Function::Realloc, 2);
    H::resizing(thread, address);
    let result = match (address != 0).then(|| call.reallocate(address, size)) {
        Some(Resized::Moved { slot, .. }) => Some(slot.start()),
        Some(Resized::InPlace { slot, old_size }) => {
            H::resized(slot, old_size);
            Some(address)
        }
        Some(Resized::Failed) if live_block(address).is_some() => None,
        // After a bad release, the program can still go on with a new block.
        _ => return answer::<H>(thread, allocate::<H>(call, size, ALIGNMENT)),
    };
    live_block(result.unwrap_or(address)).inspect(|&slot| H::handed_out(call, slot));
    answer::<H>(thread, result)
}

/// As glibc does, it rounds an alignment up to a power of two.
fn memalign<H: Heap>(thread: &mut Thread, _: usize) -> Flow {
    let (call, alignment) = (H::call(thread, Function::Memalign, 2), thread[Reg::Rdi].checked_next_power_of_two());
    answer::<H>(thread, alignment.and_then(|alignment| allocate::<H>(call, thread[Reg::Rsi], alignment)))
}

fn valloc<H: Heap>(thread: &mut Thread, _: usize) -> Flow {
    answer::<H>(thread, allocate::<H>(H::call(thread, Function::Memalign, 1), thread[Reg::Rdi], PAGE))
}

fn pvalloc<H: Heap>(thread: &mut Thread, _: usize) -> Flow {
    thread[Reg::Rdi] = thread[Reg::Rdi].checked_next_multiple_of(PAGE).unwrap_or(usize::MAX);
    valloc::<H>(thread, 0)
}

fn posix_memalign<H: Heap>(thread: &mut Thread, _: usize) -> Flow {
    let [result, alignment, size, ..] = thread.arguments();
    let call = H::call(thread, Function::PosixMemalign, 3);
    let status = if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
        errno::EINVAL
    } else if let Some(address) = allocate::<H>(call, size, alignment) {
        H::store_result(thread, call.caller, result, address);
        0
    } else {
        errno::ENOMEM
    };
    answer::<H>(thread, Some(status as usize))
}

/// No more than was asked for, since no more may be touched.
fn usable_size<H: Heap>(thread: &mut Thread, _: usize) -> Flow {
    answer::<H>(thread, Some(live_block(thread[Reg::Rdi]).map_or(0, Slot::size)))
}

/// What the real operator then allocates is `malloc`'s.
fn run_real_operator<H: Heap>(thread: &mut Thread) -> Flow {
    leave_operators_alone();
    thread.variant |= H::ENTERED;
    Flow::Jump
}

fn new<H: Heap>(thread: &mut Thread, form: usize) -> Flow {
    let function = if form & ARRAY == 0 { Function::New } else { Function::NewArray };
    let alignment = if form & ALIGNED == 0 { ALIGNMENT } else { thread[Reg::Rsi] };
    let address =
        alignment.is_power_of_two().then(|| allocate::<H>(H::call(thread, function, 1), thread[Reg::Rdi], alignment));
    match address.flatten() {
        None => run_real_operator::<H>(thread),
        Some(address) => {
            if form & ALIGNED != 0 {
                live_block(address).inspect(|slot| slot.add_flag(alignment_flags(alignment)));
            }
            answer::<H>(thread, Some(address))
        }
    }
}

fn delete<H: Heap>(thread: &mut Thread, form: usize) -> Flow {
    let function = if form & ARRAY == 0 { Function::Delete } else { Function::DeleteArray };
    let sized = (form & SIZED != 0).then(|| thread[Reg::Rsi]);
    let alignment = if form & ALIGNED == 0 { 0 } else { thread[if sized.is_some() { Reg::Rdx } else { Reg::Rsi }] };
    release::<H>(thread, function, sized, alignment);
    Flow::Resume
}
