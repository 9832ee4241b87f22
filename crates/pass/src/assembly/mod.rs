//! Turns guards and calls of slow paths into inline assembly.
//!
//! As IR, a guard is two more basic blocks. The code generator's time goes by their number, and it cannot fold an address
//! or copy an interpreter's dispatch across them. As assembly it is one instruction, with its slow path after the end of
//! the section. A real call also wants its arguments in fixed registers, for which the fast path pays in moves and spills.

mod conditions;
mod copies;
mod helpers;
mod statement;

pub use copies::Copies;
pub use helpers::Helpers;

use crate::guards::{Choice, Guard};
use crate::runtime::{PRESERVE_ALL, is_ours};
use crate::unit::Unit;
use helpers::Region;
use memtether_abi::Checks;
use memtether_llvm::{Location, Opcode, Value};
use statement::{Statement, Stub, fits_a_register, split};

/// Labels that no program's own assembly is likely to have open around a check.
const WAY_BACK: usize = 7100;
const SLOW_PATH: usize = 7101;
const FIRST_LINE: usize = 7110;

/// The runtime does not keep the registers of AVX-512, and link-time inlining could bring a stub among them.
fn is_allowed_in(unit: &Unit, function: Value) -> bool {
    unit.optimizes && !unit.module.has_flag("EnableSplitLTOUnit") && !has_feature(function, b"+avx512f")
}

fn has_feature(function: Value, feature: &[u8]) -> bool {
    function.setting("target-features").is_some_and(|all| all.split(|&it| it == b',').any(|it| it == feature))
}

fn is_slow_call(instruction: Value) -> bool {
    instruction.opcode() == Opcode::Call && instruction.callee().is_some_and(is_slow_path)
}

fn is_slow_path(function: Value) -> bool {
    is_ours(function) && function.convention() == PRESERVE_ALL
}

pub fn lower_slow_calls(unit: &Unit) {
    for entry in unit.module.functions().filter(|&it| is_slow_path(it)) {
        let calls = entry.users().filter(|&it| is_slow_call(it) && is_allowed_in(unit, it.block().function()));
        calls
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|call| lower_call(unit, call, call.block().function(), Stub::InFunction));
    }
}

/// `function` is the one whose registers must be kept.
fn lower_call(unit: &Unit, call: Value, function: Value, stub: Stub) {
    let has_result = call.ty() != unit.module.void();
    let mut statement = Statement::new(unit, function, has_result);
    statement.call_runtime(call, stub);
    unit.before(call);
    let assembly = statement.build(None);
    if has_result {
        call.replace_with(assembly);
    }
    unit.erase(call);
}

/// Gives false, and changes nothing that matters, if the guard must stay as it is.
pub fn lower_guard(unit: &Unit, copies: &mut Copies, guard: &Guard) -> bool {
    try_guard(unit, copies, guard).is_some()
}

fn try_guard(unit: &Unit, copies: &mut Copies, guard: &Guard) -> Option<()> {
    let (function, last) = (guard.slow.function(), *guard.conditions.last()?);
    let has_wide_result = guard.result.is_some_and(|it| !fits_a_register(it.stand_in.ty()));
    let is_too_hot_for_a_call = guard.is_often_taken && unit.analyses.loop_header(last.block()).is_some();
    // The check of threads comes later, and takes assembly for the program's.
    if !is_allowed_in(unit, function) || unit.checks.has(Checks::THREAD) || has_wide_result || is_too_hot_for_a_call {
        return None;
    }
    let mut statement = Statement::new(unit, function, guard.result.is_some());
    guard.conditions.iter().try_for_each(|&condition| statement.jump_if(condition, SLOW_PATH))?;
    statement.line(format_args!("{WAY_BACK}:\n.subsection 1\n{SLOW_PATH}:"));
    statement.use_copies(copies, last);
    let region = Region::of(unit, guard);
    let mut lines = Vec::new();
    match plain_calls(unit, guard, &region) {
        Some((calls, mask)) => {
            calls.iter().for_each(|&call| statement.call_runtime(call, Stub::Aside(label_for(&mut lines, call))));
            mask.inspect(|mask| statement.line(format_args!("andq $${mask}, ${{0:q}}")));
            statement.has_registers_enough().then(|| region.erase(unit))?;
        }
        None => {
            lines.extend(region.calls().take(1).map(Value::location));
            region.call_as_helper(unit, guard, &mut statement, WAY_BACK)?;
        }
    }
    statement.line(format_args!("jmp {WAY_BACK}b\n.previous"));
    unit.before(last.next()?);
    for (&line, label) in lines.iter().zip(FIRST_LINE..).skip(1) {
        unit.locate(line);
        statement::place_label(unit, label);
    }
    unit.locate(lines.first().copied().unwrap_or(last.location()));
    let assembly = statement.build(guard.result.map(|it| unit.to_word(it.stand_in.operand(0))));
    if let Some(Choice { stand_in, .. }) = guard.result {
        stand_in.replace_with(unit.resize(assembly, stand_in.ty()));
        unit.erase(stand_in);
    }
    guard.conditions.iter().for_each(|&condition| unit.erase_if_unused(condition));
    Some(())
}

/// A finding's line is that of an address in the function. The guard itself has the first, and a `nop` each other.
fn label_for(lines: &mut Vec<Option<Location>>, call: Value) -> usize {
    let position = lines.iter().position(|&it| it == call.location()).unwrap_or(lines.len());
    lines.extend((position == lines.len()).then(|| call.location()));
    if position == 0 { WAY_BACK } else { FIRST_LINE + position }
}

/// The calls of a slow path that only passes on what it is given, and what the last one's result is masked with.
fn plain_calls(unit: &Unit, guard: &Guard, region: &Region) -> Option<(Vec<Value>, Option<i32>)> {
    let (calls, is_given): (Vec<_>, _) =
        (region.calls().collect(), |it: Value| split(unit, it).0.is_none_or(|it| !region.defines(it)));
    let is_plain = |&call: &Value| is_slow_call(call) && call.arguments().all(is_given);
    let writes = guard.slow.instructions().any(|it| it.opcode() == Opcode::Store);
    (guard.end.block() == guard.slow && !writes && calls.iter().all(is_plain)).then_some(())?;
    let (result, mask) = match guard.result.map(|it| it.otherwise.operand(0)) {
        Some(it) if it.opcode() == Opcode::And => {
            (Some(it.operand(0)), Some(it.operand(1).integer()?.try_into().ok()?))
        }
        result => (result, None),
    };
    let with_results = calls.iter().copied().filter(|it| it.ty() != unit.module.void());
    (with_results.eq(result) && result.is_none_or(|_| calls.len() == 1)).then_some((calls, mask))
}
