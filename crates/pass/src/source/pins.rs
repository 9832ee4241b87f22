//! Keeps in memory each local whose address may outlive it. In a register, a use after its scope would leave no trace.

use crate::pointers::{ends_dynamic_locals, root, source};
use crate::runtime::Entry;
use crate::unit::{Unit, after};
use memtether_llvm::{DebugNode, Opcode, Value};

pub fn pin_locals_that_may_be_outlived(unit: &Unit, function: Value) {
    for alloca in function.entry().instructions().filter(|it| it.opcode() == Opcode::Alloca) {
        if let Some(leak) = way_out(unit, alloca, alloca) {
            unit.before(leak);
            unit.ask(Entry::Pin, &[alloca]);
        }
    }
    // The optimiser drops the end of a variable-length array's scope if no call follows it.
    for restore in function.instructions().filter(|&it| ends_dynamic_locals(it)) {
        unit.before(after(restore, function));
        unit.ask(Entry::Pin, &[unit.pointer.zero()]);
    }
}

/// An instruction that returns a pointer into the local, or stores one where it will be kept longer.
fn way_out(unit: &Unit, local: Value, pointer: Value) -> Option<Value> {
    pointer.users().find_map(|user| match user.opcode() {
        Opcode::Return => Some(user),
        Opcode::Store if user.operand(0) == pointer => outlives(unit, root(user.operand(1)), local).then_some(user),
        _ if source(user) == Some(pointer) => way_out(unit, local, user),
        _ => None,
    })
}

fn outlives(unit: &Unit, holder: Value, local: Value) -> bool {
    let scope = |alloca: Value| alloca.attached_debug_node(unit.marks.variable).and_then(|it| it.facts().scope);
    let enclosing = |inner: Option<DebugNode>| core::iter::successors(inner, |scope| scope.facts().scope).skip(1);
    let is_returned = |holder: Value| {
        holder.users().any(|it| it.opcode() == Opcode::Load && it.users().any(|it| it.opcode() == Opcode::Return))
    };
    holder.opcode() != Opcode::Alloca
        || is_returned(holder)
        || scope(holder).is_some_and(|outer| enclosing(scope(local)).any(|it| it == outer))
}
