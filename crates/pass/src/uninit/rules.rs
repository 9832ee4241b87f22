//! How an instruction's shadow follows from those of its operands. In doubt, a rule says that a bit was written.

use crate::unit::Unit;
use memtether_llvm::{Opcode, Predicate, Type, TypeKind, Value};

/// The longest value whose bits in memory fit one integer, wherever in a word it begins.
const LONGEST: u64 = 64;

/// Intrinsics whose results do not depend on their operands' bits in any way that we know.
const OPAQUE: [&[u8]; 6] = [b"x86.", b"masked.", b"vp.", b"is.constant", b"objectsize", b"threadlocal"];

impl Unit {
    /// An integer for each lane, or one for the whole of an aggregate.
    pub fn shadow_type(&self, ty: Type) -> Option<Type> {
        let module = self.module;
        match ty.kind() {
            TypeKind::Pointer => ty.is_pointer().then_some(self.word),
            TypeKind::Void | TypeKind::Other => None,
            _ if !ty.is_sized() || !(1..=LONGEST).contains(&module.size_of(ty)) => None,
            TypeKind::Vector if ty.element().kind() == TypeKind::Pointer => None,
            TypeKind::Vector => Some(module.integer(module.bits_of(ty.element())).vector(ty.length())),
            _ => Some(module.integer(module.bits_of(ty))),
        }
    }

    /// A shadow as one integer.
    pub fn flatten(&self, shadow: Value) -> Value {
        self.cast(Opcode::BitCast, shadow, self.module.integer(self.module.bits_of(shadow.ty())))
    }

    pub fn is_any_set(&self, shadow: Value) -> Value {
        self.is_set(self.flatten(shadow))
    }

    /// For each lane.
    fn is_set(&self, shadow: Value) -> Value {
        // The quick instruction selector cannot compare single bits.
        let shadow = if shadow.ty() == self.bit && !self.optimizes { self.resize(shadow, self.byte) } else { shadow };
        self.compare(shadow, Predicate::NotEqual, shadow.ty().zero())
    }

    fn not(&self, value: Value) -> Value {
        self.xor(value, value.ty().all_ones())
    }

    fn either(&self, left: Value, right: Value) -> Value {
        match (left.is_zero(), right.is_zero()) {
            (true, _) => right,
            (_, true) => left,
            _ => self.or(left, right),
        }
    }

    /// `right` is built only if it matters.
    fn both(&self, left: Value, right: impl FnOnce() -> Value) -> Value {
        if left.is_zero() { left } else { self.and(left, right()) }
    }

    /// A value that is no aggregate, in its shadow's type.
    fn bits(&self, value: Value, ty: Type) -> Value {
        self.cast(if value.ty().is_pointer() { Opcode::PtrToInt } else { Opcode::BitCast }, value, ty)
    }
}

fn is_aggregate(ty: Type) -> bool {
    matches!(ty.kind(), TypeKind::Struct | TypeKind::Array)
}

fn lanes(ty: Type) -> u64 {
    if ty.kind() == TypeKind::Vector { ty.length() } else { 0 }
}

/// Whether an unwritten operand can make the result so.
pub fn propagates(unit: &Unit, instruction: Value) -> bool {
    match instruction.opcode() {
        // LLVM freezes what it has moved to where the source did not use it.
        Opcode::Freeze => false,
        Opcode::Load | Opcode::Alloca | Opcode::IntToPtr | Opcode::AtomicUpdate | Opcode::CompareExchange => false,
        Opcode::Invoke | Opcode::CallBranch | Opcode::LandingPad | Opcode::VaArg => false,
        Opcode::Call => instruction
            .intrinsic()
            .is_some_and(|name| instruction.only_reads_memory() && !OPAQUE.iter().any(|start| name.starts_with(start))),
        // A union that was copied as a pointer may hold one written byte that happens to equal the pattern's.
        Opcode::PtrToInt => instruction.ty() == unit.word && instruction.users().any(|it| it.opcode() == Opcode::Sub),
        Opcode::ExtractValue => instruction.only_index().is_some() && !instruction.ty().is_pointer(),
        Opcode::InsertValue => instruction.only_index().is_some(),
        _ => true,
    }
}

/// The operands that an instruction's rule looks at.
pub fn inputs(unit: &Unit, instruction: Value) -> impl Iterator<Item = Value> {
    let count = if instruction.is_call() { instruction.arguments().len() } else { instruction.operand_count() };
    let is_ignored = move |it: Value| instruction.opcode() == Opcode::InsertValue && it.ty().is_pointer();
    instruction.operands().take(count).filter(move |&it| unit.shadow_type(it.ty()).is_some() && !is_ignored(it))
}

/// Builds an instruction's shadow. `known` has those of its operands that are not zero.
pub fn shadow(unit: &Unit, instruction: Value, known: impl Fn(Value) -> Option<Value>) -> Value {
    let ty = unit.shadow_type(instruction.ty()).expect("it is a suspect");
    let value = |index: usize| instruction.operand(index);
    let of =
        |index: usize| known(value(index)).unwrap_or_else(|| unit.shadow_type(value(index).ty()).unwrap_or(ty).zero());
    let everywhere = |flags: Value| match lanes(flags.ty()) == lanes(ty) {
        true => unit.resize_signed(flags, ty),
        false => unit.select(unit.is_any_set(flags), ty.all_ones(), ty.zero()),
    };
    let smeared = |shadow: Value| if shadow.is_zero() { ty.zero() } else { everywhere(unit.is_set(shadow)) };
    let intrinsic =
        instruction.intrinsic().and_then(|name| name.split(|&byte| byte == b'.').next()).unwrap_or_default();
    match (instruction.opcode(), intrinsic) {
        (Opcode::Add | Opcode::Sub | Opcode::Xor, _) => unit.either(of(0), of(1)),
        (Opcode::Or, _) if instruction.is_disjoint() => unit.either(of(0), of(1)),
        // A written bit that decides the result hides the other.
        (opcode @ (Opcode::And | Opcode::Or), _) => {
            let lets_through = |index| if opcode == Opcode::And { value(index) } else { unit.not(value(index)) };
            let right = unit.both(of(1), || unit.either(of(0), lets_through(0)));
            unit.either(unit.both(of(0), || lets_through(1)), right)
        }
        (Opcode::Mul, _) if value(1).is_constant() => unit.mul(of(0), value(1)),
        (opcode @ (Opcode::Shl | Opcode::LShr | Opcode::AShr), _) => {
            unit.either(unit.binary(opcode, of(0), value(1)), smeared(of(1)))
        }
        (opcode @ (Opcode::Trunc | Opcode::ZExt | Opcode::SExt | Opcode::BitCast), _) => unit.cast(opcode, of(0), ty),
        (Opcode::ICmp, _) if unit.shadow_type(value(0).ty()).is_some() => {
            let sides = [0, 1].map(|index| (unit.bits(value(index), of(index).ty()), of(index)));
            comparison(unit, instruction.predicate(), sides)
        }
        (Opcode::Select, _) => {
            let chosen = unit.select(value(0), of(1), of(2));
            if of(0).is_zero() {
                return chosen;
            }
            let differing = match is_aggregate(instruction.ty()) {
                true => ty.all_ones(),
                false => unit.xor(unit.bits(value(1), ty), unit.bits(value(2), ty)),
            };
            unit.select(of(0), unit.either(differing, unit.either(of(1), of(2))), chosen)
        }
        (Opcode::ExtractElement, _) if lanes(of(0).ty()) > 0 => unit.lane(of(0), value(1)),
        (Opcode::InsertElement, _) => unit.with_lane(of(0), of(1), value(2)),
        (Opcode::Shuffle, _) => unit.shuffle_like(instruction, of(0), of(1)),
        (Opcode::ExtractValue, _) => {
            let member = unit.lshr(of(0), of(0).ty().constant(member_position(unit, instruction)));
            unit.cast(Opcode::BitCast, unit.resize(member, unit.flatten(ty.zero()).ty()), ty)
        }
        (Opcode::InsertValue, _) => {
            let placed = |member| unit.shl(unit.resize(member, ty), ty.constant(member_position(unit, instruction)));
            let covered = placed(unit.module.integer(unit.module.bits_of(value(1).ty())).all_ones());
            let member = known(value(1)).map_or(ty.zero(), |it| placed(unit.flatten(it)));
            unit.either(unit.both(of(0), || unit.not(covered)), member)
        }
        (_, b"bswap" | b"bitreverse") => unit.call(instruction.called_value(), &[of(0)]),
        (_, b"fshl" | b"fshr") => {
            unit.either(unit.call(instruction.called_value(), &[of(0), of(1), value(2)]), smeared(of(2)))
        }
        // The count stops at the first bit that is known to be set.
        (_, b"cttz" | b"ctlz") => {
            let count = |bits: Value| unit.call(instruction.called_value(), &[bits, unit.bit.zero()]);
            everywhere(unit.compare(count(of(0)), Predicate::Below, count(unit.and(value(0), unit.not(of(0))))))
        }
        _ => inputs(unit, instruction).filter_map(known).fold(ty.zero(), |all, it| unit.either(all, smeared(it))),
    }
}

/// In bits.
fn member_position(unit: &Unit, instruction: Value) -> i64 {
    let (aggregate, index) = (instruction.operand(0).ty(), instruction.only_index().unwrap_or_default());
    8 * match aggregate.kind() {
        TypeKind::Struct => unit.module.offset_of(aggregate, index),
        _ => index * unit.module.size_of(aggregate.element()),
    } as i64
}

/// The result is unwritten if the unwritten bits could change it. Each side is a value and its shadow.
fn comparison(unit: &Unit, predicate: Predicate, sides: [(Value, Value); 2]) -> Value {
    let [(left, left_shadow), (right, right_shadow)] = sides;
    if matches!(predicate, Predicate::Equal | Predicate::NotEqual) {
        let unknown = unit.either(left_shadow, right_shadow);
        let known_difference = unit.and(unit.xor(left, right), unit.not(unknown));
        return unit.and(unit.is_set(unknown), unit.not(unit.is_set(known_difference)));
    }
    let is_signed = predicate as u32 >= Predicate::Greater as u32;
    let [(left_least, left_most), (right_least, right_most)] = sides.map(|(value, shadow)| {
        if shadow.is_zero() {
            return (value, value);
        }
        let least = unit.and(value, unit.not(shadow));
        let least = if is_signed { unit.or(least, unit.and(shadow, unit.sign_bits(value.ty()))) } else { least };
        (least, unit.xor(least, shadow))
    });
    unit.xor(unit.compare(left_least, predicate, right_most), unit.compare(left_most, predicate, right_least))
}

impl Unit {
    fn sign_bits(&self, ty: Type) -> Value {
        let one = self.sub(ty.zero(), ty.all_ones());
        self.not(self.lshr(ty.all_ones(), one))
    }
}
