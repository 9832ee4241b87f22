//! Decoding the program's code, and looking ahead in it.

use super::cache::Cache;
use crate::memory;
use crate::regions::{Backing, Region, Regions};
use core::ops::Range;
use iced_x86::{Decoder, DecoderError, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, RflagsBits};
use memtether_sys::PAGE;

pub const STATUS_FLAGS: u32 =
    RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::AF | RflagsBits::CF | RflagsBits::PF;

/// A copy of some of the program's code.
pub struct Window<const SIZE: usize> {
    start: usize,
    length: usize,
    bytes: [u8; SIZE],
}

impl<const SIZE: usize> Window<SIZE> {
    /// As much as can be read of `range`.
    pub fn read(range: Range<usize>) -> Self {
        let mut window = Self { start: range.start, length: range.len().min(SIZE), bytes: [0; SIZE] };
        for length in [window.length, window.length.min(PAGE - range.start % PAGE), 0] {
            window.length = length;
            if memory::read_bytes(range.start, &mut window.bytes[..length]).is_ok() {
                break;
            }
        }
        window
    }

    pub fn end(&self) -> usize {
        self.start + self.length
    }

    pub fn bytes(&self, range: Range<usize>) -> &[u8] {
        &self.bytes[range.start - self.start..range.end - self.start]
    }

    /// Ends before an instruction that is cut off. An invalid one is included.
    pub fn instructions(&self) -> impl Iterator<Item = Instruction> {
        let mut decoder = Decoder::with_ip(64, &self.bytes[..self.length], self.start as u64, DecoderOptions::NONE);
        core::iter::from_fn(move || {
            let instruction = decoder.decode();
            (decoder.last_error() != DecoderError::NoMoreBytes).then_some(instruction)
        })
    }
}

/// The program's code, for a look at what comes next.
pub struct Reader<'a> {
    regions: &'a Regions,
    returning_flags: &'a [Range<usize>],
}

impl Cache {
    pub(super) fn reader(&self) -> Reader<'_> {
        Reader { regions: &self.regions, returning_flags: &self.returning_flags }
    }
}

impl Reader<'_> {
    /// The region of code at `pc`, from there on. An instruction may run on into the next, so that is added.
    pub(super) fn executable(&self, pc: usize) -> Option<(Range<usize>, Region)> {
        let at = |address| self.regions.at(address).filter(|(_, region)| region.is_executable());
        let (range, mut region) = at(pc)?;
        let Some((next, other)) = at(range.end).filter(|_| range.end - pc < PAGE) else {
            return Some((pc..range.end, region));
        };
        if other.is_volatile() {
            region = other;
        }
        Some((pc..next.end, region))
    }

    /// Whether an address is in a part of a file that is mapped read-only.
    pub fn is_constant(&self, address: usize) -> bool {
        self.regions.at(address).is_some_and(|(_, region)| region.backing == Backing::File && !region.is_volatile())
    }

    /// Gives `visit` the instructions from `pc` on, until it returns a result. Generated code may change before it is
    /// reached, so there is no result for that, or for what is not code.
    pub fn scan<R>(&self, mut pc: usize, mut visit: impl FnMut(&Instruction) -> Option<R>) -> Option<R> {
        let is_fixed = |region: Region| region.backing == Backing::File && !region.is_volatile();
        let (range, _) = self.executable(pc).filter(|&(_, region)| is_fixed(region))?;
        loop {
            let start = pc;
            for instruction in Window::<64>::read(pc..range.end).instructions() {
                if let Some(result) = visit(&instruction) {
                    return Some(result);
                }
                pc = instruction.next_ip() as usize;
            }
            if pc == start {
                return None;
            }
        }
    }

    /// Which of `flags` may be read after `instruction` has branched, or not.
    pub(super) fn flags_live_after(&self, instruction: &Instruction, flags: u32, budget: &mut u32) -> u32 {
        let (next, target) = (instruction.next_ip() as usize, instruction.near_branch_target() as usize);
        let is_direct = instruction.op0_kind() == OpKind::NearBranch64;
        match instruction.flow_control() {
            _ if flags == 0 => 0,
            FlowControl::Next => self.flags_live_at(next, flags, budget),
            FlowControl::UnconditionalBranch if is_direct => self.flags_live_at(target, flags, budget),
            FlowControl::Call if is_direct => self.flags_live_at(target, flags, budget),
            FlowControl::ConditionalBranch => {
                self.flags_live_at(next, flags, budget) | self.flags_live_at(target, flags, budget)
            }
            FlowControl::IndirectCall => 0,
            // A jump through the global offset table is a call to another module.
            FlowControl::IndirectBranch if instruction.is_ip_rel_memory_operand() => 0,
            FlowControl::Return if !self.returning_flags.iter().any(|code| code.contains(&(next - 1))) => 0,
            _ => flags,
        }
    }

    fn flags_live_at(&self, pc: usize, mut flags: u32, budget: &mut u32) -> u32 {
        let mut live = 0;
        let rest = self.scan(pc, |instruction| {
            live |= instruction.rflags_read() & flags;
            flags &= !flags_overwritten(instruction) & !live;
            *budget = budget.saturating_sub(1);
            if flags == 0 || *budget == 0 {
                return Some(flags);
            }
            (instruction.flow_control() != FlowControl::Next).then(|| self.flags_live_after(instruction, flags, budget))
        });
        live | rest.unwrap_or(flags)
    }
}

/// The flags whose earlier values are certainly lost. A count of zero leaves them all alone.
pub fn flags_overwritten(instruction: &Instruction) -> u32 {
    use Mnemonic::{And, Or, Rcl, Rcr, Rol, Ror, Sal, Sar, Shl, Shld, Shr, Shrd, Test, Xor};
    let is_counted = match instruction.mnemonic() {
        Rcl | Rcr | Rol | Ror | Sal | Sar | Shl | Shr | Shld | Shrd => {
            instruction.op_kind(instruction.op_count() - 1) == OpKind::Register
        }
        _ => instruction.is_string_instruction(),
    };
    // Where the manuals call a flag undefined, some processors leave it alone.
    let sets_undefined = matches!(instruction.mnemonic(), And | Or | Xor | Test | Sal | Sar | Shl | Shr);
    match () {
        () if is_counted => 0,
        () if sets_undefined => instruction.rflags_modified(),
        () => instruction.rflags_modified() & !instruction.rflags_undefined(),
    }
}
