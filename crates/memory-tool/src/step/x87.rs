//! The x87's registers, each of which is wholly written or not at all.

use super::access::Operand;
use crate::effects::{self, STATUS_FLAGS};
use crate::state::{FLAGS, FlagShadow, Part, Shadows, X87};
use memtether_translator::iced_x86::{Instruction, InstructionInfoOptions, Mnemonic, OpAccess, Register};

pub fn apply(instruction: &Instruction, shadows: &mut Shadows, operand: &mut Option<Operand>) {
    let (mut read, mut written) = (0u8, 0u8);
    effects::with_info(instruction, InstructionInfoOptions::NO_MEMORY_USAGE, |info| {
        for used in info.used_registers().iter().filter(|used| used.register().is_st()) {
            let bit = 1 << used.register().number();
            read |= if effects::is_read(used.access()) || used.access() == OpAccess::CondWrite { bit } else { 0 };
            written |= if effects::is_write(used.access()) { bit } else { 0 };
        }
    });
    let mut unwritten = shadows.x87();
    let in_memory = operand.as_ref().filter(|it| it.access.reads && it.is_unwritten()).map(|it| it.origin);
    let in_flags = instruction.rflags_read() != 0 && shadows.has(FLAGS);
    let in_register = [(unwritten & read != 0, X87), (in_flags, FLAGS)].into_iter().find(|&(is_it, _)| is_it);
    let origin = in_memory.or(in_register.map(|(_, location)| shadows.origin(location)));
    let result = if origin.is_some() { 0xff } else { 0 };
    let other = instruction.op1_register().number() % 8;
    unwritten = match instruction.mnemonic() {
        Mnemonic::Fxch => unwritten & !read | unwritten >> other & 1 | (unwritten & 1) << other,
        Mnemonic::Fninit | Mnemonic::Finit | Mnemonic::Frstor => 0,
        _ => unwritten & !written | result & written,
    };
    let stack = instruction.fpu_stack_increment_info();
    unwritten = match stack.increment() {
        ..0 => unwritten << 1 | result & 1,
        popped => unwritten >> popped,
    };
    let origin = origin.unwrap_or(0);
    shadows.set_x87(unwritten, origin);
    if instruction.rflags_modified() & STATUS_FLAGS != 0 {
        shadows.set_flags(if result == 0 { FlagShadow::default() } else { FlagShadow::UNWRITTEN }, origin);
    }
    if let Some(status) = Part::of(instruction.op0_register()).filter(|_| instruction.op0_register() == Register::AX) {
        shadows.set(status, &[], 0);
    }
    if let Some(operand) = operand.as_mut().filter(|operand| operand.access.writes) {
        (operand.shadow, operand.origin) = ([result; 64], origin);
    }
}
