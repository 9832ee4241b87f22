//! The code that goes before each access, once there are threads. `memtether_abi::races` explains its test.

use crate::images::{self, Code};
use crate::local::{Local, act};
use core::mem::offset_of;
use memtether_abi::Bytes;
use memtether_abi::races::{CHUNK_BITS, GRANULE, Part, TABLE};
use memtether_checker::stacks::StackId;
use memtether_races::Key;
use memtether_tool_kit::here;
use memtether_translator::accesses::{Access, MemoryUse, Spot};
use memtether_translator::iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use memtether_translator::{Alu, Assembler, Condition, Emitter, Flow, Helper, Mem, Reg, Shift, Size, Thread};

const KEY: Mem = Thread::local_operand(offset_of!(Local, key));
const ADDRESS: Mem = Thread::local_operand(offset_of!(Local, address));
const CALLERS: Mem = Thread::local_operand(offset_of!(Local, callers));
const SPARE: Mem = Thread::local_operand(offset_of!(Local, spare));

const OFFSET: Reg = Reg::Rcx;
const FILTER: Reg = Reg::Rdx;
const WORD: Reg = Reg::Rsi;

const LONGEST: usize = 64;

fn absolute(table: usize, index: Reg) -> Mem {
    let mut operand = Mem::default().plus(table as i32);
    operand.index = Some((index, 3));
    operand
}

pub fn instrument(code: &mut Emitter) {
    use FlowControl::{Call, IndirectBranch, IndirectCall, Return};
    check_operand(code);
    // An indirect jump may be the end of a `longjmp`, or of a switch between fibers.
    if matches!(code.instruction().flow_control(), Call | IndirectCall | IndirectBranch | Return) {
        forget_callers(code);
    }
}

/// Control is about to leave the running function.
pub fn forget_callers(code: &mut Emitter) {
    code.store_constant(Size::Dword, CALLERS, 0);
}

fn check_operand(code: &mut Emitter) {
    let instruction = code.instruction();
    let access = match MemoryUse::of(instruction) {
        MemoryUse::Plain(access) if access.spot == Spot::Operand && !access.is_masked => access,
        MemoryUse::Irregular if instruction.has_lock_prefix() => Access {
            spot: Spot::Operand,
            size: instruction.memory_size().size(),
            reads: true,
            writes: true,
            is_masked: false,
        },
        MemoryUse::Irregular if instruction.is_string_instruction() && images::code_at(code.pc()) == Code::Program => {
            return follow_string(code);
        }
        _ => return,
    };
    let (is_on_stack, is_locked) = (
        instruction.memory_base() == Register::RSP,
        instruction.has_lock_prefix() || instruction.mnemonic() == Mnemonic::Xchg,
    );
    let bytes = Bytes { size: access.size as u64, writes: access.writes }.pack() as usize;
    match images::code_at(code.pc()) {
        Code::CLibrary => {}
        _ if is_private(instruction) => {}
        // Compilers make a fence of this.
        _ if is_locked
            && is_on_stack
            && instruction.mnemonic() == Mnemonic::Or
            && instruction.op1_kind() != OpKind::Register
            && instruction.immediate(1) == 0 => {}
        _ if is_locked => always(code, update, bytes),
        Code::Scheduler if !is_on_stack => always(code, synchronise, bytes),
        Code::Program if access.size <= LONGEST => unless_covered(code, access, bytes),
        _ => {}
    }
}

/// The global offset table, and the thread's header with its stack guard.
fn is_private(instruction: &Instruction) -> bool {
    let is_constant = instruction.memory_base() == Register::None && instruction.memory_index() == Register::None;
    instruction.is_ip_rel_memory_operand() && instruction.flow_control() != FlowControl::Next
        || instruction.segment_prefix() == Register::FS && is_constant && instruction.memory_displacement64() < 0x100
}

fn take_address(code: &mut Emitter) {
    let address = code.address(OFFSET);
    code.borrow(OFFSET);
    code.lea(OFFSET, address);
    code.store(Size::Qword, ADDRESS, OFFSET);
}

fn always(code: &mut Emitter, helper: Helper, bytes: usize) {
    take_address(code);
    code.call(helper, bytes);
}

/// From the address in `OFFSET`, to its offset there and to the address of its filter.
fn find_filter(code: &mut Assembler) {
    code.load(Size::Qword, FILTER, OFFSET);
    code.shift(Shift::Right, Size::Qword, FILTER, CHUNK_BITS as u8);
    code.load(Size::Qword, FILTER, absolute(TABLE.start, FILTER));
    code.alu(Alu::Add, Size::Qword, FILTER, OFFSET);
    code.alu_constant(Alu::And, Size::Qword, FILTER, -(GRANULE as i32));
    code.alu_constant(Alu::And, Size::Dword, OFFSET, GRANULE as i32 - 1);
}

fn test_filter(code: &mut Assembler, word: Reg, granule: usize, part: Part, writes: bool) {
    code.load(Size::Qword, word, Mem::at(FILTER, (granule * GRANULE) as i32));
    code.alu(Alu::Xor, Size::Qword, word, KEY);
    code.alu(Alu::And, Size::Qword, word, absolute(part.row(writes), OFFSET));
}

/// Sets the zero flag if the filters of all the granules cover the access.
fn test_filters(code: &mut Assembler, Access { size, writes, .. }: Access) {
    find_filter(code);
    for (granule, part) in Part::of_access(size).enumerate() {
        let has_failed = (granule != 0).then(|| code.skip_if(Condition::NOT_ZERO));
        test_filter(code, WORD, granule, part, writes);
        has_failed.into_iter().for_each(|label| code.bind(label));
    }
}

fn unless_covered(code: &mut Emitter, access: Access, bytes: usize) {
    take_address(code);
    code.borrow(FILTER);
    code.borrow_flags();
    if access.size > GRANULE {
        code.borrow(WORD);
        test_filters(code, access);
    } else {
        find_filter(code);
        test_filter(code, FILTER, 0, Part::Whole { size: access.size }, access.writes);
    }
    // An access that reaches a second granule gets another chance, out of the way.
    let try_both = |code: &mut Assembler, rejoin: u32| {
        if (2..=GRANULE).contains(&access.size) {
            code.alu_constant(Alu::Cmp, Size::Dword, OFFSET, (GRANULE - access.size + 1) as i32);
            let is_in_one = code.skip_if(Condition::BELOW);
            code.store(Size::Qword, SPARE, WORD);
            code.load(Size::Qword, OFFSET, ADDRESS);
            test_filters(code, access);
            code.load(Size::Qword, WORD, SPARE);
            code.repeat_if(Condition::ZERO, rejoin);
            code.bind(is_in_one);
        }
    };
    code.call_if(Condition::NOT_ZERO, try_both, check, bytes);
}

fn operand(thread: &Thread, bytes: usize) -> (usize, usize, bool) {
    let Bytes { size, writes } = Bytes::unpack(bytes as u64);
    (Local::of(thread).address.get(), size as usize, writes)
}

fn check(thread: &mut Thread, bytes: usize) -> Flow {
    let (address, size, writes) = operand(thread, bytes);
    let callers = &Local::of(thread).callers;
    act(thread, here(thread), |action| {
        action.callers = (callers.get() != 0).then(|| StackId(callers.get()));
        action.operand(address, size, writes);
        callers.set(action.callers.map_or(0, |stack| stack.0));
    });
    Flow::Resume
}

fn update(thread: &mut Thread, bytes: usize) -> Flow {
    let (address, size, _) = operand(thread, bytes);
    act(thread, here(thread), |action| action.thread.locked_update(address, size));
    Flow::Resume
}

fn synchronise(thread: &mut Thread, bytes: usize) -> Flow {
    let (address, size, writes) = operand(thread, bytes);
    act(thread, here(thread), |action| match writes {
        true => action.thread.release(Key::at(address)),
        false => action.thread.will_read(address, size),
    });
    Flow::Resume
}

/// Bits of the argument of [`move_string`], above the size of an element.
const REPEATS: usize = 1 << 8;
const READS: usize = 1 << 9;

/// How far a comparison or a search goes is not known beforehand.
fn follow_string(code: &mut Emitter) {
    let instruction = code.instruction();
    let is_string = |kind| matches!(kind, OpKind::MemoryESRDI | OpKind::MemorySegRSI);
    if instruction.op0_kind() == OpKind::MemoryESRDI {
        let (repeats, reads) = (instruction.has_rep_prefix(), is_string(instruction.op1_kind()));
        code.call(
            move_string,
            instruction.memory_size().size() | (usize::from(repeats) * REPEATS) | (usize::from(reads) * READS),
        );
    }
}

fn move_string(thread: &mut Thread, form: usize) -> Flow {
    const DOWNWARDS: usize = 1 << 10;
    let element = form % REPEATS;
    let length = element.saturating_mul(if form & REPEATS != 0 { thread[Reg::Rcx] } else { 1 });
    let start = |register| match thread.flags & DOWNWARDS {
        0 => thread[register],
        _ => thread[register].wrapping_add(element).wrapping_sub(length),
    };
    act(thread, here(thread), |action| {
        action.access(start(Reg::Rsi), if form & READS != 0 { length } else { 0 }, false);
        action.access(start(Reg::Rdi), length, true);
    });
    Flow::Resume
}
