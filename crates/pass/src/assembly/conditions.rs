//! Selects the instructions that test a guard's condition.

use super::statement::{Statement, fits_a_register, split};
use crate::guards::original;
use memtether_llvm::{Opcode, Predicate, Type, Value};

/// A width's suffix for instructions, its modifier for operands, and the scratch register's name in it.
#[derive(Clone, Copy)]
struct Width(char, char, &'static str);

fn width(ty: Type) -> Option<Width> {
    match ty.integer_bits().or(ty.is_pointer().then_some(64))? {
        8 => Some(Width('b', 'b', "%r11b")),
        16 => Some(Width('w', 'w', "%r11w")),
        32 => Some(Width('l', 'k', "%r11d")),
        64 => Some(Width('q', 'q', "%r11")),
        _ => None,
    }
}

fn jump(predicate: Predicate) -> Option<&'static str> {
    const JUMPS: [&str; 10] = ["je", "jne", "ja", "jae", "jb", "jbe", "jg", "jge", "jl", "jle"];
    JUMPS.get((predicate as usize).wrapping_sub(Predicate::Equal as usize)).copied()
}

fn immediate(value: Value) -> Option<i32> {
    value.integer().or(value.is_zero().then_some(0))?.try_into().ok()
}

/// The first operand and the constant of an instruction that nothing else needs.
fn with_constant(value: Value, opcode: Opcode) -> Option<(Value, i32)> {
    (value.opcode() == opcode && is_private(value)).then(|| Some((value.operand(0), immediate(value.operand(1))?)))?
}

fn is_private(value: Value) -> bool {
    value.is_instruction() && value.users().nth(1).is_none()
}

impl Statement<'_> {
    pub fn jump_if(&mut self, condition: Value, label: usize) -> Option<()> {
        let jump = if condition.opcode() == Opcode::ICmp {
            self.compare(condition.operand(0), condition.predicate(), condition.operand(1))?;
            jump(condition.predicate())?
        } else {
            let flag = self.register(original(condition), 'b');
            self.line(format_args!("testb $$1, {flag}"));
            "jne"
        };
        self.line(format_args!("{jump} {label}f"));
        Some(())
    }

    fn compare(&mut self, left: Value, predicate: Predicate, right: Value) -> Option<()> {
        let is_equality = matches!(predicate, Predicate::Equal | Predicate::NotEqual);
        if left.ty() == self.unit.bit && is_equality && right.is_zero() {
            let flag = self.register(left, 'b');
            self.line(format_args!("testb $$1, {flag}"));
            return Some(());
        }
        let width @ Width(suffix, modifier, _) = width(left.ty())?;
        match (with_constant(left, Opcode::And), immediate(right)) {
            (Some((masked, mask)), Some(0)) if is_equality => self.test(masked, mask, width),
            // The low bits have a value just if they are clear once it has been taken away.
            (Some((masked, mask @ 0..4096)), Some(low @ 0..4096))
                if is_equality && mask & (mask + 1) == 0 && low <= mask =>
            {
                let register = self.register(masked, 'q');
                self.in_scratch = None;
                self.line(format_args!("leal {}({register}), %r11d\ntestl $${mask}, %r11d", -low));
            }
            (_, Some(number)) if let Some(memory) = self.memory(left) => {
                self.line(format_args!("cmp{suffix} $${number}, {memory}"));
            }
            (_, number) => {
                let left = self.sum(left, width);
                let (mnemonic, right) = match number {
                    Some(0) => ("test", left.clone()),
                    Some(number) => ("cmp", format!("$${number}")),
                    None => ("cmp", self.memory(right).unwrap_or_else(|| self.register(right, modifier))),
                };
                self.line(format_args!("{mnemonic}{suffix} {right}, {left}"));
            }
        }
        Some(())
    }

    fn test(&mut self, value: Value, mask: i32, Width(suffix, modifier, _): Width) {
        match self.memory(value) {
            // An immediate of 16 bits stalls some decoders.
            Some(memory) if suffix == 'w' => {
                self.in_scratch = None;
                self.line(format_args!("movzwl {memory}, %r11d\ntestl $${mask}, %r11d"));
            }
            Some(memory) => self.line(format_args!("test{suffix} $${mask}, {memory}")),
            None => {
                let value = if value.opcode() == Opcode::PtrToInt { value.operand(0) } else { value };
                let (suffix, modifier) = if (0..128).contains(&mask) { ('b', 'b') } else { (suffix, modifier) };
                let register = self.register(value, modifier);
                self.line(format_args!("test{suffix} $${mask}, {register}"));
            }
        }
    }

    /// A register with the value. A sum that the compiler made would be kept for later uses, and often spilled.
    fn sum(&mut self, value: Value, Width(_, modifier, scratch): Width) -> String {
        let is_narrowed = value.opcode() == Opcode::Trunc && fits_a_register(value.operand(0).ty());
        match split(self.unit, if is_narrowed { value.operand(0) } else { value }) {
            (Some(base), 0) => self.register(base, modifier),
            (Some(base), offset) if i32::try_from(offset).is_ok() => {
                let address = format!("{offset}({})", self.register(base, 'q'));
                if self.in_scratch.replace(address.clone()).is_none_or(|it| it != address) {
                    self.line(format_args!("leaq {address}, %r11"));
                }
                scratch.into()
            }
            _ => self.register(value, modifier),
        }
    }

    /// The operand that stands for a read of one of our tables, which was built just before the condition.
    fn memory(&mut self, load: Value) -> Option<String> {
        (load.opcode() == Opcode::Load && self.unit.is_unchecked(load) && is_private(load)).then_some(())?;
        let address = Some(load.operand(0)).filter(|it| it.opcode() == Opcode::IntToPtr)?;
        let segment = if address.ty() == self.unit.pointer { "" } else { "%fs:" };
        let (index, table) = split(self.unit, address.operand(0));
        let table = i32::try_from(table).ok()?;
        Some(match index {
            None => format!("{segment}{table}"),
            Some(index) => match with_constant(index, Opcode::Mul) {
                Some((index, scale @ (2 | 4 | 8))) => {
                    format!("{segment}{table}(,{},{scale})", self.register(index, 'q'))
                }
                _ => format!("{segment}{table}({})", self.register(index, 'q')),
            },
        })
    }
}
