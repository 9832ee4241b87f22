//! The pieces that pools have handed out, and the latest that they have taken back.

use super::Host;
use crate::Thread;
use crate::stacks::StackId;
use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};
use memtether_finding::{Segment, raw};
use memtether_sys::{lock::RawLock, mutex::Mutex, threads};

const REMEMBERED: usize = 1 << 16;
/// A free list's links may stay accessible at the start of a piece that has been freed.
const LONGEST_LINKS: usize = 16;

static PIECES: Mutex<Pieces> =
    Mutex::new(Pieces { live: BTreeMap::new(), past: VecDeque::new(), pools: BTreeMap::new(), pools_made: 0 });

pub(crate) fn lock() -> &'static RawLock {
    PIECES.raw()
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Maker {
    /// Only the unpoisoning of its bytes says that it is a piece.
    Implied,
    MallocLike,
    /// By its serial number.
    Pool(u64),
}

#[derive(Clone)]
pub struct Piece {
    pub bytes: Range<usize>,
    pub allocated: StackId,
    pub(super) maker: Maker,
    pub(super) can_leak: bool,
    pub was_leaked: bool,
    /// Its host has gone, but the program may yet say that it is freed.
    pub(super) is_orphan: bool,
}

impl Piece {
    pub(super) fn new(bytes: Range<usize>, allocated: StackId, host: &Host) -> Self {
        Self { bytes, allocated, maker: Maker::Implied, can_leak: !host.is_local, was_leaked: false, is_orphan: false }
    }

    pub fn describe(&self, freed: Option<StackId>) -> raw::Block {
        raw::Block {
            segment: Segment::Pool,
            start: self.bytes.start as u64,
            size: self.bytes.len() as u64,
            variable: None,
            allocator: "pool".into(),
            allocated: self.allocated.frames(),
            end: freed.map(|stack| raw::End::Released { function: "pool".into(), stack: stack.frames() }),
        }
    }
}

/// Bytes that were poisoned, and where.
#[derive(Clone)]
pub(super) enum Past {
    Freed(Piece, StackId),
    Poisoned(Range<usize>, StackId),
}

pub(super) struct Pool {
    pub serial: u64,
    pub red_zone: usize,
    pub is_zeroed: bool,
    /// Freeing one of its pieces frees the malloc-like ones inside.
    pub frees_contents: bool,
    pub starts: BTreeSet<usize>,
}

pub(super) struct Pieces {
    /// Those of different makers may nest.
    pub live: BTreeMap<(usize, Maker), Piece>,
    /// The newest last.
    pub past: VecDeque<Past>,
    /// By the addresses that the program knows them by.
    pub pools: BTreeMap<usize, Pool>,
    pub pools_made: u64,
}

/// Does nothing in a signal handler that has interrupted another edit.
pub(super) fn edit<R>(thread: &Thread, change: impl FnOnce(&mut Pieces) -> R) -> Option<R> {
    if thread.is_editing_pieces.replace(true) {
        return None;
    }
    compiler_fence(SeqCst);
    let result = change(&mut PIECES.lock());
    compiler_fence(SeqCst);
    thread.is_editing_pieces.set(false);
    Some(result)
}

/// For a caller that cannot tell whether its own thread has the lock. It gives up after a while.
pub(super) fn visit<R>(work: impl FnOnce(&mut Pieces) -> R) -> Option<R> {
    const TRIES: usize = 1000;
    let mut pieces = (0..TRIES).find_map(|_| {
        PIECES.try_lock().or_else(|| {
            threads::nap();
            None
        })
    })?;
    Some(work(&mut pieces))
}

pub(super) fn forget(range: Range<usize>) {
    visit(|pieces| {
        let is_dropped = |_: &_, piece: &mut Piece| {
            piece.is_orphan = true;
            piece.maker == Maker::Implied
        };
        pieces.live.extract_if(keys(range), is_dropped).for_each(drop);
    });
}

/// The live pieces that the program has promised to free, in order of address.
pub(crate) fn leak_candidates() -> Vec<Piece> {
    let is_candidate = |piece: &&Piece| piece.maker != Maker::Implied && piece.can_leak && !piece.is_orphan;
    let list = || visit(|pieces| pieces.live.values().filter(is_candidate).cloned().collect());
    super::is_used().then(list).flatten().unwrap_or_default()
}

pub(crate) fn note_leaked<'a>(leaked: impl Iterator<Item = &'a Piece>) {
    visit(|pieces| {
        for piece in leaked {
            pieces.live.entry((piece.bytes.start, piece.maker)).and_modify(|piece| piece.was_leaked = true);
        }
    });
}

/// Of the pieces that start in a range.
pub(super) fn keys(range: Range<usize>) -> Range<(usize, Maker)> {
    (range.start, Maker::Implied)..(range.end.max(range.start), Maker::Implied)
}

impl Pieces {
    pub fn insert(&mut self, piece: Piece) {
        self.live.insert((piece.bytes.start, piece.maker), piece);
    }

    pub fn remember(&mut self, past: Past) {
        if self.past.len() == REMEMBERED {
            self.past.pop_front();
        }
        self.past.push_back(past);
    }

    /// Takes out an implied piece that has a part of the range.
    fn take_implied(&mut self, range: &Range<usize>) -> Option<Piece> {
        let is_implied = |piece: &&Piece| piece.maker == Maker::Implied;
        let before = self.live.range(keys(0..range.start)).rev().take(2).map(|it| it.1).find(is_implied);
        let within = || self.live.range(keys(range.clone())).map(|it| it.1).find(is_implied);
        let start = before.filter(|piece| piece.bytes.end > range.start).or_else(within)?.bytes.start;
        self.live.remove(&(start, Maker::Implied))
    }

    fn keep_outside(&mut self, piece: &Piece, range: &Range<usize>) {
        for bytes in
            [piece.bytes.start..range.start, range.end..piece.bytes.end].into_iter().filter(|it| !it.is_empty())
        {
            self.insert(Piece { bytes, ..piece.clone() });
        }
    }

    pub fn begin_implied(&mut self, new: Piece) {
        while let Some(old) = self.take_implied(&new.bytes) {
            if old.bytes.start <= new.bytes.start && new.bytes.end <= old.bytes.end && old.bytes.len() > LONGEST_LINKS {
                return self.insert(old);
            }
            self.keep_outside(&old, &new.bytes);
        }
        self.insert(new);
    }

    pub fn end_implied(&mut self, range: Range<usize>, stack: StackId) {
        self.remember(Past::Poisoned(range.clone(), stack));
        while let Some(piece) = self.take_implied(&range) {
            let kept = range.start.saturating_sub(piece.bytes.start);
            if piece.bytes.end <= range.end && (kept == 0 || kept <= LONGEST_LINKS && kept.is_multiple_of(8)) {
                self.remember(Past::Freed(piece, stack));
            } else {
                self.keep_outside(&piece, &range);
            }
        }
    }
}
