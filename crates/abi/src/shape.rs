//! What each byte of a declared type is a part of, for the check of accesses' types.
//!
//! A shape is the type's size and the length of its name, two bytes each, then a code for each byte, then the name.

use alloc::vec::Vec;

/// Larger types are not checked. An array has the shape of its element.
pub const LARGEST: u64 = 4096;
/// The code of a byte that may be accessed as anything.
pub const ANY: u8 = 0;
pub const HEADER: usize = 4;

#[derive(Clone, Copy)]
pub enum Scalar {
    Integer,
    Float,
    Pointer,
}

const NAMES: [(u8, u64, &str); 6] = [
    (Scalar::Integer as u8, 2, "short"),
    (Scalar::Integer as u8, 4, "int"),
    (Scalar::Integer as u8, 8, "long"),
    (Scalar::Float as u8, 4, "float"),
    (Scalar::Float as u8, 8, "double"),
    (Scalar::Pointer as u8, 8, "void *"),
];

impl Scalar {
    pub fn code(self, size: u64) -> u8 {
        NAMES.iter().position(|row| (row.0, row.1) == (self as u8, size)).map_or(ANY, |index| index as u8 + 1)
    }
}

pub fn name_of(code: u8) -> &'static str {
    NAMES.get(usize::from(code).wrapping_sub(1)).map_or("", |row| row.2)
}

pub fn encode(codes: &[u8], name: &str) -> Vec<u8> {
    let name = &name.as_bytes()[..name.floor_char_boundary(crate::Record::LONGEST_NAME)];
    [&(codes.len() as u16).to_ne_bytes()[..], &(name.len() as u16).to_ne_bytes(), codes, name].concat()
}
