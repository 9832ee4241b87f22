//! Threads: their clocks, their beginnings and their ends.

use crate::clock::{Clock, Epoch, LAST_TIME, SLOTS};
use crate::locks::Held;
use crate::objects::{self, Key};
use crate::sites::Site;
use crate::{Action, Recorder, SETUP, deadlock, order, shadow};
use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use memtether_abi::races;
use memtether_checker::reporter;
use memtether_sys::{lock::RawLock, mutex::Mutex};

/// With this many slots idle, a new thread takes one although it was not joined, which keeps clocks short.
const MOST_IDLE_SLOTS: usize = 64;

static HAS_THREADS: AtomicBool = AtomicBool::new(false);
static PUBLIC: [Public; SLOTS] = [const { Public { time: AtomicU32::new(0), owed: AtomicUsize::new(0) } }; SLOTS];
static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    slots: 0,
    idle: VecDeque::new(),
    tenants: BTreeMap::new(),
    created: Vec::new(),
    stacks: BTreeMap::new(),
});

/// What other threads know of a slot.
#[repr(align(64))]
struct Public {
    time: AtomicU32,
    /// An address that its thread has read, and that has since turned out to be an atomic variable.
    owed: AtomicUsize,
}

struct Registry {
    slots: usize,
    idle: VecDeque<Epoch>,
    /// The thread that had a slot from a time on.
    tenants: BTreeMap<(usize, u32), u32>,
    /// Where each thread was created, by its number.
    created: Vec<Site>,
    /// The end and the latest thread of each stack, by its start.
    stacks: BTreeMap<usize, (usize, u32)>,
}

pub fn lock() -> &'static RawLock {
    REGISTRY.raw()
}

/// Whether a second thread has ever started. Until then nothing can race, and no access is recorded.
#[inline]
pub fn has_threads() -> bool {
    HAS_THREADS.load(Acquire)
}

pub fn number_at(epoch: Epoch) -> u32 {
    REGISTRY.lock().tenants.range(..=(epoch.slot, epoch.time)).next_back().map_or(0, |(_, &number)| number)
}

pub fn creation(number: u32) -> Site {
    REGISTRY.lock().created[number as usize]
}

pub fn owner_of_stack(address: usize) -> Option<u32> {
    let registry = REGISTRY.lock();
    let (_, &(end, number)) = registry.stacks.range(..=address).next_back()?;
    (address < end).then_some(number)
}

/// Has a slot's thread acquire from an address before it does anything else.
pub fn ask_to_acquire(slot: usize, address: usize) {
    PUBLIC[slot].owed.store(address, Relaxed);
}

/// A new thread may have an ended one's `pthread_t`. It or its creator says so, whichever is first.
fn claim_handle(handle: usize, number: u32) {
    objects::with(Key::thread(handle), |object| {
        if object.user < number as usize {
            (object.user, object.is_taken, object.round) = (number as usize, false, 0);
        }
    });
}

impl Registry {
    fn next_number(&mut self, created: Site) -> u32 {
        self.created.push(created);
        self.created.len() as u32 - 1
    }

    fn take_slot(&mut self, clock: &Clock, number: u32) -> Option<Epoch> {
        let is_crowded = self.idle.len() >= MOST_IDLE_SLOTS || self.slots == SLOTS;
        let reused = self.idle.iter().position(|&last| clock.has_seen(last)).or(is_crowded.then_some(0));
        let last = reused.and_then(|index| self.idle.remove(index)).or_else(|| {
            let slot = Some(self.slots).filter(|&slot| slot < SLOTS)?;
            self.slots += 1;
            Some(Epoch { slot, time: 0 })
        })?;
        self.tenants.insert((last.slot, last.time + 1), number);
        Some(Epoch { time: last.time + 1, ..last })
    }
}

/// What a new thread gets from its creator.
pub struct Birth {
    clock: Clock,
    number: u32,
}

pub struct Thread {
    pub(crate) number: u32,
    /// Its `pthread_t`.
    pub(crate) handle: usize,
    /// `None` if it has no slot. It then records nothing, and still passes on what it has seen.
    epoch: Option<Epoch>,
    pub(crate) recorder: Recorder,
    ignoring: u32,
    newest_child: u32,
    pub(crate) infers_atomics: bool,
    pub(crate) clock: Clock,
    /// Its clock at its last release fence, and what its relaxed loads have read since its last acquire fence.
    pub(crate) fenced: Clock,
    pub(crate) unfenced: Clock,
    /// Bytes whose objects it has yet to acquire from, as the instruction or call that reads them had not yet run.
    pub(crate) owed: Range<usize>,
    pub(crate) held: Vec<Held>,
    pub(crate) is_waiting: bool,
    /// The condition variable that it has begun to wait for.
    pub(crate) condition: Option<usize>,
    /// The thread that it has begun to join.
    pub(crate) joining: Option<usize>,
    /// That of the barrier or the condition variable, when it began to wait there.
    pub(crate) round: usize,
    /// Counts rare events, to choose among equals.
    pub(crate) turn: usize,
    pub(crate) orders: order::Known,
}

impl Thread {
    /// A thread with no `birth` is the first, or one whose creation was not seen and which may follow anything.
    pub fn new(birth: Option<Birth>, handle: usize, stack: Range<usize>) -> Self {
        let number = birth.as_ref().map_or_else(|| REGISTRY.lock().next_number(Site::UNKNOWN), |birth| birth.number);
        let mut thread = Self {
            number,
            handle,
            epoch: None,
            recorder: Recorder::default(),
            ignoring: 0,
            newest_child: 0,
            infers_atomics: SETUP.get().is_some_and(|setup| setup.infers_atomics),
            clock: Clock::default(),
            fenced: Clock::default(),
            unfenced: Clock::default(),
            owed: 0..0,
            held: Vec::new(),
            is_waiting: false,
            condition: None,
            joining: None,
            round: 0,
            turn: 0,
            orders: order::Known::default(),
        };
        match birth {
            Some(birth) => thread.clock = birth.clock,
            None => thread.acquire_everything(),
        }
        REGISTRY.lock().stacks.insert(stack.start, (stack.end, number));
        if has_threads() {
            shadow::forget_accesses(stack);
            claim_handle(handle, number);
            thread.take_slot();
        }
        thread
    }

    /// What inline checks compare filters with. It may change whenever the detector is entered.
    #[inline]
    pub fn key(&self) -> u64 {
        self.recorder.key
    }

    /// It too may change whenever the detector is entered.
    #[inline]
    pub fn recorder(&self) -> Recorder {
        self.recorder
    }

    pub(crate) fn slot(&self) -> Option<usize> {
        self.epoch.map(|epoch| epoch.slot)
    }

    /// The first thread gets its `pthread_t` only once it runs.
    pub fn set_handle(&mut self, handle: usize) {
        self.handle = handle;
    }

    /// Stops or resumes the checks of this thread's accesses. Calls nest.
    pub fn ignore_accesses(&mut self, ignores: bool) {
        self.ignoring = if ignores { self.ignoring + 1 } else { self.ignoring.saturating_sub(1) };
        self.enter(self.epoch);
    }

    #[inline]
    fn enter(&mut self, epoch: Option<Epoch>) {
        self.epoch = epoch;
        self.recorder.key = epoch.filter(|_| self.ignoring == 0).map_or(0, |epoch| races::key(epoch.pack()));
        if let Some(epoch) = epoch {
            self.clock.see(epoch);
            PUBLIC[epoch.slot].time.store(epoch.time, Relaxed);
        }
    }

    #[cold]
    fn take_slot(&mut self) {
        static HAS_RUN_OUT: AtomicBool = AtomicBool::new(false);
        let epoch = REGISTRY.lock().take_slot(&self.clock, self.number);
        if epoch.is_none() && !HAS_RUN_OUT.swap(true, Relaxed) {
            reporter::notice("there are more threads than can be told apart; the accesses of some are not watched");
        }
        self.recorder.first_epoch = epoch.map_or(0, Epoch::pack);
        self.enter(epoch);
    }

    /// Call it after the clock has been passed on, so that what follows is not taken to have come before.
    #[inline]
    pub(crate) fn tick(&mut self) {
        match self.epoch {
            Some(Epoch { time: LAST_TIME, .. }) => self.take_slot(),
            Some(epoch) => self.enter(Some(Epoch { time: epoch.time + 1, ..epoch })),
            None => {}
        }
    }

    /// Orders all that any thread has done so far before what this one does next.
    pub fn acquire_everything(&mut self) {
        let slots = REGISTRY.lock().slots;
        (0..slots).for_each(|slot| self.clock.see(Epoch { slot, time: PUBLIC[slot].time.load(Relaxed) }));
    }

    /// Makes the acquisitions that are owed. Call it before the clock is used.
    #[inline]
    pub(crate) fn settle(&mut self) {
        let asked = self.epoch.map(|epoch| &PUBLIC[epoch.slot].owed).filter(|owed| owed.load(Relaxed) != 0);
        if asked.is_some() || self.owed.end != 0 {
            self.pay(asked.map_or(0, |owed| owed.swap(0, Relaxed)));
        }
    }

    #[inline(never)]
    fn pay(&mut self, asked: usize) {
        let owed = core::mem::take(&mut self.owed);
        for address in objects::within(owed).chain((asked != 0).then_some(asked)) {
            objects::with(Key::at(address), |object| self.clock.join(&object.clocks[0]));
        }
    }

    /// It is the one thread of a new process.
    pub fn forked(&mut self) {
        self.acquire_everything();
        self.tick();
        deadlock::forget_waiters();
        objects::forget_waiters();
    }
}

impl Action<'_> {
    /// Call it before a thread is created.
    pub fn spawn(&mut self) -> Birth {
        if !has_threads() {
            shadow::open();
            HAS_THREADS.store(true, Release);
        }
        if self.thread.epoch.is_none() {
            self.thread.take_slot();
        }
        self.thread.settle();
        let site = self.place();
        let birth = Birth { clock: self.thread.clock.clone(), number: REGISTRY.lock().next_number(site) };
        self.thread.newest_child = birth.number;
        self.thread.tick();
        birth
    }

    /// The thread has been created, and may not have started yet.
    pub fn spawned(&mut self, handle: usize) {
        claim_handle(handle, self.thread.newest_child);
    }

    /// Call it when the thread will run no more of the program's code.
    pub fn end(&mut self) {
        self.thread.stop_waiting();
        self.thread.give_up_join();
        self.leave_condition();
        self.end_with_locks();
        self.thread.release(Key::thread(self.thread.handle));
        objects::with(Key::thread(self.thread.handle), |object| object.round = 1);
        REGISTRY.lock().idle.extend(self.thread.epoch.filter(|last| last.time < LAST_TIME));
        self.thread.enter(None);
    }
}
