//! One log, in text or XML: its opening, the errors as they come, then the leaks and the summaries.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use memtether_finding::{Finding, Frame, Kind};
use memtether_sys::file;
use nix::sys::signal::Signal;

use super::error::Error;
use super::flags::{Destination, LeakCheck, Settings};
use super::leaks::{LEAK_KINDS, LeakKind};
use super::{text, xml};
use crate::output::to_stderr;
use crate::pattern::{expand, is_per_process};
use crate::words::{grouped, printable};

/// Where Valgrind's listener waits.
const DEFAULT_PORT: u16 = 1500;

pub struct Log<'a> {
    settings: &'a Settings,
    pid: u32,
    started: Instant,
    text: Box<dyn Write>,
    xml: Option<Box<dyn Write>>,
    /// How many errors and leaks have been written. Each one's number in the XML is its place among them.
    written: usize,
    errors: Vec<usize>,
    failing_leaks: usize,
    last_stack: Vec<Frame>,
    /// Kept to the end, since each is numbered among all.
    leaks: Vec<Finding>,
    suppressed: BTreeMap<String, u64>,
    suppressed_leaks: (u64, u64),
    was_watched_to_the_end: bool,
    was_scanned: bool,
}

/// A descriptor of the caller's. Opening it again by name would fail for a socket, or for another user's pipe.
struct Inherited(u32);

impl Write for Inherited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        file::write_all(self.0 as usize, bytes).map_err(|error| io::Error::from_raw_os_error(error.0.cast_signed()))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Destination {
    fn open(&self, pid: u32) -> Result<Box<dyn Write>> {
        Ok(match self {
            &Self::Descriptor(number) => {
                ensure!(file::identity(number.cast_signed()).is_some(), "descriptor {number} is not open");
                Box::new(Inherited(number))
            }
            Self::File(pattern) => {
                let path = expand(pattern, pid, Path::new(""));
                Box::new(File::create(&path).with_context(|| format!("cannot create {}", path.display()))?)
            }
            Self::Socket(address) => {
                let address = if address.contains(':') { address.clone() } else { format!("{address}:{DEFAULT_PORT}") };
                Box::new(TcpStream::connect(&address).with_context(|| format!("cannot connect to {address}"))?)
            }
        })
    }
}

/// Writes to standard error once `out` has failed.
fn send(out: &mut Box<dyn Write>, piece: &str) {
    if let Err(error) = out.write_all(piece.as_bytes()).and_then(|()| out.flush()) {
        to_stderr(&format!("memtether: cannot write the log: {error}; writing here instead\n{piece}"));
        *out = Box::new(io::stderr());
    }
}

impl<'a> Log<'a> {
    /// Whether each process has a log of its own.
    pub fn is_per_process(settings: &Settings) -> bool {
        let destination = settings.xml_destination.as_ref().filter(|_| settings.xml).unwrap_or(&settings.log);
        matches!(destination, Destination::File(pattern) if is_per_process(pattern))
    }

    pub fn open(settings: &'a Settings, pid: u32, parent: u32) -> Result<Self> {
        let xml = settings.xml_destination.as_ref().filter(|_| settings.xml);
        let mut log = Self {
            settings,
            pid,
            started: Instant::now(),
            xml: xml.map(|destination| destination.open(pid)).transpose()?,
            text: settings.log.open(pid)?,
            written: 0,
            errors: Vec::new(),
            failing_leaks: 0,
            last_stack: Vec::new(),
            leaks: Vec::new(),
            suppressed: BTreeMap::new(),
            suppressed_leaks: (0, 0),
            was_watched_to_the_end: false,
            was_scanned: false,
        };
        if let Some(out) = &mut log.xml {
            send(out, &xml::opening(settings, pid, parent));
        } else if !settings.quiet {
            log.say(pid, &(text::preamble(settings).join("\n") + "\n\n"));
        }
        Ok(log)
    }

    fn say(&mut self, pid: u32, lines: &str) {
        let time = if self.settings.time_stamps { text::time(self.started.elapsed()) } else { String::new() };
        send(&mut self.text, &lines.lines().map(|line| format!("=={time}{pid}== {line}\n")).collect::<String>());
    }

    pub fn notice(&mut self, notice: &str) {
        self.say(self.pid, &format!("Warning: {}", printable(notice)));
    }

    pub fn table(&mut self, table: &str) {
        if !self.settings.quiet {
            self.say(self.pid, table);
        }
    }

    pub fn suppressed(&mut self, finding: &Finding, suppression: String) {
        if self.settings.unwanted_kinds().any(|kind| kind == finding.kind) {
            return;
        }
        if let Some(leak) = finding.leak.as_ref().filter(|_| LeakKind::of(finding) != LeakKind::Indirect) {
            self.suppressed_leaks.0 += leak.bytes + leak.indirect_bytes;
            self.suppressed_leaks.1 += leak.blocks + leak.indirect_blocks;
        }
        *self.suppressed.entry(suppression).or_default() += 1;
    }

    pub fn finding(&mut self, finding: Finding) {
        match finding.kind {
            Kind::Leak if finding.leak.is_none() => {
                self.say(finding.pid, &text::error(&Error::of(&finding, (0, 0)), self.settings))
            }
            Kind::Leak if self.settings.leak_check != LeakCheck::No => self.leaks.push(finding),
            Kind::Leak => {}
            _ => {
                self.errors.push(self.written);
                self.write(&finding, (0, 0));
                self.last_stack = finding.stack;
            }
        }
    }

    pub fn ended(&mut self, was_scanned: bool) {
        (self.was_watched_to_the_end, self.was_scanned) = (true, was_scanned);
    }

    pub fn error_count(&self) -> usize {
        self.errors.len() + self.failing_leaks
    }

    fn write(&mut self, finding: &Finding, record: (usize, usize)) {
        let mut error = Error::of(finding, record);
        error.suppression.frames.truncate(self.settings.num_callers);
        if let Some(out) = &mut self.xml {
            send(out, &xml::error(&error, self.written, self.settings));
        } else {
            self.say(finding.pid, &text::error(&error, self.settings));
            if self.settings.gen_suppressions {
                send(&mut self.text, &error.suppression.to_string());
            }
        }
        self.written += 1;
    }

    /// Ends the log of a process that exited, or that `signal` killed.
    pub fn close(&mut self, signal: Option<Signal>) {
        let settings = self.settings;
        let is_fault = matches!(signal, Some(Signal::SIGSEGV | Signal::SIGBUS));
        // Other signals end a watched process without a word.
        let has_escaped = !self.was_watched_to_the_end && (signal.is_none() || is_fault);
        if has_escaped && settings.tool.finds_errors() {
            self.notice(
                "the program was not checked to its end: it did not start, or it replaced itself with one that is not \
                 followed; see --trace-children",
            );
        }
        if let Some(out) = &mut self.xml {
            let stack = if is_fault { &self.last_stack[..] } else { &[] };
            let death = signal.map(|signal| xml::fatal_signal(signal, stack, settings)).unwrap_or_default();
            send(out, &(death + &xml::status("FINISHED", self.started.elapsed())));
        } else if let Some(signal) = signal {
            self.say(
                self.pid,
                &format!("Process terminating with default action of signal {} ({signal})\n\n", signal as i32),
            );
        }

        let mut leaks = std::mem::take(&mut self.leaks);
        leaks.sort_by_key(|finding| finding.leak.as_ref().map(|leak| leak.bytes + leak.indirect_bytes));
        for (index, finding) in leaks.iter().enumerate().filter(|_| settings.leak_check == LeakCheck::Full) {
            let kind = LeakKind::of(finding);
            self.failing_leaks += usize::from(settings.failing_leaks.has(kind));
            if settings.shown_leaks.has(kind) {
                self.write(finding, (index + 1, leaks.len()));
            }
        }

        if let Some(out) = &mut self.xml {
            send(out, &xml::closing(&self.errors, self.suppressed.iter()));
        } else if settings.has_summaries() && (!has_escaped || self.error_count() > 0) {
            self.say(self.pid, &(self.leak_summary(&leaks) + &self.error_summary()));
        }
    }

    fn leak_summary(&self, leaks: &[Finding]) -> String {
        if self.settings.leak_check == LeakCheck::No || !self.was_scanned && leaks.is_empty() {
            return String::new();
        }
        let mut totals = [(0, 0); LEAK_KINDS.len()];
        let leaks = leaks.iter().filter_map(|finding| Some((LeakKind::of(finding), finding.leak.as_ref()?)));
        for (kind, leak) in leaks.filter(|it| it.0 != LeakKind::Indirect) {
            let held = if kind == LeakKind::Definite { LeakKind::Indirect } else { kind };
            for (kind, bytes, blocks) in
                [(kind, leak.bytes, leak.blocks), (held, leak.indirect_bytes, leak.indirect_blocks)]
            {
                totals[kind as usize].0 += bytes;
                totals[kind as usize].1 += blocks;
            }
        }
        let (bytes, blocks) = totals.iter().fold(self.suppressed_leaks, |sum, more| (sum.0 + more.0, sum.1 + more.1));
        let heap =
            format!("HEAP SUMMARY:\n    in use at exit: {} bytes in {} blocks\n\n", grouped(bytes), grouped(blocks));
        if blocks == 0 {
            return heap + "All heap blocks were freed -- no leaks are possible\n\n";
        }
        let rows = LEAK_KINDS
            .iter()
            .zip(totals)
            .map(|(row, total)| (row.2, total))
            .chain([("suppressed", self.suppressed_leaks)]);
        let rows = rows.map(|(state, (bytes, blocks))| {
            format!("{state:>18}: {} bytes in {} blocks\n", grouped(bytes), grouped(blocks))
        });
        let hint = if self.settings.leak_check == LeakCheck::Summary {
            "Rerun with --leak-check=full to see details of leaked memory\n"
        } else {
            ""
        };
        format!("{heap}LEAK SUMMARY:\n{}{hint}\n", String::from_iter(rows))
    }

    fn error_summary(&self) -> String {
        let used = self.suppressed.iter().filter(|_| self.settings.list_suppressions);
        let used: String =
            used.map(|(name, count)| format!("used_suppression: {count:>6} {}\n", printable(name))).collect();
        let (errors, suppressed) = (self.error_count(), self.suppressed.values().sum::<u64>());
        format!(
            "{used}ERROR SUMMARY: {errors} errors from {errors} contexts (suppressed: {suppressed} from {suppressed})\n"
        )
    }
}
