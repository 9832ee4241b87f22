//! The foreign functions. They are declared safe under the crate's invariant.

use crate::analysis::RawRecurrence;
use crate::debug::RawFacts;
use crate::{Analyses, Block, DebugNode, Location, Module, Type, Value};
use core::ffi::{c_char, c_void};
use core::ptr::NonNull;

/// Any other object of LLVM's.
pub type Opaque = NonNull<c_void>;
type Text = *const u8;
type Name = *const c_char;

#[rustfmt::skip]
unsafe extern "C" {
    // Modules.
    pub safe fn LLVMGetModuleContext(module: Module) -> Opaque;
    pub safe fn LLVMGetModuleDataLayout(module: Module) -> Opaque;
    pub safe fn LLVMGetTarget(module: Module) -> Name;
    pub safe fn LLVMGetFirstFunction(module: Module) -> Option<Value>;
    pub safe fn LLVMGetNextFunction(function: Value) -> Option<Value>;
    pub safe fn LLVMGetFirstGlobal(module: Module) -> Option<Value>;
    pub safe fn LLVMGetNextGlobal(global: Value) -> Option<Value>;
    pub safe fn LLVMGetNamedFunction(module: Module, name: Name) -> Option<Value>;
    pub safe fn LLVMGetNamedGlobal(module: Module, name: Name) -> Option<Value>;
    pub safe fn LLVMAddFunction(module: Module, name: Name, ty: Type) -> Value;
    pub safe fn LLVMAddGlobal(module: Module, ty: Type, name: Name) -> Value;
    pub safe fn LLVMAddAlias2(module: Module, ty: Type, space: u32, aliasee: Value, name: Name) -> Value;
    pub safe fn LLVMGetNamedMetadata(module: Module, name: Text, length: usize) -> Option<Opaque>;
    pub safe fn LLVMGetOrInsertNamedMetadata(module: Module, name: Text, length: usize) -> Opaque;
    pub safe fn LLVMGetModuleFlag(module: Module, name: Text, length: usize) -> Option<Opaque>;
    pub safe fn LLVMLookupIntrinsicID(name: Text, length: usize) -> u32;
    pub safe fn LLVMGetIntrinsicDeclaration(module: Module, id: u32, types: *const Type, count: usize) -> Value;

    // Types.
    pub safe fn LLVMGetTypeKind(ty: Type) -> u32;
    pub safe fn LLVMGetTypeContext(ty: Type) -> Opaque;
    pub safe fn LLVMIntTypeInContext(context: Opaque, bits: u32) -> Type;
    pub safe fn LLVMVoidTypeInContext(context: Opaque) -> Type;
    pub safe fn LLVMPointerTypeInContext(context: Opaque, space: u32) -> Type;
    pub safe fn LLVMArrayType2(element: Type, count: u64) -> Type;
    pub safe fn LLVMVectorType(element: Type, count: u32) -> Type;
    pub safe fn LLVMFunctionType(result: Type, parameters: *const Type, count: u32, variadic: i32) -> Type;
    pub safe fn LLVMGetIntTypeWidth(ty: Type) -> u32;
    pub safe fn LLVMGetPointerAddressSpace(ty: Type) -> u32;
    pub safe fn LLVMGetElementType(ty: Type) -> Type;
    pub safe fn LLVMGetArrayLength2(ty: Type) -> u64;
    pub safe fn LLVMGetVectorSize(ty: Type) -> u32;
    pub safe fn LLVMCountStructElementTypes(ty: Type) -> u32;
    pub safe fn LLVMStructGetTypeAtIndex(ty: Type, index: u32) -> Type;
    pub safe fn LLVMGetStructName(ty: Type) -> Name;
    pub safe fn LLVMIsLiteralStruct(ty: Type) -> i32;
    pub safe fn LLVMIsPackedStruct(ty: Type) -> i32;
    pub safe fn LLVMTypeIsSized(ty: Type) -> i32;
    pub safe fn LLVMIsFunctionVarArg(ty: Type) -> i32;
    pub safe fn LLVMGetReturnType(ty: Type) -> Type;
    pub safe fn LLVMCountParamTypes(ty: Type) -> u32;
    pub safe fn LLVMABISizeOfType(layout: Opaque, ty: Type) -> u64;
    pub safe fn LLVMStoreSizeOfType(layout: Opaque, ty: Type) -> u64;
    pub safe fn LLVMSizeOfTypeInBits(layout: Opaque, ty: Type) -> u64;
    pub safe fn LLVMABIAlignmentOfType(layout: Opaque, ty: Type) -> u32;
    pub safe fn LLVMOffsetOfElement(layout: Opaque, ty: Type, index: u32) -> u64;

    // Constants.
    pub safe fn LLVMConstInt(ty: Type, value: u64, sign_extend: i32) -> Value;
    pub safe fn LLVMConstIntOfArbitraryPrecision(ty: Type, count: u32, words: &[u64; 2]) -> Value;
    pub safe fn LLVMConstVector(lanes: *const Value, count: u32) -> Value;
    pub safe fn LLVMConstNull(ty: Type) -> Value;
    pub safe fn LLVMConstAllOnes(ty: Type) -> Value;
    pub safe fn LLVMConstIntToPtr(value: Value, ty: Type) -> Value;
    pub safe fn LLVMConstGEP2(ty: Type, pointer: Value, indices: *const Value, count: u32) -> Value;
    pub safe fn LLVMConstStringInContext2(context: Opaque, bytes: Text, length: usize, unterminated: i32) -> Value;
    pub safe fn LLVMConstStructInContext(context: Opaque, fields: *const Value, count: u32, packed: i32) -> Value;
    pub safe fn LLVMConstArray2(element: Type, values: *const Value, count: u64) -> Value;
    pub safe fn LLVMConstIntGetSExtValue(value: Value) -> i64;
    pub safe fn LLVMGetConstOpcode(value: Value) -> u32;
    pub safe fn LLVMIsConstant(value: Value) -> i32;
    pub safe fn LLVMGetAsString(value: Value, length: &mut usize) -> Text;
    pub safe fn LLVMIsNull(value: Value) -> i32;
    pub safe fn LLVMGetInlineAsm(ty: Type, text: Text, length: usize, constraints: Text, constraints_length: usize,
        has_effects: i32, aligns_stack: i32, dialect: u32, can_throw: i32) -> Value;

    // Values.
    pub safe fn LLVMTypeOf(value: Value) -> Type;
    pub safe fn LLVMGetValueKind(value: Value) -> u32;
    pub safe fn LLVMGetValueName2(value: Value, length: &mut usize) -> Text;
    pub safe fn LLVMGetNumOperands(value: Value) -> i32;
    pub safe fn LLVMGetOperand(value: Value, index: u32) -> Value;
    pub safe fn LLVMSetOperand(value: Value, index: u32, operand: Value);
    pub safe fn LLVMGetFirstUse(value: Value) -> Option<Opaque>;
    pub safe fn LLVMGetNextUse(used: Opaque) -> Option<Opaque>;
    pub safe fn LLVMGetUser(used: Opaque) -> Value;
    pub safe fn LLVMReplaceAllUsesWith(old: Value, new: Value);
    pub safe fn LLVMGetAlignment(value: Value) -> u32;
    pub safe fn LLVMSetAlignment(value: Value, alignment: u32);

    // Globals.
    pub safe fn LLVMGlobalGetValueType(global: Value) -> Type;
    pub safe fn LLVMIsDeclaration(global: Value) -> i32;
    pub safe fn LLVMGetLinkage(global: Value) -> u32;
    pub safe fn LLVMSetLinkage(global: Value, linkage: u32);
    pub safe fn LLVMSetVisibility(global: Value, visibility: u32);
    pub safe fn LLVMSetUnnamedAddress(global: Value, kind: u32);
    pub safe fn LLVMGetSection(global: Value) -> Name;
    pub safe fn LLVMGetComdat(global: Value) -> Option<Opaque>;
    pub safe fn LLVMGetInitializer(global: Value) -> Option<Value>;
    pub safe fn LLVMSetInitializer(global: Value, initializer: Value);
    pub safe fn LLVMIsThreadLocal(global: Value) -> i32;
    pub safe fn LLVMIsGlobalConstant(global: Value) -> i32;
    pub safe fn LLVMSetGlobalConstant(global: Value, constant: i32);
    pub safe fn LLVMDeleteGlobal(global: Value);

    // Functions and attributes.
    pub safe fn LLVMDeleteFunction(function: Value);
    pub safe fn LLVMRemoveBasicBlockFromParent(block: Block);
    pub safe fn LLVMAppendExistingBasicBlock(function: Value, block: Block);
    pub safe fn LLVMCreateTypeAttribute(context: Opaque, kind: u32, ty: Type) -> Opaque;
    pub safe fn LLVMInstructionSetDebugLoc(instruction: Value, location: Option<Location>);
    pub safe fn LLVMSetPrefixData(function: Value, data: Value);
    pub safe fn LLVMCountParams(function: Value) -> u32;
    pub safe fn LLVMGetParam(function: Value, index: u32) -> Value;
    pub safe fn LLVMGetIntrinsicID(function: Value) -> u32;
    pub safe fn LLVMSetFunctionCallConv(function: Value, convention: u32);
    pub safe fn LLVMGetFunctionCallConv(function: Value) -> u32;
    pub safe fn LLVMSetInstructionCallConv(call: Value, convention: u32);
    pub safe fn LLVMGetEnumAttributeKindForName(name: Text, length: usize) -> u32;
    pub safe fn LLVMCreateEnumAttribute(context: Opaque, kind: u32, value: u64) -> Opaque;
    pub safe fn LLVMCreateStringAttribute(context: Opaque, key: Text, key_length: u32, value: Text, length: u32) -> Opaque;
    pub safe fn LLVMGetEnumAttributeValue(attribute: Opaque) -> u64;
    pub safe fn LLVMGetTypeAttributeValue(attribute: Opaque) -> Type;
    pub safe fn LLVMGetStringAttributeValue(attribute: Opaque, length: &mut u32) -> Text;
    pub safe fn LLVMAddAttributeAtIndex(function: Value, index: u32, attribute: Opaque);
    pub safe fn LLVMGetEnumAttributeAtIndex(function: Value, index: u32, kind: u32) -> Option<Opaque>;
    pub safe fn LLVMGetStringAttributeAtIndex(function: Value, index: u32, key: Text, length: u32) -> Option<Opaque>;
    pub safe fn LLVMRemoveEnumAttributeAtIndex(function: Value, index: u32, kind: u32);
    pub safe fn LLVMAddCallSiteAttribute(call: Value, index: u32, attribute: Opaque);
    pub safe fn LLVMGetCallSiteEnumAttribute(call: Value, index: u32, kind: u32) -> Option<Opaque>;
    pub safe fn LLVMRemoveCallSiteEnumAttribute(call: Value, index: u32, kind: u32);

    // Blocks and instructions.
    pub safe fn LLVMGetFirstBasicBlock(function: Value) -> Option<Block>;
    pub safe fn LLVMGetLastBasicBlock(function: Value) -> Option<Block>;
    pub safe fn LLVMGetPreviousBasicBlock(block: Block) -> Option<Block>;
    pub safe fn LLVMGetNextBasicBlock(block: Block) -> Option<Block>;
    pub safe fn LLVMAppendBasicBlockInContext(context: Opaque, function: Value, name: Name) -> Block;
    pub safe fn LLVMGetBasicBlockParent(block: Block) -> Value;
    pub safe fn LLVMGetFirstInstruction(block: Block) -> Option<Value>;
    pub safe fn LLVMGetBasicBlockTerminator(block: Block) -> Option<Value>;
    pub safe fn LLVMGetLastInstruction(block: Block) -> Option<Value>;
    pub safe fn LLVMGetMaskValue(shuffle: Value, index: u32) -> i32;
    pub safe fn LLVMGetNumIndices(instruction: Value) -> u32;
    pub safe fn LLVMGetIndices(instruction: Value) -> &'static u32;
    pub safe fn LLVMGetNextInstruction(instruction: Value) -> Option<Value>;
    pub safe fn LLVMGetPreviousInstruction(instruction: Value) -> Option<Value>;
    pub safe fn LLVMGetInstructionParent(instruction: Value) -> Block;
    pub safe fn LLVMGetInstructionOpcode(instruction: Value) -> u32;
    pub safe fn LLVMInstructionEraseFromParent(instruction: Value);
    pub safe fn LLVMGetNumSuccessors(terminator: Value) -> u32;
    pub safe fn LLVMGetSuccessor(terminator: Value, index: u32) -> Block;
    pub safe fn LLVMGetIncomingBlock(phi: Value, index: u32) -> Block;
    pub safe fn LLVMAddIncoming(phi: Value, value: &Value, block: &Block, count: u32);
    pub safe fn LLVMGetNumArgOperands(call: Value) -> u32;
    pub safe fn LLVMGetCalledValue(call: Value) -> Value;
    pub safe fn LLVMGetCalledFunctionType(call: Value) -> Type;
    pub safe fn LLVMGetAllocatedType(alloca: Value) -> Type;
    pub safe fn LLVMGetGEPSourceElementType(gep: Value) -> Type;
    pub safe fn LLVMGetVolatile(access: Value) -> i32;
    pub safe fn LLVMSetVolatile(access: Value, volatile: i32);
    pub safe fn LLVMGetOrdering(access: Value) -> u32;
    pub safe fn LLVMGetCmpXchgSuccessOrdering(exchange: Value) -> u32;
    pub safe fn LLVMGetCmpXchgFailureOrdering(exchange: Value) -> u32;
    pub safe fn LLVMIsAtomicSingleThread(access: Value) -> i32;
    pub safe fn LLVMGetInlineAsmAsmString(assembly: Value, length: &mut usize) -> Text;
    pub safe fn LLVMGetIsDisjoint(or: Value) -> i32;
    pub safe fn LLVMGetICmpPredicate(compare: Value) -> u32;

    // Metadata.
    pub safe fn LLVMGetMDKindIDInContext(context: Opaque, name: Text, length: u32) -> u32;
    pub safe fn LLVMGetMetadata(instruction: Value, kind: u32) -> Option<Value>;
    pub safe fn LLVMSetMetadata(instruction: Value, kind: u32, node: Option<Value>);
    pub safe fn LLVMMDStringInContext2(context: Opaque, text: Text, length: usize) -> Opaque;
    pub safe fn LLVMMDNodeInContext2(context: Opaque, operands: *const Opaque, count: usize) -> Opaque;
    pub safe fn LLVMMetadataAsValue(context: Opaque, metadata: Opaque) -> Value;
    pub safe fn LLVMValueAsMetadata(value: Value) -> Opaque;
    pub safe fn LLVMInstructionGetDebugLoc(instruction: Value) -> Option<Location>;
    pub safe fn LLVMDILocationGetLine(location: Location) -> u32;

    // Building.
    pub safe fn LLVMCreateBuilderInContext(context: Opaque) -> Opaque;
    pub safe fn LLVMDisposeBuilder(builder: Opaque);
    pub safe fn LLVMPositionBuilderBefore(builder: Opaque, instruction: Value);
    pub safe fn LLVMPositionBuilderAtEnd(builder: Opaque, block: Block);
    pub safe fn LLVMSetCurrentDebugLocation2(builder: Opaque, location: Option<Location>);
    pub safe fn LLVMBuildBinOp(builder: Opaque, opcode: u32, left: Value, right: Value, name: Name) -> Value;
    pub safe fn LLVMBuildCast(builder: Opaque, opcode: u32, value: Value, ty: Type, name: Name) -> Value;
    pub safe fn LLVMBuildIntCast2(builder: Opaque, value: Value, ty: Type, signed: i32, name: Name) -> Value;
    pub safe fn LLVMBuildICmp(builder: Opaque, predicate: u32, left: Value, right: Value, name: Name) -> Value;
    pub safe fn LLVMBuildSelect(builder: Opaque, condition: Value, yes: Value, no: Value, name: Name) -> Value;
    pub safe fn LLVMBuildFreeze(builder: Opaque, value: Value, name: Name) -> Value;
    pub safe fn LLVMBuildPhi(builder: Opaque, ty: Type, name: Name) -> Value;
    pub safe fn LLVMBuildAlloca(builder: Opaque, ty: Type, name: Name) -> Value;
    pub safe fn LLVMBuildLoad2(builder: Opaque, ty: Type, pointer: Value, name: Name) -> Value;
    pub safe fn LLVMBuildStore(builder: Opaque, value: Value, pointer: Value) -> Value;
    pub safe fn LLVMBuildGEP2(builder: Opaque, ty: Type, pointer: Value, indices: *const Value, count: u32, name: Name) -> Value;
    pub safe fn LLVMBuildInsertElement(builder: Opaque, vector: Value, element: Value, index: Value, name: Name) -> Value;
    pub safe fn LLVMBuildShuffleVector(builder: Opaque, first: Value, second: Value, mask: Value, name: Name) -> Value;
    pub safe fn LLVMBuildMemSet(builder: Opaque, to: Value, byte: Value, size: Value, alignment: u32) -> Value;
    pub safe fn LLVMBuildExtractElement(builder: Opaque, vector: Value, index: Value, name: Name) -> Value;
    pub safe fn LLVMBuildExtractValue(builder: Opaque, aggregate: Value, index: u32, name: Name) -> Value;
    pub safe fn LLVMBuildMemCpy(builder: Opaque, to: Value, to_align: u32, from: Value, from_align: u32, size: Value) -> Value;
    pub safe fn LLVMBuildCall2(builder: Opaque, ty: Type, callee: Value, arguments: *const Value, count: u32, name: Name) -> Value;
    pub safe fn LLVMBuildInvoke2(builder: Opaque, ty: Type, callee: Value, arguments: *const Value, count: u32,
        then: Block, catch: Block, name: Name) -> Value;
    pub safe fn LLVMBuildBr(builder: Opaque, to: Block) -> Value;
    pub safe fn LLVMBuildCondBr(builder: Opaque, condition: Value, yes: Block, no: Block) -> Value;
    pub safe fn LLVMBuildRetVoid(builder: Opaque) -> Value;

    // The bridge.
    pub safe fn memtether_split_before(instruction: Value) -> Block;
    pub safe fn memtether_split_edge(from: Block, to: Block);
    pub safe fn memtether_forget(analyses: Analyses, function: Value);
    pub safe fn memtether_move_before(moved: Value, at: Value);
    pub safe fn memtether_delete_block(block: Block);
    pub safe fn memtether_merge_into_predecessor(block: Block);
    pub safe fn memtether_erase_if_unused(value: Value);
    pub safe fn memtether_case_for(switch: Value, number: Value) -> Block;
    pub safe fn memtether_is_must_tail(call: Value) -> bool;
    pub safe fn memtether_only_reads(call: Value) -> bool;
    pub safe fn memtether_has_exact_definition(global: Value) -> bool;
    pub safe fn memtether_is_interposable(global: Value) -> bool;
    pub safe fn memtether_refuses_sanitizers(global: Value) -> bool;
    pub safe fn memtether_clone(function: Value, ty: Type, suffix: Name) -> Value;
    pub safe fn memtether_copy_call_details(to: Value, from: Value);
    pub safe fn memtether_take_place_of(holder: Value, alias: Value, original: Value, offset: u32);
    pub safe fn memtether_run_at_load(function: Value, priority: i32);
    pub safe fn memtether_run_at_unload(function: Value, priority: i32);
    pub safe fn memtether_dominator(analyses: Analyses, block: Block) -> Option<Block>;
    pub safe fn memtether_loop_header(analyses: Analyses, block: Block, of_outer_loop: bool) -> Option<Block>;
    pub safe fn memtether_recurrence(analyses: Analyses, value: Value, before_loop: Value, header: Block,
        found: &mut RawRecurrence) -> bool;
    pub safe fn memtether_debug_variable(storage: Value) -> Option<DebugNode>;
    pub safe fn memtether_debug_through(storage: Value, cell: Value);
    pub safe fn memtether_debug_types(module: Module, found: *mut c_void, visit: extern "C" fn(*mut c_void, DebugNode));
    pub safe fn memtether_debug_element(ty: DebugNode, index: u32) -> Option<DebugNode>;
    pub safe fn memtether_debug_facts(node: DebugNode, facts: &mut RawFacts);
}

pub const UNNAMED: Name = c"".as_ptr();

/// Text that LLVM owns.
pub fn bytes(start: Text, length: usize) -> &'static [u8] {
    // SAFETY: LLVM gave both, and under the crate's invariant the text outlives its use.
    if start.is_null() { &[] } else { unsafe { core::slice::from_raw_parts(start, length) } }
}

pub fn terminated(start: Name) -> &'static [u8] {
    // SAFETY: as for `bytes`.
    if start.is_null() { &[] } else { unsafe { core::ffi::CStr::from_ptr(start) }.to_bytes() }
}

/// Defines a handle: a pointer to one of LLVM's objects, which is compared by address.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name(pub(crate) $crate::ffi::Opaque);
    };
}
pub(crate) use handle;

/// Defines an enum whose variants have LLVM's numbers, and `Other` for the numbers that we have no use for.
macro_rules! numbered {
    ($name:ident { $($variant:ident = $number:literal),* $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name { $($variant = $number,)* Other = 255 }

        impl $name {
            pub(crate) fn from_number(number: u32) -> Self {
                match number { $($number => Self::$variant,)* _ => Self::Other }
            }
        }
    };
}
pub(crate) use numbered;
