//! Branches between fragments.
//!
//! A direct branch goes to a stub that leaves the cache, until it is linked. An indirect one indexes a table by its
//! target's low bits and goes to a chain of *guards*, each of which lets one target through. None of it uses the flags.
//!
//! The stack holds the program's own return addresses. A call also makes a real `call`, whose word the callee drops,
//! and a return makes a real `ret` to the guard just after that `call`, so the CPU predicts returns as it does natively.

use super::assembler::{Assembler, Mem, Reg, Size};
use super::cache::{Cache, Entry, Mark};
use super::emitter::{Builder, Emitter, lent};
use super::space::Site;
use super::{Arrival, Exit, Reason, Variant};
use crate::Thread;
use core::mem::offset_of;
use iced_x86::OpKind;

pub const JMP: &[u8] = &[0xe9];
const CALL: &[u8] = &[0xe8];
const TARGET: Mem = Mem::in_thread(offset_of!(Thread, target));
const TOP_OF_STACK: Mem = Mem::at(Reg::Rsp, 0);

/// A direct branch, which is linked at once if its target has been translated.
pub struct Branch {
    pub site: u32,
    pub stub: u32,
    pub pc: usize,
    pub variant: Variant,
    pub arrival: Arrival,
}

/// A guard that is yet to be put at the head of its chain.
pub struct Guard {
    pub start: u32,
    /// The distances of its two jumps.
    pub success: u32,
    pub next: u32,
    pub slot: Site,
}

/// How much of a target indexes the table. Few branches are made in other variants than zero.
fn index_size(variant: Variant) -> Size {
    if variant == 0 { Size::Word } else { Size::Byte }
}

fn table_length(variant: Variant) -> usize {
    1 << (8 * index_size(variant) as usize)
}

/// Undoes what a branch of this kind has done to the registers and the stack.
fn tidy_up(code: &mut Assembler, arrival: Arrival) {
    if matches!(arrival, Arrival::Call | Arrival::IndirectCall | Arrival::Return) {
        code.lea(Reg::Rsp, TOP_OF_STACK.plus(8));
    }
    if arrival >= Arrival::IndirectJump {
        code.load(Size::Qword, Reg::Rcx, lent(Reg::Rcx));
    }
}

impl Builder<'_> {
    pub const EXIT_LENGTH: u32 = 20;

    pub fn exit(code: &mut Assembler, cache: &mut Cache, exit: Exit) {
        code.store_constant(Size::Dword, Mem::in_thread(offset_of!(Thread, exit)), cache.data.place(exit) as i32);
        code.encode(Size::Dword, &[0xff], 4, Mem::in_thread(offset_of!(Thread, leave)).into());
    }

    pub fn jump(&mut self, pc: usize, variant: Variant) {
        self.branch(JMP, pc, variant, Arrival::Plain);
    }

    pub fn branch(&mut self, opcode: &[u8], pc: usize, variant: Variant, arrival: Arrival) {
        let site = self.hot.patchable(opcode, self.cold.here());
        let stub = self.stub(site, pc, variant, arrival);
        self.branches.push(Branch { site, stub, pc, variant, arrival });
    }

    pub fn jump_from_stub(&mut self, pc: usize, variant: Variant) {
        let site = self.cold.patchable(JMP, 0);
        let length = self.cold.bytes.len();
        self.cold.bytes[length - 4..].fill(0);
        self.stub(site, pc, variant, Arrival::Plain);
    }

    fn stub(&mut self, site: u32, pc: usize, variant: Variant, arrival: Arrival) -> u32 {
        let stub = self.cold.here();
        tidy_up(&mut self.cold, arrival);
        Self::exit(&mut self.cold, self.cache, Exit { pc, variant, reason: Reason::Link { site, stub, arrival } });
        stub
    }

    /// The table for a kind of indirect branch. Each of its chains ends in a stub that leaves the cache.
    fn table(&mut self, variant: Variant, arrival: Arrival) -> u32 {
        if let Some(&table) = self.cache.tables.get(&(variant, arrival)) {
            return table;
        }
        // The stub must outlast this fragment, which may yet be abandoned.
        let mut miss = Assembler::new();
        miss.restart(self.cache.misses.next());
        let table = self.cache.data.place_table(table_length(variant), miss.here());
        if arrival == Arrival::Return {
            miss.load(Size::Qword, Reg::Rcx, TOP_OF_STACK);
            miss.store(Size::Qword, TARGET, Reg::Rcx);
        }
        tidy_up(&mut miss, arrival);
        Self::exit(&mut miss, self.cache, Exit { pc: 0, variant, reason: Reason::Miss { arrival } });
        self.cache.misses.append(&miss.bytes);
        self.cache.tables.insert((variant, arrival), table);
        table
    }

    /// Makes the entry by which this kind of branch reaches `pc`, whose translation must come next.
    pub fn arrive(&mut self, pc: usize, arrival: Arrival) -> Entry {
        let start = self.hot.here();
        if arrival >= Arrival::IndirectJump {
            self.guard(pc, arrival);
        }
        tidy_up(&mut self.hot, arrival);
        let entry = Entry { start, body: self.hot.here(), fragment: self.cache.fragments.len() as u32 };
        if arrival != Arrival::Plain {
            self.entries.push((pc, arrival, entry));
        }
        entry
    }

    fn guard(&mut self, pc: usize, arrival: Arrival) {
        let slot = Site(self.table(self.variant, arrival) + 4 * (pc % table_length(self.variant)) as u32);
        let (code, target) = (&mut self.hot, if arrival == Arrival::Return { TOP_OF_STACK } else { TARGET });
        let start = code.here();
        code.load(Size::Qword, Reg::Rcx, target);
        if let Ok(near) = i32::try_from(pc) {
            code.lea(Reg::Rcx, Mem::at(Reg::Rcx, -near));
        } else {
            code.store(Size::Qword, lent(Reg::Rax), Reg::Rax);
            code.load_constant(Reg::Rax, pc.wrapping_neg());
            code.lea(Reg::Rcx, Mem::sum(Reg::Rcx, Reg::Rax));
            code.load(Size::Qword, Reg::Rax, lent(Reg::Rax));
        }
        let matches = code.skip_if_rcx_is_zero();
        let success = code.here() - 1;
        let next = code.relative(JMP, 0);
        code.bind(matches);
        self.guards.push(Guard { start, success, next, slot });
    }
}

impl Emitter<'_, '_, '_> {
    pub(super) fn direct_branch(&mut self, opcode: &[u8], arrival: Arrival) {
        let target = self.instruction().near_branch_target() as usize;
        self.builder.branch(opcode, target, self.next_variant, arrival);
    }

    /// `loop` and `jrcxz` have only a short form.
    pub(super) fn short_branch(&mut self, bytes: &[u8]) {
        self.raw(&bytes[..bytes.len() - 2]);
        let taken = self.short_jump(bytes[bytes.len() - 2]);
        let not_taken = self.short_jump(0xeb);
        self.bind(taken);
        self.direct_branch(JMP, Arrival::Plain);
        self.bind(not_taken);
    }

    pub(super) fn indirect_jump(&mut self) {
        self.load_target();
        self.look_up(Arrival::IndirectJump);
        self.raw(&[0xff, 0xe1]); // jmp rcx
    }

    pub(super) fn make_call(&mut self) {
        let next = self.instruction().next_ip() as usize;
        let is_direct = self.instruction().op0_kind() == OpKind::NearBranch64;
        if !is_direct {
            self.load_target();
        }
        if let Ok(near) = i32::try_from(next) {
            self.raw(&[0x68]); // push imm32
            self.raw(&near.to_le_bytes());
        } else {
            let literal = self.builder.cache.data.place(next);
            self.relative(&[0xff, 0x35], literal); // push [rip + literal]
        }
        self.mark(Mark::PUSHED);
        if is_direct {
            self.direct_branch(CALL, Arrival::Call);
        } else {
            self.look_up(Arrival::IndirectCall);
            self.raw(&[0xff, 0xd1]); // call rcx
        }
        self.borrowed = 0;
        // A second guard for this return address would take the place of the one that is usually predicted.
        self.has_left = self.builder.variant != 0;
        if self.has_left {
            self.raw(&[0xcc]);
        } else {
            self.builder.arrive(next, Arrival::Return);
            (self.builder.next_arrival, self.next_variant) = (Arrival::Return, 0);
        }
    }

    /// Returns from the current function, in place of anything further.
    pub fn ret(&mut self) {
        self.restore();
        self.borrow(Reg::Rcx);
        let size = index_size(self.next_variant);
        self.load(size, Reg::Rcx, TOP_OF_STACK);
        self.index_table(Arrival::Return);
        self.raw(&[0x51, 0xc3]); // push rcx; ret
        (self.borrowed, self.has_left) = (0, true);
    }

    /// `ret imm16`.
    pub(super) fn return_and_drop(&mut self, bytes: i32) {
        self.borrow(Reg::Rcx);
        self.load(Size::Qword, Reg::Rcx, TOP_OF_STACK);
        self.store(Size::Qword, TARGET, Reg::Rcx);
        self.lea(Reg::Rsp, TOP_OF_STACK.plus(8 + bytes));
        self.look_up(Arrival::IndirectJump);
        self.raw(&[0xff, 0xe1]); // jmp rcx
    }

    fn load_target(&mut self) {
        self.borrow(Reg::Rcx);
        match Reg::containing(self.instruction().op0_register()) {
            Some(register) => self.load(Size::Qword, Reg::Rcx, register),
            None => {
                let address = self.address(Reg::Rcx);
                self.load(Size::Qword, Reg::Rcx, address);
            }
        }
        self.store(Size::Qword, TARGET, Reg::Rcx);
    }

    fn look_up(&mut self, arrival: Arrival) {
        let size = index_size(self.next_variant);
        self.load(size, Reg::Rcx, Reg::Rcx);
        self.index_table(arrival);
    }

    fn index_table(&mut self, arrival: Arrival) {
        let mut slot = Mem::default().plus(self.builder.table(self.next_variant, arrival) as i32);
        (slot.index, slot.is_short) = (Some((Reg::Rcx, 2)), true);
        self.load(Size::Dword, Reg::Rcx, slot);
    }
}
