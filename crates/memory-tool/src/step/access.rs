//! Checking an access to memory, and reading and writing its shadow.

use super::value_of;
use crate::effects::{Access, Spot};
use crate::hooks::{self, Strings};
use crate::shadow::{self, FORBIDDEN, UNWRITTEN, WRITTEN};
use crate::state::{Local, Value};
use crate::{origins, report};
use core::ops::Range;
use memtether_finding::raw::Access as Direction;
use memtether_translator::iced_x86::{Instruction, Mnemonic, OpKind, Register};
use memtether_translator::{Reg, Thread, Vectors};

/// The bytes below the stack pointer that a function may use.
pub const RED_ZONE: usize = 128;
/// How far below those an access is taken to be in a frame that has been left.
pub const BELOW_STACK: usize = 64 << 10;

/// The address of one of an instruction's memory operands. `element` gives a vector index's.
pub fn operand_address(thread: &Thread, instruction: &Instruction, operand: u32, element: i64) -> usize {
    let value = |register: Register, _, _| {
        Some(match register {
            Register::FS => thread.fs_base as u64,
            Register::GS => thread.gs_base as u64,
            _ if register.is_vector_register() => element as u64,
            _ => value_of(thread, register),
        })
    };
    instruction.virtual_address(operand, 0, value).unwrap_or(0) as usize
}

/// An instruction's memory, once it has been checked.
pub struct Operand {
    pub access: Access,
    pub address: usize,
    /// One bit for each byte that is accessed, and may be.
    bytes: u64,
    /// And for each that may be, whatever the mask says.
    allowed: u64,
    pub shadow: Value,
    pub origin: usize,
    /// If it writes a return address, it means to.
    is_deliberate: bool,
}

impl Operand {
    pub fn fetch(thread: &Thread, instruction: &Instruction, access: Access) -> Self {
        let address = match access.spot {
            Spot::Stack(distance) => thread[Reg::Rsp].wrapping_add_signed(distance as isize),
            Spot::Operand => {
                let operand = instruction.op_kinds().position(|kind| kind == OpKind::Memory).unwrap_or(0);
                operand_address(thread, instruction, operand as u32, 0)
            }
        };
        let bytes = if access.is_masked { enabled_bytes(thread, instruction, access.size) } else { u64::MAX };
        if crate::effects::reads_below_stack(instruction) {
            report::left_frame(thread, address..address + access.size, Direction::Read);
            return Self { shadow: [WRITTEN; 64], ..Self::at(thread, address, access, 0) };
        }
        let is_at_frame = matches!(instruction.memory_base(), Register::RSP | Register::RBP)
            && instruction.memory_index() == Register::None;
        // Unwinders and language runtimes put one address of code in place of another.
        let stores_code =
            || access.size == 8 && memtether_translator::is_code(value_of(thread, instruction.op1_register()) as usize);
        let is_deliberate = access.writes
            && shadow::holds_return_address(address)
            && (access.spot != Spot::Operand || is_at_frame && (access.size == 8 || access.reads) || stores_code());
        Self::new(thread, address, access, bytes, is_deliberate)
    }

    pub fn at(thread: &Thread, address: usize, access: Access, bytes: u64) -> Self {
        Self::new(thread, address, access, bytes, false)
    }

    fn new(thread: &Thread, address: usize, access: Access, bytes: u64, is_deliberate: bool) -> Self {
        let bytes = bytes & u64::MAX >> (64 - access.size);
        let mut operand =
            Self { access, address, bytes, allowed: u64::MAX, shadow: [WRITTEN; 64], origin: 0, is_deliberate };
        shadow::read(address, &mut operand.shadow[..access.size]);
        if operand.is_unwritten() {
            operand.examine(thread);
        }
        operand
    }

    pub fn is_unwritten(&self) -> bool {
        self.shadow.iter().fold(0, |sum, byte| sum | byte) != WRITTEN
    }

    /// Deals with the shadows that have a second meaning, and with a frame that has been left.
    fn examine(&mut self, thread: &Thread) {
        let (address, size, mut forbidden) = (self.address, self.access.size, 0u64);
        let mut reaches_return_address = false;
        for (offset, shadow) in self.shadow[..size].iter_mut().enumerate() {
            if *shadow == FORBIDDEN && shadow::is_forbidden(address + offset) {
                forbidden |= 1 << offset;
                *shadow = WRITTEN;
            } else if *shadow != WRITTEN && shadow::holds_return_address(address + offset) {
                reaches_return_address |= self.bytes >> offset & 1 == 1;
                *shadow = WRITTEN;
            }
        }
        (self.allowed, forbidden) = (!forbidden, forbidden & self.bytes);
        if reaches_return_address && self.access.writes && !self.is_deliberate {
            report::check_return_addresses(thread, report::here(thread), address..address + size, None);
        }
        let direction = if self.access.writes { Direction::Write } else { Direction::Read };
        // Optimised code reads a whole aligned word of which it wants a part, since that cannot fault.
        let is_wide_read = !self.access.writes && size >= 4 && address.is_multiple_of(size) && forbidden & 1 == 0;
        let is_string_function =
            || !self.access.writes && size >= 16 && hooks::strings_at(thread.pc) == Strings::Hooked;
        if forbidden != 0 && (is_wide_read && !self.access.is_masked || is_string_function()) {
            (0..size).filter(|offset| forbidden >> offset & 1 == 1).for_each(|offset| self.shadow[offset] = UNWRITTEN);
        } else if forbidden != 0 {
            let first = if self.access.is_masked { forbidden.trailing_zeros() as usize } else { 0 };
            let end = 64 - self.bytes.leading_zeros() as usize;
            report::bad_access(thread, report::here(thread), address + first..address + end, direction);
        } else if self.is_unwritten() && self.bytes & 1 == 1 && is_in_left_frame(thread, address) {
            report::left_frame(thread, address..address + size, direction);
            self.shadow = [WRITTEN; 64];
        }
        self.bytes &= !forbidden;
        let first = self.shadow.iter().position(|&byte| byte != WRITTEN);
        self.origin = first.map_or(0, |offset| origins::of(address + offset));
    }

    /// For a shadow that has been worked out for every byte, since the mask itself may be unwritten.
    pub fn ignore_mask(&mut self) {
        self.bytes = self.allowed;
    }

    pub fn store(&self) {
        if self.address % shadow::STRETCH < self.access.size {
            shadow::return_written_stretches(self.address);
        }
        let shadows = self.shadow[..self.access.size].iter().enumerate();
        for (offset, &shadow) in shadows.filter(|(offset, _)| self.bytes >> offset & 1 == 1) {
            shadow::set(self.address.wrapping_add(offset), shadow);
        }
        if self.shadow[..self.access.size].iter().any(|&byte| byte != WRITTEN) && self.origin != 0 {
            origins::record(self.address..self.address.saturating_add(self.access.size), self.origin);
        }
    }

    /// For a `push` of this memory.
    pub fn push(self, thread: &Thread, instruction: &Instruction) {
        let address = thread[Reg::Rsp].wrapping_add_signed(instruction.stack_pointer_increment() as isize);
        Self { address, bytes: u64::MAX, ..self }.store();
    }
}

/// A fiber's stack may be a local of another function's, with live frames below it. Those have return addresses.
fn is_in_left_frame(thread: &Thread, address: usize) -> bool {
    let (local, top) = (Local::of(thread), thread[Reg::Rsp].wrapping_sub(RED_ZONE));
    let (stack, below) = (local.checker.stack(), (address & !7).saturating_sub(BELOW_STACK)..address);
    (1..=BELOW_STACK).contains(&top.wrapping_sub(address))
        && stack.contains(&address)
        && stack.contains(&top)
        && !local.has_inner_stack
        && !below.step_by(8).any(|word| word >= stack.start && shadow::holds_return_address(word))
}

/// One bit for each byte of a masked operand that is accessed.
fn enabled_bytes(thread: &Thread, instruction: &Instruction, size: usize) -> u64 {
    use Mnemonic::*;
    let element = instruction.memory_size().element_size().clamp(1, size);
    let count = size / element;
    let elements = Vectors::preserved(thread, |vectors| match instruction.op_mask() {
        Register::None => {
            let mask = vectors.vector(instruction.op1_register().number());
            (0..count).map(|index| u64::from(mask[(index + 1) * element - 1] >> 7) << index).sum()
        }
        mask => vectors.mask(mask.number()),
    });
    let elements = match instruction.mnemonic() {
        Vcompressps | Vcompresspd | Vpcompressb | Vpcompressw | Vpcompressd | Vpcompressq | Vexpandps | Vexpandpd
        | Vpexpandb | Vpexpandw | Vpexpandd | Vpexpandq => {
            let enabled = (elements & u64::MAX >> (64 - count)).count_ones();
            1u64.checked_shl(enabled).map_or(u64::MAX, |bit| bit - 1)
        }
        // The mask is of the result's lanes, which these fill from anywhere in the operand.
        _ if count == 1
            && !crate::effects::is_scalar_arithmetic(instruction)
            && instruction.op0_kind() == OpKind::Register =>
        {
            u64::from(elements != 0)
        }
        _ => elements,
    };
    (0..count)
        .filter(|index| elements >> index & 1 == 1)
        .map(|index| (u64::MAX >> (64 - element)) << (index * element))
        .sum()
}

/// Checks an access of any length. Returns how much of it, from its start, is allowed.
pub fn check_range(thread: &Thread, range: Range<usize>, direction: Direction) -> usize {
    let before_poison = memtether_checker::pools::first_poisoned(range.clone()).map(|first| first - range.start);
    let Some(room) = before_poison.into_iter().chain(shadow::room(range.start)).min() else {
        if direction == Direction::Write && Local::of(thread).checker.stack().contains(&range.start) {
            report::check_return_addresses(thread, report::here(thread), range.clone(), None);
        }
        return range.len();
    };
    if room < range.len() {
        report::bad_access(thread, report::here(thread), range.clone(), direction);
    }
    room.min(range.len())
}

/// Checks a copy of any length, and copies the shadow. What is read from where it should not be counts as written.
pub fn copy_range(thread: &Thread, to: usize, from: usize, length: usize) {
    let readable = check_range(thread, from..from.saturating_add(length), Direction::Read);
    let writable = check_range(thread, to..to.saturating_add(length), Direction::Write);
    let copied = readable.min(writable);
    origins::copy_with_shadow(to, from, copied);
    shadow::define(to.saturating_add(copied)..to.saturating_add(writable));
}
