//! Tests the alignment of accesses in optimised code, once for each pointer that they are aligned steps away from.

use crate::cfg::{BlockId, Cfg};
use crate::guards::{Conditions, Guards};
use crate::pointers::{Transfer, root};
use crate::runtime::Entry;
use crate::unit::Unit;
use memtether_abi::Bytes;
use memtether_llvm::{Opcode, Place, Predicate, Value, ValueKind};
use rustc_hash::FxHashMap;

/// An access, and the alignment that it claims.
#[derive(Clone, Copy)]
struct Claim {
    pointer: Value,
    alignment: u64,
    bytes: Bytes,
}

/// As clang does, this leaves volatile and atomic accesses alone.
fn claims(unit: &Unit, instruction: Value) -> impl Iterator<Item = Claim> {
    let is_plain = matches!(instruction.opcode(), Opcode::Load | Opcode::Store) && !instruction.is_volatile_or_atomic();
    let access = unit.plain_access(instruction).filter(|_| is_plain).map(|it| Claim {
        pointer: it.pointer,
        alignment: instruction.alignment(),
        bytes: Bytes { size: it.size, writes: it.writes },
    });
    let copy = Transfer::of(instruction).filter(|it| it.from.is_some());
    let sides = copy.into_iter().flat_map(|copy| copy.sides().map(move |side| (side, copy.size)));
    let copied = sides.filter_map(move |((pointer, writes), size)| {
        let alignment = instruction.number_of(Place::Parameter((!writes).into()), unit.attributes.alignment)?;
        Some(Claim { pointer, alignment, bytes: Bytes { size: size.integer()? as u64, writes } })
    });
    access.into_iter().chain(copied).filter(move |claim| claim.alignment > 1 && !unit.is_unchecked(instruction))
}

/// For a function in which clang checks no alignment, as `no_sanitize` asks. It still holds after inlining.
pub fn forget_alignment(unit: &Unit, function: Value) {
    let is_unknown =
        |claim: Claim| root(claim.pointer).opcode() != Opcode::Alloca && !root(claim.pointer).is_constant();
    for instruction in function.instructions().filter(|&it| claims(unit, it).any(is_unknown)) {
        if instruction.is_call() {
            if instruction.number_of(Place::Parameter(0), unit.attributes.alignment).is_some_and(|it| it >= 8) {
                unit.mark(instruction, unit.marks.was_aligned);
            }
            (0..2).for_each(|index| instruction.remove(Place::Parameter(index), unit.attributes.alignment));
        } else {
            instruction.aligned(1);
        }
    }
}

/// A pointer that is as aligned as this one, once the offset is added to it.
fn anchor(unit: &Unit, pointer: Value, alignment: u64) -> (Value, u64) {
    let (mut base, mut offset) = strip(unit, pointer, alignment);
    // A loop's pointer stays as aligned as its start, if it moves by whole steps.
    while base.opcode() == Opcode::Phi {
        let mut starts = base.operands().map(|it| strip(unit, it, alignment)).filter(|&it| it != (base, 0));
        let Some(start) = starts.next().filter(|&first| first.0 != base && starts.all(|it| it == first)) else { break };
        (base, offset) = (start.0, (offset + start.1) % alignment);
    }
    (base, offset)
}

fn strip(unit: &Unit, mut pointer: Value, alignment: u64) -> (Value, u64) {
    let is_whole = |&(index, scale): &(Value, i64)| {
        let factor = match index.opcode() {
            Opcode::Shl => index.operand(1).integer().and_then(|shift| 1i64.checked_shl(shift as u32)),
            Opcode::Mul | Opcode::And => index.operand(1).integer(),
            _ => None,
        };
        (scale.wrapping_mul(factor.unwrap_or(1)) as u64).is_multiple_of(alignment)
    };
    let mut offset = 0u64;
    while pointer.opcode() == Opcode::Gep
        && let step = unit.step(pointer)
        && step.variables.iter().all(is_whole)
    {
        (pointer, offset) = (pointer.operand(0), offset.wrapping_add(step.constant as u64));
    }
    (pointer, offset % alignment)
}

/// What a variable has, an allocator gives, or a reference was checked for when it was bound.
fn known_alignment(unit: &Unit, function: Value, base: Value) -> u64 {
    let promised = match base.kind() {
        ValueKind::Global => Some(base.alignment()),
        // A global that has been given gaps.
        ValueKind::Alias => match unit.strip_constants(base.operand(0)) {
            (holder, offset) if holder.kind() == ValueKind::Global => {
                Some(1 << (holder.alignment().max(1) | offset as u64).trailing_zeros())
            }
            _ => None,
        },
        ValueKind::Argument => {
            let position = function.parameters().position(|it| it == base).unwrap_or_default();
            function.number_of(Place::Parameter(position), unit.attributes.alignment)
        }
        _ if base.opcode() == Opcode::Alloca => Some(base.alignment()),
        _ if base.is_call() => base.number_of(Place::Result, unit.attributes.alignment),
        _ => None,
    };
    promised.unwrap_or(1)
}

/// Finds the tests that are needed while locals are still on the stack, and gives what builds them.
pub fn check_alignment<'a>(unit: &'a Unit, function: Value, cfg: &'a Cfg) -> impl FnOnce(&mut Guards) + 'a {
    let (mut tests, mut tested) = (Vec::new(), FxHashMap::<Value, Vec<(BlockId, u64, u64)>>::default());
    for &block in &cfg.by_dominance {
        let mut is_certain = cfg.nodes[block].header == Some(block);
        for instruction in cfg.nodes[block].block.instructions() {
            for claim in claims(unit, instruction) {
                let (base, offset) = anchor(unit, claim.pointer, claim.alignment);
                let earlier = tested.entry(base).or_default();
                while earlier.pop_if(|it| !cfg.dominates(it.0, block)).is_some() {}
                let implies = |alignment: u64, at: u64| alignment >= claim.alignment && at % claim.alignment == offset;
                if !implies(known_alignment(unit, function, base), 0) && !earlier.iter().any(|it| implies(it.1, it.2)) {
                    earlier.push((block, claim.alignment, offset));
                    let before_loop = is_certain.then(|| cfg.before_loop(block));
                    let before_loop = before_loop
                        .filter(|&it| cfg.nodes[it].successors == [block] && cfg.is_defined_before_loop(base, block));
                    tests.push((instruction, before_loop, claim));
                }
            }
            is_certain &= !instruction.is_call() || instruction.has(Place::Function, unit.attributes.will_return);
        }
    }
    move |guards| {
        tests.into_iter().for_each(|(access, before_loop, claim)| test(unit, cfg, guards, access, before_loop, claim))
    }
}

fn test(unit: &Unit, cfg: &Cfg, guards: &mut Guards, access: Value, before_loop: Option<BlockId>, claim: Claim) {
    // A local has been moved since, so the pointer is read again.
    let Some(Claim { pointer, .. }) = claims(unit, access).find(|it| it.bytes == claim.bytes) else { return };
    let (base, offset) = anchor(unit, pointer, claim.alignment);
    let before_loop = before_loop.filter(|&block| cfg.dominates(cfg.home(base), block));
    unit.before(before_loop.map_or(access, |block| cfg.terminator(block)));
    unit.locate(unit.line_of(access));
    // In a loop, the start would need a register of its own.
    let (near, distance) = unit.strip_constants(pointer);
    let (tested, offset) = if before_loop.is_some() { (base, offset as i64) } else { (near, distance) };
    let low_bits = unit.and(unit.to_word(tested), unit.number(claim.alignment - 1));
    let is_wrong =
        unit.compare(low_bits, Predicate::NotEqual, unit.number(offset.wrapping_neg() as u64 % claim.alignment));
    guards.add(Conditions::of(unit, is_wrong), || {
        let address = unit.plus(unit.to_word(tested), offset);
        unit.ask(
            Entry::Misaligned,
            &[address, unit.number(claim.bytes.pack() << 8 | u64::from(claim.alignment.ilog2()))],
        );
    });
}
