//! Lets a freed block be reused only when nothing points to it, so that a use after free is found however late it comes.
//!
//! Other threads run on meanwhile. A pointer that the sweep misses costs a missed finding, never a false one.

use crate::heap::{self, Class, Group, Slot};
use crate::roots::Scanner;
use crate::{Thread, engine};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use memtether_sys::lock::{Lock, RawLock};
use memtether_sys::{memory, stack};

/// A sweep has a fixed cost, which this much freed memory pays for.
const LEAST_BETWEEN_SWEEPS: usize = 4 << 20;
/// A thread counts this much by itself before it adds to the shared count.
const COUNTED_LOCALLY: usize = 64 << 10;
/// Slots of this size give their pages back while they are idle.
pub const RETURNED_WHEN_IDLE: usize = 128 << 10;

static SWEEPING: Lock<()> = Lock::new(());
static FREED: AtomicUsize = AtomicUsize::new(0);
static THRESHOLD: AtomicUsize = AtomicUsize::new(LEAST_BETWEEN_SWEEPS);

pub fn lock() -> &'static RawLock {
    SWEEPING.raw()
}

#[inline]
pub fn count_freed(thread: &Thread, bytes: usize) {
    let freed = &thread.heap.freed_bytes;
    freed.set(freed.get() + bytes);
    if freed.get() >= COUNTED_LOCALLY {
        publish(freed.take());
    }
}

#[cold]
fn publish(bytes: usize) {
    let (freed, threshold) = (FREED.fetch_add(bytes, Relaxed) + bytes, THRESHOLD.load(Relaxed));
    if freed < threshold {
        return;
    }
    // Threads that free faster than one can sweep must wait, or memory would grow without bound.
    let sweeping = if freed < 2 * threshold { SWEEPING.try_lock() } else { Some(SWEEPING.lock()) };
    if sweeping.is_some() && FREED.load(Relaxed) >= THRESHOLD.load(Relaxed) {
        FREED.store(0, Relaxed);
        stack::on_spare(sweep);
    }
}

fn sweep() {
    engine().around_sweep();
    let mut scanner = Scanner::quick(|_, value| {
        if let Some((group, index)) = heap::locate(value) {
            group.marked.store(group.marked.load(Relaxed) | 1 << index, Relaxed);
        }
    });
    scanner.roots(&[]);
    let mut slots = 0;
    for class in Class::all() {
        for group in class.groups() {
            (0..class.group_size())
                .map(|index| group.slot(index))
                .filter(|it| it.is_live())
                .for_each(|it| scanner.block(it));
        }
        slots += class.groups().len() * class.group_size();
    }
    for class in Class::all() {
        class.groups().iter().for_each(|group| release_unmarked(class, group));
        class.rewind();
    }
    engine().around_sweep();
    // In proportion to the work just done, so that each freed byte pays a constant share.
    THRESHOLD.store(((scanner.bytes_read + slots * 8) / 2).max(LEAST_BETWEEN_SWEEPS), Relaxed);
}

fn release_unmarked(class: Class, group: &Group) {
    let marked = group.marked.swap(0, Relaxed);
    if class.slot_size() >= RETURNED_WHEN_IDLE {
        return_idle_pages(group, marked != 0);
    }
    let mut released = 0;
    for index in 0..class.group_size() {
        let slot = group.slot(index);
        if marked & 1 << index == 0 && slot.is_quarantined() {
            slot.leave_quarantine();
            released |= 1 << index;
        }
    }
    if released != 0 {
        group.free.fetch_or(released, Release);
    }
}

/// A large slot is idle if a dangling pointer holds it back, or if nothing has wanted it since the last sweep.
fn return_idle_pages(group: &Group, is_held_back: bool) {
    let (slot, unwanted) = (group.slot(0), group.free.swap(0, Acquire));
    if (unwanted != 0 || is_held_back && slot.is_quarantined()) && !slot.holds_only_zeros() {
        zero(slot);
    }
    group.free.fetch_or(unwanted, Release);
}

fn zero(slot: Slot) {
    // SAFETY: the slot has no live block, and no thread can take it meanwhile.
    unsafe { memory::discard(heap::extent(slot)) };
    slot.note_zeroed();
}
