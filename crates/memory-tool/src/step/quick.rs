//! Formulas for the instructions that read and write bit-fields. They give what a trial would, sooner.

use super::access::Operand;
use super::{Step, value_of};
use crate::state::{FlagShadow, Part, Shadows};
use memtether_translator::iced_x86::{Mnemonic, OpKind};
use memtether_translator::{Thread, memory};

/// A value, and which of its bits were never written.
#[derive(Clone, Copy)]
struct Bits {
    value: u64,
    unwritten: u64,
}

impl Bits {
    fn surely_zero(self) -> u64 {
        !self.value & !self.unwritten
    }

    fn surely_one(self) -> u64 {
        self.value & !self.unwritten
    }
}

fn word(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// Returns false if it has no formula.
pub fn apply(
    step: &Step,
    thread: &Thread,
    shadows: &mut Shadows,
    operand: &mut Option<Operand>,
    origin: usize,
) -> bool {
    let (instruction, mnemonic) = (&step.instruction, step.instruction.mnemonic());
    if !matches!(mnemonic, Mnemonic::And | Mnemonic::Or | Mnemonic::Xor | Mnemonic::Test) {
        return false;
    }
    let size = operand.as_ref().map_or(instruction.op0_register().size(), |operand| operand.access.size);
    let input = |index| match (instruction.op_kind(index), &operand) {
        (OpKind::Register, _) => {
            let register = instruction.op_register(index);
            Some(Bits { value: value_of(thread, register), unwritten: word(shadows.get(Part::of(register)?)) })
        }
        (OpKind::Memory, Some(operand)) => {
            let mut bytes = [0; 8];
            memory::read_bytes(operand.address, &mut bytes[..size]).ok()?;
            Some(Bits { value: u64::from_le_bytes(bytes), unwritten: word(&operand.shadow[..size]) })
        }
        _ => Some(Bits { value: instruction.try_immediate(index).ok()?, unwritten: 0 }),
    };
    let (Some(left), Some(right)) = (input(0), input(1)) else { return false };
    let (either, all) = (left.unwritten | right.unwritten, u64::MAX >> (64 - 8 * size));
    let (value, unwritten) = match mnemonic {
        Mnemonic::Or => (left.value | right.value, either & !left.surely_one() & !right.surely_one()),
        Mnemonic::Xor => (left.value ^ right.value, either),
        _ => (left.value & right.value, either & !left.surely_zero() & !right.surely_zero()),
    };
    let result = Bits { value: value & all, unwritten: unwritten & all };
    shadows.set_flags(flags_of(result, size), origin);
    let shadow = result.unwritten.to_le_bytes();
    match (Part::of(instruction.op0_register()), operand) {
        _ if mnemonic == Mnemonic::Test => {}
        (Some(part), _) if !step.outputs.is_empty() => shadows.set(part, &shadow, origin),
        (None, Some(operand)) => {
            operand.shadow[..8].copy_from_slice(&shadow);
            operand.origin = origin;
        }
        _ => {}
    }
    true
}

/// After an operation that clears the carry and overflow flags.
fn flags_of(result: Bits, size: usize) -> FlagShadow {
    let sign_bit = 1 << (8 * size - 1);
    let zero = result.unwritten != 0 && result.surely_one() == 0;
    let (sign, parity) = (result.unwritten & sign_bit != 0, result.unwritten & 0xff != 0);
    // With every other bit zero, a value is at most zero whatever its sign.
    let at_most_zero = if sign { (result.value | result.unwritten) & !sign_bit != 0 } else { zero };
    let conditions = [false, false, zero, zero, sign, parity, sign, at_most_zero];
    FlagShadow {
        flags: u16::from(parity) << 2 | u16::from(zero) << 6 | u16::from(sign) << 7,
        conditions: conditions.iter().rev().fold(0, |bits, &is_unwritten| bits << 1 | u8::from(is_unwritten)),
    }
}
