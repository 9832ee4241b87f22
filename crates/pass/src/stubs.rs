//! Turns calls of slow paths into assembly that pushes its operands from wherever they are.
//!
//! A real call wants its arguments in fixed registers and each sum worked out, and the fast path pays for both in moves,
//! spills and saved registers.

use crate::runtime::{PRESERVE_ALL, is_ours};
use crate::unit::Unit;
use core::fmt::Write;
use memtether_llvm::{Opcode, Place, Value};

const RED_ZONE: usize = 128;
/// Claiming the stack pointer makes the compiler set up the frame first, by which the runtime finds its caller.
const CLOBBERS: &str = "~{rsp},~{flags},~{memory}";

pub fn lower_slow_calls(unit: &Unit) {
    // The runtime does not keep the registers of AVX-512, and link-time inlining could bring a stub among them.
    if !unit.optimizes || unit.module.has_flag("EnableSplitLTOUnit") {
        return;
    }
    let has_wide_registers = |function: Value| {
        function.setting("target-features").is_some_and(|it| it.windows(8).any(|it| it == b"+avx512f"))
    };
    for entry in unit.module.functions().filter(|&it| is_ours(it) && it.convention() == PRESERVE_ALL) {
        for call in entry.users().filter(|it| it.opcode() == Opcode::Call).collect::<Vec<_>>() {
            if !has_wide_registers(call.block().function()) {
                lower(unit, call, entry);
            }
        }
    }
}

/// A word as a value, if it needs one, and a constant to add to that.
fn split(unit: &Unit, word: Value) -> (Option<Value>, i64) {
    let with = |(value, sum): (Option<Value>, i64), more: i64| (value, sum.wrapping_add(more));
    if let Some(number) = word.integer().or(word.is_zero().then_some(0)) {
        return (None, number);
    }
    match word.opcode() {
        Opcode::PtrToInt | Opcode::IntToPtr if unit.module.size_of(word.operand(0).ty()) == 8 => {
            split(unit, word.operand(0))
        }
        Opcode::Add
            if word.ty() == unit.word
                && let Some(addend) = word.operand(1).integer() =>
        {
            with(split(unit, word.operand(0)), addend)
        }
        Opcode::Gep if word.is_instruction() => {
            let (base, offset) = unit.strip_constants(word);
            (Some(base), offset)
        }
        _ => (Some(word), 0),
    }
}

fn lower(unit: &Unit, call: Value, entry: Value) {
    let has_result = call.ty() != unit.module.void();
    let (mut text, mut operands) = (format!("addq $$-{RED_ZONE}, %rsp\n"), Vec::new());
    for argument in call.arguments().collect::<Vec<_>>().into_iter().rev() {
        let (value, addend) = split(unit, argument);
        let low = addend as i32;
        let _ = match value {
            None => writeln!(text, "pushq $${low}"),
            Some(value) => {
                let index = operands.iter().position(|&it| it == value).unwrap_or(operands.len());
                operands.extend((index == operands.len()).then_some(value));
                let _ = writeln!(text, "pushq ${{{}:q}}", index + usize::from(has_result));
                if low == 0 { Ok(()) } else { writeln!(text, "addq $${low}, (%rsp)") }
            }
        };
        let high = addend.wrapping_sub(low.into()) >> 32;
        if high != 0 {
            let _ = writeln!(text, "addl $${high}, 4(%rsp)");
        }
    }
    let name = String::from_utf8_lossy(entry.name());
    let _ = writeln!(text, "pushq {name}@GOTPCREL(%rip)\ncallq *__memtether_stub@GOTPCREL(%rip)");
    let pushed = RED_ZONE + 8 * (call.arguments().len() + usize::from(!has_result));
    let _ = write!(text, "{}addq $${pushed}, %rsp", if has_result { "popq ${0:q}\n" } else { "" });
    let constraints = format!("{}{}{CLOBBERS}", if has_result { "=r," } else { "" }, "r,".repeat(operands.len()));
    let ty = call.ty().function(&operands.iter().map(|it| it.ty()).collect::<Vec<_>>());
    unit.before(call);
    let stub = unit.call_as(ty, ty.assembly(&text, &constraints, true), &operands);
    stub.add(Place::Function, unit.attributes.no_unwind, 0);
    if has_result {
        call.replace_with(stub);
    }
    unit.erase(call);
}
