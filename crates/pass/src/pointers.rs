//! Takes pointers apart: what they are derived from, and by how much.

use crate::unit::Unit;
use memtether_llvm::{Opcode, Type, TypeKind, Value};

/// What a `getelementptr` adds: a constant, and some variables times their scales.
#[derive(Default)]
pub struct Step {
    pub constant: i64,
    pub variables: Vec<(Value, i64)>,
}

/// A pointer less its constant offset. Two with the same anchor are in the same block, a known distance apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Anchor {
    pub pointer: Value,
    pub index: Option<(Value, i64)>,
}

/// The pointer that this one is computed from, if it stays in that one's block.
pub fn source(pointer: Value) -> Option<Value> {
    const KEEPING: [&[u8]; 4] = [b"ptrmask", b"launder.invariant", b"strip.invariant", b"ptr.annotation"];
    let keeps = match pointer.opcode() {
        Opcode::Gep | Opcode::Freeze => true,
        Opcode::Call => pointer.intrinsic().is_some_and(|name| KEEPING.iter().any(|it| name.starts_with(it))),
        _ => false,
    };
    keeps.then(|| pointer.operand(0)).filter(|source| source.ty().is_pointer())
}

pub fn holds_pointers(ty: Type) -> bool {
    ty.is_pointer() || ty.kind() == TypeKind::Vector && ty.element().is_pointer()
}

/// What is left when all arithmetic has been taken off.
pub fn root(mut pointer: Value) -> Value {
    while let Some(source) = source(pointer) {
        pointer = source;
    }
    pointer
}

impl Unit {
    pub fn step(&self, gep: Value) -> Step {
        let (mut step, mut ty) = (Step::default(), gep.source_type());
        for (position, index) in gep.operands().skip(1).enumerate() {
            if position > 0 && ty.kind() == TypeKind::Struct {
                let field = index.integer().unwrap_or_default() as u64;
                step.constant = step.constant.wrapping_add(self.module.offset_of(ty, field) as i64);
                ty = ty.field(field);
                continue;
            }
            ty = if position > 0 { ty.element() } else { ty };
            let scale = self.module.size_of(ty) as i64;
            match index.integer() {
                Some(count) => step.constant = step.constant.wrapping_add(count.wrapping_mul(scale)),
                None => step.variables.push((index, scale)),
            }
        }
        step
    }

    /// Builds the sum of a step's parts.
    pub fn distance(&self, step: &Step) -> Value {
        let term = |&(index, scale): &(Value, i64)| self.scaled(index, scale);
        let variable = step.variables.iter().map(term).reduce(|sum, term| self.add(sum, term));
        variable.map_or_else(|| self.number(step.constant), |sum| self.plus(sum, step.constant))
    }

    pub fn scaled(&self, index: Value, scale: i64) -> Value {
        let index = self.resize_signed(index, self.word);
        if scale == 1 { index } else { self.mul(index, self.number(scale)) }
    }

    /// Takes constant offsets off a pointer, and gives their sum.
    pub fn strip_constants(&self, mut pointer: Value) -> (Value, i64) {
        let mut offset = 0i64;
        while pointer.opcode() == Opcode::Gep
            && pointer.ty().is_pointer()
            && let Step { constant, variables } = self.step(pointer)
            && variables.is_empty()
        {
            (pointer, offset) = (pointer.operand(0), offset.wrapping_add(constant));
        }
        (pointer, offset)
    }

    /// Also sees through one variable index, so that `p[i]` and `p[i + 1]` have one anchor.
    pub fn anchor(&self, pointer: Value) -> (Anchor, i64) {
        let (pointer, offset) = self.strip_constants(pointer);
        if pointer.opcode() == Opcode::Gep
            && let Step { constant, variables } = self.step(pointer)
            && let [(index, scale)] = variables[..]
        {
            let ((below, offset_below), (index, added)) =
                (self.strip_constants(pointer.operand(0)), self.strip_addend(index));
            let offset =
                offset.wrapping_add(constant).wrapping_add(offset_below).wrapping_add(added.wrapping_mul(scale));
            return (Anchor { pointer: below, index: Some((index, scale)) }, offset);
        }
        (Anchor { pointer, index: None }, offset)
    }

    fn strip_addend(&self, index: Value) -> (Value, i64) {
        let adds = index.opcode() == Opcode::Add || index.opcode() == Opcode::Or && index.is_disjoint();
        match (adds && index.ty() == self.word).then(|| index.operand(1).integer()).flatten() {
            Some(addend) => (index.operand(0), addend),
            None => (index, 0),
        }
    }

    /// The size of an `alloca`, if it is known now.
    pub fn alloca_size(&self, alloca: Value) -> Option<u64> {
        self.module.size_of(alloca.allocated_type()).checked_mul(alloca.operand(0).integer()? as u64)
    }

    /// The memory that an instruction reads or writes through a pointer, lane-wise intrinsics and calls aside.
    pub fn plain_access(&self, instruction: Value) -> Option<PlainAccess> {
        let (pointer, ty, writes) = match instruction.opcode() {
            Opcode::Load => (instruction.operand(0), instruction.ty(), false),
            Opcode::Store => (instruction.operand(1), instruction.operand(0).ty(), true),
            Opcode::AtomicUpdate | Opcode::CompareExchange => {
                (instruction.operand(0), instruction.operand(1).ty(), true)
            }
            _ => return None,
        };
        pointer.ty().is_pointer().then(|| PlainAccess { pointer, size: self.module.stored_size_of(ty), writes })
    }
}

pub struct PlainAccess {
    pub pointer: Value,
    pub size: u64,
    pub writes: bool,
}

/// A call of `llvm.memcpy`, `llvm.memmove` or `llvm.memset`.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub function: &'static str,
    pub to: Value,
    pub from: Option<Value>,
    pub size: Value,
}

impl Transfer {
    pub fn of(call: Value) -> Option<Self> {
        let name = call.intrinsic()?;
        let function = ["memcpy", "memmove", "memset"].into_iter().find(|it| name.starts_with(it.as_bytes()))?;
        let transfer = Self {
            function,
            to: call.operand(0),
            from: (function != "memset").then(|| call.operand(1)),
            size: call.operand(2),
        };
        transfer.sides().all(|(pointer, _)| pointer.ty().is_pointer()).then_some(transfer)
    }

    /// Each pointer, and whether it is written through.
    pub fn sides(self) -> impl Iterator<Item = (Value, bool)> {
        self.from.map(|from| (from, false)).into_iter().chain([(self.to, true)])
    }
}

/// The pointer that a lifetime marker is about, and whether the marker starts its life.
pub fn lifetime_marker(instruction: Value) -> Option<(Value, bool)> {
    let which = instruction.intrinsic()?.strip_prefix(b"lifetime.")?;
    Some((instruction.arguments().last()?, which.starts_with(b"start")))
}

pub fn ends_dynamic_locals(instruction: Value) -> bool {
    instruction.intrinsic().is_some_and(|name| name.starts_with(b"stackrestore"))
}
