//! Values of every kind, and what instructions have in common.

use crate::ffi::*;
use crate::{Block, Predicate, Type};
use core::iter::successors;

handle!(Value);
handle!(
    /// A place in the source, with the calls that it was inlined through.
    Location
);

#[derive(Clone, Copy)]
pub struct MetadataKind(pub(crate) u32);

numbered!(ValueKind {
    Argument = 0, Function = 5, Alias = 6, IndirectFunction = 7, Global = 8, BlockAddress = 9, Expression = 10, Array = 11,
    Struct = 12, Vector = 13, Undefined = 14, Integer = 18, Null = 20, Assembly = 23, Instruction = 24, Poison = 25,
});

numbered!(Opcode {
    Return = 1, Branch = 2, Switch = 3, IndirectBranch = 4, Invoke = 5, Unreachable = 7, Add = 8, Sub = 10, Mul = 12,
    UDiv = 14, SDiv = 15, URem = 17, SRem = 18, Shl = 20, LShr = 21, AShr = 22, And = 23, Or = 24, Xor = 25, Alloca = 26,
    Load = 27, Store = 28, Gep = 29, Trunc = 30, ZExt = 31, SExt = 32, PtrToInt = 39, IntToPtr = 40, BitCast = 41, ICmp = 42,
    FCmp = 43, Phi = 44, Call = 45, Select = 46, VaArg = 49, ExtractElement = 50, InsertElement = 51, Shuffle = 52, ExtractValue = 53,
    InsertValue = 54, Fence = 55, CompareExchange = 56, AtomicUpdate = 57, Resume = 58, LandingPad = 59, CallBranch = 67,
    Freeze = 68,
});

numbered!(Ordering { Acquire = 4, Release = 5, AcquireRelease = 6, Sequential = 7 });

impl Value {
    pub fn kind(self) -> ValueKind {
        ValueKind::from_number(LLVMGetValueKind(self))
    }

    pub fn ty(self) -> Type {
        LLVMTypeOf(self)
    }

    pub fn name(self) -> &'static [u8] {
        let mut length = 0;
        bytes(LLVMGetValueName2(self, &mut length), length)
    }

    /// Of an instruction or a constant expression. `Other` for any other value.
    pub fn opcode(self) -> Opcode {
        match self.kind() {
            ValueKind::Instruction => Opcode::from_number(LLVMGetInstructionOpcode(self)),
            ValueKind::Expression => Opcode::from_number(LLVMGetConstOpcode(self)),
            _ => Opcode::Other,
        }
    }

    pub fn is_instruction(self) -> bool {
        self.kind() == ValueKind::Instruction
    }

    pub fn is_constant(self) -> bool {
        LLVMIsConstant(self) != 0
    }

    /// A variable, a function or an alias.
    pub fn is_global(self) -> bool {
        matches!(self.kind(), ValueKind::Function | ValueKind::Global | ValueKind::Alias)
    }

    pub fn is_zero(self) -> bool {
        LLVMIsNull(self) != 0
    }

    /// Sign-extended, if it is a constant integer of up to 64 bits.
    pub fn integer(self) -> Option<i64> {
        (self.kind() == ValueKind::Integer && self.ty().integer_bits()? <= 64).then(|| LLVMConstIntGetSExtValue(self))
    }

    pub fn operand(self, index: usize) -> Self {
        LLVMGetOperand(self, index as u32)
    }

    pub fn operand_count(self) -> usize {
        LLVMGetNumOperands(self) as usize
    }

    pub fn operands(self) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator {
        (0..self.operand_count()).map(move |index| self.operand(index))
    }

    pub fn set_operand(self, index: usize, operand: Self) {
        LLVMSetOperand(self, index as u32, operand);
    }

    /// Once for each use. Not for constants other than globals and expressions.
    pub fn users(self) -> impl Iterator<Item = Self> {
        successors(LLVMGetFirstUse(self), |&used| LLVMGetNextUse(used)).map(|used| LLVMGetUser(used))
    }

    pub fn replace_with(self, new: Self) {
        LLVMReplaceAllUsesWith(self, new);
    }

    /// Of an access, an `alloca` or a global.
    pub fn alignment(self) -> u64 {
        LLVMGetAlignment(self).into()
    }

    pub fn aligned(self, alignment: u64) -> Self {
        LLVMSetAlignment(self, alignment as u32);
        self
    }

    pub fn block(self) -> Block {
        LLVMGetInstructionParent(self)
    }

    pub fn next(self) -> Option<Self> {
        LLVMGetNextInstruction(self)
    }

    pub fn previous(self) -> Option<Self> {
        LLVMGetPreviousInstruction(self)
    }

    pub fn move_before(self, other: Self) {
        memtether_move_before(self, other);
    }

    /// Ends the block before this instruction, with a jump to the new block that it now begins.
    pub fn split_block(self) -> Block {
        memtether_split_before(self)
    }

    /// Of a terminator.
    pub fn successors(self) -> impl DoubleEndedIterator<Item = Block> + ExactSizeIterator {
        (0..LLVMGetNumSuccessors(self)).map(move |index| LLVMGetSuccessor(self, index))
    }

    /// Where a `switch` goes with this number.
    pub fn case_for(self, number: i64) -> Block {
        memtether_case_for(self, self.operand(0).ty().constant(number))
    }

    /// Of a constant array of bytes.
    pub fn text(self) -> &'static [u8] {
        let mut length = 0;
        bytes(LLVMGetAsString(self, &mut length), length)
    }

    /// Of a phi.
    pub fn incoming(self) -> impl Iterator<Item = (Self, Block)> {
        self.operands().zip(0..).map(move |(value, index)| (value, LLVMGetIncomingBlock(self, index)))
    }

    pub fn add_incoming(self, value: Self, from: Block) {
        LLVMAddIncoming(self, &value, &from, 1);
    }

    pub fn allocated_type(self) -> Type {
        LLVMGetAllocatedType(self)
    }

    /// The type that a `getelementptr`'s first index steps over.
    pub fn source_type(self) -> Type {
        LLVMGetGEPSourceElementType(self)
    }

    /// Of a load or a store.
    pub fn is_volatile_or_atomic(self) -> bool {
        LLVMGetVolatile(self) != 0 || self.is_atomic()
    }

    pub fn is_atomic(self) -> bool {
        LLVMGetOrdering(self) != 0
    }

    /// Of a fence, or an access other than a compare-and-exchange.
    pub fn ordering(self) -> Ordering {
        Ordering::from_number(LLVMGetOrdering(self))
    }

    /// Of a compare-and-exchange, when it succeeds and when it fails.
    pub fn exchange_orderings(self) -> [Ordering; 2] {
        [LLVMGetCmpXchgSuccessOrdering(self), LLVMGetCmpXchgFailureOrdering(self)].map(Ordering::from_number)
    }

    /// Of a fence.
    pub fn is_for_signals_only(self) -> bool {
        LLVMIsAtomicSingleThread(self) != 0
    }

    pub fn assembly_text(self) -> Option<&'static [u8]> {
        let mut length = 0;
        (self.kind() == ValueKind::Assembly).then(|| bytes(LLVMGetInlineAsmAsmString(self, &mut length), length))
    }

    pub fn volatile(self) -> Self {
        LLVMSetVolatile(self, 1);
        self
    }

    /// Whether an `or` is known to be an addition.
    pub fn is_disjoint(self) -> bool {
        self.is_instruction() && LLVMGetIsDisjoint(self) != 0
    }

    pub fn predicate(self) -> Predicate {
        Predicate::from_number(LLVMGetICmpPredicate(self))
    }

    /// Of an `extractvalue` or `insertvalue` that goes only one level down.
    pub fn only_index(self) -> Option<u64> {
        (LLVMGetNumIndices(self) == 1).then(|| (*LLVMGetIndices(self)).into())
    }

    pub fn metadata(self, kind: MetadataKind) -> Option<Self> {
        LLVMGetMetadata(self, kind.0)
    }

    pub fn set_metadata(self, kind: MetadataKind, node: Option<Self>) {
        LLVMSetMetadata(self, kind.0, node);
    }

    pub fn location(self) -> Option<Location> {
        LLVMInstructionGetDebugLoc(self)
    }
}

impl Location {
    /// Zero where the optimiser has merged several lines.
    pub fn line(self) -> u32 {
        LLVMDILocationGetLine(self)
    }
}
