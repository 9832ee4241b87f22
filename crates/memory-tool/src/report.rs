//! Making findings, and laying blame for those at or inside a library call.

pub use memtether_finding::raw::Access;
pub use memtether_tool_kit::{caller_of_function, here};

use crate::state::{Local, Part, Shadows};
use crate::{origins, shadow, variables};
use alloc::format;
use core::ops::Range;
use memtether_checker::block::{BadAccess, Block};
use memtether_checker::stacks::{self, Caller};
use memtether_checker::{heap, pools, reporter};
use memtether_finding::raw::{self, Call, Event, RawFinding, Use};
use memtether_finding::{Blame, Kind};
use memtether_sys::PAGE;
use memtether_translator::{Thread, memory};

pub fn send(thread: &Thread, place: Caller, kind: Kind, fill: impl FnOnce(&mut RawFinding)) {
    reporter::report(&Local::of(thread).checker, place, kind, fill);
}

/// An address in a gap belongs to the nearer block.
fn heap_owner(address: usize) -> Option<Block> {
    let is_in_heap = shadow::room(address).is_some();
    let near = [0, 16, 32, 64, PAGE].into_iter().flat_map(|step| [address.wrapping_sub(step), address + step]);
    let slots = near.filter(|_| is_in_heap).filter_map(heap::slot_at).filter(|slot| slot.was_ever_used());
    let distance = |slot: &heap::Slot| {
        let (bytes, bias) = (slot.bytes(), if slot.is_live() { 0 } else { 16 });
        match address {
            _ if bytes.contains(&address) => 0,
            _ if address < bytes.start => bytes.start - address + bias,
            _ => (address - bytes.end) / 2 + 1 + bias,
        }
    };
    Block::at(slots.min_by_key(distance)?.start())
}

pub fn judge(range: Range<usize>, access: Access) -> BadAccess {
    BadAccess { owner: heap_owner(range.start), address: range.start, size: range.len(), access }
}

pub fn bad_access(thread: &Thread, place: Caller, range: Range<usize>, access: Access) {
    let bad = judge(range, access);
    match crate::mappings::describe(bad.address).filter(|_| !bad.meets_poison()) {
        None => send(thread, place, bad.kind(), |finding| bad.fill(finding)),
        mapping => send(thread, place, Kind::OutOfBounds, |finding| {
            bad.fill(finding);
            finding.block = mapping;
        }),
    }
}

pub fn left_frame(thread: &Thread, range: Range<usize>, access: Access) {
    let bad = BadAccess { owner: None, address: range.start, size: range.len(), access };
    send(thread, here(thread), Kind::UseAfterScope, |finding| bad.fill(finding));
}

pub fn origin_block(thread: &Thread, place: Caller, origin: usize) -> Option<raw::Block> {
    let in_heap = pools::piece_at(origin).or_else(|| heap_owner(origin).map(|block| block.describe()));
    in_heap.or_else(|| variables::describe(thread, place, origin)).or_else(|| variables::frame(thread, place, origin))
}

fn unwritten_at(thread: &Thread, place: Caller, usage: Use, origin: usize, call: Option<Call>) {
    // The frames of generated code are not followed, so their shadows are left over from other functions.
    let is_stale = crate::hooks::is_generated(place.address) && Local::of(thread).checker.stack().contains(&origin);
    if is_stale || crate::syscalls::kernel_may_have_filled(origin) {
        return;
    }
    send(thread, place, Kind::Uninitialized, |finding| {
        (finding.blame, finding.call) = (call.is_some().then_some(Blame::Caller), call);
        finding.block = origin_block(thread, place, origin);
        finding.event = Event::Unwritten(match (usage, &finding.block) {
            (Use::Buffer { .. }, Some(block)) => Use::Buffer { offset: (origin as u64).saturating_sub(block.start) },
            _ => usage,
        });
    });
}

pub fn unwritten(thread: &Thread, usage: Use, origin: usize) {
    unwritten_at(thread, here(thread), usage, origin, None);
}

pub fn unwritten_buffer(thread: &Thread, place: Caller, address: usize, call: Call) {
    unwritten_at(thread, place, Use::Buffer { offset: 0 }, origins::of(address), Some(call));
}

/// Reports a call's argument, given by its position and name, if this part of its register was not written.
pub fn require_register(thread: &Thread, place: Caller, function: &str, argument: (usize, &str), part: Part) {
    let shadows = Shadows::of(thread);
    if shadows.is_unwritten(part) {
        let call = Call { function: function.into(), argument: Some((argument.0 as u32 + 1, argument.1.into())) };
        unwritten_at(thread, place, Use::Argument, shadows.origin(part.location), Some(call));
    }
}

/// As [`require_register`], at a function's first instruction.
#[cold]
pub fn require_argument(thread: &Thread, place: Caller, function: &str, argument: (usize, &str)) {
    if let Some(&register) = Thread::ARGUMENTS.get(argument.0) {
        require_register(thread, place, function, argument, Part { location: register as usize, offset: 0, size: 8 });
    }
}

/// Reports a write that is about to reach the return address of a function that is still running.
pub fn check_return_addresses(thread: &Thread, place: Caller, range: Range<usize>, function: Option<&str>) {
    let Some(first) = shadow::first_return_address(range.clone()) else { return };
    // A frame that `longjmp` has left still has its mark.
    let is_its_frame = |frame: &Caller| frame.stack_pointer == first + size_of::<usize>();
    let Some(frame) = stacks::callers(&Local::of(thread).checker, place).take(stacks::DEEPEST).find(is_its_frame)
    else {
        return;
    };
    if memory::read(first) != Ok(frame.address + 1) {
        return;
    }
    let call = function.map(|function| Call { function: function.into(), argument: None });
    send(thread, place, Kind::OutOfBounds, |finding| {
        (finding.blame, finding.call) = (call.is_some().then_some(Blame::Caller), call);
        let bytes = if range.len() == 1 { "1 byte".into() } else { format!("{} bytes", range.len()) };
        let subject = function.map_or_else(|| format!("write of {bytes}"), |name| format!("`{name}` writes {bytes}"));
        finding.event = Event::Rule { message: format!("{subject} over a return address on the stack") };
        finding.block = variables::describe(thread, place, range.start);
    });
}
