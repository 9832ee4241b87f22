//! Inline rules for integer arithmetic on values that are partly written, as bit-fields and widened loads are.

use super::moves::{self, ADDRESS, SHADOW, SPARE, VALUE};
use crate::effects::{MemoryUse, Move};
use crate::state::{FLAGS, GENERAL, Local, Part};
use crate::step::Step;
use memtether_translator::iced_x86::{Instruction, Mnemonic, OpKind};
use memtether_translator::{Alu, Condition, Emitter, Mem, Reg, Shift, Size, Variant};

/// Each operand's shadow and value. The result's shadow takes the place of the first.
const SIDES: [(Reg, Reg); 2] = [(VALUE, Reg::Rdi), (SPARE, Reg::R8)];
const SCRATCH: Reg = Reg::R9;

#[derive(Clone, Copy)]
enum Rule {
    And,
    Or,
    Xor,
    Sum(Alu),
    Shift(Shift, u8),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Input {
    Register(Part),
    Memory,
    Constant(u64),
}

#[derive(Clone, Copy)]
pub struct Operation {
    rule: Rule,
    inputs: [Input; 2],
    size: Size,
    keeps_result: bool,
}

impl Operation {
    pub fn of(instruction: &Instruction, memory: MemoryUse) -> Option<Self> {
        let input = |index| match instruction.op_kind(index) {
            OpKind::Memory => matches!(memory, MemoryUse::Plain(_)).then_some(Input::Memory),
            OpKind::Register => Part::of(instruction.op_register(index))
                .filter(|part| part.bit() & GENERAL != 0 && part.location != Reg::Rsp as usize)
                .map(Input::Register),
            _ => instruction.try_immediate(index).ok().map(Input::Constant),
        };
        let shift = |shift| Some((Rule::Shift(shift, instruction.try_immediate(1).ok()? as u8), Input::Constant(0)));
        let (rule, second) = match instruction.mnemonic() {
            Mnemonic::And | Mnemonic::Test => (Rule::And, input(1)?),
            Mnemonic::Or => (Rule::Or, input(1)?),
            Mnemonic::Xor => (Rule::Xor, input(1)?),
            Mnemonic::Not => (Rule::Xor, Input::Constant(0)),
            Mnemonic::Add => (Rule::Sum(Alu::Add), input(1)?),
            Mnemonic::Sub => (Rule::Sum(Alu::Sub), input(1)?),
            Mnemonic::Inc => (Rule::Sum(Alu::Add), Input::Constant(1)),
            Mnemonic::Dec => (Rule::Sum(Alu::Sub), Input::Constant(1)),
            Mnemonic::Shl => shift(Shift::Left)?,
            Mnemonic::Shr => shift(Shift::Right)?,
            Mnemonic::Sar => shift(Shift::RightSigned)?,
            _ => return None,
        };
        let first = input(0).filter(|&first| first != second || matches!(rule, Rule::And | Rule::Or))?;
        let length = if let Input::Register(part) = first { part.size } else { instruction.memory_size().size() };
        let (size, keeps_result) = (Size::pieces(length).next()?.1, instruction.mnemonic() != Mnemonic::Test);
        Some(Self { rule, inputs: [first, second], size, keeps_result })
    }

    /// Whether the flags can be done without, or be left to `step` when the result is not wholly written.
    pub fn suits(self, code: &mut Emitter, dirty: Variant) -> bool {
        let shifts_into_flags = matches!(self.rule, Rule::Shift(..)) && code.flags_are_live_after();
        dirty >> FLAGS & 1 == 0 && !code.flags_are_live() && !shifts_into_flags
    }

    /// Returns the registers that may hold unwritten bits afterwards.
    pub fn emit(self, code: &mut Emitter, memory: MemoryUse, dirty: Variant) -> Variant {
        let (step, needs_flags) = (Step::prepare(code.instruction(), memory), code.flags_are_live_after());
        if let MemoryUse::Plain(access) = memory {
            moves::open(code, access, step);
        }
        [VALUE, SPARE, SIDES[0].1, SIDES[1].1, SCRATCH].into_iter().for_each(|register| code.borrow(register));
        self.load(code, dirty);
        self.combine(code);
        code.load(self.size, VALUE, VALUE);
        if needs_flags {
            code.alu_constant(Alu::Cmp, Size::Qword, VALUE, 0);
            code.hand_over_if(Condition::NOT_ZERO, |_| {}, Step::run, step.as_argument());
        }
        let is_dirty = |part: Part| dirty & part.bit() != 0;
        let from = |from, to| Move { from, to, size: self.size as usize, extends_sign: false };
        match self.inputs {
            _ if !self.keeps_result => {}
            [Input::Register(to), source] => {
                moves::store_value(code, to, dirty);
                match source {
                    _ if is_dirty(to) => {}
                    Input::Register(source) => moves::follow_origin(code, from(Some(source), Some(to))),
                    Input::Memory => moves::follow_origin(code, from(None, Some(to))),
                    Input::Constant(_) => {}
                }
                return moves::settle(code, to, dirty);
            }
            [_, source] => {
                code.store(self.size, SHADOW, VALUE);
                if let Input::Register(source) = source
                    && is_dirty(source)
                {
                    moves::follow_origin(code, from(Some(source), None));
                }
            }
        }
        code.restore();
        dirty
    }

    fn load(self, code: &mut Emitter, dirty: Variant) {
        for (input, (shadow, value)) in self.inputs.into_iter().zip(SIDES) {
            code.load_constant(shadow, 0);
            match input {
                Input::Register(part) => {
                    let saved = code.saved(Reg::ALL[part.location]).plus(part.offset as i32);
                    code.load(self.size, value, saved);
                    if dirty & part.bit() != 0 {
                        code.load(self.size, shadow, Local::shadow_operand(part));
                    }
                }
                Input::Memory => {
                    code.load(self.size, value, Mem::at(ADDRESS, 0));
                    code.load(self.size, shadow, SHADOW);
                }
                Input::Constant(constant) => code.load_constant(value, constant as usize),
            }
        }
    }

    fn combine(self, code: &mut Emitter) {
        let [(first_shadow, first), (second_shadow, second)] = SIDES;
        let mut apply = |steps: &[(Alu, Reg, Reg)]| {
            steps.iter().for_each(|&(operation, to, from)| code.alu(operation, Size::Qword, to, from));
        };
        // Each operand's greatest possible value.
        let raise = [(Alu::Or, first, first_shadow), (Alu::Or, second, second_shadow)];
        let either = (Alu::Or, first_shadow, second_shadow);
        match self.rule {
            Rule::Xor => apply(&[either]),
            Rule::And => apply(&[raise[0], raise[1], either, (Alu::And, VALUE, first), (Alu::And, VALUE, second)]),
            Rule::Or => {
                [first, second].into_iter().for_each(|value| code.not(value));
                Self { rule: Rule::And, ..self }.combine(code);
            }
            Rule::Shift(shift, count) => code.shift(shift, self.size, VALUE, count),
            // A carry is unknown where the least and the greatest results differ. They differ by the sum of the shadows.
            Rule::Sum(operation) => {
                apply(&raise);
                if operation == Alu::Sub {
                    apply(&[(Alu::Xor, second, second_shadow)]);
                }
                apply(&[(operation, first, second)]);
                code.load(Size::Qword, SCRATCH, first);
                for (operation, to, from) in [
                    (Alu::Sub, SCRATCH, first_shadow),
                    (Alu::Sub, SCRATCH, second_shadow),
                    (Alu::Xor, SCRATCH, first),
                    either,
                    (Alu::Or, VALUE, SCRATCH),
                ] {
                    code.alu(operation, Size::Qword, to, from);
                }
            }
        }
    }
}
