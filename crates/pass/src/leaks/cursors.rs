//! Members that walk through a block, such as the top of an interpreter's stack. They are written far more often than
//! those that own one, and are hardly ever its last pointer.

use super::fresh::{Claim, Freshness};
use crate::unit::Unit;
use memtether_llvm::{Opcode, Type, TypeKind, Value};
use rustc_hash::FxHashMap;

/// How many variables a value is followed back through.
const DEEPEST: usize = 2;

/// A struct, and an offset in it.
type Member = (Type, i64);

#[derive(Default)]
struct Uses {
    stores: Vec<Value>,
    moves: bool,
    owns: bool,
}

fn member(unit: &Unit, slot: Value) -> Option<Member> {
    let is_member =
        slot.opcode() == Opcode::Gep && slot.operand_count() == 3 && slot.source_type().kind() == TypeKind::Struct;
    is_member.then(|| (slot.source_type(), unit.step(slot).constant))
}

/// Whether it is made by stepping a pointer, and not by taking a member's address.
fn is_stepped(value: Value, depth: usize) -> bool {
    match value.opcode() {
        Opcode::Gep => !value.operand(1).is_zero(),
        Opcode::Load if depth > 0 && value.operand(0).opcode() == Opcode::Alloca => {
            let mut stores = value.operand(0).users().filter(|it| it.opcode() == Opcode::Store);
            stores.any(|store| is_stepped(store.operand(0), depth - 1))
        }
        _ => false,
    }
}

/// Marks the stores to each member that this module steps, and never gives a new block or passes to `free`.
pub fn exempt(unit: &Unit, functions: &[Value], freshness: &Freshness) {
    let mut members = FxHashMap::<Member, Uses>::default();
    for &function in functions {
        let mut claims = None;
        for instruction in function.instructions() {
            if instruction.opcode() == Opcode::Store
                && let value = instruction.operand(0)
                && value.ty().is_pointer()
                && let Some(member) = member(unit, instruction.operand(1))
            {
                let uses = members.entry(member).or_default();
                uses.stores.push(instruction);
                uses.moves = uses.moves || is_stepped(value, DEEPEST);
                let claims = claims.get_or_insert_with(|| freshness.claims(function));
                uses.owns |= freshness.claim(claims, value) == Claim::Owned && !is_stepped(value, DEEPEST);
            } else if let Some(freed) = super::released_by(instruction).filter(|it| it.opcode() == Opcode::Load) {
                member(unit, freed.operand(0)).into_iter().for_each(|it| members.entry(it).or_default().owns = true);
            }
        }
    }
    for uses in members.into_values().filter(|uses| uses.moves && !uses.owns) {
        uses.stores.into_iter().for_each(|store| _ = unit.mark(store, unit.marks.stamped));
    }
}
