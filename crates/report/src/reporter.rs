//! The short-lived process that a checked program starts for each batch of findings.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::{ffi::OsStrExt, fs::FileExt};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use memtether_finding::raw::{RawFinding, Reply, Request, Use};
use memtether_finding::{Blame, Finding, Frame, Kind};
use memtether_options::Options;
use serde::{Deserialize, Serialize};

use crate::events::Event;
use crate::output::Output;
use crate::source::Sources;
use crate::suppress::Suppressions;
use crate::symbols::Symbolizer;
use crate::tally::Tally;
use crate::{answers, blame, frames, heap_profile, prose};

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
    /// Hashes of the places reported, the places suppressed, the calls that broke a contract and the notices given.
    seen: BTreeSet<u64>,
    tally: Tally,
}

impl Memory {
    fn recall(request: &Request) -> Self {
        let memory: Self = postcard::from_bytes(&request.memory).unwrap_or_default();
        // A forked child need not repeat its parent's findings, and must not count them.
        if memory.pid == request.pid { memory } else { Self { pid: request.pid, seen: memory.seen, ..Self::default() } }
    }

    /// A call that breaks its contract is reported before it runs, and what then goes wrong inside it is no news.
    fn follows_from_broken_call(&mut self, finding: &Finding) -> bool {
        let key = |call: &Frame| hash((&call.module, call.address.map(|address| address.0), Blame::Caller as u8));
        if blame::can_be_blamed(finding) && blame::entries(&finding.stack).any(|it| self.seen.contains(&key(it.call))) {
            return true;
        }
        let is_at_call = finding.blame == Some(Blame::Caller) && finding.kind != Kind::Uninitialized;
        self.seen.extend(finding.stack.first().filter(|_| is_at_call).map(key));
        false
    }

    /// A null pointer that was reported as it was passed is not reported again where the callee uses it.
    fn follows_from_earlier(&self, finding: &Finding) -> bool {
        let from = |depth: usize| Finding::new(finding.kind, "", finding.stack[depth..].to_vec());
        finding.kind == Kind::NullDereference
            && (1..finding.stack.len()).any(|depth| self.seen.contains(&hash(place(&from(depth)))))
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
    let mut out = Output::new(&options, request.pid, directory);
    let mut memory = Memory::recall(request);

    let mut suppressions = Suppressions::default();
    let is_start_up = request.findings.is_empty() && request.notices.is_empty() && !request.closing;
    for path in options.suppressions.iter().filter(|_| is_start_up || !request.findings.is_empty()) {
        match suppressions.load(&directory.join(path)) {
            Err(error) if is_start_up => return Err(error),
            Err(error) => out.send(Event::Notice(format!("{error:#}; going on without it"))),
            Ok(()) => {}
        }
    }
    for error in options.suppress.iter().filter_map(|text| suppressions.add(text, "suppress").err()) {
        if memory.is_new(error.to_string()) {
            out.send(Event::Notice(format!("{error:#}; going on without the rest of it")));
        }
    }
    for notice in request.notices.iter().filter(|notice| memory.is_new(notice)) {
        out.send(Event::Notice(notice.clone()));
    }

    let mut symbols = Symbolizer::new(&request.modules).complete(suppressions.need_complete_stacks());
    let (mut batch, mut judge) = (Batch::default(), blame::Judge::default());
    for raw in &request.findings {
        let mut finding = Finding { pid: request.pid, ..prose::symbolize(raw, &mut symbols) };
        if memory.follows_from_broken_call(&finding) {
            continue;
        }
        judge.assign(&mut finding);
        // To Valgrind's readers, a read and a write on one line are two errors.
        let variant =
            options.events.as_ref().map(|_| (finding.access.map(|it| it as u8), finding.usage == Some(Use::Address)));
        let place = variant.map_or(place(&finding), |variant| hash((place(&finding), variant)));
        if let Some(suppression) = suppressions.matching(&finding, options.stack_depth) {
            if memory.is_new((place, suppression)) {
                memory.tally.suppress(suppression);
                out.send(Event::Suppressed(finding.into(), suppression.into()));
            }
        } else if finding.leak.is_some() {
            batch.add_leak(place, finding, raw);
        } else if !memory.follows_from_earlier(&finding) && memory.is_new(place) {
            batch.findings.push((finding, raw));
        }
    }

    let reported = batch.findings.len() as u32;
    let mut sources = Sources::default();
    for (mut finding, raw) in batch.findings {
        prose::describe(&mut finding, raw, &mut sources);
        memory.tally.report(finding.kind);
        out.send(Event::Finding(finding.into()));
    }
    if let Some(profile) = &request.heap_profile {
        let profile = heap_profile::Profile::new(profile, &mut symbols);
        out.profile(&options, "massif.out.%p", &profile.in_massif_format(), &profile.table());
    }
    if let Some(profile) = request.cache_profile.as_ref().map(crate::cache_profile::Profile::new) {
        out.profile(&options, "cachegrind.out.%p", &profile.in_cachegrind_format(), &profile.table());
    }
    let answer = request.question.as_ref().map(|it| answers::to(it, &mut symbols, out.style())).unwrap_or_default();
    if request.closing {
        out.sum_up(&memory.tally);
        out.send(Event::Ended { pid: request.pid, was_scanned: request.was_scanned });
    }
    let is_atomic = symbols.stack(request.maybe_atomic.as_slice()).first().is_some_and(crate::atomics::is_atomic);
    Ok(Reply { reported, is_atomic, answer, memory: postcard::to_allocvec(&memory).map_err(anyhow::Error::msg)? })
}

/// The findings of a request that are neither suppressed nor repeats.
#[derive(Default)]
struct Batch<'a> {
    findings: Vec<(Finding, &'a RawFinding)>,
    /// The index of the leak at each place.
    leaks: HashMap<u64, usize>,
}

impl<'a> Batch<'a> {
    /// The leaks of one place add up. A later scan may report that place again, since it tells of other blocks.
    fn add_leak(&mut self, place: u64, finding: Finding, raw: &'a RawFinding) {
        let index = *self.leaks.entry(place).or_insert(self.findings.len());
        let sum = self.findings.get_mut(index).and_then(|(first, _)| first.leak.as_mut());
        let Some((sum, more)) = sum.zip(finding.leak.as_ref()) else { return self.findings.push((finding, raw)) };
        sum.blocks += more.blocks;
        sum.bytes += more.bytes;
        sum.indirect_blocks += more.indirect_blocks;
        sum.indirect_bytes += more.indirect_bytes;
    }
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
