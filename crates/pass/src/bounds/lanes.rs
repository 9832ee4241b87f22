//! Turns masked and gathering vector accesses into the bytes that their enabled lanes touch.

use crate::pointers::holds_pointers;
use crate::unit::Unit;
use memtether_llvm::{Opcode, Predicate, TypeKind, Value};

/// Bytes whose number is known only at run time, and may be zero.
pub struct Span {
    pub pointer: Value,
    pub size: Value,
    pub writes: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    Whole,
    InPlace,
    /// The enabled lanes are next to each other in memory.
    Packed,
    /// Each lane has a pointer.
    Scattered,
    /// Each lane has an index in this operand, which the last one scales.
    Indexed(usize),
}

/// Where a store's data is. A load's is its result.
type Data = Option<usize>;
/// Where the mask is, if it is not the operand that is a vector of bits.
type Mask = Option<usize>;

const INTRINSICS: &[(&str, Layout, Data, Mask)] = &[
    ("masked.load", Layout::InPlace, None, None),
    ("masked.store", Layout::InPlace, Some(0), None),
    ("masked.expandload", Layout::Packed, None, None),
    ("masked.compressstore", Layout::Packed, Some(0), None),
    ("masked.gather", Layout::Scattered, None, None),
    ("masked.scatter", Layout::Scattered, Some(0), None),
    ("x86.sse3.ldu.dq", Layout::Whole, None, None),
    ("x86.avx.ldu.dq", Layout::Whole, None, None),
    ("x86.sse2.maskmov.dqu", Layout::InPlace, Some(0), Some(1)),
    ("x86.avx.maskload", Layout::InPlace, None, Some(1)),
    ("x86.avx2.maskload", Layout::InPlace, None, Some(1)),
    ("x86.avx.maskstore", Layout::InPlace, Some(2), Some(1)),
    ("x86.avx2.maskstore", Layout::InPlace, Some(2), Some(1)),
    ("x86.avx2.gather", Layout::Indexed(2), None, Some(3)),
    ("x86.avx512.mask.gather", Layout::Indexed(2), None, None),
    ("x86.avx512.mask.scatter", Layout::Indexed(2), Some(3), None),
    ("x86.avx512.mask.pmov", Layout::InPlace, Some(1), Some(2)),
];

/// Builds, before the call, what it touches. Gives `None` if it is no such access.
pub fn spans(unit: &Unit, call: Value) -> Option<Vec<Span>> {
    let name = call.intrinsic()?;
    let &(_, layout, data, mask) = INTRINSICS.iter().find(|row| name.starts_with(row.0.as_bytes()))?;
    let pointer = call.arguments().enumerate().find(|&(index, it)| Some(index) != data && holds_pointers(it.ty()))?.1;
    let (ty, writes) = (data.map_or(call.ty(), |index| call.operand(index).ty()), data.is_some());
    let width = narrowed_width(name).unwrap_or(unit.module.size_of(ty.element()));
    unit.before_on_its_line(call);
    if layout == Layout::Whole {
        return Some(vec![Span { pointer, size: unit.number(ty.length() * width), writes }]);
    }
    let is_bits = |it: &Value| it.ty().kind() == TypeKind::Vector && it.ty().element() == unit.bit;
    let mask = mask.map(|index| call.operand(index)).or_else(|| call.arguments().find(is_bits))?;
    let enabled = unit.and(enabled_lanes(unit, mask), unit.number(u64::MAX >> (64 - ty.length().min(64))));
    let bytes = |lanes: Value| unit.scaled(lanes, width as i64);
    let lane = |index: u64, pointer: Value| Span {
        pointer,
        size: bytes(unit.and(unit.lshr(enabled, unit.number(index)), unit.number(1))),
        writes,
    };
    Some(match layout {
        Layout::Packed => vec![Span { pointer, size: bytes(unit.compute("llvm.ctpop", &[enabled])), writes }],
        Layout::Scattered => (0..ty.length()).map(|index| lane(index, lane_pointer(unit, pointer, index))).collect(),
        Layout::Indexed(operand) => {
            let (indices, scale) = (call.operand(operand), call.arguments().last()?.integer()?);
            let address =
                |index: u64| unit.index(unit.byte, pointer, unit.scaled(unit.lane(indices, unit.number(index)), scale));
            (0..ty.length().min(indices.ty().length())).map(|index| lane(index, address(index))).collect()
        }
        // A block has no holes, so the first and last enabled lanes decide.
        Layout::InPlace | Layout::Whole => {
            let [first, above] = ["llvm.cttz", "llvm.ctlz"].map(|name| unit.compute(name, &[enabled, unit.bit.zero()]));
            let count = unit.compute("llvm.usub.sat", &[unit.sub(unit.number(64), above), first]);
            vec![Span { pointer: unit.index(unit.byte, pointer, bytes(first)), size: bytes(count), writes }]
        }
    })
}

/// A narrowing store's name has the stored type, as the `b` of `pmov.db.mem`.
fn narrowed_width(name: &[u8]) -> Option<u64> {
    let letter = name.windows(6).find(|window| window.ends_with(b".mem."))?[0];
    Some(1 << b"bwd".iter().position(|&it| it == letter)?)
}

/// One bit for each lane. Before AVX-512, a lane is enabled by its sign.
fn enabled_lanes(unit: &Unit, mask: Value) -> Value {
    if mask.ty().kind() != TypeKind::Vector {
        return unit.to_word(mask);
    }
    let lanes = mask.ty().length();
    let integers = unit.module.integer(unit.module.bits_of(mask.ty().element())).vector(lanes);
    let signs = unit.compare(unit.cast(Opcode::BitCast, mask, integers), Predicate::Less, integers.zero());
    unit.to_word(unit.cast(Opcode::BitCast, signs, unit.module.integer(lanes)))
}

/// One lane of a vector of pointers, built so that it shows what it is derived from.
pub fn lane_pointer(unit: &Unit, pointers: Value, index: u64) -> Value {
    if pointers.ty().is_pointer() {
        return pointers;
    }
    if pointers.opcode() == Opcode::Shuffle && is_splat(pointers) {
        return pointers.operand(0).operand(1);
    }
    let lane = unit.lane(pointers, unit.number(index));
    if pointers.opcode() != Opcode::Gep {
        return lane;
    }
    let base = lane_pointer(unit, pointers.operand(0), index);
    unit.index(unit.byte, base, unit.sub(unit.to_word(lane), unit.to_word(base)))
}

/// A shuffle of one inserted value and nothing else.
fn is_splat(shuffle: Value) -> bool {
    let is_empty = |value: Value| value.kind() == memtether_llvm::ValueKind::Poison;
    let inserted = shuffle.operand(0);
    inserted.opcode() == Opcode::InsertElement && is_empty(inserted.operand(0)) && is_empty(shuffle.operand(1))
}
