//! Following the stack pointer: a new frame is unwritten, and so is one that has been left.
//!
//! Code may keep values in the red zone while it moves the stack pointer, so each rule needs a sign that it does not.

use crate::shadow::{self, RETURN_ADDRESS};
use crate::step::RED_ZONE;
use crate::{effects, hooks};
use memtether_translator::iced_x86::{Code, FlowControl, Instruction, Mnemonic, OpKind, Register};
use memtether_translator::{Alu, Arrival, Condition, Emitter, Flow, Mem, Reg, Size, Thread};

const TOP: Mem = Mem::at(Reg::Rsp, 0).shadow();
/// A larger move of the stack pointer is taken for a switch to another stack.
const LARGEST_FRAME: usize = 64 << 20;
/// A smaller frame is not worth marking when it is left, since it lies in the caller's red zone.
const SMALLEST_RELEASED: i32 = 96;

pub fn follow(code: &mut Emitter) {
    let instruction = code.instruction();
    match instruction.code() {
        Code::Call_rel32_64 | Code::Call_rm64 => code.store_constant(Size::Qword, TOP.plus(-8), RETURN_ADDRESS as i32),
        Code::Retnq => release_return_address(code),
        Code::Leaveq
            if leads_to_return(code.neighbours().1) && !code.flags_are_live() && !hooks::is_generated(code.pc()) =>
        {
            release_up_to_rbp(code)
        }
        Code::Push_r64 if is_frame_of_one_word(code) => mark_unwritten(code, -8, 0),
        _ if instruction.op0_kind() == OpKind::Register && instruction.op0_register() == Register::RSP => moved(code),
        _ if is_frame_setup(instruction) => mark_red_zone_of_unoptimised_leaf(code),
        _ => {}
    }
}

pub fn release_return_address(code: &mut Emitter) {
    code.store_constant(Size::Qword, TOP, -1);
}

pub fn define_growth(code: &mut Emitter) {
    let instruction = code.instruction();
    let distance = match instruction.mnemonic() {
        Mnemonic::Push => instruction.stack_pointer_increment(),
        _ if instruction.op0_register() == Register::RSP => constant_move(instruction).unwrap_or(0),
        _ => 0,
    };
    super::store_zeros(code, TOP.plus(distance), distance.min(0).unsigned_abs() as usize);
}

fn constant_move(instruction: &Instruction) -> Option<i32> {
    let is_plain_offset = instruction.memory_base() == Register::RSP && instruction.memory_index() == Register::None;
    match instruction.mnemonic() {
        Mnemonic::Add => instruction.try_immediate(1).ok().map(|value| value as i32),
        Mnemonic::Sub => instruction.try_immediate(1).ok().map(|value| (value as i32).wrapping_neg()),
        Mnemonic::Lea if is_plain_offset => Some(instruction.memory_displacement64() as i32),
        _ => None,
    }
}

fn moved(code: &mut Emitter) {
    let (instruction, (before, after)) = (code.instruction(), code.neighbours());
    let source = instruction.op1_register();
    match constant_move(instruction) {
        Some(distance @ ..0) => {
            let since_push = before.rsplit(|it| it.mnemonic() == Mnemonic::Push).next().unwrap_or(before);
            let is_prologue = since_push.len() < before.len() || code.arrival() != Arrival::Plain;
            // Inline assembly steps over the red zone by 128 bytes or more.
            let is_red_zone_dead =
                !since_push.iter().any(uses_red_zone) && (is_prologue || distance > -(RED_ZONE as i32));
            mark_unwritten(code, distance, if is_red_zone_dead { 0 } else { -(RED_ZONE as i32) });
        }
        Some(distance @ SMALLEST_RELEASED..) if leads_to_return(after) => mark_unwritten(code, 0, distance),
        Some(_) => {}
        None if instruction.op1_kind() != OpKind::Register || hooks::is_generated(code.pc()) => {}
        None if instruction.mnemonic() == Mnemonic::Sub => code.call(grow_by, source.number()),
        None if instruction.mnemonic() == Mnemonic::Mov && is_computed_from_rsp(before, source) => {
            code.call(grow_to, source.number());
        }
        None => {}
    }
}

/// Clang makes room for a word of locals by ending the prologue with `push rax`. Code that only saves `rax` that way
/// neither writes the word nor takes its address.
fn is_frame_of_one_word(code: &Emitter) -> bool {
    let (before, after) = code.neighbours();
    let is_push = |it: &Instruction| it.code() == Code::Push_r64;
    let is_of_prologue = |it: &Instruction| is_push(it) || is_frame_setup(it) || it.code() == Code::Endbr64;
    let uses_word = |it: &Instruction| {
        let is_the_word = match it.memory_base() {
            Register::RSP => it.memory_displacement64() < 8,
            Register::RBP => uses_red_zone(it) && before.iter().any(is_frame_setup),
            _ => false,
        };
        is_the_word && (it.op0_kind() == OpKind::Memory || it.mnemonic() == Mnemonic::Lea)
            || it.mnemonic() == Mnemonic::Mov && it.op1_register() == Register::RSP && !is_frame_setup(it)
    };
    code.instruction().op0_register() == Register::RAX
        && matches!(code.arrival(), Arrival::Call | Arrival::IndirectCall)
        && before.iter().all(is_of_prologue)
        && after.iter().take_while(|it| keeps_stack_pointer(it) && it.stack_pointer_increment() == 0).any(uses_word)
}

/// As for `alloca`.
fn is_computed_from_rsp(before: &[Instruction], register: Register) -> bool {
    let writers = || before.iter().filter(|it| it.op0_kind() == OpKind::Register && it.op0_register() == register);
    writers().any(|it| it.mnemonic() == Mnemonic::Mov && it.op1_register() == Register::RSP)
        && writers().any(|it| matches!(it.mnemonic(), Mnemonic::Sub | Mnemonic::Add))
}

fn uses_red_zone(instruction: &Instruction) -> bool {
    matches!(instruction.memory_base(), Register::RSP | Register::RBP)
        && (instruction.memory_displacement64() as i64) < 0
}

/// Whether nothing but pops reads memory before the function ends.
fn leads_to_return(after: &[Instruction]) -> bool {
    after.last().is_some_and(|last| last.flow_control() == FlowControl::Return)
        && after.iter().all(|it| it.op_kinds().all(|kind| kind != OpKind::Memory))
}

fn is_frame_setup(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Mov
        && (instruction.op0_register(), instruction.op1_register()) == (Register::RBP, Register::RSP)
}

fn keeps_stack_pointer(instruction: &Instruction) -> bool {
    instruction.op0_register() != Register::RSP && !effects::is_call(instruction)
}

/// Comes before the checks of an instruction, which may be a function's first.
pub fn mark_red_zone_of_leaf(code: &mut Emitter) {
    if !code.neighbours().0.is_empty() || !matches!(code.arrival(), Arrival::Call | Arrival::IndirectCall) {
        return;
    }
    let block = || [code.instruction()].into_iter().chain(code.neighbours().1);
    let is_local = |it: &Instruction| it.memory_base() == Register::RSP && uses_red_zone(it);
    if block().all(keeps_stack_pointer) && block().any(is_local) {
        mark_unwritten(code, -(RED_ZONE as i32), 0);
    }
}

/// After `push rbp`, which would have destroyed anything there.
fn mark_red_zone_of_unoptimised_leaf(code: &mut Emitter) {
    let (before, after) = code.neighbours();
    let is_after_push = before.last().is_some_and(|it| it.mnemonic() == Mnemonic::Push);
    if is_after_push && after.iter().all(keeps_stack_pointer) && after.iter().any(uses_red_zone) {
        mark_unwritten(code, -(RED_ZONE as i32), 0);
    }
}

/// From and to these distances from the stack pointer.
fn mark_unwritten(code: &mut Emitter, from: i32, to: i32) {
    const UNROLLED: i32 = 64;
    const LOOPED: i32 = 2048;
    let length = to.saturating_sub(from);
    // Generated code may build a frame before it moves the stack pointer over it.
    if length <= 0 || length as usize > LARGEST_FRAME || hooks::is_generated(code.pc()) {
        return;
    }
    if length > LOOPED || length > 2 * UNROLLED && code.flags_are_live() {
        return code.call(mark_by_helper, (from as u32 as usize) << 32 | length as usize);
    }
    let looped = if length > 2 * UNROLLED { length / UNROLLED * UNROLLED } else { 0 };
    if looped != 0 {
        code.borrow(Reg::Rcx);
        code.load_constant(Reg::Rcx, (looped - UNROLLED) as usize);
        let (start, line) = (code.here(), Mem::sum(Reg::Rsp, Reg::Rcx).plus(from).shadow());
        (0..UNROLLED).step_by(8).for_each(|offset| code.store_constant(Size::Qword, line.plus(offset), -1));
        code.alu_constant(Alu::Sub, Size::Qword, Reg::Rcx, UNROLLED);
        code.repeat_if(Condition::NOT_BELOW, start);
        code.restore();
    }
    for (offset, size) in Size::pieces((length - looped) as usize) {
        code.store_constant(size, TOP.plus(from + looped + offset), -1);
    }
}

fn release_up_to_rbp(code: &mut Emitter) {
    const LARGEST: i32 = 16 << 10;
    code.borrow(Reg::Rcx);
    code.lea(Reg::Rcx, Mem::at(Reg::Rbp, -SMALLEST_RELEASED));
    code.alu(Alu::Sub, Size::Qword, Reg::Rcx, Reg::Rsp);
    code.alu_constant(Alu::Cmp, Size::Qword, Reg::Rcx, LARGEST);
    let is_unsuitable = code.skip_if(Condition::ABOVE);
    let (start, word) = (code.here(), Mem::sum(Reg::Rsp, Reg::Rcx).shadow());
    [0, 8].into_iter().for_each(|offset| code.store_constant(Size::Qword, word.plus(offset), -1));
    code.alu_constant(Alu::Sub, Size::Qword, Reg::Rcx, 16);
    code.repeat_if(Condition::NOT_BELOW, start);
    code.bind(is_unsuitable);
    code.restore();
}

/// A stack that is a heap block may overflow, and what lies beyond it must stay forbidden.
fn mark(start: usize, length: usize) -> Flow {
    if length <= LARGEST_FRAME && shadow::room(start).is_none_or(|room| room >= length) {
        shadow::fill(start..start.saturating_add(length), shadow::UNWRITTEN);
    }
    Flow::Resume
}

fn mark_by_helper(thread: &mut Thread, packed: usize) -> Flow {
    mark(thread[Reg::Rsp].wrapping_add_signed(packed as isize >> 32), packed as u32 as usize)
}

fn grow_by(thread: &mut Thread, register: usize) -> Flow {
    let length = thread.registers()[register];
    mark(thread[Reg::Rsp].wrapping_sub(length), length)
}

fn grow_to(thread: &mut Thread, register: usize) -> Flow {
    let start = thread.registers()[register];
    mark(start, thread[Reg::Rsp].wrapping_sub(start))
}
