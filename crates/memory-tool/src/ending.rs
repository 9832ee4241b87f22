//! The end of a process: leaks, crashes and the exit status.

use crate::report::{self, Access};
use crate::state::{Local, UNWATCHED};
use crate::step::RED_ZONE;
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use memtether_checker::block::{Block, NULL_LIMIT};
use memtether_checker::leaks::{self, Running, Threads};
use memtether_checker::reporter;
use memtether_finding::raw::Event;
use memtether_finding::{Blame, Kind};
use memtether_sys::{linux, once::Once, process, syscall::syscall};
use memtether_translator::{Launch, Reg, Signal, Thread, memory};

static LAUNCH: Once<&'static Launch> = Once::new();
/// The process that has told the first one of its findings.
static TELLER: AtomicU32 = AtomicU32::new(0);

pub fn start(launch: &'static Launch) {
    LAUNCH.get_or_init(|| launch);
}

/// The run's processes share a segment of memory, whose existence says that one of them has had a finding.
fn segment(flags: usize) -> Option<usize> {
    let key = LAUNCH.get()?.run as u32 | 1;
    // SAFETY: no memory is involved.
    unsafe { syscall(linux::__NR_shmget, [key as usize, 1, flags]) }.ok()
}

/// Call whenever the process may be about to end or to become another program.
#[inline]
pub fn pass_on_findings() {
    const CREATE_FOR_ALL: usize = 0o1666;
    if reporter::has_findings() && TELLER.swap(process::id(), Relaxed) != process::id() {
        let first = LAUNCH.get().map_or(0, |launch| launch.first_process);
        // SAFETY: signal zero only asks whether the process exists.
        if first != process::id() && unsafe { syscall(linux::__NR_kill, [first as usize, 0]) }.is_ok() {
            segment(CREATE_FOR_ALL);
        }
    }
}

pub fn before_exec() {
    if reporter::has_findings() && LAUNCH.get().is_some_and(|launch| launch.first_process == process::id()) {
        segment(0o1666);
    }
}

fn status_after_findings(own: i32) -> Option<i32> {
    pass_on_findings();
    let closed = reporter::close(own);
    let launch = LAUNCH.get()?;
    if launch.first_process != process::id() {
        return None;
    }
    // SAFETY: it only removes the segment.
    let others = segment(0).map(|segment| unsafe { syscall(linux::__NR_shmctl, [segment, 0, 0]) });
    closed.or(others.and(match launch.options.error_exitcode {
        None if own as u8 == 0 => Some(1),
        status => status.filter(|&status| status != 0).map(i32::from),
    }))
}

/// `red_zone` is how much below the stack pointer may be in use.
fn running(thread: &Thread, red_zone: usize) -> (Running, Range<usize>) {
    let halves = thread.xmm().as_flattened().as_chunks().0.iter().map(|&word| usize::from_le_bytes(word));
    let registers =
        thread.registers().iter().copied().chain(halves).take(if red_zone == 0 { 16 } else { 48 }).collect();
    let running = Running { thread_pointer: thread.fs_base, stack_pointer: thread[Reg::Rsp] - red_zone, registers };
    (running, Local::of(thread).checker.stack())
}

pub fn exiting(thread: &mut Thread, others: &[&Thread], status: i32) -> i32 {
    let threads: Vec<_> = others.iter().map(|other| running(other, RED_ZONE)).chain([running(thread, 0)]).collect();
    leaks::check_at_exit(Threads::Stopped(&threads));
    crate::hooks::heap::say_if_unused();
    status_after_findings(status).unwrap_or(status)
}

pub fn crashed(thread: &mut Thread, signal: &Signal) {
    if signal.is_fault() && [linux::SIGSEGV, linux::SIGBUS].contains(&signal.number()) {
        report_fault(thread, signal);
    }
    if let Some(status) = status_after_findings(128 + signal.number() as i32) {
        process::exit(status);
    }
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
        return report::send(thread, place, Kind::StackOverflow, None, |finding| {
            finding.event = Event::StackOverflow { limit: Some(limit).filter(|&limit| limit != u64::MAX) };
        });
    }
    let kind = if address.is_some_and(|it| it < NULL_LIMIT) { Kind::NullDereference } else { Kind::WildAccess };
    report::send(thread, place, kind, None, |finding| {
        finding.event =
            Event::Access { access: address.map(|_| access), address: address.map(|it| it as u64), size: None };
        finding.block = address.and_then(Block::at).filter(Block::was_ever_used).map(|block| block.describe());
        if thread.variant & UNWATCHED != 0 && finding.blame.is_none() {
            finding.blame = Some(Blame::Caller);
        }
    });
}
