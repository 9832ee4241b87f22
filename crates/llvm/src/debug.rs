//! Debug information: variables, types and scopes.

use crate::ffi::*;
use crate::{MetadataKind, Module, Value};
use core::ffi::c_void;
use std::borrow::Cow;

handle!(DebugNode);

#[derive(Default)]
#[repr(C)]
pub(crate) struct RawFacts {
    /// The start and length of the name, the file and the directory.
    texts: [[usize; 2]; 3],
    ty: Option<DebugNode>,
    scope: Option<DebugNode>,
    size_in_bits: u64,
    offset_in_bits: u64,
    count: i64,
    tag: u32,
    line: u32,
    elements: u32,
}

/// What does not apply to a node is empty or zero.
pub struct DebugFacts {
    /// DWARF's.
    pub tag: u32,
    pub name: Cow<'static, str>,
    pub file: Cow<'static, str>,
    pub directory: Cow<'static, str>,
    pub line: u32,
    /// A variable's type, or what a type is made from.
    pub ty: Option<DebugNode>,
    pub scope: Option<DebugNode>,
    pub size: u64,
    pub offset: u64,
    /// The length of one dimension of an array.
    pub count: i64,
    /// A struct's members, or an array's dimensions.
    pub elements: Vec<DebugNode>,
}

impl DebugNode {
    pub fn facts(self) -> DebugFacts {
        let mut raw = RawFacts::default();
        memtether_debug_facts(self, &mut raw);
        let [name, file, directory] =
            raw.texts.map(|[start, length]| String::from_utf8_lossy(bytes(start as _, length)));
        DebugFacts {
            tag: raw.tag,
            name,
            file,
            directory,
            line: raw.line,
            ty: raw.ty,
            scope: raw.scope,
            size: raw.size_in_bits / 8,
            offset: raw.offset_in_bits / 8,
            count: raw.count,
            elements: (0..raw.elements).filter_map(|index| memtether_debug_element(self, index)).collect(),
        }
    }
}

impl Module {
    pub fn debug_types(self) -> Vec<DebugNode> {
        extern "C" fn collect(found: *mut c_void, ty: DebugNode) {
            // SAFETY: it is the vector below, which nothing else uses meanwhile.
            unsafe { &mut *found.cast::<Vec<DebugNode>>() }.push(ty);
        }
        let mut found = Vec::new();
        memtether_debug_types(self, (&raw mut found).cast(), collect);
        found
    }
}

impl Value {
    /// The variable that a global holds, or that an `alloca` or a parameter is declared to.
    pub fn debug_variable(self) -> Option<DebugNode> {
        memtether_debug_variable(self)
    }

    /// Tells debuggers that the variable which was here is now wherever `cell` points.
    pub fn debug_through(self, cell: Self) {
        memtether_debug_through(self, cell);
    }

    pub fn attach_debug_node(self, kind: MetadataKind, node: DebugNode) {
        self.set_metadata(kind, Some(LLVMMetadataAsValue(self.context(), node.0)));
    }

    pub fn attached_debug_node(self, kind: MetadataKind) -> Option<DebugNode> {
        self.metadata(kind).map(|node| DebugNode(LLVMValueAsMetadata(node)))
    }
}
