//! An operation that can be undefined, stored beside the code as a [`crate::Record`] is.

use crate::Record;
use alloc::vec::Vec;
use memtether_finding::undefined::Operation;

/// It begins with its length.
pub fn encode(mut operation: Operation) -> Vec<u8> {
    for name in operation.types.iter_mut().map(|ty| &mut ty.name) {
        name.truncate(name.floor_char_boundary(Record::LONGEST_NAME));
    }
    let bytes = postcard::to_allocvec(&operation).expect("a vector has room for anything");
    [&(bytes.len() as u16).to_ne_bytes(), &bytes[..]].concat()
}

/// The bytes after the length.
pub fn decode(bytes: &[u8]) -> Option<Operation> {
    postcard::from_bytes(bytes).ok()
}
