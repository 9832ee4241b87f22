//! One instruction's checks and shadows, for whatever generated code does not do itself. The instruction runs afterwards.

mod access;
mod irregular;
mod quick;
mod trial;
mod x87;

pub use access::{BELOW_STACK, RED_ZONE, operand_address};

use crate::effects::{self, MemoryUse, Move, STATUS_FLAGS, Spot};
use crate::report;
use crate::state::{CHECKED, FLAGS, FlagShadow, Part, Shadows, Value};
use access::Operand;
use alloc::{boxed::Box, vec::Vec};
use memtether_finding::raw::Use;
use memtether_translator::iced_x86::{
    ConditionCode, FlowControl, Instruction, InstructionInfoOptions, Mnemonic, OpAccess, OpKind, Register,
};
use memtether_translator::{Flow, Reg, Thread, Variant};

/// What is known of an instruction before it runs. It lasts as long as the code that refers to it.
pub struct Step {
    instruction: Instruction,
    pub memory: MemoryUse,
    copy: Option<Move>,
    pub inputs: Vec<Part>,
    pub outputs: Vec<Part>,
    /// All the registers in `inputs` and `outputs`.
    registers: Variant,
    is_x87: bool,
    trial: trial::Routine,
}

/// Which of a `FlagShadow`'s conditions an instruction tests.
fn condition_bit(instruction: &Instruction) -> u8 {
    match instruction.condition_code() {
        ConditionCode::None => 0,
        code => 1 << ((code as u8 - 1) / 2),
    }
}

impl Step {
    pub fn prepare(instruction: &Instruction, memory: MemoryUse) -> &'static Self {
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        effects::with_info(instruction, InstructionInfoOptions::NO_MEMORY_USAGE, |info| {
            for used in info.used_registers() {
                let Some(part) = Part::of(used.register()) else { continue };
                let is_kept = matches!(used.access(), OpAccess::CondWrite | OpAccess::ReadCondWrite);
                if is_kept
                    || effects::is_read(effects::access_to(instruction, used))
                        && !effects::ignores_operands(instruction)
                {
                    inputs.push(part);
                }
                if effects::is_write(used.access()) && part.location != Reg::Rsp as usize {
                    outputs.push(part);
                }
            }
        });
        if effects::is_scalar_arithmetic(instruction) {
            keep_low_lanes(instruction, &mut inputs);
        }
        keep_low_byte_of_position(instruction, &mut inputs);
        let registers = inputs.iter().chain(&outputs).fold(0, |set, part| set | part.bit());
        let has_operand = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
        let copy = Move::of(instruction, memory).filter(|_| !has_operand || !matches!(memory, MemoryUse::None));
        let (is_x87, trial) = (effects::is_x87(instruction), trial::Routine::default());
        let step = Self { instruction: *instruction, memory, copy, inputs, outputs, registers, is_x87, trial };
        Box::leak(Box::new(step))
    }

    /// For [`Self::run`].
    pub fn as_argument(&'static self) -> usize {
        core::ptr::from_ref(self) as usize
    }

    pub fn run(thread: &mut Thread, step: usize) -> Flow {
        // SAFETY: the argument came from `as_argument`.
        let step = unsafe { &*(step as *const Self) };
        let mut shadows = Shadows::of(thread);
        step.apply(thread, &mut shadows);
        shadows.settle(step.registers);
        thread.variant = shadows.dirty | CHECKED;
        Flow::Jump
    }

    fn apply(&self, thread: &Thread, shadows: &mut Shadows) {
        let instruction = &self.instruction;
        let mut operand = match self.memory {
            MemoryUse::None => None,
            MemoryUse::Irregular => return irregular::apply(self, thread, shadows),
            MemoryUse::Plain(access) => {
                if access.spot == Spot::Operand {
                    effects::address_registers(instruction)
                        .for_each(|part| require(thread, shadows, part, Use::Address));
                }
                Some(Operand::fetch(thread, instruction, access))
            }
        };
        if let Some(copy) = self.copy {
            copy_bits(copy, shadows, &mut operand);
        } else if instruction.flow_control() != FlowControl::Next {
            self.branch(thread, shadows, operand.as_ref());
        } else if self.is_x87 {
            x87::apply(instruction, shadows, &mut operand);
        } else {
            self.compute(thread, shadows, &mut operand);
        }
        match operand {
            Some(operand) if operand.access.writes => operand.store(),
            Some(operand) if instruction.mnemonic() == Mnemonic::Push => operand.push(thread, instruction),
            _ => {}
        }
    }

    fn branch(&self, thread: &Thread, shadows: &mut Shadows, operand: Option<&Operand>) {
        let instruction = &self.instruction;
        if shadows.flags().conditions & condition_bit(instruction) != 0 {
            report::unwritten(thread, Use::Branch, shadows.origin(FLAGS));
            shadows.clean(1 << FLAGS);
        }
        // A system call's arguments are checked against its contract.
        if instruction.mnemonic() != Mnemonic::Syscall {
            let usage =
                if instruction.flow_control() == FlowControl::ConditionalBranch { Use::Branch } else { Use::Address };
            self.inputs.iter().for_each(|&part| require(thread, shadows, part, usage));
        }
        if let Some(operand) = operand.filter(|operand| operand.is_unwritten()) {
            report::unwritten(thread, Use::Address, operand.origin);
        }
    }

    /// The flags that are inputs and were never written.
    fn unwritten_flags(&self, shadows: &Shadows) -> u16 {
        let (instruction, flags) = (&self.instruction, shadows.flags());
        let is_needed = match condition_bit(instruction) {
            0 => {
                instruction.rflags_read() & STATUS_FLAGS != 0
                    || !matches!(instruction.rflags_modified() & STATUS_FLAGS, 0 | STATUS_FLAGS)
            }
            condition => flags.conditions & condition != 0,
        };
        if is_needed { flags.flags } else { 0 }
    }

    /// The origin of the first input that has unwritten bits.
    fn unwritten_input(&self, shadows: &Shadows, operand: &Option<Operand>) -> Option<usize> {
        let in_memory = operand.as_ref().filter(|it| it.access.reads && it.is_unwritten()).map(|it| it.origin);
        let in_register = || self.inputs.iter().find(|&&part| shadows.is_unwritten(part)).map(|part| part.location);
        let in_flags = || (self.unwritten_flags(shadows) != 0).then_some(FLAGS);
        in_memory.or_else(|| in_register().or_else(in_flags).map(|location| shadows.origin(location)))
    }

    fn compute(&self, thread: &Thread, shadows: &mut Shadows, operand: &mut Option<Operand>) {
        let Some(origin) = self.unwritten_input(shadows, operand) else {
            return self.set_outputs(shadows, operand, 0, 0);
        };
        if !quick::apply(self, thread, shadows, operand, origin)
            && !trial::apply(self, thread, shadows, operand, origin)
        {
            // What is saved and restored whole, such as the flags, must not spoil the rest.
            let is_bookkeeping =
                self.instruction.is_stack_instruction() || self.instruction.mnemonic() == Mnemonic::Cpuid;
            self.set_outputs(shadows, operand, if is_bookkeeping { 0 } else { 0xff }, origin);
        }
    }

    /// Gives every byte of every output the same shadow.
    fn set_outputs(&self, shadows: &mut Shadows, operand: &mut Option<Operand>, shadow: u8, origin: usize) {
        let is_scalar = effects::is_scalar_arithmetic(&self.instruction);
        let width = if is_scalar { 8 } else { trial::vector_width(&self.instruction).max(8) };
        self.outputs.iter().for_each(|&part| shadows.set(part, &[shadow; 64][..width], origin));
        if self.instruction.rflags_modified() & STATUS_FLAGS != 0 {
            shadows.set_flags(if shadow == 0 { FlagShadow::default() } else { FlagShadow::UNWRITTEN }, origin);
        }
        if let Some(operand) = operand.as_mut().filter(|operand| operand.access.writes) {
            (operand.shadow, operand.origin) = ([shadow; 64], origin);
        }
    }
}

/// A bit's position in a register is taken modulo its width, so compilers leave anything in the rest of it.
fn keep_low_byte_of_position(instruction: &Instruction, inputs: &mut [Part]) {
    let (subject, position) = match instruction.mnemonic() {
        Mnemonic::Bt | Mnemonic::Bts | Mnemonic::Btr | Mnemonic::Btc => (0, 1),
        Mnemonic::Shlx | Mnemonic::Shrx | Mnemonic::Sarx => (1, 2),
        _ => return,
    };
    let [subject, position] = [subject, position].map(|index| Part::of(instruction.op_register(index)));
    if subject.is_some() && subject != position {
        inputs.iter_mut().filter(|part| Some(**part) == position).for_each(|part| part.size = 1);
    }
}

/// Only the low lanes of the sources matter, and the register that is merged into does not.
fn keep_low_lanes(instruction: &Instruction, inputs: &mut Vec<Part>) {
    use Mnemonic::*;
    let is_unary = matches!(
        instruction.mnemonic(),
        Cvtsi2ss
            | Cvtsi2sd
            | Vcvtsi2ss
            | Vcvtsi2sd
            | Vcvtusi2ss
            | Vcvtusi2sd
            | Cvtss2sd
            | Cvtsd2ss
            | Vcvtss2sd
            | Vcvtsd2ss
            | Sqrtss
            | Sqrtsd
            | Vsqrtss
            | Vsqrtsd
            | Roundss
            | Roundsd
            | Vroundss
            | Vroundsd
            | Rcpss
            | Rsqrtss
    );
    let index = u32::from(!effects::is_legacy(instruction));
    let (merged, source) = (instruction.op_register(index), instruction.op_register(index + 1));
    let is_merged = |part: &Part| Part::of(merged).is_some_and(|merged| merged.location == part.location);
    inputs.retain(|part| !is_unary || merged == source || !is_merged(part));
    for part in inputs.iter_mut().filter(|part| part.size >= 16) {
        part.size = instruction.memory_size().size();
    }
}

/// Reports a register whose value is about to be relied on, and then counts it as written.
pub fn require(thread: &Thread, shadows: &mut Shadows, part: Part, usage: Use) {
    if shadows.is_unwritten(part) {
        report::unwritten(thread, usage, shadows.origin(part.location));
        shadows.clean(part.bit());
    }
}

fn copy_bits(copy: Move, shadows: &mut Shadows, operand: &mut Option<Operand>) {
    let mut shadow: Value = [0; 64];
    let (source, origin) = match (copy.from, &operand) {
        (Some(part), _) => (shadows.get(part), shadows.origin(part.location)),
        (None, Some(operand)) => (&operand.shadow[..], operand.origin),
        (None, None) => return,
    };
    shadow[..copy.size].copy_from_slice(&source[..copy.size]);
    if copy.extends_sign && shadow[copy.size - 1] & 0x80 != 0 {
        shadow[copy.size..8].fill(0xff);
    }
    match (copy.to, operand) {
        (Some(part), _) => shadows.set(part, &shadow, origin),
        (None, Some(operand)) => (operand.shadow, operand.origin) = (shadow, origin),
        (None, None) => {}
    }
}

/// The value of a general register, or of a part of one.
pub fn value_of(thread: &Thread, register: Register) -> u64 {
    let value =
        |part: Part| (thread.registers()[part.location] as u64 >> (8 * part.offset)) & u64::MAX >> (64 - 8 * part.size);
    Part::of(register).filter(|_| register.is_gpr()).map_or(0, value)
}
