//! How far beyond a pointer the code that has it can touch memory.

use crate::pointers::{Transfer, lifetime_marker};
use crate::unit::Unit;
use core::cell::RefCell;
use memtether_llvm::{Opcode, Place, Value};
use rustc_hash::FxHashMap;

const VA_LIST_SIZE: u64 = 24;

/// The reach of each parameter that has been looked at. Bodies change as they are instrumented, so ask first.
#[derive(Default)]
pub struct Reaches(RefCell<FxHashMap<Value, Option<u64>>>);

impl Reaches {
    pub fn learn_parameters(unit: &Unit, functions: &[Value]) {
        for parameter in functions.iter().filter(|it| it.has_exact_definition()).flat_map(|it| it.parameters()) {
            if parameter.ty().is_pointer() {
                parameter_reach(unit, parameter);
            }
        }
    }
}

fn parameter_reach(unit: &Unit, parameter: Value) -> Option<u64> {
    if let Some(&known) = unit.reaches.0.borrow().get(&parameter) {
        return known;
    }
    // A recursive call sees this, and gives up.
    unit.reaches.0.borrow_mut().insert(parameter, None);
    let found = reach(unit, parameter);
    unit.reaches.0.borrow_mut().insert(parameter, found);
    found
}

/// How many bytes from the pointer on are accessed, if every access is at a constant offset and no copy is kept.
pub fn reach(unit: &Unit, pointer: Value) -> Option<u64> {
    pointer.users().try_fold(0, |most, user| Some(reach_of_use(unit, pointer, user)?.max(most)))
}

pub fn reach_of_use(unit: &Unit, pointer: Value, user: Value) -> Option<u64> {
    if let Some(access) = unit.plain_access(user) {
        let is_stored = user.operands().filter(|&operand| operand == pointer).count() > 1;
        return (access.pointer == pointer && !is_stored).then_some(access.size);
    }
    match user.opcode() {
        Opcode::ICmp => Some(0),
        Opcode::Gep if user.ty().is_pointer() => {
            let step = unit.step(user);
            u64::try_from(step.constant).ok().filter(|_| step.variables.is_empty())?.checked_add(reach(unit, user)?)
        }
        Opcode::Call | Opcode::Invoke if user.called_value() != pointer => {
            let positions = user.arguments().enumerate().filter(|&(_, argument)| argument == pointer);
            positions.map(|(index, _)| reach_in_call(unit, user, index)).try_fold(0, |most, it| Some(it?.max(most)))
        }
        _ => None,
    }
}

fn reach_in_call(unit: &Unit, call: Value, index: usize) -> Option<u64> {
    if let Some(ty) = call.type_of(Place::Parameter(index), unit.attributes.by_value) {
        return Some(unit.module.size_of(ty));
    }
    if let Some(transfer) = Transfer::of(call) {
        return u64::try_from(transfer.size.integer()?).ok();
    }
    let callee = call.callee()?;
    match call.intrinsic() {
        _ if lifetime_marker(call).is_some() || crate::runtime::is_ours(callee) => Some(0),
        Some(name) if name.starts_with(b"va_") => Some(VA_LIST_SIZE),
        Some(name) if name.starts_with(b"threadlocal.address") => reach(unit, call),
        Some(name) => (name.starts_with(b"assume") || name.starts_with(b"prefetch")).then_some(0),
        None if callee.has_exact_definition() && unit.may_change(callee) && callee.value_type() == call.call_type() => {
            parameter_reach(unit, callee.parameters().nth(index)?)
        }
        None => None,
    }
}
