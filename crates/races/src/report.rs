//! Gathers the facts of each finding. None of the detector's locks may be held.

use crate::access::Probe;
use crate::cells::Cell;
use crate::locks::Held;
use crate::sites::{Extent, Site};
use crate::{Action, Call, excused, threads};
use alloc::{boxed::Box, string::String, vec::Vec};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use memtether_checker::block::Block;
use memtether_checker::stacks::{self, Caller};
use memtether_checker::{modules, reporter};
use memtether_finding::Kind;
use memtether_finding::raw::{self, Access};
use memtether_finding::threads::{self as facts, Event, Object, Side, Step};

const PAIRS: usize = 1024;

/// The pairs of instructions that have raced, whichever came first.
static RACED: [AtomicU64; PAIRS] = [const { AtomicU64::new(0) }; PAIRS];

fn object(address: usize) -> Object {
    let block = Block::at(address).filter(Block::was_ever_used).map(|block| block.describe());
    let is_in_module = modules::open().at(address).is_some();
    let in_module = is_in_module.then(|| stacks::frames(&[address])[0]);
    Object { address: address as u64, block, in_module, stack_of: threads::owner_of_stack(address) }
}

fn thread(number: u32) -> facts::Thread {
    facts::Thread { number, created: threads::creation(number).stack().frames() }
}

fn held((lock, taken): (Option<usize>, Site)) -> facts::Held {
    facts::Held { lock: lock.map(object), locked: taken.stack().frames() }
}

fn side(number: u32, kind: u64) -> Side {
    let (access, is_atomic) =
        (if kind & Cell::WRITES != 0 { Access::Write } else { Access::Read }, kind & Cell::PLAIN == 0);
    Side { thread: thread(number), access, size: None, is_atomic, is_free: false, stack: Vec::new(), locks: Vec::new() }
}

impl Action<'_> {
    fn report(&self, caller: Caller, kind: Kind, event: impl FnOnce(&mut raw::Stack) -> Event) {
        reporter::report(self.checker, caller, kind, |finding| {
            finding.event = raw::Event::Threads(Box::new(event(&mut finding.stack)));
        });
    }

    #[cold]
    pub(crate) fn report_race(&mut self, probe: &Probe) {
        let Some((earlier, address)) = probe.race.filter(|&(_, address)| !excused::is_excused(address)) else { return };
        let site = earlier.site();
        let hash = |addresses: &[usize]| {
            let mix = |hash: u64, &it: &usize| (hash.rotate_left(23) ^ it as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            addresses.iter().take(2).fold(1, mix)
        };
        let pair = hash(self.place().stack().addresses()).wrapping_add(hash(site.stack().addresses()));
        if RACED[(pair >> 48) as usize % PAIRS].swap(pair, Relaxed) == pair {
            return;
        }
        self.report(self.caller, Kind::DataRace, |_| {
            let locks = self.thread.held.iter().map(|it| held((Some(it.lock.address), it.taken))).collect();
            let size = Some(probe.bytes.len() as u64);
            let now =
                Side { size, is_free: probe.extent == Extent::Freed, locks, ..side(self.thread.number, probe.kind) };
            let before = Side {
                size: site.size().map(|size| size as u64),
                is_free: site.is_free(),
                stack: site.stack().frames(),
                locks: site.locks().into_iter().map(held).collect(),
                ..side(threads::number_at(earlier.epoch()), earlier.kind())
            };
            Event::Race { object: object(address), sides: [now, before] }
        });
    }

    /// Each step is a thread, the lock by which it blocks the step before, and where it waits.
    pub(crate) fn report_cycle(&self, steps: &[(u32, Option<Held>, Site)], is_deadlock: bool) {
        self.report(self.caller, Kind::LockOrder, |_| {
            let step = |&(number, holds, site): &(u32, Option<Held>, Site)| Step {
                thread: thread(number),
                holds: holds.map(|it| held((Some(it.lock.address), it.taken))),
                stack: site.stack().frames(),
            };
            Event::Cycle { steps: steps.iter().map(step).collect(), is_deadlock }
        });
    }

    /// In `problem`, `{call}` stands for the function and `{}` for the object at `address`.
    #[cold]
    pub(crate) fn misuse(&self, call: &Call, problem: &str, address: usize, locked: Site) {
        if !call.is_internal {
            self.report_misuse(problem.replace("{call}", call.name()), address, locked, false);
        }
    }

    /// With `is_at_lock`, the finding is where the lock was taken, since the thread itself is past the program's code.
    #[cold]
    pub(crate) fn report_misuse(&self, problem: String, address: usize, locked: Site, is_at_lock: bool) {
        let place = locked.stack().addresses().first().filter(|_| is_at_lock);
        let caller = place.map_or(self.caller, |&address| Caller { address, stack_pointer: 0, frame_pointer: 0 });
        self.report(caller, Kind::ThreadMisuse, |stack| {
            let mut locked = locked.stack().frames();
            if is_at_lock {
                *stack = core::mem::take(&mut locked);
            }
            Event::Misuse { problem, object: if address == 0 { Object::default() } else { object(address) }, locked }
        });
    }
}
