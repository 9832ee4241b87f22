//! What the compiler knew of a variable, stored beside the code as bytes that need no relocation.

use alloc::vec::Vec;
use memtether_finding::{Segment, raw::Variable};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    pub variable: Variable,
    /// Zero if it is known only at run time.
    pub size: u64,
    /// `None` for a member of a struct.
    pub segment: Option<Segment>,
    /// A local whose scope ends before its function does.
    pub is_nested: bool,
    /// It describes the elements of a container such as `std::vector`.
    pub is_container: bool,
}

impl Record {
    /// Longer names are cut, which keeps deep template types from swelling the program.
    pub const LONGEST_NAME: usize = 200;
    /// No record is longer than this, given a path of the longest length that Linux allows.
    pub const LONGEST: usize = 4096 + 4 * Self::LONGEST_NAME;

    pub fn encode(mut self) -> Vec<u8> {
        for name in [&mut self.variable.name, &mut self.variable.type_name, &mut self.variable.parent] {
            name.truncate(name.floor_char_boundary(Self::LONGEST_NAME));
        }
        postcard::to_allocvec(&self).expect("a vector has room for anything")
    }

    /// Ignores whatever follows the record.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}
