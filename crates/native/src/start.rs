//! The process's start, its forks and its end.

use crate::replaced::{limits, operators, signals};
use crate::{host, libc, sanitizer_options, thread};
use alloc::{ffi::CString, string::String, vec::Vec};
use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use memtether_checker::reporter::{self, Setup};
use memtether_checker::{fences, heap, leaks};
use memtether_options::Options;
use memtether_sys::lock::{Lock, RawLock};
use memtether_sys::process::{self, SignalsBlocked};
use memtether_sys::{Errno, errno, linux, once::Once};

static RESERVED: Once<()> = Once::new();
static STARTED_IN: AtomicU32 = AtomicU32::new(0);
static FORKING: Lock<Option<Fork>> = Lock::new(None);

struct Fork {
    /// The signal mask of the thread that is forking.
    _signals: SignalsBlocked,
    has_company: bool,
}

/// The first step, which needs nothing of libc: `malloc` can be called before any constructor.
pub fn reserve_memory() {
    let reserve = || {
        if memtether_sys::allocator::Private::range().is_empty() {
            refuse(Errno(errno::ENOMEM));
        }
        host().reserve().unwrap_or_else(|error| refuse(error));
    };
    RESERVED.get_or_init(|| limits::while_reserving(reserve));
}

fn refuse(Errno(error): Errno) -> ! {
    let terabytes = limits::allowance().0 >> 40;
    let is_capped = |resource| process::limits(resource)[0] != u64::MAX;
    let remedy = match error {
        errno::EEXIST => "something is already mapped at 2 GB; link the program with -pie",
        _ if is_capped(linux::RLIMIT_AS) => "the address space is capped; run `ulimit -v unlimited` first",
        _ if is_capped(linux::RLIMIT_DATA) => "the data segment is capped; run `ulimit -d unlimited` first",
        _ => "the kernel refuses; set vm.overcommit_memory to 0 or 1",
    };
    process::fail(format_args!("cannot reserve {terabytes} TB of address space, which takes no memory: {remedy}"))
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = start;

/// The second step, at the first constructor.
pub extern "C" fn start() {
    if STARTED_IN.load(Relaxed) != 0 {
        return;
    }
    STARTED_IN.store(process::id(), Relaxed);
    thread::own();
    reporter::start(|| {
        let variable = libc::variable(memtether_options::VARIABLE);
        let mut options = if host().checks_only_calls() { Options::default() } else { sanitizer_options::defaults() };
        if let Err(error) = options.apply_words(&String::from_utf8_lossy(variable.unwrap_or_default())) {
            process::fail(format_args!("{}: {error}", memtether_options::VARIABLE));
        }
        let (program, own_code) = locate_reporter();
        Setup::new(options, program, libc::environment().map(CString::from), own_code)
    });
    #[cfg(not(feature = "static-link"))]
    if host().checks_only_calls() {
        crate::preload::start();
    }
    signals::start();
    limits::start();
    libc::__register_atfork(before_fork, after_fork, in_forked_child, 0);
    libc::on_exit(finish, 0);
    libc::__cxa_at_quick_exit(crate::replaced::process::finish_quickly, 0);
    crate::leaks::start();
    let sample = libc::sample_block();
    let watches_heap = heap::slot_at(sample).is_some();
    if watches_heap {
        crate::replaced::malloc::free(sample);
    } else {
        leaks::note_unwatched_heap();
        reporter::notice(join_as_guest());
    }
    operators::start();
    let checks_calls = reporter::options().is_some_and(|options| host().started(options));
    if checks_calls && (watches_heap || host().checks_only_calls()) {
        #[cfg(not(feature = "static-link"))]
        crate::calls::start();
    }
}

/// Gives what is then not watched.
fn join_as_guest() -> &'static str {
    #[cfg(not(feature = "static-link"))]
    if !host().checks_only_calls() && crate::guest::start() {
        return "this program was not built with memtether, so only the code of its checked libraries is watched, and \
                only the variables and heap blocks that they make themselves";
    }
    "the heap is not watched: this process uses another `malloc` than memtether's"
}

#[cfg(feature = "static-link")]
fn locate_reporter() -> (CString, usize) {
    let path = symbol!("__memtether_reporter", ".globl");
    // SAFETY: the driver links in a string of this name.
    (unsafe { core::ffi::CStr::from_ptr(path as *const _) }.into(), 0)
}

/// It is beside this library.
#[cfg(not(feature = "static-link"))]
fn locate_reporter() -> (CString, usize) {
    let own_code = start as extern "C" fn() as usize;
    let mut path =
        memtether_checker::modules::open().at(own_code).map(|module| module.path.clone()).unwrap_or_default();
    path.truncate(path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1));
    path.extend(b"memtether-reporter");
    (CString::new(path).unwrap_or_default(), own_code)
}

fn locks() -> Vec<&'static RawLock> {
    memtether_checker::locks(&[alloc::vec![thread::lock()], host().locks()].concat())
}

extern "C" fn before_fork() {
    let fork = Fork { _signals: SignalsBlocked::new(), has_company: crate::leaks::has_company() };
    locks().into_iter().for_each(RawLock::acquire);
    *FORKING.lock() = Some(fork);
}

extern "C" fn after_fork() {
    let _fork = FORKING.lock().take();
    // SAFETY: `before_fork` took them.
    locks().into_iter().rev().for_each(|lock| unsafe { lock.release() });
}

extern "C" fn in_forked_child() {
    let had_company = FORKING.lock().as_ref().is_some_and(|fork| fork.has_company);
    after_fork();
    if had_company {
        leaks::note_lost_threads();
    }
    reporter::forget_findings();
    host().forked();
    crate::leaks::start();
}

/// As [`close`], for a way out that skips the exit handlers. A child that leaves so has mostly its parent's heap.
pub(crate) fn close_abruptly(status: c_int) -> Option<c_int> {
    if STARTED_IN.load(Relaxed) == process::id() {
        fences::check_all();
    }
    close(status)
}

/// Gives the status to end with, if it is not the program's own.
pub(crate) fn close(status: c_int) -> Option<c_int> {
    host().ending();
    reporter::close(status)
}

/// Registered before the program's own handlers and destructors, and so run after them.
extern "C" fn finish(status: c_int, _: *mut c_void) {
    fences::check_all();
    crate::leaks::check_at_exit(crate::caller());
    if let Some(status) = close(status) {
        // Libc lets a handler call it again, and goes on to flush the streams.
        libc::exit(status);
    }
}
