//! Makes instructions. Those whose operands are all constant fold to constants.

use crate::ffi::*;
use crate::{Block, Location, Module, Opcode, Type, Value};
use core::cell::Cell;

numbered!(Predicate {
    Equal = 32, NotEqual = 33, Above = 34, AboveOrEqual = 35, Below = 36, BelowOrEqual = 37, Greater = 38,
    GreaterOrEqual = 39, Less = 40, LessOrEqual = 41,
});

#[derive(Clone, Copy)]
enum Position {
    Before(Value),
    AtEnd(Block),
}

pub struct Builder {
    raw: Opaque,
    position: Cell<Option<Position>>,
    location: Cell<Option<Location>>,
}

impl Drop for Builder {
    fn drop(&mut self) {
        LLVMDisposeBuilder(self.raw);
    }
}

macro_rules! binary {
    ($($method:ident $opcode:ident),*) => {
        $(pub fn $method(&self, left: Value, right: Value) -> Value { self.binary(Opcode::$opcode, left, right) })*
    };
}

impl Builder {
    pub fn new(module: Module) -> Self {
        Self { raw: LLVMCreateBuilderInContext(module.context()), position: Cell::new(None), location: Cell::new(None) }
    }

    /// Builds before an instruction from now on, at its place in the source.
    pub fn before(&self, instruction: Value) {
        self.location.set(instruction.location());
        self.go_to(Position::Before(instruction));
    }

    pub fn at_end(&self, block: Block) {
        self.go_to(Position::AtEnd(block));
    }

    fn go_to(&self, position: Position) {
        self.position.set(Some(position));
        match position {
            Position::Before(instruction) => LLVMPositionBuilderBefore(self.raw, instruction),
            Position::AtEnd(block) => LLVMPositionBuilderAtEnd(self.raw, block),
        }
        self.locate(self.location.get());
    }

    pub fn locate(&self, location: Option<Location>) {
        self.location.set(location);
        LLVMSetCurrentDebugLocation2(self.raw, location);
    }

    /// Runs `build`, which may move the builder, and then puts it back.
    pub fn elsewhere<R>(&self, build: impl FnOnce() -> R) -> R {
        let (position, location) = (self.position.get(), self.location.get());
        let result = build();
        self.location.set(location);
        position.inspect(|&position| self.go_to(position));
        result
    }

    /// The builder is nowhere afterwards, as it may have been at this instruction.
    pub fn erase(&self, instruction: Value) {
        self.position.set(None);
        LLVMInstructionEraseFromParent(instruction);
    }

    /// Erases an instruction that has no use and no effect, and then in the same way its operands.
    pub fn erase_if_unused(&self, value: Value) {
        self.position.set(None);
        memtether_erase_if_unused(value);
    }

    /// Erases a block that nothing jumps to, and takes it out of its successors' phis.
    pub fn erase_unreachable(&self, block: Block) {
        self.position.set(None);
        memtether_delete_block(block);
    }

    pub fn binary(&self, opcode: Opcode, left: Value, right: Value) -> Value {
        LLVMBuildBinOp(self.raw, opcode as u32, left, right, UNNAMED)
    }

    binary!(add Add, sub Sub, mul Mul, and And, or Or, xor Xor, shl Shl, lshr LShr);

    pub fn cast(&self, opcode: Opcode, value: Value, ty: Type) -> Value {
        LLVMBuildCast(self.raw, opcode as u32, value, ty, UNNAMED)
    }

    /// Truncates or zero-extends.
    pub fn resize(&self, value: Value, ty: Type) -> Value {
        LLVMBuildIntCast2(self.raw, value, ty, 0, UNNAMED)
    }

    pub fn resize_signed(&self, value: Value, ty: Type) -> Value {
        LLVMBuildIntCast2(self.raw, value, ty, 1, UNNAMED)
    }

    pub fn compare(&self, left: Value, predicate: Predicate, right: Value) -> Value {
        LLVMBuildICmp(self.raw, predicate as u32, left, right, UNNAMED)
    }

    pub fn select(&self, condition: Value, yes: Value, no: Value) -> Value {
        LLVMBuildSelect(self.raw, condition, yes, no, UNNAMED)
    }

    /// Never folds, so it also turns a constant into an instruction.
    pub fn freeze(&self, value: Value) -> Value {
        LLVMBuildFreeze(self.raw, value, UNNAMED)
    }

    pub fn phi(&self, ty: Type) -> Value {
        LLVMBuildPhi(self.raw, ty, UNNAMED)
    }

    pub fn alloca(&self, ty: Type) -> Value {
        LLVMBuildAlloca(self.raw, ty, UNNAMED)
    }

    pub fn load(&self, ty: Type, pointer: Value) -> Value {
        LLVMBuildLoad2(self.raw, ty, pointer, UNNAMED)
    }

    pub fn store(&self, value: Value, pointer: Value) -> Value {
        LLVMBuildStore(self.raw, value, pointer)
    }

    /// The address of element `index` of an array of `ty`, which need not be in bounds.
    pub fn index(&self, ty: Type, pointer: Value, index: Value) -> Value {
        LLVMBuildGEP2(self.raw, ty, pointer, &index, 1, UNNAMED)
    }

    pub fn lane(&self, vector: Value, index: Value) -> Value {
        LLVMBuildExtractElement(self.raw, vector, index, UNNAMED)
    }

    pub fn field(&self, aggregate: Value, index: u32) -> Value {
        LLVMBuildExtractValue(self.raw, aggregate, index, UNNAMED)
    }

    pub fn with_lane(&self, vector: Value, element: Value, index: Value) -> Value {
        LLVMBuildInsertElement(self.raw, vector, element, index, UNNAMED)
    }

    /// Takes lanes from two vectors as another shuffle does.
    pub fn shuffle_like(&self, shuffle: Value, first: Value, second: Value) -> Value {
        let int = LLVMIntTypeInContext(shuffle.context(), 32);
        let lane = |index: u32| int.constant(LLVMGetMaskValue(shuffle, index).max(0).into());
        let lanes: Vec<_> = (0..shuffle.ty().length() as u32).map(lane).collect();
        LLVMBuildShuffleVector(self.raw, first, second, LLVMConstVector(lanes.as_ptr(), lanes.len() as u32), UNNAMED)
    }

    pub fn fill(&self, to: Value, byte: Value, size: Value, alignment: u64) -> Value {
        LLVMBuildMemSet(self.raw, to, byte, size, alignment as u32)
    }

    pub fn copy(&self, to: Value, from: Value, size: Value, alignment: u64) -> Value {
        LLVMBuildMemCpy(self.raw, to, alignment as u32, from, alignment as u32, size)
    }

    pub fn call(&self, function: Value, arguments: &[Value]) -> Value {
        self.call_as(function.value_type(), function, arguments)
    }

    pub fn call_as(&self, ty: Type, callee: Value, arguments: &[Value]) -> Value {
        LLVMBuildCall2(self.raw, ty, callee, arguments.as_ptr(), arguments.len() as u32, UNNAMED)
    }

    pub fn invoke(&self, function: Value, arguments: &[Value], then: Block, catch: Block) -> Value {
        let count = arguments.len() as u32;
        LLVMBuildInvoke2(self.raw, function.value_type(), function, arguments.as_ptr(), count, then, catch, UNNAMED)
    }

    pub fn jump(&self, to: Block) -> Value {
        LLVMBuildBr(self.raw, to)
    }

    pub fn branch(&self, condition: Value, yes: Block, no: Block) -> Value {
        LLVMBuildCondBr(self.raw, condition, yes, no)
    }

    pub fn return_void(&self) -> Value {
        LLVMBuildRetVoid(self.raw)
    }
}
