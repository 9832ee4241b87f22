//! Calls of the thread library, which reach us from any code in the process.
//!
//! A cancelled thread unwinds through these frames, so none may own anything while the real function runs.

use super::{act, begin, with};
use alloc::{boxed::Box, format};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memtether_abi::races::{FUNCTIONS, Patience, Role};
use memtether_checker::stacks::Caller;
use memtether_native::caller;
use memtether_races::{Birth, Call};
use memtether_sys::{errno, program};

type Function = extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;

static REAL: [AtomicUsize; FUNCTIONS.len()] = [const { AtomicUsize::new(0) }; FUNCTIONS.len()];

/// Finds them all now, as a signal handler could not.
pub fn start() {
    (0..FUNCTIONS.len()).filter(|&function| REAL[function].load(Relaxed) == 0).for_each(|it| _ = find(it));
}

#[cold]
fn find(function: usize) -> usize {
    /// Before glibc 2.36, a plain lookup gives the condition variables of 2002.
    const CONDITIONS: [&str; 5] = ["wait", "timedwait", "signal", "broadcast", "destroy"];
    let name = FUNCTIONS[function].0;
    let is_versioned = name.strip_prefix("pthread_cond_").is_some_and(|rest| CONDITIONS.contains(&rest));
    let address = memtether_native::next_version(&format!("{name}\0"), is_versioned.then_some(c"GLIBC_2.3.2"));
    REAL[function].store(address, Relaxed);
    address
}

#[inline]
fn real(function: usize) -> Function {
    let address = Some(REAL[function].load(Relaxed)).filter(|&it| it != 0).unwrap_or_else(|| find(function));
    // SAFETY: each takes up to six integers and gives one. The program would not have linked without it.
    unsafe { core::mem::transmute::<usize, Function>(address) }
}

/// `r11` has the function's index.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn __memtether_intercept() {
    core::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "push rbp",
        "push r11",
        "call {intercept}",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        intercept = sym intercept,
    )
}

extern "C" fn intercept(
    a: usize,
    mut b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
    function: usize,
    frame: usize,
) -> usize {
    // SAFETY: it is the frame of the function above.
    let caller = unsafe { Caller::of_call(frame + size_of::<usize>(), program::word(frame)) };
    let call = Call { function, arguments: [a, b], is_internal: false };
    act(caller, |action| action.before(&call));
    let mut result = None;
    match call.role() {
        Role::Create if call.name() == "thrd_create" => return create_in_c11(caller, a, b, c),
        Role::Create => return create(caller, a, b, c, d) as usize,
        Role::Once if with(|watched| watched.once = [a, b]).is_some() => b = run_once as extern "C" fn() as usize,
        Role::Lock(_, Patience::Unlimited) => {
            let busy = if call.name() == "mtx_lock" { 1 } else { errno::EBUSY };
            result = Some(real(function + 1)(a, b, c, d, e, f)).filter(|&status| status as u32 != busy);
        }
        _ => {}
    }
    let result = result.unwrap_or_else(|| {
        if matches!(call.role(), Role::Lock(..) | Role::Join(_)) {
            act(caller, |action| action.blocking(&call));
        }
        real(function)(a, b, c, d, e, f)
    });
    if call.has_after() {
        act(caller, |action| action.after(&call, result));
    }
    result
}

extern "C" fn run_once() {
    if let Some([control, routine]) = with(|watched| watched.once) {
        act(caller(), |action| action.initializing(control));
        // SAFETY: the program passed it as such a function.
        unsafe { core::mem::transmute::<usize, extern "C" fn()>(routine)() };
        act(caller(), |action| action.initialized(control));
    }
}

struct Start {
    function: usize,
    argument: usize,
    birth: Option<Birth>,
}

extern "C" fn run_thread(start: usize) -> usize {
    // SAFETY: `create` made it for this thread.
    let Start { function, argument, birth } = *unsafe { Box::from_raw(start as *mut Start) };
    begin(birth);
    // SAFETY: the program passed it as such a function.
    unsafe { core::mem::transmute::<usize, extern "C" fn(usize) -> usize>(function)(argument) }
}

fn create(caller: Caller, handle: usize, attributes: usize, function: usize, argument: usize) -> u32 {
    let birth = act(caller, |action| action.spawn());
    let start = Box::into_raw(Box::new(Start { function, argument, birth }));
    let run = run_thread as extern "C" fn(usize) -> usize as usize;
    let error = memtether_native::pthread_create(handle, attributes, run, start as usize);
    if error != 0 {
        // SAFETY: no thread has been given it.
        drop(unsafe { Box::from_raw(start) });
    } else if let Some(handle) = program::read_word(handle) {
        act(caller, |action| action.spawned(handle));
    }
    error as u32
}

/// Glibc's own would not come by our `pthread_create`.
fn create_in_c11(caller: Caller, handle: usize, function: usize, argument: usize) -> usize {
    const THRD_ERROR: usize = 2;
    const THRD_NOMEM: usize = 3;
    match create(caller, handle, 0, function, argument) {
        0 => 0,
        errno::ENOMEM => THRD_NOMEM,
        _ => THRD_ERROR,
    }
}
