//! The code cache, which all threads share.
//!
//! A *fragment* is the translation of consecutive instructions in one *variant*. It runs on through conditional branches
//! and calls, so the compiler's layout is kept, and any of its instructions can be jumped to, so none is translated twice.

pub mod assembler;
mod branches;
mod cache;
mod copy;
pub mod emitter;
pub mod reader;
mod space;
mod translate;

use crate::{Mutex, Thread};
use cache::Cache;
use core::ops::{DerefMut, Range};
use core::sync::atomic::{AtomicUsize, Ordering::Acquire};

/// A tool's own static knowledge at an instruction. Each value has a translation of its own, and threads start in zero.
pub type Variant = u64;

/// A tool's function, which generated code calls with the thread's registers saved and `pc` at the instruction.
pub type Helper = fn(thread: &mut Thread, argument: usize) -> Flow;

/// Where to go after a [`Helper`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// On with the generated code.
    Resume,
    /// To the thread's `pc` and `variant`.
    Jump,
}

/// How control reaches an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arrival {
    Plain,
    Call,
    IndirectJump,
    IndirectCall,
    Return,
}

/// Why, and where, generated code leaves the cache.
pub(crate) struct Exit {
    pub pc: usize,
    pub variant: Variant,
    pub reason: Reason,
}

pub(crate) enum Reason {
    /// A direct branch, whose distance is at `site`, does not yet go to its target.
    Link {
        site: u32,
        stub: u32,
        arrival: Arrival,
    },
    /// An indirect branch did not find its target.
    Miss {
        arrival: Arrival,
    },
    Helper {
        helper: Helper,
        argument: usize,
        resume: u32,
    },
    SystemCall {
        length: u8,
    },
    /// `pc` is the next instruction.
    Cpuid,
    Breakpoint {
        length: u8,
    },
    /// The program has written to these instructions.
    Changed {
        length: u16,
    },
}

impl Exit {
    #[inline]
    pub fn take(thread: &mut Thread) -> Option<&'static Self> {
        // SAFETY: only a stub sets the field, to a record that is never freed or changed.
        unsafe { (core::mem::take(&mut thread.exit) as usize as *const Self).as_ref() }
    }
}

/// There is no instruction that could be run at this address.
pub(crate) struct BadFetch {
    pub address: usize,
    pub is_mapped: bool,
}

/// The program's state at an address in the cache.
pub(crate) struct Position {
    pub pc: usize,
    pub variant: Variant,
    /// The registers whose values are in `Thread::lent`.
    pub borrowed: u16,
    /// A call has pushed its return address.
    pub has_pushed: bool,
    /// Nothing of the instruction has happened, so the thread can be taken out here.
    pub is_safe: bool,
}

static CACHE: Mutex<Cache> = Mutex::new(Cache::new());
/// Counts the times that translations were dropped.
static GENERATION: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn open() -> impl DerefMut<Target = Cache> {
    CACHE.lock()
}

/// A thread's latest lookups, which spare it the lock. Zeros are an empty one.
pub(crate) struct Recent {
    generation: usize,
    entries: [(usize, Variant, usize); 509],
}

/// The translation of the thread's `pc` and `variant`.
#[inline]
pub(crate) fn find(thread: &mut Thread) -> Result<usize, BadFetch> {
    let (pc, variant, recent) = (thread.pc, thread.variant, &mut thread.recent);
    let generation = GENERATION.load(Acquire);
    if recent.generation != generation {
        recent.generation = generation;
        recent.entries.fill((0, 0, 0));
    }
    let slot = (pc as u64 ^ variant.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32)) as usize;
    let entry = &mut recent.entries[slot % recent.entries.len()];
    if (entry.0, entry.1) != (pc, variant) || entry.2 == 0 {
        *entry = (pc, variant, open().entry(pc, variant, Arrival::Plain)?.body as usize);
    }
    Ok(entry.2)
}

/// Translates the target of a branch, and has the branch go straight there from now on.
pub(crate) fn link(thread: &Thread, site_and_stub: Option<(u32, u32)>, arrival: Arrival) -> Option<usize> {
    let mut cache = open();
    let entry = cache.entry(thread.pc, thread.variant, arrival).ok()?;
    if let Some((site, stub)) = site_and_stub {
        cache.link(site, stub, entry);
    }
    Some(entry.body as usize)
}

/// Drops the translations of the code in a range, so that the tool is asked about it anew.
pub fn forget(range: Range<usize>) {
    open().forget(range);
}
