//! Reports the operations that compiled checks have found to be undefined.

mod classes;
mod strict;

use crate::judge::Pointer;
use crate::trampoline::slow_paths;
use crate::{host, thread, uninit};
use alloc::{format, vec};
use memtether_abi::{Bytes, Checks, Id, operation};
use memtether_checker::block::Block;
use memtether_checker::reporter;
use memtether_checker::stacks::Caller;
use memtether_finding::Kind;
use memtether_finding::raw::{Event, RawFinding};
use memtether_finding::undefined::{Check, Operation, Type};
use memtether_native::{caller, faults};
use memtether_sys::linux;

/// The operation that the pass has put at an address.
fn operation_at(record: usize) -> Operation {
    // SAFETY: it begins with its length, and is in the module that is calling.
    let bytes = unsafe {
        core::slice::from_raw_parts((record + 2) as *const u8, (record as *const u16).read_unaligned().into())
    };
    operation::decode(bytes).expect("the pass and the runtime are of one build")
}

fn report(kind: Kind, caller: Caller, fill: impl FnOnce(&mut RawFinding)) {
    thread::with(|state| reporter::report(&state.checker, caller, kind, fill));
}

fn event(operation: Operation, values: [usize; 2]) -> Event {
    Event::Undefined { operation, values: [values[0] as u128, values[1] as u128, 0] }
}

fn describe_block(address: usize) -> Option<memtether_finding::raw::Block> {
    Block::at(address).filter(Block::is_live).map(|block| block.describe())
}

/// An access there is a finding of the bounds check, and so is not a second one here.
fn is_out_of_bounds(address: usize) -> bool {
    host::checks().has(Checks::ADDRESS) && Pointer::new(address, address, Id::MISSING).block(1).is_err()
}

fn report_operation(record: usize, values: [u128; 3], caller: Caller) {
    // SAFETY: the check is the first byte after the length.
    let is = |check: Check| unsafe { *(record as *const u8).add(2) } == check as u8;
    if is(Check::PointerOverflow) && values[..2] == [0, 0] {
        return;
    }
    // What an unwritten value would do is down to our pattern. Its use is a finding of its own.
    let is_unwritten = |&value: &u128| uninit::is_from_pattern(value, is(Check::InvalidValue) && value <= 0xff);
    if host::checks().has(Checks::UNINIT) && values.iter().any(is_unwritten) {
        return;
    }
    let kind = if is(Check::NullArgument) { Kind::NullDereference } else { Kind::UndefinedBehavior };
    let kind = if is(Check::Index) { Kind::OutOfBounds } else { kind };
    report(kind, caller, |finding| finding.event = Event::Undefined { operation: operation_at(record), values });
}

slow_paths! {
    fn undefined(saved, [record, first, second, ..]) {
        report_operation(record, [first as u128, second as u128, 0], saved.caller());
    }

    fn undefined_wide(saved, [record, first, second, first_high, second_high, third]) {
        let wide = |low: usize, high: usize| (high as u128) << 64 | low as u128;
        report_operation(record, [wide(first, first_high), wide(second, second_high), third as u128], saved.caller());
    }

    /// It is null or misaligned.
    fn bad_pointer(saved, [record, address, alignment, ..]) {
        let kind = if address == 0 { Kind::NullDereference } else { Kind::UndefinedBehavior };
        if address == 0 || !is_out_of_bounds(address) {
            report(kind, saved.caller(), |finding| {
                (finding.event, finding.block) = (event(operation_at(record), [address, alignment]), describe_block(address));
            });
        }
    }

    /// `access` has the bytes above the logarithm of their alignment.
    fn misaligned(saved, [address, access, ..]) {
        if !is_out_of_bounds(address) {
            report(Kind::UndefinedBehavior, saved.caller(), |finding| {
                let Bytes { size, writes } = Bytes::unpack(access as u64 >> 8);
                // A member is as aligned as its place in the struct makes it, which may be more than its own type asks.
                let whole = if size < 1 << (access as u8) { " of a struct" } else { "" };
                let types = vec![Type::named(format!("{size} byte{}{whole}", if size == 1 { "" } else { "s" }))];
                let operation = Operation { check: Check::BadPointer, types, detail: writes.into() };
                (finding.event, finding.block) = (event(operation, [address, 1 << (access as u8)]), describe_block(address));
            });
        }
    }

    /// Clang's cache has not seen this pair of a vtable and a class.
    fn check_class(saved, [record, object, hash, ..]) {
        if !is_out_of_bounds(object) {
            classes::check(record, object, hash, saved.caller());
        }
    }
}

/// There is no code to go on with.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __memtether_abandon(record: usize) -> ! {
    report_operation(record, [0; 3], caller());
    faults::die(linux::SIGILL)
}
