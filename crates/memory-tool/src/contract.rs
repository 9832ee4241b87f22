//! The program as the checks of a contract see it.

use crate::state::Local;
use crate::{hooks, origins, report, shadow, variables};
use memtether_checker::{self as checker, calls::Site, handles};
use memtether_contracts::{Access, HandleKind, Pointer, Program, Room};
use memtether_finding::{Kind, raw::Call};
use memtether_sys::PAGE;
use memtether_translator::{Thread, memory};

/// Who is called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Party {
    /// Its own instructions will mark what it writes.
    Watched,
    /// The same, after the call. Whatever it did wrong has been seen.
    Returned,
    Unwatched,
    Kernel,
    /// The kernel, once it has refused an address. Only then is it worth finding out what is mapped.
    Refusing,
}

pub struct Checked<'a> {
    thread: &'a Thread,
    site: Site,
    party: Party,
    has_bad_access: bool,
}

impl<'a> Checked<'a> {
    #[inline]
    pub fn new(thread: &'a Thread, site: Site, party: Party) -> Self {
        Self { thread, site, party, has_bad_access: false }
    }

    fn checker(&self) -> &checker::Thread {
        &Local::of(self.thread).checker
    }

    /// Returns whether the write is ours to mark.
    #[inline]
    fn before_write(&mut self, address: usize, length: usize) -> bool {
        if self.party == Party::Unwatched && self.checker().stack().contains(&address) && !self.has_bad_access {
            let function = Some(self.site.contract.source_name());
            report::check_return_addresses(self.thread, self.site.caller, address..address + length, function);
        }
        matches!(self.party, Party::Unwatched | Party::Kernel)
    }
}

/// How far memory can be read from an address on, unless that is very far.
#[cold]
fn readable_from(address: usize) -> Option<usize> {
    const FURTHEST: usize = 16 << 20;
    let mut pages = (address / PAGE * PAGE..address.saturating_add(FURTHEST)).step_by(PAGE);
    pages.find(|&page| memory::read::<u8>(page).is_err()).map(|page| page.saturating_sub(address))
}

impl Program for Checked<'_> {
    #[inline]
    fn room(&mut self, pointer: Pointer) -> Room {
        let address = pointer.value as usize;
        let in_block = shadow::room(address).or_else(|| match self.party {
            Party::Kernel => None,
            Party::Refusing => readable_from(address),
            _ => variables::room(self.thread, self.site.caller, address),
        });
        checker::pools::room(address, in_block.unwrap_or(usize::MAX))
            .or(in_block)
            .map_or(Room::Unknown, |room| Room::Bytes(room as u64))
    }

    #[inline]
    fn load(&mut self, address: u64) -> Option<[u8; 16]> {
        memory::read(address as usize).ok()
    }

    fn bad_access(&mut self, argument: usize, pointer: Pointer, size: u64, access: Access) {
        self.has_bad_access = true;
        let bad =
            report::judge(pointer.value as usize..pointer.value.saturating_add(size) as usize, Site::access(access));
        match crate::mappings::describe(bad.address)
            .or_else(|| variables::describe(self.thread, self.site.caller, bad.address))
            .filter(|_| !bad.meets_poison())
        {
            _ if self.party == Party::Returned => {}
            None => self.site.report_access(self.checker(), argument, &bad),
            variable => report::send(self.thread, self.site.caller, Kind::OutOfBounds, |finding| {
                bad.fill(finding);
                finding.block = variable;
                self.site.blame_caller(argument, finding);
            }),
        }
    }

    fn broken_rule(&mut self, argument: usize, rule: core::fmt::Arguments) {
        self.site.report_rule(self.checker(), argument, rule);
    }

    #[inline]
    fn require_written(&mut self, argument: usize, address: u64, length: u64) {
        if let Some(first) = shadow::first_unwritten(address as usize..address.saturating_add(length) as usize) {
            let (contract, position) = (self.site.contract, argument as u32 + 1);
            let argument = Some((position, contract.parameter_name(argument).into()));
            let call = Call { function: contract.source_name().into(), argument };
            report::unwritten_buffer(self.thread, self.site.caller, first, call);
        }
    }

    #[inline]
    fn mark_written(&mut self, address: u64, length: u64) {
        if self.before_write(address as usize, length as usize) {
            shadow::define_allowed(address as usize..address.saturating_add(length) as usize);
        }
    }

    #[inline]
    fn copy_written(&mut self, to: u64, from: u64, length: u64) {
        if self.before_write(to as usize, length as usize) {
            origins::copy_with_shadow(to as usize, from as usize, length as usize);
        }
    }

    fn handle_opened(&mut self, handle: u64, kind: HandleKind) {
        handles::opened(handle as usize, kind);
    }

    fn descriptor_opened(&mut self, descriptor: i32) {
        if self.party == Party::Kernel {
            checker::leaks::descriptors::opened(self.checker(), self.site.caller, descriptor);
        }
    }

    fn handle_closed(&mut self, handle: u64) -> Option<HandleKind> {
        handles::closed(handle as usize)
    }

    fn call_failed(&mut self, result: i128) {
        if self.party == Party::Returned {
            self.site.report_failure(self.checker(), result, hooks::calls::errno(self.thread).unwrap_or(0));
        }
    }
}
