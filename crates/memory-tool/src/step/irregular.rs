//! Instructions whose memory is not one short operand: string operations, gathers, bit strings and save areas.

use super::access::{Operand, check_range, copy_range, operand_address};
use super::{Step, require, value_of};
use crate::effects::{self, Access, Spot};
use crate::state::{FIRST_VECTOR, FlagShadow, Part, Shadows};
use crate::{origins, report, shadow};
use memtether_finding::raw::{Access as Direction, Use};
use memtether_translator::iced_x86::{Instruction, Mnemonic, OpKind, Register};
use memtether_translator::{Reg, Thread, Vectors, memory};

fn access(size: usize, writes: bool) -> Access {
    Access { spot: Spot::Operand, size, reads: !writes, writes, is_masked: false }
}

pub fn apply(step: &Step, thread: &Thread, shadows: &mut Shadows) {
    use Mnemonic::*;
    let instruction = &step.instruction;
    effects::address_registers(instruction).for_each(|part| require(thread, shadows, part, Use::Address));
    match instruction.mnemonic() {
        _ if instruction.is_string_instruction() => string(step, thread, shadows),
        _ if instruction.is_vsib() => gather_or_scatter(instruction, thread, shadows),
        Bt | Bts | Btr | Btc => bit_string(instruction, thread, shadows),
        Maskmovq | Maskmovdqu | Vmaskmovdqu => {
            let mask = thread.xmm()[instruction.op2_register().number() % 16];
            let size = instruction.memory_size().size();
            let enabled = (0..size).filter(|&index| size == 8 || mask[index] >> 7 == 1).map(|index| 1 << index).sum();
            let mut operand =
                Operand::at(thread, thread[Reg::Rdi], Access { is_masked: true, ..access(size, true) }, enabled);
            operand.shadow = [0; 64];
            operand.store();
        }
        // The layout depends on the processor, so only what every form surely holds counts.
        mnemonic => {
            let (address, requested) = (operand_address(thread, instruction, 0, 0), thread[Reg::Rax]);
            let size = match (instruction.memory_size().size(), mnemonic) {
                (0, Xsave | Xsave64 | Xsaveopt | Xsaveopt64) if requested & 4 != 0 => 832,
                (0, _) => 576,
                (size, _) => size,
            };
            let allowed = check_range(thread, address..address.saturating_add(size), Direction::Write);
            shadow::define(address..address + allowed);
        }
    }
}

fn string(step: &Step, thread: &Thread, shadows: &mut Shadows) {
    const DIRECTION_FLAG: usize = 1 << 10;
    let instruction = &step.instruction;
    let is_value = |part: &&Part| part.location == Reg::Rax as usize;
    step.inputs.iter().filter(|part| !is_value(part)).for_each(|&part| require(thread, shadows, part, Use::Address));
    let (size, is_downwards) = (instruction.memory_size().size(), thread.flags & DIRECTION_FLAG != 0);
    let is_repeated = instruction.has_rep_prefix() || instruction.has_repne_prefix();
    let is_short = instruction.op_kinds().any(|kind| matches!(kind, OpKind::MemoryESEDI | OpKind::MemorySegESI));
    let cut = |register: Reg| if is_short { thread[register] as u32 as usize } else { thread[register] };
    let count = if is_repeated { cut(Reg::Rcx) } else { 1 };
    let length = count.saturating_mul(size);
    let lowest =
        |register| if is_downwards { cut(register).wrapping_add(size).wrapping_sub(length) } else { cut(register) };
    let (to, from, value) = (lowest(Reg::Rdi), lowest(Reg::Rsi), Part { location: Reg::Rax as usize, offset: 0, size });
    match (instruction.op0_kind(), instruction.op1_kind()) {
        _ if count == 0 || instruction.op0_register() == Register::DX || instruction.op1_register() == Register::DX => {
        }
        _ if instruction.rflags_modified() != 0 => {
            let stride = if is_downwards { size.wrapping_neg() } else { size };
            compare(instruction, thread, shadows, [cut(Reg::Rsi), cut(Reg::Rdi)], stride, count);
        }
        (OpKind::Register, _) => {
            check_range(thread, from..from.saturating_add(length), Direction::Read);
            let last = Operand::at(
                thread,
                if is_downwards { from } else { from.wrapping_add(length - size) },
                access(size, false),
                u64::MAX,
            );
            shadows.set(value, &last.shadow, last.origin);
        }
        (_, OpKind::Register) => {
            let range = to..to + check_range(thread, to..to.saturating_add(length), Direction::Write);
            if shadows.is_unwritten(value) && shadow::exists(&range) {
                range.clone().for_each(|address| shadow::set(address, shadows.get(value)[(address - to) % size]));
                origins::record(range.start..range.end.min(range.start + 1024), shadows.origin(value.location));
            } else {
                shadow::define(range);
            }
        }
        // A copy that runs into its own output repeats its first bytes.
        _ if !is_downwards && (1..length).contains(&to.wrapping_sub(from)) => {
            let period = to - from;
            (0..length)
                .step_by(period)
                .for_each(|done| copy_range(thread, to + done, from + done, period.min(length - done)));
        }
        _ => copy_range(thread, to, from, length),
    }
}

/// `cmps` and `scas`, as far as they will go.
fn compare(
    instruction: &Instruction,
    thread: &Thread,
    shadows: &mut Shadows,
    mut at: [usize; 2],
    stride: usize,
    count: usize,
) {
    let size = instruction.memory_size().size();
    let element = |address: usize| {
        let mut bytes = [0; 8];
        memory::read_bytes(address, &mut bytes[..size]).ok()?;
        let operand = Operand::at(thread, address, access(size, false), u64::MAX);
        Some((u64::from_le_bytes(bytes), operand.is_unwritten().then_some(operand.origin)))
    };
    let accumulator = Part::of(instruction.op0_register()).map(|part| {
        (
            value_of(thread, instruction.op0_register()),
            shadows.is_unwritten(part).then(|| shadows.origin(part.location)),
        )
    });
    shadows.set_flags(FlagShadow::default(), 0);
    for _ in 0..count {
        let (Some(left), Some(right)) = (accumulator.or_else(|| element(at[0])), element(at[1])) else { return };
        match left.1.or(right.1) {
            Some(origin) if count == 1 => return shadows.set_flags(FlagShadow::UNWRITTEN, origin),
            Some(origin) => return report::unwritten(thread, Use::Branch, origin),
            None if (left.0 == right.0) == instruction.has_repne_prefix() => return,
            None => at = at.map(|address| address.wrapping_add(stride)),
        }
    }
}

fn gather_or_scatter(instruction: &Instruction, thread: &Thread, shadows: &mut Shadows) {
    let is_scatter = instruction.op0_kind() == OpKind::Memory;
    let (data, indices) = (instruction.op_register(u32::from(is_scatter)), instruction.memory_index());
    let Some(data_part) = Part::of(data) else { return };
    let (size, index_size) = (instruction.memory_size().size(), if instruction.is_vsib64() { 8 } else { 4 });
    let count = (data.size() / size).min(indices.size() / index_size);
    let (index_values, enabled) = Vectors::preserved(thread, |vectors| {
        let signs = |mask: [u8; 64]| (0..count).map(|lane| u64::from(mask[(lane + 1) * size - 1] >> 7) << lane).sum();
        let enabled = match instruction.op_mask() {
            Register::None => signs(vectors.vector(instruction.op2_register().number())),
            mask => vectors.mask(mask.number()),
        };
        (vectors.vector(indices.number()), enabled)
    });
    let (mut shadow, mut origin) = (*shadows.whole(data_part.location), shadows.origin(data_part.location));
    for lane in (0..count).filter(|lane| enabled >> lane & 1 == 1) {
        let index_part =
            Part { location: FIRST_VECTOR + indices.number(), offset: lane * index_size, size: index_size };
        require(thread, shadows, index_part, Use::Address);
        let mut index = [0; 8];
        index[..index_size].copy_from_slice(&index_values[index_part.bytes()]);
        let address = operand_address(thread, instruction, u32::from(!is_scatter), i64::from_le_bytes(index));
        let (mut operand, lane) =
            (Operand::at(thread, address, access(size, is_scatter), u64::MAX), lane * size..(lane + 1) * size);
        if is_scatter {
            operand.shadow[..size].copy_from_slice(&shadow[lane]);
            operand.origin = origin;
            operand.store();
        } else {
            shadow[lane].copy_from_slice(&operand.shadow[..size]);
            origin = if operand.is_unwritten() { operand.origin } else { origin };
        }
    }
    if !is_scatter {
        shadows.set(data_part, &shadow[..count * size], origin);
    }
    let mask = if instruction.op_mask() == Register::None { instruction.op2_register() } else { instruction.op_mask() };
    shadows.clean(Part::of(mask).map_or(0, Part::bit));
}

/// The bit's number may be far outside the operand.
fn bit_string(instruction: &Instruction, thread: &Thread, shadows: &mut Shadows) {
    const CARRY: FlagShadow = FlagShadow { flags: 1, conditions: 0b1010 };
    let register = instruction.op1_register();
    Part::of(register).into_iter().for_each(|part| require(thread, shadows, part, Use::Address));
    let unused = 64 - 8 * register.size();
    let number = (value_of(thread, register) << unused) as isize >> unused;
    let address = operand_address(thread, instruction, 0, 0).wrapping_add_signed(number >> 3);
    let (mnemonic, bit) = (instruction.mnemonic(), 1 << (number & 7));
    let mut operand = Operand::at(thread, address, access(1, mnemonic != Mnemonic::Bt), 1);
    shadows.set_flags(if operand.shadow[0] & bit == 0 { FlagShadow::default() } else { CARRY }, operand.origin);
    if matches!(mnemonic, Mnemonic::Bts | Mnemonic::Btr) {
        operand.shadow[0] &= !bit;
        operand.store();
    }
}
