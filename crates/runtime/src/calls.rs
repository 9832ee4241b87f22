//! Holds library calls to their contracts.

use crate::judge::{self, KnownArray, Pointer};
use crate::{shadow, thread};
use alloc::string::ToString;
use memtether_abi::{Bytes, Id};
use memtether_checker::block::BadAccess;
use memtether_checker::stacks::Caller;
use memtether_checker::{reporter, space};
use memtether_contracts::{self as contracts, Access, Argument, Contract, Program, Room};
use memtether_finding::raw::{Call, Event, RawFinding};
use memtether_finding::{Blame, Kind};
use memtether_sys::{PAGE, program};

/// The pass embeds each contract, which starts with its own length.
fn contract_at(address: usize) -> Option<Contract<'static>> {
    // SAFETY: only the contract's own bytes are read through the slice.
    Contract::from_bytes(unsafe { core::slice::from_raw_parts(address as *const u8, u16::MAX.into()) })
}

#[inline]
pub fn before(contract: usize, arguments: &[Argument], caller: Caller) {
    if let Some(contract) = contract_at(contract) {
        contracts::before(contract, arguments, &mut Checked { contract, caller, member: None });
    }
}

#[inline]
pub fn after(contract: usize, arguments: &[Argument], result: u64, caller: Caller) {
    if let Some(contract) = contract_at(contract) {
        contracts::after(contract, arguments, result, &mut Checked { contract, caller, member: None });
    }
}

pub fn check_bounds(contract: usize, arguments: &[Argument], caller: Caller) {
    before(contract, arguments, caller);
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
        contracts::before(contract, arguments, &mut Checked { contract, caller, member });
    }
}

#[derive(Clone, Copy)]
struct Member {
    position: usize,
    value: u64,
    array: KnownArray,
    offset: isize,
}

struct Checked {
    contract: Contract<'static>,
    caller: Caller,
    member: Option<Member>,
}

fn pointer(contracts::Pointer { value, owner }: contracts::Pointer) -> Pointer {
    Pointer::new(value as usize, if owner == 0 { value as usize } else { 0 }, Id(owner))
}

impl Checked {
    fn blame(&self, argument: usize, finding: &mut RawFinding) {
        let argument = Some((argument as u32 + 1, self.contract.parameter_name(argument).into()));
        finding.call = Some(Call { function: self.contract.name().into(), argument });
        finding.blame = Some(Blame::Caller);
    }
}

#[inline]
fn can_read(address: usize) -> bool {
    let is_in_block = || shadow::block_at(address) >= Id::FIRST_OTHER;
    space::range().contains(&address) || is_in_block() || could_read_page(address / PAGE)
}

fn could_read_page(page: usize) -> bool {
    thread::with(|state| {
        let known = &state.readable_pages[page % state.readable_pages.len()];
        let can = page != 0 && (known.get() == page || program::is_readable(page * PAGE));
        known.set(if can { page } else { 0 });
        can
    })
}

impl Program for Checked {
    #[inline]
    fn room(&mut self, given: contracts::Pointer) -> Room {
        match self.member {
            Some(member) if member.value == given.value => {
                Room::Bytes(member.array.size.saturating_sub(member.offset as usize) as u64)
            }
            Some(_) => Room::Unknown,
            None => match pointer(given).block(1) {
                Ok(block) if block.id() == Id::UNKNOWN => Room::Unknown,
                Ok(block) => Room::Bytes((block.end.get() as u64).saturating_sub(given.value)),
                Err(_) => Room::Bytes(0),
            },
        }
    }

    #[inline]
    fn load(&mut self, address: u64) -> Option<[u8; 16]> {
        // SAFETY: the page is mapped. If the program has protected it, the call itself would have crashed.
        can_read(address as usize).then(|| unsafe { program::vector(address as usize) })
    }

    fn bad_access(&mut self, argument: usize, given: contracts::Pointer, size: u64, access: Access) {
        let (bytes, detail) =
            (Bytes { size, writes: access == Access::Write }, |finding: &mut _| self.blame(argument, finding));
        match self.member {
            Some(member) if member.position == argument && !member.array.admits(member.offset, size) => {
                member.array.report(member.offset, bytes, self.caller, detail);
            }
            Some(_) => {}
            None => {
                let (address, size) = (given.value as usize, size as usize);
                let owner = pointer(given).block(size).err().flatten();
                judge::report(
                    BadAccess { owner, address, size, access: judge::access(bytes.writes) },
                    self.caller,
                    |finding| {
                        detail(finding);
                        // As an argument, such a number is more likely an integer than a member of null.
                        if finding.kind == Kind::NullDereference && address >= PAGE {
                            finding.kind = Kind::WildAccess;
                        }
                    },
                );
            }
        }
    }

    fn broken_rule(&mut self, argument: usize, rule: core::fmt::Arguments) {
        let fill = |finding: &mut RawFinding| {
            finding.event = Event::Rule { message: rule.to_string() };
            self.blame(argument, finding);
        };
        if self.member.is_none() {
            thread::with(|state| reporter::report(&state.checker, self.caller, Kind::BadArgument, fill));
        }
    }
}
