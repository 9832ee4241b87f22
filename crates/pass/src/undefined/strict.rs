//! The checks that must be asked for, since working code does these things. Each is a plain call of the runtime.

use super::pointers::is_accessed;
use crate::leaks::is_standard_library;
use crate::pointers::{lifetime_marker, root};
use crate::runtime::Entry;
use crate::unit::{Unit, after, after_allocas};
use crate::variables::{spell, tag, underlying};
use memtether_abi::Checks;
use memtether_abi::shape::{self, Scalar};
use memtether_llvm::{DebugNode, Linkage, Opcode, Predicate, TypeKind, Value, ValueKind};

/// After the module has registered its globals.
const PRIORITY: i32 = 2;

pub fn check_pointers(unit: &Unit, function: Value) {
    let is_programs = |it: &Value| !unit.is_unchecked(*it) && it.opcode() != Opcode::Phi;
    for instruction in function.instructions().filter(is_programs).collect::<Vec<_>>() {
        unit.before(instruction);
        if unit.checks.has(Checks::POINTER_RANGE) {
            check_range(unit, instruction);
        }
        if let Some((pair, operator)) = pair(instruction).filter(|_| unit.checks.has(Checks::POINTER_PAIR)) {
            unit.ask(Entry::CheckPair, &[pair[0], pair[1], unit.number(operator)]);
        }
    }
}

fn check_range(unit: &Unit, instruction: Value) {
    let is_formed =
        instruction.opcode() == Opcode::Gep && instruction.ty().is_pointer() && !is_accessed(unit, instruction);
    if is_formed && (instruction.operand_count() == 2 || instruction.source_type().kind() != TypeKind::Struct) {
        let distance = unit.distance(&unit.step(instruction));
        if !distance.is_zero() {
            unit.ask(Entry::CheckRange, &[instruction.operand(0), distance]);
        }
    }
    // Arithmetic on a global has been folded into a constant.
    let accessed = unit.plain_access(instruction).map(|access| access.pointer);
    for constant in
        instruction.operands().filter(|&it| it.is_constant() && it.opcode() == Opcode::Gep && Some(it) != accessed)
    {
        let (base, offset) = unit.strip_constants(constant);
        if base.kind() == ValueKind::Global
            && base.value_type().is_sized()
            && offset as u64 > unit.module.size_of(base.value_type())
        {
            unit.ask(Entry::CheckRange, &[base, unit.number(offset)]);
        }
    }
}

/// Clang converts both pointers of a subtraction just before it, where a program's own casts each follow their operand.
fn pair(instruction: Value) -> Option<([Value; 2], u8)> {
    let operands = || [0, 1].map(|index| instruction.operand(index));
    let is_converted =
        |it: Value| it.opcode() == Opcode::PtrToInt && (it.is_constant() || it.location() == instruction.location());
    match instruction.opcode() {
        Opcode::ICmp if !matches!(instruction.predicate(), Predicate::Equal | Predicate::NotEqual) => {
            operands()[0].ty().is_pointer().then(|| (operands(), b'<'))
        }
        Opcode::Sub if operands().into_iter().all(is_converted) => {
            let mut earlier = core::iter::successors(instruction.previous(), |it| it.previous());
            let are_adjacent =
                operands().into_iter().rev().filter(|it| it.is_instruction()).all(|it| earlier.next() == Some(it));
            are_adjacent.then(|| (operands().map(|it| it.operand(0)), b'-'))
        }
        _ => None,
    }
}

/// Only an access that the source has written counts, and not one that passes a struct in registers.
pub fn check_type(unit: &Unit, access: Value) {
    let Some(plain) = unit.plain_access(access).filter(|_| !unit.is_unchecked(access)) else { return };
    let ty = if plain.writes { access.operand(0).ty() } else { access.ty() };
    let scalar = match ty.kind() {
        TypeKind::Integer => Scalar::Integer,
        TypeKind::Float | TypeKind::Double => Scalar::Float,
        TypeKind::Pointer => Scalar::Pointer,
        _ => return,
    };
    if let code @ 1.. = scalar.code(plain.size) {
        unit.before(access);
        unit.ask(Entry::CheckType, &[plain.pointer, unit.number(code), unit.number(u8::from(plain.writes))]);
    }
}

/// Tells the runtime the types of the function's variables and of what it makes with `new`.
pub fn declare_types(unit: &Unit, function: Value) {
    if is_standard_library(function.name()) {
        return;
    }
    for instruction in function.instructions().collect::<Vec<_>>() {
        if is_punned_by_name(unit, instruction) {
            check_type(unit, instruction);
        }
    }
    let made = unit.module.metadata_kind("heapallocsite");
    for instruction in function.instructions().collect::<Vec<_>>() {
        if instruction.opcode() == Opcode::Alloca && !is_only_used_by_name(unit, instruction) {
            let starts = instruction.users().filter(|&it| lifetime_marker(it).is_some_and(|it| it.1));
            let first = if instruction.operand(0).is_constant() {
                after_allocas(function)
            } else {
                after(instruction, function)
            };
            let at = starts.last().and_then(Value::next).unwrap_or(first);
            unit.before(at);
            declare(unit, instruction, instruction.debug_variable().and_then(|it| it.facts().ty));
        } else if instruction.callee().is_some_and(|it| it.name().starts_with(b"_Zn")) && !has_cookie(unit, instruction)
        {
            unit.before(after(instruction, function));
            declare(unit, instruction, instruction.attached_debug_node(made));
        }
    }
}

pub fn declare_globals(unit: &Unit) {
    let is_variable = |it: &Value| !it.is_declaration() && !it.is_thread_local() && it.linkage() != Linkage::Private;
    let globals: Vec<_> = unit.module.globals().filter(is_variable).collect();
    let function = unit.module.add_function(c"memtether.types", unit.module.void().function(&[]));
    function.set_linkage(Linkage::Internal);
    unit.at_end(function.append_block());
    unit.locate(None);
    globals.into_iter().for_each(|global| declare(unit, global, global.debug_variable().and_then(|it| it.facts().ty)));
    unit.return_void();
    function.run_at_load(PRIORITY);
}

/// Clang has no check of its own where a variable's address is cast and used at once.
fn is_punned_by_name(unit: &Unit, access: Value) -> bool {
    let Some(plain) = unit.plain_access(access) else { return false };
    let declared = match root(plain.pointer) {
        variable if variable.opcode() == Opcode::Alloca => variable.allocated_type(),
        variable if variable.kind() == ValueKind::Global => variable.value_type(),
        _ => return false,
    };
    let (declared, used) =
        (declared.innermost_element(), if plain.writes { access.operand(0).ty() } else { access.ty() });
    declared.kind() != TypeKind::Struct && declared != used
}

fn is_only_used_by_name(unit: &Unit, variable: Value) -> bool {
    let is_access = |user: Value| unit.plain_access(user).is_some() && user.operands().next_back() == Some(variable);
    variable.users().all(|user| is_access(user) || lifetime_marker(user).is_some())
}

/// `new[]` may keep the number of elements before the first.
fn has_cookie(unit: &Unit, call: Value) -> bool {
    let skips_bytes = |user: Value| user.opcode() == Opcode::Gep && user.source_type() == unit.byte;
    call.callee().is_some_and(|it| it.name().starts_with(b"_Zna")) && call.users().any(skips_bytes)
}

fn declare(unit: &Unit, object: Value, ty: Option<DebugNode>) {
    let is_array = |ty: &DebugNode| underlying(*ty).tag == tag::ARRAY;
    let element = core::iter::successors(ty, |it| underlying(*it).ty.filter(|_| is_array(it))).last();
    let Some(element) = element.filter(|&it| (1..=shape::LARGEST).contains(&underlying(it).size)) else { return };
    let mut codes = vec![shape::ANY; underlying(element).size as usize];
    lay_out(element, &mut codes);
    if codes.iter().any(|&code| code != shape::ANY) {
        let shape = unit.module.bytes(&shape::encode(&codes, &spell(Some(element))));
        unit.ask(Entry::Declare, &[object, unit.module.add_constant(c"memtether.shape", shape)]);
    }
}

/// Characters, unions, bit-fields and base classes may hold anything.
fn lay_out(ty: DebugNode, codes: &mut [u8]) {
    let facts = underlying(ty);
    let scalar = match facts.tag {
        tag::ARRAY => {
            let element = facts.ty.filter(|&it| underlying(it).size > 0);
            return element.into_iter().for_each(|it| {
                codes.chunks_exact_mut(underlying(it).size as usize).for_each(|part| lay_out(it, part))
            });
        }
        tag::STRUCT | tag::CLASS => {
            for member in facts.elements.iter().map(|it| it.facts()).filter(|it| it.tag == tag::MEMBER && it.size > 0) {
                let part = codes.get_mut(member.offset as usize..(member.offset + member.size) as usize);
                part.zip(member.ty.filter(|&it| underlying(it).size == member.size))
                    .into_iter()
                    .for_each(|(part, ty)| lay_out(ty, part));
            }
            return;
        }
        tag::POINTER | tag::REFERENCE => Scalar::Pointer,
        tag::BASE if ["float", "double"].contains(&&*facts.name) => Scalar::Float,
        tag::BASE if ["short", "int", "long"].iter().any(|it| facts.name.ends_with(it)) => Scalar::Integer,
        _ => return,
    };
    codes.fill(scalar.code(facts.size));
}
