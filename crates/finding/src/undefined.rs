//! What the compiler knew of an operation that can be undefined.

use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};

/// The comments name the values that a finding has, and what `Operation::detail` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Check {
    /// Both operands. The detail is the operator's character.
    Overflow,
    Negation,
    Division,
    Shift,
    FloatCast,
    /// The value before and after.
    Conversion,
    /// A `bool` or an enumeration.
    InvalidValue,
    ArrayLength,
    Index,
    /// The detail is 0 for `ctz`, 1 for `clz` and 2 for `assume`.
    Builtin,
    Unreachable,
    MissingReturn,
    /// The detail is the argument's position.
    NullArgument,
    NullResult,
    /// The address, and the alignment that it needs. The detail is an index into [`USES`].
    BadPointer,
    /// The address, the alignment and the offset.
    AssumedAlignment,
    /// The pointer before and after.
    PointerOverflow,
    FunctionType,
    /// The address, and its offset in the whole object. The types are the expected one and the real one.
    ClassType,
    /// The pointer that has left its block.
    PointerRange,
    /// Both pointers. The detail is the operator's character.
    PointerPair,
    /// The address. The types are the access's, the object's, and that of the member there.
    AccessType,
}

/// What a pointer is used for, in clang's order.
pub const USES: [&str; 12] = [
    "read of",
    "write of",
    "reference to",
    "access to a member of",
    "call of a method of",
    "construction of",
    "downcast to",
    "downcast to",
    "upcast of",
    "cast to a virtual base of",
    "assignment of",
    "`dynamic_cast` or `typeid` of",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Number {
    Signed(u32),
    Unsigned(u32),
    Float(u32),
    #[default]
    None,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Type {
    /// As the source spells it, or mangled.
    pub name: String,
    /// With its width in bits.
    pub number: Number,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Operation {
    pub check: Check,
    pub types: Vec<Type>,
    pub detail: u32,
}

impl Type {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), number: Number::None }
    }
}

/// Each check's name in findings, and UBSan's names for it.
const NAMES: &[(&str, &[Check], &[&str])] = {
    use Check::*;
    &[
        ("overflow", &[Overflow, Negation], &["signed-integer-overflow", "unsigned-integer-overflow"]),
        ("division", &[Division], &["integer-divide-by-zero", "float-divide-by-zero"]),
        ("shift", &[Shift], &["shift-base", "shift-exponent"]),
        ("float-cast", &[FloatCast], &["float-cast-overflow"]),
        (
            "conversion",
            &[Conversion],
            &[
                "implicit-unsigned-integer-truncation",
                "implicit-signed-integer-truncation",
                "implicit-integer-sign-change",
            ],
        ),
        ("value", &[InvalidValue], &["bool", "enum"]),
        ("array-length", &[ArrayLength], &["vla-bound"]),
        ("index", &[Index], &["bounds", "array-bounds", "local-bounds"]),
        ("builtin", &[Builtin], &["invalid-builtin-use"]),
        ("unreachable", &[Unreachable], &[]),
        ("return", &[MissingReturn], &[]),
        (
            "nonnull",
            &[NullArgument, NullResult],
            &["nonnull-attribute", "returns-nonnull-attribute", "nullability-arg", "nullability-return"],
        ),
        ("pointer", &[BadPointer, AssumedAlignment], &["alignment", "null", "nullability-assign", "object-size"]),
        ("pointer-overflow", &[PointerOverflow], &[]),
        ("function", &[FunctionType], &[]),
        ("class", &[ClassType], &["vptr", "vptr_check"]),
        ("pointer-range", &[PointerRange], &[]),
        ("pointer-pair", &[PointerPair], &[]),
        ("type", &[AccessType], &[]),
    ]
};

impl Check {
    pub fn name(self) -> &'static str {
        NAMES.iter().find(|row| row.1.contains(&self)).map_or("", |row| row.0)
    }

    pub fn names() -> impl Iterator<Item = &'static str> + Clone {
        NAMES.iter().map(|row| row.0)
    }

    /// Our name for a check, given that or UBSan's.
    pub fn own_name(name: &str) -> Option<&'static str> {
        let is_it = |known: &&str| known.eq_ignore_ascii_case(name);
        NAMES.iter().find(|row| is_it(&row.0) || row.2.iter().any(is_it)).map(|row| row.0)
    }
}
