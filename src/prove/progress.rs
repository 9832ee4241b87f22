//! A progress bar on standard error, for a terminal and for work that takes a while.

use std::io::{IsTerminal, Write, stderr};
use std::sync::Mutex;
use std::time::{Duration, Instant};

const WIDTH: usize = 30;
const INTERVAL: Duration = Duration::from_millis(200);

pub struct Progress {
    activity: &'static str,
    /// When it was made or last drawn, and whether it has been drawn. Missing if there is no terminal.
    drawn: Option<Mutex<(Instant, bool)>>,
}

impl Progress {
    pub fn new(activity: &'static str) -> Self {
        Self { activity, drawn: stderr().is_terminal().then(|| Mutex::new((Instant::now(), false))) }
    }

    pub fn show(&self, done: usize, total: usize) {
        if let Some(Ok(mut drawn)) = self.drawn.as_ref().map(Mutex::try_lock)
            && drawn.0.elapsed() >= INTERVAL
        {
            *drawn = (Instant::now(), true);
            write!(stderr(), "\r{} [{:WIDTH$}] {done}/{total}", self.activity, "=".repeat(done * WIDTH / total)).ok();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.drawn.as_ref().is_some_and(|drawn| drawn.lock().is_ok_and(|drawn| drawn.1)) {
            write!(stderr(), "\r\x1b[K").ok();
        }
    }
}
