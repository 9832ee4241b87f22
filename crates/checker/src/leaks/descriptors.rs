//! Remembers where each file descriptor was opened, if the options ask for those that are left open.

use crate::stacks::{self, Caller};
use crate::{Thread, reporter};
use alloc::{collections::BTreeMap, ffi::CString, format, string::String, vec::Vec};
use memtether_contracts::HandleKind;
use memtether_finding::Kind;
use memtether_finding::raw::{self, Event, RawFinding};
use memtether_sys::lock::{Lock, RawLock};
use memtether_sys::{file, process, program};

/// The handles of glibc's that hold a descriptor, and where.
const HANDLES: [(&str, usize); 3] = [("FILE", 112), ("pipe", 112), ("DIR", 0)];
const STANDARD_STREAMS: i32 = 3;

static OPENED: Lock<BTreeMap<i32, Opening>> = Lock::new(BTreeMap::new());

struct Opening {
    process: u32,
    /// It tells whether the number has been closed and used again, however that was done.
    file: Option<[usize; 2]>,
    stack: raw::Stack,
}

pub(crate) fn lock() -> &'static RawLock {
    OPENED.raw()
}

#[inline]
pub fn are_wanted() -> bool {
    reporter::options().is_some_and(|options| options.open_descriptors)
}

#[inline]
pub fn opened(thread: &Thread, caller: Caller, descriptor: i32) {
    if are_wanted() && descriptor >= STANDARD_STREAMS {
        let stack = stacks::frames(&stacks::addresses(thread, caller, stacks::DEEPEST));
        OPENED.lock().insert(descriptor, Opening { process: process::id(), file: file::identity(descriptor), stack });
    }
}

#[inline]
pub fn handle_opened(thread: &Thread, caller: Caller, handle: usize, kind: HandleKind) {
    if are_wanted()
        && let Some((_, offset)) = HANDLES.iter().find(|row| HandleKind::new(row.0) == kind)
        && let Some(descriptor) = program::read_word(handle + offset)
    {
        opened(thread, caller, descriptor as i32);
    }
}

/// A forked child answers only for those that it opened itself.
pub(super) fn report() {
    let is_left_open = |&(descriptor, ref it): &(i32, Opening)| {
        it.process == process::id() && it.file.is_some() && it.file == file::identity(descriptor)
    };
    let finding = |(descriptor, Opening { stack, .. })| {
        let target = file::read_link(&CString::new(format!("/proc/self/fd/{descriptor}")).unwrap_or_default());
        let message = format!("descriptor {descriptor} was left open: {}", String::from_utf8_lossy(&target));
        let event = Event::Rule { message };
        RawFinding { kind: Kind::Leak, event, stack, block: None, landing: None, call: None, blame: None }
    };
    if are_wanted() {
        let opened = core::mem::take(&mut *OPENED.lock());
        let findings: Vec<_> = opened.into_iter().filter(is_left_open).map(finding).collect();
        if !findings.is_empty() {
            reporter::send(findings);
        }
    }
}
