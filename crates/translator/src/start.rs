//! The start of an engine: an executable that holds the core and some tools, and needs no other file.

use crate::load::{self, Launch, Problem, Program};
use crate::{Tool, layout, signals, switch, syscalls, tool, world};
use alloc::vec::Vec;
use core::arch::x86_64::__cpuid;
use core::ffi::CStr;
use core::fmt::{Display, Write};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use memtether_options::Options;
use memtether_sys::{Errno, errno, file::Stderr, process};

/// Makes a `no_std` `cdylib` into an engine. `$choose` is a `fn(&Options) -> &'static dyn Tool`.
///
/// Link it with `-nostdlib -Wl,-e,memtether_start,-Bsymbolic,-z,defs`.
#[macro_export]
macro_rules! engine {
    ($choose:expr) => {
        #[global_allocator]
        static ALLOCATOR: $crate::sys::allocator::Private = $crate::sys::allocator::Private;

        #[panic_handler]
        fn on_panic(info: &core::panic::PanicInfo) -> ! {
            $crate::sys::process::fail(format_args!("internal error: {info}"))
        }

        extern "C" fn memtether_main(stack: *const usize) -> ! {
            // SAFETY: this is the stack that the kernel made.
            unsafe { $crate::start(stack, $choose) }
        }

        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn memtether_start() -> ! {
            core::arch::naked_asm!("call memtether_relocate", "mov rdi, rsp", "call {}", sym memtether_main)
        }

        $crate::freestanding!();
    };
}

/// What a dynamic linker and a C library would otherwise provide.
#[doc(hidden)]
#[macro_export]
macro_rules! freestanding {
    () => {
        core::arch::global_asm!(
            ".irp name, memtether_relocate, memcpy, memmove, memset, memcmp, bcmp, strlen, rust_eh_personality, _Unwind_Resume",
            "    .globl \\name",
            "    .hidden \\name",
            ".endr",
            // Every relocation is relative. `DT_RELA` is 7 and `DT_RELASZ` is 8.
            "memtether_relocate:",
            "    lea rdi, [rip + __ehdr_start]",
            "    lea rax, [rip + _DYNAMIC]",
            "2:  cmp qword ptr [rax], 7",
            "    cmove rsi, [rax + 8]",
            "    cmp qword ptr [rax], 8",
            "    cmove rcx, [rax + 8]",
            "    add rax, 16",
            "    cmp qword ptr [rax], 0",
            "    jne 2b",
            "    add rsi, rdi",
            "3:  mov rax, [rsi + rcx - 24]",
            "    mov rdx, [rsi + rcx - 8]",
            "    add rdx, rdi",
            "    mov [rdi + rax], rdx",
            "    sub rcx, 24",
            "    jnz 3b",
            "    ret",
            "memcpy:",
            "memmove:",
            "    push rdi",
            "    call memtether_move",
            "    pop rax",
            "    ret",
            "memset:",
            "    push rdi",
            "    call memtether_fill",
            "    pop rax",
            "    ret",
            "memcmp:",
            "bcmp:",
            "    xor eax, eax",
            "    xor r8d, r8d",
            "4:  cmp r8, rdx",
            "    je 5f",
            "    movzx eax, byte ptr [rdi + r8]",
            "    movzx ecx, byte ptr [rsi + r8]",
            "    inc r8",
            "    sub eax, ecx",
            "    jz 4b",
            "5:  ret",
            "strlen:",
            "    mov rax, -1",
            "6:  inc rax",
            "    cmp byte ptr [rdi + rax], 0",
            "    jne 6b",
            "    ret",
            "rust_eh_personality:",
            "_Unwind_Resume:",
            "    ud2",
        );
    };
}

/// The engine's own code and data.
pub fn image() -> Range<usize> {
    unsafe extern "C" {
        static __ehdr_start: u8;
        static _end: u8;
    }
    &raw const __ehdr_start as usize..(&raw const _end as usize).next_multiple_of(memtether_sys::PAGE)
}

/// Loads the program and runs it.
///
/// # Safety
/// `stack` must be the stack pointer that the process started with, and nothing else may have run.
pub unsafe fn start(stack: *const usize, choose: fn(&Options) -> &'static dyn Tool) -> ! {
    layout::ALLOWANCE.set_caps(layout::ALLOWANCE.caps());
    if memtether_sys::allocator::Private::range().is_empty() {
        no_address_space();
    }
    // SAFETY: the caller's promise.
    let (launch, auxiliary) = unsafe { read_stack(stack) };
    let Some(mut launch) = launch else { process::fail(format_args!("this file is started by `memtether run`")) };
    let program = Program::open(launch.program).unwrap_or_else(|problem| refuse(&launch, problem));
    if program.checks_itself() {
        refuse(&launch, load::run_natively(&launch).into());
    }
    if program.is_privileged() {
        refuse(&launch, Problem::Unsupported("it is set-uid or set-gid, and would run without its rights"));
    }
    const SSE42_AND_XSAVE: u32 = 1 << 20 | 1 << 27;
    if __cpuid(1).ecx & SSE42_AND_XSAVE != SSE42_AND_XSAVE {
        refuse(&launch, Problem::Unsupported("this processor lacks SSE4.2 or XSAVE"));
    }
    launch.executable = program.path();
    let (tool, launch) = (choose(&launch.options), launch.publish());
    tool::install(tool);
    match layout::reserve(tool.wants_shadow()).and_then(|()| syscalls::start_break()) {
        Ok(()) => {}
        Err(Errno(errno::ENOENT)) => process::fail(format_args!("`run` needs /proc to be mounted")),
        Err(Errno(errno::EEXIST)) if layout::leave_legacy_layout() => refuse(launch, load::run_again(launch).into()),
        Err(Errno(errno::EEXIST)) => {
            process::fail(format_args!("the kernel has taken addresses that `run` needs; set vm.legacy_va_layout to 0"))
        }
        Err(_) => no_address_space(),
    }
    world::start();
    let thread = world::recruit();
    thread.shared().id.store(process::thread_id(), Relaxed);
    thread.take_segments();
    signals::start(thread);
    tool.start(launch);
    let stack = load::load(&program, thread, auxiliary).unwrap_or_else(|error| refuse(launch, error.into()));
    drop(program);
    if tool.wants_shadow() {
        layout::fill_high_gaps().unwrap_or_else(|_| no_address_space());
    }
    tool.thread_started(thread, stack);
    switch::run()
}

/// # Safety
/// As for [`start`].
unsafe fn read_stack(stack: *const usize) -> (Option<Launch>, Vec<[usize; 2]>) {
    // SAFETY: the kernel has put there a count, two lists of strings and a list of pairs. Each list ends in zero.
    unsafe {
        let mut words = (1..).map(|index| stack.add(index).read());
        let mut strings = || words.by_ref().take_while(|&it| it != 0).map(|it| CStr::from_ptr(it as _)).collect();
        let (arguments, environment) = (strings(), strings());
        let pairs = core::iter::from_fn(|| Some([words.next().filter(|&key| key != 0)?, words.next()?]));
        let auxiliary: Vec<_> = pairs.collect();
        let engine = auxiliary.iter().find(|[key, _]| *key == linux_raw_sys::auxvec::AT_EXECFN as usize);
        let launch = engine.and_then(|&[_, path]| Launch::read(CStr::from_ptr(path as _), arguments, environment));
        (launch, auxiliary)
    }
}

fn no_address_space() -> ! {
    process::fail(format_args!(
        "cannot reserve address space; `run` needs `ulimit -v unlimited`, and vm.overcommit_memory other than 2"
    ))
}

/// With the statuses that a shell gives.
fn refuse(launch: &Launch, problem: Problem) -> ! {
    let (reason, status): (&dyn Display, _) = match &problem {
        Problem::Unsupported(reason) => (reason, 126),
        Problem::System(Errno(errno::ENOENT)) => (&"it, or the interpreter that it names, does not exist", 127),
        Problem::System(Errno(errno::EACCES)) => (&"it is not an executable file", 126),
        Problem::System(Errno(errno::ENOEXEC)) => (&"it is malformed", 126),
        Problem::System(Errno(errno::EEXIST)) => (&"it must be loaded at addresses that are taken", 126),
        Problem::System(Errno(number)) => (&alloc::format!("error {number}"), 126),
    };
    let _ = writeln!(Stderr, "memtether: cannot run {}: {reason}", launch.program.to_string_lossy());
    process::exit(status)
}
