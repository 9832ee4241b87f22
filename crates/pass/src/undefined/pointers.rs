//! Which of clang's checks of pointers are needed. They are most of its checks, and most are repeated or implied.
//!
//! An access gets a bounds check, which also finds null, and a test of its alignment in optimised code.

use super::{Rewriter, Site, erase_check_code};
use crate::pointers::{Transfer, root};
use crate::unit::Unit;
use core::iter::successors;
use memtether_abi::Checks;
use memtether_llvm::{Opcode, Place, Predicate, TypeKind, Value, ValueKind};
use rustc_hash::FxHashMap;

/// Clang's numbers for what a pointer is used for.
pub const WRITE: u32 = 1;
const REFERENCE: u32 = 2;
const MEMBER_ACCESS: u32 = 3;
const METHOD_CALL: u32 = 4;

/// What has been found out about local variables.
#[derive(Default)]
pub struct Variables {
    /// Whether one may be given a pointer that lacks an alignment.
    suspects: FxHashMap<(Value, u64), bool>,
    /// Whether one is used for accesses.
    cursors: FxHashMap<Value, bool>,
}

pub fn is_accessed(unit: &Unit, pointer: Value) -> bool {
    pointer.is_instruction()
        && pointer.users().filter(|&user| !unit.is_unchecked(user)).any(|user| match user.opcode() {
            Opcode::Gep => user.operand(0) == pointer && is_accessed(unit, user),
            Opcode::Call => Transfer::of(user).is_some_and(|it| it.size.integer().is_some_and(|size| size > 0)),
            _ => unit.plain_access(user).is_some_and(|access| access.pointer == pointer),
        })
}

/// `this` or a reference, which was checked where it was bound.
fn is_reference(unit: &Unit, pointer: Value) -> bool {
    let is_bound = |value: Value, function: Value| {
        let position = || function.parameters().position(|it| it == value).map(Place::Parameter);
        value.kind() == ValueKind::Argument
            && position().is_some_and(|it| function.has(it, unit.attributes.dereferenceable))
    };
    match pointer.opcode() {
        Opcode::Call | Opcode::Invoke => pointer.has(Place::Result, unit.attributes.dereferenceable),
        Opcode::Load if pointer.operand(0).opcode() == Opcode::Alloca => {
            let stored = pointer.operand(0).users().find(|it| it.opcode() == Opcode::Store);
            stored.is_some_and(|store| is_bound(store.operand(0), store.block().function()))
        }
        _ => false,
    }
}

/// The access to the member has checked the struct.
fn is_aligned_member(pointer: Value) -> bool {
    pointer.opcode() == Opcode::Gep
        && pointer.operand_count() == 3
        && pointer.source_type().kind() == TypeKind::Struct
        && !pointer.source_type().is_packed()
}

impl Rewriter<'_> {
    pub(super) fn needs_pointer_check(&mut self, site: Site) -> bool {
        // Working code takes `&vector[0]` of an empty one. Any use of the reference is checked.
        if site.detail() == REFERENCE && crate::leaks::is_standard_library(site.call.block().function().name()) {
            return false;
        }
        let Some(pointer) = site.pointer() else { return true };
        if is_reference(self.unit, pointer) || site.detail() <= METHOD_CALL && is_aligned_member(pointer) {
            return false;
        }
        // A member's address is checked where it is used.
        let is_checked_later =
            site.detail() == MEMBER_ACCESS || site.detail() <= WRITE && is_accessed(self.unit, pointer);
        !is_checked_later || self.is_suspect(pointer, site.alignment())
    }

    /// Whether it is made from an offset in bytes. The optimiser may well fold such an access away, so it keeps its check.
    fn is_suspect(&mut self, pointer: Value, alignment: u64) -> bool {
        match pointer.opcode() {
            _ if alignment == 1 => false,
            Opcode::Gep => {
                let step = self.unit.step(pointer);
                let mut distances = step.variables.iter().map(|it| it.1).chain([step.constant]);
                distances.any(|it| it % alignment as i64 != 0) || self.is_suspect(pointer.operand(0), alignment)
            }
            Opcode::Alloca => pointer.alignment() < alignment,
            Opcode::Load if pointer.operand(0).opcode() == Opcode::Alloca => {
                let key = (pointer.operand(0), alignment);
                if let Some(&known) = self.variables.suspects.get(&key) {
                    return known;
                }
                self.variables.suspects.insert(key, false);
                let mut stores = key.0.users().filter(|it| it.opcode() == Opcode::Store && it.operand(1) == key.0);
                let is_suspect = stores.any(|store| self.is_suspect(store.operand(0), alignment));
                self.variables.suspects.insert(key, is_suspect);
                is_suspect
            }
            _ => false,
        }
    }

    pub(super) fn needs_class_check(&self, site: Site) -> bool {
        let unit = self.unit;
        let Some((pointer, branch)) = site.pointer().zip(site.branch()) else { return true };
        // Clang does not mark its own read of the vtable pointer.
        let mut earlier = successors(Some(branch), |it| it.previous());
        earlier.find(|it| !unit.is_unchecked(*it)).filter(|it| it.opcode() == Opcode::Load).inspect(|&read| {
            unit.mark(read, unit.marks.unchecked);
        });
        !(matches!(site.detail(), MEMBER_ACCESS | METHOD_CALL) && is_reference(unit, pointer))
    }

    /// An offset of 32 bits cannot take a pointer to memory around the address space, so only null is left to test.
    pub(super) fn needs_arithmetic_check(&mut self, site: Site) -> bool {
        let unit = self.unit;
        let Some((base, branch)) = site.pointer().zip(site.branch()) else { return true };
        let gep = successors(Some(branch), |it| it.previous()).find(|it| !unit.is_unchecked(*it));
        let Some(gep) = gep.filter(|it| it.opcode() == Opcode::Gep && it.operand(0) == base) else { return true };
        if unit.checks.has(Checks::ADDRESS) && is_accessed(unit, gep) {
            return false;
        }
        let step = unit.step(gep);
        // Clang chooses a direction only if the offset's type is signed.
        let is_signed = successors(Some(gep), |it| it.next()).any(|it| it.opcode() == Opcode::Select);
        let is_small = |number: i64| i32::try_from(number).is_ok();
        if !is_small(step.constant)
            || !step.variables.iter().all(|&(index, scale)| is_narrow(index, is_signed) && scale < 1 << 14)
        {
            return true;
        }
        if step.constant == 0 && step.variables.is_empty()
            || is_aligned_member(base)
            || root(base).opcode() == Opcode::Alloca
        {
            return false;
        }
        if unit.checks.has(Checks::ADDRESS) && self.goes_to_cursor(gep) {
            return false;
        }
        unit.before(branch);
        let own = |value: Value| if value.is_instruction() { unit.mark(value, unit.marks.unchecked) } else { value };
        let lowest = if step.variables.is_empty() { step.constant.min(0).unsigned_abs() } else { 0 };
        // The runtime lets null pass if nothing was added to it.
        let passes = own(unit.compare(base, Predicate::Above, unit.module.address(lowest as usize)));
        self.replace_condition(branch, passes);
        true
    }

    /// Whether it is assigned to a variable that is used for accesses, which will find null.
    fn goes_to_cursor(&mut self, pointer: Value) -> bool {
        pointer.users().any(|user| match user.opcode() {
            Opcode::Gep => self.goes_to_cursor(user),
            Opcode::Store if user.operand(0) == pointer && user.operand(1).opcode() == Opcode::Alloca => {
                let (unit, variable) = (self.unit, user.operand(1));
                let is_used = || variable.users().any(|it| it.opcode() == Opcode::Load && is_accessed(unit, it));
                *self.variables.cursors.entry(variable).or_insert_with(is_used)
            }
            _ => false,
        })
    }

    fn replace_condition(&self, branch: Value, passes: Value) {
        let holder = self.unit.freeze(branch.operand(0));
        branch.set_operand(0, passes);
        erase_check_code(self.unit, holder);
    }

    /// A function's contract finds null too, unless there is nothing to access.
    pub(super) fn needs_argument_check(&self, site: Site) -> bool {
        let (unit, Some(branch)) = (self.unit, site.branch()) else { return true };
        let ends = successors(Some(branch), |it| it.successors().next().map(|next| next.terminator()));
        let call = ends.skip(1).flat_map(|it| it.block().instructions()).find(|it| !unit.is_unchecked(*it));
        let Some(call) = call.filter(|it| it.is_call() && unit.checks_accesses_in(branch.block().function())) else {
            return true;
        };
        match Transfer::of(call).map(|transfer| transfer.size) {
            Some(size) if size.is_constant() => size.is_zero(),
            Some(size) => {
                // Clang has worked out every argument before it checks the first.
                unit.before(branch);
                let copies = unit.compare(size, Predicate::NotEqual, size.ty().zero());
                branch.set_operand(0, unit.or(branch.operand(0), copies));
                true
            }
            None => !unit.contract_of(call).is_some_and(|contract| contract.checks_anything()),
        }
    }
}

fn is_narrow(index: Value, is_signed: bool) -> bool {
    let is_short = |value: Value| value.ty().integer_bits().is_some_and(|bits| bits <= 32);
    match index.opcode() {
        Opcode::ZExt => is_short(index.operand(0)),
        Opcode::SExt => is_signed && is_short(index.operand(0)),
        Opcode::Sub => index.operand(0).is_zero() && is_narrow(index.operand(1), is_signed),
        _ => is_short(index),
    }
}
