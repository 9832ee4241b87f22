//! When the leak scan runs, and what it is told of the thread that asks for it.

mod interface;
mod watcher;

use crate::{host, libc, sanitizer_options, thread};
use alloc::vec::Vec;
use core::arch::naked_asm;
use core::ffi::c_int;
use memtether_checker::leaks::{self, Running, Threads};
use memtether_checker::{reporter, stacks};
use memtether_options::{Leaks, Options};
use memtether_sys::{lock::Lock, process, threads};

pub(crate) use watcher::{has_company, start};

/// An exit handler has no more frames under it than this, if `main` has returned or the last thread has ended.
const FRAMES_AFTER_MAIN: usize = 5;

/// The thread that has called `exit`, as it was then. The frames of `exit` itself are full of stale words.
static EXITING: Lock<Option<Running>> = Lock::new(None);

/// The registers that a call keeps. The caller's frame is just above them.
#[repr(C)]
struct Kept([usize; 6]);

impl Kept {
    fn thread(&self) -> Running {
        let stack_pointer = core::ptr::from_ref(self) as usize + size_of::<Self>();
        Running { thread_pointer: threads::thread_pointer(), stack_pointer, registers: self.0.to_vec() }
    }
}

/// Calls `work` with `argument` and the caller's registers. A naked function may jump to it.
#[unsafe(naked)]
extern "C" fn with_registers(argument: c_int, work: extern "C" fn(c_int, &Kept) -> c_int) -> c_int {
    naked_asm!(
        ".cfi_startproc",
        ".irp register, rbp, rbx, r12, r13, r14, r15",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "mov rax, rsi",
        "mov rsi, rsp",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "call rax",
        "add rsp, 56",
        ".cfi_adjust_cfa_offset -56",
        "ret",
        ".cfi_endproc",
    )
}

#[unsafe(naked)]
#[cfg_attr(not(feature = "static-link"), unsafe(export_name = "exit"))]
#[cfg_attr(feature = "static-link", unsafe(export_name = "__wrap_exit"))]
extern "C" fn exit(status: c_int) -> ! {
    extern "C" fn note(status: c_int, kept: &Kept) -> c_int {
        EXITING.lock().get_or_insert_with(|| kept.thread());
        status
    }
    extern "C" fn real_exit() -> usize {
        original!("exit" as extern "C" fn(c_int) -> !) as usize
    }
    naked_asm!(
        ".cfi_startproc",
        "push rdi",
        ".cfi_adjust_cfa_offset 8",
        "lea rsi, [rip + {note}]",
        "call {with_registers}",
        "call {real_exit}",
        "pop rdi",
        ".cfi_adjust_cfa_offset -8",
        "jmp rax",
        ".cfi_endproc",
        note = sym note,
        with_registers = sym with_registers,
        real_exit = sym real_exit,
    )
}

/// Call from an exit handler, with its caller.
pub(crate) fn check_at_exit(caller: stacks::Caller) {
    extern "C" fn check(has_main_returned: c_int, kept: &Kept) -> c_int {
        let noted = EXITING.lock().take().filter(|it| it.thread_pointer == threads::thread_pointer());
        let mut running = noted.unwrap_or_else(|| kept.thread());
        if has_main_returned != 0 {
            running = Running { stack_pointer: libc::main_stack_end(), registers: Vec::new(), ..running };
        }
        leaks::check_at_exit(threads_of(&running));
        0
    }
    if is_wanted() {
        let depth = thread::with(|state| stacks::addresses(&state.checker, caller, FRAMES_AFTER_MAIN + 1).len());
        let was_called = EXITING.lock().is_some();
        with_registers(
            (!was_called && depth <= FRAMES_AFTER_MAIN && process::id() == process::thread_id()).into(),
            check,
        );
    }
}

/// Call just before a check.
fn threads_of(caller: &Running) -> Threads<'_> {
    #[cfg(not(feature = "static-link"))]
    crate::guest::ignore_hosts_blocks();
    Threads::Caller(caller)
}

/// Gives the number of findings.
extern "C" fn check_now(wants_reachable: c_int, kept: &Kept) -> c_int {
    let found = count_findings(if wants_reachable == 0 { Leaks::Definite } else { Leaks::Reachable }, kept);
    if found > 0 && reporter::options().is_some_and(Options::halts) {
        process::exit(crate::start::close(0).unwrap_or(1));
    }
    found as c_int
}

fn count_findings(wanted: Leaks, kept: &Kept) -> u32 {
    if is_wanted() { leaks::check(threads_of(&kept.thread()), wanted).reported } else { 0 }
}

/// A check for a caller inside the runtime.
pub fn check_leaks(wanted: Leaks) -> leaks::Summary {
    /// Its frames have saved any register that they use, so the registers and the stack above hold all the program's.
    extern "C" fn note(_: c_int, kept: &Kept) -> c_int {
        ASKING.lock().push(kept.thread());
        0
    }
    static ASKING: Lock<Vec<Running>> = Lock::new(Vec::new());
    with_registers(0, note);
    let running = ASKING.lock().extract_if(.., |it| it.thread_pointer == threads::thread_pointer()).next();
    running.filter(|_| is_wanted()).map(|it| leaks::check(threads_of(&it), wanted)).unwrap_or_default()
}

/// The ways in which programs turn LeakSanitizer off work too.
fn is_wanted() -> bool {
    let is_turned_off = symbol!("__lsan_is_turned_off", ".weak");
    // SAFETY: it is null, or the program's function of the type that the sanitizer's header declares.
    let is_turned_off = unsafe { core::mem::transmute::<usize, Option<extern "C" fn() -> c_int>>(is_turned_off) };
    host().checks_leaks() && !sanitizer_options::is_off("detect_leaks") && is_turned_off.is_none_or(|ask| ask() == 0)
}
