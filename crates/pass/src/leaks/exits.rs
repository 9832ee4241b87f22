//! Keeps the pointers that are in scope at a call of `exit`. The optimiser would forget them, and they would seem lost.

use super::fresh::{Claim, Claims};
use super::locals::{pointer_fields, read_field};
use crate::pointers::lifetime_marker;
use crate::unit::Unit;
use memtether_llvm::{Opcode, Place, Value};
use rustc_hash::FxHashMap;

const EXITS: [&[u8]; 6] = [b"exit", b"err", b"errx", b"verr", b"verrx", b"error"];
/// Parts of the names of functions that do not return, and run no exit handlers either.
const OTHER_ENDS: [&[u8]; 9] =
    [b"throw", b"abort", b"assert", b"longjmp", b"terminate", b"_exit", b"_Unwind", b"__cxa_", b"memtether"];
/// A variable with more pointers is hardly taken apart into registers.
const MOST_FIELDS: usize = 32;

#[derive(PartialEq, Eq)]
enum Ending {
    Exit,
    /// Mostly these are error paths in hot code, where keeping every pointer would take registers.
    MayExit,
}

fn ending(unit: &Unit, call: Value) -> Option<Ending> {
    let callee = call.callee().filter(|_| call.intrinsic().is_none())?;
    if EXITS.contains(&callee.name()) && callee.is_declaration() {
        return Some(Ending::Exit);
    }
    let has_no_return =
        || callee.has_body() && callee.blocks_from_last().all(|it| it.terminator().opcode() != Opcode::Return);
    let is_other = || OTHER_ENDS.iter().any(|part| callee.name().windows(part.len()).any(|it| it == *part));
    ((call.has(Place::Function, unit.attributes.no_return) || has_no_return()) && !is_other())
        .then_some(Ending::MayExit)
}

pub fn keep_pointers(unit: &Unit, function: Value, instructions: &[Value], variables: &[Value], claims: &Claims) {
    let calls: Vec<_> =
        instructions.iter().enumerate().filter_map(|(at, &it)| Some((at, it, ending(unit, it)?))).collect();
    if calls.is_empty() {
        return;
    }
    // Clang lays blocks out in the order of the source, so a scope is a range of positions.
    let mut scopes = FxHashMap::default();
    for (at, (variable, starts)) in
        instructions.iter().enumerate().filter_map(|(at, &it)| Some((at, lifetime_marker(it)?)))
    {
        let scope = scopes.entry(variable).or_insert(at..usize::MAX);
        scope.end = if starts { usize::MAX } else { at };
    }
    let fields = |&variable: &Value| (variable, pointer_fields(unit, variable.allocated_type(), true));
    let named = variables.iter().filter(|it| it.block() == function.entry());
    let holders: Vec<_> = named.map(fields).filter(|it| it.1.len() <= MOST_FIELDS).collect();
    let mut slots = Vec::new();
    for (at, call, ending) in calls {
        let is_kept = |variable: Value| {
            scopes.get(&variable).is_none_or(|scope| scope.contains(&at))
                && (ending == Ending::Exit
                    || !variable.allocated_type().is_pointer()
                    || claims.of(variable) == Claim::Owned)
        };
        let kept =
            holders.iter().filter(|it| is_kept(it.0)).flat_map(|(it, fields)| fields.iter().map(|&field| (*it, field)));
        unit.before(call);
        for (index, (variable, field)) in kept.enumerate() {
            if index == slots.len() {
                slots.push(unit.frame_slot(function, unit.pointer));
            }
            unit.write(read_field(unit, variable, field), slots[index]).volatile();
        }
    }
}
