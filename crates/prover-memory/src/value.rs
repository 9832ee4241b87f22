//! What a register or a field holds.

use crate::block::BlockId;
use memtether_prover_domains::{Facts, Linear, Origin, Sign};
use memtether_prover_ir::{Definition, Kind};
use smallvec::SmallVec;
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    Block(BlockId),
    /// The last node of a [`crate::Count::Chain`], whose first node is the block itself.
    Last(BlockId),
    Function(Definition),
    /// Some terminated string that is not to be changed. It gets a block when it is looked at.
    String,
    /// Anything at all, valid or not.
    Unknown,
}

impl Target {
    pub fn block(self) -> Option<BlockId> {
        if let Self::Block(id) | Self::Last(id) = self { Some(id) } else { None }
    }
}

pub(crate) type Targets = SmallVec<Target, 1>;

pub(crate) fn union(first: &[Target], second: &[Target]) -> Targets {
    let mut all: Targets = first.iter().chain(second).copied().collect();
    all.sort();
    all.dedup();
    all
}

/// Two values that share one `Rc<Pointer>` are copies of each other, so learning the target of one tells both.
#[derive(Clone, Debug, PartialEq)]
pub struct Pointer {
    /// What it points into unless it is null. Sorted.
    pub targets: Targets,
    /// 0 if it is null, and else 1. As a number, it takes part in relations.
    pub present: Linear,
    pub offset: Linear,
    /// The offset and size of the struct's array member that it must stay in.
    pub member: Option<(Linear, u64)>,
    /// Whether an offset was added while it may have been null, so that comparing it with null tells nothing.
    pub displaced: bool,
    /// For one that is not tracked, the [`crate::World::type_key`] of what it is declared to point to.
    pub declared: Option<u64>,
}

impl Pointer {
    pub fn null() -> Self {
        Self { targets: Targets::new(), present: 0.into(), ..Self::to(Target::Unknown) }
    }

    pub fn to(target: Target) -> Self {
        Self {
            targets: SmallVec::from([target]),
            present: 1.into(),
            offset: 0.into(),
            member: None,
            displaced: false,
            declared: None,
        }
    }

    pub fn to_block(id: BlockId) -> Self {
        Self::to(Target::Block(id))
    }

    pub fn unknown(facts: &Facts) -> Self {
        Self::to(Target::Unknown).or_null(facts, Origin::Derived)
    }

    pub fn or_null(self, facts: &Facts, origin: Origin) -> Self {
        Self { present: facts.symbol(1, Sign::Unsigned, origin).into(), ..self }
    }

    pub fn plus(&self, bytes: &Linear) -> Self {
        Self { offset: &self.offset + bytes, ..self.clone() }
    }

    /// The one block that it points into unless it is null.
    pub fn block(&self) -> Option<BlockId> {
        if let [Target::Block(id)] = self.targets[..] { Some(id) } else { None }
    }

    pub fn blocks(&self) -> impl Iterator<Item = BlockId> + '_ {
        self.targets.iter().filter_map(|target| target.block())
    }
}

/// A scalar inside a struct that is held in registers.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub offset: u64,
    pub width: u64,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Data {
    /// No bit has been written.
    Nothing,
    /// An integer of this many bits, modulo their range.
    Integer(Linear, u8),
    /// A pointer, even if the program holds it as an integer.
    Pointer(Rc<Pointer>),
    /// Sorted, and with no gaps.
    Parts(Rc<[Part]>),
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    pub data: Data,
    /// The bits that may never have been written. For more than 64 bits it is all or none.
    pub unwritten: u64,
}

impl From<Data> for Value {
    fn from(data: Data) -> Self {
        Self { data, unwritten: 0 }
    }
}

impl From<Pointer> for Value {
    fn from(pointer: Pointer) -> Self {
        Data::Pointer(Rc::new(pointer)).into()
    }
}

impl Value {
    pub const NOTHING: Self = Self { data: Data::Nothing, unwritten: u64::MAX };
    pub const UNKNOWN: Self = Self { data: Data::Unknown, unwritten: 0 };

    pub fn integer(value: impl Into<Linear>, bits: u8) -> Self {
        Data::Integer(value.into(), bits).into()
    }

    /// Any written value of this kind.
    pub fn any(kind: &Kind, sign: Sign, facts: &Facts) -> Self {
        match *kind {
            Kind::Integer(bits) => Self::integer(facts.symbol(bits, sign, Origin::Derived), bits),
            Kind::Pointer => Pointer::unknown(facts).into(),
            _ => Self::UNKNOWN,
        }
    }

    pub fn zero(kind: &Kind) -> Self {
        match *kind {
            Kind::Integer(bits) => Self::integer(0, bits),
            Kind::Pointer => Pointer::null().into(),
            _ => Self::integer(0, 64),
        }
    }

    pub fn from_parts(parts: Vec<Part>) -> Self {
        let unwritten = if parts.iter().any(|part| part.value.unwritten != 0) { u64::MAX } else { 0 };
        Self { data: Data::Parts(parts.into()), unwritten }
    }

    pub fn maybe_unwritten(self, maybe: bool) -> Self {
        Self { unwritten: if maybe { u64::MAX } else { self.unwritten }, ..self }
    }

    pub fn is_zero(&self, facts: &Facts) -> bool {
        let number = match &self.data {
            Data::Integer(number, _) => number,
            Data::Pointer(pointer) if !pointer.displaced => &pointer.present,
            _ => return false,
        };
        self.unwritten == 0 && facts.constant(number) == Some(0)
    }

    /// Whether it is a value that often marks the end of an array.
    pub(crate) fn is_sentinel(&self) -> bool {
        match &self.data {
            Data::Integer(number, bits) => {
                number.as_constant().is_some_and(|number| [0, -1, (1 << bits) - 1].contains(&number))
            }
            Data::Pointer(pointer) => pointer.targets.is_empty() && !pointer.displaced,
            _ => false,
        }
    }

    pub fn as_pointer(&self, facts: &Facts) -> Rc<Pointer> {
        match &self.data {
            Data::Pointer(pointer) => pointer.clone(),
            Data::Integer(number, _) if facts.constant(number) == Some(0) => Pointer::null().into(),
            _ => Pointer::unknown(facts).into(),
        }
    }

    /// The `width` bytes at `offset` of a value of `whole` bytes.
    pub fn slice(&self, whole: u64, offset: u64, width: u64, facts: &Facts) -> Self {
        if offset == 0 && width == whole {
            return self.clone();
        }
        let bits = (width * 8).min(64) as u8;
        let low_bits = u64::MAX >> (64 - bits);
        let unwritten = if whole > 8 { self.unwritten } else { self.unwritten >> (offset * 8) & low_bits };
        let data = match &self.data {
            Data::Nothing => return Self::NOTHING,
            Data::Parts(parts) => {
                let inside =
                    parts.iter().filter(|part| part.offset < offset + width && offset < part.offset + part.width);
                let mut cut: Vec<_> = inside
                    .map(|part| {
                        let (start, end) = (part.offset.max(offset), (part.offset + part.width).min(offset + width));
                        let value = part.value.slice(part.width, start - part.offset, end - start, facts);
                        Part { offset: start - offset, width: end - start, value }
                    })
                    .collect();
                return if cut.len() == 1 { cut.remove(0).value } else { Self::from_parts(cut) };
            }
            _ if self.is_zero(facts) => Data::Integer(0.into(), bits),
            Data::Integer(number, all) if whole <= 8 && u64::from(*all) == whole * 8 => match facts.constant(number) {
                Some(constant) => Data::Integer((constant >> (offset * 8) & i128::from(low_bits)).into(), bits),
                None if offset == 0 => Data::Integer(number.clone(), bits),
                None => Data::Unknown,
            },
            _ => Data::Unknown,
        };
        Self { data, unwritten }
    }

    pub fn each_pointer(&self, visit: &mut impl FnMut(&Rc<Pointer>)) {
        match &self.data {
            Data::Pointer(pointer) => visit(pointer),
            Data::Parts(parts) => parts.iter().for_each(|part| part.value.each_pointer(visit)),
            _ => {}
        }
    }

    pub(crate) fn replace_pointers(&mut self, change: &mut impl FnMut(&Rc<Pointer>) -> Option<Rc<Pointer>>) {
        match &mut self.data {
            Data::Pointer(pointer) => change(pointer).into_iter().for_each(|new| *pointer = new),
            Data::Parts(parts) => Rc::make_mut(parts).iter_mut().for_each(|part| part.value.replace_pointers(change)),
            _ => {}
        }
    }

    pub fn each_number(&self, visit: &mut impl FnMut(&Linear)) {
        match &self.data {
            Data::Integer(number, _) => visit(number),
            Data::Pointer(pointer) => {
                let start = pointer.member.iter().map(|member| &member.0);
                [&pointer.present, &pointer.offset].into_iter().chain(start).for_each(visit);
            }
            Data::Parts(parts) => parts.iter().for_each(|part| part.value.each_number(visit)),
            _ => {}
        }
    }

    pub(crate) fn change_numbers(&mut self, change: &mut impl FnMut(&mut Linear)) {
        match &mut self.data {
            Data::Integer(number, _) => change(number),
            Data::Pointer(pointer) => {
                let Pointer { present, offset, member, .. } = Rc::make_mut(pointer);
                [present, offset].into_iter().chain(member.iter_mut().map(|member| &mut member.0)).for_each(change);
            }
            Data::Parts(parts) => Rc::make_mut(parts).iter_mut().for_each(|part| part.value.change_numbers(change)),
            _ => {}
        }
    }
}
