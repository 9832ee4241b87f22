//! Functions, their blocks, calls and attributes.

use crate::ffi::*;
use crate::{Opcode, Type, Value, ValueKind};
use core::ffi::CStr;
use core::iter::successors;

handle!(Block);

impl Block {
    pub fn function(self) -> Value {
        LLVMGetBasicBlockParent(self)
    }

    /// Each instruction's successor is found as it is given, so what the loop's body adds after it is skipped.
    pub fn instructions(self) -> impl Iterator<Item = Value> {
        successors(LLVMGetFirstInstruction(self), |instruction| instruction.next())
    }

    pub fn first(self) -> Value {
        LLVMGetFirstInstruction(self).expect("a block has a terminator")
    }

    /// `None` while the block is empty.
    pub fn last(self) -> Option<Value> {
        LLVMGetLastInstruction(self)
    }

    /// The first instruction that others may be put before.
    pub fn insertion_point(self) -> Value {
        let must_lead = |instruction: &Value| matches!(instruction.opcode(), Opcode::Phi | Opcode::LandingPad);
        self.instructions().find(|instruction| !must_lead(instruction)).expect("a block has a terminator")
    }

    /// How many edges lead here.
    pub fn predecessor_count(self) -> usize {
        Value(self.0).users().filter(|user| user.is_instruction()).count()
    }

    /// The terminator that leads here, if there is just one edge.
    pub fn only_way_in(self) -> Option<Value> {
        Value(self.0).users().next().filter(|user| user.is_instruction() && Value(self.0).users().count() == 1)
    }

    pub fn terminator(self) -> Value {
        LLVMGetBasicBlockTerminator(self).expect("a block has a terminator")
    }

    /// Does nothing unless it is its only predecessor's only successor.
    pub fn merge_into_predecessor(self) {
        memtether_merge_into_predecessor(self);
    }

    /// To the end of another function, which has no places in the source.
    pub fn move_to(self, function: Value) {
        self.instructions().for_each(|instruction| LLVMInstructionSetDebugLoc(instruction, None));
        LLVMRemoveBasicBlockFromParent(self);
        LLVMAppendExistingBasicBlock(function, self);
    }

    /// Puts a new block on the way to a successor.
    pub fn split_edge(self, successor: Self) {
        memtether_split_edge(self, successor);
    }
}

/// An attribute that LLVM has a number for.
#[derive(Clone, Copy)]
pub struct Attribute(u32);

impl Attribute {
    pub fn named(name: &str) -> Self {
        Self(LLVMGetEnumAttributeKindForName(name.as_ptr(), name.len()))
    }
}

/// What an attribute applies to.
#[derive(Clone, Copy)]
pub enum Place {
    Function,
    Result,
    Parameter(usize),
}

impl Place {
    fn index(self) -> u32 {
        match self {
            Self::Function => u32::MAX,
            Self::Result => 0,
            Self::Parameter(index) => index as u32 + 1,
        }
    }
}

/// Methods of functions and of calls.
impl Value {
    pub fn blocks(self) -> impl Iterator<Item = Block> {
        successors(LLVMGetFirstBasicBlock(self), |&block| LLVMGetNextBasicBlock(block))
    }

    pub fn blocks_from_last(self) -> impl Iterator<Item = Block> {
        successors(LLVMGetLastBasicBlock(self), |&block| LLVMGetPreviousBasicBlock(block))
    }

    pub fn entry(self) -> Block {
        LLVMGetFirstBasicBlock(self).expect("the function is defined")
    }

    pub fn instructions(self) -> impl Iterator<Item = Self> {
        self.blocks().flat_map(Block::instructions)
    }

    pub fn append_block(self) -> Block {
        LLVMAppendBasicBlockInContext(self.context(), self, UNNAMED)
    }

    pub fn parameter(self, index: usize) -> Self {
        LLVMGetParam(self, index as u32)
    }

    pub fn parameters(self) -> impl ExactSizeIterator<Item = Self> {
        (0..LLVMCountParams(self)).map(move |index| LLVMGetParam(self, index))
    }

    /// An internal copy of the function, of a type that has more parameters at the end.
    pub fn clone_as(self, ty: Type, suffix: &CStr) -> Self {
        memtether_clone(self, ty, suffix.as_ptr())
    }

    /// Nothing may use it.
    pub fn erase_function(self) {
        LLVMDeleteFunction(self);
    }

    /// Puts a constant just before the function's code.
    pub fn set_prefix(self, data: Self) {
        LLVMSetPrefixData(self, data);
    }

    pub fn convention(self) -> u32 {
        LLVMGetFunctionCallConv(self)
    }

    pub fn set_convention(self, convention: u32) {
        if self.is_instruction() {
            LLVMSetInstructionCallConv(self, convention);
        } else {
            LLVMSetFunctionCallConv(self, convention);
        }
    }

    pub fn is_call(self) -> bool {
        matches!(self.opcode(), Opcode::Call | Opcode::Invoke | Opcode::CallBranch)
    }

    pub fn called_value(self) -> Self {
        LLVMGetCalledValue(self)
    }

    /// The function that a value calls directly, if it is a call.
    pub fn callee(self) -> Option<Self> {
        self.is_call().then(|| self.called_value()).filter(|callee| callee.kind() == ValueKind::Function)
    }

    /// The name of the intrinsic that a value calls, without `llvm.`.
    pub fn intrinsic(self) -> Option<&'static [u8]> {
        self.callee().filter(|&callee| LLVMGetIntrinsicID(callee) != 0)?.name().strip_prefix(b"llvm.")
    }

    pub fn call_type(self) -> Type {
        LLVMGetCalledFunctionType(self)
    }

    pub fn arguments(self) -> impl ExactSizeIterator<Item = Self> {
        (0..LLVMGetNumArgOperands(self) as usize).map(move |index| self.operand(index))
    }

    pub fn is_must_tail(self) -> bool {
        self.opcode() == Opcode::Call && memtether_is_must_tail(self)
    }

    pub fn only_reads_memory(self) -> bool {
        memtether_only_reads(self)
    }

    /// Copies a call's attributes, convention and metadata.
    pub fn copy_details_from(self, call: Self) {
        memtether_copy_call_details(self, call);
    }

    /// A call also has its callee's attributes.
    fn attribute(self, place: Place, attribute: Attribute) -> Option<Opaque> {
        if self.is_instruction() {
            LLVMGetCallSiteEnumAttribute(self, place.index(), attribute.0)
                .or_else(|| self.callee()?.attribute(place, attribute))
        } else {
            LLVMGetEnumAttributeAtIndex(self, place.index(), attribute.0)
        }
    }

    pub fn has(self, place: Place, attribute: Attribute) -> bool {
        self.attribute(place, attribute).is_some()
    }

    pub fn number_of(self, place: Place, attribute: Attribute) -> Option<u64> {
        self.attribute(place, attribute).map(|found| LLVMGetEnumAttributeValue(found))
    }

    pub fn type_of(self, place: Place, attribute: Attribute) -> Option<Type> {
        self.attribute(place, attribute).map(|found| LLVMGetTypeAttributeValue(found))
    }

    pub fn add(self, place: Place, attribute: Attribute, number: u64) {
        self.attach(place, LLVMCreateEnumAttribute(self.context(), attribute.0, number));
    }

    pub fn add_type(self, place: Place, attribute: Attribute, ty: Type) {
        self.attach(place, LLVMCreateTypeAttribute(self.context(), attribute.0, ty));
    }

    pub fn remove(self, place: Place, attribute: Attribute) {
        if self.is_instruction() {
            LLVMRemoveCallSiteEnumAttribute(self, place.index(), attribute.0);
        } else {
            LLVMRemoveEnumAttributeAtIndex(self, place.index(), attribute.0);
        }
    }

    /// A function's attribute that has a name and text, such as `target-features`.
    pub fn setting(self, key: &str) -> Option<&'static [u8]> {
        let mut length = 0;
        let found = LLVMGetStringAttributeAtIndex(self, Place::Function.index(), key.as_ptr(), key.len() as u32)?;
        Some(bytes(LLVMGetStringAttributeValue(found, &mut length), length as usize))
    }

    pub fn set(self, key: &str, text: &str) {
        let setting =
            LLVMCreateStringAttribute(self.context(), key.as_ptr(), key.len() as _, text.as_ptr(), text.len() as _);
        self.attach(Place::Function, setting);
    }

    fn attach(self, place: Place, attribute: Opaque) {
        if self.is_instruction() {
            LLVMAddCallSiteAttribute(self, place.index(), attribute);
        } else {
            LLVMAddAttributeAtIndex(self, place.index(), attribute);
        }
    }

    pub(crate) fn context(self) -> Opaque {
        LLVMGetTypeContext(self.ty())
    }
}
