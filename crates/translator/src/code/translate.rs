//! Making a fragment, block by block.

use super::cache::{Cache, Entry, Fragment, LONGEST_FRAGMENT};
use super::emitter::{Block, Builder, Emitter};
use super::reader::{STATUS_FLAGS, Window, flags_overwritten};
use super::space::Site;
use super::{Arrival, BadFetch, Variant};
use crate::tool::tool;
use alloc::vec::Vec;
use core::ops::Range;
use iced_x86::{FlowControl, Instruction, OpKind, Register};

/// The most bytes in a block.
pub const WINDOW: usize = 256;

impl Cache {
    /// Gives nothing if what it learnt has made it drop other fragments, so that it must be asked again.
    pub(super) fn translate(
        &mut self,
        pc: usize,
        variant: Variant,
        arrival: Arrival,
    ) -> Result<Option<Entry>, BadFetch> {
        let mut instructions = Vec::with_capacity(64);
        self.read_block(pc, usize::MAX, &mut instructions)?;
        let mut builder = Builder::new(self, pc, variant);
        let entry = builder.arrive(pc, arrival);
        let returning_flags = builder.blocks(arrival, &mut instructions);
        if let Some(code) = returning_flags {
            builder.abandon();
            self.returning_flags.push(code.clone());
            self.forget(code);
            return Ok(None);
        }
        builder.commit();
        Ok(Some(entry))
    }

    /// Decodes up to a branch, or to `limit` if an instruction starts there. Says whether the code is volatile.
    fn read_block(
        &self,
        pc: usize,
        limit: usize,
        instructions: &mut Vec<Instruction>,
    ) -> Result<(Window<WINDOW>, bool), BadFetch> {
        let fault = |address| BadFetch { address, is_mapped: self.regions.at(address).is_some() };
        let (range, region) = self.reader().executable(pc).ok_or_else(|| fault(pc))?;
        let window = Window::read(range);
        instructions.clear();
        for instruction in window.instructions() {
            instructions.push(instruction);
            let may_change_code = region.is_volatile() && may_store_outside_frame(&instruction);
            if instruction.flow_control() != FlowControl::Next
                || instruction.next_ip() >= limit as u64
                || may_change_code
            {
                break;
            }
        }
        if instructions.is_empty() { Err(fault(window.end())) } else { Ok((window, region.is_volatile())) }
    }
}

fn may_store_outside_frame(instruction: &Instruction) -> bool {
    let is_in_frame = matches!(instruction.memory_base(), Register::RSP | Register::RBP);
    instruction.is_string_instruction() || instruction.op0_kind() == OpKind::Memory && !is_in_frame
}

/// Whether the code at a return address starts by reading flags, which the ABI does not allow for.
fn reads_flags_first(instructions: &[Instruction]) -> bool {
    let mut flags = STATUS_FLAGS;
    instructions.iter().any(|instruction| {
        let reads = instruction.rflags_read() & flags != 0;
        flags &= !flags_overwritten(instruction);
        reads
    })
}

impl Builder<'_> {
    /// Stops early, with the surrounding code's range, if it finds that functions there return flags.
    fn blocks(&mut self, mut arrival: Arrival, instructions: &mut Vec<Instruction>) -> Option<Range<usize>> {
        let mut limit = self.code.start;
        loop {
            let pc = self.code.end;
            let is_first = pc == self.code.start;
            let is_narrowed = is_first && arrival == Arrival::Plain;
            let variant = match self.variant {
                wide @ 1.. if !is_narrowed => tool().narrow(&self.cache.reader(), pc, arrival, wide),
                variant => variant,
            };
            let mut is_translated = false;
            if pc >= limit {
                is_translated = !is_narrowed && self.cache.existing(pc, variant, Arrival::Plain).is_some();
                limit = self.cache.next_body(pc, variant);
            }
            let read = self.cache.read_block(pc, limit, instructions).ok();
            if arrival == Arrival::Return
                && reads_flags_first(instructions)
                && !self.cache.returning_flags.iter().any(|code| code.contains(&pc))
                && let Some((code, _)) = self.cache.regions.at(pc)
            {
                return Some(code);
            }
            let is_wanted = variant == self.variant && !is_translated && pc - self.code.start < LONGEST_FRAGMENT;
            let Some((window, is_volatile)) = read.filter(|_| is_wanted) else {
                self.jump(pc, variant);
                return None;
            };
            let mut block = Block::new(instructions, &window, arrival, is_volatile);
            for index in 0..instructions.len() {
                if !Emitter::new(self, &mut block, index).translate() {
                    return None;
                }
            }
            arrival = self.next_arrival;
            // Other variants are rare, and seldom last.
            if self.variant != 0 && arrival == Arrival::Plain {
                self.jump(self.code.end, self.variant);
                return None;
            }
        }
    }

    fn abandon(self) {
        self.cache.marks.truncate(self.first_mark as usize);
        self.cache.assemblers = [self.hot, self.cold];
    }

    fn commit(self) {
        let cache = self.cache;
        cache.hot.append(&self.hot.bytes);
        cache.cold.append(&self.cold.bytes);
        cache.assemblers = [self.hot, self.cold];
        let number = cache.fragments.len() as u32;
        let marks = self.first_mark..cache.marks.len() as u32;
        cache.add(Fragment { code: self.code, variant: self.variant, marks, links: 0 }, &self.entries);
        for branch in self.branches {
            if let Some(entry) = cache.existing(branch.pc, branch.variant, branch.arrival) {
                cache.link(branch.site, branch.stub, entry);
            }
        }
        for guard in self.guards {
            Site(guard.next).aim(guard.slot.get());
            guard.slot.set(guard.start);
            cache.note_link(guard.success, 0, number);
        }
    }
}
