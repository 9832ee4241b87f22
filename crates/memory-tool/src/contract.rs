//! The program as the checks of a contract see it.

use crate::report::{self, Access};
use crate::state::Local;
use crate::{origins, shadow, variables};
use alloc::string::ToString;
use memtether_checker::stacks::Caller;
use memtether_contracts::{self as contracts, Contract, Pointer, Program, Room};
use memtether_finding::Kind;
use memtether_finding::raw::{Call, Event};
use memtether_translator::{Thread, memory};

/// Who is called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Party {
    /// Its own instructions will mark what it writes.
    Watched,
    Unwatched,
    Kernel,
}

pub struct Checked<'a> {
    thread: &'a Thread,
    caller: Caller,
    contract: Contract<'a>,
    party: Party,
    pub is_broken: bool,
}

impl<'a> Checked<'a> {
    #[inline]
    pub fn new(thread: &'a Thread, caller: Caller, contract: Contract<'a>, party: Party) -> Self {
        Self { thread, caller, contract, party, is_broken: false }
    }

    fn fault(&mut self, argument: usize) -> Call {
        self.is_broken = true;
        let name = self.contract.parameter_name(argument).trim_start_matches('_');
        Call { function: self.contract.name().into(), argument: Some((argument as u32 + 1, name.into())) }
    }

    #[inline]
    fn before_write(&mut self, address: usize, length: usize) {
        if self.party == Party::Unwatched
            && Local::of(self.thread).checker.stack().contains(&address)
            && !self.is_broken
        {
            report::check_return_addresses(
                self.thread,
                self.caller,
                address..address + length,
                Some(self.contract.name()),
            );
        }
    }
}

impl Program for Checked<'_> {
    #[inline]
    fn room(&mut self, pointer: Pointer) -> Room {
        let address = pointer.value as usize;
        let in_variable = || variables::room(self.thread, self.caller, address).filter(|_| self.party != Party::Kernel);
        shadow::room(address).or_else(in_variable).map_or(Room::Unknown, |room| Room::Bytes(room as u64))
    }

    #[inline]
    fn load(&mut self, address: u64) -> Option<[u8; 16]> {
        memory::read(address as usize).ok()
    }

    fn bad_access(&mut self, argument: usize, pointer: Pointer, size: u64, access: contracts::Access) {
        let access = if access == contracts::Access::Write { Access::Write } else { Access::Read };
        let range = pointer.value as usize..pointer.value.saturating_add(size) as usize;
        report::bad_access(self.thread, self.caller, range, access, Some(self.fault(argument)));
    }

    fn broken_rule(&mut self, argument: usize, rule: core::fmt::Arguments) {
        let call = Some(self.fault(argument));
        report::send(self.thread, self.caller, Kind::BadArgument, call, |finding| {
            finding.event = Event::Rule { message: rule.to_string() };
        });
    }

    #[inline]
    fn require_written(&mut self, argument: usize, address: u64, length: u64) {
        let range = address as usize..address.saturating_add(length) as usize;
        if let Some(first) = shadow::first_marked(range.clone()).and_then(|it| shadow::first_unwritten(it..range.end)) {
            report::unwritten_buffer(self.thread, self.caller, first, self.fault(argument));
        }
    }

    #[inline]
    fn mark_written(&mut self, address: u64, length: u64) {
        if self.party != Party::Watched {
            self.before_write(address as usize, length as usize);
            shadow::define(address as usize..address.saturating_add(length) as usize);
        }
    }

    #[inline]
    fn copy_written(&mut self, to: u64, from: u64, length: u64) {
        if self.party != Party::Watched {
            self.before_write(to as usize, length as usize);
            origins::copy_with_shadow(to as usize, from as usize, length as usize);
        }
    }
}
