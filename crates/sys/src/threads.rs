//! Stops the other threads with a signal, where a debugger would use `ptrace`.
//!
//! The signal is the one that glibc keeps for `setuid`, so programs can neither block it nor wait for it. A system call
//! that it interrupts is resumed, with the time that it had left.

use crate::file::File;
use crate::syscall::syscall;
use crate::{errno, linux, process, program};
use alloc::{boxed::Box, ffi::CString, format, vec::Vec};
use core::arch::naked_asm;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicUsize};

const SIGNAL: usize = 33;
/// How many naps a thread gets to stop in.
const PATIENCE: usize = 25_000;

/// Words of the kernel's `ucontext`.
const REGISTERS: core::ops::Range<usize> = 5..20;
const RAX: usize = 18;
const RSP: usize = 20;
const RIP: usize = 21;
const VECTORS: usize = 28;
const MASK: usize = 37;
/// Bytes of the saved vector state: where the SSE registers are, and a word that gives the size of the whole.
const XMM: usize = 160;
const STATE_SIZE: usize = 480;

/// The handler that was there before ours.
static LIBC_HANDLER: AtomicUsize = AtomicUsize::new(0);
/// Odd while threads are to stay stopped.
static ROUND: AtomicU32 = AtomicU32::new(0);

/// Where a thread is.
#[derive(Clone, Debug, Default)]
pub struct Running {
    pub thread_pointer: usize,
    pub stack_pointer: usize,
    /// Any words that it holds outside memory.
    pub registers: Vec<usize>,
}

/// A thread that a signal stopped. Its `registers` are the general ones.
pub struct Interrupted {
    pub thread: Running,
    pub instruction: usize,
    pub vectors: Vec<usize>,
}

/// What a signal carries a pointer to. It is freed only once the thread has answered, as a signal may come at any time.
#[derive(Default)]
struct Request {
    round: u32,
    /// Where the thread was waiting, and the system call that goes on with the wait.
    waiting: Option<(usize, usize)>,
    thread_pointer: AtomicUsize,
    context: AtomicUsize,
}

/// The threads go on when it is dropped.
pub struct Stopped(Vec<(u32, &'static Request)>);

pub fn nap() {
    let time = [0usize, 200_000];
    // SAFETY: the kernel reads a `timespec`.
    let _ = unsafe { syscall(linux::__NR_nanosleep, [time.as_ptr() as usize, 0]) };
}

pub fn thread_pointer() -> usize {
    const ARCH_GET_FS: usize = 0x1003;
    let mut pointer = 0usize;
    // SAFETY: the kernel writes one word.
    let _ = unsafe { syscall(linux::__NR_arch_prctl, [ARCH_GET_FS, &raw mut pointer as usize]) };
    pointer
}

fn others() -> impl Iterator<Item = u32> {
    let own = process::thread_id();
    crate::file::numbered_entries(c"/proc/self/task").into_iter().filter(move |&id| id != own)
}

pub fn is_alone() -> bool {
    is_alone_but_for(0)
}

pub fn is_alone_but_for(thread: u32) -> bool {
    others().all(|id| id == thread || never_runs(&system_call_of(id)))
}

/// Gives nothing if some thread does not stop within seconds. Only one thread may call it at a time.
pub fn stop_others() -> Option<Stopped> {
    install_handler();
    let round = (ROUND.load(Relaxed) + 1) | 1;
    ROUND.store(round, Release);
    let mut stopped = Stopped(Vec::new());
    for _ in 0..PATIENCE {
        let were_stopped = stopped.running().count();
        let mut awaited = 0;
        for id in others() {
            let request = stopped.0.iter().find(|it| it.0 == id).map(|it| it.1);
            if request.is_some_and(|request| request.context.load(Acquire) != 0) {
                continue;
            }
            let words = system_call_of(id);
            if !never_runs(&words) {
                awaited += 1;
                stopped.0.extend(request.is_none().then(|| (id, ask(id, round, &words))));
            }
        }
        // A thread that stopped during the listing may have started another first.
        if awaited == 0 && were_stopped == stopped.running().count() {
            return Some(stopped);
        }
        nap();
    }
    None
}

/// The number, the six arguments, the stack pointer and the instruction pointer of a thread that waits in the kernel.
fn system_call_of(id: u32) -> Vec<usize> {
    let path = CString::new(format!("/proc/self/task/{id}/syscall")).unwrap_or_default();
    let text = File::open(&path).and_then(|file| file.read_to_end()).unwrap_or_default();
    let number =
        |word: &str| word.strip_prefix("0x").map_or(word.parse().ok(), |it| usize::from_str_radix(it, 16).ok());
    core::str::from_utf8(&text).unwrap_or_default().split_whitespace().filter_map(number).collect()
}

/// A thread that has ended, or that the kernel runs for io_uring, has no instruction pointer.
fn never_runs(system_call: &[usize]) -> bool {
    system_call.last() == Some(&0)
}

fn ask(id: u32, round: u32, words: &[usize]) -> &'static Request {
    let waiting = match *words {
        [number, _, second, _, fourth, _, _, _, pc] => {
            resumption(number as u32, second, fourth, round).map(|it| (pc, it))
        }
        _ => None,
    };
    let request = &*Box::leak(Box::new(Request { round, waiting, ..Request::default() }));
    let mut information = [0usize; 16];
    information[..4].copy_from_slice(&[
        SIGNAL,
        linux::SI_QUEUE as u32 as usize,
        0,
        core::ptr::from_ref(request) as usize,
    ]);
    // SAFETY: the kernel reads a `siginfo`.
    let _ = unsafe {
        syscall(linux::__NR_rt_tgsigqueueinfo, [process::id() as usize, id as usize, SIGNAL, information.as_ptr() as _])
    };
    request
}

/// The kernel keeps the deadline of some calls. The rest are made again, but not if that could put off a timeout for ever.
fn resumption(number: u32, second: usize, fourth: usize, round: u32) -> Option<usize> {
    let is_timed = match number {
        linux::__NR_poll | linux::__NR_nanosleep => return Some(linux::__NR_restart_syscall as usize),
        linux::__NR_futex if fourth != 0 => return Some(linux::__NR_restart_syscall as usize),
        linux::__NR_clock_nanosleep if second == 0 => return Some(linux::__NR_restart_syscall as usize),
        linux::__NR_epoll_wait | linux::__NR_epoll_pwait => fourth as i32 >= 0,
        linux::__NR_epoll_pwait2 => fourth != 0,
        _ => false,
    };
    (!is_timed || round == 1).then_some(number as usize)
}

impl Stopped {
    pub fn running(&self) -> impl Iterator<Item = Interrupted> {
        self.0.iter().filter(|it| it.1.context.load(Acquire) != 0).map(|(_, request)| {
            // SAFETY: the thread waits in the handler, so the kernel's frame and the vector state in it are there.
            let word = |at: usize| unsafe { program::word(at) };
            let context = |index: usize| word(request.context.load(Relaxed) + index * 8);
            let vectors = context(VECTORS);
            let vectors = vectors + XMM..vectors + (word(vectors + STATE_SIZE) as u32 as usize).max(STATE_SIZE);
            let (thread_pointer, registers) = (request.thread_pointer.load(Relaxed), REGISTERS.map(context).collect());
            let thread = Running { thread_pointer, stack_pointer: context(RSP), registers };
            Interrupted { thread, instruction: context(RIP), vectors: vectors.step_by(8).map(word).collect() }
        })
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        ROUND.fetch_add(1, Release);
        futex(linux::FUTEX_WAKE_PRIVATE, i32::MAX as u32);
        for (_, request) in self.0.drain(..).filter(|it| it.1.context.load(Acquire) != 0) {
            // SAFETY: `ask` made it, and the handler is done with it.
            drop(unsafe { Box::from_raw(core::ptr::from_ref(request).cast_mut()) });
        }
    }
}

fn futex(operation: u32, value: u32) {
    // SAFETY: waiting and waking only read the word.
    let _ = unsafe { syscall(linux::__NR_futex, [ROUND.as_ptr() as usize, operation as usize, value as usize]) };
}

type Handler = extern "C" fn(i32, &[usize; 16], *mut usize);

/// It stays, since a signal may arrive after we have given up.
fn install_handler() {
    let flags = linux::SA_SIGINFO | linux::SA_RESTART | linux::SA_ONSTACK | linux::SA_RESTORER;
    let action =
        [handle as Handler as usize, flags as usize, return_from_signal as extern "C" fn() as usize, usize::MAX];
    let mut old = [0usize; 4];
    // SAFETY: both are the kernel's `sigaction`.
    let _ = unsafe { syscall(linux::__NR_rt_sigaction, [SIGNAL, action.as_ptr() as usize, old.as_mut_ptr() as _, 8]) };
    if old[0] != action[0] {
        LIBC_HANDLER.store(old[0], Relaxed);
    }
}

#[unsafe(naked)]
extern "C" fn return_from_signal() {
    naked_asm!("mov rax, {}", "syscall", const linux::__NR_rt_sigreturn)
}

extern "C" fn handle(signal: i32, information: &[usize; 16], context: *mut usize) {
    // SAFETY: the kernel passes a `ucontext`. Only `ask` queues this signal, and any other handler of it is libc's.
    unsafe {
        if information[1] as i32 != linux::SI_QUEUE {
            if let handler @ 2.. = LIBC_HANDLER.load(Relaxed) {
                core::mem::transmute::<usize, Handler>(handler)(signal, information, context);
            }
            return;
        }
        let request = &*(information[3] as *const Request);
        let (round, waiting) = (request.round, request.waiting);
        request.thread_pointer.store(thread_pointer(), Relaxed);
        request.context.store(context as usize, Release);
        while ROUND.load(Acquire) == round {
            futex(linux::FUTEX_WAIT_PRIVATE, round);
        }
        let was_interrupted = *context.add(RAX) == (errno::EINTR as usize).wrapping_neg();
        if let Some((pc, number)) = waiting.filter(|it| was_interrupted && it.0 == *context.add(RIP)) {
            (*context.add(RAX), *context.add(RIP)) = (number, pc - 2);
            if number == linux::__NR_restart_syscall as usize {
                resume(context);
            }
        }
    }
}

/// Goes back to a `syscall` instruction, which needs neither `rcx` nor `r11`. `sigreturn` would forget the deadline.
#[unsafe(naked)]
unsafe extern "C" fn resume(context: *mut usize) -> ! {
    naked_asm!(
        "mov rbx, rdi",
        "mov rcx, [rbx + 8 * {vectors}]",
        "mov eax, [rcx + {features}]",
        "mov edx, [rcx + {features} + 4]",
        "xrstor64 [rcx]",
        "mov eax, {set_mask}",
        "mov edi, {how}",
        "lea rsi, [rbx + 8 * {mask}]",
        "xor edx, edx",
        "mov r10d, 8",
        "syscall",
        "lea rsp, [rbx + 8 * {registers}]",
        ".irp register, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, r11, rcx",
        "pop \\register",
        ".endr",
        "popfq",
        "mov rsp, r11",
        "jmp rcx",
        vectors = const VECTORS,
        features = const STATE_SIZE - 8,
        set_mask = const linux::__NR_rt_sigprocmask,
        how = const linux::SIG_SETMASK,
        mask = const MASK,
        registers = const REGISTERS.start,
    )
}
