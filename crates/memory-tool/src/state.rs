//! The shadows of a thread's registers, and the meaning of a variant's bits.

use crate::origins;
use alloc::vec::Vec;
use core::mem::offset_of;
use core::ops::Range;
use memtether_checker as checker;
use memtether_translator::iced_x86::Register;
use memtether_translator::{Mem, Reg, Thread, Variant};

/// A register's number, which is also its bit in a variant. The general registers come first.
pub type Location = usize;
pub const FIRST_VECTOR: Location = 16;
pub const FIRST_MASK: Location = 48;
pub const FLAGS: Location = 56;
/// All eight x87 registers.
pub const X87: Location = 57;
pub const LOCATIONS: usize = 58;

/// The registers that may hold unwritten bits. The shadows of the others are stale.
pub const REGISTERS: Variant = (1 << LOCATIONS) - 1;
pub const GENERAL: Variant = 0xffff;
pub const VECTORS: Variant = 0xffff_ffff << FIRST_VECTOR;
/// The shadow of the instruction's memory is not all zeros.
pub const SUSPECT: Variant = 1 << 61;
/// The instruction has been checked and its shadows are written, so it only has to run.
pub const CHECKED: Variant = 1 << 62;
/// The hook at this instruction has had its turn.
pub const ENTERED: Variant = 1 << 60;
/// In a string function, whose contract has done the checking.
pub const UNWATCHED: Variant = 1 << 63;

pub const fn set_of(registers: &[Reg]) -> Variant {
    match registers {
        [first, rest @ ..] => first.bit() as Variant | set_of(rest),
        [] => 0,
    }
}

pub const CALLEE_SAVED: Variant = set_of(&[Reg::Rbx, Reg::Rbp, Reg::R12, Reg::R13, Reg::R14, Reg::R15]);
pub const ARGUMENTS: Variant =
    set_of(&[Reg::Rdi, Reg::Rsi, Reg::Rdx, Reg::Rcx, Reg::R8, Reg::R9]) | 0xff << FIRST_VECTOR;
pub const RESULTS: Variant = set_of(&[Reg::Rax, Reg::Rdx]) | 3 << FIRST_VECTOR | 1 << X87;

pub fn locations(mut set: Variant) -> impl Iterator<Item = Location> {
    core::iter::from_fn(move || {
        let location = (set != 0).then(|| set.trailing_zeros() as Location)?;
        set &= set - 1;
        Some(location)
    })
}

/// The bytes that a register's name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub location: Location,
    pub offset: usize,
    pub size: usize,
}

impl Part {
    /// The MMX, tile and segment registers are not followed, and count as written.
    pub fn of(register: Register) -> Option<Self> {
        let location = match register {
            _ if register.is_gpr() => register.full_register().number(),
            _ if register.is_vector_register() => FIRST_VECTOR + register.number(),
            _ if register.is_k() => FIRST_MASK + register.number(),
            _ => return None,
        };
        let offset = usize::from((Register::AH..=Register::BH).contains(&register));
        Some(Self { location, offset, size: register.size() })
    }

    pub fn bit(self) -> Variant {
        1 << self.location
    }

    pub fn bytes(self) -> Range<usize> {
        self.offset..self.offset + self.size
    }

    /// Whether writing it leaves nothing of the register. A vector's upper lanes count as written afterwards.
    pub fn replaces_all(self) -> bool {
        self.size >= 4
    }

    pub fn register_size(self) -> usize {
        if self.bit() & VECTORS == 0 { 8 } else { 64 }
    }
}

/// Which status flags were never written, and which conditions on them. A condition may be known though a flag is not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FlagShadow {
    /// As in `rflags`.
    pub flags: u16,
    /// One bit for each pair of condition codes.
    pub conditions: u8,
}

impl FlagShadow {
    pub const UNWRITTEN: Self = Self { flags: 0x8d5, conditions: 0xff };
}

pub type Value = [u8; 64];

#[repr(C, align(64))]
pub struct Local {
    pub shadows: [Value; FLAGS],
    /// The address that each register's unwritten bits first came from.
    pub origins: [usize; LOCATIONS],
    pub flags: FlagShadow,
    /// One bit for each x87 register, from the top of their stack.
    pub x87: u8,
    /// Constants for generated code.
    pub high_bits: u64,
    pub origin_table: usize,
    /// A signal handler has run on a stack that lies within this thread's own.
    pub has_inner_stack: bool,
    /// There were other threads when this one last called `fork`.
    pub had_company: bool,
    /// Outermost first.
    pub awaited: Vec<crate::hooks::calls::Awaited>,
    pub variables: crate::variables::Recent,
    pub checker: checker::Thread,
    is_started: bool,
}

impl Local {
    pub fn start(thread: &Thread, stack: Range<usize>) {
        let local = thread.local::<Self>();
        // SAFETY: the memory is zeroed or holds an ended thread's value. Zeros suit all fields but these.
        unsafe {
            if !(*local).is_started {
                (&raw mut (*local).checker).write(checker::Thread::default());
                (&raw mut (*local).awaited).write(Vec::new());
            }
        }
        let local = Self::of(thread);
        (local.is_started, local.has_inner_stack) = (true, false);
        (local.high_bits, local.origin_table) = (0x8080_8080_8080_8080, origins::table_address());
        local.awaited.clear();
        local.checker.set_stack(stack);
    }

    /// Use it for one step at a time, and do not keep it across a call that takes the thread.
    #[expect(clippy::mut_from_ref, reason = "it lies outside what the reference covers")]
    #[inline]
    pub fn of(thread: &Thread) -> &mut Self {
        // SAFETY: `start` has run, and only the thread itself gets here while it is running.
        unsafe { &mut *thread.local() }
    }

    pub fn shadow_operand(part: Part) -> Mem {
        Thread::local_operand(offset_of!(Self, shadows) + part.location * size_of::<Value>() + part.offset)
    }

    pub fn origin_operand(location: Location) -> Mem {
        Thread::local_operand(offset_of!(Self, origins) + location * size_of::<usize>())
    }
}

/// The shadows of a thread's registers, as its variant qualifies them.
pub struct Shadows<'a> {
    local: &'a mut Local,
    pub dirty: Variant,
}

impl<'a> Shadows<'a> {
    pub fn of(thread: &Thread) -> Self {
        // SAFETY: as for `Local::of`.
        Self { local: unsafe { &mut *thread.local() }, dirty: thread.variant & REGISTERS }
    }

    pub fn has(&self, location: Location) -> bool {
        self.dirty >> location & 1 == 1
    }

    pub fn whole(&self, location: Location) -> &Value {
        if self.has(location) { &self.local.shadows[location] } else { &[0; 64] }
    }

    pub fn get(&self, part: Part) -> &[u8] {
        &self.whole(part.location)[part.bytes()]
    }

    pub fn is_unwritten(&self, part: Part) -> bool {
        self.has(part.location) && self.get(part).iter().any(|&byte| byte != 0)
    }

    pub fn origin(&self, location: Location) -> usize {
        self.local.origins[location]
    }

    pub fn clean(&mut self, set: Variant) {
        self.dirty &= !set;
    }

    fn note(&mut self, location: Location, is_dirty: bool, origin: usize) {
        self.dirty = self.dirty & !(1 << location) | Variant::from(is_dirty) << location;
        if origin != 0 {
            self.local.origins[location] = origin;
        }
    }

    /// Gives a part a shadow, with zeros after it if it is short. An origin of zero keeps the register's.
    pub fn set(&mut self, part: Part, shadow: &[u8], origin: usize) {
        let mut value = if part.replaces_all() { [0; 64] } else { *self.whole(part.location) };
        let length = shadow.len().min(part.size);
        value[part.bytes()].fill(0);
        value[part.offset..][..length].copy_from_slice(&shadow[..length]);
        self.local.shadows[part.location] = value;
        self.note(part.location, value[..part.register_size()].iter().fold(0, |sum, byte| sum | byte) != 0, origin);
    }

    pub fn flags(&self) -> FlagShadow {
        if self.has(FLAGS) { self.local.flags } else { FlagShadow::default() }
    }

    pub fn set_flags(&mut self, flags: FlagShadow, origin: usize) {
        self.local.flags = flags;
        self.note(FLAGS, flags != FlagShadow::default(), origin);
    }

    pub fn x87(&self) -> u8 {
        if self.has(X87) { self.local.x87 } else { 0 }
    }

    pub fn set_x87(&mut self, registers: u8, origin: usize) {
        self.local.x87 = registers;
        self.note(X87, registers != 0, origin);
    }

    /// Drops those of these general registers that turn out to be wholly written.
    pub fn settle(&mut self, set: Variant) {
        for location in locations(set & self.dirty & GENERAL) {
            if self.local.shadows[location][..8] == [0; 8] {
                self.clean(1 << location);
            }
        }
    }
}
