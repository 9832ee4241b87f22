//! `--tool=heap`: counts the bytes that each stack holds, over time and at the exact peak.

use alloc::vec::Vec;
use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};
use memtether_checker::heap::{self, Slot};
use memtether_checker::stacks::StackId;
use memtether_checker::{modules, reporter};
use memtether_finding::heap::{HeapProfile, SHORT_LIFE, Site, Snapshot};
use memtether_sys::{file::File, lock::RawLock, process, stack, threads};

const MOST_SNAPSHOTS: usize = 96;
const DETAILED_EVERY: usize = 8;

static IS_ON: AtomicBool = AtomicBool::new(false);
/// A child of `vfork` shares the counts, and must not take them for its own.
static OWNER: AtomicU32 = AtomicU32::new(0);
/// One lock puts all threads' calls in one order, which gives the peak its meaning.
pub static LOCK: RawLock = RawLock::new();
/// The thread that holds it. A signal handler may allocate or end the process meanwhile, and must not wait for itself.
static HOLDER: AtomicUsize = AtomicUsize::new(0);
static SHARED: Shared = Shared(UnsafeCell::new(None));

struct Shared(UnsafeCell<Option<Profile>>);

// SAFETY: it is reached only through `with`.
unsafe impl Sync for Shared {}

/// It does nothing in a signal handler that has interrupted it.
#[inline]
fn with<R>(work: impl FnOnce(&mut Profile) -> R) -> Option<R> {
    let own = Some(threads::thread_pointer()).filter(|&own| HOLDER.load(Relaxed) != own)?;
    LOCK.acquire_soon();
    HOLDER.store(own, Relaxed);
    // SAFETY: the lock is held meanwhile.
    unsafe {
        let result = work((*SHARED.0.get()).get_or_insert_default());
        HOLDER.store(0, Relaxed);
        LOCK.release();
        Some(result)
    }
}

#[derive(Default)]
struct Profile {
    accounts: Vec<Account>,
    /// By stack: the position of its account, plus one.
    positions: Vec<u32>,
    /// The bytes allocated and freed so far.
    time: u64,
    allocations: u64,
    live: u64,
    peak: u64,
    peak_time: u64,
    snapshots: Vec<Snapshot>,
    next_snapshot: u64,
    interval: u64,
}

struct Account {
    stack: StackId,
    /// How many of each block's bytes the program would not have asked for without us.
    ours: u64,
    live: u64,
    /// What it held at the peak, if it has changed since.
    at_peak: u64,
    changed: u64,
    allocations: u64,
    bytes: u64,
    short_lived: u64,
}

pub fn start() {
    heap::live_blocks().for_each(record_allocation);
    adopt();
    IS_ON.store(true, Relaxed);
}

pub fn adopt() {
    OWNER.store(process::id(), Relaxed);
}

#[inline(always)]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

#[inline(never)]
pub fn record_allocation(slot: Slot) {
    with(|profile| {
        let Some((account, size)) = profile.account_of(slot) else { return };
        account.live += size;
        account.bytes += size;
        account.allocations += 1;
        profile.allocations += 1;
        slot.descriptor().detail.set(profile.allocations as usize);
        profile.live += size;
        profile.pass(size);
        if profile.live > profile.peak {
            (profile.peak, profile.peak_time) = (profile.live, profile.time);
        }
    });
}

#[inline(never)]
pub fn record_release(slot: Slot) {
    with(|profile| {
        let age = profile.allocations.wrapping_sub(slot.descriptor().detail.get() as u64);
        let Some((account, size)) = profile.account_of(slot) else { return };
        account.live = account.live.saturating_sub(size);
        account.short_lived += u64::from(age < SHORT_LIFE);
        profile.live = profile.live.saturating_sub(size);
        profile.pass(size);
    });
}

impl Profile {
    /// The account that is about to change, and by how much.
    #[inline]
    fn account_of(&mut self, slot: Slot) -> Option<(&mut Account, u64)> {
        let stack = slot.allocated();
        let position = match self.positions.get(stack.0 as usize) {
            Some(&position @ 1..) => position as usize - 1,
            _ => self.open_account(stack),
        };
        let account = &mut self.accounts[position];
        let size = (slot.size() as u64).checked_sub(account.ours)?;
        // So a new peak costs nothing for the accounts that stay as they are.
        if account.changed <= self.peak_time {
            account.at_peak = account.live;
        }
        account.changed = self.time + size;
        Some((account, size))
    }

    #[cold]
    fn open_account(&mut self, stack: StackId) -> usize {
        let ours = own_share(stack);
        self.accounts.push(Account {
            stack,
            ours,
            live: 0,
            at_peak: 0,
            changed: 0,
            allocations: 0,
            bytes: 0,
            short_lived: 0,
        });
        self.positions.resize(self.positions.len().max(stack.0 as usize + 1), 0);
        self.positions[stack.0 as usize] = self.accounts.len() as u32;
        self.accounts.len() - 1
    }

    #[inline]
    fn pass(&mut self, bytes: u64) {
        self.time += bytes;
        if self.time > self.next_snapshot {
            self.take_snapshot();
        }
    }

    /// When there are too many, every other one goes, and they come half as often.
    #[cold]
    fn take_snapshot(&mut self) {
        if self.snapshots.len() == MOST_SNAPSHOTS {
            self.snapshots = core::mem::take(&mut self.snapshots).into_iter().step_by(2).collect();
            self.interval = 2 * self.time / MOST_SNAPSHOTS as u64;
        }
        let is_detailed = self.snapshots.len() % DETAILED_EVERY == DETAILED_EVERY - 2;
        let parts = is_detailed.then(|| self.parts(|account| account.live));
        self.snapshots.push(Snapshot { time: self.time, bytes: self.live, parts, is_peak: false });
        self.next_snapshot = self.time + self.interval;
    }

    fn parts(&self, held: impl Fn(&Account) -> u64) -> Vec<(u32, u64)> {
        (0..).zip(self.accounts.iter().map(held)).filter(|&(_, bytes)| bytes != 0).collect()
    }

    fn snapshots_with_ends(&self) -> Vec<Snapshot> {
        let at_peak =
            |account: &Account| if account.changed <= self.peak_time { account.live } else { account.at_peak };
        let mut all = Vec::from([
            Snapshot { time: self.peak_time, bytes: self.peak, parts: Some(self.parts(at_peak)), is_peak: true },
            Snapshot { time: self.time, bytes: self.live, parts: Some(self.parts(|it| it.live)), is_peak: false },
            Snapshot::default(),
        ]);
        all.extend_from_slice(&self.snapshots);
        all.sort_by_key(|snapshot| snapshot.time);
        all.dedup_by_key(|snapshot| snapshot.time);
        all
    }
}

/// The C library allocates a little for us, and each new thread's table of thread-local blocks has an entry for ours.
fn own_share(stack: StackId) -> u64 {
    const ENTRY_OF_THREAD_TABLE: u64 = 16;
    const DEEPEST_IN_C_LIBRARY: usize = 4;
    let own = modules::open().at(start as fn() as usize).map_or(0..0, |module| module.range.clone());
    let is_from_linker = || {
        let linker = modules::open().named(&[b"ld-linux"]);
        linker.iter().any(|code| stack.addresses().first().is_some_and(|call| code.contains(call)))
    };
    match stack.addresses().iter().take(DEEPEST_IN_C_LIBRARY).position(|address| own.contains(address)) {
        Some(_) if is_from_linker() => ENTRY_OF_THREAD_TABLE,
        Some(_) => u64::MAX,
        None => 0,
    }
}

/// Sends the profile to the reporter, which writes it.
pub fn finish() {
    if OWNER.compare_exchange(process::id(), 0, Relaxed, Relaxed).is_err() {
        return;
    }
    stack::on_spare(|| {
        let site = |&Account { stack, allocations, bytes, short_lived, .. }: &Account| Site {
            stack: stack.frames(),
            allocations,
            bytes,
            short_lived,
        };
        let Some((sites, snapshots)) = with(|it| (it.accounts.iter().map(site).collect(), it.snapshots_with_ends()))
        else {
            return reporter::notice("there is no heap profile: a signal handler ended the program inside `malloc`");
        };
        let command = File::open(c"/proc/thread-self/cmdline").and_then(|file| file.read_to_end()).unwrap_or_default();
        reporter::send_heap_profile(HeapProfile { command, sites, snapshots });
    });
}
