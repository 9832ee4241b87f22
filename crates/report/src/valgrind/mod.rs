//! `memtether valgrind`: Valgrind's flags, formats and exit rule around `memtether run`.
//!
//! The front stays as the program's parent. Reporters send it their findings, so one process holds each log and socket
//! from start to end, and finishes the XML however the program dies.

mod error;
mod flags;
mod leaks;
mod log;
mod supervise;
pub mod suppression;
mod text;
mod xml;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::{ExitStatusExt, parent_id};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use memtether_finding::Kind;
use nix::sys::signal::Signal;

use crate::events::Event;
use crate::output::to_stderr;
use crate::pattern::{expand, literal};
use flags::{LeakCheck, Settings};
use leaks::LeakKind;
use log::Log;
use supervise::Program;

pub fn valgrind_main(arguments: Vec<OsString>) -> Result<ExitCode> {
    if let Some((_, rest)) = arguments.split_first().filter(|(first, _)| *first == supervise::AS_CHILD) {
        return Err(supervise::become_run(rest));
    }
    // Valgrind's own failures end with status 1.
    Ok(stand_in(arguments).unwrap_or_else(|error| {
        to_stderr(&format!("memtether valgrind: {error:#}\n"));
        ExitCode::FAILURE
    }))
}

fn stand_in(arguments: Vec<OsString>) -> Result<ExitCode> {
    let settings = Settings::parse(flags::presets(), arguments)?;
    if settings.help || settings.version {
        // Build scripts compare the number: it is the release whose interface this follows.
        let version = concat!("valgrind-3.19.0 (memtether ", env!("CARGO_PKG_VERSION"), ")\n");
        let _ = std::io::stdout().write_all(if settings.help { flags::help() } else { version.into() }.as_bytes());
        return Ok(ExitCode::SUCCESS);
    }
    ensure!(!settings.command.is_empty(), "name a program to check; see `--help`");
    let mut suppressions = crate::suppress::Suppressions::default();
    settings.suppressions.iter().try_for_each(|path| suppressions.load(Path::new(path)))?;

    // Callers know the program by the id of the process that they started, as with Valgrind.
    let own_pid = std::process::id();
    let mut first = Log::open(&settings, own_pid, parent_id())?;
    let mut others = BTreeMap::new();
    let mut program = Program::start(|events| settings.run_arguments(events))?;
    let status = loop {
        let (events, status) = program.wait()?;
        for mut event in events {
            let mut log = &mut first;
            if let Event::Finding(finding) | Event::Suppressed(finding, _) = &mut event {
                if finding.pid == program.id() {
                    finding.pid = own_pid;
                } else if settings.silent_children {
                    continue;
                } else if Log::is_per_process(&settings) {
                    log = match others.entry(finding.pid) {
                        Entry::Occupied(known) => known.into_mut(),
                        Entry::Vacant(new) => new.insert(Log::open(&settings, finding.pid, own_pid)?),
                    };
                }
            }
            match event {
                Event::Finding(finding) => log.finding(*finding),
                Event::Suppressed(finding, suppression) => log.suppressed(&finding, suppression),
                Event::Notice(notice) => log.notice(&notice),
                Event::Table(table) => log.table(&table),
                Event::Ended { pid, was_scanned } if pid == program.id() => first.ended(was_scanned),
                Event::Ended { pid, was_scanned } => {
                    others.get_mut(&pid).into_iter().for_each(|log| log.ended(was_scanned));
                }
            }
        }
        if let Some(status) = status {
            break status;
        }
    };
    drop(program);

    let signal = status.signal().and_then(|number| Signal::try_from(number).ok());
    first.close(signal);
    others.values_mut().for_each(|log| log.close(None));
    let failed = settings.error_exitcode != 0 && others.values().chain([&first]).any(|log| log.error_count() > 0);
    signal.into_iter().for_each(supervise::die_of);
    let own_status = status.code().or(status.signal().map(|number| 128 + number)).unwrap_or(1);
    Ok(ExitCode::from(if failed { settings.error_exitcode } else { own_status as u8 }))
}

impl Settings {
    fn has_summaries(&self) -> bool {
        !self.xml && (!self.quiet || self.list_suppressions) && self.tool.finds_errors()
    }

    /// `run` suppresses them, so that they do not stop the program either.
    fn unwanted_kinds(&self) -> impl Iterator<Item = Kind> {
        let kinds = [
            (Kind::Uninitialized, self.undefined_values),
            (Kind::MismatchedFree, self.mismatched_frees),
            (Kind::LockOrder, self.lock_orders),
        ];
        kinds.into_iter().filter(|(_, is_wanted)| !is_wanted).map(|(kind, _)| kind)
    }

    /// No more than the log will tell of, since a large program's reachable blocks take a while to symbolise.
    fn wanted_leaks(&self) -> &'static str {
        let is_wanted =
            |kind| self.leak_check == LeakCheck::Full && (self.shown_leaks.has(kind) || self.failing_leaks.has(kind));
        match self.leak_check {
            LeakCheck::No => "no",
            _ if is_wanted(LeakKind::Indirect) => "all",
            _ if self.has_summaries() || is_wanted(LeakKind::Reachable) => "reachable",
            _ if is_wanted(LeakKind::Possible) => "possible",
            LeakCheck::Full => "definite",
            LeakCheck::Summary => "no",
        }
    }

    /// The first process goes by the front's id, which `run` does not know.
    fn profile_path(&self) -> String {
        let pattern = self.out_file.clone().unwrap_or_else(|| format!("{}.out.%p", self.tool.name));
        if self.trace_children { pattern } else { as_pattern(&expand(&pattern, std::process::id(), Path::new(""))) }
    }

    fn run_arguments(&self, events: &Path) -> Vec<OsString> {
        let mut flags = vec![
            format!("--tool={}", self.tool.ours),
            format!("--events={}", as_pattern(events)),
            format!("--leaks={}", self.wanted_leaks()),
            "--error-exitcode=0".into(),
            format!("--halt-on-error={}", self.exit_on_first_error),
            format!("--stack-depth={}", self.num_callers),
            format!("--trace-children={}", self.trace_children),
        ];
        flags.extend(self.tool.is_profiler().then(|| format!("--out-file={}", self.profile_path())));
        flags.extend(self.unwanted_kinds().map(|kind| format!("--suppress=kind={kind}")));
        flags.extend(self.passed.iter().cloned());
        flags.extend(self.suppressions.iter().map(|path| format!("--suppressions={path}")));
        flags.into_iter().chain(["--".into()]).map(OsString::from).chain(self.command.iter().cloned()).collect()
    }
}

fn as_pattern(path: &Path) -> String {
    literal(&path.to_string_lossy())
}
