//! The short-lived process that a checked program starts for each batch of findings.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{IsTerminal, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::{ffi::OsStrExt, fs::FileExt};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use memtether_finding::raw::{RawFinding, Reply, Request};
use memtether_finding::{Finding, Frame, Kind};
use memtether_options::Options;
use serde::{Deserialize, Serialize};

use crate::output::{self, Sink};
use crate::source::Sources;
use crate::suppress::{self, Suppressions};
use crate::symbols::Symbolizer;
use crate::tally::Tally;
use crate::text::{Style, render_text};
use crate::{frames, prose};

/// Answers the request in the file that is standard input, and leaves the reply in its place.
pub fn reporter_main(_arguments: Vec<OsString>) -> Result<ExitCode> {
    const MISUSED: &str = "the reporter is started by checked programs, with a request as its standard input";
    let mut file = File::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let mut encoded = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut encoded)).context(MISUSED)?;
    let request = postcard::from_bytes(&encoded).map_err(anyhow::Error::msg).context(MISUSED)?;
    let reply = postcard::to_allocvec(&serve(&request)?).map_err(anyhow::Error::msg)?;
    file.set_len(0).and_then(|()| file.write_all_at(&reply, 0)).context("cannot answer the checked program")?;
    Ok(ExitCode::SUCCESS)
}

/// What is remembered of a process between its requests.
#[derive(Default, Serialize, Deserialize)]
struct Memory {
    pid: u32,
    /// Hashes of the places reported, the places suppressed and the notices given.
    seen: BTreeSet<u64>,
    tally: Tally,
}

impl Memory {
    fn recall(request: &Request) -> Self {
        let memory: Self = postcard::from_bytes(&request.memory).unwrap_or_default();
        // A forked child need not repeat its parent's findings, and must not count them.
        if memory.pid == request.pid { memory } else { Self { pid: request.pid, seen: memory.seen, ..Self::default() } }
    }

    fn is_new(&mut self, key: impl Hash) -> bool {
        self.seen.insert(hash(key))
    }
}

fn hash(key: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    hasher.finish()
}

/// Writes a request's findings where its options say.
pub fn serve(request: &Request) -> Result<Reply> {
    let options = Options::parse(&request.options)?;
    let directory = Path::new(OsStr::from_bytes(&request.directory));
    let sink = |pattern: &String| output::expand(pattern, request.pid, directory);
    let mut log = Sink::new(options.log_file.as_ref().map(sink));
    let mut json = options.json.as_ref().map(|pattern| Sink::new(Some(sink(pattern))));
    let on_terminal = options.log_file.is_none() && std::io::stderr().is_terminal();
    let style = Style { directory: directory.into(), ..Style::new(options.color, on_terminal) };
    let mut memory = Memory::recall(request);

    let mut suppressions = Suppressions::default();
    let is_start_up = request.findings.is_empty() && request.notices.is_empty() && !request.closing;
    for path in options.suppressions.iter().filter(|_| is_start_up || !request.findings.is_empty()) {
        match suppressions.load(&directory.join(path)) {
            Err(error) if is_start_up => return Err(error),
            Err(error) => log.write(&format!("memtether: {error:#}; going on without it\n")),
            Ok(()) => {}
        }
    }
    for notice in request.notices.iter().filter(|notice| memory.is_new(notice)) {
        log.write(&format!("memtether: {notice}\n"));
    }

    let findings = select(request, &suppressions, &mut memory);
    let reported = findings.len() as u32;
    let mut sources = Sources::default();
    for (mut finding, raw) in findings {
        prose::describe(&mut finding, raw, &mut sources);
        finding.pid = request.pid;
        memory.tally.report(finding.kind);
        if let Some(json) = &mut json {
            json.write(&(serde_json::to_string(&finding)? + "\n"));
        }
        let mut text = render_text(&finding, &style);
        if options.gen_suppressions {
            text += &format!(
                "To suppress it, put this line in a file named by `suppressions`:\n{}\n",
                suppress::generate(&finding)
            );
        }
        log.write(&(text + "\n"));
    }
    if request.closing && memory.tally.reported() + memory.tally.suppressed() > 0 {
        log.write(&memory.tally.summary(&style));
    }
    Ok(Reply { reported, memory: postcard::to_allocvec(&memory).map_err(anyhow::Error::msg)? })
}

/// The findings that are neither suppressed nor repeats. Leaks of one place are added up instead, and a later scan
/// may report that place again, since it tells of other blocks.
fn select<'a>(
    request: &'a Request,
    suppressions: &Suppressions,
    memory: &mut Memory,
) -> Vec<(Finding, &'a RawFinding)> {
    let mut symbols = Symbolizer::new(&request.modules).complete(suppressions.need_complete_stacks());
    let mut selected: Vec<(Finding, &RawFinding)> = Vec::new();
    let mut leaks = HashMap::new();
    for raw in &request.findings {
        let finding = prose::symbolize(raw, &mut symbols);
        let place = place(&finding);
        if let Some(suppression) = suppressions.matching(&finding) {
            if memory.is_new((place, suppression)) {
                memory.tally.suppress(suppression);
            }
        } else if let Some(more) = &finding.leak {
            let index = *leaks.entry(place).or_insert(selected.len());
            match selected.get_mut(index).and_then(|(first, _)| first.leak.as_mut()) {
                Some(sum) => {
                    sum.blocks += more.blocks;
                    sum.bytes += more.bytes;
                    sum.indirect_blocks += more.indirect_blocks;
                    sum.indirect_bytes += more.indirect_bytes;
                }
                None => selected.push((finding, raw)),
            }
        } else if memory.is_new(place) {
            selected.push((finding, raw));
        }
    }
    selected
}

/// What the unrolled and inlined copies of one fault have in common.
fn place(finding: &Finding) -> u64 {
    fn line(frame: &Frame) -> impl Hash {
        let code = (frame.line == 0).then_some((&frame.module, frame.address.map(|address| address.0)));
        (&frame.file, frame.line, code)
    }
    // Where a leak's loss is unknown, only the whole stack tells the users of an allocating wrapper apart.
    let by_stack = finding.kind == Kind::Leak && finding.lost.is_empty();
    let callers: Vec<_> = finding.stack.iter().filter(|_| by_stack).map(line).collect();
    let [guilty, lost] = [&finding.stack, &finding.lost].map(|stack| frames::guilty(stack).map(line));
    let block = finding.block.as_ref().filter(|_| finding.stack.is_empty());
    let origin = block.and_then(|block| frames::guilty(&block.allocated)).map(line);
    hash((finding.kind, finding.leak.as_ref().map(|leak| leak.class as u8), guilty, lost, callers, origin))
}
