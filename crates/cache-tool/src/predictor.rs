//! Branch predictors of the kind and size that Cachegrind's manual describes, so that the two can be compared.

use core::hint::select_unpredictable;

const HISTORY_BITS: u32 = 7;
const ADDRESS_BITS: u32 = 7;
const COUNTERS: usize = 1 << (HISTORY_BITS + ADDRESS_BITS);
const TARGETS: usize = 512;

/// The counters of one branch, of which the history picks one.
#[derive(Clone, Copy)]
pub struct Row(u16);

impl Row {
    /// For a block that ends in no conditional branch. It is judged all the same, since choosing would cost more.
    pub const NONE: Self = Self(COUNTERS as u16);

    pub fn of(address: usize) -> Self {
        Self(((address % (1 << ADDRESS_BITS)) << HISTORY_BITS) as u16)
    }
}

pub struct Predictors {
    /// Each is twice a count that saturates at 3, and that predicts a branch to be taken from 2.
    counters: [u8; 1 << u16::BITS],
    targets: [usize; TARGETS],
}

impl Predictors {
    pub fn new() -> alloc::boxed::Box<Self> {
        alloc::boxed::Box::new(Self { counters: [0; _], targets: [0; _] })
    }

    /// Gives 1 if the branch was mispredicted. `history` has the latest outcomes.
    #[inline(always)]
    pub fn judge_outcome(&mut self, history: &mut u16, row: Row, is_taken: bool) -> u64 {
        /// By a counter plus the outcome: the next counter, and whether the outcome was a surprise.
        const NEXT: [[u8; 256]; 2] = {
            let mut table = [[0; 256]; 2];
            let mut index = 0;
            while index < 8 {
                let (count, is_taken) = (index as u8 / 2, index % 2 == 1);
                table[0][index] = 2 * if is_taken { count + (count < 3) as u8 } else { count.saturating_sub(1) };
                table[1][index] = ((count >= 2) != is_taken) as u8;
                index += 1;
            }
            table
        };
        let counter = &mut self.counters[usize::from(row.0 | (*history % (1 << HISTORY_BITS)))];
        let case = usize::from(*counter | u8::from(is_taken));
        *counter = NEXT[0][case];
        *history = select_unpredictable(row.0 == Row::NONE.0, *history, *history << 1 | u16::from(is_taken));
        NEXT[1][case].into()
    }

    #[inline(always)]
    pub fn judge_target(&mut self, address: usize, target: usize) -> u64 {
        (core::mem::replace(&mut self.targets[address % TARGETS], target) != target).into()
    }
}
