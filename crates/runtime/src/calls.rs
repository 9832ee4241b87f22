//! Holds library calls to their contracts.

use crate::annotations::views;
use crate::judge::{KnownArray, Pointer};
use crate::uninit::{self, bits, origins};
use crate::{host, thread};
use core::ops::Range;
use memtether_abi::{Bytes, Checks, Id, Origin};
use memtether_checker::block::{BadAccess, Block};
use memtether_checker::calls::{self, Site};
use memtether_checker::descriptor::Descriptor;
use memtether_checker::handles;
use memtether_checker::leaks::descriptors;
use memtether_checker::stacks::Caller;
use memtether_contracts::{self as contracts, Access, Argument, Contract, HandleKind, Program, Room};
use memtether_finding::raw::Noticed;
use memtether_native::{faults, readable};

/// The pass embeds each contract, which starts with its own length.
pub fn contract_at(address: usize) -> Option<Contract<'static>> {
    // SAFETY: only the contract's own bytes are read through the slice.
    Contract::from_bytes(unsafe { core::slice::from_raw_parts(address as *const u8, u16::MAX.into()) })
}

#[inline(always)]
pub fn before(contract: usize, arguments: &[Argument], caller: Caller) {
    if let Some(contract) = contract_at(contract) {
        let mut program = Checked::new(contract, caller, Duty::everything());
        program.check_fences(arguments, Noticed::BeforeCall);
        contracts::before(contract, arguments, &mut program);
    }
}

#[inline]
pub fn after(contract: usize, arguments: &[Argument], result: u64, caller: Caller) {
    let has_work = |it: &Contract| it.has_after() || !it.is_in_c_library() || calls::reports_failure_of(*it);
    if let Some(contract) = contract_at(contract).filter(has_work) {
        let mut program = Checked::new(contract, caller, Duty::everything());
        contracts::after(contract, arguments, result, &mut program);
        program.check_fences(arguments, Noticed::AfterCall);
    }
}

pub fn check_bounds(contract: usize, arguments: &[Argument], caller: Caller) {
    check_only(Duty::Bounds, contract, arguments, caller);
}

pub fn follow_values(contract: usize, arguments: &[Argument], caller: Caller) {
    check_only(Duty::Values, contract, arguments, caller);
}

fn check_only(duty: Duty, contract: usize, arguments: &[Argument], caller: Caller) {
    if let Some(contract) = contract_at(contract) {
        contracts::before(contract, arguments, &mut Checked::new(contract, caller, duty));
    }
}

/// Checks only that one argument stays in the array member that it points into, `offset` bytes from its start.
pub fn check_member(
    contract: usize,
    arguments: &[Argument],
    position: usize,
    array: KnownArray,
    offset: isize,
    caller: Caller,
) {
    if let Some(contract) = contract_at(contract).filter(|_| array.record != 0) {
        let member = Some(Member { position, value: arguments[position].value, array, offset });
        contracts::before(contract, arguments, &mut Checked { member, ..Checked::new(contract, caller, Duty::Bounds) });
    }
}

#[derive(Clone, Copy)]
struct Member {
    position: usize,
    value: u64,
    array: KnownArray,
    offset: isize,
}

/// Which of a contract's rules count.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Duty {
    Bounds,
    /// Those about what is written and unwritten.
    Values,
    Both,
}

impl Duty {
    #[inline(always)]
    fn everything() -> Self {
        match host::checks() {
            checks if !checks.has(Checks::UNINIT) => Self::Bounds,
            checks if checks.has(Checks::ADDRESS) => Self::Both,
            _ => Self::Values,
        }
    }
}

struct Checked {
    site: Site,
    duty: Duty,
    member: Option<Member>,
}

fn pointer(contracts::Pointer { value, owner }: contracts::Pointer) -> Pointer {
    Pointer::new(value as usize, if owner == 0 { value as usize } else { 0 }, Id(owner))
}

/// A length may be anything where a block's size is not known.
#[inline(always)]
fn followed(address: u64, length: u64) -> Range<usize> {
    address as usize..(address as usize).saturating_add(bits::MOST_TRACKED.min(length as usize))
}

impl Checked {
    #[inline(always)]
    fn new(contract: Contract<'static>, caller: Caller, duty: Duty) -> Self {
        Self { site: Site { contract, caller }, duty, member: None }
    }

    #[inline(never)]
    fn judge_unwritten(&self, argument: usize, bytes: Range<usize>) {
        if let Some(address) = uninit::first_unwritten(bytes.clone()).filter(|_| self.is_the_librarys()) {
            let origin = origins::describe(Origin::at(address));
            let holder = Block::at(address).map_or(bytes.start, |block| block.descriptor.start.get());
            thread::with(|state| self.site.report_unwritten(&state.checker, argument, address - holder, || origin));
        }
    }

    /// The pass cannot tell a library's function from one of the same name elsewhere in the program.
    fn is_the_librarys(&self) -> bool {
        #[cfg(not(feature = "static-link"))]
        return memtether_native::calls::is_the_librarys(self.site.contract);
        #[cfg(feature = "static-link")]
        true
    }

    #[inline(never)]
    fn judge_room(&self, given: contracts::Pointer) -> Room {
        match self.member {
            Some(member) if member.value == given.value => {
                Room::Bytes(member.array.size.saturating_sub(member.offset as usize) as u64)
            }
            Some(_) => Room::Unknown,
            None => match pointer(given).block(1) {
                Ok(block)
                    if let Some(room) =
                        views::room(given.value as usize, block.end.get().saturating_sub(given.value as usize)) =>
                {
                    Room::Bytes(room as u64)
                }
                Ok(block) if block.id() == Id::UNKNOWN => Room::Unknown,
                Ok(block) => Room::Bytes((block.end.get() as u64).saturating_sub(given.value)),
                Err(_) => Room::Bytes(0),
            },
        }
    }

    /// The C library is trusted to keep to its contracts.
    #[inline(always)]
    fn check_fences(&self, arguments: &[Argument], noticed: Noticed) {
        if !self.site.contract.is_in_c_library() {
            self.site.check_fences(arguments, noticed, || &thread::own().checker);
        }
    }
}

impl Program for Checked {
    #[inline(always)]
    fn room(&mut self, given: contracts::Pointer) -> Room {
        // Mostly the compiler's owner is a live block that has the pointer in it.
        let owner = Id(given.owner);
        if self.member.is_none()
            && owner >= Id::FIRST_OTHER
            && owner.is_resolved()
            && !memtether_checker::pools::is_used()
        {
            let (start, end) = (Descriptor::of(owner).start.get() as u64, Descriptor::of(owner).end.get() as u64);
            if (start..end).contains(&given.value) {
                return Room::Bytes(end - given.value);
            }
        }
        self.judge_room(given)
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
    fn bad_access(&mut self, argument: usize, given: contracts::Pointer, size: u64, access: Access) {
        match self.member {
            _ if self.duty == Duty::Values || !self.is_the_librarys() => {}
            Some(member) if member.position == argument && !member.array.admits(member.offset, size) => {
                let bytes = Bytes { size, writes: access == Access::Write };
                member.array.report(member.offset, bytes, self.site.caller, |it| self.site.blame_caller(argument, it));
            }
            Some(_) => {}
            None => {
                let (address, size) = (given.value as usize, size as usize);
                let owner = pointer(given).block(size).err().flatten();
                let bad = BadAccess { owner, address, size, access: Site::access(access) };
                faults::foresee(&bad, |thread| self.site.report_access(thread, argument, &bad));
            }
        }
    }

    #[cold]
    fn broken_rule(&mut self, argument: usize, rule: core::fmt::Arguments) {
        if self.member.is_none() && self.duty != Duty::Values && self.is_the_librarys() {
            thread::with(|state| self.site.report_rule(&state.checker, argument, rule));
        }
    }

    #[inline(always)]
    fn require_written(&mut self, argument: usize, address: u64, length: u64) {
        if self.duty != Duty::Bounds && bits::first_set(followed(address, length)).is_some() {
            self.judge_unwritten(argument, followed(address, length));
        }
    }

    #[inline(always)]
    fn mark_written(&mut self, address: u64, length: u64) {
        if self.duty != Duty::Bounds {
            bits::clear(followed(address, length));
        }
    }

    fn copy_written(&mut self, to: u64, from: u64, length: u64) {
        if self.duty != Duty::Bounds {
            uninit::copy(to as usize, from as usize, followed(to, length).len());
        }
    }

    fn handle_opened(&mut self, handle: u64, kind: HandleKind) {
        handles::opened(handle as usize, kind);
        thread::with(|state| descriptors::handle_opened(&state.checker, self.site.caller, handle as usize, kind));
    }

    fn descriptor_opened(&mut self, descriptor: i32) {
        thread::with(|state| descriptors::opened(&state.checker, self.site.caller, descriptor));
    }

    fn handle_closed(&mut self, handle: u64) -> Option<HandleKind> {
        self.member.is_none().then(|| handles::closed(handle as usize))?
    }

    fn call_failed(&mut self, result: i128) {
        if calls::reports_failure_of(self.site.contract) && self.is_the_librarys() {
            thread::with(|state| self.site.report_failure(&state.checker, result, memtether_native::errno()));
        }
    }
}
