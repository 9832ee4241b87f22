//! Fixed-width arithmetic on linear expressions.
//!
//! An expression stands for its value modulo 2^bits, so sums and products need no care at all. Wrapping happens only
//! when an operation reads the bits as a signed or an unsigned number: see [`Machine::read`].

use crate::facts::{Definition, Facts};
use crate::interval::{Interval, Sign};
use crate::linear::{Linear, Origin};

/// The widest integer that is modelled: clang checks mixed-sign 64-bit overflow in 65 bits.
pub const MAX_BITS: u8 = 65;
/// How many bits beyond its width an unwrapped value may need before it is given up.
const SPARE_BITS: u8 = 8;

/// Up to this width, one turn is a small enough step for the solver to make good use of.
const NARROW_BITS: u8 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide(Sign),
    Remainder(Sign),
    ShiftLeft,
    ShiftRight(Sign),
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    Less(Sign),
}

/// A request to try again twice: once assuming that this is at least zero, and once that it is not.
#[derive(Debug)]
pub struct Split(pub Linear);

/// Arithmetic in one width. Without `may_split`, it loses precision where it would otherwise ask for a [`Split`].
pub struct Machine<'a> {
    pub facts: &'a mut Facts,
    pub bits: u8,
    pub may_split: bool,
}

impl Machine<'_> {
    /// Any value of this width.
    pub fn any(&self, sign: Sign) -> Linear {
        self.facts.symbol(self.bits, sign, Origin::Derived).into()
    }

    /// The number that the bits of `value` are under `sign`.
    pub fn read(&mut self, value: &Linear, sign: Sign) -> Result<Linear, Split> {
        match self.read_exactly(value, sign) {
            Ok(number) => Ok(number),
            Err(Some(split)) if self.may_split => Err(split),
            Err(Some(Split(excess))) if self.bits <= NARROW_BITS => Ok(self.wrapped_once(value, sign, &excess)),
            Err(_) => Ok(self.wrapped(value, sign)),
        }
    }

    /// Like [`Self::read`], but never asks for a split.
    pub fn read_roughly(&mut self, value: &Linear, sign: Sign) -> Linear {
        self.read_exactly(value, sign).unwrap_or_else(|_| self.wrapped(value, sign))
    }

    /// Fails if `value` wraps in some cases only, with the split that would tell them apart if there are just two.
    fn read_exactly(&self, value: &Linear, sign: Sign) -> Result<Linear, Option<Split>> {
        let target = Interval::of_type(self.bits, sign);
        let turns = |number: i128| (number - target.low) >> self.bits;
        let mut range = self.facts.rough_range(value);
        if turns(range.low) != turns(range.high) {
            range.low = if range.low < target.low { self.facts.minimum_up_to(value, target.low) } else { range.low };
            if range.high > target.high {
                range.high = -self.facts.minimum_up_to(&-value, -target.high);
            }
            if turns(range.low) != turns(range.high) {
                range = self.facts.range(value);
            }
        }
        match turns(range.high) - turns(range.low) {
            0 if range.within(Interval::of_width(100)) => Ok(value - (turns(range.low) << self.bits)),
            1 => Err(Some(Split(value - (target.low + (turns(range.high) << self.bits))))),
            _ => Err(None),
        }
    }

    fn wrapped(&mut self, value: &Linear, sign: Sign) -> Linear {
        if value.overflowed() {
            return self.any(sign);
        }
        let definition = Definition::Wrapped(value.clone(), self.bits, sign);
        if let Some(known) = self.facts.defined(&definition) {
            return known.into();
        }
        let symbol = self.facts.symbol(self.bits, sign, Origin::Derived);
        self.facts.define(definition, symbol);
        symbol.into()
    }

    /// Like [`Self::wrapped`], for a value that has wrapped once more if `excess` is at least zero than if it is not.
    fn wrapped_once(&mut self, value: &Linear, sign: Sign, excess: &Linear) -> Linear {
        let is_new = self.facts.defined(&Definition::Wrapped(value.clone(), self.bits, sign)).is_none();
        let number = self.wrapped(value, sign);
        if is_new {
            let is_below = self.facts.any_in(Interval::new(0, 1), Origin::Derived);
            let exact = (excess + Interval::of_type(self.bits, sign).low).plus_scaled(1 << self.bits, &is_below);
            self.facts.assume_equal(&number, &exact);
        }
        number
    }

    /// An expression that is zero just when `a` equals `b`, or at least zero just when `a` is less than `b`.
    pub fn compare(&mut self, comparison: Comparison, a: &Linear, b: &Linear) -> Result<Linear, Split> {
        let sign = match comparison {
            Comparison::Less(sign) => return Ok(self.read(b, sign)? - &self.read(a, sign)? - 1),
            Comparison::Equal => {
                let fits = |sign| [a, b].iter().all(|value| self.read_exactly(value, sign).is_ok());
                [Sign::Signed, Sign::Unsigned].into_iter().find(|&sign| fits(sign))
            }
        };
        let (difference, turn) = (a - b, 1 << self.bits);
        if sign.is_none() && self.facts.range(&difference).within(Interval::new(1 - turn, turn - 1)) {
            return Ok(difference);
        }
        let sign = sign.unwrap_or(Sign::Unsigned);
        Ok(self.read(a, sign)? - &self.read(b, sign)?)
    }

    /// The result of an operation. `likely` is how it will probably be read, which matters only to precision.
    pub fn apply(&mut self, operation: Operation, a: &Linear, b: &Linear, likely: Sign) -> Result<Linear, Split> {
        let result = match operation {
            Operation::Add => Some(a + b),
            Operation::Subtract => Some(a - b),
            Operation::Multiply => self.facts.multiply(a, b),
            Operation::Divide(sign) => self.divide(a, b, sign)?.map(|results| results.0),
            Operation::Remainder(sign) => self.divide(a, b, sign)?.map(|results| results.1),
            Operation::ShiftLeft | Operation::ShiftRight(_) => self.shift(operation, a, b)?,
            Operation::And | Operation::Or | Operation::Xor => Some(self.bitwise(operation, a, b)),
        };
        let room = Interval::of_width(self.bits + SPARE_BITS);
        Ok(match result {
            Some(result) => match self.facts.constant(&result) {
                Some(constant) if Interval::of_width(self.bits).contains(constant) => constant.into(),
                Some(constant) => self.read_roughly(&constant.into(), likely),
                None if self.facts.rough_range(&result).within(room) => result,
                None => self.read_roughly(&result, likely),
            },
            None => self.any(likely),
        })
    }

    /// The result of an operation that has no exact form: a symbol in `range`, the same each time that it is asked for.
    fn opaque(&mut self, operation: Operation, a: &Linear, b: &Linear, range: Interval) -> Linear {
        let definition = Definition::Operation(operation, self.bits, a.clone(), b.clone());
        let known = self.facts.defined(&definition);
        let result = Linear::from(known.unwrap_or_else(|| {
            let symbol = self.facts.bounded_symbol(range, Origin::Derived);
            self.facts.define(definition, symbol);
            symbol
        }));
        self.facts.assume(&(&result - range.low));
        self.facts.assume(&(-&result + range.high));
        result
    }

    /// Notes that `low <= high`, unless `high` is so free that the relation would cost more than it tells.
    fn note_le(&mut self, low: &Linear, high: &Linear) {
        if self.facts.rough_range(high).high > self.facts.rough_range(low).low {
            self.facts.assume_le(low, high);
        }
    }

    /// `value / divisor`, rounded down.
    fn floor_divide(&mut self, value: &Linear, divisor: i128) -> Linear {
        if value.remainder(divisor).is_some() {
            return value.divided(divisor);
        }
        let definition = Definition::Quotient(value.clone(), divisor);
        if let Some(known) = self.facts.defined(&definition) {
            return known.into();
        }
        let range = self.facts.range(value);
        let range = Interval::new(range.low.div_euclid(divisor), range.high.div_euclid(divisor));
        if let Some(constant) = range.as_point() {
            return constant.into();
        }
        // The two relations below pin the quotient down, so it is as free as the dividend.
        let origin = if value.has_only(Origin::Free) { Origin::Free } else { Origin::Derived };
        let quotient = self.facts.bounded_symbol(range, origin);
        self.facts.define(definition, quotient);
        let rest = value.plus_scaled(-divisor, &quotient.into());
        self.facts.assume(&rest);
        self.facts.assume(&(-rest + (divisor - 1)));
        quotient.into()
    }

    /// `value` modulo `divisor`, from 0 up, as one symbol where possible so that its bounds are plain to see.
    fn modulo(&mut self, value: &Linear, divisor: i128) -> Linear {
        if let Some(constant) = value.remainder(divisor) {
            return constant.into();
        }
        let rest = value - &(self.floor_divide(value, divisor) * divisor);
        let range = Interval::new(0, divisor - 1);
        if self.facts.rough_range(&rest).within(range) || rest.has_only(Origin::Free) {
            return rest;
        }
        let result = self.opaque(Operation::Remainder(Sign::Unsigned), value, &divisor.into(), range);
        self.facts.assume_equal(&result, &rest);
        result
    }

    /// The quotient and the remainder. Division by zero traps, so any answer will do for it.
    fn divide(&mut self, a: &Linear, b: &Linear, sign: Sign) -> Result<Option<(Linear, Linear)>, Split> {
        let (a, b) = (self.read(a, sign)?, self.read(b, sign)?);
        if let (Some(a), Some(b)) = (self.facts.constant(&a), self.facts.constant(&b)) {
            return Ok((b != 0).then(|| ((a / b).into(), (a % b).into())));
        }
        let divisors = self.facts.range(&b);
        if divisors.low < 0 || divisors.high == 0 {
            return Ok(None);
        }
        Ok(Some(match self.facts.decide(&a) {
            Some(true) => self.divide_natural(&a, &b),
            Some(false) => {
                let (quotient, rest) = self.divide_natural(&-a, &b);
                (-quotient, -rest)
            }
            None if self.may_split => return Err(Split(a)),
            None => {
                let (range, least) = (self.facts.range(&a), divisors.low.max(1));
                let quotients = Interval::new(range.low.min(0) / least, range.high.max(0) / least);
                let rests = Interval::new(1 - divisors.high, divisors.high - 1);
                let quotient = self.opaque(Operation::Divide(sign), &a, &b, quotients);
                (quotient, self.opaque(Operation::Remainder(sign), &a, &b, rests))
            }
        }))
    }

    fn divide_natural(&mut self, a: &Linear, b: &Linear) -> (Linear, Linear) {
        if let Some(divisor) = self.facts.constant(b) {
            return (self.floor_divide(a, divisor), self.modulo(a, divisor));
        }
        if self.facts.proves_le(&(a + 1), b) {
            return (0.into(), a.clone());
        }
        let (dividends, divisors) = (self.facts.range(a), self.facts.range(b));
        let quotients = Interval::new(0, dividends.high.max(0) / divisors.low.max(1));
        let quotient = self.opaque(Operation::Divide(Sign::Unsigned), a, b, quotients);
        let rest = self.opaque(Operation::Remainder(Sign::Unsigned), a, b, Interval::new(0, divisors.high.max(1) - 1));
        self.facts.assume_le(&(&rest + 1), b);
        self.note_le(&rest, a);
        self.note_le(&quotient, a);
        // If `a` is below a known multiple of `b`, the quotient is below the multiplier.
        let cofactors = b.symbols().next().map(|first| self.facts.cofactors(first)).unwrap_or_default();
        for limit in cofactors.into_iter().flat_map(|factor| [0, 1].map(|extra| Linear::from(factor) + extra)) {
            if self.facts.known_product(&limit, b).is_some_and(|product| self.facts.proves_le(&(a + 1), &product)) {
                self.facts.assume_le(&(&quotient + 1), &limit);
            }
        }
        if let Some(whole) = self.facts.multiply(&quotient, b) {
            self.facts.assume_equal(&(whole + &rest), a);
        }
        (quotient, rest)
    }

    fn shift(&mut self, operation: Operation, a: &Linear, b: &Linear) -> Result<Option<Linear>, Split> {
        let b = self.read_roughly(b, Sign::Unsigned);
        let counts = self.facts.range(&b);
        if !counts.within(Interval::new(0, i128::from(self.bits) - 1)) {
            return Ok(None);
        }
        let powers = Interval::new(1 << counts.low, 1 << counts.high);
        let Operation::ShiftRight(sign) = operation else {
            if let Some(power) = powers.as_point() {
                return Ok(Some(a * power));
            }
            let range = self.facts.range(a).times(powers);
            return Ok(range.within(Interval::of_width(self.bits)).then(|| self.opaque(operation, a, &b, range)));
        };
        let a = self.read(a, sign)?;
        if let Some(power) = powers.as_point() {
            return Ok(Some(self.floor_divide(&a, power)));
        }
        let range = self.facts.range(&a);
        let shifted = |count: i128| Interval::new(range.low >> count, range.high >> count);
        let result = self.opaque(operation, &a, &b, shifted(counts.low).hull(shifted(counts.high)));
        if range.low >= 0 {
            self.note_le(&result, &a);
        }
        Ok(Some(result))
    }

    fn bitwise(&mut self, operation: Operation, a: &Linear, b: &Linear) -> Linear {
        let all = (1 << self.bits) - 1;
        let constant = |value| self.facts.constant(value).map(|constant| constant & all);
        match (operation, constant(a), constant(b)) {
            (Operation::And, Some(a), Some(b)) => return (a & b).into(),
            (Operation::Or, Some(a), Some(b)) => return (a | b).into(),
            (_, Some(a), Some(b)) => return (a ^ b).into(),
            (_, Some(_), None) => return self.bitwise(operation, b, a),
            (Operation::Xor, _, Some(mask)) if mask == all => return -a - 1,
            (Operation::And, _, Some(mask)) if mask == all => return a.clone(),
            (Operation::And, _, Some(mask)) if mask & (mask + 1) == 0 => return self.modulo(a, mask + 1),
            (Operation::And, _, Some(mask)) if (all - mask) & (all - mask + 1) == 0 => {
                return self.floor_divide(a, all - mask + 1) * (all - mask + 1);
            }
            _ => {}
        }
        let (a, b) = (self.read_roughly(a, Sign::Unsigned), self.read_roughly(b, Sign::Unsigned));
        let [first, second] = [&a, &b].map(|value| self.facts.range(value).meet(Interval::new(0, all)));
        let span = |range: Interval| (range.high.max(0) as u128 + 1).next_power_of_two() as i128;
        let disjoint = a.remainder(span(second)) == Some(0) || b.remainder(span(first)) == Some(0);
        let widest = span(first).max(span(second)) - 1;
        match operation {
            Operation::And if disjoint => 0.into(),
            _ if disjoint => a + &b,
            Operation::And => {
                // A constant mask leaves a multiple of its lowest bit.
                let step = second.as_point().map_or(1, |mask| mask.isolate_lowest_one().max(1));
                let result =
                    self.opaque(operation, &a, &b, Interval::new(0, first.high.min(second.high) / step)) * step;
                self.note_le(&result, &a);
                self.note_le(&result, &b);
                result
            }
            Operation::Or => {
                let range = Interval::new(first.low.max(second.low), widest.min(first.high + second.high));
                self.opaque(operation, &a, &b, range)
            }
            _ => self.opaque(operation, &a, &b, Interval::new(0, widest)),
        }
    }
}
