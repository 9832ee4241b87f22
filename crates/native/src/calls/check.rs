//! The whole check of an intercepted call.

use super::stubs::{self, DONE, Frame};
use super::{children, patch};
use crate::{faults, host, libc, readable, thread};
use core::ffi::{CStr, c_char};
use memtether_checker::block::{BadAccess, Block};
use memtether_checker::calls::{self, Site};
use memtether_checker::leaks::descriptors;
use memtether_checker::{fresh, handles};
use memtether_contracts::{self as contracts, Access, Argument, HandleKind, Pointer, Program, Room};
use memtether_finding::raw::Noticed;
use memtether_sys::PAGE;

const WORD: usize = size_of::<usize>();

#[inline(always)]
fn with_arguments(frame: &Frame, work: impl FnOnce(&[Argument])) -> usize {
    // SAFETY: the caller has made this call.
    unsafe { calls::with_arguments(frame.target.contract, &frame.integers, frame.caller().stack_pointer, work) }
}

pub extern "C" fn before(frame: &mut Frame) -> isize {
    let (target, site) = (frame.target, Site { contract: frame.target.contract, caller: frame.caller() });
    frame.function = target.function;
    if target.library.contains(&site.caller.address) {
        return DONE;
    }
    let (mut is_sound, mut variadic_bytes) = (true, 0);
    let declared_bytes = with_arguments(frame, |arguments| {
        if target.may_overrun || host().checks_only_calls() {
            site.check_fences(arguments, Noticed::BeforeCall, || &thread::own().checker);
        }
        is_sound = contracts::before(site.contract, arguments, &mut Intercepted(site));
        if let Some((position, unit)) = target.format.filter(|_| is_sound && target.has_work_after) {
            variadic_bytes = most_bytes_for_format(arguments[position].value as usize, unit);
        }
    });
    if is_sound && target.hides_stubs {
        hide_stubs(frame);
    }
    if let Some(form) = target.starts_program.filter(|_| is_sound) {
        // SAFETY: the call keeps its contract.
        unsafe { children::announce(form, &frame.integers) };
    }
    frame.was_faulty = usize::from(!is_sound);
    if !target.has_work_after || !is_sound && site.contract.is_variadic() {
        return DONE;
    }
    // A fiber's stack may end just above the arguments.
    let (start, wanted) = (site.caller.stack_pointer, (declared_bytes + variadic_bytes).next_multiple_of(2 * WORD));
    let unreadable = (start.next_multiple_of(PAGE)..start + wanted).step_by(PAGE).find(|&page| !readable::is(page));
    unreadable.map_or(wanted, |end| (end - start) / (2 * WORD) * (2 * WORD)) as isize
}

pub extern "C" fn after(frame: &Frame) {
    let site = Site { contract: frame.target.contract, caller: frame.caller() };
    with_arguments(frame, |arguments| {
        contracts::after(site.contract, arguments, frame.results[0] as u64, &mut Intercepted(site));
        if frame.target.may_overrun && frame.was_faulty == 0 {
            site.check_fences(arguments, Noticed::AfterCall, || &thread::own().checker);
        }
    });
}

/// No less than the stack that the arguments of a format take. The format has been found to be a string.
fn most_bytes_for_format(format: usize, unit: usize) -> usize {
    const LONG_DOUBLE_WITH_PADDING: usize = 24;
    // SAFETY: it stops at the terminator.
    let character = |at: usize| unsafe {
        if unit == 1 { u32::from(*(at as *const u8)) } else { (at as *const u32).read_unaligned() }
    };
    let characters = (format..).step_by(unit).take_while(|_| format != 0).map(character).take_while(|&it| it != 0);
    characters.filter(|&it| it == b'%'.into() || it == b'*'.into()).count() * LONG_DOUBLE_WITH_PADDING
}

/// `dladdr` is asked of the function behind a stub, and `dlsym` answers with the stub before a function.
#[cold]
fn hide_stubs(frame: &mut Frame) {
    const RTLD_NEXT: usize = usize::MAX;
    extern "C" fn answer(address: usize) -> usize {
        address
    }
    let [first, name, ..] = frame.integers;
    if frame.target.contract.name() == "dladdr" {
        frame.integers[0] = stubs::function_behind(first).unwrap_or(first);
        return;
    }
    // SAFETY: this is a sound call of `dlsym`, whose second argument is a string.
    let (text, look_up) = unsafe {
        let look_up = core::mem::transmute::<usize, extern "C" fn(usize, usize) -> usize>(frame.function);
        (CStr::from_ptr(name as *const c_char).to_bytes(), look_up)
    };
    let contract = patch::contract_named(text).filter(|_| first != RTLD_NEXT);
    if let Some(stub) = contract.and_then(|contract| patch::stub_at(contract, look_up(first, name))) {
        (frame.integers[0], frame.function) = (stub, answer as extern "C" fn(usize) -> usize as usize);
    }
}

/// The program, as a call that no compiler has seen shows it: a pointer belongs to the block that it points into.
struct Intercepted(Site);

impl Program for Intercepted {
    #[inline(always)]
    fn room(&mut self, pointer: Pointer) -> Room {
        match host().block_at(pointer.value as usize) {
            Some(block) => Room::Bytes((block.end.get() as u64).saturating_sub(pointer.value)),
            None if readable::is_mapped(pointer.value as usize) => Room::Unknown,
            None => Room::Bytes(0),
        }
    }

    #[inline(always)]
    fn load(&mut self, address: u64) -> Option<[u8; 16]> {
        readable::load(address as usize)
    }

    #[inline(always)]
    fn load_again(&mut self, address: u64) -> [u8; 16] {
        // SAFETY: the page has just been read.
        unsafe { memtether_sys::program::vector(address as usize) }
    }

    #[cold]
    fn bad_access(&mut self, argument: usize, pointer: Pointer, size: u64, access: Access) {
        let (address, size) = (pointer.value as usize, size as usize);
        let owner = Block::at(address).filter(Block::was_ever_used);
        let bad = BadAccess { owner, address, size, access: Site::access(access) };
        faults::foresee(&bad, |thread| self.0.report_access(thread, argument, &bad));
    }

    #[cold]
    fn broken_rule(&mut self, argument: usize, rule: core::fmt::Arguments) {
        thread::with(|state| self.0.report_rule(&state.checker, argument, rule));
    }

    #[inline]
    fn require_written(&mut self, argument: usize, address: u64, length: u64) {
        if host().checks_only_calls()
            && let Some((slot, word)) = fresh::first_in(address as usize..address.saturating_add(length) as usize)
        {
            let origin = || Block::at(word).map(|block| block.describe());
            thread::with(|state| self.0.report_unwritten(&state.checker, argument, word - slot.start(), origin));
        }
    }

    fn handle_opened(&mut self, handle: u64, kind: HandleKind) {
        handles::opened(handle as usize, kind);
        thread::with(|state| descriptors::handle_opened(&state.checker, self.0.caller, handle as usize, kind));
    }

    fn descriptor_opened(&mut self, descriptor: i32) {
        thread::with(|state| descriptors::opened(&state.checker, self.0.caller, descriptor));
    }

    fn handle_closed(&mut self, handle: u64) -> Option<HandleKind> {
        handles::closed(handle as usize)
    }

    fn call_failed(&mut self, result: i128) {
        thread::with(|state| self.0.report_failure(&state.checker, result, libc::errno()));
    }
}
