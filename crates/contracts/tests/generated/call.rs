//! A call made from a row alone, in this process's own memory.

use crate::sandbox::{Arena, BUFFER};
use memtether_contracts::{Access, Argument, Class, Contract, Effect, Expr, Node, Pointer, Program, Room, Shape};
use memtether_contracts::{Until, after, before};
use std::fmt;

/// Every count, and also a descriptor that the sandbox opens.
pub const NUMBER: u64 = 5;

pub struct Buffer {
    pub argument: usize,
    pub start: u64,
    contents: Vec<u8>,
    room: usize,
    marked: Vec<bool>,
}

pub struct Call<'a> {
    pub arena: &'a mut Arena,
    pub arguments: Vec<Argument>,
    pub buffers: Vec<Buffer>,
    /// The arguments that must be real handles.
    pub handles: Vec<(usize, &'static str)>,
    findings: Vec<usize>,
}

impl<'a> Call<'a> {
    /// `None` if no such call is correct, or if none can be a byte short.
    pub fn make(contract: Contract<'static>, arena: &'a mut Arena) -> Option<Self> {
        let mut call = Self { arena, arguments: vec![], buffers: vec![], handles: vec![], findings: vec![] };
        for (argument, parameter) in contract.parameters().enumerate() {
            call.arguments.push(Argument { value: NUMBER, owner: 0, class: Class::Unknown });
            let has_rules = contract.rules().any(|rule| rule.parameter == argument && rule.effect != Effect::NonNull);
            let is_pointer = parameter.ty.shape() == Shape::Pointer;
            if is_pointer && contract.may_call_back() && !has_rules && !parameter.undescribed {
                call.arguments[argument].value = callback as *const () as u64;
            } else if is_pointer {
                let contents = contents(contract, argument);
                call.buffers.push(Buffer { argument, start: 0, contents, room: 0, marked: vec![] });
                call.place(call.buffers.len() - 1, BUFFER);
            }
        }
        for rule in contract.rules().filter(|rule| rule.at.is_none() && rule.parameter < contract.parameter_count()) {
            if let Effect::Open { kind } | Effect::Closes { kind } = rule.effect {
                call.handles.extend((kind != "descriptor").then_some((rule.parameter, kind)));
            }
        }
        call.check(contract).is_empty().then_some(())?;
        let mut can_be_short = false;
        for index in 0..call.buffers.len() {
            let rooms: Vec<_> = (0..=BUFFER).collect();
            let least = rooms.partition_point(|&room| {
                call.place(index, room);
                !call.check(contract).is_empty()
            });
            if least > 0 {
                call.place(index, least - 1);
                let argument = call.buffers[index].argument;
                assert!(call.check(contract).contains(&argument), "{} blames another argument", contract.name());
                can_be_short = true;
            }
            let is_whole = least > 0 && says_all(contract, call.buffers[index].argument);
            call.place(index, if is_whole { least } else { BUFFER });
        }
        assert!(call.check(contract).is_empty(), "{}", contract.name());
        can_be_short.then_some(call)
    }

    fn place(&mut self, index: usize, room: usize) {
        let buffer = &mut self.buffers[index];
        (buffer.room, buffer.marked) = (room, vec![false; room]);
        buffer.start = self.arena.place(buffer.argument, &buffer.contents[..room]);
        self.arguments[buffer.argument].value = buffer.start;
    }

    fn check(&mut self, contract: Contract) -> Vec<usize> {
        before(contract, &self.arguments.clone(), self);
        std::mem::take(&mut self.findings)
    }

    /// An argument that the call has changed where the row does not say so.
    pub fn unmarked_write(&mut self, contract: Contract, result: u64) -> Option<usize> {
        after(contract, &self.arguments.clone(), result, self);
        let is_unmarked = |buffer: &&Buffer| {
            let now = self.arena.bytes(buffer.start, buffer.room);
            (0..buffer.room).any(|index| now[index] != buffer.contents[index] && !buffer.marked[index])
        };
        let mut buffers = self.buffers.iter().filter(|buffer| !contract.parameter(buffer.argument).kept);
        buffers.find(is_unmarked).filter(|_| contract.is_complete()).map(|buffer| buffer.argument)
    }

    fn buffer(&mut self, address: u64) -> Option<&mut Buffer> {
        self.buffers.iter_mut().find(|it| (it.start..=it.start + it.room as u64).contains(&address))
    }
}

extern "C" fn callback() -> u64 {
    0
}

/// False where the row leaves the size to be found after the call, or checks only the first element.
fn says_all(contract: Contract, argument: usize) -> bool {
    let first_only = |size: Expr| matches!(size.node(), Node::Constant(1 | 2 | 4 | 8));
    let rules = || contract.rules().filter(|rule| rule.parameter == argument && rule.at.is_none());
    let checks_after = rules().any(|rule| matches!(rule.effect, Effect::Wrote { .. }));
    let only_glances = rules().all(|rule| match rule.effect {
        Effect::Reads { size } | Effect::Peeks { size } => first_only(size) || size.to_string().starts_with("min("),
        Effect::Scans { limit: Some(limit), .. } => limit.to_string().starts_with("min("),
        // The C library looks one wide character past a match, though the result does not depend on it.
        Effect::Scans { unit: 4, until: Until::Match(_), .. } => true,
        _ => false,
    });
    !checks_after && !only_glances
}

/// Text where the row wants a string, a count where it loads a size, a pattern where it only writes, or else zeros.
fn contents(contract: Contract, argument: usize) -> Vec<u8> {
    let text =
        |unit: u8| "123".bytes().flat_map(|byte| u32::from(byte).to_le_bytes().into_iter().take(unit.into())).collect();
    let mut rules = contract.rules().filter(|rule| rule.at.is_none());
    let loads = format!("({})", contract.parameter_name(argument));
    let is_a_size = contract.rules().any(|rule| match rule.effect {
        Effect::Writes { size, .. } | Effect::Reads { size } | Effect::Peeks { size } => {
            rule.parameter != argument
                && ["32", "64"].iter().any(|bits| size.to_string().contains(&format!("{bits}{loads}")))
        }
        _ => false,
    });
    let start: Option<Vec<u8>> = rules.find_map(|rule| match rule.effect {
        Effect::Compares { other, unit, .. } if other == argument => Some(text(unit)),
        _ if rule.parameter != argument => None,
        _ if is_a_size => Some(vec![NUMBER as u8]),
        Effect::Scans { unit, .. } | Effect::Compares { unit, .. } => Some(text(unit)),
        Effect::Prints { unit, .. } | Effect::Parses { unit, .. } => Some(text(unit)),
        Effect::Writes { fill, .. } if fill != memtether_contracts::Fill::Any => Some(vec![0xa5; BUFFER]),
        Effect::Wrote { .. } => Some(vec![0xa5; BUFFER]),
        _ => Some(vec![]),
    });
    let mut bytes = start.unwrap_or_default();
    bytes.resize(BUFFER, 0);
    bytes
}

impl Program for Call<'_> {
    fn room(&mut self, pointer: Pointer) -> Room {
        self.buffer(pointer.value).map_or(Room::Unknown, |it| Room::Bytes(it.start + it.room as u64 - pointer.value))
    }

    fn load(&mut self, address: u64) -> Option<[u8; 16]> {
        self.arena.load(address)
    }

    fn bad_access(&mut self, argument: usize, _: Pointer, _: u64, _: Access) {
        self.findings.push(argument);
    }

    fn broken_rule(&mut self, argument: usize, _: fmt::Arguments) {
        self.findings.push(argument);
    }

    fn mark_written(&mut self, address: u64, length: u64) {
        if let Some(buffer) = self.buffer(address) {
            buffer.marked[(address - buffer.start) as usize..][..length as usize].fill(true);
        }
    }

    fn copy_written(&mut self, to: u64, _: u64, length: u64) {
        self.mark_written(to, length);
    }
}
