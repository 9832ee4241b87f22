//! Branch predictors of the kind and size that Cachegrind's manual describes, so that the two can be compared.

const HISTORY_BITS: u32 = 7;
const ADDRESS_BITS: u32 = 7;
const COUNTERS: usize = 1 << (HISTORY_BITS + ADDRESS_BITS);
const TARGETS: usize = 512;

pub struct Predictors {
    /// Each saturates at 3, and predicts a branch to be taken from 2. The last takes the updates that are none.
    counters: [u8; COUNTERS + 1],
    history: usize,
    targets: [usize; TARGETS],
}

impl Default for Predictors {
    fn default() -> Self {
        Self { counters: [0; COUNTERS + 1], history: 0, targets: [0; TARGETS] }
    }
}

impl Predictors {
    /// Whether a conditional branch was mispredicted. Every block asks, since choosing would cost more than the work.
    #[inline(always)]
    pub fn misses_outcome(&mut self, is_conditional: bool, address: usize, is_taken: bool) -> bool {
        /// The next value of a counter, in two bits for each outcome and value.
        const NEXT: u32 = 0b11_11_10_01_10_01_00_00;
        let index = (self.history << ADDRESS_BITS | (address % (1 << ADDRESS_BITS))) % COUNTERS;
        let counter = &mut self.counters[core::hint::select_unpredictable(is_conditional, index, COUNTERS)];
        let was_expected = *counter >= 2;
        *counter = (NEXT >> (2 * (4 * u8::from(is_taken) + *counter)) & 3) as u8;
        self.history = self.history << usize::from(is_conditional) | usize::from(is_conditional & is_taken);
        is_conditional & (was_expected != is_taken)
    }

    #[inline(always)]
    pub fn misses_target(&mut self, address: usize, target: usize) -> bool {
        core::mem::replace(&mut self.targets[address % TARGETS], target) != target
    }
}
