//! The allocators that programs have of their own, as their annotations describe them.
//!
//! A pool carves *pieces* out of a *host*, an ordinary block, and *poisons* the rest. A pointer to a piece still belongs
//! to the host, since the pool's own code goes from one piece to the next. So poison alone decides whether an access is
//! wrong, and the pieces only tell its story.

mod bitmap;
mod explain;
mod pieces;
pub mod requests;

pub(crate) use explain::Trespass;
pub use explain::piece_at;
pub(crate) use pieces::{Piece, leak_candidates, lock, note_leaked};

use crate::allocation::Function;
use crate::heap::{self, Flags};
use crate::stacks::{self, Caller, StackId};
use crate::{Thread, engine, space::Area};
use bitmap::Bitmap;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use memtether_abi::Id;
use memtether_finding::raw;

static POISON: Bitmap = Bitmap::new();
static IS_USED: AtomicBool = AtomicBool::new(false);

/// A live block, or a stretch of memory that the checker knows nothing of.
#[derive(Clone)]
pub struct Host {
    pub id: Id,
    pub bytes: Range<usize>,
    /// It ends with its function, unannounced.
    pub is_local: bool,
}

/// An engine's own record of memory, which annotations read and change.
pub trait Marks: Sync {
    /// The host of a range that starts outside the heap. Without one, annotations of it are ignored.
    fn host(&self, range: Range<usize>, is_on_stack: bool) -> Option<Host>;
    /// A part of the host has just been poisoned, or unpoisoned.
    fn poison_changed(&self, range: Range<usize>, host: &Host, is_poisoned: bool);
    /// A heap block that had poison is being freed.
    fn host_ended(&self, _bytes: Range<usize>) {}
    /// Whether the poison at an address is no leftover of a local that has ended.
    fn is_current(&self, address: usize) -> bool;
    /// The first byte of the range that is outside the block where it starts.
    fn first_outside(&self, range: Range<usize>) -> Option<usize>;
    /// Gives each byte these unwritten bits, and leaves its contents alone.
    fn set_unwritten(&self, range: Range<usize>, bits: u8);
    fn unwritten_bits(&self, address: usize) -> u8;
    fn first_unwritten(&self, range: Range<usize>) -> Option<usize>;
    /// Where an unwritten byte came from.
    fn origin(&self, caller: Caller, address: usize) -> Option<raw::Block>;
}

fn marks() -> &'static dyn Marks {
    engine().marks().expect("an engine that passes annotations on has marks")
}

#[inline]
pub fn is_used() -> bool {
    IS_USED.load(Relaxed)
}

#[inline]
pub fn first_poisoned(range: Range<usize>) -> Option<usize> {
    if is_used() { find_poison(range) } else { None }
}

#[inline(never)]
fn find_poison(range: Range<usize>) -> Option<usize> {
    POISON.first(range, true).filter(|&address| marks().is_current(address))
}

/// Where the poison, or its absence, ends: at the first byte of the range that is not `is_poisoned`.
pub fn end_of_run(range: Range<usize>, is_poisoned: bool) -> usize {
    POISON.first(range.clone(), !is_poisoned).unwrap_or(range.end)
}

/// How many bytes from an address on have no poison, if it is near. Looking further would cost each call too much.
#[inline]
pub fn room(address: usize, at_most: usize) -> Option<usize> {
    const FURTHEST: usize = 16 << 10;
    first_poisoned(address..address.saturating_add(at_most.min(FURTHEST))).map(|first| first - address)
}

/// The memory has gone, and its poison with it.
#[inline]
pub fn forget(range: Range<usize>) {
    if is_used() {
        POISON.set(range.clone(), false);
        pieces::forget(range);
    }
}

/// A heap block with `Flags::POOL` is about to be freed, or resized, which keeps its bytes.
#[cold]
pub(crate) fn end_host(slot: heap::Slot, keeps_bytes: bool) {
    let was_poisoned = POISON.first(slot.bytes(), true).is_some();
    forget(slot.bytes());
    if keeps_bytes && was_poisoned {
        marks().poison_changed(slot.bytes(), &heap_host(slot), false);
    }
    marks().host_ended(slot.bytes());
}

fn heap_host(slot: heap::Slot) -> Host {
    Host { id: slot.descriptor().id(), bytes: slot.bytes(), is_local: false }
}

pub fn span(start: usize, size: usize) -> Range<usize> {
    start..start.saturating_add(size)
}

/// One annotation that the program has reached.
#[derive(Clone, Copy)]
pub struct Annotation<'a> {
    pub thread: &'a Thread,
    pub caller: Caller,
}

impl Annotation<'_> {
    /// `__asan_poison_memory_region`. It frees the pieces that [`Self::unpoison`] made there.
    pub fn poison(&self, range: Range<usize>) {
        if let Some(range) = self.forbid(range) {
            let stack = self.stack();
            pieces::edit(self.thread, |pieces| pieces.end_implied(range, stack));
        }
    }

    /// `__asan_unpoison_memory_region`. It makes the range a piece.
    pub fn unpoison(&self, range: Range<usize>) {
        self.allow(range.clone());
        if let Some((range, host)) = self.claim(range) {
            let piece = Piece::new(range, self.stack(), &host);
            pieces::edit(self.thread, |pieces| pieces.begin_implied(piece));
        }
    }

    fn stack(&self) -> StackId {
        stacks::record(self.thread, self.caller, Function::Malloc)
    }

    /// The host of a range, and the part of the range that is in it.
    fn locate(&self, range: Range<usize>) -> Option<(Range<usize>, Host)> {
        let host = if Area::Heap.range().contains(&range.start) {
            heap::slot_at(range.start).filter(|slot| slot.is_live()).map(heap_host)
        } else {
            marks().host(range.clone(), self.thread.stack().contains(&range.start))
        }?;
        let part = range.start.max(host.bytes.start)..range.end.min(host.bytes.end);
        (!part.is_empty()).then_some((part, host))
    }

    /// As `locate`, and arranges to hear of the host's end.
    fn claim(&self, range: Range<usize>) -> Option<(Range<usize>, Host)> {
        if !is_used() {
            IS_USED.store(true, Relaxed);
        }
        let (part, host) = self.locate(range)?;
        let slot = heap::slot_at(part.start).filter(|slot| !slot.flags().has(Flags::POOL));
        slot.into_iter().for_each(|slot| slot.add_flag(Flags::POOL));
        Some((part, host))
    }

    /// Gives the part that could be poisoned.
    fn forbid(&self, range: Range<usize>) -> Option<Range<usize>> {
        let (range, host) = self.claim(range)?;
        POISON.set(range.clone(), true);
        marks().poison_changed(range.clone(), &host, true);
        Some(range)
    }

    /// Lifts poison, and makes no piece.
    pub fn allow(&self, range: Range<usize>) {
        if POISON.first(range.clone(), true).is_some() {
            POISON.set(range.clone(), false);
            self.locate(range).into_iter().for_each(|(part, host)| marks().poison_changed(part, &host, false));
        }
    }
}
