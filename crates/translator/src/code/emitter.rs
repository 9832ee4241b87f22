//! What a tool generates code with.

use super::assembler::{Assembler, Condition, Mem, Reg, Size};
use super::branches::{Branch, Guard, JMP};
use super::cache::{Cache, Entry, Mark};
use super::reader::{Reader, STATUS_FLAGS, Window, flags_overwritten};
use super::translate::WINDOW;
use super::{Arrival, Exit, Helper, Reason, Variant};
use crate::Thread;
use crate::tool::tool;
use alloc::vec::Vec;
use core::mem::{offset_of, take};
use core::ops::{Deref, DerefMut, Range};
use iced_x86::{Instruction, Register};

/// A fragment in the making.
pub struct Builder<'a> {
    pub cache: &'a mut Cache,
    pub hot: Assembler,
    /// Stubs, which seldom run.
    pub cold: Assembler,
    /// The instructions so far.
    pub code: Range<usize>,
    pub variant: Variant,
    /// How the block that follows is reached.
    pub next_arrival: Arrival,
    pub first_mark: u32,
    pub entries: Vec<(usize, Arrival, Entry)>,
    pub branches: Vec<Branch>,
    pub guards: Vec<Guard>,
}

impl<'a> Builder<'a> {
    pub fn new(cache: &'a mut Cache, pc: usize, variant: Variant) -> Self {
        let [mut hot, mut cold] = take(&mut cache.assemblers);
        hot.restart(cache.hot.next());
        cold.restart(cache.cold.next());
        let (first_mark, next_arrival) = (cache.marks.len() as u32, Arrival::Plain);
        let (entries, branches, guards) = Default::default();
        Self { cache, hot, cold, code: pc..pc, variant, next_arrival, first_mark, entries, branches, guards }
    }
}

/// Instructions of which only the last may branch.
pub struct Block<'a> {
    instructions: &'a [Instruction],
    pub window: &'a Window<WINDOW>,
    arrival: Arrival,
    is_volatile: bool,
    flags_live_at_end: Option<u32>,
}

impl<'a> Block<'a> {
    pub fn new(
        instructions: &'a [Instruction],
        window: &'a Window<WINDOW>,
        arrival: Arrival,
        is_volatile: bool,
    ) -> Self {
        Self { instructions, window, arrival, is_volatile, flags_live_at_end: None }
    }
}

pub fn lent(register: Reg) -> Mem {
    Mem::in_thread(offset_of!(Thread, lent) + size_of::<usize>() * register as usize)
}

pub fn restore_all(code: &mut Assembler, borrowed: u16) {
    for register in Reg::ALL.into_iter().filter(|register| borrowed & register.bit() != 0) {
        code.load(Size::Qword, register, lent(register));
    }
}

/// The translation of one instruction. A tool adds its code through the [`Assembler`] that this dereferences to.
///
/// That code must leave the program's state as it was: it may change only registers that it has [borrowed](Self::borrow),
/// and the flags only if they are not [live](Self::flags_are_live). It must not touch the stack. It may fault before
/// the instruction has run, which counts as the instruction's own fault.
pub struct Emitter<'a, 'cache, 'block> {
    pub(super) builder: &'a mut Builder<'cache>,
    pub(super) block: &'a mut Block<'block>,
    index: usize,
    pub(super) borrowed: u16,
    has_borrowed_flags: bool,
    /// The variant of whatever comes after the instruction.
    pub(super) next_variant: Variant,
    pub(super) has_run: bool,
    /// Control cannot reach the next instruction.
    pub(super) has_left: bool,
}

impl Deref for Emitter<'_, '_, '_> {
    type Target = Assembler;

    fn deref(&self) -> &Assembler {
        &self.builder.hot
    }
}

impl DerefMut for Emitter<'_, '_, '_> {
    fn deref_mut(&mut self) -> &mut Assembler {
        &mut self.builder.hot
    }
}

impl<'a, 'cache, 'block> Emitter<'a, 'cache, 'block> {
    pub(super) fn new(builder: &'a mut Builder<'cache>, block: &'a mut Block<'block>, index: usize) -> Self {
        let next_variant = builder.variant;
        Self {
            builder,
            block,
            index,
            borrowed: 0,
            has_borrowed_flags: false,
            next_variant,
            has_run: false,
            has_left: false,
        }
    }

    /// Returns whether the fragment can go on.
    pub(super) fn translate(mut self) -> bool {
        // Volatile code can be entered only where it is checked.
        let is_entry = self.index == 0 || !self.block.is_volatile && !tool().wants_whole_blocks();
        self.mark(Mark::SAFE | if is_entry { Mark::ENTRY } else { 0 });
        self.builder.code.end = self.instruction().next_ip() as usize;
        self.builder.next_arrival = Arrival::Plain;
        if self.block.is_volatile && self.index == 0 {
            let last = self.block.instructions[self.block.instructions.len() - 1];
            self.check_unchanged(self.pc()..last.next_ip() as usize);
        }
        tool().instrument(&mut self);
        if !self.has_run && !self.has_left {
            self.execute();
        }
        if !self.has_left {
            self.restore();
            if self.next_variant != self.builder.variant {
                self.jump(self.builder.code.end, self.next_variant);
            }
        }
        !self.has_left
    }

    pub fn instruction(&self) -> &'block Instruction {
        &self.block.instructions[self.index]
    }

    pub fn pc(&self) -> usize {
        self.instruction().ip() as usize
    }

    /// The instructions before and after this one in its block. Control may also enter between them.
    pub fn neighbours(&self) -> (&'block [Instruction], &'block [Instruction]) {
        (&self.block.instructions[..self.index], &self.block.instructions[self.index + 1..])
    }

    /// How the block's first instruction was first reached.
    pub fn arrival(&self) -> Arrival {
        self.block.arrival
    }

    pub fn variant(&self) -> Variant {
        self.builder.variant
    }

    pub fn reader(&self) -> Reader<'_> {
        self.builder.cache.reader()
    }

    /// Whether the program may read the status flags as they are before this instruction.
    pub fn flags_are_live(&mut self) -> bool {
        self.flags_are_live_from(self.index)
    }

    /// As they are after it, if it does not branch.
    pub fn flags_are_live_after(&mut self) -> bool {
        self.flags_are_live_from(self.index + 1)
    }

    fn flags_are_live_from(&mut self, index: usize) -> bool {
        const LOOKAHEAD: u32 = 48;
        let mut flags = STATUS_FLAGS;
        for instruction in &self.block.instructions[index..] {
            if instruction.rflags_read() & flags != 0 {
                return true;
            }
            flags &= !flags_overwritten(instruction);
            if flags == 0 {
                return false;
            }
        }
        let (reader, last) = (self.builder.cache.reader(), &self.block.instructions[self.block.instructions.len() - 1]);
        let look_ahead = || reader.flags_live_after(last, STATUS_FLAGS, &mut { LOOKAHEAD });
        *self.block.flags_live_at_end.get_or_insert_with(look_ahead) & flags != 0
    }

    pub(super) fn mark(&mut self, flags: u16) {
        let bits = (self.pc() - self.builder.code.start) as u16 | flags;
        let mark = Mark { host: self.here(), bits, borrowed: self.borrowed };
        self.builder.cache.marks.push(mark);
    }

    /// Frees a register for the tool's use, until [`Self::restore`] or the instruction. Its value is not changed.
    pub fn borrow(&mut self, register: Reg) {
        if self.borrowed & register.bit() == 0 {
            self.store(Size::Qword, lent(register), register);
            self.borrowed |= register.bit();
            self.mark(0);
        }
    }

    /// Borrows a register, and gives the place where the program's value of it is kept meanwhile.
    pub fn saved(&mut self, register: Reg) -> Mem {
        self.borrow(register);
        lent(register)
    }

    /// Gives back every borrowed register.
    pub fn restore(&mut self) {
        self.restore_only(self.borrowed);
    }

    pub(super) fn restore_only(&mut self, registers: u16) {
        if registers != 0 {
            restore_all(&mut self.builder.hot, registers);
            self.borrowed &= !registers;
            self.mark(0);
        }
    }

    /// The address of the instruction's explicit memory operand, whose registers must still hold the program's values.
    /// If no operand of ours can express it, it is computed into `scratch`, which is borrowed.
    pub fn address(&mut self, scratch: Reg) -> Mem {
        let instruction = self.instruction();
        let displacement = instruction.memory_displacement64() as usize;
        let (base, index) = (Reg::containing(instruction.memory_base()), Reg::containing(instruction.memory_index()));
        let is_short = instruction.memory_base().is_gpr32() || instruction.memory_index().is_gpr32();
        let mut offset = Mem::default().plus(displacement as i32);
        (offset.base, offset.is_short) = (base, is_short);
        offset.index = index.map(|index| (index, instruction.memory_index_scale().trailing_zeros() as u8));
        let is_constant = base.is_none() && index.is_none();
        // There is room left for the small offsets that tools add.
        if is_constant && !(-0x7fff_0000..0x7fff_0000).contains(&(displacement as isize)) {
            self.borrow(scratch);
            self.load_constant(scratch, displacement);
            offset = Mem::at(scratch, 0);
        }
        let Some(segment) = segment_base(instruction.segment_prefix()) else { return offset };
        self.borrow(scratch);
        if offset.base.is_none() && offset.index.is_none() {
            self.load(Size::Qword, scratch, segment);
            return Mem::at(scratch, offset.displacement);
        }
        let is_free = |&other: &Reg| other != scratch && self.borrowed & other.bit() == 0;
        let other = [Reg::R8, Reg::R9, Reg::R10, Reg::R11].into_iter().find(is_free).expect("a register is free");
        self.lea(scratch, offset);
        self.borrow(other);
        self.load(Size::Qword, other, segment);
        self.lea(scratch, Mem::sum(scratch, other));
        self.restore_only(other.bit());
        Mem::at(scratch, 0)
    }

    /// Has whatever comes after the instruction run in another variant. Call it before [`Self::execute`].
    pub fn continue_in(&mut self, variant: Variant) {
        self.next_variant = variant;
    }

    /// Goes to another instruction, or to this one in another variant, in place of anything further.
    pub fn jump(&mut self, pc: usize, variant: Variant) {
        self.restore();
        self.builder.jump(pc, variant);
        self.has_left = true;
    }

    /// Starts this instruction again in another variant, if the condition holds.
    pub fn retry_if(&mut self, condition: Condition, variant: Variant) {
        let (opcode, pc) = ([0x0f, 0x80 | condition.0], self.pc());
        if self.borrowed == 0 {
            self.builder.branch(&opcode, pc, variant, Arrival::Plain);
        } else {
            self.retry_from_stub(&opcode, variant);
        }
    }

    /// As [`Self::retry_if`], without the flags.
    pub fn retry_unless_rcx_is_zero(&mut self, variant: Variant) {
        let is_zero = self.skip_if_rcx_is_zero();
        self.retry_from_stub(JMP, variant);
        self.bind(is_zero);
    }

    fn retry_from_stub(&mut self, opcode: &[u8], variant: Variant) {
        let (pc, builder) = (self.pc(), &mut *self.builder);
        builder.hot.relative(opcode, builder.cold.here());
        restore_all(&mut builder.cold, self.borrowed);
        builder.jump_from_stub(pc, variant);
    }

    /// Calls a function of the tool's. Borrowed registers are given back first.
    pub fn call(&mut self, helper: Helper, argument: usize) {
        self.restore();
        let resume = self.here() + Builder::EXIT_LENGTH;
        self.exit(self.pc(), self.variant(), Reason::Helper { helper, argument, resume });
    }

    /// Frees the flags until [`Self::call_if`], which must follow. If they are live, that takes `rax`.
    pub fn borrow_flags(&mut self) {
        self.has_borrowed_flags = self.flags_are_live();
        if self.has_borrowed_flags {
            self.borrow(Reg::Rax);
            self.flags_to_ax();
        }
    }

    /// Calls a function of the tool's if the condition holds, by code that is out of the way. `retry` runs first on
    /// that path, and may jump to the address that it is given to go on as if the condition had not held. Either way,
    /// borrowed registers and flags are given back.
    pub fn call_if(
        &mut self,
        condition: Condition,
        retry: impl FnOnce(&mut Assembler, u32),
        helper: Helper,
        argument: usize,
    ) {
        let (builder, borrowed) = (&mut *self.builder, self.borrowed);
        builder.hot.relative(&[0x0f, 0x80 | condition.0], builder.cold.here());
        retry(&mut builder.cold, builder.hot.here());
        if take(&mut self.has_borrowed_flags) {
            builder.cold.flags_from_ax();
            builder.hot.flags_from_ax();
        }
        restore_all(&mut builder.cold, borrowed);
        self.restore();
        let reason = Reason::Helper { helper, argument, resume: self.here() };
        let exit = Exit { pc: self.pc(), variant: self.variant(), reason };
        Builder::exit(&mut self.builder.cold, self.builder.cache, exit);
    }

    /// Calls a function that never answers [`Flow::Resume`](super::Flow::Resume), in place of anything further.
    pub fn hand_over(&mut self, helper: Helper, argument: usize) {
        self.call(helper, argument);
        self.has_left = true;
    }

    /// Leaves for such a function if the condition holds. `prepare` runs first on that path, and may restore the flags.
    pub fn hand_over_if(&mut self, condition: Condition, prepare: fn(&mut Assembler), helper: Helper, argument: usize) {
        let exit =
            Exit { pc: self.pc(), variant: self.variant(), reason: Reason::Helper { helper, argument, resume: 0 } };
        let builder = &mut *self.builder;
        builder.hot.relative(&[0x0f, 0x80 | condition.0], builder.cold.here());
        prepare(&mut builder.cold);
        restore_all(&mut builder.cold, self.borrowed);
        Builder::exit(&mut builder.cold, builder.cache, exit);
    }

    pub(super) fn exit(&mut self, pc: usize, variant: Variant, reason: Reason) {
        Builder::exit(&mut self.builder.hot, self.builder.cache, Exit { pc, variant, reason });
    }
}

/// Where the program's own base for this segment is kept.
pub fn segment_base(segment: Register) -> Option<Mem> {
    match segment {
        Register::FS => Some(Mem::in_thread(offset_of!(Thread, fs_base))),
        Register::GS => Some(Mem::in_thread(offset_of!(Thread, gs_base))),
        _ => None,
    }
}
