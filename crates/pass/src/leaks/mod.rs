//! Tells the runtime where each pointer that may be a block's last is dropped.
//!
//! Variables are followed in the source, where their scopes and lines are known and before they turn into registers.
//! Other memory is followed in optimised code, where far fewer stores are left.

mod cursors;
mod exits;
mod fresh;
mod locals;
mod memory;
mod scopes;
mod stamps;

pub use memory::Overwrites;
pub use stamps::lower;

use crate::pointers::root;
use crate::runtime::Entry;
use crate::unit::{Unit, after};
use fresh::Freshness;
use memtether_llvm::{Opcode, Place, Value, ValueKind};
use rustc_hash::FxHashSet;

pub fn follow_variables(unit: &Unit, functions: &[Value]) {
    let freshness = Freshness::new(unit, functions);
    cursors::exempt(unit, functions, &freshness);
    for &function in functions.iter().filter(|it| !it.has(Place::Function, unit.attributes.unsplit_coroutine)) {
        if is_standard_library(function.name()) {
            continue;
        }
        let instructions: Vec<_> = function.instructions().collect();
        for &instruction in &instructions {
            if instruction.is_call() && freshness.of_call(instruction) && is_dropped(unit, instruction) {
                unit.before(after(instruction, function));
                unit.locate(instruction.location());
                unit.ask(Entry::ResultIgnored, &[instruction]);
            } else if memory::replaces_pointer(unit, instruction) && is_in_global(unit, instruction.operand(1)) {
                memory::stamp_old_value(unit, instruction);
            }
        }
        locals::follow(unit, function, &instructions, &freshness);
    }
}

/// Its containers lose nothing themselves, and are hot.
pub fn is_standard_library(name: &[u8]) -> bool {
    let prefixes: [&[u8]; 7] = [b"_ZSt", b"_ZNSt", b"_ZNKSt", b"_ZNSa", b"_ZN9__gnu_cxx", b"_ZNK9__gnu_cxx", b"_ZZNSt"];
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether a result is neither kept nor returned. One that is only looked into is hardly a new block.
fn is_dropped(unit: &Unit, call: Value) -> bool {
    fn is_kept(pointer: Value) -> bool {
        pointer.users().any(|user| match user.opcode() {
            Opcode::Store => user.operand(0) == pointer,
            Opcode::Gep => is_kept(user),
            Opcode::Load | Opcode::ICmp | Opcode::Call | Opcode::Invoke => false,
            Opcode::PtrToInt => user.users().any(|it| !it.is_call() && it.opcode() != Opcode::And),
            _ => true,
        })
    }
    let is_looked_into = || call.users().any(|user| matches!(user.opcode(), Opcode::Gep | Opcode::Load));
    !is_kept(call) && (call.has(Place::Result, unit.attributes.no_alias) || !is_looked_into())
}

fn is_in_global(unit: &Unit, slot: Value) -> bool {
    let (base, offset) = unit.strip_constants(slot);
    let is_defined = base.kind() == ValueKind::Global && !base.is_declaration();
    is_defined && u64::try_from(offset).is_ok_and(|offset| offset + 8 <= unit.module.size_of(base.value_type()))
}

/// Takes out the stamps that the optimiser has shown to be of no block, or of a pointer that was only borrowed.
pub fn prune(unit: &Unit) {
    for (entry, _) in stamps::NOTES {
        for call in entry.calls(unit) {
            let is_unsure = matches!(entry, Entry::FieldOutOfScope | Entry::FieldCleared);
            if !may_be_last(call.operand(0), is_unsure, &mut FxHashSet::default()) || is_just_freed(call) {
                unit.erase(call);
            }
        }
    }
}

fn may_be_last(pointer: Value, is_unsure: bool, seen: &mut FxHashSet<Value>) -> bool {
    let base = root(pointer);
    match base.opcode() {
        Opcode::Phi | Opcode::Select => {
            seen.insert(base) && base.operands().any(|it| it.ty().is_pointer() && may_be_last(it, is_unsure, seen))
        }
        Opcode::Alloca => false,
        Opcode::Load if is_unsure => root(base.operand(0)).opcode() == Opcode::Alloca,
        _ => !base.is_constant() && (!is_unsure || base.is_instruction()),
    }
}

/// Whether the same straight line of code has released the block.
fn is_just_freed(stamp: Value) -> bool {
    const REACH: usize = 16;
    let mut earlier = core::iter::successors(stamp.previous(), |it| it.previous()).take(REACH);
    earlier.any(|it| released_by(it) == Some(stamp.operand(0)))
}

fn released_by(call: Value) -> Option<Value> {
    let frees = |name: &[u8]| name == b"free" || name.starts_with(b"_ZdlPv") || name.starts_with(b"_ZdaPv");
    call.callee().filter(|callee| frees(callee.name()))?;
    call.arguments().next()
}
