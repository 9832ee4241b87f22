//! The names and types of variables and members, from debug information to the records that reports use.

use crate::unit::Unit;
use core::cell::{OnceCell, RefCell};
use memtether_abi::Record;
use memtether_finding::{Segment, raw::Variable};
use memtether_llvm::{DebugFacts, DebugNode, Type, Value};
use rustc_hash::FxHashMap;
use std::path::Path;

pub mod tag {
    pub const ARRAY: u32 = 0x01;
    pub const CLASS: u32 = 0x02;
    pub const ENUMERATION: u32 = 0x04;
    pub const MEMBER: u32 = 0x0d;
    pub const POINTER: u32 = 0x0f;
    pub const REFERENCE: u32 = 0x10;
    pub const STRUCT: u32 = 0x13;
    pub const FUNCTION_TYPE: u32 = 0x15;
    pub const UNION: u32 = 0x17;
    pub const BASE: u32 = 0x24;
    pub const CONST: u32 = 0x26;
    pub const FUNCTION: u32 = 0x2e;
    pub const VOLATILE: u32 = 0x35;
}

/// Members by their offset and size.
type Members = FxHashMap<(u64, u64), Vec<DebugNode>>;

#[derive(Default)]
pub struct Records {
    by_bytes: RefCell<FxHashMap<Vec<u8>, Value>>,
    members: OnceCell<Members>,
}

impl Unit {
    /// A constant that holds the record.
    pub fn record(&self, record: Record) -> Value {
        let mut known = self.records.by_bytes.borrow_mut();
        *known
            .entry(record.encode())
            .or_insert_with_key(|bytes| self.module.add_constant(c"memtether.record", self.module.bytes(bytes)))
    }

    /// The record of an `alloca` or a global.
    pub fn variable_record(&self, storage: Value, segment: Segment, size: u64) -> Value {
        let node = if storage.is_instruction() {
            storage.attached_debug_node(self.marks.variable)
        } else {
            storage.debug_variable()
        };
        let facts = node.map(DebugNode::facts);
        let is_nested = facts.as_ref().and_then(|it| it.scope).is_some_and(|scope| scope.facts().tag != tag::FUNCTION);
        let mut variable = facts.map(|facts| describe(&facts)).unwrap_or_default();
        if segment != Segment::Stack && node.is_none() && !storage.name().starts_with(b".") {
            variable.name = String::from_utf8_lossy(storage.name()).into();
        }
        // Only a local's record is read after its end, when its descriptor no longer has the size.
        self.record(Record {
            variable,
            size: if segment == Segment::Stack { size } else { 0 },
            segment: Some(segment),
            is_nested,
            is_container: false,
        })
    }

    /// The record of an array member. Debug information does not say which LLVM type a struct became, so a member is
    /// recognised by its place, and if that is ambiguous, by its struct's name.
    pub fn member_record(&self, parent: Type, field: u64) -> Value {
        let (offset, size) = (self.module.offset_of(parent, field), self.module.size_of(parent.field(field)));
        let parent_name = String::from_utf8_lossy(parent.name().unwrap_or_default());
        let parent_name = parent_name.split('.').nth(1).and_then(|name| name.rsplit("::").next()).unwrap_or_default();
        let members = self.records.members.get_or_init(|| index_members(self));
        let owner = |member: &DebugNode| member.facts().scope.map(DebugNode::facts);
        let candidates = members.get(&(offset, size)).map_or(&[][..], Vec::as_slice);
        let is_named =
            |member: &&DebugNode| owner(member).is_some_and(|it| it.name.split('<').next() == Some(parent_name));
        let is_nameless = |member: &&DebugNode| {
            owner(member).is_some_and(|it| it.name.is_empty() && it.size == self.module.size_of(parent))
        };
        let only = |found: Vec<&DebugNode>| {
            let first = found.first()?.facts();
            found.iter().all(|other| other.facts().name == first.name).then_some(first)
        };
        let member = only(candidates.iter().filter(is_named).collect())
            .or_else(|| only(candidates.iter().filter(is_nameless).collect()));
        let mut variable = member.map(|facts| describe(&facts)).unwrap_or_default();
        variable.parent = if parent_name == "anon" { String::new() } else { parent_name.into() };
        variable.element_size = self.module.size_of(parent.field(field).element());
        self.record(Record { variable, ..Record::default() })
    }
}

fn index_members(unit: &Unit) -> Members {
    let mut members = Members::default();
    for node in unit.module.debug_types() {
        let facts = node.facts();
        if facts.tag == tag::MEMBER {
            members.entry((facts.offset, facts.size)).or_default().push(node);
        }
    }
    members
}

fn describe(facts: &DebugFacts) -> Variable {
    let mut scopes = core::iter::successors(facts.scope.map(DebugNode::facts), |it| it.scope.map(DebugNode::facts));
    let is_string_literal = facts.name.is_empty();
    Variable {
        name: facts.name.to_string(),
        type_name: spell(facts.ty),
        element_size: facts.ty.map_or(0, element_size),
        parent: scopes.find(|scope| scope.tag == tag::FUNCTION).map(|it| it.name.into()).unwrap_or_default(),
        // A program has a great many literals, and a path for each would swell it.
        file: if is_string_literal {
            String::new()
        } else {
            Path::new(&*facts.directory).join(&*facts.file).to_string_lossy().into()
        },
        line: if is_string_literal { 0 } else { facts.line },
    }
}

/// A typedef or a qualified type has no size of its own.
pub fn underlying(ty: DebugNode) -> DebugFacts {
    let facts = ty.facts();
    match facts.ty {
        Some(base) if facts.size == 0 && facts.tag != tag::ARRAY => underlying(base),
        _ => facts,
    }
}

fn element_size(ty: DebugNode) -> u64 {
    let array = underlying(ty);
    let rows = array.elements.iter().skip(1).map(|dimension| dimension.facts().count.max(0) as u64);
    array.ty.filter(|_| array.tag == tag::ARRAY).map_or(0, |element| underlying(element).size * rows.product::<u64>())
}

/// Near enough to C's own spelling for a report.
pub fn spell(ty: Option<DebugNode>) -> String {
    let Some(facts) = ty.map(DebugNode::facts) else { return "void".into() };
    let inner = || spell(facts.ty);
    let dimension = |range: &DebugNode| match range.facts().count {
        count @ 1.. => format!("[{count}]"),
        _ => "[]".into(),
    };
    let keyword = |keyword: &str| format!("{keyword} {}", facts.name).trim_end().into();
    match facts.tag {
        tag::ARRAY => inner() + &facts.elements.iter().map(dimension).collect::<String>(),
        tag::POINTER => format!("{} *", inner()).replace("* *", "**"),
        tag::REFERENCE => format!("{} &", inner()),
        tag::CONST | tag::VOLATILE => {
            let (qualifier, inner) = (if facts.tag == tag::CONST { "const" } else { "volatile" }, inner());
            if inner.ends_with('*') { format!("{inner}{qualifier}") } else { format!("{qualifier} {inner}") }
        }
        tag::STRUCT => keyword("struct"),
        tag::UNION => keyword("union"),
        tag::ENUMERATION => keyword("enum"),
        tag::FUNCTION_TYPE => "function".into(),
        _ if facts.name.is_empty() => inner(),
        _ => facts.name.to_string(),
    }
}
