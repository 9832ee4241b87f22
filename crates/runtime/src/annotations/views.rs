//! Makes compiled checks see poison, at no cost to a program that has none.
//!
//! In a host with poison, the shadow names *views* in place of the host: descriptors of runs of bytes that have none.
//! A granule in which an accessible byte follows a poisoned one, or that has no accessible byte, names a view that
//! admits nothing. Views are only a cache. The slow path goes by the host and the poison itself, so threads may race
//! here, and the worst outcome is a missed finding.

use crate::shadow;
use core::ops::Range;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use memtether_abi::{Id, layout::GRANULE};
use memtether_checker::descriptor::Descriptor;
use memtether_checker::pools::{self, Host};

/// The first views admit nothing, and each serves the hosts whose ids have its remainder.
const CLOSED: u32 = 1 << 16;
const MOST: u32 = (Id::NOWHERE.0 - Id::FIRST_VIEW.0) / Id::STEP - CLOSED;
/// How much of the shadow one annotation rewrites on each side.
const REACH: usize = 64 << 20;
/// From this length, the rest of a view that is cut keeps its id, to save rewriting its entries.
const LONG: usize = 4096;

/// The others are taken in turn from a ring, so that an id which compiled code still holds is not used again soon.
static CURSOR: AtomicU32 = AtomicU32::new(0);
static RING: AtomicU32 = AtomicU32::new(4096);
static TAKEN_THIS_ROUND: AtomicU32 = AtomicU32::new(0);

fn is_view(id: Id) -> bool {
    (Id::FIRST_VIEW..Id::NOWHERE).contains(&id)
}

fn id_at(address: usize) -> Id {
    Id(shadow::entry(address).load(Relaxed))
}

/// The host that a shadow entry stands for, if it is a view of this address.
#[inline]
pub fn host_of(entry: Id, address: usize) -> Option<Id> {
    let host = is_view(entry).then(|| Id(Descriptor::of(entry).history.get() as u32))?;
    Descriptor::of(host).admits(address, 0).then_some(host)
}

/// How far the bytes from an address on are known to have no poison.
fn clear_until(address: usize) -> usize {
    let view = Some(id_at(address)).filter(|&id| is_view(id)).map(Descriptor::of);
    view.filter(|view| view.admits(address, 0)).map_or(address, |view| view.end.get())
}

/// How many bytes from an address on have no poison, of so many.
#[inline]
pub fn room(address: usize, at_most: usize) -> Option<usize> {
    let clear = pools::is_used().then(|| clear_until(address) - address)?;
    Some(clear + pools::room(address + clear, at_most.checked_sub(clear)?)?)
}

/// The id is no longer in the shadow.
#[inline]
pub fn release(entry: Id) {
    if is_view(entry) {
        Descriptor::of(entry).end.set(0);
    }
}

fn closed(host: &Host) -> Id {
    let view = Id::FIRST_VIEW.after(host.id.0 / Id::STEP % CLOSED);
    if Descriptor::of(view).history.get() != host.id.0 as usize {
        Descriptor::of(view).history.set(host.id.0 as usize);
    }
    view
}

fn take() -> Id {
    loop {
        let (position, ring) = (CURSOR.load(Relaxed), RING.load(Relaxed));
        CURSOR.store(if position + 1 < ring { position + 1 } else { 0 }, Relaxed);
        if position == 0 && TAKEN_THIS_ROUND.swap(0, Relaxed) > ring / 2 {
            RING.store(MOST.min(2 * ring), Relaxed);
        }
        let view = Id::FIRST_VIEW.after(CLOSED + position);
        let taken = TAKEN_THIS_ROUND.load(Relaxed);
        if Descriptor::of(view).end.get() == 0 || taken > MOST / 8 * 7 {
            return view;
        }
        TAKEN_THIS_ROUND.store(taken + 1, Relaxed);
    }
}

fn within_reach(range: Range<usize>) -> Range<usize> {
    range.start..range.end.min(range.start + REACH)
}

/// The granules that a range covers whole, and the starts of those that it covers in part.
fn split(range: &Range<usize>) -> (Range<usize>, impl Iterator<Item = usize> + use<>) {
    let (first, last) = (range.start / GRANULE * GRANULE, range.end / GRANULE * GRANULE);
    let parts = [(first < range.start).then_some(first), (last < range.end && last >= range.start).then_some(last)];
    (within_reach(range.start.next_multiple_of(GRANULE)..last), parts.into_iter().flatten())
}

fn label(granule: usize, view: Id) {
    shadow::label(granule..granule + GRANULE, view);
}

/// Compiled checks take a base to be above its descriptor's start, so only a granule's last bytes may have poison.
fn is_plain(granule: usize) -> bool {
    let (end, first) = (granule + GRANULE, pools::end_of_run(granule..granule + GRANULE, false));
    first > granule && pools::end_of_run(first..end, true) == end
}

fn install(bytes: Range<usize>, host: &Host) {
    if bytes.is_empty() {
        return;
    }
    // A container grows by an element at a time, and its checks are fast only while one view has them all.
    let ends_here =
        |id: &Id| host_of(*id, bytes.start) == Some(host.id) && Descriptor::of(*id).end.get() == bytes.start;
    let grown = Some(id_at(bytes.start - 1)).filter(ends_here);
    let (view, mut is_named) = (grown.unwrap_or_else(take), grown.is_some());
    let descriptor = Descriptor::of(view);
    if grown.is_none() {
        descriptor.history.set(host.id.0 as usize);
        descriptor.start.set(bytes.start);
    }
    descriptor.end.set(bytes.end);
    let (whole, parts) = split(&bytes);
    is_named |= !whole.is_empty();
    shadow::label(whole, view);
    for granule in parts {
        // Pointers lead to the starts of pieces more often than to their ends.
        let is_next_ones = || is_view(id_at(granule)) && Descriptor::of(id_at(granule)).admits(bytes.end, 1);
        if !is_plain(granule) {
            label(granule, closed(host));
        } else if granule + GRANULE <= bytes.end || !is_next_ones() {
            label(granule, view);
            is_named = true;
        }
    }
    if !is_named {
        release(view);
    }
}

/// Takes a range out of the views that have a part of it. One may be named only in the granule before.
fn cut(range: &Range<usize>, host: &Host) {
    shadow::each_change(within_reach(range.start - GRANULE..range.end + GRANULE), |entry| {
        let Some(view) = is_view(entry).then(|| Descriptor::of(entry)) else { return };
        let (before, after) = (view.start.get()..range.start, range.end..view.end.get());
        if after.end <= range.start || range.end <= before.start {
            return;
        }
        if after.len() > before.len().max(LONG) {
            view.start.set(after.start);
            install(before, host);
        } else {
            view.end.set(if before.is_empty() { 0 } else { before.end });
            install(after, host);
        }
    });
}

/// Beside a host's first poison, the shadow still names the host itself.
fn surround(range: &Range<usize>, host: &Host) {
    let is_bare = |address: &usize| !is_view(id_at(*address));
    let (lowest, highest) =
        (host.bytes.start.max(range.start.saturating_sub(REACH)), host.bytes.end.min(range.end + REACH));
    let is_open = |address: usize| pools::end_of_run(address..address + 1, false) > address;
    let lowest = if is_open(range.start - 1) { lowest } else { range.start };
    let highest = if is_open(range.end) { highest } else { range.end };
    if let Some(last) = (lowest..range.start).rev().step_by(GRANULE).take_while(is_bare).last() {
        let start = lowest.max(last / GRANULE * GRANULE);
        let end = pools::end_of_run(start..range.start, false);
        install(start..end, host);
    }
    let first = range.end.next_multiple_of(GRANULE).min(highest.saturating_sub(1)).max(range.end);
    if let Some(last) = (first..highest).step_by(GRANULE).take_while(is_bare).last() {
        install(
            range.end..pools::end_of_run(range.end..highest.min((last + 1).next_multiple_of(GRANULE)), false),
            host,
        );
    }
}

pub fn poisoned(range: Range<usize>, host: &Host) {
    // Its slot is used again with no word to us, so nothing there may pass without the slow path.
    if host.is_local {
        if !is_view(id_at(host.bytes.start)) {
            shadow::label(within_reach(host.bytes.clone()), closed(host));
        }
        return;
    }
    cut(&range, host);
    if host.id != Id::UNKNOWN {
        surround(&range, host);
    }
    let first = range.start / GRANULE * GRANULE;
    let is_still_open = || is_view(id_at(first)) && Descriptor::of(id_at(first)).admits(range.start - 1, 1);
    let keeps_first = first < range.start && is_plain(first) && is_still_open();
    shadow::label(within_reach(first + usize::from(keeps_first) * GRANULE..range.end), closed(host));
}

pub fn unpoisoned(range: Range<usize>, host: &Host) {
    if !host.is_local {
        cut(&range, host);
        install(range, host);
    }
}
