//! Lets a freed block be reused only when nothing points to it, so that a use after free is found however late it comes.
//!
//! Other threads run on meanwhile. A pointer that the sweep misses costs a missed finding, never a false one.

use crate::heap::{self, CROWD, Class, Group, Slot};
use crate::roots::{Scanner, untagged_word};
use crate::space::Area;
use crate::{Thread, engine};
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};
use memtether_abi::layout::GRANULE;
use memtether_sys::lock::{Lock, RawLock};
use memtether_sys::{memory, stack};

/// A sweep has a fixed cost, which this much freed memory pays for.
const LEAST_BETWEEN_SWEEPS: usize = 4 << 20;
/// A thread counts this much by itself before it adds to the shared count.
const COUNTED_LOCALLY: usize = 64 << 10;
/// Slots of this size give their pages back while they are idle.
pub const RETURNED_WHEN_IDLE: usize = 128 << 10;
/// Slots of up to this size are read whole, which costs less than finding their blocks' sizes.
const READ_WHOLE: usize = 512;
const BATCH: usize = 512;

static SWEEPING: Lock<()> = Lock::new(());
static FREED: AtomicUsize = AtomicUsize::new(0);
static HAS_SWEPT: AtomicBool = AtomicBool::new(false);
static THRESHOLD: AtomicUsize = AtomicUsize::new(LEAST_BETWEEN_SWEEPS);

pub fn lock() -> &'static RawLock {
    SWEEPING.raw()
}

/// One thread's part of what each of a few threads may have in full.
fn shared(amount: usize) -> usize {
    amount * CROWD / heap::most_threads().max(CROWD)
}

pub fn most_counted_locally() -> usize {
    shared(COUNTED_LOCALLY)
}

#[inline]
pub fn count_freed(thread: &Thread, bytes: usize) {
    let freed = &thread.heap.freed_bytes;
    freed.set(freed.get() + bytes);
    if freed.get() >= thread.heap.most_freed_bytes.get() {
        publish(thread, freed.take());
    }
}

#[cold]
fn publish(thread: &Thread, bytes: usize) {
    if engine().recycles() && HAS_SWEPT.load(Relaxed) {
        thread.heap.start_recycling();
    }
    thread.heap.most_freed_bytes.set(most_counted_locally());
    let (freed, threshold) = (FREED.fetch_add(bytes, Relaxed) + bytes, THRESHOLD.load(Relaxed));
    if freed < threshold {
        return;
    }
    // Threads that free faster than one can sweep must wait, or memory would grow without bound.
    // An engine that sweeps more often has a small quarantine already, and so can spare more.
    let slack = shared(2 * threshold * engine().sweep_rate()).min(2 * threshold);
    let sweeping = if freed < threshold + slack { SWEEPING.try_lock() } else { Some(SWEEPING.lock()) };
    let due = FREED.load(Relaxed);
    if sweeping.is_some() && due >= THRESHOLD.load(Relaxed) {
        let registers = engine().registers();
        stack::on_spare(|| sweep(&registers));
        FREED.fetch_sub(due, Relaxed);
        HAS_SWEPT.store(true, Relaxed);
    }
}

/// Marks the slots that words point into. It first gathers those in the heap's range, with no branch to mispredict.
struct Marker {
    gathered: [usize; 2 * BATCH],
    count: usize,
}

impl Marker {
    fn read(&mut self, copy: usize, length: usize) {
        for offset in (0..length).step_by(BATCH * 8) {
            self.read_few(copy + offset, ((length - offset) / 8).min(BATCH));
        }
    }

    #[inline]
    fn read_few(&mut self, copy: usize, words: usize) {
        let (heap, mut count) = (Area::Heap.range(), self.count);
        for index in 0..words {
            let word = untagged_word(copy + index * 8);
            self.gathered[count % (2 * BATCH)] = word;
            count += usize::from(word.wrapping_sub(heap.start) < heap.end - heap.start);
        }
        self.count = count;
        if count >= BATCH {
            self.mark();
        }
    }

    #[inline(never)]
    fn mark(&mut self) {
        for (group, index) in
            self.gathered[..core::mem::take(&mut self.count)].iter().filter_map(|&it| heap::locate(it))
        {
            group.marked.store(group.marked.load(Relaxed) | 1 << index, Relaxed);
        }
    }
}

fn sweep(registers: &[usize]) {
    engine().around_sweep();
    let mut marker = Marker { gathered: [0; _], count: 0 };
    marker.read_few(registers.as_ptr().expose_provenance(), registers.len());
    let is_read_whole = |class: Class, group: &Group| class.slot_size() <= READ_WHOLE && !group.has_had_guards();
    let mut scanner = Scanner::quick(|copy, range: Range<usize>| marker.read(copy, range.len()));
    scanner.roots(&[]);
    let work_on_roots = scanner.work;
    for class in Class::all() {
        for group in class.groups().iter().filter(|group| !is_read_whole(class, group)) {
            let blocks = heap::indices(class.taken_in(group)).map(|index| group.slot(index));
            blocks.filter(|it| it.is_live()).for_each(|it| scanner.block(it));
        }
    }
    let work_on_blocks = scanner.work - work_on_roots;
    let mut read_whole = 0;
    for class in Class::all() {
        for (number, group) in class.groups().iter().enumerate().filter(|it| is_read_whole(class, it.1)) {
            let (start, size) = (class.start_of(number), class.slot_size());
            for index in heap::indices(class.taken_in(group)) {
                memtether_sys::program::prefetch(start + (class.group_size() + index) * size);
                marker.read_few(start + index * size, (size - GRANULE) / 8);
                read_whole += size - GRANULE;
            }
        }
    }
    marker.mark();
    for class in Class::all() {
        class.groups().iter().for_each(|group| release_unmarked(class, group));
        class.rewind();
    }
    engine().around_sweep();
    // In proportion to the work just done, so that each freed byte pays a constant share.
    let groups: usize = Class::all().map(|class| class.groups().len()).sum();
    let (work_on_heap, rate) = (work_on_blocks + read_whole + groups * size_of::<Group>(), engine().sweep_rate());
    // A crowd's stacks would buy more quarantine than its blocks do.
    let in_a_crowd = shared(work_on_roots).max(work_on_roots / 4) + work_on_heap;
    THRESHOLD.store(((work_on_roots + work_on_heap) / rate).min(in_a_crowd).max(LEAST_BETWEEN_SWEEPS), Relaxed);
}

fn release_unmarked(class: Class, group: &Group) {
    let marked = group.marked.load(Relaxed);
    group.marked.store(0, Relaxed);
    if class.slot_size() >= RETURNED_WHEN_IDLE {
        return_idle_pages(group, marked != 0);
    }
    group.release(group.quarantined() & !marked);
}

/// A large slot is idle if a dangling pointer holds it back, or if nothing has wanted it since the last sweep.
fn return_idle_pages(group: &Group, is_held_back: bool) {
    let (slot, unwanted) = (group.slot(0), group.free.swap(0, Acquire));
    if (unwanted != 0 || is_held_back && group.quarantined() != 0) && !slot.holds_only_zeros() {
        zero(slot);
    }
    group.free.fetch_or(unwanted, Release);
}

fn zero(slot: Slot) {
    // SAFETY: the slot has no live block, and no thread can take it meanwhile.
    unsafe { memory::discard(heap::extent(slot)) };
    slot.note_zeroed();
}
