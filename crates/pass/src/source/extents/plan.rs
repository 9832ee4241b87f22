//! Finds the pointers of a function that have an extent, and the uses that must be checked against it.

use super::{Copies, Passed, Tracked};
use crate::pointers::{Transfer, lifetime_marker};
use crate::source::arrays::{self, Member, Subscript, Whole};
use crate::unit::Unit;
use memtether_llvm::{Opcode, Place, Type, TypeKind, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// How many calls deep an extent is passed.
const DEEPEST: u32 = 2;
#[derive(Clone, Copy)]
pub enum Origin {
    /// A `getelementptr` into the member.
    Indexed(Member),
    Named(Member),
    Whole(Whole),
    /// The first of the three parameters that hold the extent.
    Parameter(usize),
}

pub enum Use {
    Access { pointer: Value, size: Value, writes: bool },
    Subscript(Subscript),
    Library(memtether_contracts::Contract<'static>, Vec<usize>),
    Call(Value, Vec<usize>),
}

pub struct Plan {
    pub function: Value,
    pub origins: FxHashMap<Value, Origin>,
    /// Pointers, and the local variables that may hold them.
    pub tracked: FxHashMap<Value, Tracked>,
    variables: FxHashSet<Value>,
    pub uses: Vec<(Value, Use)>,
}

/// A local pointer variable whose own address is not taken.
pub fn is_simple_variable(slot: Value) -> bool {
    let is_simple = |user: Value| match user.opcode() {
        Opcode::Load => user.ty().is_pointer(),
        Opcode::Store => user.operand(0) != slot && user.operand(0).ty().is_pointer(),
        _ => lifetime_marker(user).is_some() || user.callee().is_some_and(crate::runtime::is_ours),
    };
    slot.opcode() == Opcode::Alloca && slot.allocated_type().is_pointer() && slot.users().all(is_simple)
}

/// What a `getelementptr` points to, or `None` if it may leave the array on purpose, as `container_of` does.
fn pointee_after(unit: &Unit, gep: Value, from: Tracked) -> Option<Type> {
    let stepped = gep.source_type().innermost_element();
    let goes_back = |index: Value| {
        index.integer().is_some_and(|it| it <= 0) || index.opcode() == Opcode::Sub && index.operand(0).is_zero()
    };
    let is_byte_access =
        |user: Value| unit.plain_access(user).is_some_and(|access| access.pointer == gep && access.size == 1);
    let rewinds_bytes = gep.source_type() == unit.byte
        && gep.is_instruction()
        && goes_back(gep.operand(1))
        && !gep.users().all(is_byte_access);
    if !gep.ty().is_pointer()
        || !from.is_provisional && (rewinds_bytes || stepped.kind() == TypeKind::Struct && stepped != from.pointee)
    {
        return None;
    }
    let inner = |ty: Type, index: Value| {
        if ty.kind() == TypeKind::Struct { ty.field(index.integer().unwrap_or(0) as u64) } else { ty.element() }
    };
    Some(gep.operands().skip(2).fold(gep.source_type(), inner).innermost_element())
}

impl Plan {
    pub fn new(copies: &mut Copies, function: Value, parameters: Passed, depth: u32) -> Self {
        let mut plan = Self {
            function,
            origins: FxHashMap::default(),
            tracked: FxHashMap::default(),
            variables: FxHashSet::default(),
            uses: Vec::new(),
        };
        let first_extra = function.parameters().len() - 3 * parameters.len();
        for (position, (index, tracked)) in parameters.into_iter().enumerate() {
            plan.origins.insert(function.parameter(index), Origin::Parameter(first_extra + 3 * position));
            plan.tracked.insert(function.parameter(index), tracked);
        }
        while function.instructions().fold(false, |changed, it| changed | plan.spread(copies.unit, it)) {}
        plan.uses = function
            .instructions()
            .flat_map(|it| plan.uses_of(copies, it, depth).into_iter().map(move |found| (it, found)))
            .collect();
        plan
    }

    /// Follows pointers through one instruction. Gives true if a variable has newly been found to hold one.
    fn spread(&mut self, unit: &Unit, instruction: Value) -> bool {
        match instruction.opcode() {
            Opcode::Store => {
                let (value, slot) = (instruction.operand(0), instruction.operand(1));
                let Some(tracked) = value.ty().is_pointer().then(|| self.track(unit, value)).flatten() else {
                    return false;
                };
                let is_new = !self.variables.contains(&slot) && is_simple_variable(slot) && self.variables.insert(slot);
                if self.variables.contains(&slot) {
                    let loads = slot.users().filter(|it| it.opcode() == Opcode::Load);
                    loads
                        .take(if is_new { usize::MAX } else { 0 })
                        .for_each(|load| self.tracked.extend([(load, tracked)]));
                }
                is_new
            }
            Opcode::Phi | Opcode::Select if instruction.ty().is_pointer() => {
                let tracked = instruction.operands().find_map(|input| self.track(unit, input));
                self.tracked.extend(tracked.map(|tracked| (instruction, tracked)));
                false
            }
            _ => false,
        }
    }

    fn track(&mut self, unit: &Unit, pointer: Value) -> Option<Tracked> {
        if let Some(&tracked) = self.tracked.get(&pointer) {
            return Some(tracked);
        }
        let in_member = |member: Member| Tracked { pointee: member.ty().innermost_element(), is_provisional: false };
        let (origin, tracked) = if pointer.opcode() != Opcode::Gep {
            let whole = Whole::of(unit, pointer)?;
            (
                Some(Origin::Whole(whole)),
                Tracked { pointee: whole.ty.innermost_element(), is_provisional: whole.becomes_block },
            )
        } else if let Some(member) = arrays::named_member(unit, pointer) {
            (Some(Origin::Named(member)), in_member(member))
        } else {
            let member = arrays::indexed_member(unit, pointer);
            let outer = self.track(unit, pointer.operand(0));
            let from = member.map(in_member).or(outer)?;
            (member.map(Origin::Indexed), Tracked { pointee: pointee_after(unit, pointer, from)?, ..from })
        };
        self.origins.extend(origin.map(|origin| (pointer, origin)));
        self.tracked.insert(pointer, tracked);
        Some(tracked)
    }

    fn uses_of(&mut self, copies: &mut Copies, instruction: Value, depth: u32) -> Vec<Use> {
        let unit = copies.unit;
        let mut uses = Vec::new();
        if let Some(access) = unit.plain_access(instruction).filter(|_| !unit.is_unchecked(instruction)) {
            self.add_access(unit, &mut uses, access.pointer, unit.number(access.size), access.writes);
        } else if let Some(transfer) = Transfer::of(instruction) {
            for (pointer, writes) in transfer.sides() {
                if self.track(unit, pointer).is_some() && !self.clears_or_copies_members(unit, transfer, pointer) {
                    self.add_access(unit, &mut uses, pointer, transfer.size, writes);
                }
            }
        } else if let Some(subscript) = Subscript::of(unit, instruction) {
            uses.push(Use::Subscript(subscript));
        } else if let Some(callee) = instruction.callee().filter(|_| instruction.intrinsic().is_none()) {
            let is_passed = |&(index, argument): &(usize, Value)| {
                argument.ty().is_pointer() && !instruction.has(Place::Parameter(index), unit.attributes.by_value)
            };
            let passed = instruction.arguments().enumerate().filter(is_passed);
            let mut passed: Vec<_> =
                passed.filter_map(|(index, argument)| Some((index, self.track(unit, argument)?))).collect();
            if let Some(contract) = unit.contract_of(instruction).filter(|_| !callee.has_body()) {
                passed.retain(|(_, tracked)| !tracked.is_provisional);
                uses.extend(
                    (!passed.is_empty()).then(|| Use::Library(contract, passed.iter().map(|it| it.0).collect())),
                );
            } else if depth < DEEPEST && !passed.is_empty() {
                uses.extend(copies.for_call(instruction, callee, passed, depth + 1));
            }
        }
        uses
    }

    fn add_access(&mut self, unit: &Unit, uses: &mut Vec<Use>, pointer: Value, size: Value, writes: bool) {
        let Some(tracked) = self.track(unit, pointer) else { return };
        let (base, offset) = unit.strip_constants(pointer);
        let is_plainly_inside = matches!(self.origins.get(&base), Some(Origin::Whole(whole)) if tracked.is_provisional
            && size.integer().is_none_or(|size| offset >= 0 && offset.saturating_add(size) as u64 <= unit.module.size_of(whole.ty)));
        if !is_plainly_inside {
            uses.push(Use::Access { pointer, size, writes });
        }
        // In `s->rows[i].cells[j]`, the first index is checked too.
        let mut inner = pointer;
        while inner.opcode() == Opcode::Gep && !self.origins.contains_key(&inner) {
            inner = inner.operand(0);
        }
        if matches!(self.origins.get(&inner), Some(Origin::Indexed(_))) && !inner.operand(0).is_constant() {
            let outer = inner.operand(0);
            if self.track(unit, outer).is_some_and(|tracked| !tracked.is_provisional) {
                self.add_access(unit, uses, outer, unit.number(1), writes);
            }
        }
    }

    /// A constant does not show whether the source took a member's address, which is how one names it and those after it.
    fn clears_or_copies_members(&self, unit: &Unit, transfer: Transfer, pointer: Value) -> bool {
        let size = transfer.size.integer();
        let member = match self.origins.get(&pointer) {
            Some(&Origin::Named(member)) => member,
            Some(&Origin::Indexed(member))
                if transfer.from.is_none() && pointer.operands().skip(1).all(Value::is_zero) =>
            {
                member
            }
            _ => return false,
        };
        size.is_some_and(|size| member.spans_whole_members(unit, size as u64))
    }
}
