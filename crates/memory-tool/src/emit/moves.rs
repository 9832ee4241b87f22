//! Inline code for what is common in correct programs: the first write to memory, and copies of unwritten bits.

use super::{address, store_zeros};
use crate::effects::{Access, MemoryUse, Move, Spot};
use crate::state::{CHECKED, GENERAL, Local, Part};
use crate::step::{BELOW_STACK, RED_ZONE, Step};
use crate::{origins, shadow};
use core::mem::offset_of;
use memtether_translator::iced_x86::Register;
use memtether_translator::{Alu, Assembler, Condition, Emitter, Mem, Reg, Size, Thread, Variant};

pub const ADDRESS: Reg = Reg::Rdx;
pub const VALUE: Reg = Reg::Rcx;
pub const SPARE: Reg = Reg::Rsi;
pub const SHADOW: Mem = Mem::at(ADDRESS, 0).shadow();

/// Puts the access's address in `ADDRESS`, and leaves anything unusual about it to `step`. Says if the flags are in `ax`.
pub fn open(code: &mut Emitter, access: Access, step: &'static Step) -> bool {
    let (instruction, keeps_flags) = (code.instruction(), code.flags_are_live());
    let operand = address(code, access.spot, ADDRESS);
    [ADDRESS, VALUE, SPARE].into_iter().for_each(|register| code.borrow(register));
    code.lea(ADDRESS, operand);
    if keeps_flags {
        code.borrow(Reg::Rax);
        code.flags_to_ax();
    }
    let step = step.as_argument();
    let restore_flags: fn(&mut Assembler) = if keeps_flags { Assembler::flags_from_ax } else { |_| {} };
    // The two special shadows have bit 6 without bit 7, as few others do.
    for (offset, size) in Size::pieces(access.size) {
        code.load(size, VALUE, SHADOW.plus(offset));
        code.lea(SPARE, Mem::sum(VALUE, VALUE));
        code.not(VALUE);
        code.alu(Alu::And, Size::Qword, VALUE, SPARE);
        code.alu(Alu::And, Size::Qword, VALUE, Thread::local_operand(offset_of!(Local, high_bits)));
        code.hand_over_if(Condition::NOT_ZERO, restore_flags, Step::run, step);
    }
    let is_in_frame = instruction.memory_base() == Register::RSP && operand.displacement >= -(RED_ZONE as i32);
    if access.spot == Spot::Operand && !is_in_frame {
        code.lea(VALUE, Mem::at(ADDRESS, (RED_ZONE + BELOW_STACK) as i32));
        code.alu(Alu::Sub, Size::Qword, VALUE, Reg::Rsp);
        code.alu_constant(Alu::Cmp, Size::Qword, VALUE, BELOW_STACK as i32);
        code.hand_over_if(Condition::BELOW, restore_flags, Step::run, step);
    }
    let is_on_stack =
        access.spot != Spot::Operand || matches!(instruction.memory_base(), Register::RSP | Register::RBP);
    if access.writes && !is_on_stack {
        code.test(Size::Dword, ADDRESS, (shadow::STRETCH - access.size.next_power_of_two()) as i32);
        code.hand_over_if(Condition::ZERO, restore_flags, Step::run, step);
    }
    keeps_flags
}

/// A store of written bits to memory that was not.
pub fn first_write(code: &mut Emitter, access: Access) {
    let keeps_flags = open(code, access, Step::prepare(code.instruction(), MemoryUse::Plain(access)));
    store_zeros(code, SHADOW, access.size);
    if keeps_flags {
        code.flags_from_ax();
    }
    code.restore();
}

/// Returns the registers that may hold unwritten bits afterwards.
pub fn copy(code: &mut Emitter, copy: Move, memory: MemoryUse, dirty: Variant) -> Variant {
    let keeps_flags = match memory {
        MemoryUse::Plain(access) => open(code, access, Step::prepare(code.instruction(), memory)),
        _ => false,
    };
    code.borrow(VALUE);
    let source = match copy.from {
        Some(part) => (dirty & part.bit() != 0).then(|| Local::shadow_operand(part)),
        None => Some(SHADOW),
    };
    match (copy.to, source) {
        (Some(to), _) => to_register(code, copy, to, source, dirty),
        (None, Some(source)) => copy_shadow(code, SHADOW, source, copy.size),
        (None, None) => store_zeros(code, SHADOW, copy.size),
    }
    if source.is_some() {
        follow_origin(code, copy);
    }
    if keeps_flags {
        code.flags_from_ax();
    }
    let Some(to) = copy.to else {
        code.restore();
        return dirty;
    };
    if to.bit() & GENERAL == 0 {
        code.restore();
        return dirty | to.bit();
    }
    settle(code, to, dirty)
}

/// Has the instruction run in the variant that a general register's new shadow calls for. Often it is wholly written.
pub fn settle(code: &mut Emitter, to: Part, dirty: Variant) -> Variant {
    code.load(Size::Qword, VALUE, Local::shadow_operand(Part { offset: 0, ..to }));
    code.retry_unless_rcx_is_zero(dirty | to.bit() | CHECKED);
    code.restore();
    dirty & !to.bit()
}

fn copy_shadow(code: &mut Emitter, to: Mem, from: Mem, length: usize) {
    for (offset, size) in Size::pieces(length) {
        code.load(size, VALUE, from.plus(offset));
        code.store(size, to.plus(offset), VALUE);
    }
}

fn to_register(code: &mut Emitter, copy: Move, to: Part, source: Option<Mem>, dirty: Variant) {
    let target = Local::shadow_operand(to);
    if copy.size > 8 {
        let length = source.map_or(0, |_| copy.size);
        source.into_iter().for_each(|source| copy_shadow(code, target, source, length));
        return store_zeros(code, target.plus(length as i32), to.register_size() - length);
    }
    let size_of = |length| Size::pieces(length).next().map_or(Size::Qword, |(_, size)| size);
    match source {
        Some(source) if copy.extends_sign => code.load_signed(size_of(copy.size), VALUE, source),
        Some(source) => code.load(size_of(copy.size), VALUE, source),
        None => code.load_constant(VALUE, 0),
    }
    if to.size == 4 && copy.extends_sign {
        code.load(Size::Dword, VALUE, VALUE);
    }
    store_value(code, to, dirty);
}

/// Makes `VALUE` the shadow of a part of at most eight bytes, or of a vector's low lane.
pub fn store_value(code: &mut Emitter, to: Part, dirty: Variant) {
    let (target, whole) = (Local::shadow_operand(to), Local::shadow_operand(Part { offset: 0, ..to }));
    if to.replaces_all() {
        code.store(Size::Qword, target, VALUE);
        store_zeros(code, target.plus(8), to.register_size() - 8);
    } else {
        if dirty & to.bit() == 0 {
            store_zeros(code, whole, 8);
        }
        code.store(if to.size == 1 { Size::Byte } else { Size::Word }, target, VALUE);
    }
}

/// Points `SPARE` at the origin table's entry for the word at `ADDRESS`, which is rounded down into `VALUE`.
fn find_entry(code: &mut Emitter) {
    code.load(Size::Qword, VALUE, ADDRESS);
    code.alu_constant(Alu::And, Size::Qword, VALUE, -8);
    code.lea(SPARE, Mem::sum(VALUE, VALUE));
    code.alu_constant(Alu::And, Size::Dword, SPARE, (origins::ENTRIES as i32 - 1) * 16);
    code.alu(Alu::Add, Size::Qword, SPARE, Thread::local_operand(offset_of!(Local, origin_table)));
}

pub fn follow_origin(code: &mut Emitter, copy: Move) {
    let (word, origin) = (Mem::at(SPARE, 0), Mem::at(SPARE, 8));
    match (copy.from, copy.to) {
        (Some(from), Some(to)) => {
            copy_shadow(code, Local::origin_operand(to.location), Local::origin_operand(from.location), 8);
        }
        (None, Some(to)) => {
            // In a vector, the origin that matters is that of the first word that has unwritten bits.
            for _ in 1..copy.size / 8 {
                code.alu_constant(Alu::Cmp, Size::Qword, SHADOW, 0);
                code.lea(VALUE, Mem::at(ADDRESS, 8));
                code.move_if(Condition::ZERO, ADDRESS, VALUE);
            }
            find_entry(code);
            code.alu(Alu::Cmp, Size::Qword, VALUE, word);
            code.move_if(Condition::ZERO, ADDRESS, origin);
            code.store(Size::Qword, Local::origin_operand(to.location), ADDRESS);
        }
        (Some(from), None) => {
            for (offset, size) in Size::pieces(copy.size) {
                if offset != 0 {
                    code.lea(ADDRESS, Mem::at(ADDRESS, 8));
                }
                code.alu_constant(Alu::Cmp, size, SHADOW, 0);
                let is_written = code.skip_if(Condition::ZERO);
                find_entry(code);
                code.store(Size::Qword, word, VALUE);
                copy_shadow(code, origin, Local::origin_operand(from.location), 8);
                code.bind(is_written);
            }
        }
        (None, None) => {}
    }
}
