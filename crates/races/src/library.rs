//! The reads and writes of library calls, as their contracts give them.

use crate::Action;
use memtether_contracts::{self as contracts, Access, Argument, Contract, Pointer, Program, Room};

/// How an engine reads sixteen bytes that a call is about to read.
pub type Load = fn(usize) -> Option<[u8; 16]>;

struct Accesses<'a, 'b>(&'a mut Action<'b>, Load);

impl Action<'_> {
    /// With no result, the call is about to be made.
    pub fn library_call(&mut self, contract: Contract, arguments: &[Argument], result: Option<u64>, load: Load) {
        match result {
            _ if self.thread.key() == 0 => {}
            None => drop(contracts::before(contract, arguments, &mut Accesses(self, load))),
            Some(result) => contracts::after(contract, arguments, result, &mut Accesses(self, load)),
        }
    }
}

/// Whether the call is otherwise right is for the other checks to say.
impl Program for Accesses<'_, '_> {
    fn room(&mut self, _: Pointer) -> Room {
        Room::Unknown
    }

    fn load(&mut self, address: u64) -> Option<[u8; 16]> {
        self.1(address as usize)
    }

    fn bad_access(&mut self, _: usize, _: Pointer, _: u64, _: Access) {}

    fn broken_rule(&mut self, _: usize, _: core::fmt::Arguments) {}

    fn require_written(&mut self, _: usize, address: u64, length: u64) {
        self.0.access(address as usize, length as usize, false);
    }

    fn mark_written(&mut self, address: u64, length: u64) {
        self.0.access(address as usize, length as usize, true);
    }

    fn copy_written(&mut self, to: u64, from: u64, length: u64) {
        self.require_written(0, from, length);
        self.mark_written(to, length);
    }
}
