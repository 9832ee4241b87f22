//! Recognises the arrays whose bounds the source shows: members of structs, whole variables and standard containers.

use super::index_check::Extent;
use crate::unit::Unit;
use memtether_abi::Record;
use memtether_finding::{Segment, raw::Variable};
use memtether_llvm::{Opcode, Place, Type, TypeKind, Value, ValueKind};

/// The optimiser can break up a variable of up to this size, and with it any access that is out of bounds.
const SMALL: u64 = 1024;
/// Clang's padding at the end of a struct, which looks like a last member, is shorter than this.
const LONGEST_PADDING: u64 = 64;

#[derive(Clone, Copy)]
pub struct Member {
    pub parent: Type,
    pub field: u64,
}

impl Member {
    pub fn ty(self) -> Type {
        self.parent.field(self.field)
    }

    /// The member that an address is, or that starts a global.
    fn at(pointer: Value, array: Type) -> Option<Self> {
        let (mut ty, mut member) =
            (if pointer.opcode() == Opcode::Gep { pointer.source_type() } else { global_type(pointer)? }, None);
        let indices = (pointer.opcode() == Opcode::Gep).then(|| pointer.operands().skip(2).map(Value::integer));
        let mut indices = indices.into_iter().flatten().fuse();
        // A constant has lost its zero indices.
        while let Some(index) = indices.next().or((pointer.is_constant() && ty != array).then_some(Some(0))) {
            (ty, member) = match ty.kind() {
                TypeKind::Struct if ty.length() > 0 => {
                    (ty.field(index? as u64), Some(Self { parent: ty, field: index? as u64 }))
                }
                TypeKind::Array => (ty.element(), None),
                _ => return None,
            };
        }
        member.filter(|_| ty == array)
    }

    /// A trailing array, and one of a single element, are ways to declare more than they say.
    fn has_firm_bounds(self, unit: &Unit) -> bool {
        let (parent, size) = (self.parent, unit.module.size_of(self.parent));
        let is_padding = |field: u64| {
            let length = unit.module.size_of(parent.field(field));
            let could_align = (length + 1).next_power_of_two().max(2 * unit.module.alignment_of(parent)).max(16);
            parent.field(field).innermost_element() == unit.byte
                && length < LONGEST_PADDING
                && (parent.is_packed() && length < 8
                    || size.is_multiple_of(could_align) && self.ty().innermost_element() != unit.byte)
        };
        let is_trailing =
            self.field + 1 == parent.length() || self.field + 2 == parent.length() && is_padding(self.field + 1);
        parent.name().is_some_and(|name| !name.starts_with(b"union.")) && self.ty().length() > 1 && !is_trailing
    }

    pub fn extent(self, unit: &Unit) -> Extent {
        Extent {
            offset: unit.number(0),
            size: unit.number(unit.module.size_of(self.ty())),
            record: unit.member_record(self.parent, self.field),
        }
    }

    /// Whether clearing this many bytes from the member on ends just where a later member does. Code does so on purpose.
    pub fn spans_whole_members(self, unit: &Unit, bytes: u64) -> bool {
        let end = unit.module.offset_of(self.parent, self.field) + bytes;
        let ends = |field: u64| {
            [0, unit.module.size_of(self.parent.field(field))].map(|it| unit.module.offset_of(self.parent, field) + it)
        };
        end == unit.module.size_of(self.parent)
            || (self.field + 1..self.parent.length()).any(|field| ends(field).contains(&end))
    }
}

fn global_type(pointer: Value) -> Option<Type> {
    (pointer.kind() == ValueKind::Global).then(|| pointer.value_type())
}

/// The array member that a `getelementptr` indexes, or turns into a pointer to its first element.
pub fn indexed_member(unit: &Unit, gep: Value) -> Option<Member> {
    let indexes_array =
        gep.source_type().kind() == TypeKind::Array && gep.operand_count() > 2 && gep.operand(1).is_zero();
    indexes_array.then(|| Member::at(gep.operand(0), gep.source_type())).flatten().filter(|it| it.has_firm_bounds(unit))
}

/// The array member of a global that a constant is the address of.
pub fn named_member(unit: &Unit, gep: Value) -> Option<Member> {
    let field = (gep.is_constant() && gep.source_type().kind() == TypeKind::Struct && gep.operand_count() == 3)
        .then(|| gep.operand(2))?;
    let member = Member { parent: gep.source_type(), field: field.integer()? as u64 };
    (member.ty().kind() == TypeKind::Array && member.has_firm_bounds(unit)).then_some(member)
}

#[derive(Clone, Copy)]
pub struct Whole {
    pub storage: Value,
    pub ty: Type,
    /// It will be a block, so an access that survives optimisation is checked anyway.
    pub becomes_block: bool,
}

impl Whole {
    /// A variable whose bad accesses the last stage might not get to see.
    pub fn of(unit: &Unit, storage: Value) -> Option<Self> {
        let (ty, becomes_block) = match storage.opcode() {
            Opcode::Alloca if storage.operand(0).integer() == Some(1) => (storage.allocated_type(), true),
            _ if storage.kind() == ValueKind::Global
                && storage.has_body()
                && !storage.is_interposable()
                && storage.section().is_empty() =>
            {
                (storage.value_type(), crate::globals::can_be_padded(unit, storage))
            }
            _ => return None,
        };
        let is_hidden = if becomes_block {
            unit.optimizes && unit.module.size_of(ty) <= SMALL
        } else {
            storage.is_in_comdat() && ty.kind() == TypeKind::Array
        };
        (is_hidden && unit.module.size_of(ty) > 0).then_some(Self { storage, ty, becomes_block })
    }

    pub fn extent(self, unit: &Unit) -> Extent {
        let size = unit.module.size_of(self.ty);
        let segment = if self.storage.is_instruction() { Segment::Stack } else { Segment::Global };
        Extent {
            offset: unit.number(0),
            size: unit.number(size),
            record: unit.variable_record(self.storage, segment, size),
        }
    }
}

/// A call of a container's `operator[]`, `front` or `back`.
#[derive(Clone, Copy)]
pub struct Subscript {
    call: Value,
    name: &'static str,
    element_size: u64,
    /// The size of a `std::array`. A vector's is between its first two pointers.
    fixed_size: Option<u64>,
}

impl Subscript {
    pub fn of(unit: &Unit, call: Value) -> Option<Self> {
        const VECTOR_SIZE: u64 = 24;
        let mangled = call.callee()?.name().strip_prefix(b"_ZN")?;
        let mangled = mangled.strip_prefix(b"K").unwrap_or(mangled).strip_prefix(b"St")?;
        let mangled = mangled.strip_prefix(b"3__1").unwrap_or(mangled);
        let name = [("6vectorI", "std::vector"), ("5arrayI", "std::array")]
            .into_iter()
            .find(|it| mangled.starts_with(it.0.as_bytes()))?
            .1;
        let size_of = |place| call.number_of(place, unit.attributes.dereferenceable);
        let (element_size, own_size) = (size_of(Place::Result)?, size_of(Place::Parameter(0))?);
        let subscript = Self { call, name, element_size, fixed_size: (name == "std::array").then_some(own_size) };
        (subscript.method().is_some() && (subscript.fixed_size.is_some() || own_size == VECTOR_SIZE))
            .then_some(subscript)
    }

    /// libc++ puts a tag such as `B8ne190107` after a method's name.
    fn method(self) -> Option<&'static str> {
        let mangled = self.call.callee()?.name();
        let name = &mangled[..mangled.len().checked_sub(2)?];
        let untagged =
            name.len().checked_sub(10).filter(|&at| name[at..].starts_with(b"B8")).map_or(name, |at| &name[..at]);
        let methods = [("Eix", "Em"), ("E5front", "Ev"), ("E4back", "Ev")];
        methods
            .into_iter()
            .find(|(method, end)| untagged.ends_with(method.as_bytes()) && mangled.ends_with(end.as_bytes()))
            .map(|it| it.0)
    }

    pub fn element_size(self) -> u64 {
        self.element_size
    }

    /// Builds the element's place among those that the container has. The builder must be at the call.
    pub fn extent(self, unit: &Unit) -> Extent {
        let pointer = |offset: i64| unit.to_word(unit.load(unit.pointer, unit.at_offset(self.call.operand(0), offset)));
        let size = self.fixed_size.map_or_else(|| unit.sub(pointer(8), pointer(0)), |size| unit.number(size));
        let offset = match self.method() {
            Some("Eix") => unit.scaled(self.call.operand(1), self.element_size as i64),
            Some("E4back") => unit.plus(size, -(self.element_size as i64)),
            _ => unit.number(0),
        };
        let variable = Variable { type_name: self.name.into(), element_size: self.element_size, ..Variable::default() };
        Extent { offset, size, record: unit.record(Record { variable, is_container: true, ..Record::default() }) }
    }
}
