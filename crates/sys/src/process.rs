//! This process, its signals, and children that the program cannot see.

use crate::file::{File, Stderr};
use crate::linux;
use crate::syscall::{Errno, decode, retry, syscall};
use alloc::vec::Vec;
use core::ffi::{CStr, c_char};
use core::fmt::{Arguments, Write};

pub fn id() -> u32 {
    // SAFETY: the call has no arguments and no effect.
    unsafe { syscall(linux::__NR_getpid, []) }.unwrap_or(0) as u32
}

pub fn thread_id() -> u32 {
    // SAFETY: the call has no arguments and no effect.
    unsafe { syscall(linux::__NR_gettid, []) }.unwrap_or(0) as u32
}

pub fn exit(status: i32) -> ! {
    loop {
        // SAFETY: the process ends.
        let _ = unsafe { syscall(linux::__NR_exit_group, [status as usize]) };
    }
}

/// Ends the process because it cannot be checked.
pub fn fail(message: Arguments) -> ! {
    let _ = writeln!(Stderr, "memtether: {message}");
    exit(125)
}

/// Ends the process as the signal does by default.
pub fn die_by(signal: u32) -> ! {
    let (default_action, only_it) = ([0usize; 4], 1u64 << (signal - 1));
    // SAFETY: the buffers have the kernel's sizes, and the process ends.
    unsafe {
        let _ = syscall(linux::__NR_rt_sigaction, [signal as usize, default_action.as_ptr() as usize, 0, 8]);
        let _ = syscall(linux::__NR_rt_sigprocmask, [linux::SIG_UNBLOCK as usize, &raw const only_it as usize, 0, 8]);
        let _ = syscall(linux::__NR_tgkill, [id() as usize, thread_id() as usize, signal as usize]);
    }
    exit(128 + signal as i32)
}

/// The soft and hard limits of a resource.
pub fn limits(resource: u32) -> [u64; 2] {
    let mut limits = [u64::MAX; 2];
    // SAFETY: the buffer is a `struct rlimit`.
    let _ = unsafe { syscall(linux::__NR_prlimit64, [0, resource as usize, 0, limits.as_mut_ptr() as usize]) };
    limits
}

/// Blocks this thread's signals until it is dropped.
pub struct SignalsBlocked(u64);

impl SignalsBlocked {
    #[expect(clippy::new_without_default, reason = "it has an effect")]
    pub fn new() -> Self {
        Self(set_signal_mask(u64::MAX))
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        set_signal_mask(self.0);
    }
}

fn set_signal_mask(mask: u64) -> u64 {
    let mut old = 0u64;
    let arguments = [linux::SIG_SETMASK as usize, &raw const mask as usize, &raw mut old as usize, 8];
    // SAFETY: both masks have the kernel's size.
    let _ = unsafe { syscall(linux::__NR_rt_sigprocmask, arguments) };
    old
}

/// Runs a program to its end with `input` as its standard input, and returns its exit status.
///
/// `exec` makes a child visible to `wait` and `SIGCHLD`, so the program is the child of a go-between that never calls it.
pub fn run_unseen(path: &CStr, environment: &[&CStr], input: &File) -> Result<u8, Errno> {
    let arguments = [path.as_ptr(), core::ptr::null()];
    let environment: Vec<*const c_char> = environment.iter().map(|it| it.as_ptr()).chain([core::ptr::null()]).collect();
    let _signals = SignalsBlocked::new();
    let mut status = Err(Errno(crate::errno::ECHILD));
    in_child(&mut || {
        let default_action = [0usize; 4];
        // SAFETY: a child has signal actions of its own. An ignored `SIGCHLD` would discard the status.
        let _ = unsafe {
            syscall(linux::__NR_rt_sigaction, [linux::SIGCHLD as usize, &raw const default_action as _, 0, 8])
        };
        let mut failure = None;
        let ended = in_child(&mut || {
            // SAFETY: a child has descriptors of its own, and both lists end in null.
            unsafe {
                let _ = syscall(linux::__NR_dup2, [input.descriptor(), 0]);
                let _ = syscall(linux::__NR_fcntl, [0, linux::F_SETFD as usize, 0]);
                let _ = syscall(linux::__NR_dup2, [crate::file::standard_error(), 2]);
                let lists = [path.as_ptr() as usize, arguments.as_ptr() as usize, environment.as_ptr() as usize];
                failure = syscall(linux::__NR_execve, lists).err();
            }
        });
        status = failure.map_or(ended, Err);
    })?;
    status
}

/// Runs `work` in a child that shares our memory and sends no signal, and waits for its end.
fn in_child(mut work: &mut dyn FnMut()) -> Result<u8, Errno> {
    extern "C" fn enter(work: &mut &mut dyn FnMut()) -> ! {
        work();
        exit(127)
    }
    let child: usize;
    // SAFETY: this thread sleeps until the child ends or calls `exec`, so the child may use the stack below it.
    unsafe {
        core::arch::asm!(
            "syscall",
            "test rax, rax",
            "jnz 2f",
            "mov rdi, r9",
            "call {enter}",
            "2:",
            enter = sym enter,
            inlateout("rax") linux::__NR_clone as usize => child,
            in("rdi") (linux::CLONE_VM | linux::CLONE_VFORK) as usize,
            in("rsi") 0usize,
            in("r9") &raw mut work,
            lateout("rcx") _, lateout("r11") _,
        );
    }
    let (child, mut status) = (decode(child)?, 0i32);
    // SAFETY: the kernel writes one `int`.
    retry(|| unsafe { syscall(linux::__NR_wait4, [child, &raw mut status as usize, linux::__WALL as usize]) })?;
    Ok(if status & 0x7f == 0 { (status >> 8) as u8 } else { 128 + (status & 0x7f) as u8 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_gives_its_status_or_why_it_could_not_start() {
        let script = File::in_memory(c"script").unwrap();
        script.write_all(b"exit $CODE").unwrap();
        script.rewind().unwrap();
        assert_eq!(run_unseen(c"/bin/sh", &[c"CODE=7"], &script), Ok(7));
        assert_eq!(run_unseen(c"/no/such/program", &[], &script), Err(Errno(crate::errno::ENOENT)));
    }
}
