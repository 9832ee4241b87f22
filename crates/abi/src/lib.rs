//! What compiled checks and the runtime agree on: addresses, layouts and encodings.
//!
//! Every block has a *descriptor* that holds its two ends, and is named by an [`Id`]. The *shadow* caches, for each 16
//! bytes of memory, the id of the block there. Compiled code reads the shadow once for a base pointer, carries the id
//! along with every pointer derived from it, and compares each access with the descriptor. Freeing a block makes its
//! descriptor's end small, so the same comparison also finds a use after free.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod layout;
pub mod operation;
pub mod races;
mod record;
pub mod shape;
mod stamp;

pub use record::Record;
pub use stamp::Stamp;

/// A block's identity: the offset of its descriptor from the start of the descriptor table, in eights of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Id(pub u32);

impl Id {
    /// How far apart the ids of neighbouring descriptors are.
    pub const STEP: u32 = 4;
    /// What the shadow holds until the runtime has been asked. No access passes it.
    pub const MISSING: Self = Self(0);
    /// From here up to `NOWHERE`, ids name views of the parts of a pool that have no poison. The runtime looks past them.
    pub const FIRST_VIEW: Self = Self(0x1200_0000);
    /// The owner of null and of the gaps before globals. No access passes it.
    pub const NOWHERE: Self = Self(0x1300_0000);
    /// The owner of memory that is none of our blocks, such as libc's own. Every access passes it.
    pub const UNKNOWN: Self = Self::NOWHERE.after(1);
    /// Where each thread's cursors start: a slot for locals that is never free.
    pub const NO_SLOT: Self = Self::NOWHERE.after(2);
    /// Blocks outside the heap have ids from here, and heap blocks from `FIRST_HEAP`.
    pub const FIRST_OTHER: Self = Self::NOWHERE.after(4);
    pub const FIRST_HEAP: Self = Self(0x2000_0000);
    /// A shadow entry with this bit says that a stray pointer has a value there, and an id with it that its pointer is
    /// below the block. No access passes either.
    pub const STRAY_MARK: u32 = 1 << 31;

    pub const fn after(self, descriptors: u32) -> Self {
        Self(self.0 + descriptors * Self::STEP)
    }

    /// Whether a shadow entry names a block, or leaves that to the runtime.
    pub const fn is_resolved(self) -> bool {
        self.0 as i32 > 0
    }
}

/// Where a pointer came from or went to, which tells a stray pointer from a good one of the same value.
/// Any value but these is the address of a slot in memory.
pub mod place {
    pub const NONE: u64 = 0;
    pub const RESULT: u64 = 1;
    /// Later arguments follow it.
    pub const FIRST_ARGUMENT: u64 = 2;
    pub const FIRST_SLOT: u64 = 4096;
    /// Set in a slot's address if the slot may have been written since the pointer was loaded.
    pub const STALE: u64 = 1 << 63;
}

/// The size and direction of an access, packed to fit one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytes {
    pub size: u64,
    pub writes: bool,
}

impl Bytes {
    /// What one more byte adds to the packed form.
    pub const UNIT: u64 = 2;

    pub const fn pack(self) -> u64 {
        self.size.wrapping_mul(Self::UNIT) + self.writes as u64
    }

    pub const fn unpack(bits: u64) -> Self {
        Self { size: bits / Self::UNIT, writes: bits % Self::UNIT == 1 }
    }
}

/// An access at a small constant offset from a pointer, packed to fit one immediate operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub offset: u32,
    pub size: u32,
    pub writes: bool,
}

impl Field {
    pub const OFFSET_LIMIT: u32 = 1 << 18;
    pub const SIZE_LIMIT: u32 = 1 << 12;

    pub const fn pack(self) -> u32 {
        (self.offset * Self::SIZE_LIMIT + self.size) * 2 + self.writes as u32
    }

    pub const fn unpack(bits: u32) -> Self {
        Self { offset: bits / 2 / Self::SIZE_LIMIT, size: bits / 2 % Self::SIZE_LIMIT, writes: bits % 2 == 1 }
    }
}

/// What a value is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Branch,
    Address,
    Argument,
}

/// Where an unwritten value came from. With none of these bits it is a disguised address, or zero if it is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Origin(pub usize);

impl Origin {
    /// Added to the address of a variable's record.
    pub const VARIABLE: usize = 1 << 63;
    /// Added to a heap block's allocation stack, with its size above that.
    pub const HEAP: usize = 1 << 62;
    /// These bits of an address are flipped, or it would keep its block from being a leak.
    pub const DISGUISE: usize = layout::ADDRESS_MASK;

    pub const fn at(address: usize) -> Self {
        Self((address & layout::ADDRESS_MASK) ^ Self::DISGUISE)
    }
}

/// It stands 16 bytes before each function that is checked for unwritten values.
pub const CHECKED_FUNCTION: u64 = u64::from_le_bytes(*b"\x0f\x0bmemtet");

/// A slow path lies outside its function, so a call there is followed by a `nopl` whose displacement, this many bytes on,
/// says how far back the *site* is: the address in the function that stands for it.
pub const SITE_DISTANCE_AT: usize = 3;
/// The same as a rule of DWARF's, by which debuggers unwind from the callee to the site.
#[macro_export]
macro_rules! returns_to_site {
    () => {
        ".cfi_escape 0x16, 16, 9, 0x38, 0x1c, 0x06, 0x12, 0x23, 3, 0x94, 4, 0x1c"
    };
}

/// The checks that a module was built with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Checks(pub u32);

impl Checks {
    pub const ADDRESS: Self = Self(1);
    pub const UNINIT: Self = Self(2);
    pub const LEAK: Self = Self(4);
    pub const UNDEFINED: Self = Self(8);
    pub const THREAD: Self = Self(16);
    pub const POINTER_RANGE: Self = Self(1 << 8);
    pub const POINTER_PAIR: Self = Self(1 << 9);
    pub const TYPE: Self = Self(1 << 10);
    /// No check: the module defines `main`, and follows unwritten values from there.
    pub const UNINIT_FROM_MAIN: Self = Self(1 << 31);

    pub const fn has(self, check: Self) -> bool {
        self.0 & check.0 != 0
    }
}

/// A row of the table of globals that a module registers.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Global {
    pub start: usize,
    pub size: usize,
    /// The address of its [`Record`].
    pub record: usize,
}

/// A row of the table of stray pointers that a module's globals are initialised with.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct InitialStray {
    pub value: usize,
    pub base: usize,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_field_survives_packing() {
        let field = Field { offset: Field::OFFSET_LIMIT - 1, size: Field::SIZE_LIMIT - 1, writes: true };
        assert_eq!(Field::unpack(field.pack()), field);
    }
}
