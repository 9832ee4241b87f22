//! Turns locals whose address is never taken into registers, and guesses the sign of each register.

use crate::code::{Access, Instruction, Kind, Lifetime, Op, Operand, Register};
use memtether_prover_domains::{Comparison, Operation, Sign};

#[derive(Clone)]
struct Local {
    allocation: Op,
    size: u64,
    /// The one kind that it is accessed as.
    kind: Option<Kind>,
    in_memory: bool,
    scoped: bool,
}

fn local_at<'a>(locals: &'a mut [Option<Local>], operand: &Operand) -> Option<&'a mut Local> {
    if let Operand::Register(register) = operand { locals[*register as usize].as_mut() } else { None }
}

/// A local that stays in memory and has a scope gets a new block each time that the scope starts.
pub(crate) fn promote_locals(blocks: &mut [Vec<Instruction>], registers: Register) {
    let mut locals: Vec<Option<Local>> = vec![None; registers as usize];
    for Instruction { op, result, .. } in &blocks[0] {
        if let (&Op::Allocate { size, lifetime: Lifetime::Fixed, .. }, Some(result)) = (op, result) {
            locals[*result as usize] =
                Some(Local { allocation: op.clone(), size, kind: None, in_memory: false, scoped: false });
        }
    }
    for instruction in blocks.iter().flatten() {
        note_uses(&instruction.op, &mut locals);
    }
    for block in blocks {
        block.retain_mut(|instruction| rewrite(instruction, &locals));
    }
}

fn note_uses(op: &Op, locals: &mut [Option<Local>]) {
    match op {
        Op::Load(access) | Op::Store(access, _) => {
            if let Some(local) = local_at(locals, &access.address) {
                let whole = access.kind.size() == local.size && !matches!(access.kind, Kind::Aggregate(..));
                local.in_memory |=
                    !whole || access.volatile || *local.kind.get_or_insert(access.kind.clone()) != access.kind;
            }
            if let Op::Store(_, value) = op {
                local_at(locals, value).into_iter().for_each(|local| local.in_memory = true);
            }
        }
        Op::StartScope(address) => local_at(locals, address).into_iter().for_each(|local| local.scoped = true),
        Op::EndScope(_) | Op::MayEndScope(_) => {}
        _ => op.operands(|operand| local_at(locals, operand).into_iter().for_each(|local| local.in_memory = true)),
    }
}

/// Returns whether the instruction is still needed.
fn rewrite(instruction: &mut Instruction, locals: &[Option<Local>]) -> bool {
    let register = match (&instruction.op, instruction.result) {
        (Op::Allocate { .. }, Some(register)) => register,
        (Op::Load(Access { address, .. }) | Op::Store(Access { address, .. }, _), _)
        | (Op::StartScope(address) | Op::EndScope(address) | Op::MayEndScope(address), _) => match address {
            Operand::Register(register) => *register,
            _ => return true,
        },
        _ => return true,
    };
    let Some(local) = &locals[register as usize] else { return true };
    (instruction.op, instruction.result) = match &instruction.op {
        Op::Allocate { .. } => return local.in_memory && !local.scoped,
        Op::StartScope(_) if local.in_memory => (local.allocation.clone(), Some(register)),
        _ if local.in_memory => return true,
        Op::StartScope(_) => (Op::Copy(Operand::Undefined, Kind::Other(local.size)), Some(register)),
        Op::Load(access) => (Op::Copy(Operand::Register(register), access.kind.clone()), instruction.result),
        Op::Store(access, value) => (Op::Copy(value.clone(), access.kind.clone()), Some(register)),
        _ => return false,
    };
    true
}

/// Passes the signs that are `known`, and those that operations ask for, back to where each value comes from.
pub(crate) fn likely_signs(
    code: &[Instruction],
    registers: Register,
    known: impl Iterator<Item = (Register, Sign)>,
) -> Vec<Sign> {
    let mut signs = vec![None; registers as usize];
    known.for_each(|(register, sign)| signs[register as usize] = Some(sign));
    for instruction in code.iter().rev() {
        let sign = match instruction.op {
            Op::Resize { from, to, sign, .. } if from < to => Some(sign),
            Op::Compare { comparison: Comparison::Less(sign), .. }
            | Op::Binary {
                operation: Operation::Divide(sign) | Operation::Remainder(sign) | Operation::ShiftRight(sign),
                ..
            } => Some(sign),
            Op::Copy(..) | Op::Binary { .. } | Op::Select { .. } => {
                instruction.result.and_then(|result| signs[result as usize])
            }
            _ => None,
        };
        instruction.op.registers(|register| signs[register as usize] = signs[register as usize].or(sign));
    }
    signs.into_iter().map(|sign| sign.unwrap_or(Sign::Unsigned)).collect()
}
