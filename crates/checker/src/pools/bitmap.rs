//! A set of addresses, one bit for each, that takes no lock and no memory until it is used.

use alloc::alloc::{Layout, alloc_zeroed, dealloc};
use core::ops::Range;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicU64, AtomicUsize};
use memtether_abi::layout::ADDRESS_BITS;

/// How many addresses a leaf, and a branch of leaves, is about.
const LEAF: usize = 1 << 18;
const BRANCH: usize = 1 << 34;
const END: usize = 1 << ADDRESS_BITS;
/// What stands in the place of a leaf whose bits are all alike.
const EMPTY: usize = 0;
const FULL: usize = 1;

type Leaf = [AtomicU64; LEAF / 64];
type Branch = [AtomicUsize; BRANCH / LEAF];

/// Invariant: a link is `EMPTY`, `FULL`, or the address of a node that is never freed.
pub struct Bitmap([AtomicUsize; END / BRANCH]);

/// The node that a link leads to, which `prepare` makes from zeros if there is none yet.
fn node<T>(link: &AtomicUsize, prepare: impl Fn(&T, usize)) -> &'static T {
    loop {
        let old = link.load(Acquire);
        // SAFETY: the invariant. Zeros are a valid node, and one that has lost the race was never shared.
        unsafe {
            if old > FULL {
                return &*(old as *const T);
            }
            let new = alloc_zeroed(Layout::new::<T>());
            assert!(!new.is_null(), "there is no memory for a pool's poison");
            prepare(&*new.cast(), old);
            if link.compare_exchange(old, new as usize, AcqRel, Acquire).is_err() {
                dealloc(new, Layout::new::<T>());
            }
        }
    }
}

fn leaf(link: &AtomicUsize) -> &'static Leaf {
    node(link, |leaf: &Leaf, old| leaf.iter().filter(|_| old == FULL).for_each(|word| word.store(u64::MAX, Relaxed)))
}

/// The words of a leaf that a range within it has bits in: the address of each, and those bits.
#[inline]
fn words(range: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    (range.start / 64..range.end.div_ceil(64)).map(|index| index * 64).map(move |start| {
        (start, u64::MAX << range.start.saturating_sub(start) & u64::MAX >> (start + 64).saturating_sub(range.end))
    })
}

impl Bitmap {
    pub const fn new() -> Self {
        Self([const { AtomicUsize::new(EMPTY) }; END / BRANCH])
    }

    fn link(&self, address: usize) -> &'static AtomicUsize {
        &node(&self.0[address / BRANCH], |_: &Branch, _| {})[address % BRANCH / LEAF]
    }

    pub fn set(&self, range: Range<usize>, value: bool) {
        let (mut rest, whole) = (range.start..range.end.min(END), if value { FULL } else { EMPTY });
        while let Some(start) = self.first(rest.clone(), !value) {
            let (part, link) = (start..rest.end.min((start + 1).next_multiple_of(LEAF)), self.link(start));
            rest.start = part.end;
            if part.len() == LEAF && link.compare_exchange(FULL - whole, whole, AcqRel, Acquire).is_ok() {
                continue;
            }
            let leaf = leaf(link);
            for (address, bits) in words(part) {
                let word = &leaf[address % LEAF / 64];
                match bits {
                    u64::MAX => word.store(if value { bits } else { 0 }, Relaxed),
                    _ if value => _ = word.fetch_or(bits, Relaxed),
                    _ => _ = word.fetch_and(!bits, Relaxed),
                }
            }
        }
    }

    /// The first address of the range whose bit is `value`.
    #[inline]
    pub fn first(&self, range: Range<usize>, value: bool) -> Option<usize> {
        let (mut at, end) = (range.start, range.end.min(END));
        while at < end {
            let has_branch = self.0[at / BRANCH].load(Acquire) != EMPTY;
            let part = at..end.min((at | if has_branch { LEAF - 1 } else { BRANCH - 1 }) + 1);
            let found = match if has_branch { self.link(at).load(Acquire) } else { EMPTY } {
                whole @ (EMPTY | FULL) => ((whole == FULL) == value).then_some(at),
                _ => {
                    let (leaf, flip) = (leaf(self.link(at)), if value { 0 } else { u64::MAX });
                    words(part.clone()).find_map(|(address, bits)| {
                        let found = (leaf[address % LEAF / 64].load(Relaxed) ^ flip) & bits;
                        (found != 0).then(|| address + found.trailing_zeros() as usize)
                    })
                }
            };
            if found.is_some() {
                return found;
            }
            at = part.end;
        }
        None
    }

    pub fn has(&self, address: usize) -> bool {
        self.first(address..address.saturating_add(1), true).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_list_of_changes() {
        static BITS: Bitmap = Bitmap::new();
        let mut seed = 1usize;
        let mut point = || {
            seed = seed.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
            BRANCH - 3 * LEAF + (seed >> 33) % 6 * LEAF + (seed >> 45) % 140 - 70
        };
        let mut changes = alloc::vec::Vec::new();
        for step in 0..200 {
            let (range, wanted) = (point()..point(), point()..point());
            BITS.set(range.clone(), step % 2 == 0);
            changes.push((range, step % 2 == 0));
            let has = |at: &usize| changes.iter().rev().find(|it| it.0.contains(at)).is_some_and(|it| it.1);
            let edges = changes.iter().flat_map(|it| [it.0.start, it.0.end]).chain([wanted.start]);
            let expected = edges.filter(|at| wanted.contains(at) && has(at)).min();
            assert_eq!(BITS.first(wanted, true), expected);
        }
    }
}
