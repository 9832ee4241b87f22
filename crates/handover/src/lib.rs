//! Starts a program in the state that this process was started in.
//!
//! Rust's start-up code ignores `SIGPIPE` and opens `/dev/null` on closed standard descriptors, and its `exec` gives
//! `SIGPIPE` the default action. A checked program must see none of that, so a constructor gets there first.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;
use std::{mem, ptr};

static INHERITED: OnceLock<(libc::sigaction, libc::sigset_t)> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = note_start;

extern "C" fn note_start() {
    // SAFETY: zeros suit both structs, which libc only fills, and the path is terminated.
    unsafe {
        let (mut on_broken_pipe, mut mask) = (mem::zeroed(), mem::zeroed());
        libc::sigaction(libc::SIGPIPE, ptr::null(), &mut on_broken_pipe);
        libc::sigprocmask(libc::SIG_BLOCK, ptr::null(), &mut mask);
        INHERITED.get_or_init(|| (on_broken_pipe, mask));
        for descriptor in 0..=2 {
            if libc::fcntl(descriptor, libc::F_GETFD) < 0 {
                // It takes the lowest free number, and gives it up again at `exec`.
                libc::open(c"/dev/null".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC);
            }
        }
    }
}

/// A command whose program gets the signal mask and the action for `SIGPIPE` that this process got.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let restore = || {
        if let Some((on_broken_pipe, mask)) = INHERITED.get() {
            // SAFETY: libc filled both, and a process starts with no handler that could be stale.
            unsafe {
                libc::sigaction(libc::SIGPIPE, on_broken_pipe, ptr::null_mut());
                libc::sigprocmask(libc::SIG_SETMASK, mask, ptr::null_mut());
            }
        }
        Ok(())
    };
    let mut command = Command::new(program);
    // SAFETY: it makes only calls that are allowed between `fork` and `exec`.
    unsafe { command.pre_exec(restore) };
    command
}
