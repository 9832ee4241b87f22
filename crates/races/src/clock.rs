//! Vector clocks, and the epochs that stamp accesses.

use alloc::vec::Vec;
use memtether_abi::races::EPOCH;

const TIME_SHIFT: u32 = EPOCH.trailing_zeros();
const TIME_BITS: u32 = 24;
const SLOT_SHIFT: u32 = TIME_SHIFT + TIME_BITS;

pub const SLOTS: usize = 1 << (u64::BITS - SLOT_SHIFT);
pub const LAST_TIME: u32 = (1 << TIME_BITS) - 1;

/// A time on one slot's clock. A slot serves one thread after another, and its time never goes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch {
    pub slot: usize,
    pub time: u32,
}

impl Epoch {
    #[inline]
    pub fn pack(self) -> u64 {
        (self.slot as u64) << SLOT_SHIFT | u64::from(self.time) << TIME_SHIFT
    }

    /// Ignores the word's other bits.
    #[inline]
    pub fn unpack(word: u64) -> Self {
        Self { slot: (word >> SLOT_SHIFT) as usize, time: (word >> TIME_SHIFT) as u32 & LAST_TIME }
    }
}

/// For each slot, the latest time that is known to have come before.
#[derive(Clone, Default)]
pub struct Clock(Vec<u32>);

impl Clock {
    #[inline]
    pub fn has_seen(&self, epoch: Epoch) -> bool {
        self.0.get(epoch.slot).is_some_and(|&time| time >= epoch.time)
    }

    #[inline]
    pub fn see(&mut self, epoch: Epoch) {
        self.widen(epoch.slot + 1);
        self.0[epoch.slot] = self.0[epoch.slot].max(epoch.time);
    }

    #[inline]
    pub fn join(&mut self, other: &Self) {
        self.widen(other.0.len());
        self.0.iter_mut().zip(&other.0).for_each(|(own, &other)| *own = other.max(*own));
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    fn widen(&mut self, slots: usize) {
        if self.0.len() < slots {
            self.0.resize(slots, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_joined_clock_has_seen_what_either_had() {
        let last = Epoch::unpack(Epoch { slot: SLOTS - 1, time: LAST_TIME }.pack() | !EPOCH);
        let (mut first, mut second) = (Clock::default(), Clock::default());
        first.see(Epoch { slot: 0, time: 5 });
        second.see(Epoch { slot: 0, time: 3 });
        second.see(last);
        assert!(!first.has_seen(last));
        first.join(&second);
        assert_eq!([5, 6].map(|time| first.has_seen(Epoch { slot: 0, time })), [true, false]);
        assert!(first.has_seen(Epoch { slot: SLOTS - 1, time: LAST_TIME }));
    }
}
