//! Gives each local an opaque first value, the *marker*, so that the optimiser cannot fold away a read of an unwritten one.

use crate::pointers::{Transfer, lifetime_marker};
use crate::runtime::{Entry, is_ours};
use crate::unit::{Unit, after, after_allocas};
use memtether_abi::{Checks, layout};
use memtether_finding::Segment;
use memtether_llvm::{Opcode, Place, Type, TypeKind, Value};

/// A larger local is filled by `memset`.
const LONGEST_BY_WORDS: u64 = 96;
/// How far a local's initialiser is looked for.
const LOOKAHEAD: usize = 64;

pub fn mark_locals(unit: &Unit, function: Value) {
    if function.has(Place::Function, unit.attributes.unsplit_coroutine) {
        return;
    }
    let allocas: Vec<_> =
        function.instructions().filter(|&it| it.opcode() == Opcode::Alloca && !unit.is_unchecked(it)).collect();
    let body = after_allocas(function);
    for alloca in allocas {
        let is_start = |user: &Value| lifetime_marker(*user).is_some_and(|(_, starts)| starts);
        let mut starts: Vec<_> = alloca.users().filter(is_start).map(|it| after(it, function)).collect();
        let is_fixed = alloca.block() == function.entry() && alloca.operand(0).is_constant();
        let is_returned = |load: Value| load.users().any(|it| it.opcode() == Opcode::Return);
        // What is left is clang's own scratch.
        if starts.is_empty()
            && (!is_fixed || alloca.metadata(unit.marks.variable).is_some() || alloca.users().any(is_returned))
        {
            starts.push(if is_fixed { body } else { after(alloca, function) });
        }
        for start in starts.into_iter().filter(|&start| !is_initialised(unit, alloca, start)) {
            unit.before(start);
            fill(unit, alloca);
        }
    }
}

/// Whether the first thing done to a local is to write the whole of it.
fn is_initialised(unit: &Unit, alloca: Value, start: Value) -> bool {
    let mut following = core::iter::successors(Some(start), |it| it.next()).take(LOOKAHEAD);
    following.find(|it| it.operands().any(|operand| operand == alloca)).is_some_and(|first| {
        let stored = unit.plain_access(first).filter(|it| it.writes && it.pointer == alloca).map(|it| it.size);
        let copied = Transfer::of(first).filter(|it| it.to == alloca).and_then(|it| it.size.integer());
        stored.or(copied.map(|size| size as u64)).is_some_and(|size| Some(size) == unit.alloca_size(alloca))
    })
}

fn is_scalar(unit: &Unit, ty: Type) -> bool {
    matches!(ty.kind(), TypeKind::Integer | TypeKind::Float | TypeKind::Double | TypeKind::Pointer)
        && unit.module.size_of(ty) <= 8
}

fn fill(unit: &Unit, alloca: Value) {
    let (ty, size) = (alloca.allocated_type(), unit.alloca_size(alloca));
    let marker = unit.ask(Entry::Unwritten, &[unit.variable_record(alloca, Segment::Stack, size.unwrap_or(0))]);
    let part = |bytes: u64| unit.resize(marker, unit.module.integer(8 * bytes));
    match size {
        Some(size) if is_scalar(unit, ty) && size == unit.module.size_of(ty) => {
            let value = match ty.kind() {
                TypeKind::Pointer => unit.cast(Opcode::IntToPtr, marker, ty),
                TypeKind::Integer => unit.resize(marker, ty),
                _ => unit.cast(Opcode::BitCast, part(size), ty),
            };
            unit.store(value, alloca).aligned(alloca.alignment());
        }
        Some(size @ ..=LONGEST_BY_WORDS) => {
            for offset in (0..size).step_by(8) {
                let at = unit.at_offset(alloca, offset as i64);
                unit.store(part((size - offset).min(8)), at).aligned(alloca.alignment().min(8));
            }
        }
        _ => {
            let size = unit.scaled(unit.to_word(alloca.operand(0)), unit.module.size_of(ty) as i64);
            unit.fill(alloca, part(1), size, alloca.alignment());
        }
    }
}

/// The record of the local whose marker a value is.
pub fn marked_local(value: Value) -> Option<Value> {
    match value.opcode() {
        Opcode::Trunc | Opcode::IntToPtr => marked_local(value.operand(0)),
        _ => Entry::Unwritten.is_called_by(value).then(|| value.operand(0)),
    }
}

/// A local that is only ever loaded and stored whole, as most are without optimisation. Its shadow is kept beside it.
pub fn is_simple(alloca: Value) -> bool {
    if alloca.opcode() != Opcode::Alloca {
        return false;
    }
    let ty = alloca.allocated_type();
    let is_whole = |user: Value| match user.opcode() {
        Opcode::Load => user.ty() == ty,
        Opcode::Store => user.operand(0).ty() == ty && user.operand(0) != alloca,
        _ => lifetime_marker(user).is_some() || user.callee().is_some_and(is_ours),
    };
    alloca.operand(0).integer() == Some(1) && alloca.users().all(is_whole)
}

/// Nothing clears the bits of the real stack when a frame ends, so no local there may have any.
pub fn must_leave_the_stack(unit: &Unit, alloca: Value) -> bool {
    unit.checks.has(Checks::UNINIT) && !is_simple(alloca)
}

/// Turns each marker into the fill pattern.
pub fn remove_markers(unit: &Unit, is_instrumented: impl Fn(Value) -> bool) {
    for marker in Entry::Unwritten.calls(unit) {
        unit.before(marker);
        let has_runtime = is_instrumented(marker.block().function());
        marker.replace_with(if has_runtime {
            unit.runtime_variable(unit.word, layout::PATTERN)
        } else {
            unit.number(0)
        });
        unit.erase(marker);
    }
}
