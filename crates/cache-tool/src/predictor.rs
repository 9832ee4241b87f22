//! Branch predictors of the kind and size that Cachegrind's manual describes, so that the two can be compared.

use alloc::boxed::Box;
use core::hint::select_unpredictable;

const HISTORY_BITS: u32 = 7;
const ADDRESS_BITS: u32 = 7;
const COUNTERS: usize = 1 << (HISTORY_BITS + ADDRESS_BITS);
const TARGETS: usize = 512;

/// How a block's last instruction is judged: the first of its counters, of which the history picks one, or with
/// `INDIRECT` which of the targets is its own.
#[derive(Clone, Copy)]
pub struct Branch(u16);

impl Branch {
    const INDIRECT: u16 = 1 << 15;

    pub fn conditional(address: usize) -> Self {
        Self(((address % (1 << ADDRESS_BITS)) << HISTORY_BITS) as u16)
    }

    pub fn indirect(address: usize) -> Self {
        Self(Self::INDIRECT | (address % TARGETS) as u16)
    }

    /// It is judged all the same, since choosing would cost more. Such blocks take turns among some spare counters, so
    /// that one need not wait for the one before.
    pub fn predictable(block: usize) -> Self {
        Self((COUNTERS + ((block % 16) << HISTORY_BITS)) as u16)
    }
}

/// Runs of a block, and above `MISPREDICTED` how many of them ended in a misprediction.
pub type Tally = u64;
pub const MISPREDICTED: u32 = 32;

/// Its tables are together, so that one register reaches them all.
pub struct Predictors {
    /// Each is twice a count that saturates at 3, and that predicts a branch to be taken from 2.
    counters: [u8; Branch::INDIRECT as usize],
    /// By a counter plus the outcome: the next counter, and what a tally gains.
    next: [u8; 256],
    gains: [Tally; 256],
    targets: [u32; TARGETS],
}

impl Predictors {
    pub fn new() -> Box<Self> {
        let mut predictors = Box::new(Self { counters: [0; _], next: [0; _], gains: [0; _], targets: [0; _] });
        for case in 0..8 {
            let (count, is_taken) = (case as u8 / 2, case % 2 == 1);
            predictors.next[case] = 2 * if is_taken { (count + 1).min(3) } else { count.saturating_sub(1) };
            predictors.gains[case] = gain((count >= 2) != is_taken);
        }
        predictors
    }

    /// Gives what the block's tally gains. `history` has the latest outcomes. `after` is the address after the branch,
    /// and `next` is where it went. Their low halves tell them apart.
    #[inline(always)]
    pub fn judge(&mut self, history: &mut usize, Branch(branch): Branch, after: u32, next: u32) -> Tally {
        if branch >= Branch::INDIRECT {
            core::hint::cold_path();
            return gain(core::mem::replace(&mut self.targets[usize::from(branch) % TARGETS], next) != next);
        }
        let (row, is_taken) = (usize::from(branch), usize::from(next != after));
        let counter = &mut self.counters[row | (*history % (1 << HISTORY_BITS))];
        let case = usize::from(*counter) | is_taken;
        *counter = self.next[case];
        *history = select_unpredictable(row < COUNTERS, *history << 1 | is_taken, *history);
        self.gains[case]
    }
}

#[inline(always)]
fn gain(is_mispredicted: bool) -> Tally {
    Tally::from(is_mispredicted) << MISPREDICTED | 1
}
