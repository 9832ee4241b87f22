//! Reads files of findings, a record at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use memtether_finding::Finding;
use serde::Deserialize;

use crate::output::to_stderr;
use crate::words::printable;

/// How every finding that memtether writes begins.
const FINDING_START: &[u8] = br#"{"kind":"#;
const EXTENSIONS: &[&str] = &["json", "jsonl", "ndjson"];
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const MOST_COMPLAINTS: usize = 10;

/// A line of `memtether prove --json`.
#[derive(Deserialize)]
struct Verdict {
    findings: Vec<Finding>,
}

/// A record that cannot be read is said on standard error, and the rest are still read.
#[derive(Default)]
pub struct Reader {
    /// Records that were neither findings nor the cut-off start of one.
    pub malformed: usize,
    complaints: usize,
}

impl Reader {
    /// Reads a file, the files of findings under a directory, or for `-` standard input.
    pub fn read(&mut self, path: &Path, each: &mut dyn FnMut(Finding)) -> Result<()> {
        let context = || format!("cannot read {}", path.display());
        if path == Path::new("-") {
            return self.read_records(io::stdin().lock(), "standard input", each).with_context(context);
        }
        if !path.is_dir() {
            let input = BufReader::with_capacity(1 << 16, File::open(path).with_context(context)?);
            return self.read_records(input, &path.to_string_lossy(), each).with_context(context);
        }
        let entries = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut entries: Vec<PathBuf> = entries.with_context(context)?;
        entries.sort();
        let wanted = |entry: &&PathBuf| if entry.is_dir() { !entry.is_symlink() } else { holds_findings(entry) };
        entries.iter().filter(wanted).try_for_each(|entry| self.read(entry, each))
    }

    fn read_records(&mut self, mut input: impl BufRead, name: &str, each: &mut dyn FnMut(Finding)) -> io::Result<()> {
        if input.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
            input.consume(BYTE_ORDER_MARK.len());
        }
        let mut record = Vec::new();
        let mut next_line = 1;
        while input.read_until(b'\n', &mut record)? > 0 {
            let line = next_line;
            next_line += 1;
            // A record that was indented for reading, as by `jq`, goes on until a line ends it at the margin.
            while matches!(input.fill_buf()?.first(), Some(b' ' | b'\t' | b'}' | b']'))
                && !is_whole_line(&record, next_line - line)
            {
                input.read_until(b'\n', &mut record)?;
                next_line += 1;
            }
            self.read_record(record.trim_ascii(), (name, line), each);
            record.clear();
        }
        Ok(())
    }

    fn read_record(&mut self, mut record: &[u8], (name, line): (&str, usize), each: &mut dyn FnMut(Finding)) {
        while !record.is_empty() {
            let error = match serde_json::from_slice(record) {
                Ok(finding) => return each(finding),
                Err(error) => error,
            };
            if let Ok(verdict) = serde_json::from_slice::<Verdict>(record) {
                return verdict.findings.into_iter().for_each(each);
            }
            // As `jq --slurp` leaves them.
            if let Ok(list) = serde_json::from_slice::<Vec<Finding>>(record) {
                return list.into_iter().for_each(each);
            }
            // A killed process leaves half a line, and the next process appends to it.
            let next = record[1..].windows(FINDING_START.len()).position(|window| window == FINDING_START);
            let (start, rest) = record.split_at(next.map_or(record.len(), |next| next + 1));
            match serde_json::from_slice::<Finding>(start) {
                Ok(finding) => each(finding),
                Err(cut) if cut.is_eof() && start.starts_with(b"{") => {
                    self.complain(&format!("{name}:{line}: skipped a finding that was cut short"));
                }
                Err(_) => {
                    self.malformed += 1;
                    let cause = error.to_string();
                    let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
                    let cause =
                        if record.starts_with(b"{") { cause } else { "expected one JSON object a line, in UTF-8" };
                    return self.complain(&format!("{name}:{line}: not a finding: {cause}"));
                }
            }
            record = rest;
        }
    }

    fn complain(&mut self, complaint: &str) {
        self.complaints += 1;
        match self.complaints {
            ..=MOST_COMPLAINTS => to_stderr(&format!("memtether: {}\n", printable(complaint))),
            more if more == MOST_COMPLAINTS + 1 => to_stderr("memtether: further unreadable lines are not listed\n"),
            _ => {}
        }
    }
}

/// Whether a record of so many lines is one line that needs no more.
fn is_whole_line(record: &[u8], lines: usize) -> bool {
    lines == 1 && (record.trim_ascii().is_empty() || serde_json::from_slice::<serde::de::IgnoredAny>(record).is_ok())
}

/// By its name, or since `json=out/%p` leaves it no extension, by its first bytes.
fn holds_findings(path: &Path) -> bool {
    let named = |extension: &std::ffi::OsStr| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
    let mut start = [0; FINDING_START.len()];
    let mut begins_so =
        || File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == FINDING_START;
    path.is_file() && (path.extension().is_some_and(named) || begins_so())
}
