//! Runs a real function in a child process that can make only system calls that change nothing outside it.

use crate::call::{Call, NUMBER};
use libc::*;
use memtether_contracts::{BUILT_IN, Contract, Returns, Shape};
use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub const BUFFER: usize = 16 << 10;
/// A buffer's pages, and an unmapped one.
const STRIDE: u64 = BUFFER as u64 + 4096;
const SLOTS: u64 = 16;

/// The child's exit status is one of these, with an argument's index added to the last two.
const KEPT: i32 = 100;
const OVERRAN: i32 = 120;
const WROTE: i32 = 140;

#[rustfmt::skip]
const ALLOWED: &[c_long] = &[
    SYS_exit_group, SYS_mmap, SYS_munmap, SYS_mprotect, SYS_brk, SYS_rt_sigprocmask, SYS_rt_sigpending, SYS_read, SYS_pread64,
    SYS_readv, SYS_lseek, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_fstatfs, SYS_getcwd, SYS_uname, SYS_sysinfo, SYS_times,
    SYS_getrusage, SYS_getrandom, SYS_getresuid, SYS_getresgid, SYS_getgroups, SYS_getitimer, SYS_pipe2, SYS_clock_gettime,
    SYS_clock_getres, SYS_getpid, SYS_gettid, SYS_getcpu,
];

static ARENA: AtomicU64 = AtomicU64::new(0);

pub enum Outcome {
    Kept,
    /// The function is absent, needs a handle that cannot be made, or cannot bear the made-up contents.
    NotRun,
    Overran(i32),
    Wrote(i32),
}

pub struct Arena(u64);

impl Arena {
    pub fn new() -> Self {
        // SAFETY: a new mapping, and parts of it.
        let start = unsafe {
            let start =
                mmap(null_mut(), (SLOTS * STRIDE) as usize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) as u64;
            for slot in 0..SLOTS {
                assert_eq!(mprotect((start + slot * STRIDE) as _, BUFFER, PROT_READ | PROT_WRITE), 0);
            }
            start
        };
        ARENA.store(start, Relaxed);
        Self(start)
    }

    /// Puts the bytes just before a slot's unmapped page.
    pub fn place(&mut self, slot: usize, bytes: &[u8]) -> u64 {
        let start = self.0 + slot as u64 * STRIDE + (BUFFER - bytes.len()) as u64;
        // SAFETY: that is within the slot's mapped part.
        unsafe { (start as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) };
        start
    }

    pub fn bytes(&self, start: u64, length: usize) -> &[u8] {
        let offset = start - self.0;
        assert!(offset < SLOTS * STRIDE && offset % STRIDE + length as u64 <= BUFFER as u64);
        // SAFETY: just checked.
        unsafe { std::slice::from_raw_parts(start as *const u8, length) }
    }

    pub fn load(&self, address: u64) -> Option<[u8; 16]> {
        let offset = address.wrapping_sub(self.0);
        (offset < SLOTS * STRIDE && offset % STRIDE < BUFFER as u64)
            .then(|| self.bytes(address, 16).try_into().unwrap())
    }
}

type Function = unsafe extern "C" fn(u64, ...) -> u64;

fn find(contract: Contract) -> Option<Function> {
    let stem = contract.library().trim_end_matches(".so");
    let library = if stem == "libc" { "libm.so.6".into() } else { format!("{stem}.so") };
    let [library, name] = [&*library, contract.name()].map(|text| CString::new(text).unwrap());
    // SAFETY: the names are terminated, and a function's address is a function pointer or null.
    unsafe {
        let library = dlopen(library.as_ptr(), RTLD_NOW);
        assert!(!library.is_null(), "{stem} is not installed");
        std::mem::transmute::<*mut c_void, Option<Function>>(dlsym(library, name.as_ptr()))
    }
}

pub fn run(contract: Contract, call: &mut Call) -> Outcome {
    let Some(function) = find(contract) else { return Outcome::NotRun };
    let mut status = 0;
    // SAFETY: this is the only test in its process, so no other thread holds a lock. The child never returns.
    unsafe {
        match fork() {
            0 => _exit(in_child(contract, function, call).unwrap_or(0)),
            child => assert_eq!(waitpid(child, &mut status, 0), child),
        }
    }
    match if WIFEXITED(status) { WEXITSTATUS(status) } else { 0 } {
        KEPT => Outcome::Kept,
        status @ OVERRAN..WROTE => Outcome::Overran(status - OVERRAN),
        status @ WROTE..160 => Outcome::Wrote(status - WROTE),
        _ => Outcome::NotRun,
    }
}

/// # Safety
/// It runs arbitrary code, so the process must be one that may be lost.
unsafe fn in_child(contract: Contract, function: Function, call: &mut Call) -> Option<i32> {
    // SAFETY: the caller's promise.
    unsafe {
        for (path, descriptor) in [(c"/dev/null", 0), (c"/dev/null", 1), (c"/dev/null", 2), (c"/dev/zero", NUMBER)] {
            dup2(open(path.as_ptr(), O_RDONLY), descriptor as i32);
        }
        for (argument, kind) in call.handles.clone() {
            let absent = contract.parameter(argument).optional.then_some(0);
            call.arguments[argument].value = new_handle(kind).or(absent)?;
        }
        confine();
        let integers = contract.parameters().zip(&call.arguments).filter(|(it, _)| it.ty.shape() != Shape::Float);
        let v: Vec<u64> = integers.map(|(_, argument)| argument.value).chain([0; 12]).collect();
        let result = function(v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], v[8], v[9], v[10], v[11], 1.5, 1.5);
        Some(call.unmarked_write(contract, result).map_or(KEPT, |argument| WROTE + argument as i32))
    }
}

/// # Safety
/// As for [`in_child`].
unsafe fn new_handle(kind: &str) -> Option<u64> {
    let opens = |contract: &Contract| contract.parameter_count() == 0 && contract.returns() == Returns::Opens { kind };
    // SAFETY: the caller's promise.
    let handle = unsafe {
        match kind {
            "FILE" => fmemopen(b"12\n34\n".repeat(9).leak().as_mut_ptr().cast(), 54, c"r+".as_ptr()) as u64,
            "DIR" => opendir(c"/".as_ptr()) as u64,
            "locale_t" => newlocale(LC_ALL_MASK, c"C".as_ptr(), null_mut()) as u64,
            "sqlite3" => {
                let mut db = 0;
                find(memtether_contracts::lookup("sqlite3_open")?)?(c":memory:".as_ptr() as u64, &raw mut db);
                db
            }
            _ => find(BUILT_IN.contracts().find(opens)?)?(0),
        }
    };
    Some(handle)
}

extern "C" fn on_fault(_: i32, info: *mut siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`.
    unsafe {
        let offset = ((*info).si_addr() as u64).wrapping_sub(ARENA.load(Relaxed));
        _exit(if offset < SLOTS * STRIDE { OVERRAN + (offset / STRIDE) as i32 } else { 0 })
    }
}

/// # Safety
/// As for [`in_child`].
unsafe fn confine() {
    let step = |code: u32, k: u32, jt: usize| sock_filter { code: code as u16, jt: jt as u8, jf: 0, k };
    let mut filter = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    let to_allow = (1..=ALLOWED.len()).rev();
    filter.extend(ALLOWED.iter().zip(to_allow).map(|(&number, jump)| step(BPF_JMP | BPF_JEQ, number as u32, jump)));
    filter.extend([SECCOMP_RET_ERRNO | EPERM as u32, SECCOMP_RET_ALLOW].map(|action| step(BPF_RET, action, 0)));
    let program = sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the caller's promise.
    unsafe {
        let action =
            sigaction { sa_sigaction: on_fault as *const () as usize, sa_flags: SA_SIGINFO, ..std::mem::zeroed() };
        sigaction(SIGSEGV, &action, null_mut());
        setrlimit(RLIMIT_CORE, &rlimit { rlim_cur: 0, rlim_max: 0 });
        let it_value = timeval { tv_sec: 0, tv_usec: 200_000 };
        setitimer(ITIMER_PROF, &itimerval { it_value, ..std::mem::zeroed() }, null_mut());
        if prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0 {
            _exit(0);
        }
    }
}
