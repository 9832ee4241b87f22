//! How far an offset can lead from its pointer.

use crate::pointers::source;
use crate::unit::Unit;
use memtether_llvm::{Opcode, Value};

/// A base is seldom outside its block if the program takes steps no longer than this from it.
const SHORT: u64 = 1 << 20;
/// A step no longer than this does not wrap around the address space.
const LONG: u64 = 1 << 52;

/// The most that an integer can be, taken as unsigned.
fn most(value: Value, depth: u32) -> u64 {
    let all_ones = value.ty().integer_bits().map_or(u64::MAX, |bits| u64::MAX >> 64u32.saturating_sub(bits));
    if let Some(number) = value.integer() {
        return number as u64 & all_ones;
    }
    let operand = |index: usize| most(value.operand(index), depth - 1);
    let shift = || value.operand(1).integer().map_or(0, |bits| bits as u32 % 64);
    let found = match value.opcode() {
        _ if depth == 0 || value.ty().integer_bits().is_none_or(|bits| bits > 64) => all_ones,
        Opcode::ZExt | Opcode::Trunc | Opcode::UDiv => operand(0),
        Opcode::And | Opcode::URem => operand(0).min(operand(1)),
        Opcode::LShr => operand(0) >> shift(),
        Opcode::Shl if value.operand(1).is_constant() => operand(0).saturating_mul(1 << shift()),
        Opcode::Add | Opcode::Or | Opcode::Xor => operand(0).saturating_add(operand(1)),
        Opcode::Mul => operand(0).saturating_mul(operand(1)),
        Opcode::Select => operand(1).max(operand(2)),
        _ => all_ones,
    };
    found.min(all_ones)
}

fn leads_up_by_at_most((index, scale): (Value, i64), limit: u64) -> bool {
    let most = most(index, 5);
    let is_positive = index.ty().integer_bits().is_some_and(|bits| most >> (bits.min(64) - 1) == 0);
    is_positive && most.saturating_mul(scale as u64) <= limit
}

pub fn leads_up(index: (Value, i64)) -> bool {
    leads_up_by_at_most(index, LONG)
}

pub fn leads_a_short_way_up(index: (Value, i64)) -> bool {
    leads_up_by_at_most(index, SHORT)
}

/// The least that a pointer is above its root, if every step between them is short.
pub fn lead(unit: &Unit, pointer: Value) -> Option<i64> {
    let Some(source) = source(pointer) else { return Some(0) };
    let step = (pointer.opcode() == Opcode::Gep).then(|| unit.step(pointer))?;
    let is_short = step.constant.unsigned_abs() <= SHORT && step.variables.into_iter().all(leads_a_short_way_up);
    Some(is_short.then(|| lead(unit, source))?? + step.constant)
}
