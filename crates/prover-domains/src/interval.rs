//! Closed ranges of mathematical integers.

/// How the bits of a machine integer are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Sign {
    Unsigned,
    Signed,
}

/// Stands for "no bound". Far above any machine value, and low enough that sums of it cannot overflow.
pub(crate) const INFINITY: i128 = 1 << 120;

/// The integers from `low` to `high`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Interval {
    pub low: i128,
    pub high: i128,
}

impl Interval {
    pub const ALL: Self = Self::new(-INFINITY, INFINITY);

    pub const fn new(low: i128, high: i128) -> Self {
        Self { low, high }
    }

    pub const fn point(value: i128) -> Self {
        Self::new(value, value)
    }

    /// Every value of a machine type.
    pub const fn of_type(bits: u8, sign: Sign) -> Self {
        match sign {
            Sign::Unsigned => Self::new(0, (1 << bits) - 1),
            Sign::Signed => Self::new(-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
        }
    }

    /// Every value that `bits` bits have under either sign.
    pub const fn of_width(bits: u8) -> Self {
        Self::new(-(1 << (bits - 1)), (1 << bits) - 1)
    }

    pub fn as_point(self) -> Option<i128> {
        (self.low == self.high).then_some(self.low)
    }

    pub fn contains(self, value: i128) -> bool {
        self.low <= value && value <= self.high
    }

    pub fn within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.low <= other.high && other.low <= self.high
    }

    pub fn hull(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// The common part, which is empty (`low > high`) if the two do not overlap.
    pub fn meet(self, other: Self) -> Self {
        Self::new(self.low.max(other.low), self.high.min(other.high))
    }

    pub fn times(self, other: Self) -> Self {
        let corners = [self.low, self.high].map(|x| [other.low, other.high].map(|y| x.saturating_mul(y)));
        let corners = corners.as_flattened();
        let product = corners.iter().fold(Self::point(corners[0]), |hull, &x| hull.hull(Self::point(x)));
        if product.within(Self::ALL) { product } else { Self::ALL }
    }
}
