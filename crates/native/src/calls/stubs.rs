//! The stubs that stand for library functions, and the way from a stub through the checks to the function.
//!
//! Invariant: stub number N loads the address of target number N into `r11` and jumps to its `entry`. A target is written
//! once, with the dynamic linker's list locked, before its stub is given out.

use super::elf::Module;
use super::{check, children, quick};
use core::arch::naked_asm;
use core::cell::UnsafeCell;
use core::mem::{MaybeUninit, offset_of};
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Acquire, Ordering::Release};
use memtether_checker::leaks::descriptors;
use memtether_checker::stacks::Caller;
use memtether_checker::{calls, reporter};
use memtether_contracts::{Contract, Effect, Returns};

const MOST: usize = 4096;
const STUB_SIZE: usize = 16;
/// These return twice, or go by their return address, so no frame of ours may come between them and their callers.
const NEEDS_ITS_CALLER: &[&str] = &[
    "setjmp",
    "_setjmp",
    "__sigsetjmp",
    "getcontext",
    "setcontext",
    "swapcontext",
    "vfork",
    "backtrace",
    "dlopen",
    "dlmopen",
    "dlsym",
    "dlvsym",
];

#[repr(C)]
pub struct Target {
    entry: extern "C" fn(),
    pub function: usize,
    pub contract: Contract<'static>,
    pub library: Range<usize>,
    /// The size that a quick check needs, if the contract fixes one.
    pub fixed_size: usize,
    /// The position of the format for its variadic arguments, and the size of a character there.
    pub format: Option<(usize, usize)>,
    pub has_work_after: bool,
    pub may_overrun: bool,
    pub hides_stubs: bool,
    pub starts_program: Option<&'static children::Form>,
}

struct Targets(UnsafeCell<[MaybeUninit<Target>; MOST]>);

// SAFETY: the module's invariant.
unsafe impl Sync for Targets {}

static TARGETS: Targets = Targets(UnsafeCell::new([const { MaybeUninit::uninit() }; MOST]));
static USED: AtomicUsize = AtomicUsize::new(0);

fn targets() -> &'static [Target] {
    // SAFETY: the module's invariant.
    unsafe { core::slice::from_raw_parts(TARGETS.0.get().cast(), USED.load(Acquire)) }
}

#[unsafe(naked)]
extern "C" fn stubs() {
    naked_asm!(
        ".cfi_startproc",
        ".balign {stub_size}",
        ".set .Lmemtether_target, 0",
        ".rept {most}",
        "lea r11, [rip + {targets} + .Lmemtether_target]",
        "jmp [r11]",
        ".balign {stub_size}",
        ".set .Lmemtether_target, .Lmemtether_target + {target_size}",
        ".endr",
        ".cfi_endproc",
        most = const MOST,
        stub_size = const STUB_SIZE,
        target_size = const size_of::<Target>(),
        targets = sym TARGETS,
    )
}

fn first_stub() -> usize {
    (stubs as extern "C" fn() as usize).next_multiple_of(STUB_SIZE)
}

/// The one address that the program sees for a function. The dynamic linker's list must be locked.
pub fn stub(contract: Contract<'static>, function: usize, library: &Module) -> Option<usize> {
    let is_it = |target: &Target| target.function == function && target.contract == contract;
    let index = targets().iter().position(is_it).unwrap_or(targets().len());
    if index == MOST {
        reporter::notice("the program uses too many library functions for all their calls to be checked");
        return None;
    }
    if index == targets().len() {
        // SAFETY: the module's invariant.
        unsafe { TARGETS.0.get().cast::<Target>().add(index).write(Target::new(contract, function, library)) };
        USED.store(index + 1, Release);
    }
    Some(first_stub() + index * STUB_SIZE)
}

/// The function that an address stands for, if it is a stub.
pub fn function_behind(address: usize) -> Option<usize> {
    targets().get(address.wrapping_sub(first_stub()) / STUB_SIZE).map(|target| target.function)
}

/// Whether it takes or gives the addresses of functions, which must agree with those in patched slots.
pub fn hides_stubs(contract: Contract) -> bool {
    ["dlsym", "dladdr"].contains(&contract.name())
}

impl Target {
    fn new(contract: Contract<'static>, function: usize, library: &Module) -> Self {
        let format = contract.rules().find_map(|rule| match rule.effect {
            Effect::Prints { unit, list: None } | Effect::Parses { unit, list: None } => {
                Some((rule.parameter, unit.into()))
            }
            _ => None,
        });
        let opens = matches!(contract.returns(), Returns::Opens { .. });
        let describes_rest = contract.rules().any(|rule| rule.parameter == contract.parameter_count());
        // To call it, we must know how much of the stack holds arguments. The likes of `open` and `ioctl` use none.
        let takes_few = !contract.is_variadic() || !contract.library().is_empty() && (opens || describes_rest);
        let can_wrap = !NEEDS_ITS_CALLER.contains(&contract.name()) && (takes_few || format.is_some());
        let (may_overrun, hides_stubs) = (!contract.is_in_c_library(), hides_stubs(contract));
        let is_asked_for = calls::reports_failure_of(contract) || descriptors::are_wanted() && contract.has_after();
        let has_work_after = can_wrap && (may_overrun || contract.checks_after() || is_asked_for);
        let starts_program = children::form_of(contract);
        let is_plain = !has_work_after && !may_overrun && !hides_stubs && starts_program.is_none();
        let quick = quick::entry_for(contract).filter(|_| is_plain);
        let (entry, fixed_size) = quick.unwrap_or((enter, 0));
        let library = library.range.clone();
        Self {
            entry,
            function,
            contract,
            library,
            fixed_size,
            format,
            has_work_after,
            may_overrun,
            hides_stubs,
            starts_program,
        }
    }
}

/// A call in progress. It begins as the registers' part of a `va_list` does.
#[repr(C, align(16))]
pub struct Frame {
    pub integers: [usize; 6],
    floats: [u128; 8],
    float_results: [u128; 2],
    pub results: [usize; 2],
    /// How many of `floats` a variadic call uses.
    float_count: usize,
    pub target: &'static Target,
    /// Where to go on. It starts as the target's function.
    pub function: usize,
    pub was_faulty: usize,
    callers_frame: usize,
    return_address: usize,
}

impl Frame {
    #[inline]
    pub fn caller(&self) -> Caller {
        // SAFETY: that field is where the call left it.
        unsafe { Caller::of_call(&raw const self.return_address as usize, self.callers_frame) }
    }
}

/// What `check::before` gives if nothing is left to do after the call. Otherwise it gives the bytes of stack to pass on.
pub const DONE: isize = -1;

/// In assembly, with unwind tables, so that exceptions, `longjmp` and cancellation pass through.
#[unsafe(naked)]
pub extern "C" fn enter() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "sub rsp, {frame}",
        "mov [rsp], rdi", "mov [rsp + 8], rsi", "mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx", "mov [rsp + 32], r8", "mov [rsp + 40], r9",
        ".irp number, 0,1,2,3,4,5,6,7",
        "movups [rsp + {floats} + 16 * \\number], xmm\\number",
        ".endr",
        "mov [rsp + {float_count}], rax",
        "mov [rsp + {target}], r11",
        "mov rdi, rsp",
        "and rsp, -16",
        "call {before}",
        "mov r10, rax",
        "2:",
        "sub rax, 8",
        "jl 3f",
        "push qword ptr [rbp + 16 + rax]",
        "jmp 2b",
        "3:",
        "lea r11, [rbp - {frame}]",
        "mov rdi, [r11]", "mov rsi, [r11 + 8]", "mov rdx, [r11 + 16]",
        "mov rcx, [r11 + 24]", "mov r8, [r11 + 32]", "mov r9, [r11 + 40]",
        ".irp number, 0,1,2,3,4,5,6,7",
        "movups xmm\\number, [r11 + {floats} + 16 * \\number]",
        ".endr",
        "mov rax, [r11 + {float_count}]",
        "mov r11, [r11 + {function}]",
        "cmp r10, {done}",
        "jne 4f",
        ".cfi_remember_state",
        "leave",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbp",
        "jmp r11",
        "4:",
        ".cfi_restore_state",
        "call r11",
        "lea rdi, [rbp - {frame}]",
        "mov [rdi + {results}], rax", "mov [rdi + {results} + 8], rdx",
        "movups [rdi + {float_results}], xmm0", "movups [rdi + {float_results} + 16], xmm1",
        "call {after}",
        "lea rdi, [rbp - {frame}]",
        "mov rax, [rdi + {results}]", "mov rdx, [rdi + {results} + 8]",
        "movups xmm0, [rdi + {float_results}]", "movups xmm1, [rdi + {float_results} + 16]",
        "leave",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbp",
        "ret",
        ".cfi_endproc",
        frame = const offset_of!(Frame, callers_frame),
        floats = const offset_of!(Frame, floats),
        float_count = const offset_of!(Frame, float_count),
        float_results = const offset_of!(Frame, float_results),
        results = const offset_of!(Frame, results),
        target = const offset_of!(Frame, target),
        function = const offset_of!(Frame, function),
        done = const DONE,
        before = sym check::before,
        after = sym check::after,
    )
}
