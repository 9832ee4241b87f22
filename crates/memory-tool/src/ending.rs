//! The end of a process: leaks, crashes and the exit status.

use crate::report::{self, Access};
use crate::state::{CALLEE_SAVED, Local, UNWATCHED, locations};
use crate::step::{self, RED_ZONE};
use alloc::vec::Vec;
use core::ops::Range;
use memtether_checker::block::{Block, NULL_LIMIT};
use memtether_checker::leaks::{self, Running, Threads};
use memtether_checker::reporter;
use memtether_finding::Kind;
use memtether_finding::raw::Event;
use memtether_sys::{linux, process};
use memtether_translator::iced_x86::{Decoder, Instruction, OpKind};
use memtether_translator::{Reg, Signal, Thread, memory};

pub fn forked(thread: &Thread) {
    if Local::of(thread).had_company {
        leaks::note_lost_threads();
    }
}

/// A thread that has been stopped may be anywhere. The one that is exiting is in a call, and needs fewer registers.
pub fn running(thread: &Thread, is_exiting: bool) -> (Running, Range<usize>) {
    let (stack_pointer, registers) = if is_exiting {
        (thread[Reg::Rsp], locations(CALLEE_SAVED).map(|location| thread.registers()[location]).collect())
    } else {
        let halves = thread.xmm().as_flattened().as_chunks().0.iter().map(|&word| usize::from_le_bytes(word));
        (thread[Reg::Rsp].saturating_sub(RED_ZONE), thread.registers().iter().copied().chain(halves).collect())
    };
    (Running { thread_pointer: thread.fs_base, stack_pointer, registers }, Local::of(thread).checker.stack())
}

pub fn exiting(thread: &mut Thread, others: &[&Thread], status: i32) -> i32 {
    let threads: Vec<_> = others.iter().map(|other| running(other, false)).chain([running(thread, true)]).collect();
    leaks::check_at_exit(Threads::Stopped(&threads));
    crate::hooks::heap::say_if_unused();
    reporter::close(status).unwrap_or(status)
}

pub fn crashed(thread: &mut Thread, signal: &Signal) {
    if signal.is_fault() && [linux::SIGSEGV, linux::SIGBUS].contains(&signal.number()) {
        report_fault(thread, signal);
    } else if (signal.number(), signal.code()) == (linux::SIGFPE, linux::FPE_INTDIV as i32) {
        report_division(thread);
    }
    if let Some(status) = reporter::close(128 + signal.number() as i32) {
        process::exit(status);
    }
}

fn instruction_at(pc: usize) -> Instruction {
    let bytes: Vec<u8> = (pc..pc + 15).map_while(|address| memory::read(address).ok()).collect();
    Decoder::with_ip(64, &bytes, pc as u64, 0).decode()
}

fn report_division(thread: &Thread) {
    let instruction = instruction_at(thread.pc);
    let mut divisor = step::value_of(thread, instruction.op0_register()).to_le_bytes();
    if instruction.op0_kind() == OpKind::Memory {
        let address = step::operand_address(thread, &instruction, 0, 0);
        let _ = memory::read_bytes(address, &mut divisor[..instruction.memory_size().size().min(8)]);
    }
    let message = if divisor == [0; 8] { "division by zero" } else { "a quotient does not fit its type" };
    report::send(thread, report::here(thread), Kind::UndefinedBehavior, |finding| {
        finding.event = Event::Rule { message: message.into() };
    });
}

fn report_fault(thread: &Thread, signal: &Signal) {
    /// A fault this close to the stack pointer means that the stack has run out.
    const NEAR_STACK_POINTER: usize = 64 << 10;
    let address = (signal.code() as u32 != linux::SI_KERNEL).then(|| signal.address());
    let (mut place, stack_pointer) = (report::here(thread), thread[Reg::Rsp]);
    let access = match () {
        () if signal.is_fetch() => Access::Execute,
        () if signal.is_write() => Access::Write,
        () => Access::Read,
    };
    if access == Access::Execute {
        if memory::read::<usize>(stack_pointer).is_ok() && crate::shadow::holds_return_address(stack_pointer) {
            place = report::caller_of_function(thread);
        }
    } else if address.is_some_and(|address| address.abs_diff(stack_pointer) < NEAR_STACK_POINTER) {
        let is_first_thread = process::id() == process::thread_id();
        let stack = Local::of(thread).checker.stack();
        let limit = if is_first_thread { process::limits(linux::RLIMIT_STACK)[0] } else { stack.len() as u64 };
        // The walk must not read the page that is not there.
        let mut pages = (stack_pointer..).step_by(memtether_sys::PAGE).take(NEAR_STACK_POINTER);
        if pages.find(|&page| memory::read::<usize>(page).is_ok()).is_none() {
            place.stack_pointer = usize::MAX / 2;
        }
        return report::send(thread, place, Kind::StackOverflow, |finding| {
            finding.event = Event::StackOverflow { limit: Some(limit).filter(|&limit| limit != u64::MAX) };
        });
    }
    let instruction = instruction_at(thread.pc);
    let is_plain = access != Access::Execute && thread.variant & UNWATCHED == 0 && !instruction.is_string_instruction();
    let size = Some(instruction.memory_size().size() as u64).filter(|&size| is_plain && size != 0 && address.is_some());
    let kind = if address.is_some_and(|it| it < NULL_LIMIT) { Kind::NullDereference } else { Kind::WildAccess };
    report::send(thread, place, kind, |finding| {
        finding.event = Event::Access { access: address.map(|_| access), address: address.map(|it| it as u64), size };
        finding.block = address.and_then(Block::at).filter(Block::was_ever_used).map(|block| block.describe());
    });
}
