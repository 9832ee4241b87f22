//! The code that goes before each instruction.

mod arithmetic;
mod moves;
pub mod stack;

use crate::effects::{self, Access, MemoryUse, Move, RegisterUse, Spot};
use crate::hooks;
use crate::state::{
    ARGUMENTS, CALLEE_SAVED, CHECKED, ENTERED, FLAGS, GENERAL, Local, Part, REGISTERS, RESULTS, SUSPECT, UNWATCHED,
};
use crate::step::Step;
use arithmetic::Operation;
use memtether_translator::iced_x86::{FlowControl, Instruction, Mnemonic, Register};
use memtether_translator::{Alu, Condition, Emitter, Mem, Reg, Size, Variant, layout};

pub fn instrument(code: &mut Emitter) {
    let (variant, instruction) = (code.variant(), code.instruction());
    let dirty = variant & REGISTERS;
    if variant & (SUSPECT | CHECKED | ENTERED) == 0 && hooks::instrument(code) {
        return;
    }
    if variant & UNWATCHED != 0 {
        return unwatched(code, dirty);
    }
    if variant & (SUSPECT | CHECKED) == 0 && memtether_tool_kit::requests::is_at(code) {
        code.call(crate::requests::serve, 0);
    }
    stack::mark_red_zone_of_leaf(code);
    let after = if variant & CHECKED == 0 { check(code, dirty, variant & SUSPECT != 0) } else { Some(dirty) };
    let Some(after) = after else { return };
    stack::follow(code);
    // What the ABI lets a function destroy is not worth following into it, or out of it.
    code.continue_in(match instruction.flow_control() {
        FlowControl::Return => after & (CALLEE_SAVED | RESULTS),
        _ if effects::is_call(instruction) => after & (CALLEE_SAVED | ARGUMENTS),
        _ => after,
    });
}

/// Checks resume when the function returns, or calls another. So that they can, its frame counts as written.
fn unwatched(code: &mut Emitter, dirty: Variant) {
    let instruction = code.instruction();
    match instruction.flow_control() {
        FlowControl::Return => {
            stack::release_return_address(code);
            code.continue_in(dirty);
        }
        _ if effects::is_call(instruction) => {
            stack::follow(code);
            code.continue_in(0);
        }
        _ => stack::define_growth(code),
    }
}

/// Returns the registers that may hold unwritten bits afterwards, or nothing if the instruction is run elsewhere.
fn check(code: &mut Emitter, dirty: Variant, is_suspect: bool) -> Option<Variant> {
    let instruction = code.instruction();
    let memory = match MemoryUse::of(instruction) {
        MemoryUse::Plain(access) if only_loads(instruction, access) && is_surely_written(instruction) => {
            MemoryUse::None
        }
        memory => memory,
    };
    let usage = if dirty == 0 { RegisterUse::default() } else { RegisterUse::of(instruction) };
    let touches_dirty = dirty & (usage.read | usage.merged) != 0;
    let has_clean_address = effects::address_registers(instruction).all(|part| dirty & part.bit() == 0);
    match memory {
        MemoryUse::None if !touches_dirty => return Some(dirty & !usage.replaced),
        MemoryUse::Plain(access) if !touches_dirty && loads_constant(code, access) => {
            return Some(dirty & !usage.replaced);
        }
        MemoryUse::Plain(_) if effects::reads_below_stack(instruction) => {
            code.hand_over(Step::run, Step::prepare(instruction, memory).as_argument());
            return None;
        }
        MemoryUse::Plain(access) if !touches_dirty && !is_suspect => {
            compare_with_zero(code, access, dirty | SUSPECT);
            return Some(dirty & !usage.replaced);
        }
        MemoryUse::Plain(access) if !touches_dirty && is_whole_store(instruction, access) => {
            moves::first_write(code, access);
            return Some(dirty & !usage.replaced);
        }
        _ => {}
    }
    let is_unchecked_load =
        matches!(memory, MemoryUse::None) && instruction.memory_size().size() != 0 && is_surely_written(instruction);
    if let Some(copy) = Move::of(instruction, memory).filter(|_| has_clean_address && !is_unchecked_load) {
        return Some(moves::copy(code, copy, memory, dirty));
    }
    if let Some(operation) = Operation::of(instruction, memory).filter(|it| has_clean_address && it.suits(code, dirty))
    {
        return Some(operation.emit(code, memory, dirty));
    }
    let step = Step::prepare(instruction, memory);
    let has_clean_inputs = dirty & usage.read == 0 && step.inputs.iter().all(|part| dirty & part.bit() == 0);
    if has_clean_inputs && dirty & usage.merged & !GENERAL == 0 && matches!(memory, MemoryUse::None) {
        // As `setne al` does, it writes a part of a register whose rest stays as it was.
        for &part in step.outputs.iter().filter(|part| dirty & usage.merged & part.bit() != 0) {
            store_zeros(code, Local::shadow_operand(part), part.size);
        }
        return Some(dirty & !usage.replaced);
    }
    if !is_suspect && dirty & usage.merged == 0 && check_narrow_inputs(code, step, dirty & usage.read, dirty) {
        return Some(dirty & !usage.replaced);
    }
    code.hand_over(Step::run, step.as_argument());
    None
}

/// An instruction often reads only the written part of a register. Returns false if it cannot be so.
fn check_narrow_inputs(code: &mut Emitter, step: &Step, read: Variant, dirty: Variant) -> bool {
    let parts = || step.inputs.iter().filter(|part| dirty & part.bit() != 0);
    let is_narrow = |part: &Part| part.size <= 8 && part.size < part.register_size();
    if read >> FLAGS != 0 || matches!(step.memory, MemoryUse::Irregular) || !parts().all(is_narrow) {
        return false;
    }
    for &part in parts() {
        code.borrow(Reg::Rcx);
        Size::pieces(part.size).for_each(|(_, size)| code.load(size, Reg::Rcx, Local::shadow_operand(part)));
        code.retry_unless_rcx_is_zero(dirty | SUSPECT);
    }
    code.restore();
    if let MemoryUse::Plain(access) = step.memory {
        compare_with_zero(code, access, dirty | SUSPECT);
    }
    true
}

fn is_whole_store(instruction: &Instruction, access: Access) -> bool {
    !access.reads && !access.is_masked && instruction.mnemonic() != Mnemonic::Pop
}

fn only_loads(instruction: &Instruction, access: Access) -> bool {
    !access.writes && instruction.mnemonic() != Mnemonic::Push
}

fn loads_constant(code: &Emitter, access: Access) -> bool {
    let instruction = code.instruction();
    only_loads(instruction, access)
        && instruction.is_ip_rel_memory_operand()
        && code.reader().is_constant(instruction.ip_rel_memory_address() as usize)
}

/// Loads that are not worth a check, or must not have one.
fn is_surely_written(instruction: &Instruction) -> bool {
    let is_constant = instruction.is_ip_rel_memory_operand();
    let is_thread_local = instruction.segment_prefix() == Register::FS && instruction.memory_base() == Register::None;
    is_constant && instruction.flow_control() != FlowControl::Next
        || hooks::by_design::is_scanner(instruction.ip() as usize)
        || is_thread_local && instruction.memory_index() == Register::None
        || effects::is_vector(instruction) && hooks::strings_at(instruction.ip() as usize) == hooks::Strings::Hidden
}

fn address(code: &mut Emitter, spot: Spot, scratch: Reg) -> Mem {
    match spot {
        Spot::Operand => code.address(scratch),
        Spot::Stack(distance) => Mem::at(Reg::Rsp, distance),
    }
}

fn store_zeros(code: &mut Emitter, shadow: Mem, length: usize) {
    Size::pieces(length).for_each(|(offset, size)| code.store_constant(size, shadow.plus(offset), 0));
}

/// All that an access needs while no unwritten bits are about.
fn compare_with_zero(code: &mut Emitter, access: Access, otherwise: Variant) {
    let instruction = code.instruction();
    let is_in_frame = instruction.memory_base() == Register::RSP && instruction.memory_index() == Register::None;
    if is_whole_store(instruction, access) && (is_in_frame || access.spot != Spot::Operand) {
        let shadow = address(code, access.spot, Reg::Rcx).shadow();
        return store_zeros(code, shadow, access.size);
    }
    if access.is_masked {
        leave_if_wild(code, otherwise);
    }
    if code.flags_are_live() {
        for (offset, size) in Size::pieces(access.size) {
            let shadow = address(code, access.spot, Reg::Rcx).shadow();
            code.borrow(Reg::Rcx);
            code.load(size, Reg::Rcx, shadow.plus(offset));
            code.retry_unless_rcx_is_zero(otherwise);
            code.restore();
        }
    } else {
        let shadow = address(code, access.spot, Reg::Rcx).shadow();
        if access.size > 16 && access.size.is_multiple_of(8) {
            let is_free = |&it: &Reg| shadow.base != Some(it) && shadow.index.is_none_or(|(index, _)| index != it);
            let sum = [Reg::Rax, Reg::Rdx, Reg::Rsi].into_iter().find(is_free).expect("an address has two registers");
            code.borrow(sum);
            code.load(Size::Qword, sum, shadow);
            (8..access.size as i32)
                .step_by(8)
                .for_each(|offset| code.alu(Alu::Or, Size::Qword, sum, shadow.plus(offset)));
            code.retry_if(Condition::NOT_ZERO, otherwise);
        } else {
            for (offset, size) in Size::pieces(access.size) {
                code.alu_constant(Alu::Cmp, size, shadow.plus(offset), 0);
                code.retry_if(Condition::NOT_ZERO, otherwise);
            }
        }
        code.restore();
    }
    if instruction.mnemonic() == Mnemonic::Push {
        store_zeros(code, Mem::at(Reg::Rsp, instruction.stack_pointer_increment()).shadow(), access.size);
    }
}

/// With an empty mask, any address will do, even one that has no shadow. Such an address has a bit set from bit 45 up.
fn leave_if_wild(code: &mut Emitter, otherwise: Variant) {
    const { assert!(layout::END == 1 << 45) };
    for shift in [0, 3] {
        let (address, mut shifted) = (code.address(Reg::Rcx), Mem::default());
        shifted.index = Some((Reg::Rcx, shift));
        code.borrow(Reg::Rcx);
        code.lea(Reg::Rcx, address);
        code.lea(Reg::Rcx, shifted);
        code.raw(&[0x48, 0x0f, 0xc9]); // bswap rcx
        code.load(Size::Word, Reg::Rcx, Reg::Rcx);
        code.retry_unless_rcx_is_zero(otherwise);
        code.restore();
    }
}
