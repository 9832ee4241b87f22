//! Types, and the constants of a type.

use crate::Value;
use crate::ffi::*;

handle!(Type);

numbered!(TypeKind {
    Void = 0, Half = 1, Float = 2, Double = 3, LongDouble = 4, Quad = 5, Integer = 8, Struct = 10, Array = 11,
    Pointer = 12, Vector = 13, BrainFloat = 18,
});

impl Type {
    pub fn kind(self) -> TypeKind {
        TypeKind::from_number(LLVMGetTypeKind(self))
    }

    /// A pointer to ordinary memory, and not into a segment.
    pub fn is_pointer(self) -> bool {
        self.kind() == TypeKind::Pointer && LLVMGetPointerAddressSpace(self) == 0
    }

    pub fn is_sized(self) -> bool {
        LLVMTypeIsSized(self) != 0
    }

    pub fn integer_bits(self) -> Option<u32> {
        (self.kind() == TypeKind::Integer).then(|| LLVMGetIntTypeWidth(self))
    }

    /// Of an array or a vector.
    pub fn element(self) -> Self {
        LLVMGetElementType(self)
    }

    /// What is left when every level of array has been taken off.
    pub fn innermost_element(self) -> Self {
        if self.kind() == TypeKind::Array { self.element().innermost_element() } else { self }
    }

    /// How many elements, lanes or fields it has.
    pub fn length(self) -> u64 {
        match self.kind() {
            TypeKind::Array => LLVMGetArrayLength2(self),
            TypeKind::Vector => LLVMGetVectorSize(self).into(),
            TypeKind::Struct => LLVMCountStructElementTypes(self).into(),
            _ => 0,
        }
    }

    pub fn field(self, index: u64) -> Self {
        LLVMStructGetTypeAtIndex(self, index as u32)
    }

    /// Of a struct that has one, such as `struct.node`.
    pub fn name(self) -> Option<&'static [u8]> {
        (self.kind() == TypeKind::Struct && LLVMIsLiteralStruct(self) == 0).then(|| terminated(LLVMGetStructName(self)))
    }

    pub fn is_packed(self) -> bool {
        LLVMIsPackedStruct(self) != 0
    }

    pub fn array(self, length: u64) -> Self {
        LLVMArrayType2(self, length)
    }

    pub fn vector(self, lanes: u64) -> Self {
        LLVMVectorType(self, lanes as u32)
    }

    /// The type of a function that returns this one.
    pub fn function(self, parameters: &[Self]) -> Self {
        LLVMFunctionType(self, parameters.as_ptr(), parameters.len() as u32, 0)
    }

    pub fn result(self) -> Self {
        LLVMGetReturnType(self)
    }

    pub fn parameter_count(self) -> usize {
        LLVMCountParamTypes(self) as usize
    }

    pub fn is_variadic(self) -> bool {
        LLVMIsFunctionVarArg(self) != 0
    }

    /// Of an integer type. The value is cut or sign-extended to fit.
    pub fn constant(self, value: i64) -> Value {
        let unused = 64u32.saturating_sub(LLVMGetIntTypeWidth(self));
        LLVMConstInt(self, (value << unused >> unused) as u64, 1)
    }

    /// Of an integer type. The value is cut to fit.
    pub fn wide_constant(self, value: u128) -> Value {
        LLVMConstIntOfArbitraryPrecision(self, 2, &[value as u64, (value >> 64) as u64])
    }

    pub fn zero(self) -> Value {
        LLVMConstNull(self)
    }

    pub fn all_ones(self) -> Value {
        LLVMConstAllOnes(self)
    }

    /// A constant array of elements of this type.
    pub fn array_of(self, elements: &[Value]) -> Value {
        LLVMConstArray2(self, elements.as_ptr(), elements.len() as u64)
    }

    /// Of a function type: a piece of assembly that can be called.
    pub fn assembly(self, text: &str, constraints: &str, has_effects: bool) -> Value {
        LLVMGetInlineAsm(
            self,
            text.as_ptr(),
            text.len(),
            constraints.as_ptr(),
            constraints.len(),
            has_effects.into(),
            0,
            0,
            0,
        )
    }
}
