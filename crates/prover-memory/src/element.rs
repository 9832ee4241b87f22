//! What is true of each of many values, such as the elements of an array.

use crate::value::{Data, Pointer, Target, Targets, Value, union};
use memtether_prover_domains::{Facts, Interval, Linear, Origin, Sign, gcd};
use memtether_prover_ir::Kind;

/// A ceiling further than this from a block's length says nothing about indexing it.
const LARGEST_MARGIN: i128 = 2;

const MAX_CEILINGS: usize = 4;

/// The default describes no value at all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Element {
    pub unwritten: bool,
    /// Any written bits at all.
    pub anything: bool,
    /// The integers among them. A null pointer is 0.
    pub numbers: Option<Interval>,
    /// Each offset if there are targets, and else each of those integers, is at most each of these.
    pub(crate) ceilings: Vec<Linear>,
    pub targets: Targets,
    /// The range of the pointers' offsets, and a number that divides them all.
    pub(crate) offsets: Option<(Interval, u128)>,
}

fn merge<T>(first: Option<T>, second: Option<T>, both: impl FnOnce(T, T) -> T) -> Option<T> {
    match (first, second) {
        (Some(first), Some(second)) => Some(both(first, second)),
        (first, second) => first.or(second),
    }
}

impl Element {
    pub fn anything() -> Self {
        Self { anything: true, ..Self::default() }
    }

    pub fn never_written() -> Self {
        Self { unwritten: true, ..Self::default() }
    }

    pub fn in_range(range: Interval) -> Self {
        Self { numbers: Some(range), ..Self::default() }
    }

    /// `lengths` are the expressions worth comparing an integer with.
    pub fn of(value: &Value, facts: &Facts, lengths: &[Linear]) -> Self {
        let ceilings = |number: &Linear| {
            let margins = lengths.iter().map(|length| (length, facts.maximum(&(number - length))));
            margins.filter(|margin| margin.1.abs() <= LARGEST_MARGIN).map(|(length, margin)| length + margin).collect()
        };
        let element = match &value.data {
            Data::Nothing => Self::default(),
            Data::Integer(number, bits) => match facts.range(number) {
                range if !range.within(Interval::of_width(*bits)) || bits % 8 != 0 => Self::anything(),
                range if range.high > 0 && *bits > 8 => Self { ceilings: ceilings(number), ..Self::in_range(range) },
                range => Self::in_range(range),
            },
            Data::Pointer(pointer) => {
                let presence = facts.range(&pointer.present);
                let step = gcd(pointer.offset.stride() as u128, pointer.offset.constant().unsigned_abs());
                Self {
                    anything: pointer.displaced && presence.low == 0,
                    numbers: (presence.low <= 0).then_some(Interval::point(0)),
                    targets: if presence.high > 0 { pointer.targets.clone() } else { Targets::new() },
                    offsets: (presence.high > 0).then(|| (facts.range(&pointer.offset), step)),
                    ceilings: if presence.high > 0 && step > 0 && !pointer.targets.is_empty() {
                        ceilings(&pointer.offset)
                    } else {
                        Vec::new()
                    },
                    ..Self::default()
                }
            }
            Data::Parts(_) | Data::Unknown => {
                let mut targets = Targets::new();
                value.each_pointer(&mut |pointer| targets = union(&targets, &pointer.targets));
                Self { targets, ..Self::anything() }
            }
        };
        Self { unwritten: value.unwritten != 0, ..element }
    }

    pub fn is_zero(&self) -> bool {
        self.numbers == Some(Interval::point(0)) && !self.anything && self.targets.is_empty()
    }

    fn has_values(&self) -> bool {
        self.anything || self.numbers.is_some() || !self.targets.is_empty()
    }

    /// What is left when the bytes are read with other boundaries than they were written with.
    pub(crate) fn scrambled(&self) -> Self {
        match self.is_zero() || !self.has_values() {
            true => self.clone(),
            false => Self { unwritten: self.unwritten, targets: self.targets.clone(), ..Self::anything() },
        }
    }

    /// A ceiling a little above `like`, or `like` itself, that holds here for the offsets or else for the integers.
    fn ceiling_like(&self, like: &Linear, of_offsets: bool, facts: &Facts) -> Option<Linear> {
        let range = if of_offsets {
            self.offsets.filter(|_| !self.targets.is_empty()).map(|offsets| offsets.0)
        } else {
            self.numbers
        };
        let Some(range) = range else { return Some(like.clone()) };
        let tops = self.ceilings.iter().cloned().chain([range.high.into()]);
        let margin = tops.map(|top| facts.maximum(&(top - like))).min()?;
        (margin <= LARGEST_MARGIN).then(|| like + margin.max(0))
    }

    /// Drops the targets that are not wanted.
    pub(crate) fn retain_targets(&mut self, wanted: impl Fn(Target) -> bool) {
        let had_targets = !self.targets.is_empty();
        self.targets.retain(|target| wanted(*target));
        if had_targets && self.targets.is_empty() {
            (self.ceilings, self.offsets) = Default::default();
        }
    }

    pub fn join(&self, facts: &Facts, other: &Self, other_facts: &Facts) -> Self {
        let (unwritten, targets) = (self.unwritten || other.unwritten, union(&self.targets, &other.targets));
        if self.anything || other.anything {
            return Self { unwritten, targets, ..Self::anything() };
        }
        let of_offsets = !targets.is_empty();
        let both = |like| {
            Some(self.ceiling_like(like, of_offsets, facts)?.max(other.ceiling_like(like, of_offsets, other_facts)?))
        };
        let is_new = |like: &&Linear| self.ceilings.iter().all(|own| own.terms() != like.terms());
        let mut ceilings: Vec<_> = self
            .ceilings
            .iter()
            .chain(other.ceilings.iter().filter(is_new))
            .filter_map(both)
            .take(MAX_CEILINGS)
            .collect();
        ceilings.sort();
        let numbers = merge(self.numbers, other.numbers, Interval::hull);
        let offsets = merge(self.offsets, other.offsets, |a, b| (a.0.hull(b.0), gcd(a.1, b.1)));
        Self { unwritten, anything: false, numbers, ceilings, targets, offsets }
    }

    /// Gives up the bounds that have moved since `old`.
    pub(crate) fn widen_from(&mut self, old: &Self) {
        self.ceilings.retain(|ceiling| {
            old.ceilings.iter().any(|old| {
                old == ceiling || old.terms() == ceiling.terms() && ceiling.constant().abs() <= LARGEST_MARGIN
            })
        });
        if let (Some(new), Some(old)) = (&mut self.numbers, old.numbers) {
            *new = widen(old, *new);
        }
        if let (Some(new), Some(old)) = (&mut self.offsets, old.offsets) {
            new.0 = widen(old.0, new.0);
        }
        if self.numbers.is_some_and(|numbers| !numbers.within(Interval::of_width(64))) {
            *self = self.scrambled();
        }
    }

    /// One of the values, as a new unknown.
    pub fn pick(&self, kind: &Kind, sign: Sign, facts: &mut Facts) -> Value {
        let value = match (kind, self.numbers) {
            _ if !self.has_values() && self.unwritten => return Value::NOTHING,
            _ if self.is_zero() => Value::zero(kind),
            (Kind::Pointer | Kind::Integer(64), _) if !self.targets.is_empty() => self.pick_pointer(facts).into(),
            (&Kind::Integer(bits), Some(numbers)) if self.targets.is_empty() && !self.anything => {
                if !numbers.within(Interval::of_width(bits))
                    || numbers.high - numbers.low >= (1 << bits) - 1 && self.ceilings.is_empty()
                {
                    return Value::any(kind, sign, facts).maybe_unwritten(self.unwritten);
                }
                let number = facts.any_in(numbers, Origin::Derived);
                self.ceilings.iter().for_each(|ceiling| _ = facts.assume_le(&number, ceiling));
                Value::integer(number, bits)
            }
            _ => Value::any(kind, sign, facts),
        };
        value.maybe_unwritten(self.unwritten)
    }

    fn pick_pointer(&self, facts: &mut Facts) -> Pointer {
        let wild = self.anything || self.numbers.is_some_and(|numbers| numbers != Interval::point(0));
        let offset = match self.offsets.filter(|offsets| offsets.0.within(Interval::of_width(60))) {
            Some((range, 0)) => range.low.into(),
            Some((range, step)) => {
                let step = step as i128;
                facts.any_in(Interval::new(range.low / step, range.high / step), Origin::Derived) * step
            }
            None => facts.symbol(64, Sign::Signed, Origin::Derived).into(),
        };
        // If it may be null, there may be no offset at all that is below the ceilings.
        for ceiling in &self.ceilings {
            if self.numbers.is_none() || facts.proves_le(&facts.minimum(&offset).into(), ceiling) {
                facts.assume_le(&offset, ceiling);
            }
        }
        let targets = union(&self.targets, if wild { &[Target::Unknown] } else { &[] });
        let pointer = Pointer { targets, offset, ..Pointer::to(Target::Unknown) };
        if self.anything || self.numbers.is_some() { pointer.or_null(facts, Origin::Derived) } else { pointer }
    }
}

/// Moves each end that has changed on to the next of a few landmarks.
pub(crate) fn widen(old: Interval, new: Interval) -> Interval {
    let above = [(1 << 31) - 1, 1 << 70].into_iter().find(|&landmark| landmark >= new.high);
    let below = [0, -1, -(1 << 70)].into_iter().find(|&landmark| landmark <= new.low);
    Interval::new(
        below.filter(|_| new.low < old.low).unwrap_or(new.low),
        above.filter(|_| new.high > old.high).unwrap_or(new.high),
    )
}
