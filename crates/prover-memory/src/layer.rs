//! What stores at unknown offsets have put in a block.

use crate::LARGEST_BLOCK;
use crate::contents::Place;
use crate::element::Element;
use memtether_prover_domains::{Facts, Interval, Linear, Origin, gcd};

/// The bytes whose offset modulo `period` is one of the `span` from `first` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stripes {
    pub period: i128,
    pub first: i128,
    pub span: i128,
}

impl Stripes {
    pub const SOLID: Self = Self { period: 1, first: 0, span: 1 };

    pub fn new(offset: &Linear, period: i128, span: i128) -> Self {
        if span >= period { Self::SOLID } else { Self { period, first: offset.constant().rem_euclid(period), span } }
    }

    pub fn overlaps(self, other: Self) -> bool {
        let period = gcd(self.period as u128, other.period as u128) as i128;
        let ahead = (other.first - self.first).rem_euclid(period);
        ahead < self.span || period - ahead < other.span
    }
}

/// The bytes that an access may touch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Footprint {
    pub extent: Interval,
    pub stripes: Stripes,
}

impl Footprint {
    pub fn of(place: &Place, length: &Linear, facts: &Facts) -> Self {
        if let Some(extent) = place.marks {
            return Self { extent, stripes: Stripes::SOLID };
        }
        let extent = Interval::new(facts.minimum(&place.offset), facts.maximum(&(&place.offset + length)) - 1);

        let bounds = place.member.as_ref().map(|(start, size)| (facts.rough_range(start), i128::from(*size)));
        let extent = bounds
            .map(|(starts, size)| extent.meet(Interval::new(starts.low, starts.high + size - 1)))
            .filter(|within| within.low <= within.high && place.is_confined)
            .unwrap_or(extent);
        let own = length.as_constant().map(|length| Stripes::new(&place.offset, place.offset.stride(), length));
        let member = place.member.as_ref().map(|(start, size)| Stripes::new(start, start.stride(), (*size).into()));
        Self { extent, stripes: own.filter(|&own| own != Stripes::SOLID).or(member).unwrap_or(Stripes::SOLID) }
    }

    pub fn bytes(offset: i128, length: i128) -> Self {
        Self { extent: Interval::new(offset, offset + length - 1), stripes: Stripes::SOLID }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        // A short solid stretch is one stripe of any period.
        let against = |own: &Self, period: i128| match own.stripes == Stripes::SOLID {
            true => Stripes::new(&own.extent.low.into(), period, own.extent.high - own.extent.low + 1),
            false => own.stripes,
        };
        self.extent.overlaps(other.extent)
            && against(self, other.stripes.period).overlaps(against(other, self.stripes.period))
    }
}

/// The scalars of `width` bytes whose offset is `phase` modulo `stride`: one member of each element of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lane {
    pub width: i128,
    pub stride: i128,
    pub phase: i128,
}

impl Lane {
    pub const BYTES: Self = Self { width: 1, stride: 1, phase: 0 };

    /// The lane of a scalar at `offset`, unless even its alignment is unknown.
    pub fn of(offset: &Linear, width: u64, stride: u64) -> Option<Self> {
        let width = i128::from(width);
        let strides =
            [i128::from(stride).max(width), width, offset.stride()].into_iter().filter(|&stride| stride >= width);
        strides.filter_map(|stride| Some(Self { width, stride, phase: offset.remainder(stride)? })).next()
    }

    pub fn is_dense(self) -> bool {
        self.width == self.stride
    }

    pub fn stripes(self) -> Stripes {
        Stripes::new(&self.phase.into(), self.stride, self.width)
    }

    /// Whether a scalar at `offset` that overlaps one of this lane's is that very one.
    pub fn lines_up_with(self, offset: &Linear, width: u64) -> bool {
        let period = gcd(offset.stride() as u128, self.stride as u128) as i128;
        i128::from(width) == self.width && period >= self.width && (offset.constant() - self.phase) % period == 0
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layer {
    pub lane: Lane,
    /// Where the stores may have gone.
    pub footprint: Footprint,
    /// What they stored.
    pub element: Element,
    /// From the first offset up to the second, every scalar of the lane has been stored to.
    pub run: Option<[Linear; 2]>,
}

impl Layer {
    /// Whether the run hides the background of these bytes.
    pub fn covers(&self, offset: &Linear, length: &Linear, facts: &Facts) -> bool {
        let Some([start, end]) = &self.run else { return false };
        let fits = |into: i128| length.as_constant().is_some_and(|length| into + length <= self.lane.width);
        (self.lane.is_dense() || (offset - self.lane.phase).remainder(self.lane.stride).is_some_and(fits))
            && facts.proves_le(start, offset)
            && facts.proves_le(&(offset + length), end)
    }

    /// Adds the stretch from `first` to `last` to the run, if the two touch.
    pub fn extend_run(&mut self, first: &Linear, last: &Linear, facts: &mut Facts) -> bool {
        let Some([start, end]) = &mut self.run else { return false };
        if !facts.proves_le(first, end) || !facts.proves_le(start, last) {
            return false;
        }
        if facts.proves_le(first, start) {
            *start = first.clone();
        }
        if facts.proves_le(end, last) {
            *end = last.clone();
        } else if !facts.proves_le(last, end) {
            // The greater of the two, as a number of strides so that it keeps its alignment.
            let highest = facts.maximum(end).max(facts.maximum(last)).clamp(0, 2 * LARGEST_BLOCK);
            let strides = facts.any_in(Interval::new(0, highest / self.lane.stride + 1), Origin::Derived);
            let greater = strides * self.lane.stride + self.lane.phase;
            facts.assume_le(end, &greater);
            facts.assume_le(last, &greater);
            *end = greater;
        }
        true
    }
}
