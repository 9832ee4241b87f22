//! The objects through which threads synchronise: locks, atomic variables and the rest.

use crate::clock::{Clock, Epoch};
use crate::shadow::Granule;
use crate::{Thread, access, has_threads};
use alloc::{collections::BTreeMap, vec::Vec};
use core::ops::{DerefMut, Range};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use memtether_abi::layout::ADDRESS_BITS;
use memtether_abi::races::GRANULE;
use memtether_sys::{lock::RawLock, mutex::Mutex};

const SHARDS: usize = 256;

#[repr(align(64))]
struct Shard(Mutex<BTreeMap<Key, Object>>);

static TABLE: [Shard; SHARDS] = [const { Shard(Mutex::new(BTreeMap::new())) }; SHARDS];

pub fn locks() -> impl Iterator<Item = &'static RawLock> {
    TABLE.iter().map(|shard| shard.0.raw())
}

/// Names an object. One that is at an address ends when its memory is given a new use.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(usize);

impl Key {
    /// Every descriptor, since the two ends of a pipe or a connection cannot be matched cheaply.
    pub const DESCRIPTORS: Self = Self(1 << ADDRESS_BITS);

    pub const fn at(address: usize) -> Self {
        Self(address % (1 << ADDRESS_BITS))
    }

    pub(crate) const fn thread(handle: usize) -> Self {
        Self(2 << ADDRESS_BITS | Self::at(handle).0)
    }

    /// What an annotation calls it, which need be no address.
    pub(crate) const fn named(name: usize) -> Self {
        Self(3 << ADDRESS_BITS | Self::at(name).0)
    }

    /// For an engine's own objects.
    pub const fn numbered(number: usize) -> Self {
        Self(1 << 63 | number)
    }

    /// The object will not be used again.
    pub fn remove(self) {
        self.shard().lock().remove(&self);
    }

    /// Says whether the engine is in the middle of using the object, and returns what was said before.
    pub fn set_taken(self, is_taken: bool) -> bool {
        with(self, |object| core::mem::replace(&mut object.is_taken, is_taken))
    }

    /// Nearby addresses share one, so an atomic operation needs a single lock.
    #[inline]
    fn shard(self) -> &'static Mutex<BTreeMap<Key, Object>> {
        &TABLE[(self.0 / 16).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - SHARDS.ilog2())].0
    }
}

#[derive(Default)]
pub struct Object {
    /// The second is for a read-write lock's readers, and a barrier's odd rounds.
    pub clocks: [Clock; 2],
    /// Of an atomic variable, the thread that last stored to it. Of a condition variable, its waiters' mutex. Of a
    /// barrier, how many threads it waits for. Of a thread, its number.
    pub user: usize,
    /// Of a condition variable or a barrier, the threads in it that nothing has woken.
    pub waiters: u32,
    /// Of a barrier or a condition variable, how many times it has opened. Of a thread, whether its end was seen.
    pub round: usize,
    /// The threads that have used a barrier, up to one more than it waits for.
    pub members: Vec<u32>,
    /// Of a thread, that it has been joined or detached. Of a `once`, that its routine has begun and not ended.
    pub is_taken: bool,
}

/// A part of the table, which no other thread can use meanwhile.
pub struct Open(memtether_sys::mutex::Guard<'static, BTreeMap<Key, Object>>);

impl Open {
    #[inline]
    pub fn around(key: Key) -> Self {
        Self(key.shard().lock())
    }

    /// It must be in the same sixteen bytes as the key that opened this part.
    #[inline]
    pub fn object(&mut self, key: Key) -> &mut Object {
        let object = self.0.deref_mut().entry(key).or_default();
        let bit = 1 << (key.0 % GRANULE);
        if let Some(granule) = Granule::at(key.0).filter(|granule| granule.marks().load(Relaxed) & bit == 0) {
            *object = Object::default();
            granule.marks().fetch_or(bit, SeqCst);
            if crate::SETUP.get().is_some_and(|setup| setup.infers_atomics) {
                access::reinterpret(granule, key.0, |epoch: Epoch| object.clocks[0].see(epoch));
            }
        }
        object
    }
}

/// Only once there are threads.
#[inline]
pub fn with<R>(key: Key, work: impl FnOnce(&mut Object) -> R) -> R {
    work(Open::around(key).object(key))
}

/// The addresses in a short range at which an object begins.
#[inline]
pub fn within(range: Range<usize>) -> impl Iterator<Item = usize> {
    range.filter(|&at| Granule::existing(at).is_some_and(|it| it.marks().load(Relaxed) >> (at % GRANULE) & 1 != 0))
}

pub fn forget_waiters() {
    for shard in &TABLE {
        shard.0.lock().values_mut().filter(|object| object.waiters != 0).for_each(|object| object.waiters = 0);
    }
}

impl Thread {
    /// What came before each release of the object comes before what this thread does next.
    pub fn acquire(&mut self, key: Key) {
        if has_threads() {
            with(key, |object| self.clock.join(&object.clocks[0]));
        }
    }

    pub fn release(&mut self, key: Key) {
        self.release_to(key, 0);
    }

    pub(crate) fn release_to(&mut self, key: Key, side: usize) {
        if has_threads() {
            self.settle();
            with(key, |object| object.clocks[side].join(&self.clock));
            self.tick();
        }
    }

    /// Acquires from the objects in some bytes at the thread's next action, by when it will have read them.
    pub fn will_read(&mut self, address: usize, size: usize) {
        if has_threads() {
            self.settle();
            self.owed = address..address.saturating_add(size);
        }
    }
}
