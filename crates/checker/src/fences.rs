//! Finds, after the fact, writes by code that is not checked: fences around heap blocks, and checksums of freed ones.
//!
//! A fence is the granule after a block's end, and the last granule of its slot, which is also the one before the next
//! block. A slot sets its last granule once, so that no allocation mends what was done to a neighbour.

use crate::allocation::{Call, Function};
use crate::block::Block;
use crate::descriptor::Descriptor;
use crate::heap::{self, Flags, Slot};
use crate::stacks::{self, Caller};
use crate::sweep::RETURNED_WHEN_IDLE;
use crate::{Thread, fresh, reporter};
use alloc::{vec, vec::Vec};
use core::arch::x86_64::{__m128i, _mm_add_epi64};
use core::mem::transmute;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst, compiler_fence};
use memtether_abi::layout::GRANULE;
use memtether_finding::raw::{self, Event, Noticed, RawFinding};
use memtether_finding::{Blame, Kind};
use memtether_sys::{PAGE, program, stack};

/// Not zero, not text, and in no way a pointer.
const BYTE: u8 = 0xfb;
const WORD: usize = usize::from_ne_bytes([BYTE; 8]);
/// Set in a descriptor's `detail` while that holds a checksum, or the last call that saw the fences whole.
pub const DETAIL_IS_OURS: usize = 1 << 63;

static IS_ON: AtomicBool = AtomicBool::new(false);
static NOTHING_IS_CHECKED: AtomicBool = AtomicBool::new(false);
static HEAP_HAS_GUARDS: AtomicBool = AtomicBool::new(false);
/// Where damage has been reported already. When these run out, the nearest one grows.
static EXCUSED: [[AtomicUsize; 2]; 256] = [const { [const { AtomicUsize::new(0) }; 2] }; 256];

/// Call before the first allocation. The program's own writes are taken to be checked, so damage is a library's work.
pub fn start() {
    IS_ON.store(true, Relaxed);
}

/// For an engine that checks no write at all. From now on freed blocks are watched, and new ones are [`fresh`].
pub fn trust_nothing() {
    NOTHING_IS_CHECKED.store(true, Relaxed);
}

/// For an engine that learns that the program's own writes are not checked after all, or that nothing is to be.
pub fn stop() {
    NOTHING_IS_CHECKED.store(false, Relaxed);
    IS_ON.store(false, Relaxed);
}

/// Call before any page of the heap is protected.
pub(crate) fn expect_guards() {
    HEAP_HAS_GUARDS.store(true, Relaxed);
}

/// Lets the fences of a block that may start here come from memory together with its descriptor.
#[inline(always)]
pub(crate) fn prefetch(start: usize) {
    program::prefetch(start.wrapping_sub(GRANULE));
    program::prefetch(start.wrapping_add(heap::slot_size_at(start)).wrapping_sub(GRANULE));
}

/// When damage is looked for, and by whom.
pub struct Occasion<'a> {
    pub thread: &'a Thread,
    pub caller: Caller,
    pub noticed: Noticed,
    pub call: Option<raw::Call>,
}

impl<'a> Occasion<'a> {
    fn of(call: &Call<'a>, noticed: Noticed) -> Option<Self> {
        Some(Self { thread: call.thread, caller: call.caller, noticed, call: None })
    }
}

/// Call before a free slot becomes a block of `size` bytes.
#[inline(always)]
pub(crate) fn put_up(slot: Slot, size: usize, call: &Call) {
    if !IS_ON.load(Relaxed) {
        return;
    }
    let start = slot.start();
    if slot.descriptor().history.get() == 0 {
        fence_new_slot(slot);
    }
    if NOTHING_IS_CHECKED.load(Relaxed) {
        if was_written_while_free(slot) {
            report_freed(slot, Occasion::of(call, Noticed::Reuse));
        }
        // The process may end or fork at any moment from here on, and must not take our own writes for the program's.
        slot.descriptor().detail.set(0);
        compiler_fence(SeqCst);
        if call.function != Function::Calloc {
            fresh::fill(start, watched_length(start));
        }
    }
    set(start + size);
    compiler_fence(SeqCst);
}

/// Call before a block changes its size in place.
#[inline]
pub fn move_to(slot: Slot, size: usize) {
    if IS_ON.load(Relaxed) && !slot.flags().has(Flags::GUARDED) {
        set(slot.start() + size);
    }
}

/// Call while a block that is about to be freed or resized is still live.
#[inline(always)]
pub(crate) fn check_at_release(slot: Slot, call: &Call) {
    if IS_ON.load(Relaxed) && !are_whole(slot) {
        report_fence(slot, Occasion::of(call, Noticed::Release));
    }
}

/// Call as a block is freed.
#[inline]
pub(crate) fn watch_freed(slot: Slot) {
    if NOTHING_IS_CHECKED.load(Relaxed) {
        slot.descriptor().detail.set(checksum(slot.start()));
    }
}

#[inline(always)]
fn are_whole(slot: Slot) -> bool {
    let (start, end) = (slot.start(), slot.descriptor().end.get());
    let is_plain = !HEAP_HAS_GUARDS.load(Relaxed) && end >= start;
    is_plain && are_as_set(start, end) || are_whole_after_all(slot)
}

#[inline(never)]
fn are_whole_after_all(slot: Slot) -> bool {
    let bytes = slot.bytes();
    slot.flags().has(Flags::GUARDED) || is_set(bytes.end) && front_is_set(slot)
}

/// Whether a live block's fences are as they were set, at a call. If not, [`report`] decides whether that is a finding.
#[inline]
pub fn see_whole(slot: Slot, call: usize) -> bool {
    let is_whole = !IS_ON.load(Relaxed) || are_whole(slot);
    // A block that has just been freed by another thread keeps its checksum here.
    if is_whole && NOTHING_IS_CHECKED.load(Relaxed) && slot.is_live() {
        slot.descriptor().detail.set(call | DETAIL_IS_OURS);
    }
    is_whole
}

/// A quicker form, for an engine that checks no write at all, of a live block that ends at `end`. False in any doubt.
#[inline(always)]
pub fn see_plainly_whole(slot: Slot, end: usize, call: usize) -> bool {
    let is_whole = !HEAP_HAS_GUARDS.load(Relaxed) && are_as_set(slot.start(), end);
    if is_whole {
        slot.descriptor().detail.set(call | DETAIL_IS_OURS);
    }
    is_whole
}

/// Says that a bad write to these bytes has been reported, so the damage that it does is no second finding.
pub fn excuse(bytes: Range<usize>) {
    let distance = |[start, end]: &&[AtomicUsize; 2]| {
        start.load(Relaxed).saturating_sub(bytes.end).max(bytes.start.saturating_sub(end.load(Relaxed)))
    };
    let used = EXCUSED.iter().take_while(|[_, end]| end.load(Relaxed) != 0).count();
    match (EXCUSED[..used].iter().min_by_key(distance), EXCUSED.get(used)) {
        (Some(nearest @ [start, end]), unused) if distance(&nearest) == 0 || unused.is_none() => {
            start.fetch_min(bytes.start, Relaxed);
            end.fetch_max(bytes.end, Relaxed);
        }
        (_, unused) => {
            unused.into_iter().flatten().zip([bytes.start, bytes.end]).for_each(|(to, at)| to.store(at, Relaxed))
        }
    }
}

/// Looks at every block, as the program ends.
pub fn check_all() {
    if !IS_ON.load(Relaxed) {
        return;
    }
    for slot in heap::Class::all().flat_map(heap::Class::slots) {
        let Descriptor { end, history, detail, .. } = slot.descriptor();
        let state = || [end, history, detail].map(|word| word.get());
        let before = state();
        // Another thread may be allocating or freeing it, or may have been as this process was forked.
        let is_broken = || !are_whole(slot) && !crate::engine().is_half_made(slot) && !are_whole(slot);
        if slot.is_live() && is_broken() && state() == before {
            report_fence(slot, None);
        } else if NOTHING_IS_CHECKED.load(Relaxed)
            && !slot.is_live()
            && was_written_while_free(slot)
            && state() == before
        {
            report_freed(slot, None);
        }
    }
}

pub fn report(slot: Slot, occasion: Occasion) {
    report_fence(slot, Some(occasion));
}

#[cold]
fn report_fence(slot: Slot, occasion: Option<Occasion>) {
    let Some((culprit, address, damage)) = diagnose(slot) else { return };
    excuse(damage);
    let detail = culprit.descriptor().detail.get();
    let last_whole =
        (detail & DETAIL_IS_OURS != 0 && NOTHING_IS_CHECKED.load(Relaxed)).then_some(detail & !DETAIL_IS_OURS);
    send(Kind::OutOfBounds, culprit, Some(address), last_whole, occasion);
}

#[cold]
fn report_freed(slot: Slot, occasion: Option<Occasion>) {
    // Another thread's sweep may be giving a large slot's pages back.
    let is_being_returned = is_large(slot) && slot.bytes().take(fresh::WATCHED).all(|address| byte(address) == 0);
    if !is_excused(slot.bytes()) && !is_being_returned {
        send(Kind::UseAfterFree, slot, None, None, occasion);
    }
}

fn send(kind: Kind, slot: Slot, address: Option<usize>, last_whole: Option<usize>, occasion: Option<Occasion>) {
    let noticed = occasion.as_ref().map_or(Noticed::Exit, |occasion| occasion.noticed);
    let fill = |finding: &mut RawFinding| {
        let last_whole = stacks::frames(last_whole.as_slice());
        finding.event = Event::Damage { address: address.map(|address| address as u64), noticed, last_whole };
        finding.block = Block::at(slot.start()).map(|block| block.describe());
        let is_librarys = noticed == Noticed::AfterCall || !NOTHING_IS_CHECKED.load(Relaxed);
        finding.blame = is_librarys.then_some(Blame::Library);
    };
    match occasion {
        Some(Occasion { thread, caller, call, .. }) => reporter::report(thread, caller, kind, |finding| {
            fill(finding);
            finding.call = call;
        }),
        None => stack::on_spare(|| {
            let (event, stack) = (Event::Unwritten(raw::Use::Branch), slot.allocated().frames());
            let mut finding = RawFinding { kind, event, stack, block: None, landing: None, call: None, blame: None };
            fill(&mut finding);
            reporter::send(vec![finding]);
        }),
    }
}

/// The block that was overrun, the first changed byte, and all that the overrun changed.
fn diagnose(slot: Slot) -> Option<(Slot, usize, Range<usize>)> {
    let bytes = slot.bytes();
    let is_damaged = |&address: &usize| is_changed(address) && !is_excused(address..address + 1);
    let below = (bytes.start - GRANULE..bytes.start).rev().find(is_damaged);
    let above = (bytes.end..bytes.end + GRANULE).find(is_damaged);
    // A program may give the pages of an aligned block back to the kernel, the last one included.
    let was_discarded = bytes.start.is_multiple_of(PAGE) && (bytes.end..bytes.end + GRANULE).all(|at| byte(at) == 0);
    let runs_over = |slot: &Slot| is_damaged(&slot.bytes().end);
    let neighbour = |address| heap::slot_at(address).filter(|it| it.is_live() && !it.flags().has(Flags::GUARDED));
    let first = match (below, above.filter(|_| !was_discarded)) {
        // Damage that begins at a block's very end came from that block, or from one further down.
        (Some(_), _) if neighbour(bytes.start - 1).is_some_and(|it| runs_over(&it)) => {
            let earlier =
                |it: &Slot| neighbour(it.start() - 1).filter(|below| runs_over(below) && is_changed(it.start() - 1));
            core::iter::successors(neighbour(bytes.start - 1), earlier).last()?
        }
        (Some(address), _) => return Some((slot, address, bytes.start - GRANULE..bytes.start)),
        (None, Some(address)) => match neighbour(heap::extent(slot).end) {
            Some(next) if address != bytes.end && is_damaged(&(next.start() - 1)) => {
                return Some((next, next.start() - 1, next.start() - GRANULE..next.start()));
            }
            _ => slot,
        },
        (None, None) => return None,
    };
    let goes_on = |it: &Slot| heap::slot_at(heap::extent(*it).end).filter(|next| is_overrun(next.start() - 1));
    let overrun: Vec<_> = core::iter::successors(Some(first), goes_on).collect();
    let address = (first.bytes().end..first.bytes().end + GRANULE).find(is_damaged)?;
    Some((first, address, first.bytes().end..heap::extent(*overrun.last()?).end))
}

fn is_excused(bytes: Range<usize>) -> bool {
    EXCUSED.iter().any(|[start, end]| start.load(Relaxed) < bytes.end && bytes.start < end.load(Relaxed))
}

/// Of a byte of a live block's fences. A large slot's last granule is zero unless its block's fence reaches it.
fn is_changed(address: usize) -> bool {
    let may_be_zero = || match heap::slot_at(address) {
        Some(slot) => is_large(slot) && !(slot.is_live() && address < slot.bytes().end + GRANULE),
        None => heap::slot_at(address + GRANULE).is_some_and(is_large),
    };
    !is_hidden(address) && byte(address) != BYTE && !(byte(address) == 0 && may_be_zero())
}

/// Of the last byte of any slot.
fn is_overrun(address: usize) -> bool {
    is_changed(address) && heap::slot_at(address).is_some_and(Slot::was_ever_used)
}

#[inline]
fn is_large(slot: Slot) -> bool {
    heap::extent(slot).len() >= RETURNED_WHEN_IDLE
}

#[inline(never)]
fn fence_new_slot(slot: Slot) {
    if !is_large(slot) {
        set(heap::extent(slot).end - GRANULE);
        if !heap::slot_at(slot.start() - 1).is_some_and(Slot::was_ever_used) {
            set(slot.start() - GRANULE);
        }
    }
}

#[inline]
fn front_is_set(slot: Slot) -> bool {
    let front = slot.start() - GRANULE;
    // The page before a block that starts on one may be a neighbour's, and protected.
    slot.start().is_multiple_of(PAGE) && is_hidden(front)
        || is_set(front)
        || is_large(slot) && word(front) | word(front + 8) == 0
}

fn is_hidden(address: usize) -> bool {
    heap::slot_at(address).is_some_and(|slot| slot.is_live() && slot.flags().has(Flags::GUARDED))
}

#[inline(always)]
fn was_written_while_free(slot: Slot) -> bool {
    let sum = slot.descriptor().detail.get();
    sum & DETAIL_IS_OURS != 0 && sum != checksum(slot.start()) && !slot.holds_only_zeros()
}

/// It goes by the slot and not by the block, so that no loop waits for a descriptor.
#[inline(always)]
fn watched_length(start: usize) -> usize {
    (heap::slot_size_at(start) - GRANULE).min(fresh::WATCHED)
}

#[inline(always)]
fn checksum(start: usize) -> usize {
    // SAFETY: any bits are a vector, every x86-64 processor can add them, and a freed slot's pages can be read.
    let [low, high] = unsafe {
        let granule = |at: usize| transmute::<[u8; 16], __m128i>(program::vector(at));
        let (mut sum, mut at, end) = (granule(start), start + GRANULE, start + watched_length(start));
        while at < end {
            (sum, at) = (_mm_add_epi64(sum, granule(at)), at + GRANULE);
        }
        transmute::<__m128i, [usize; 2]>(sum)
    };
    let sum = low ^ high.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (sum ^ sum >> 32) | DETAIL_IS_OURS
}

#[inline]
fn is_set(fence: usize) -> bool {
    (word(fence) ^ WORD) | (word(fence + 8) ^ WORD) == 0
}

#[inline(always)]
fn are_as_set(start: usize, end: usize) -> bool {
    // SAFETY: as for `word`.
    let [front, back] = [start - GRANULE, end].map(|at| unsafe { transmute::<[u8; 16], __m128i>(program::vector(at)) });
    // SAFETY: every x86-64 processor has these instructions.
    unsafe {
        use core::arch::x86_64::{_mm_and_si128, _mm_cmpeq_epi8, _mm_movemask_epi8, _mm_set1_epi8};
        let is_all = |bytes, byte: u8| _mm_cmpeq_epi8(bytes, _mm_set1_epi8(byte as i8));
        let are_both = |one, other| _mm_movemask_epi8(_mm_and_si128(one, other)) == 0xffff;
        are_both(is_all(front, BYTE), is_all(back, BYTE))
            || end - start >= RETURNED_WHEN_IDLE && are_both(is_all(front, 0), is_all(back, BYTE))
    }
}

fn byte(address: usize) -> u8 {
    (word(address & !7) >> (address % 8 * 8)) as u8
}

#[inline]
fn word(address: usize) -> usize {
    // SAFETY: this module passes only addresses in the heap's reservation whose pages have kept their protection.
    unsafe { program::word(address) }
}

#[inline]
fn set(fence: usize) {
    // SAFETY: it is a granule of the heap's reservation that no block covers.
    unsafe { (fence as *mut [usize; 2]).write_unaligned([WORD; 2]) };
}
