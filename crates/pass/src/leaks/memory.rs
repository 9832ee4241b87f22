//! Follows the pointers that are overwritten in memory.

use crate::cfg::Cfg;
use crate::pointers::{Transfer, root};
use crate::runtime::Entry;
use crate::unit::Unit;
use memtether_llvm::{Opcode, Place, TypeKind, Value};
use rustc_hash::FxHashSet;

/// A longer `memset` or `memcpy` is looked through by the runtime.
const LONGEST_UNROLLED: i64 = 32;

/// Whether an instruction stores a pointer, and not one that has just been computed from the old one.
pub fn replaces_pointer(unit: &Unit, store: Value) -> bool {
    store.opcode() == Opcode::Store
        && store.operand(0).ty().is_pointer()
        && store.operand(1).ty().is_pointer()
        && !unit.is_unchecked(store)
        && store.metadata(unit.marks.stamped).is_none()
        && !is_from(unit, store.operand(0), unit.strip_constants(store.operand(1)), &mut FxHashSet::default())
}

fn is_from(unit: &Unit, pointer: Value, slot: (Value, i64), seen: &mut FxHashSet<Value>) -> bool {
    let base = root(pointer);
    match base.opcode() {
        Opcode::Load => unit.strip_constants(base.operand(0)) == slot,
        Opcode::Phi => !seen.insert(base) || seen.len() < 8 && base.operands().all(|it| is_from(unit, it, slot, seen)),
        _ => false,
    }
}

pub fn stamp_old_value(unit: &Unit, store: Value) {
    unit.before_on_its_line(store);
    unit.ask(Entry::Overwritten, &[unit.read(unit.pointer, store.operand(1)).aligned(1)]);
    unit.mark(store, unit.marks.stamped);
}

/// The writes of optimised code that may drop a pointer.
pub struct Overwrites(Vec<Value>);

impl Overwrites {
    /// Call while locals are still on the stack.
    pub fn find(unit: &Unit, cfg: &Cfg) -> Self {
        let mut found = Vec::new();
        if super::is_standard_library(cfg.nodes[0].block.function().name()) {
            return Self(found);
        }
        for node in &cfg.nodes {
            // Blocks that this basic block has made and told nothing of, and their slots that it has written.
            let (mut untold, mut written) = (FxHashSet::default(), FxHashSet::default());
            for instruction in node.block.instructions() {
                if let Some(slot) = target(unit, instruction) {
                    let is_first = untold.contains(&root(slot)) && written.insert(unit.strip_constants(slot));
                    found.extend((!is_first && root(slot).opcode() != Opcode::Alloca).then_some(instruction));
                } else if instruction.is_call() && instruction.intrinsic().is_none() {
                    instruction.arguments().for_each(|argument| _ = untold.remove(&root(argument)));
                    let is_copy = instruction.arguments().any(|argument| argument.ty().is_pointer());
                    untold.extend(
                        (instruction.has(Place::Result, unit.attributes.no_alias) && !is_copy).then_some(instruction),
                    );
                }
            }
        }
        Self(found)
    }

    /// Call after the accesses have got their checks, which must come before the old values are read.
    pub fn stamp(self, unit: &Unit) {
        for write in self.0 {
            unit.before_on_its_line(write);
            let each = |entry: Entry, slots: Value, count: i64| {
                (0..count).for_each(|index| _ = unit.ask(entry, &[super::locals::read_field(unit, slots, index * 8)]));
            };
            match Transfer::of(write).map(|transfer| (transfer, transfer.size.integer())) {
                None => {
                    each(Entry::Overwritten, write.operand(1), unit.module.size_of(write.operand(0).ty()) as i64 / 8)
                }
                Some((transfer, Some(size @ ..=LONGEST_UNROLLED))) => each(Entry::FieldCleared, transfer.to, size / 8),
                Some((transfer, _)) => _ = unit.ask(Entry::Cleared, &[transfer.to, transfer.size]),
            }
        }
    }
}

/// Memory that is copied or cleared may hold pointers only if it is aligned for them.
fn target(unit: &Unit, instruction: Value) -> Option<Value> {
    if let Some(transfer) = Transfer::of(instruction).filter(|_| !unit.is_unchecked(instruction)) {
        let is_aligned =
            instruction.number_of(Place::Parameter(0), unit.attributes.alignment).is_some_and(|it| it >= 8);
        return (is_aligned || instruction.metadata(unit.marks.was_aligned).is_some()).then_some(transfer.to);
    }
    let stores_several = || {
        let ty = instruction.operand(0).ty();
        ty.kind() == TypeKind::Vector && ty.element().is_pointer() && instruction.operand(1).ty().is_pointer()
    };
    let is_store = instruction.opcode() == Opcode::Store && !unit.is_unchecked(instruction);
    (is_store && (stores_several() || replaces_pointer(unit, instruction))).then(|| instruction.operand(1))
}
