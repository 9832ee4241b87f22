//! Copies of functions that take extents as further parameters.

use super::Passed;
use super::plan::{Use, is_simple_variable};
use crate::pointers::Transfer;
use crate::source::index_check::Extent;
use crate::unit::Unit;
use memtether_llvm::{Opcode, Place, TypeKind, Value};
use rustc_hash::FxHashMap;

/// A callee of up to this many instructions is likely to be inlined, and so to lose a bad access to a small variable.
const LIKELY_INLINED: usize = 120;
/// A larger callee is not copied.
const LARGEST_COPIED: usize = 2000;

pub struct Copies<'a> {
    pub unit: &'a Unit,
    made: FxHashMap<(Value, Passed), Value>,
    /// Copies that have not been checked yet, with their depths.
    pub pending: Vec<(Value, Passed, u32)>,
    indexes: FxHashMap<Value, bool>,
}

impl<'a> Copies<'a> {
    pub fn new(unit: &'a Unit) -> Self {
        Self { unit, made: FxHashMap::default(), pending: Vec::new(), indexes: FxHashMap::default() }
    }

    pub fn for_call(&mut self, call: Value, callee: Value, mut passed: Passed, depth: u32) -> Option<Use> {
        let unit = self.unit;
        let can_be_copied = unit.may_change(callee)
            && unit.checks_accesses_in(callee)
            && !callee.is_interposable()
            && callee.value_type() == call.call_type()
            && !call.call_type().is_variadic()
            && !call.is_must_tail()
            && !callee.has(Place::Function, unit.attributes.unsplit_coroutine);
        passed.retain(|&(index, _)| can_be_copied && self.is_indexed(callee.parameter(index)));
        if passed.is_empty() {
            return None;
        }
        let length = callee.instructions().take(LARGEST_COPIED + 1).count();
        passed.retain(|(_, tracked)| length <= if tracked.is_provisional { LIKELY_INLINED } else { LARGEST_COPIED });
        // The address of a label, and a call that must reuse its caller's parameters, belong to the original.
        let is_tied = |it: Value| it.opcode() == Opcode::IndirectBranch || it.is_must_tail();
        if passed.is_empty() || callee.instructions().any(is_tied) {
            return None;
        }
        let indices = passed.iter().map(|it| it.0).collect();
        let copy = *self.made.entry((callee, passed)).or_insert_with_key(|(_, passed)| {
            let extras = passed.iter().flat_map(|_| Extent::unlimited(unit).parts());
            let types: Vec<_> = callee.parameters().chain(extras).map(Value::ty).collect();
            let copy = callee.clone_as(callee.value_type().result().function(&types), c".member");
            self.pending.push((copy, passed.clone(), depth));
            copy
        });
        Some(Use::Call(copy, indices))
    }

    /// Whether a function does arithmetic on a parameter or hands it to a function that may, and so is worth copying.
    fn is_indexed(&mut self, pointer: Value) -> bool {
        if let Some(&known) = self.indexes.get(&pointer) {
            return known;
        }
        self.indexes.insert(pointer, false);
        let unit = self.unit;
        let found = pointer.users().any(|user| match user.opcode() {
            Opcode::Gep => user.source_type().kind() != TypeKind::Struct || !user.operand(1).is_zero(),
            Opcode::Store if user.operand(0) == pointer && is_simple_variable(user.operand(1)) => {
                user.operand(1).users().any(|load| load.opcode() == Opcode::Load && self.is_indexed(load))
            }
            _ if Transfer::of(user).is_some() => Transfer::of(user)
                .is_some_and(|it| user.metadata(unit.marks.written_call).is_some() || !it.size.is_constant()),
            _ => user.callee().is_some_and(|callee| {
                let mut parameters = user.arguments().zip(callee.parameters()).filter(|it| it.0 == pointer);
                if callee.has_body() {
                    parameters.any(|it| self.is_indexed(it.1))
                } else {
                    unit.contract_of(user).is_some()
                }
            }),
        });
        self.indexes.insert(pointer, found);
        found
    }
}
