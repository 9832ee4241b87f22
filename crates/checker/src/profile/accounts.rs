//! The bytes that each stack holds, over time and at the exact peak.

use super::log::{Change, Event};
use crate::{modules, stacks::StackId};
use alloc::vec::Vec;
use memtether_finding::heap::{HeapProfile, Site, Snapshot};

const MOST_SNAPSHOTS: usize = 96;
const DETAILED_EVERY: usize = 8;

#[derive(Default)]
pub struct Accounts {
    accounts: Vec<Account>,
    /// By stack: the position of its account, plus one.
    positions: Vec<u32>,
    /// The bytes allocated and freed so far.
    time: u64,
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

impl Accounts {
    #[inline(always)]
    pub fn enter(&mut self, Event { stack, size, change }: Event) {
        let position = match self.positions.get(stack.0 as usize) {
            Some(&position @ 1..) => position as usize - 1,
            _ => self.open_account(stack),
        };
        let account = &mut self.accounts[position];
        let Some(size) = size.checked_sub(account.ours) else { return };
        // So a new peak costs nothing for the accounts that stay as they are.
        account.at_peak = if account.changed <= self.peak_time { account.live } else { account.at_peak };
        self.time += size;
        account.changed = self.time;
        // Allocations and releases come in no order that a branch could predict.
        let is_made = u64::from(change == Change::Made);
        let added = size * is_made;
        account.live = (account.live + 2 * added).saturating_sub(size);
        account.bytes += added;
        account.allocations += is_made;
        account.short_lived += u64::from(change == Change::FreedSoon);
        self.live = (self.live + 2 * added).saturating_sub(size);
        if self.live > self.peak {
            (self.peak, self.peak_time) = (self.live, self.time);
        }
        if self.time > self.next_snapshot {
            self.take_snapshot();
        }
    }

    pub fn to_profile(&self, command: Vec<u8>) -> HeapProfile {
        let site = |&Account { stack, allocations, bytes, short_lived, .. }: &Account| Site {
            stack: stack.frames(),
            allocations,
            bytes,
            short_lived,
        };
        HeapProfile { command, sites: self.accounts.iter().map(site).collect(), snapshots: self.snapshots_with_ends() }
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
    let own = modules::open().at(own_share as fn(StackId) -> u64 as usize).map_or(0..0, |module| module.range.clone());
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
