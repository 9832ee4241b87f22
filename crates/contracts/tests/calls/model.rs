//! A simulated program, whose blocks each end at an unmapped page.

use memtether_contracts::{Access, Argument, Class, Contract, HandleKind, Pointer, Program, Room, lookup};
use std::{collections::HashMap, fmt};

const SLOT: u64 = 1 << 20;

struct Block {
    start: u64,
    bytes: Vec<u8>,
    written: Vec<bool>,
    live: bool,
}

#[derive(Default)]
pub struct Model {
    blocks: Vec<Block>,
    handles: HashMap<u64, HandleKind>,
    findings: Vec<String>,
    /// Answers `Room::Unknown`, so that only the unmapped pages stop an access.
    pub blind: bool,
    touched_unmapped: bool,
}

pub fn int(value: i32) -> Argument {
    // The upper half of an `int`'s register holds anything.
    Argument { value: 0xdead << 32 | u64::from(value as u32), owner: 0, class: Class::Int32 }
}

pub fn long(value: u64) -> Argument {
    Argument { value, owner: 0, class: Class::Int64 }
}

pub fn pointer(value: u64) -> Argument {
    Argument { value, owner: 0, class: Class::Pointer }
}

pub const DOUBLE: Argument = Argument { value: 0, owner: 0, class: Class::Double };

impl Model {
    pub fn bytes(&mut self, bytes: impl AsRef<[u8]>) -> Argument {
        let bytes = bytes.as_ref().to_vec();
        let start = (self.blocks.len() as u64 + 1) * SLOT + SLOT / 2 - bytes.len() as u64;
        self.blocks.push(Block { start, written: vec![true; bytes.len()], bytes, live: true });
        pointer(start)
    }

    pub fn string(&mut self, text: &str) -> Argument {
        self.bytes(format!("{text}\0"))
    }

    pub fn wide(&mut self, text: &str) -> Argument {
        self.bytes(text.chars().flat_map(|character| u32::from(character).to_le_bytes()).collect::<Vec<_>>())
    }

    pub fn words(&mut self, words: &[u64]) -> Argument {
        self.bytes(words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
    }

    pub fn fresh(&mut self, size: usize) -> Argument {
        let block = self.bytes(vec![0xaa; size]);
        self.block(block.value).unwrap().written.fill(false);
        block
    }

    pub fn free(&mut self, block: Argument) {
        self.block(block.value).unwrap().live = false;
    }

    /// What a library does: it changes the bytes, and tells no one.
    pub fn poke(&mut self, at: Argument, bytes: &[u8]) {
        self.block(at.value).unwrap().bytes[..bytes.len()].copy_from_slice(bytes);
    }

    pub fn written(&mut self, block: Argument) -> String {
        self.block(block.value).unwrap().written.iter().map(|&written| if written { 'w' } else { '.' }).collect()
    }

    pub fn before(&mut self, name: &str, arguments: &[Argument]) -> String {
        self.check(lookup(name).unwrap(), arguments)
    }

    pub fn check(&mut self, contract: Contract, arguments: &[Argument]) -> String {
        self.touched_unmapped = false;
        memtether_contracts::before(contract, arguments, self);
        assert!(!self.touched_unmapped || !self.findings.is_empty(), "a correct call led to a guard page");
        std::mem::take(&mut self.findings).join("; ")
    }

    pub fn after(&mut self, name: &str, arguments: &[Argument], result: i64) -> String {
        let contract = lookup(name).unwrap();
        assert!(contract.has_after());
        memtether_contracts::after(contract, arguments, result as u64, self);
        std::mem::take(&mut self.findings).join("; ")
    }

    fn block(&mut self, address: u64) -> Option<&mut Block> {
        self.blocks.get_mut((address / SLOT).checked_sub(1)? as usize)
    }

    fn marks(&mut self, address: u64, length: u64) -> &mut [bool] {
        assert!(length > 0);
        let blind = self.blind;
        let Some(block) = self.block(address) else { return &mut [] };
        let rest = block.written.get_mut((address - block.start) as usize..).unwrap_or_default();
        let length = if blind { rest.len().min(length as usize) } else { length as usize };
        &mut rest[..length]
    }
}

impl Program for Model {
    fn room(&mut self, pointer: Pointer) -> Room {
        match (self.blind, self.block(pointer.value)) {
            (true, _) | (_, None) => Room::Unknown,
            (_, Some(block)) if !block.live || pointer.value < block.start => Room::Bytes(0),
            (_, Some(block)) => Room::Bytes((block.start + block.bytes.len() as u64).saturating_sub(pointer.value)),
        }
    }

    fn load(&mut self, address: u64) -> Option<[u8; 16]> {
        assert_eq!(address / 4096, (address + 15) / 4096);
        self.touched_unmapped |= address % SLOT >= SLOT / 2;
        let block = self.block(address).filter(|_| address % SLOT < SLOT / 2)?;
        let byte = |index: usize| block.bytes.get((address + index as u64).wrapping_sub(block.start) as usize);
        Some(std::array::from_fn(|index| byte(index).copied().unwrap_or(0xee)))
    }

    fn bad_access(&mut self, argument: usize, _: Pointer, size: u64, access: Access) {
        self.findings.push(format!("{argument}: {access:?} {size}"));
    }

    fn broken_rule(&mut self, argument: usize, rule: fmt::Arguments) {
        self.findings.push(format!("{argument}: {rule}"));
    }

    fn require_written(&mut self, argument: usize, address: u64, length: u64) {
        if self.marks(address, length).contains(&false) {
            self.findings.push(format!("{argument}: unwritten"));
        }
    }

    fn mark_written(&mut self, address: u64, length: u64) {
        self.marks(address, length).fill(true);
    }

    fn copy_written(&mut self, to: u64, from: u64, length: u64) {
        let marks = self.marks(from, length).to_vec();
        self.marks(to, length).iter_mut().zip(marks).for_each(|(to, from)| *to = from);
    }

    fn handle_opened(&mut self, handle: u64, kind: HandleKind) {
        self.handles.insert(handle, kind);
    }

    fn handle_closed(&mut self, handle: u64) -> Option<HandleKind> {
        self.handles.remove(&handle)
    }
}
