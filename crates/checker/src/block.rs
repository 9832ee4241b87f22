//! A block of any segment, and what a bad access to it is called.

use crate::descriptor::Descriptor;
use crate::pools::Trespass;
use crate::stacks::StackId;
use crate::{heap, ranges};
use alloc::{string::String, vec};
use core::ops::Range;
use memtether_abi::{Id, Record, layout::locals};
use memtether_finding::raw::{self, Access, End, Event, RawFinding};
use memtether_finding::{Kind, Segment};
use memtether_sys::program;

/// Linux maps nothing below this, so a lower address is an offset from null.
pub const NULL_LIMIT: usize = 64 << 10;

#[derive(Clone)]
pub struct Block {
    pub descriptor: &'static Descriptor,
    pub segment: Segment,
    /// The block with its gaps.
    pub extent: Range<usize>,
}

impl Block {
    /// The block, live or not, whose bytes or gaps cover an address.
    pub fn at(address: usize) -> Option<Self> {
        if let Some(slot) = heap::slot_at(address) {
            return Some(Self { descriptor: slot.descriptor(), segment: Segment::Heap, extent: heap::extent(slot) });
        }
        let ranges = ranges::open();
        let entry = ranges.at(address)?;
        let (id, extent) = entry.slot_at(address);
        Some(Self { descriptor: Descriptor::of(id), segment: entry.segment, extent })
    }

    pub fn of(id: Id) -> Option<Self> {
        Self::at(Descriptor::of(id).start.get()).filter(|block| block.id() == id)
    }

    pub fn id(&self) -> Id {
        self.descriptor.id()
    }

    pub fn is_live(&self) -> bool {
        self.descriptor.is_live()
    }

    pub fn was_ever_used(&self) -> bool {
        self.is_live() || self.descriptor.history.get() != 0
    }

    fn heap_slot(&self) -> Option<heap::Slot> {
        heap::slot_at(self.extent.start)
    }

    fn record(&self) -> Option<Record> {
        let is_variable = matches!(self.segment, Segment::Stack | Segment::Global | Segment::ThreadLocal);
        is_variable.then(|| read_record(self.descriptor.detail.get())).flatten()
    }

    /// Where its bytes are, or were.
    pub fn bytes(&self) -> Range<usize> {
        let start = self.descriptor.start.get();
        match self.heap_slot() {
            Some(slot) => slot.bytes(),
            None if self.is_live() => start..self.descriptor.end.get(),
            // A local of a size that was chosen at run time leaves that size in place of its anchor.
            None => match self.record().map_or(0, |record| record.size as usize) {
                0 => start..start + self.descriptor.history.get().min(self.extent.len()),
                size => start..start + size,
            },
        }
    }

    pub fn describe(&self) -> raw::Block {
        let (bytes, record) = (self.bytes(), self.record());
        let mut block = raw::Block {
            segment: self.segment,
            start: bytes.start as u64,
            size: bytes.len() as u64,
            variable: None,
            allocator: String::new(),
            allocated: vec![],
            end: None,
        };
        if let Some(record) = record {
            let left_scope = record.is_nested || self.descriptor.end.get() == locals::OUT_OF_SCOPE;
            block.end = (!self.is_live()).then_some(if left_scope { End::ScopeEnded } else { End::FunctionReturned });
            if self.segment == Segment::Stack && record.size == 0 && record.variable.name.is_empty() {
                block.allocator = "alloca".into();
            }
            block.variable = Some(record.variable);
        } else if matches!(self.segment, Segment::Heap | Segment::Mapping | Segment::SharedMemory) {
            let made = StackId(self.descriptor.history.get() as u32);
            (block.allocator, block.allocated) = (made.function().into(), made.frames());
            let freed = self.heap_slot().filter(|slot| !slot.is_live()).map(heap::Slot::freed);
            block.end = freed.map(|freed| End::Released { function: freed.function().into(), stack: freed.frames() });
        }
        block
    }
}

/// Its module may have been unloaded.
pub fn read_record(address: usize) -> Option<Record> {
    let mut bytes = vec![0; Record::LONGEST];
    let count = program::read(address, &mut bytes);
    Record::decode(&bytes[..count])
}

/// An access that is known to be wrong.
pub struct BadAccess {
    /// The block that the pointer belongs to.
    pub owner: Option<Block>,
    pub address: usize,
    pub size: usize,
    pub access: Access,
}

impl BadAccess {
    pub fn kind(&self) -> Kind {
        if let Some(trespass) = Trespass::of(self) {
            return trespass.kind();
        }
        match &self.owner {
            Some(owner) if owner.is_live() => Kind::OutOfBounds,
            Some(owner) if owner.segment == Segment::Heap => Kind::UseAfterFree,
            Some(_) => Kind::UseAfterScope,
            None if self.address < NULL_LIMIT => Kind::NullDereference,
            None => Kind::WildAccess,
        }
    }

    pub fn meets_poison(&self) -> bool {
        crate::pools::first_poisoned(crate::pools::span(self.address, self.size)).is_some()
    }

    /// Says that what the access is about to do to fences and freed blocks is no second finding.
    pub fn excuse_damage(&self) {
        if self.access == Access::Write && crate::space::Area::Heap.range().contains(&self.address) {
            crate::fences::excuse(self.address..self.address.saturating_add(self.size));
        }
    }

    pub fn fill(&self, finding: &mut RawFinding) {
        let (address, size) = (Some(self.address as u64), Some(self.size as u64));
        finding.event = Event::Access { access: Some(self.access), address, size };
        finding.block = self.owner.as_ref().map(Block::describe);
        let is_other = |block: &Block| self.owner.as_ref().is_none_or(|owner| owner.id() != block.id());
        let landing =
            Block::at(self.address).filter(|block| block.descriptor.admits(self.address, 1) && is_other(block));
        finding.landing = landing.map(|block| block.describe());
        Trespass::of(self).inspect(|trespass| trespass.fill(self, finding));
    }
}
