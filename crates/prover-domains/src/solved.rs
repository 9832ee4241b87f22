//! The second half of a merge: which inequalities hold on both sides, and whether the left side covers the right.
//!
//! Inequalities are guessed, and each guess is bounded on both sides by the solver. Guessing decides only how precise
//! the result is: whatever is guessed, the result holds on both sides.

use crate::facts::{Definition, Facts, bound_inequalities};
use crate::interval::{INFINITY, Interval};
use crate::linear::{Linear, Origin, Substitution, Symbol, SymbolSet};
use crate::merge::is_shared;
use crate::projection::Solution;
use std::borrow::Cow;
use std::collections::BTreeMap;

/// A new relation with a larger constant than this only repeats the range of a type.
const LARGEST_CONSTANT: i128 = 1 << 29;
const LARGEST_COEFFICIENT: i64 = 1 << 20;
const LARGEST_SLOPE: i128 = 64;
const MAX_SUGGESTIONS: usize = 16;

/// What to do with a bound of the left side that the right side exceeds.
#[derive(Clone, Copy)]
pub enum Strategy<'a> {
    /// Relax it just enough.
    Join,
    /// Relax it to the nearest of the `hints`, which are expressions that the program compares with zero, or drop it.
    /// Without `discover`, no new relation is looked for, so that repeated widening comes to an end.
    Widen { hints: &'a [Linear], discover: bool },
}

/// How many relations a merge guesses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// None at all.
    Least,
    Low,
    High,
}

/// A merge whose equalities have been solved.
pub struct Solved<'a> {
    left: Cow<'a, Facts>,
    right: Cow<'a, Facts>,
    shared: SymbolSet,
    definitions: Vec<(Definition, Symbol)>,
    coordinates: Vec<Coordinate>,
    values: Vec<Linear>,
    /// The left side's own symbols, in terms of the coordinates.
    left_solution: Solution,
    /// Margins that a join keeps if they are about zero at least.
    suggestions: Vec<Linear>,
}

/// The symbol of one axis, and its value on each side.
pub(crate) struct Coordinate {
    pub symbol: Symbol,
    pub left: Linear,
    pub right: Linear,
    pub bits: u8,
    pub step: i128,
}

/// What is known of a direction that may be worth bounding.
#[derive(Default)]
struct Guess {
    /// Whether the left side states a bound, as opposed to merely implying one.
    stated: bool,
    /// Lower bounds that widening may fall back to.
    thresholds: Vec<i128>,
}

impl<'a> Solved<'a> {
    pub(crate) fn new(
        [left, right]: [Cow<'a, Facts>; 2],
        shared: SymbolSet,
        definitions: Vec<(Definition, Symbol)>,
        coordinates: Vec<Coordinate>,
        values: Vec<Linear>,
    ) -> Self {
        let (left_solution, suggestions) = Default::default();
        let mut solved = Self { left, right, shared, definitions, coordinates, values, left_solution, suggestions };
        solved.left_solution = solved.solution(|coordinate| &coordinate.left);
        solved
    }

    /// `value` with each stand-in replaced by the merged value.
    pub fn resolve(&self, value: &Linear) -> Linear {
        value.substitute(|one| (one.origin == Origin::Pending).then(|| self.values[one.index as usize].clone()))
    }

    /// Names a value that may be at least zero on both sides although neither says so. It is in the left side's
    /// symbols, or in stand-ins.
    pub fn suggest(&mut self, margin: &Linear) {
        let margin = self.left_solution.restate(&self.resolve(margin)).tightened();
        if margin.terms().len() > 1
            && margin.symbols().all(|symbol| self.survives(symbol))
            && margin.symbols().any(|symbol| self.coordinate(symbol).is_some())
            && self.suggestions.len() < MAX_SUGGESTIONS
            && self.suggestions.iter().all(|known| known.terms() != margin.terms())
        {
            self.suggestions.push(margin);
        }
    }

    fn coordinate(&self, symbol: Symbol) -> Option<&Coordinate> {
        let first = self.coordinates.first()?.symbol.index;
        self.coordinates.get(symbol.index.checked_sub(first)? as usize)
    }

    fn survives(&self, symbol: Symbol) -> bool {
        self.coordinate(symbol).is_some() || is_shared(&self.shared, symbol)
    }

    fn solution(&self, side: impl Fn(&Coordinate) -> &Linear) -> Solution {
        let equations = self.coordinates.iter().map(|coordinate| side(coordinate) - &coordinate.symbol.into());
        Solution::new(equations, &|symbol| self.survives(symbol))
    }

    fn on_left(&self, value: &Linear) -> Linear {
        value.substitute(|symbol| self.coordinate(symbol).map(|coordinate| coordinate.left.clone()))
    }

    fn on_right(&self, value: &Linear) -> Linear {
        value.substitute(|symbol| self.coordinate(symbol).map(|coordinate| coordinate.right.clone()))
    }

    /// If the left side already covers the right, the values that its own symbols take there.
    pub fn inclusion(&self) -> Option<Substitution> {
        let (left, right) = (&*self.left, &*self.right);
        let mut values = Substitution::default();
        for symbol in self.left_solution.whole_symbols()? {
            let restated = self.left_solution.restate(&symbol.into());
            restated.symbols().all(|one| self.survives(one)).then_some(())?;
            values.insert(symbol, self.on_right(&restated));
        }
        let moved = |value: &Linear| {
            let known = value.symbols().all(|one| values.contains_key(&one) || self.survives(one));
            known.then(|| value.substitute(|one| values.get(&one).cloned()))
        };
        let holds = |value: &Linear| moved(value).is_some_and(|moved| right.proves(&moved));
        let bounded = |symbol: Symbol| bound_inequalities(symbol, left.bounds_of(symbol)).iter().all(holds);
        let unchanged =
            |value: &Linear| value.symbols().all(|one| self.survives(one)) && right.relations.contains(value);
        let is_upheld = |entry: &(Definition, Symbol)| match entry.0 {
            _ if self.definitions.contains(entry) => true,
            Definition::Product(x, y) => {
                let [x, y, product] = [x, y, entry.1].map(|symbol| moved(&symbol.into()));
                let computed = x.zip(y).and_then(|(x, y)| right.known_product(&x, &y));
                computed.zip(product).is_some_and(|(computed, product)| right.proves_equal(&computed, &product))
            }
            _ => false,
        };
        let covered = left.definitions.iter().all(is_upheld)
            && self.left_solution.leftover.iter().all(|zero| right.proves_equal(&self.on_right(zero), &0.into()))
            && values.keys().all(|&symbol| bounded(symbol))
            && left
                .bounds
                .iter()
                .all(|&(one, range)| !self.survives(one) || right.bounds_of(one).within(range) || bounded(one))
            && left.relations.iter().all(|relation| unchanged(relation) || holds(relation))
            && left.nonzero.iter().all(|value| moved(value).is_some_and(|moved| right.proves_nonzero(&moved)));
        covered.then_some(values)
    }

    /// Facts that hold on both sides.
    pub fn facts(&self, strategy: Strategy, effort: Effort) -> Facts {
        let (left, right) = (&*self.left, &*self.right);
        let mut merged = left.emptied();
        merged.definitions = self.definitions.clone();
        let survives = |value: &&Linear| value.symbols().all(|symbol| self.survives(symbol));
        let either = left.nonzero.iter().chain(right.nonzero.iter().filter(|value| !left.nonzero.contains(value)));
        let both = |value: &&Linear| left.proves_nonzero(value) && right.proves_nonzero(value);
        merged.nonzero = either.filter(survives).filter(both).take(4).cloned().collect();
        let common = |relation: &&Linear| survives(relation) && right.relations.contains(relation);
        merged.relations = left.relations.iter().filter(common).cloned().collect();

        let mut guesses = self.guesses(&merged, strategy, effort);
        // Directions whose bound differs between the sides, with the bound on each.
        let mut moving = Vec::new();
        self.merge_bounds(&mut merged, &guesses, strategy, &mut moving);
        if effort == Effort::Least {
            return merged;
        }
        guesses.retain(|direction, _| direction.terms().len() > 1);
        let mut found = Vec::new();
        let most = if effort == Effort::High { 96 } else { 24 };
        let mut ranked: Vec<_> = guesses.iter().collect();
        ranked.sort_by_key(|(direction, guess)| (!guess.stated, direction.terms().len()));
        for (direction, guess) in ranked.into_iter().take(most) {
            let bounds = self.minima(direction);
            found.extend(relax(bounds, guess, strategy).map(|bound| direction - bound));
            moving.push((direction.clone(), bounds));
        }
        if matches!(strategy, Strategy::Join) {
            for direction in self.rotations(&moving).into_iter().filter(|one| !guesses.contains_key(one)).take(most / 4)
            {
                let (left, right) = self.minima(&direction);
                found.push(direction - left.min(right));
            }
            for margin in self.suggestions.iter().chain(&self.chains(&merged, effort)) {
                let (left, right) = self.minima(margin);
                found.extend((left.min(right).abs() <= 1).then(|| margin - left.min(right)));
            }
        }
        found.retain(|relation| relation.constant().abs() < LARGEST_CONSTANT && merged.rough_range(relation).low < 0);
        // The simplest come first, so that those which follow from them can be left out.
        found.sort_by_key(|one| one.terms().iter().map(|term| term.1.abs()).sum::<i64>());
        for relation in found {
            let simple = relation.terms().len() == 2 && relation.terms().iter().all(|term| term.1.abs() == 1);
            if simple && relation.constant().abs() <= 1 || !merged.proves(&relation) {
                merged.add_relation(relation);
            }
        }
        merged
    }

    /// What follows from a relation that only the left side has and one that both have. This is how `i < n` on one
    /// side and `i < m` on the other give `i < size`, if that is at least both.
    fn chains(&self, merged: &Facts, effort: Effort) -> Vec<Linear> {
        let is_short = |relation: &&Linear| effort == Effort::High && relation.terms().len() == 2;
        let own = self.left.relations.iter().filter(is_short).filter(|one| !merged.relations.contains(one));
        let sums = own.flat_map(|own| merged.relations.iter().filter(is_short).map(move |common| own + common));
        let usable = |sum: &Linear| sum.terms().len() == 2 && sum.symbols().all(|symbol| self.survives(symbol));
        sums.filter(usable).take(MAX_SUGGESTIONS / 4).collect()
    }

    /// The least value of `direction` on the left and on the right.
    fn minima(&self, direction: &Linear) -> (i128, i128) {
        (self.left.minimum(&self.on_left(direction)), self.right.minimum(&self.on_right(direction)))
    }

    fn merge_bounds(
        &self,
        merged: &mut Facts,
        guesses: &BTreeMap<Linear, Guess>,
        strategy: Strategy,
        moving: &mut Moving,
    ) {
        let bounded = self.left.bounds.iter().chain(&self.right.bounds).map(|entry| entry.0);
        let mut symbols: Vec<_> = bounded.filter(|&symbol| self.survives(symbol)).collect();
        symbols.sort();
        symbols.dedup();
        for symbol in symbols.into_iter().chain(self.coordinates.iter().map(|coordinate| coordinate.symbol)) {
            let coordinate = self.coordinate(symbol);
            let (left, right) = (self.left.bounds_of(symbol), self.right.bounds_of(symbol));
            if coordinate.is_none() && left == right {
                merged.bounds.push((symbol, left));
                continue;
            }
            let (bits, step) = coordinate.map_or((64, 1), |coordinate| (coordinate.bits, coordinate.step));
            let [low, high] = [1, -1].map(|sense| {
                let direction = Linear::from(symbol) * sense;
                let bounds = self.minima(&direction);
                let mut thresholds = guesses.get(&direction).map(|guess| guess.thresholds.clone()).unwrap_or_default();
                let (half, whole) = (1i128 << (bits - 1), 1i128 << bits);
                let limits = if sense == 1 { [1, 0, -1, -half] } else { [0, 1 - half, 1 - whole, 1 - whole] };
                thresholds.extend(limits.map(|limit| limit / step));
                let relaxed = relax(bounds, &Guess { stated: true, thresholds }, strategy);
                moving.push((direction, bounds));
                let least = bounds.0.min(bounds.1);
                // Both sides are contradictory if there is no least value, and any bound will do.
                sense * if least == INFINITY { 0 } else { relaxed.unwrap_or(least.min(-(1 << 80))) }
            });
            let range = Interval::new(low.min(high), high.max(low));
            let range = if coordinate.is_some() { range } else { left.hull(right).meet(range) };
            if range != symbol.type_range() {
                merged.bounds.push((symbol, if range.low > range.high { left } else { range }));
            }
        }
    }

    fn guesses(&self, merged: &Facts, strategy: Strategy, effort: Effort) -> BTreeMap<Linear, Guess> {
        let mut guesses = BTreeMap::<Linear, Guess>::new();
        let mut guess = |value: &Linear, stated: bool, slack: &[i128]| {
            let value = value.tightened();
            let usable = |term: &(Symbol, i64)| self.survives(term.0) && term.1.abs() <= LARGEST_COEFFICIENT;
            let telling = value.terms().len() == 1 || value.constant().abs() < LARGEST_CONSTANT;
            if telling && !value.terms().is_empty() && value.terms().iter().all(usable) {
                let entry = guesses.entry(value.direction()).or_default();
                entry.stated |= stated;
                entry.thresholds.extend(slack.iter().map(|slack| slack - value.constant()));
            }
        };
        if effort == Effort::Least {
            let hints = if let Strategy::Widen { hints, .. } = strategy { hints } else { &[] };
            for hint in hints.iter().filter(|hint| hint.terms().len() == 1).map(|hint| self.left_solution.restate(hint))
            {
                guess(&hint, false, &[-1]);
                guess(&-hint, false, &[0]);
            }
            return guesses;
        }
        let survives = |symbol| self.survives(symbol);
        let stated_by = |facts: &Facts, solution: &Solution, side: fn(&Coordinate) -> &Linear| {
            let mut all = solution.consequences(facts, &survives);
            // A variable that starts out as another, which stays, may keep that one's relations.
            for coordinate in &self.coordinates {
                let [(symbol, 1)] = *side(coordinate).terms() else { continue };
                let moved = Linear::from(coordinate.symbol) - side(coordinate).constant();
                let related =
                    facts.relations.iter().filter(|relation| survives(symbol) && relation.coefficient(symbol) != 0);
                all.extend(related.map(|relation| relation.substitute(|one| (one == symbol).then(|| moved.clone()))));
            }
            all.extend(facts.relations.iter().filter(|relation| !merged.relations.contains(relation)).cloned());
            all.extend(solution.leftover.iter().flat_map(|zero| [zero.clone(), -zero]));
            all
        };
        stated_by(&self.left, &self.left_solution, |one| &one.left)
            .iter()
            .for_each(|relation| guess(relation, true, &[]));
        let right_solution = self.solution(|coordinate| &coordinate.right);
        if let Strategy::Widen { hints, discover } = strategy {
            for hint in
                hints.iter().flat_map(|hint| [&self.left_solution, &right_solution].map(|side| side.restate(hint)))
            {
                let moves = hint.symbols().any(|symbol| self.coordinate(symbol).is_some());
                if moves && (discover || hint.terms().len() == 1) {
                    guess(&hint, false, &[0, -1]);
                    guess(&-hint, false, &[1, 0]);
                }
            }
            if !discover {
                return guesses;
            }
        }
        for relation in stated_by(&self.right, &right_solution, |one| &one.right) {
            if relation.terms().len() > 1 {
                guess(&relation, false, if relation.constant().abs() <= 1 { &[0] } else { &[] });
            }
        }
        // A value that is a sum of coordinates has bounds that theirs do not give.
        for value in self.values.iter().filter(|value| effort == Effort::High && value.terms().len() > 1) {
            guess(&value.direction(), true, &[]);
            guess(&-value.direction(), true, &[]);
        }
        let few = &self.coordinates[..self.coordinates.len().min(if effort == Effort::High { 6 } else { 3 })];
        for (index, first) in few.iter().enumerate() {
            for second in &few[..index] {
                let difference = Linear::from(first.symbol) - &second.symbol.into();
                guess(&difference, false, &[]);
                guess(&-difference, false, &[]);
            }
        }
        guesses
    }

    /// Where a coordinate tells the two sides apart, a bound that differs between them can tilt along it.
    /// This is how `i = 0, n >= 0` and `i = 1, n >= 1` give `i <= n`.
    fn rotations(&self, moving: &Moving) -> Vec<Linear> {
        let telling = self.coordinates.iter().filter_map(|coordinate| {
            let (left, right) = (self.left.rough_range(&coordinate.left), self.right.rough_range(&coordinate.right));
            let gap = if left.high < right.low { right.low - left.high } else { right.high - left.low };
            let spread = left.high - left.low + right.high - right.low;
            let step = (&coordinate.right - &coordinate.left)
                .as_constant()
                .filter(|_| coordinate.left.symbols().all(|one| self.survives(one)));
            let found = match step {
                Some(step) => Some((0, Linear::from(coordinate.symbol) - &coordinate.left.direction(), step)),
                None => (!left.overlaps(right)).then_some((spread, coordinate.symbol.into(), gap)),
            };
            found.filter(|found| (1..=LARGEST_SLOPE).contains(&found.2.abs()))
        });
        let Some((_, along, gap)) = telling.min() else { return Vec::new() };
        let gentle = moving.iter().filter(|(_, (left, right))| (1..=LARGEST_SLOPE).contains(&(right - left).abs()));
        let tilted = gentle.map(|(direction, (left, right))| {
            (direction * gap.abs()).plus_scaled((left - right) * gap.signum(), &along).tightened()
        });
        let mut directions: Vec<_> = tilted.filter(|direction| direction.terms().len() > 1).collect();
        directions.dedup();
        directions
    }
}
type Moving = Vec<(Linear, (i128, i128))>;

/// The lower bound to keep, given the least value on each side.
fn relax((left, right): (i128, i128), guess: &Guess, strategy: Strategy) -> Option<i128> {
    let least = left.min(right);
    match strategy {
        _ if least.abs() == INFINITY => None,
        Strategy::Widen { .. } if right < left => guess.thresholds.iter().copied().filter(|&one| one <= least).max(),
        _ => Some(least),
    }
}
