//! Follows the locals that may own a block, from each assignment to the end of their scopes.

use super::fresh::{self, Claim, Claims, Freshness};
use super::{exits, memory, scopes};
use crate::pointers::{Transfer, lifetime_marker, root};
use crate::runtime::Entry;
use crate::unit::{Unit, after_allocas};
use crate::variables::{tag, underlying};
use memtether_abi::Checks;
use memtether_llvm::{Opcode, Place, Type, TypeKind, Value};

/// With more pointers than this, the runtime looks through the variable.
const MOST_FIELDS: usize = 8;
const LARGEST_VARIABLE: u64 = 4096;
/// Past this many stamps at jumps, a function's locals are stamped at their closing braces only.
const MOST_AT_JUMPS: usize = 256;

enum Contents {
    /// A copy of a variable whose address is never taken, which is null wherever the variable has no value.
    Copy(Value),
    /// The offsets of its pointers, and a flag that says that it is in scope.
    InMemory { fields: Vec<i64>, is_open: Value },
}

struct Owner {
    variable: Value,
    contents: Contents,
    starts: Vec<Value>,
    ends: Vec<Value>,
}

pub fn follow(unit: &Unit, function: Value, instructions: &[Value], freshness: &Freshness) {
    let (claims, result) = (freshness.claims(function), scopes::result_variable(function));
    let is_variable = |it: &&Value| it.opcode() == Opcode::Alloca && it.operand(0).integer() == Some(1);
    let variables: Vec<_> = instructions.iter().filter(is_variable).copied().filter(|&it| Some(it) != result).collect();
    if unit.optimizes {
        exits::keep_pointers(unit, function, instructions, &variables, &claims);
    }
    // If the optimiser took out a store of a new block as dead, nothing would show where that was overwritten.
    for &store in instructions.iter().filter(|it| unit.optimizes && it.opcode() == Opcode::Store) {
        let [value, slot] = [0, 1].map(|index| store.operand(index));
        let is_new = value.is_call() && freshness.of_call(value);
        if is_new && slot.ty().is_pointer() && root(slot).is_instruction() && root(slot).opcode() != Opcode::Alloca {
            unit.before(store.volatile());
            unit.ask(Entry::Pin, &[slot]);
        }
    }
    let owning: Vec<_> = variables.into_iter().filter(|&it| may_own(unit, it, freshness, &claims)).collect();
    if owning.is_empty() {
        return;
    }
    let leaves = scopes::leaves(function, result);
    let returned: Vec<_> = leaves.iter().map(|leave| scopes::returned_near(leave.jump, result)).collect();
    let is_return = |it: &&Value| it.opcode() == Opcode::Return && !it.previous().is_some_and(Value::is_must_tail);
    let returns: Vec<_> = instructions.iter().filter(is_return).copied().collect();
    let mut budget = MOST_AT_JUMPS;
    for variable in owning {
        let owner = Owner::new(unit, function, variable);
        let is_unscoped = owner.starts.is_empty();
        for (leave, &returned) in leaves.iter().zip(&returned) {
            if budget > 0 && (leave.ended.contains(&variable) || is_unscoped && leave.returns) {
                budget -= 1;
                owner.end(unit, leave.jump, returned);
            }
        }
        for &end in if is_unscoped { &returns } else { &owner.ends } {
            owner.end(unit, end, scopes::returned_near(end, result));
            // Its stale value would hide a leak while the function runs on.
            if !unit.optimizes && matches!(owner.contents, Contents::Copy(_)) {
                unit.write(unit.pointer.zero(), variable);
            }
        }
    }
}

fn may_own(unit: &Unit, variable: Value, freshness: &Freshness, claims: &Claims) -> bool {
    let ty = variable.allocated_type();
    let is_named = variable.metadata(unit.marks.variable).is_some();
    if ty.is_pointer() {
        let is_allocated = |it: Value| {
            it.opcode() == Opcode::Store
                && it.operand(0).is_call()
                && it.operand(0).has(Place::Result, unit.attributes.no_alias)
        };
        return claims.of(variable) == Claim::Owned
            && is_named
            && (!points_to_const(unit, variable) || variable.users().any(is_allocated));
    }
    let is_fresh = |value: Value| freshness.claim(claims, value) == Claim::Owned;
    let is_scoped = || variable.users().any(|user| lifetime_marker(user).is_some());
    is_named
        && unit.module.size_of(ty) <= LARGEST_VARIABLE
        && !pointer_fields(unit, ty, false).is_empty()
        && is_scoped()
        && may_be_filled(variable, &is_fresh)
}

/// Such a pointer is nearly always borrowed.
fn points_to_const(unit: &Unit, variable: Value) -> bool {
    let ty = variable.attached_debug_node(unit.marks.variable).and_then(|it| it.facts().ty);
    ty.and_then(|ty| underlying(ty).ty).is_some_and(|target| target.facts().tag == tag::CONST)
}

fn may_be_filled(place: Value, is_fresh: &dyn Fn(Value) -> bool) -> bool {
    place.users().any(|user| match user.opcode() {
        Opcode::Gep => may_be_filled(user, is_fresh),
        Opcode::Store => {
            user.operand(0) == place || is_fresh(user.operand(0)) || user.operand(0).opcode() == Opcode::ExtractValue
        }
        Opcode::Call | Opcode::Invoke => match Transfer::of(user) {
            Some(transfer) => transfer.to == place && transfer.from.is_some_and(|from| !from.is_constant()),
            None => user.intrinsic().is_none(),
        },
        _ => false,
    })
}

/// The offsets of the pointers in a type. The standard library's own classes free what they own, and lambdas own nothing.
pub fn pointer_fields(unit: &Unit, ty: Type, with_library: bool) -> Vec<i64> {
    const BORROWING: [&[u8]; 5] =
        [b"class.std::", b"struct.std::", b"class.__gnu_cxx::", b"class.anon", b"struct.__va_list"];
    let shifted = |fields: Vec<i64>, by: u64| fields.into_iter().map(move |offset| offset + by as i64);
    match ty.kind() {
        _ if ty.is_pointer() => vec![0],
        TypeKind::Array if unit.module.size_of(ty) <= LARGEST_VARIABLE => {
            let (fields, size) = (pointer_fields(unit, ty.element(), with_library), unit.module.size_of(ty.element()));
            let count = if fields.is_empty() { 0 } else { ty.length() };
            (0..count).flat_map(|index| shifted(fields.clone(), index * size)).collect()
        }
        TypeKind::Struct
            if with_library || !ty.name().is_some_and(|name| BORROWING.iter().any(|it| name.starts_with(it))) =>
        {
            let field =
                |index| shifted(pointer_fields(unit, ty.field(index), with_library), unit.module.offset_of(ty, index));
            (0..ty.length()).flat_map(field).collect()
        }
        _ => Vec::new(),
    }
}

pub fn read_field(unit: &Unit, variable: Value, offset: i64) -> Value {
    unit.read(unit.pointer, unit.at_offset(variable, offset)).aligned(1)
}

impl Owner {
    /// Follows it up to where it ends.
    fn new(unit: &Unit, function: Value, variable: Value) -> Self {
        let markers =
            |starts: bool| variable.users().filter(move |&it| lifetime_marker(it).is_some_and(|it| it.1 == starts));
        let (starts, ends): (Vec<_>, _) = (markers(true).collect(), markers(false).collect());
        let ty = variable.allocated_type();
        let companion = |initial: Value| {
            let slot = unit.frame_slot(function, initial.ty());
            unit.before(after_allocas(function));
            unit.locate(None);
            unit.write(initial, slot);
            slot
        };
        let contents = if ty.is_pointer() && fresh::is_private(variable) {
            Contents::Copy(companion(unit.pointer.zero()))
        } else {
            Contents::InMemory { fields: pointer_fields(unit, ty, false), is_open: companion(unit.bit.all_ones()) }
        };
        let owner = Self { variable, contents, starts, ends };
        owner.follow_assignments(unit, variable);
        if let Contents::InMemory { is_open, .. } = owner.contents {
            let openings = owner.starts.iter().filter_map(|start| start.next());
            for opening in openings.chain(owner.starts.is_empty().then(|| after_allocas(function))) {
                unit.before(opening);
                unit.write(unit.bit.all_ones(), is_open);
                // What an earlier call left there is no pointer of this one's. The other check fills it itself.
                if !unit.checks.has(Checks::UNINIT) {
                    unit.write(ty.zero(), variable).aligned(variable.alignment());
                }
            }
        }
        owner
    }

    fn follow_assignments(&self, unit: &Unit, place: Value) {
        for user in place.users().collect::<Vec<_>>() {
            let is_assignment = user.opcode() == Opcode::Store && user.operand(1) == place && !unit.is_unchecked(user);
            match &self.contents {
                Contents::Copy(copy) if is_assignment => {
                    unit.before(user);
                    if memory::replaces_pointer(unit, user) {
                        unit.ask(Entry::Overwritten, &[unit.read(unit.pointer, *copy)]);
                    }
                    unit.write(user.operand(0), *copy);
                }
                Contents::Copy(_) => {}
                Contents::InMemory { fields, .. } => {
                    let (base, offset) = unit.strip_constants(place);
                    if user.opcode() == Opcode::Gep && root(user) == self.variable {
                        self.follow_assignments(unit, user);
                    } else if base != self.variable {
                        continue;
                    } else if is_assignment && fields.contains(&offset) && memory::replaces_pointer(unit, user) {
                        memory::stamp_old_value(unit, user);
                    } else if let Some(size) =
                        Transfer::of(user).filter(|it| it.to == place).and_then(|it| it.size.integer())
                    {
                        unit.before(user);
                        for &field in fields.iter().filter(|it| (offset..offset + size).contains(it)).take(MOST_FIELDS)
                        {
                            unit.ask(Entry::FieldCleared, &[read_field(unit, base, field)]);
                        }
                    }
                }
            }
        }
    }

    /// A variable that is returned passes its block on.
    fn end(&self, unit: &Unit, at: Value, returned: Option<Value>) {
        unit.before(at);
        let is_dropped = returned != Some(self.variable);
        match &self.contents {
            Contents::Copy(copy) => {
                if is_dropped {
                    unit.ask(Entry::OutOfScope, &[unit.read(unit.pointer, *copy)]);
                }
                unit.write(unit.pointer.zero(), *copy);
            }
            Contents::InMemory { fields, is_open } => {
                let if_open = |value: Value| unit.select(unit.read(unit.bit, *is_open), value, value.ty().zero());
                let ty = self.variable.allocated_type();
                if fields.len() > MOST_FIELDS {
                    unit.ask(Entry::AllOutOfScope, &[self.variable, if_open(unit.number(unit.module.size_of(ty)))]);
                } else if is_dropped {
                    let entry = if ty.is_pointer() { Entry::OutOfScope } else { Entry::FieldOutOfScope };
                    fields.iter().for_each(|&it| _ = unit.ask(entry, &[if_open(read_field(unit, self.variable, it))]));
                }
                unit.write(unit.bit.zero(), *is_open);
            }
        }
    }
}
