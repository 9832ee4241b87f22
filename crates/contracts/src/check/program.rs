//! What an engine gives the checks: the call's arguments, and its knowledge of the program.

use core::fmt;

/// The type that the caller passed, where the engine knows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum Class {
    #[default]
    Unknown = 0,
    Int32 = 1,
    Int64 = 2,
    Pointer = 3,
    Double = 4,
    LongDouble = 5,
    Other = 6,
    /// Stands for all the variadic arguments: `value` is the address of a `va_list` that holds them.
    Rest = 7,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Argument {
    /// Ignored for floating point.
    pub value: u64,
    /// Means something to the engine only.
    pub owner: u32,
    pub class: Class,
}

/// A pointer that was found in memory has owner 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pointer {
    pub value: u64,
    pub owner: u32,
}

impl Argument {
    pub const fn untyped(value: u64) -> Self {
        Self { value, owner: 0, class: Class::Unknown }
    }

    pub const fn pointer(self) -> Pointer {
        Pointer { value: self.value, owner: self.owner }
    }
}

impl Pointer {
    pub const fn unowned(value: u64) -> Self {
        Self { value, owner: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    /// To the end of the pointer's block. Zero if the block is dead, or the pointer is outside it.
    Bytes(u64),
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// The name of a kind of handle, such as `FILE`, cut short to a size that an engine can store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HandleKind([u8; 32]);

impl HandleKind {
    pub fn new(name: &str) -> Self {
        Self(core::array::from_fn(|index| name.as_bytes().get(index).copied().unwrap_or(0)))
    }
}

impl fmt::Display for HandleKind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(str::from_utf8(&self.0).unwrap_or_default().trim_end_matches('\0'))
    }
}

/// The checked program, as one engine sees it. `argument` counts from 0, and goes on through the variadic ones.
///
/// A range that is passed to the three `_written` methods is not empty, and is within `room` where that is known.
pub trait Program {
    fn room(&mut self, pointer: Pointer) -> Room;

    /// The 16 bytes at `address`, or `None` if they cannot be read. They are all in one page, but they need not be
    /// aligned or within a block. No page is asked for that the call itself does not read.
    fn load(&mut self, address: u64) -> Option<[u8; 16]>;

    /// The same, in a page that `load` has read during this check, so that an engine need not ask again.
    #[inline(always)]
    fn load_again(&mut self, address: u64) -> [u8; 16] {
        self.load(address).unwrap_or_default()
    }

    /// The call accesses `size` bytes at `pointer`, but it is null, or unreadable, or has less room than that.
    fn bad_access(&mut self, argument: usize, pointer: Pointer, size: u64, access: Access);

    /// The call breaks its contract in another way. `rule` is a whole message, which names the function.
    fn broken_rule(&mut self, argument: usize, rule: fmt::Arguments);

    /// The call uses these bytes, so they must have been written.
    fn require_written(&mut self, _argument: usize, _address: u64, _length: u64) {}

    fn mark_written(&mut self, _address: u64, _length: u64) {}

    /// The ranges may overlap.
    fn copy_written(&mut self, _to: u64, _from: u64, _length: u64) {}

    /// A closed handle is found by its `room`. These three hooks add the check that the right function closes it.
    fn handle_opened(&mut self, _handle: u64, _kind: HandleKind) {}

    /// Forgets the handle, and gives its kind. It must be `None` if the memory was freed since it was opened.
    fn handle_closed(&mut self, _handle: u64) -> Option<HandleKind> {
        None
    }

    fn descriptor_opened(&mut self, _descriptor: i32) {}

    fn descriptor_closed(&mut self, _descriptor: i32) {}

    /// The result says that the call failed.
    fn call_failed(&mut self, _result: i128) {}
}
