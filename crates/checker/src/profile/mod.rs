//! The heap profiler of `--tool=heap`. An engine tells it of each block that begins or ends.

mod accounts;
mod log;

use crate::heap::{self, Slot};
use crate::{Thread, reporter};
use accounts::Accounts;
use core::cell::Cell;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, compiler_fence};
use log::{CAPACITY, Change, Event, Log, Logs};
use memtether_finding::heap::SHORT_LIFE;
use memtether_sys::lock::{Lock, RawLock};
use memtether_sys::{file::File, process, stack};

/// A thread makes sure of room for this many events at a time.
const STRIDE: usize = CAPACITY / 4;
/// Each thread numbers its blocks from a multiple of this.
const BLOCKS_OF_A_THREAD: usize = 1 << 44;

/// A child of `vfork` shares the counts, and must not take them for its own.
static OWNER: AtomicU32 = AtomicU32::new(0);
static SHARED: Lock<Option<(Logs, Accounts)>> = Lock::new(None);

pub(crate) fn lock() -> &'static RawLock {
    SHARED.raw()
}

#[derive(Default)]
pub(crate) struct Recorder {
    log: Cell<Option<&'static Log>>,
    last_block: Cell<usize>,
    /// A signal handler that allocates meanwhile is not counted.
    is_busy: Cell<bool>,
}

pub fn start(thread: &Thread) {
    heap::live_blocks().for_each(|slot| block_made(thread, slot));
    adopt();
}

/// Makes the profile this process's own: before any block is made, and in a forked child.
pub fn adopt() {
    OWNER.store(process::id(), Relaxed);
}

#[inline(always)]
pub fn block_made(Thread { profile: recorder, .. }: &Thread, slot: Slot) {
    recorder.record(slot, Change::Made);
    recorder.last_block.update(|number| number + 1);
    slot.descriptor().detail.set(recorder.last_block.get());
}

/// Call while it is still live.
#[inline(always)]
pub fn block_ending(Thread { profile: recorder, .. }: &Thread, slot: Slot) {
    let age = recorder.last_block.get().wrapping_sub(slot.descriptor().detail.get());
    recorder.record(slot, if age < SHORT_LIFE as usize { Change::FreedSoon } else { Change::Freed });
}

impl Recorder {
    #[inline(always)]
    fn record(&self, slot: Slot, change: Change) {
        if self.is_busy.replace(true) {
            return;
        }
        compiler_fence(SeqCst);
        let log = self.log.get().unwrap_or_else(|| self.open());
        if log.append(Event { stack: slot.allocated(), size: slot.size() as u64, change }).is_multiple_of(STRIDE) {
            make_room(log);
        }
        compiler_fence(SeqCst);
        self.is_busy.set(false);
    }

    #[cold]
    fn open(&self) -> &'static Log {
        let (log, number) = SHARED.lock().get_or_insert_default().0.add();
        self.log.set(Some(log));
        self.last_block.set(number * BLOCKS_OF_A_THREAD);
        log
    }
}

#[inline(never)]
fn make_room(log: &Log) {
    while log.unread() >= CAPACITY / 2 {
        let must_wait = log.unread() > CAPACITY - STRIDE;
        let Some(mut shared) = (if must_wait { Some(SHARED.lock()) } else { SHARED.try_lock() }) else { return };
        let (logs, accounts) = shared.get_or_insert_default();
        logs.merge(log::now(), |event| accounts.enter(event));
    }
}

/// Sends the profile to the reporter, which writes it.
pub fn finish() {
    if OWNER.load(Relaxed) == 0 || OWNER.compare_exchange(process::id(), 0, Relaxed, Relaxed).is_err() {
        return;
    }
    stack::on_spare(|| {
        let command = File::open(c"/proc/thread-self/cmdline").and_then(|file| file.read_to_end()).unwrap_or_default();
        let mut shared = SHARED.lock();
        let (logs, accounts) = shared.get_or_insert_default();
        logs.merge(log::now(), |event| accounts.enter(event));
        let profile = accounts.to_profile(command);
        drop(shared);
        reporter::send_heap_profile(profile);
    });
}
