//! What is known of the symbols at one point of a program.

use crate::interval::{INFINITY, Interval, Sign};
use crate::linear::{Linear, Origin, Substitution, Symbol, SymbolSet};
use crate::machine::Operation;
use crate::simplex;
use std::cell::Cell;
use std::rc::Rc;

const MAX_RELATIONS: usize = 96;
const MAX_RELATIONS_IN_QUERY: usize = 48;
const MAX_NONZERO: usize = 8;
const MAX_DEFINITIONS: usize = 32;
const LATEST_RELATIONS: usize = 24;
const PROPAGATION_ROUNDS: usize = 8;
/// Wide enough for any value that a merge or a definition names.
const WIDE_BITS: u8 = 100;

/// How a symbol was computed, so that the same computation gives the same symbol again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Definition {
    Product(Symbol, Symbol),
    /// The quotient by a constant, rounded down.
    Quotient(Linear, i128),
    Wrapped(Linear, u8, Sign),
    Operation(Operation, u8, Linear, Linear),
}

impl Definition {
    pub(crate) fn symbols(&self) -> Vec<Symbol> {
        match self {
            Self::Product(x, y) => vec![*x, *y],
            Self::Quotient(x, _) | Self::Wrapped(x, ..) => x.symbols().collect(),
            Self::Operation(_, _, x, y) => x.symbols().chain(y.symbols()).collect(),
        }
    }
}

/// What all the facts of one analysis have in common.
#[derive(Debug, Default)]
struct Counters {
    symbols: Cell<u32>,
    work: Cell<u64>,
    /// How many fewer relations than [`MAX_RELATIONS`] are kept.
    thrift: usize,
}

/// A conjunction of bounds, linear inequalities and disequalities over symbols.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// Sorted by symbol.
    pub(crate) bounds: Vec<(Symbol, Interval)>,
    /// Each is at least zero, is tightened, and has two symbols or more.
    pub(crate) relations: Vec<Linear>,
    pub(crate) nonzero: Vec<Linear>,
    pub(crate) definitions: Vec<(Definition, Symbol)>,
    /// Whether something assumed was dropped to save room.
    forgot: bool,
    counters: Rc<Counters>,
}

impl Facts {
    /// No facts, and a new supply of symbols. These and all that come from them keep at most so many relations.
    pub fn with_room_for(relations: usize) -> Self {
        let counters = Counters { thrift: MAX_RELATIONS.saturating_sub(relations), ..Counters::default() };
        Self { counters: Rc::new(counters), ..Self::default() }
    }

    /// No facts, but the same supply of symbols.
    pub fn emptied(&self) -> Self {
        Self { counters: self.counters.clone(), forgot: true, ..Self::default() }
    }

    /// A measure of the time spent by all facts that share this supply of symbols. It does not depend on the machine.
    pub fn work(&self) -> u64 {
        self.counters.work.get()
    }

    pub fn charge(&self, work: usize) {
        self.counters.work.set(self.work() + work as u64);
    }

    /// A new symbol that may be any value of a machine type.
    pub fn symbol(&self, bits: u8, sign: Sign, origin: Origin) -> Symbol {
        let index = self.counters.symbols.get();
        self.counters.symbols.set(index + 1);
        Symbol { index, bits, sign, origin }
    }

    pub(crate) fn bounded_symbol(&mut self, range: Interval, origin: Origin) -> Symbol {
        let symbol = self.symbol(WIDE_BITS, Sign::Signed, origin);
        self.set_bounds(symbol, range);
        symbol
    }

    /// A new value that may be anything in `range`.
    pub fn any_in(&mut self, range: Interval, origin: Origin) -> Linear {
        range.as_point().map_or_else(|| self.bounded_symbol(range, origin).into(), Linear::from)
    }

    pub fn bounds_of(&self, symbol: Symbol) -> Interval {
        match self.bounds.binary_search_by_key(&symbol.index, |entry| entry.0.index) {
            Ok(at) => self.bounds[at].1,
            Err(_) => symbol.type_range(),
        }
    }

    pub(crate) fn set_bounds(&mut self, symbol: Symbol, range: Interval) {
        match self.bounds.binary_search_by_key(&symbol.index, |entry| entry.0.index) {
            Ok(at) => self.bounds[at].1 = range,
            Err(at) => self.bounds.insert(at, (symbol, range)),
        }
    }

    pub(crate) fn defined(&self, definition: &Definition) -> Option<Symbol> {
        self.definitions.iter().find(|entry| entry.0 == *definition).map(|entry| entry.1)
    }

    pub(crate) fn define(&mut self, definition: Definition, symbol: Symbol) {
        if self.definitions.len() == MAX_DEFINITIONS {
            self.definitions.remove(0);
        }
        self.definitions.push((definition, symbol));
    }

    /// The range of `value` by the symbols' bounds alone. Quick, and often enough.
    pub fn rough_range(&self, value: &Linear) -> Interval {
        let start = Interval::point(value.constant());
        let sum = value.terms().iter().try_fold(start, |sum, &(symbol, factor)| {
            let (bounds, factor) = (self.bounds_of(symbol), i128::from(factor));
            let (low, high) = if factor > 0 { (bounds.low, bounds.high) } else { (bounds.high, bounds.low) };
            let low = sum.low.checked_add(low.checked_mul(factor)?)?;
            Some(Interval::new(low, sum.high.checked_add(high.checked_mul(factor)?)?))
        });
        sum.filter(|sum| sum.within(Interval::ALL)).unwrap_or(Interval::ALL)
    }

    /// The range of `value` by all the facts.
    pub fn range(&self, value: &Linear) -> Interval {
        let range = Interval::new(self.minimum(value), self.maximum(value));
        // Contradictory facts allow any answer. An ordinary one spares callers a special case.
        if range.low > range.high { self.rough_range(value) } else { range }
    }

    /// `value` as a constant, if the symbols' bounds make it one.
    pub fn constant(&self, value: &Linear) -> Option<i128> {
        self.rough_range(value).as_point()
    }

    pub fn minimum(&self, value: &Linear) -> i128 {
        self.minimum_up_to(value, INFINITY)
    }

    pub fn maximum(&self, value: &Linear) -> i128 {
        -self.minimum(&-value)
    }

    /// A lower bound of `value`: the best one, or any that is at least `goal`.
    pub(crate) fn minimum_up_to(&self, value: &Linear, goal: i128) -> i128 {
        let rough = self.rough_range(value);
        if rough.low >= goal || value.terms().is_empty() || self.relations.is_empty() {
            return rough.low;
        }
        if !self.constrains(value) {
            return rough.low;
        }
        let (relations, symbols) = self.connected_to(value);
        if relations.is_empty() {
            return rough.low;
        }
        self.charge(2 + relations.len() * symbols.len() / 8);
        // Dividing by the stride lets the bound round up to a value that the expression can take.
        let (step, constant) = (value.stride(), value.constant());
        let goal = -(constant - goal).div_euclid(step);
        match simplex::minimum(&value.direction().divided(step), &relations, &symbols, goal) {
            INFINITY => INFINITY,
            bound if bound == -INFINITY => rough.low,
            bound => bound.saturating_mul(step).saturating_add(constant).clamp(rough.low, INFINITY),
        }
    }

    /// Whether some relation resists a symbol going the way that lowers `value`.
    fn constrains(&self, value: &Linear) -> bool {
        let resists =
            |own: &(Symbol, i64)| value.terms().iter().any(|term| term.0 == own.0 && (term.1 > 0) == (own.1 > 0));
        self.relations.iter().any(|relation| relation.terms().iter().any(resists))
    }

    /// The relations that can bear on `value`, nearest first, and all their symbols.
    fn connected_to(&self, value: &Linear) -> (Vec<&Linear>, Vec<(Symbol, Interval)>) {
        let mut symbols: Vec<_> = value.symbols().map(|symbol| (symbol, self.bounds_of(symbol))).collect();
        let mut taken = 0u128;
        let mut relations = Vec::new();
        let mut next = 0;
        while let Some(&(symbol, bounds)) = symbols.get(next) {
            next += 1;
            if bounds.low == bounds.high {
                continue;
            }
            for (index, relation) in self.relations.iter().enumerate().rev() {
                let wanted =
                    taken >> index & 1 == 0 && relation.terms().iter().any(|term| term.0.index == symbol.index);
                if wanted && relations.len() < MAX_RELATIONS_IN_QUERY {
                    taken |= 1 << index;
                    relations.push(relation);
                    for other in relation.symbols() {
                        if symbols.iter().all(|entry| entry.0.index != other.index) {
                            symbols.push((other, self.bounds_of(other)));
                        }
                    }
                }
            }
        }
        (relations, symbols)
    }

    /// Whether `value` is always at least zero.
    pub fn proves(&self, value: &Linear) -> bool {
        self.rough_range(value).high >= 0 && self.minimum_up_to(value, 0) >= 0
    }

    /// Whether `low <= high` always holds.
    pub fn proves_le(&self, low: &Linear, high: &Linear) -> bool {
        self.proves(&(high - low))
    }

    pub fn proves_equal(&self, a: &Linear, b: &Linear) -> bool {
        let difference = a - b;
        self.proves(&difference) && self.proves(&-difference)
    }

    pub fn proves_nonzero(&self, value: &Linear) -> bool {
        !value.may_differ_by(&0.into(), Interval::point(0))
            || self.proves(&(value - 1))
            || self.proves(&(-value - 1))
            || self.nonzero.contains(&canonical_nonzero(value))
    }

    /// Whether `value` is at least zero, if that is the same in every case.
    pub fn decide(&self, value: &Linear) -> Option<bool> {
        if self.proves(value) { Some(true) } else { self.proves(&(-value - 1)).then_some(false) }
    }

    /// Adds that `value` is at least zero. Returns false if it cannot be, and the facts are then of no further use.
    pub fn assume(&mut self, value: &Linear) -> bool {
        if value.overflowed() {
            self.forgot = true;
            return true;
        }
        if self.rough_range(value).low >= 0 {
            return true;
        }
        if self.minimum_up_to(&-value, 1) > 0 {
            return false;
        }
        let value = value.tightened();
        if value.terms().len() > 1 {
            self.add_relation(value.clone());
        }
        self.propagate(value.clone()) && self.review_nonzero() && self.assume_multiples(&value)
    }

    pub fn assume_le(&mut self, low: &Linear, high: &Linear) -> bool {
        self.assume(&(high - low))
    }

    pub fn assume_equal(&mut self, a: &Linear, b: &Linear) -> bool {
        let difference = a - b;
        a.may_differ_by(b, Interval::point(0)) && self.assume(&difference) && self.assume(&-difference)
    }

    pub fn assume_nonzero(&mut self, value: &Linear) -> bool {
        if self.proves_nonzero(value) {
            return true;
        }
        if self.nonzero.len() == MAX_NONZERO {
            self.nonzero.remove(0);
            self.forgot = true;
        }
        self.nonzero.push(canonical_nonzero(value));
        self.review_nonzero()
    }

    pub(crate) fn add_relation(&mut self, relation: Linear) {
        if let Some(same) = self.relations.iter_mut().find(|old| old.terms() == relation.terms()) {
            if relation.constant() < same.constant() {
                *same = relation;
            }
            return;
        }
        if self.relations.len() >= MAX_RELATIONS - self.counters.thrift {
            let implied = self.relations.iter().position(|old| self.rough_range(old).low >= 0);
            self.forgot |= implied.is_none();
            self.relations.remove(implied.unwrap_or(0));
        }
        self.relations.push(relation);
    }

    /// Tightens the symbols' bounds by a new inequality, and then by the relations of those that changed.
    fn propagate(&mut self, first: Linear) -> bool {
        let mut queue = vec![first];
        for _ in 0..PROPAGATION_ROUNDS {
            let mut changed = Vec::new();
            for relation in &queue {
                let slack = self.rough_range(relation).high;
                if slack < 0 {
                    return false;
                }
                for &(symbol, factor) in relation.terms().iter().filter(|_| slack < INFINITY) {
                    let (old, reach) = (self.bounds_of(symbol), slack / i128::from(factor.abs()));
                    let new = match factor > 0 {
                        true => Interval::new(old.low.max(old.high - reach), old.high),
                        false => Interval::new(old.low, old.high.min(old.low + reach)),
                    };
                    if new != old {
                        self.set_bounds(symbol, new);
                        changed.push(symbol);
                    }
                }
            }
            let touched = |relation: &&Linear| relation.symbols().any(|symbol| changed.contains(&symbol));
            queue = self.relations.iter().filter(touched).cloned().collect();
            self.charge(queue.len() / 2);
            if queue.is_empty() {
                break;
            }
        }
        true
    }

    /// Turns each disequality whose sign has become known into an inequality.
    fn review_nonzero(&mut self) -> bool {
        let signed = self.nonzero.iter().enumerate().find_map(|(index, value)| {
            [value.clone(), -value].into_iter().find(|side| self.proves(side)).map(|side| (index, side))
        });
        let Some((index, side)) = signed else { return true };
        self.nonzero.remove(index);
        self.assume(&(side - 1)) && self.review_nonzero()
    }

    /// Adds the facts of `other`, with its symbols replaced. Those that `renaming` lacks, inputs aside, get new
    /// symbols, as do the ones in `also`; `renaming` records them.
    pub fn adopt(&mut self, other: &Self, renaming: &mut Substitution, also: &[Symbol]) -> bool {
        let known = other.relations.iter().chain(&other.nonzero).flat_map(Linear::symbols);
        for symbol in known.chain(other.bounds.iter().map(|entry| entry.0)).chain(also.iter().copied()) {
            if symbol.origin != Origin::Input {
                renaming.entry(symbol).or_insert_with(|| self.any_in(other.bounds_of(symbol), Origin::Derived));
            }
        }
        self.charge(other.bounds.len() + other.relations.len());
        let renamed = |value: &Linear| value.substitute(|symbol| renaming.get(&symbol).cloned());
        let mut bounds = other.bounds.iter().flat_map(|&(symbol, range)| bound_inequalities(symbol, range));
        bounds.all(|bound| self.assume(&renamed(&bound)))
            && other.relations.iter().all(|relation| self.assume(&renamed(relation)))
            && other.nonzero.iter().all(|value| self.assume_nonzero(&renamed(value)))
    }

    /// Symbols younger than `older` that the latest relations make equal to expressions over others.
    pub fn equalities_since(&self, older: Symbol) -> Substitution {
        let mut found = Substitution::default();
        for relation in self.relations.iter().rev().take(LATEST_RELATIONS) {
            let relation = relation.substitute(|symbol| found.get(&symbol).cloned());
            let Some(&(symbol, factor)) = relation.terms().last() else { continue };
            let is_used = found.values().any(|value| value.coefficient(symbol) != 0);
            if symbol > older
                && symbol.origin != Origin::Input
                && factor.abs() == 1
                && !is_used
                && self.proves(&-&relation)
            {
                found.insert(symbol, Linear::from(symbol).plus_scaled((-factor).into(), &relation));
            }
        }
        found
    }

    /// Drops the bounds of the symbols that are neither `used`, which is sorted, nor named by another fact.
    pub fn forget_unused(&mut self, used: &[Symbol]) {
        let mut named: SymbolSet = self.relations.iter().chain(&self.nonzero).flat_map(Linear::symbols).collect();
        named.extend(self.definitions.iter().flat_map(|entry| entry.0.symbols().into_iter().chain([entry.1])));
        self.bounds.retain(|(symbol, _)| {
            symbol.origin == Origin::Input || named.contains(symbol) || used.binary_search(symbol).is_ok()
        });
    }

    /// Forgets how symbols were computed, but not what followed from it.
    pub fn forget_definitions(&mut self) {
        self.definitions.clear();
    }

    /// Whether integers were found for the [`Origin::Free`] symbols that meet all that was ever assumed of them.
    pub fn has_witness(&self) -> bool {
        let is_free = |value: &&Linear| value.has_only(Origin::Free);
        let attempt = |pick: fn(Interval) -> i128| {
            let mut trial = self.clone();
            let related = self.relations.iter().chain(&self.nonzero).filter(is_free);
            related.flat_map(Linear::symbols).all(|symbol| {
                let chosen = pick(trial.range(&symbol.into()));
                trial.assume_equal(&symbol.into(), &chosen.into())
            }) && self.relations.iter().filter(is_free).all(|relation| trial.rough_range(relation).low >= 0)
                && self.nonzero.iter().filter(is_free).all(|value| !trial.rough_range(value).contains(0))
        };
        !self.forgot && (attempt(|range| range.low) || attempt(|range| range.high))
    }
}

/// The two expressions that are at least zero when `symbol` is in `range`.
pub(crate) fn bound_inequalities(symbol: Symbol, range: Interval) -> [Linear; 2] {
    let value = Linear::from(symbol);
    [&value - range.low, -value + range.high]
}

/// One spelling for all multiples of `value`, whose constant is a multiple of its stride.
fn canonical_nonzero(value: &Linear) -> Linear {
    if value.terms().first().is_some_and(|term| term.1 < 0) { (-value).tightened() } else { value.tightened() }
}

impl std::fmt::Display for Facts {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.bounds
            .iter()
            .try_for_each(|(symbol, range)| write!(out, "{symbol:?} in {}..={}, ", range.low, range.high))?;
        write!(out, "\n  at least 0: {:?}, not 0: {:?}, {:?}", self.relations, self.nonzero, self.definitions)
    }
}
