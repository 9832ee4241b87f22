//! Fixed addresses and offsets. Each address fits the 32-bit displacement of an instruction.

/// The shadow has one four-byte entry for each granule. Every block starts on one, and has at least one after its end.
pub const GRANULE: usize = 16;
pub const ADDRESS_BITS: u32 = 47;
pub const ADDRESS_MASK: usize = (1 << ADDRESS_BITS) - 1;

/// The start of the shadow, and also of the descriptor table, which lies where the shadow's own shadow would.
pub const TABLE: usize = 0x7fff_0000;
pub const TABLE_END: usize = TABLE + (1 << ADDRESS_BITS) / GRANULE * size_of::<u32>();

/// A page of variables that the runtime writes and compiled code reads.
pub const VARIABLES: usize = TABLE - 4096;
/// A byte that is not zero while some stray pointer has the value of a possible good one.
pub const STRAYS_ARE_AMBIGUOUS: usize = VARIABLES;
/// The offset of the runtime's thread-local block from the thread pointer.
pub const THREAD_OFFSET: usize = VARIABLES + 8;
/// Where the heap starts. Its size is two to the power of `HEAP_BITS`.
pub const HEAP_START: usize = VARIABLES + 16;
pub const HEAP_BITS: u32 = 43;
/// The word that unwritten memory is filled with. Its bytes differ, and it is no address.
pub const PATTERN: usize = VARIABLES + 24;
/// A byte that is not zero once any memory may be written at any time, with no change to its bits.
pub const WRITES_ARE_UNSEEN: usize = VARIABLES + 32;
/// A byte that is not zero if library calls that fail are findings.
pub const REPORTS_FAILURES: usize = VARIABLES + 33;

/// The addresses of some functions that are checked for unwritten values, each at half its value modulo the size.
pub const CHECKED_CALLEES: usize = VARIABLES - CALLEES_SIZE;
pub const CALLEES_SIZE: usize = 32 << 10;
/// For each page, modulo their number, how unwritten bytes are copied from it.
pub const COPY_MODES: usize = CHECKED_CALLEES - copies::PAGES;

/// One bit for each byte of memory, set while it is unwritten. Most of them lie in a part of the shadow that is about
/// addresses which Linux does not give out.
pub const UNWRITTEN: usize = TABLE - (256 << 20) - 0x1_5000;
/// An instruction that reads those bits has a displacement within this distance of that address.
pub const NEAR_UNWRITTEN: u32 = 1 << 12;

pub mod copies {
    pub const PAGES: usize = 32 << 10;
    /// Compiled code may copy the bits by itself.
    pub const INLINE: u8 = 1;
    /// Some byte there needs more than its bit.
    pub const NEVER_INLINE: u8 = 2;
}

/// Offsets in the record by which a shadow follows an argument or a result.
pub mod hand_over {
    /// The callee. All ones while the record is empty.
    pub const FUNCTION: usize = 0;
    pub const ORIGIN: usize = 8;
    pub const SHADOW: usize = 16;
    pub const LONGEST: u64 = 16;
    pub const SIZE: usize = SHADOW + LONGEST as usize;
    /// There is one for each of this many arguments, and then one for the result.
    pub const ARGUMENTS: usize = 6;
    pub const RESULT: usize = ARGUMENTS;
}

/// Offsets in a descriptor.
pub mod descriptor {
    pub const START: usize = 0;
    /// One past the last byte while the block lives. Otherwise it is below every address of the block.
    pub const END: usize = 8;
    /// Of a local: the address of the word in its function's frame that holds its address.
    pub const ANCHOR: usize = 16;
    /// Of a variable: the address of its [`crate::Record`].
    pub const RECORD: usize = 24;
}

/// Locals whose address is used live off the real stack, in per-thread rings of slots of one size each.
pub mod locals {
    use super::GRANULE;

    pub const CLASSES: usize = 32;
    /// A descriptor's end while its slot is free.
    pub const FREE: usize = 0;
    /// A descriptor's end while its slot is taken but its variable is out of scope.
    pub const OUT_OF_SCOPE: usize = 1;

    /// The offset, from a local's anchor, of the era in which it was made.
    pub const BIRTH: usize = 8;

    pub const fn slot_size(class: usize) -> usize {
        (2 * GRANULE) << class
    }

    pub fn class_of(size: usize, alignment: usize) -> Option<usize> {
        let slot = size.max(1).checked_add(GRANULE)?.max(alignment).checked_next_power_of_two()?;
        Some((slot / slot_size(0)).ilog2() as usize).filter(|&class| class < CLASSES)
    }
}

/// Offsets in the part of the runtime's thread-local block that compiled code uses.
pub mod thread {
    /// For each class of locals, the id of the slot to try next.
    pub const CURSORS: usize = 0;
    /// See [`crate::races`].
    pub const RACE_KEY: usize = CURSORS + super::locals::CLASSES * size_of::<u32>();
    pub const RACE_CONTEXT: usize = RACE_KEY + 8;
    /// A number that changes whenever the thread may have run code that writes memory and leaves its bits.
    pub const ERA: usize = RACE_CONTEXT + 8;
    pub const HAND_OVERS: usize = ERA + 8;
    pub const SIZE: usize = HAND_OVERS + (super::hand_over::RESULT + 1) * super::hand_over::SIZE;
}
