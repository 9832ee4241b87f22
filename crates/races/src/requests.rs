//! What programs tell Helgrind and DRD, by the client requests of `helgrind.h` and `drd.h`.

use crate::objects::{self, Key};
use crate::{Thread, excuse, forget_accesses, has_threads, threads};

const RUNNING_ON_VALGRIND: usize = 0x1001;
const CLEAN_MEMORY: usize = 0x4847_0000;
const HELGRIND: usize = CLEAN_MEMORY + 256;
const MUTEX_UNLOCKING: usize = HELGRIND + 5;
const MUTEX_LOCKED: usize = HELGRIND + 8;
const RWLOCK_ACQUIRED: usize = HELGRIND + 17;
const RWLOCK_RELEASED: usize = HELGRIND + 18;
const SEMAPHORE_POSTING: usize = HELGRIND + 22;
const SEMAPHORE_TAKEN: usize = HELGRIND + 23;
const BARRIER_ARRIVING: usize = HELGRIND + 25;
const HAPPENS_BEFORE: usize = HELGRIND + 33;
const HAPPENS_AFTER: usize = HELGRIND + 34;
const FORGET_HAPPENINGS: usize = HELGRIND + 35;
const DISABLE_CHECKING: usize = HELGRIND + 39;
const ENABLE_CHECKING: usize = HELGRIND + 40;
const CLEAN_HEAP_BLOCK: usize = HELGRIND + 42;
const DRD: usize = 0x4452_0000;
const START_SUPPRESSION: usize = DRD + 2;
const FINISH_SUPPRESSION: usize = DRD + 3;
const RECORD_LOADS: usize = DRD + 6;
const RECORD_STORES: usize = DRD + 7;
const DRD_SEMAPHORE_TAKEN: usize = DRD + 13;
const DRD_SEMAPHORE_POSTING: usize = DRD + 14;

impl Thread {
    /// Carries out a request and its five arguments. `None` if it is not one for a race detector.
    pub fn request(&mut self, [request, object, size, ..]: [usize; 6]) -> Option<usize> {
        let (key, range) = (Key::named(object), object..object.saturating_add(size));
        match request {
            // Programs skip their annotations otherwise.
            RUNNING_ON_VALGRIND => return Some(1),
            HAPPENS_BEFORE | MUTEX_UNLOCKING | RWLOCK_RELEASED | SEMAPHORE_POSTING | DRD_SEMAPHORE_POSTING => {
                self.release(key)
            }
            HAPPENS_AFTER | MUTEX_LOCKED | RWLOCK_ACQUIRED | SEMAPHORE_TAKEN | DRD_SEMAPHORE_TAKEN => self.acquire(key),
            FORGET_HAPPENINGS => key.remove(),
            BARRIER_ARRIVING => self.arrive_at_own_barrier(object),
            DISABLE_CHECKING | START_SUPPRESSION => excuse(range, true),
            ENABLE_CHECKING | FINISH_SUPPRESSION | CLEAN_MEMORY => {
                excuse(range.clone(), false);
                forget_accesses(range);
            }
            CLEAN_HEAP_BLOCK => {
                let block =
                    memtether_checker::heap::slot_at(object).filter(|it| it.is_live() && it.start() == object)?;
                forget_accesses(block.bytes());
                return Some(block.size());
            }
            RECORD_LOADS | RECORD_STORES => self.ignore_accesses(object == 0),
            _ => return None,
        }
        Some(0)
    }

    /// Nothing is said when a thread leaves, so each arrival is passed on to all that have ever come.
    fn arrive_at_own_barrier(&mut self, barrier: usize) {
        let Some(slot) = self.slot().filter(|_| has_threads()) else { return };
        self.release(Key::at(barrier));
        objects::with(Key::at(barrier), |object| {
            if !object.members.contains(&(slot as u32)) {
                object.members.push(slot as u32);
            }
            object.members.iter().for_each(|&member| threads::ask_to_acquire(member as usize, barrier));
        });
    }
}
