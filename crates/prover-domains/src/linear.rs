//! Symbols, and linear expressions over them.

use crate::interval::{Interval, Sign};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Mul, Neg, Sub};

/// Where a symbol's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Origin {
    /// An over-approximation: some values that the facts allow may never occur.
    Derived,
    /// Chosen by the outside world: every value that the facts allow does occur.
    Free,
    /// An input of the function being proved. Merges never forget it, so preconditions can name it.
    Input,
    /// Stands for a merged value until the merge has been solved.
    Pending,
}

/// An integer that is unknown but never changes. It lies in its type's range unless facts give other bounds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Symbol {
    pub(crate) index: u32,
    pub(crate) bits: u8,
    pub(crate) sign: Sign,
    pub(crate) origin: Origin,
}

impl Symbol {
    pub fn origin(self) -> Origin {
        self.origin
    }

    pub fn type_range(self) -> Interval {
        Interval::of_type(self.bits, self.sign)
    }
}

impl fmt::Debug for Symbol {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", ["s", "f", "in", "?"][self.origin as usize], self.index)
    }
}

pub type SymbolSet = FxHashSet<Symbol>;
pub type Substitution = FxHashMap<Symbol, Linear>;

/// A constant plus a sum of multiples of symbols.
///
/// Arithmetic that overflows gives a marked expression, of which no fact can be proved or assumed.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Linear {
    /// Sorted by symbol, with no zero coefficient.
    terms: SmallVec<(Symbol, i64), 1>,
    constant: i128,
}

const OVERFLOWED: i128 = i128::MAX;
const LARGEST_CONSTANT: u128 = 1 << 110;
const LARGEST_COEFFICIENT: u128 = 1 << 62;

pub fn gcd(mut a: u128, mut b: u128) -> u128 {
    while b > 1 {
        (a, b) = (b, if (a | b) >> 64 == 0 { (a as u64 % b as u64).into() } else { a % b });
    }
    if b == 1 { 1 } else { a }
}

impl Linear {
    pub fn terms(&self) -> &[(Symbol, i64)] {
        &self.terms
    }

    pub fn symbols(&self) -> impl Iterator<Item = Symbol> + '_ {
        self.terms.iter().map(|term| term.0)
    }

    pub fn constant(&self) -> i128 {
        self.constant
    }

    pub fn overflowed(&self) -> bool {
        self.constant == OVERFLOWED
    }

    pub fn as_constant(&self) -> Option<i128> {
        (self.terms.is_empty() && !self.overflowed()).then_some(self.constant)
    }

    pub fn coefficient(&self, symbol: Symbol) -> i128 {
        self.terms.iter().find(|term| term.0 == symbol).map_or(0, |term| term.1.into())
    }

    pub fn has_only(&self, origin: Origin) -> bool {
        !self.overflowed() && self.symbols().all(|symbol| symbol.origin == origin)
    }

    /// The step between the values that this can take: 0 for a constant.
    pub fn stride(&self) -> i128 {
        self.terms.iter().fold(0, |step, term| gcd(step, term.1.unsigned_abs().into())) as i128
    }

    /// The remainder modulo `modulus`, if it is the same for all values of the symbols.
    pub fn remainder(&self, modulus: i128) -> Option<i128> {
        (!self.overflowed() && self.stride() % modulus == 0).then(|| self.constant.rem_euclid(modulus))
    }

    /// Whether this and `other` can differ by a number in `gap`, going by strides alone.
    pub fn may_differ_by(&self, other: &Self, gap: Interval) -> bool {
        let difference = self - other;
        match difference.stride() {
            _ if difference.overflowed() => true,
            0 => gap.contains(difference.constant),
            step => gap.low + (difference.constant - gap.low).rem_euclid(step) <= gap.high,
        }
    }

    /// `self + factor * other`.
    pub fn plus_scaled(&self, factor: i128, other: &Self) -> Self {
        self.try_plus_scaled(factor, other).unwrap_or(Self { terms: SmallVec::new(), constant: OVERFLOWED })
    }

    fn try_plus_scaled(&self, factor: i128, other: &Self) -> Option<Self> {
        let constant = self.constant.checked_add(factor.checked_mul(other.constant)?)?;
        if self.overflowed() || other.overflowed() || constant.unsigned_abs() > LARGEST_CONSTANT {
            return None;
        }
        let mut terms = SmallVec::new();
        let (mut ours, mut theirs) = (self.terms.as_slice(), other.terms.as_slice());
        loop {
            let order = match (ours.first(), theirs.first()) {
                (None, None) => return Some(Self { terms, constant }),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (Some(a), Some(b)) => a.0.cmp(&b.0),
            };
            let symbol = if order.is_le() { ours[0].0 } else { theirs[0].0 };
            let mut sum = 0i128;
            if order.is_le() {
                sum = ours[0].1.into();
                ours = &ours[1..];
            }
            if order.is_ge() {
                sum = sum.checked_add(factor.checked_mul(theirs[0].1.into())?)?;
                theirs = &theirs[1..];
            }
            if sum.unsigned_abs() > LARGEST_COEFFICIENT {
                return None;
            }
            if sum != 0 {
                terms.push((symbol, sum as i64));
            }
        }
    }

    /// Divides each coefficient (towards zero) and the constant (downwards) by a positive number.
    ///
    /// If `divisor` divides the stride, this is the exact floor of the quotient.
    pub fn divided(&self, divisor: i128) -> Self {
        if divisor == 1 || self.overflowed() {
            return self.clone();
        }
        let terms = self.terms.iter().map(|&(symbol, factor)| (symbol, (i128::from(factor) / divisor) as i64));
        Self { terms: terms.filter(|term| term.1 != 0).collect(), constant: self.constant.div_euclid(divisor) }
    }

    /// The expression with the smallest coefficients that is at least zero for the same integers.
    pub fn tightened(&self) -> Self {
        self.divided(self.stride().max(1))
    }

    /// The same sum with no constant.
    pub fn direction(&self) -> Self {
        Self { terms: self.terms.clone(), constant: if self.overflowed() { OVERFLOWED } else { 0 } }
    }

    /// Replaces the symbols for which `replacement` has an answer.
    pub fn substitute(&self, mut replacement: impl FnMut(Symbol) -> Option<Self>) -> Self {
        self.terms.iter().fold(Self { terms: SmallVec::new(), constant: self.constant }, |sum, &(symbol, factor)| {
            sum.plus_scaled(factor.into(), &replacement(symbol).unwrap_or_else(|| symbol.into()))
        })
    }
}

impl From<i128> for Linear {
    fn from(constant: i128) -> Self {
        let constant = if constant.unsigned_abs() > LARGEST_CONSTANT { OVERFLOWED } else { constant };
        Self { terms: SmallVec::new(), constant }
    }
}

impl From<Symbol> for Linear {
    fn from(symbol: Symbol) -> Self {
        Self { terms: SmallVec::from([(symbol, 1)]), constant: 0 }
    }
}

/// Implements the operators for an owned or a borrowed left side.
macro_rules! operators {
    ($($left:ty),*) => {$(
        impl Add<&Linear> for $left {
            type Output = Linear;
            fn add(self, other: &Linear) -> Linear {
                self.plus_scaled(1, other)
            }
        }
        impl Sub<&Linear> for $left {
            type Output = Linear;
            fn sub(self, other: &Linear) -> Linear {
                self.plus_scaled(-1, other)
            }
        }
        impl Add<i128> for $left {
            type Output = Linear;
            fn add(self, other: i128) -> Linear {
                self.plus_scaled(1, &other.into())
            }
        }
        impl Sub<i128> for $left {
            type Output = Linear;
            fn sub(self, other: i128) -> Linear {
                self.plus_scaled(-1, &other.into())
            }
        }
        impl Mul<i128> for $left {
            type Output = Linear;
            fn mul(self, factor: i128) -> Linear {
                Linear::default().plus_scaled(factor, &self)
            }
        }
        impl Neg for $left {
            type Output = Linear;
            fn neg(self) -> Linear {
                self * -1
            }
        }
    )*};
}
operators!(Linear, &Linear);

impl fmt::Debug for Linear {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.terms.iter().try_for_each(|(symbol, factor)| write!(out, "{factor:+}*{symbol:?}"))?;
        write!(out, "{:+}", self.constant)
    }
}
