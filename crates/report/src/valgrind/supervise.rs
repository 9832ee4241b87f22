//! Runs the program as a child, so that to the caller the two behave as one process.

use std::ffi::OsString;
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::prctl;
use nix::sys::signal::{self, SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use crate::events::Event;

/// The first argument of the step between the front and `memtether run`.
pub const AS_CHILD: &str = "--as-child";
const POLL_MILLISECONDS: u8 = 20;
const WATCHED: [Signal; 8] = {
    use Signal::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    [SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM]
};

fn memtether(command: &str) -> Command {
    let mut memtether = memtether_handover::command("/proc/self/exe");
    memtether.arg0("memtether").arg(command);
    memtether
}

pub struct Program {
    child: Child,
    signals: SignalFd,
    events: NamedTempFile,
    /// The start of an event whose line has not all arrived.
    unread: Vec<u8>,
}

impl Program {
    /// `arguments` makes those of `memtether run` from the path to which events must go.
    pub fn start(arguments: impl FnOnce(&Path) -> Vec<OsString>) -> Result<Self> {
        let events = NamedTempFile::with_prefix("memtether-events-").context("cannot create a temporary file")?;
        let watched = SigSet::from_iter(WATCHED);
        watched.thread_block()?;
        let signals = SignalFd::with_flags(&watched, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        let child = memtether("valgrind").arg(AS_CHILD).args(arguments(events.path())).spawn();
        Ok(Self { child: child.context("cannot start `memtether run`")?, signals, events, unread: Vec::new() })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Waits a moment, and returns the new events. With the program's status come the last of them.
    pub fn wait(&mut self) -> Result<(Vec<Event>, Option<ExitStatus>)> {
        let _ = poll(&mut [PollFd::new(self.signals.as_fd(), PollFlags::POLLIN)], POLL_MILLISECONDS);
        while let Some(received) = self.signals.read_signal()? {
            // What the kernel sends, as for a terminal's keys, reaches the program by itself.
            if received.ssi_code <= 0 && received.ssi_pid != self.id() {
                signal::kill(
                    Pid::from_raw(self.id().cast_signed()),
                    Signal::try_from(received.ssi_signo.cast_signed())?,
                )?;
            }
        }
        let status = self.child.try_wait()?;
        self.events.read_to_end(&mut self.unread)?;
        let whole = self.unread.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let events = self.unread[..whole].split_inclusive(|&byte| byte == b'\n').map(|line| {
            serde_json::from_slice(line).unwrap_or_else(|error| Event::Notice(format!("a finding was lost: {error}")))
        });
        let events = events.collect();
        self.unread.drain(..whole);
        Ok((events, status))
    }
}

/// Arranges to die with the front, even if that is killed outright. It returns only on failure.
pub fn become_run(arguments: &[OsString]) -> anyhow::Error {
    match prctl::set_pdeathsig(Signal::SIGKILL) {
        Ok(()) => memtether("run").args(arguments).exec().into(),
        Err(error) => error.into(),
    }
}

/// Ends the front as the program ended, and leaves no core of its own. It returns if the signal is ignored.
pub fn die_of(signal: Signal) {
    let _ = prctl::set_dumpable(false);
    let _ = SigSet::from(signal).thread_unblock();
    // Rust's handler for stack overflow takes the first SIGSEGV or SIGBUS, and then steps aside.
    for _ in 0..2 {
        let _ = signal::raise(signal);
    }
}
