//! A module: its globals, its data layout, and new types and constants.

use crate::ffi::*;
use crate::{MetadataKind, Type, Value};
use core::ffi::CStr;
use core::iter::successors;

handle!(Module);

numbered!(Linkage {
    External = 0, AvailableExternally = 1, LinkOnceOdr = 3, WeakAny = 5, WeakOdr = 6, Internal = 8, Private = 9,
    ExternalWeak = 12,
});

impl Module {
    pub(crate) fn context(self) -> Opaque {
        LLVMGetModuleContext(self)
    }

    pub fn target(self) -> &'static [u8] {
        terminated(LLVMGetTarget(self))
    }

    pub fn functions(self) -> impl Iterator<Item = Value> {
        successors(LLVMGetFirstFunction(self), |&function| LLVMGetNextFunction(function))
    }

    pub fn globals(self) -> impl Iterator<Item = Value> {
        successors(LLVMGetFirstGlobal(self), |&global| LLVMGetNextGlobal(global))
    }

    pub fn function(self, name: &CStr) -> Option<Value> {
        LLVMGetNamedFunction(self, name.as_ptr())
    }

    pub fn global(self, name: &CStr) -> Option<Value> {
        LLVMGetNamedGlobal(self, name.as_ptr())
    }

    pub fn add_function(self, name: &CStr, ty: Type) -> Value {
        LLVMAddFunction(self, name.as_ptr(), ty)
    }

    /// A declaration, until it is given an initializer.
    pub fn add_global(self, name: &CStr, ty: Type) -> Value {
        LLVMAddGlobal(self, ty, name.as_ptr())
    }

    pub fn add_alias(self, name: &CStr, ty: Type, address: Value) -> Value {
        LLVMAddAlias2(self, ty, 0, address, name.as_ptr())
    }

    /// A private constant, which may share its address with an equal one.
    pub fn add_constant(self, name: &CStr, contents: Value) -> Value {
        const GLOBAL_UNNAMED_ADDRESS: u32 = 2;
        let global = self.add_global(name, contents.ty());
        global.set_initializer(contents);
        global.set_linkage(Linkage::Private);
        LLVMSetGlobalConstant(global, 1);
        LLVMSetUnnamedAddress(global, GLOBAL_UNNAMED_ADDRESS);
        global.aligned(self.alignment_of(contents.ty()))
    }

    /// Replaces a global with an alias of the same name, `offset` bytes into a new private global with these contents.
    /// Returns the alias, and the same address by a way that no other module can intercept.
    pub fn embed(self, original: Value, contents: Value, offset: u64, alignment: u64) -> (Value, Value) {
        const NAMED_ADDRESS: u32 = 0;
        let holder = self.add_global(c"memtether.padded", contents.ty());
        holder.set_initializer(contents);
        LLVMSetGlobalConstant(holder, LLVMIsGlobalConstant(original));
        let inside = LLVMConstGEP2(self.integer(8), holder, &self.integer(64).constant(offset as i64), 1);
        let alias = LLVMAddAlias2(self, original.value_type(), 0, inside, UNNAMED);
        memtether_take_place_of(holder, alias, original, offset as u32);
        LLVMSetUnnamedAddress(holder.aligned(alignment), NAMED_ADDRESS);
        original.replace_with(alias);
        LLVMDeleteGlobal(original);
        (alias, inside)
    }

    /// Leaves a mark in the module, and says whether it is new.
    pub fn mark(self, name: &str) -> bool {
        let is_new = LLVMGetNamedMetadata(self, name.as_ptr(), name.len()).is_none();
        LLVMGetOrInsertNamedMetadata(self, name.as_ptr(), name.len());
        is_new
    }

    pub fn is_marked(self, name: &str) -> bool {
        LLVMGetNamedMetadata(self, name.as_ptr(), name.len()).is_some()
    }

    pub fn has_flag(self, name: &str) -> bool {
        LLVMGetModuleFlag(self, name.as_ptr(), name.len()).is_some()
    }

    pub fn intrinsic(self, name: &str, overloads: &[Type]) -> Value {
        LLVMGetIntrinsicDeclaration(
            self,
            LLVMLookupIntrinsicID(name.as_ptr(), name.len()),
            overloads.as_ptr(),
            overloads.len(),
        )
    }

    pub fn void(self) -> Type {
        LLVMVoidTypeInContext(self.context())
    }

    pub fn integer(self, bits: u64) -> Type {
        LLVMIntTypeInContext(self.context(), bits as u32)
    }

    pub fn pointer(self, address_space: u32) -> Type {
        LLVMPointerTypeInContext(self.context(), address_space)
    }

    /// A constant pointer to a fixed address.
    pub fn address(self, address: usize) -> Value {
        LLVMConstIntToPtr(self.integer(64).constant(address as i64), self.pointer(0))
    }

    pub fn bytes(self, bytes: &[u8]) -> Value {
        LLVMConstStringInContext2(self.context(), bytes.as_ptr(), bytes.len(), 1)
    }

    /// A constant struct with no padding.
    pub fn packed(self, fields: &[Value]) -> Value {
        LLVMConstStructInContext(self.context(), fields.as_ptr(), fields.len() as u32, 1)
    }

    /// How far apart values of the type are in an array.
    pub fn size_of(self, ty: Type) -> u64 {
        LLVMABISizeOfType(LLVMGetModuleDataLayout(self), ty)
    }

    /// How many bytes a load or store of the type touches.
    pub fn stored_size_of(self, ty: Type) -> u64 {
        LLVMStoreSizeOfType(LLVMGetModuleDataLayout(self), ty)
    }

    pub fn bits_of(self, ty: Type) -> u64 {
        LLVMSizeOfTypeInBits(LLVMGetModuleDataLayout(self), ty)
    }

    pub fn alignment_of(self, ty: Type) -> u64 {
        LLVMABIAlignmentOfType(LLVMGetModuleDataLayout(self), ty).into()
    }

    pub fn offset_of(self, ty: Type, field: u64) -> u64 {
        LLVMOffsetOfElement(LLVMGetModuleDataLayout(self), ty, field as u32)
    }

    pub fn metadata_kind(self, name: &str) -> MetadataKind {
        MetadataKind(LLVMGetMDKindIDInContext(self.context(), name.as_ptr(), name.len() as u32))
    }

    /// A metadata node of a word, unless that is empty, and some constants.
    pub fn node(self, word: &str, constants: &[Value]) -> Value {
        let word = (!word.is_empty()).then(|| LLVMMDStringInContext2(self.context(), word.as_ptr(), word.len()));
        let operands: Vec<_> = word.into_iter().chain(constants.iter().map(|&it| LLVMValueAsMetadata(it))).collect();
        LLVMMetadataAsValue(self.context(), LLVMMDNodeInContext2(self.context(), operands.as_ptr(), operands.len()))
    }
}

/// Methods of globals, functions among them.
impl Value {
    pub fn value_type(self) -> Type {
        LLVMGlobalGetValueType(self)
    }

    /// Whether this module emits no code or data for it.
    pub fn is_declaration(self) -> bool {
        LLVMIsDeclaration(self) != 0 || self.linkage() == Linkage::AvailableExternally
    }

    pub fn has_body(self) -> bool {
        LLVMIsDeclaration(self) == 0
    }

    /// Whether the definition here is the very one that the program will use.
    pub fn has_exact_definition(self) -> bool {
        memtether_has_exact_definition(self)
    }

    /// Whether the program may use a definition that means something else.
    pub fn is_interposable(self) -> bool {
        memtether_is_interposable(self)
    }

    pub fn refuses_sanitizers(self) -> bool {
        memtether_refuses_sanitizers(self)
    }

    pub fn linkage(self) -> Linkage {
        Linkage::from_number(LLVMGetLinkage(self))
    }

    pub fn set_linkage(self, linkage: Linkage) {
        LLVMSetLinkage(self, linkage as u32);
    }

    pub fn hide(self) {
        LLVMSetVisibility(self, 1);
    }

    pub fn section(self) -> &'static [u8] {
        terminated(LLVMGetSection(self))
    }

    pub fn is_in_comdat(self) -> bool {
        LLVMGetComdat(self).is_some()
    }

    /// Of a variable.
    pub fn erase_if_unused(self) {
        if self.users().next().is_none() {
            LLVMDeleteGlobal(self);
        }
    }

    pub fn is_constant_global(self) -> bool {
        LLVMIsGlobalConstant(self) != 0
    }

    pub fn is_thread_local(self) -> bool {
        LLVMIsThreadLocal(self) != 0
    }

    pub fn initializer(self) -> Option<Self> {
        LLVMGetInitializer(self)
    }

    pub fn set_initializer(self, initializer: Self) {
        LLVMSetInitializer(self, initializer);
    }

    /// Lower priorities run earlier at load, and later at unload.
    pub fn run_at_load(self, priority: i32) {
        memtether_run_at_load(self, priority);
    }

    pub fn run_at_unload(self, priority: i32) {
        memtether_run_at_unload(self, priority);
    }
}
