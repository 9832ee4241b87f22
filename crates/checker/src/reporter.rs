//! Sends findings to the reporter, a separate program, so that this process holds no symbols and no open file.

use crate::stacks::{self, Caller};
use crate::{Thread, debugger, leaks, modules, pools};
use alloc::{ffi::CString, string::String, vec, vec::Vec};
use core::fmt::Write;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use memtether_finding::Kind;
use memtether_finding::heap::HeapProfile;
use memtether_finding::raw::{Event, Question, RawFinding, Reply, Request};
use memtether_options::Options;
use memtether_sys::file::{self, File, Stderr};
use memtether_sys::lock::{Lock, RawLock};
use memtether_sys::{Errno, linux, once::Once, process, stack};

/// Library code and helpers have many callers, so a repeat has this many frames in common.
const FRAMES_OF_A_PLACE: usize = 4;
const PLACES: usize = 1 << 16;

static SETUP: Once<Setup> = Once::new();
/// What the reporter last asked us to remember.
static MEMORY: Lock<Vec<u8>> = Lock::new(Vec::new());
static SEEN: [AtomicU64; PLACES] = [const { AtomicU64::new(0) }; PLACES];
static REPORTED: AtomicU32 = AtomicU32::new(0);
/// The process that sent findings. A child made without our `fork` handlers must not take them for its own.
static SENDER: AtomicU32 = AtomicU32::new(0);

/// Called as a process that has had findings ends. libFuzzer saves its input there.
pub static DEATH_CALLBACK: Lock<Option<extern "C" fn()>> = Lock::new(None);

pub(crate) fn lock() -> &'static RawLock {
    MEMORY.raw()
}

pub struct Setup {
    pub options: Options,
    /// The reporter's path.
    pub program: CString,
    pub environment: Vec<CString>,
    /// An address in the module whose frames are ours, or zero if we are a part of the program's own.
    pub own_code: usize,
    directory: Vec<u8>,
}

impl Setup {
    pub fn new(
        options: Options,
        program: CString,
        environment: impl Iterator<Item = CString>,
        own_code: usize,
    ) -> Self {
        let environment = environment.filter(|entry| !entry.as_bytes().starts_with(b"LD_")).collect();
        Self { options, program, environment, own_code, directory: file::working_directory() }
    }
}

/// Call before the first finding. A malformed suppression file ends the process here.
pub fn start(setup: impl FnOnce() -> Setup) {
    let options = &SETUP.get_or_init(setup).options;
    stacks::set_recorded_depth(options.stack_depth);
    if !options.suppressions.is_empty() && stack::on_spare(|| exchange(Request::default())).is_err() {
        process::fail(format_args!("the program was not started"));
    }
}

pub fn options() -> Option<&'static Options> {
    SETUP.get().map(|setup| &setup.options)
}

/// Reports a finding at `caller`, unless that place has had one of this kind. `fill` supplies its event and the rest.
pub fn report(thread: &Thread, caller: Caller, kind: Kind, fill: impl FnOnce(&mut RawFinding)) {
    if thread.muting.get() != 0 || !is_new(stacks::fingerprint::<FRAMES_OF_A_PLACE>(thread, caller) ^ kind as u64) {
        return;
    }
    let is_news = stack::on_spare(|| {
        let stack = stacks::frames(&stacks::addresses(thread, caller, stacks::DEEPEST));
        let event = Event::Rule { message: String::new() };
        let mut finding = RawFinding { kind, event, stack, block: None, landing: None, call: None, blame: None };
        fill(&mut finding);
        !pools::requests::is_excused(&finding) && send(vec![finding]) > 0
    });
    if let Some(setup) = SETUP.get().filter(|setup| is_news && setup.options.gdb) {
        debugger::stop(caller, &setup.environment);
    }
    if has_findings() && options().is_some_and(Options::halts) {
        process::exit(close(0).unwrap_or(1));
    }
}

fn is_new(place: u64) -> bool {
    let place = place | 1 << 63;
    for step in 0..PLACES {
        match SEEN[((place >> 40) as usize + step) % PLACES].compare_exchange(0, place, Relaxed, Relaxed) {
            Ok(_) => break,
            Err(other) if other == place => return false,
            Err(_) => {}
        }
    }
    true
}

/// Returns how many were neither suppressed nor repeats.
pub fn send(findings: Vec<RawFinding>) -> u32 {
    let unsent = findings.clone();
    SENDER.store(process::id(), Relaxed);
    let reported =
        exchange(Request { findings, ..Request::default() }).map(|reply| reply.reported).unwrap_or_else(|failure| {
            print_plainly(&unsent, failure);
            unsent.len() as u32
        });
    REPORTED.fetch_add(reported, Relaxed);
    if let Some((_, tally)) = family().filter(|_| reported > 0) {
        let _ = File::create_new(&tally);
    }
    reported
}

pub fn send_heap_profile(profile: HeapProfile) {
    if exchange(Request { heap_profile: Some(profile), ..Request::default() }).is_err() {
        let _ = writeln!(Stderr, "memtether: the reporter failed, so the heap profile is lost");
    }
}

pub fn send_cache_profile(profile: memtether_finding::cache::CacheProfile) {
    if exchange(Request { cache_profile: Some(profile), ..Request::default() }).is_err() {
        let _ = writeln!(Stderr, "memtether: the reporter failed, so the cache profile is lost");
    }
}

/// Whether the symbols or the source show an instruction to be an atomic operation.
pub fn is_atomic(instruction: usize) -> bool {
    let request = || Request { maybe_atomic: stacks::frames(&[instruction]).pop(), ..Request::default() };
    stack::on_spare(|| exchange(request())).is_ok_and(|reply| reply.is_atomic)
}

/// Whether this is the process that the user started.
pub fn is_first_process() -> bool {
    family().is_none_or(|(first, _)| first == process::id())
}

/// Says something that is no finding, such as what cannot be watched.
pub fn notice(text: &str) {
    if stack::on_spare(|| exchange(Request { notices: vec![text.into()], ..Request::default() })).is_err() {
        let _ = writeln!(Stderr, "memtether: {text}");
    }
}

/// As [`notice`], for what is worth saying again.
pub fn remark(text: &str) {
    static COUNT: AtomicU32 = AtomicU32::new(1);
    notice(&alloc::format!("request {}: {text}", COUNT.fetch_add(1, Relaxed)));
}

/// The answer is empty if the reporter cannot be run.
pub fn ask(question: impl FnOnce() -> Question) -> String {
    let reply = stack::on_spare(|| exchange(Request { question: Some(question()), ..Request::default() }));
    reply.map(|reply| reply.answer).unwrap_or_default()
}

/// How many findings the process has had.
pub(crate) fn count() -> u32 {
    REPORTED.load(Relaxed)
}

pub fn has_findings() -> bool {
    REPORTED.load(Relaxed) > 0 && SENDER.load(Relaxed) == process::id()
}

/// Under `run`, children keep their own status. The first process answers for all, if this file exists as it ends.
fn family() -> Option<(u32, CString)> {
    let (first, tally) = options()?.family.as_ref()?.split_once(':')?;
    Some((first.parse().ok()?, CString::new(tally).ok()?))
}

/// Prints the summary, and returns the status to exit with if it is not the program's own.
pub fn close(own_status: i32) -> Option<i32> {
    let has_findings = match family() {
        Some((first, tally)) => first == process::id() && file::remove(&tally).is_ok() | has_findings(),
        None => has_findings(),
    };
    let has_sent = SENDER.load(Relaxed) != 0 && SENDER.compare_exchange(process::id(), 0, Relaxed, Relaxed).is_ok();
    // A front end takes silence to mean that the program got away.
    if has_sent || options().is_some_and(|options| options.events.is_some()) && is_first_process() {
        let was_scanned = leaks::was_heap_accounted_for();
        let _ = stack::on_spare(|| exchange(Request { closing: true, was_scanned, ..Request::default() }));
    }
    if has_findings {
        let callback = DEATH_CALLBACK.lock().take();
        callback.inspect(|callback| callback());
        if options().is_some_and(|options| options.abort_on_error) {
            process::die_by(linux::SIGABRT);
        }
    }
    match options().and_then(|options| options.error_exitcode) {
        Some(status @ 1..) if has_findings => Some(status.into()),
        None if has_findings && own_status as u8 == 0 => Some(1),
        _ => None,
    }
}

/// A forked child answers for its own findings only.
pub fn forget_findings() {
    if SENDER.swap(0, Relaxed) != 0 {
        REPORTED.store(0, Relaxed);
        MEMORY.lock().clear();
        SEEN.iter().filter(|place| place.load(Relaxed) != 0).for_each(|place| place.store(0, Relaxed));
    }
}

enum Failure {
    System(Errno),
    Reporter,
}

fn exchange(mut request: Request) -> Result<Reply, Failure> {
    let setup = SETUP.get().ok_or(Failure::Reporter)?;
    let mut memory = MEMORY.lock();
    request.pid = process::id();
    request.options = setup.options.to_words();
    request.directory.clone_from(&setup.directory);
    request.modules = modules::open().list(setup.own_code);
    request.memory.clone_from(&memory);
    let request = postcard::to_allocvec(&request).map_err(|_| Failure::Reporter)?;
    let reply = run(setup, &request).map_err(Failure::System)?;
    let mut reply: Reply = reply.and_then(|bytes| postcard::from_bytes(&bytes).ok()).ok_or(Failure::Reporter)?;
    *memory = core::mem::take(&mut reply.memory);
    Ok(reply)
}

fn run(setup: &Setup, request: &[u8]) -> Result<Option<Vec<u8>>, Errno> {
    let file = File::in_memory(c"memtether")?;
    file.write_all(request)?;
    file.rewind()?;
    let environment: Vec<_> = setup.environment.iter().map(CString::as_c_str).collect();
    let status = process::run_unseen(&setup.program, &environment, &file)?;
    file.rewind()?;
    (status == 0).then(|| file.read_to_end()).transpose()
}

/// Without the reporter, as after `chroot`, there are still modules and offsets.
fn print_plainly(findings: &[RawFinding], failure: Failure) {
    let modules = modules::open().list(0);
    let mut text = match failure {
        Failure::System(Errno(number)) => alloc::format!("memtether: the reporter could not be run (errno {number})\n"),
        Failure::Reporter => "memtether: the reporter failed\n".into(),
    };
    for finding in findings {
        let _ = writeln!(text, "error: {:?}: {:?}", finding.kind, finding.event);
        for frame in &finding.stack {
            let path = frame.module.map_or(&[][..], |index| &modules[index as usize].path);
            let _ = writeln!(text, "    {}+{:#x}", String::from_utf8_lossy(path), frame.address);
        }
    }
    let _ = Stderr.write_str(&text);
}
