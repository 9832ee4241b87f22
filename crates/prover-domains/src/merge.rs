//! The first half of a join or a widening: pairs the values of two states, and finds the equalities that both have.
//!
//! The values that differ become points of a [`Lattice`], with a new symbol for each axis.

use crate::facts::{Definition, Facts};
use crate::interval::{INFINITY, Interval, Sign};
use crate::lattice::Lattice;
use crate::linear::{Linear, Origin, Symbol, SymbolSet};
use crate::solved::{Coordinate, Effort, Solved};
use std::borrow::Cow;

const MAX_GHOSTS: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

struct Row {
    left: Linear,
    right: Linear,
    bits: u8,
}

/// Collects the pairs of values of two states, and then merges them all at once.
pub struct Merger<'a> {
    left: &'a Facts,
    right: &'a Facts,
    shared: SymbolSet,
    rows: Vec<Row>,
}

impl<'a> Merger<'a> {
    pub fn new(left: &'a Facts, right: &'a Facts) -> Self {
        Self { left, right, shared: SymbolSet::default(), rows: Vec::new() }
    }

    /// Notes a value that is the same on both sides, so that what is known of it survives.
    pub fn keep(&mut self, value: &Linear) {
        self.shared.extend(value.symbols());
    }

    /// A stand-in for the merge of two integers, to be passed to [`Solved::resolve`].
    pub fn exact(&mut self, left: &Linear, right: &Linear) -> Linear {
        self.add(left, right.clone(), 64)
    }

    /// Like [`Self::exact`], for two values that matter only modulo 2^`bits`.
    pub fn wrapping(&mut self, left: &Linear, right: &Linear, bits: u8) -> Linear {
        let room = Interval::of_width(bits);
        if left == right || self.right.rough_range(right).within(room) {
            return self.add(left, right.clone(), bits);
        }
        // A value that outgrows its width in a loop would never settle.
        let range = self.right.range(right);
        let turns = range.low >> bits << bits;
        let right = if range.within(room) {
            right.clone()
        } else if range.low > -INFINITY && range.high - turns <= room.high {
            right - turns
        } else {
            let sign = if self.left.rough_range(left).low < 0 { Sign::Signed } else { Sign::Unsigned };
            self.right.symbol(bits, sign, Origin::Derived).into()
        };
        self.add(left, right, bits)
    }

    /// A value for the side that lacks one, where any value would do. It follows the pairs seen so far, so that it
    /// breaks few of the relations that `value` has on the side `from`.
    pub fn counterpart(&self, value: &Linear, from: Side) -> Linear {
        let (own, other) = if from == Side::Left { (self.left, self.right) } else { (self.right, self.left) };
        let image = value.substitute(|symbol| {
            let paired = self.rows.iter().find_map(|row| {
                let (here, there) = if from == Side::Left { (&row.left, &row.right) } else { (&row.right, &row.left) };
                (here.terms() == [(symbol, 1)]).then(|| there - here.constant())
            });
            let bounds = own.bounds_of(symbol);
            let stays = is_shared(&self.shared, symbol) || paired.is_none() && bounds == other.bounds_of(symbol);
            (!stays).then(|| paired.unwrap_or(bounds.low.max(0).min(bounds.high).into()))
        });
        if other.rough_range(&image).within(Interval::of_width(66)) { image } else { Linear::default() }
    }

    fn add(&mut self, left: &Linear, right: Linear, bits: u8) -> Linear {
        if *left == right {
            self.keep(left);
            return right;
        }
        if let Some(constant) = self.left.constant(left).filter(|&one| self.right.constant(&right) == Some(one)) {
            return constant.into();
        }
        let pending = |index: usize| {
            Linear::from(Symbol { index: index as u32, bits, sign: Sign::Unsigned, origin: Origin::Pending })
        };
        // A multiple of an earlier pair stays one, however far apart the sides are.
        let multiple = self.rows.iter().enumerate().find_map(|(index, row)| {
            let (own, other) = if row.left.terms().is_empty() { (&right, &row.right) } else { (left, &row.left) };
            let &(symbol, unit) = other.terms().first().filter(|_| own.terms().len() == other.terms().len())?;
            let factor = own.coefficient(symbol) / i128::from(unit);
            let rest = Some(factor)
                .filter(|&factor| factor != 0)
                .and_then(|_| left.plus_scaled(-factor, &row.left).as_constant())?;
            (right.plus_scaled(-factor, &row.right).as_constant() == Some(rest)).then(|| pending(index) * factor + rest)
        });
        multiple.unwrap_or_else(|| {
            self.rows.push(Row { left: left.clone(), right, bits });
            pending(self.rows.len() - 1)
        })
    }

    /// The rows whose product with a shared symbol is worth a row of its own, since another row may follow it. That
    /// is how a cursor that moves on by `columns` in each round is found to be `row * columns`.
    fn ghosts(&self) -> Vec<(usize, Symbol)> {
        let is_shared = |symbol| is_shared(&self.shared, symbol);
        let mut ghosts = Vec::new();
        for (definition, product) in &self.left.definitions {
            let &Definition::Product(x, y) = definition else { continue };
            let (moving, fixed) = if is_shared(x) { (y, x) } else { (x, y) };
            if is_shared(fixed) && !is_shared(moving) && self.rows.iter().any(|row| row.left.coefficient(*product) != 0)
            {
                ghosts.extend(self.rows.iter().position(|row| row.left == moving.into()).map(|row| (row, fixed)));
            }
        }
        let step = |row: &Row| Some(row.right.as_constant()? - row.left.as_constant()?);
        if let Some(counter) = self.rows.iter().position(|row| step(row).is_some_and(|step| step.abs() == 1)) {
            let steps = self.rows.iter().map(|row| &row.right - &row.left);
            let fixed = steps.filter_map(|step| if let [(symbol, _)] = *step.terms() { Some(symbol) } else { None });
            ghosts.extend(
                fixed
                    .filter(|&symbol| is_shared(symbol) && self.left.is_factor(symbol))
                    .take(1)
                    .map(|fixed| (counter, fixed)),
            );
        }
        ghosts.truncate(MAX_GHOSTS);
        ghosts
    }

    pub fn solve(mut self, effort: Effort) -> Solved<'a> {
        let mut definitions = Vec::new();
        for entry in self.left.definitions.iter().filter(|entry| self.right.definitions.contains(entry)) {
            let is_product = matches!(entry.0, Definition::Product(..));
            let symbols = entry.0.symbols();
            if symbols.iter().all(|&one| is_shared(&self.shared, one)) || is_product && self.shared.contains(&entry.1) {
                self.shared.extend(symbols.into_iter().chain([entry.1]));
                definitions.push(entry.clone());
            }
        }
        if effort == Effort::Least {
            let coordinate = |row: Row| Coordinate {
                symbol: self.left.symbol(100, Sign::Signed, Origin::Derived),
                left: row.left,
                right: row.right,
                bits: row.bits,
                step: 1,
            };
            let coordinates: Vec<_> = self.rows.into_iter().map(coordinate).collect();
            self.left.charge(4 + 2 * coordinates.len());
            let values = coordinates.iter().map(|coordinate| coordinate.symbol.into()).collect();
            return Solved::new(
                [self.left, self.right].map(Cow::Borrowed),
                self.shared,
                definitions,
                coordinates,
                values,
            );
        }
        let ghosts = self.ghosts();
        let Self { left, right, shared, mut rows } = self;
        let mut sides = [left, right].map(Cow::Borrowed);
        // The rows that come first are the ones whose values become plain symbols.
        let (mut order, mut products) = (Vec::new(), Vec::new());
        for (row, fixed) in ghosts {
            let [left, right] = &mut sides;
            let left = left.to_mut().multiply(&rows[row].left, &fixed.into());
            if let Some((left, right)) = left.zip(right.to_mut().multiply(&rows[row].right, &fixed.into())) {
                order.extend([row, rows.len()]);
                products.push((row, fixed, rows.len()));
                rows.push(Row { left, right, bits: 64 });
            }
        }
        order.extend(0..rows.len());
        let pairs: Vec<_> = order.iter().map(|&row| (&rows[row].left, &rows[row].right)).collect();
        let Lattice { origin, axes } = Lattice::spanning(&pairs, |symbol| is_shared(&shared, symbol));
        left.charge(4 + rows.len() * (4 + axes.len()) / 4);
        let (skipped, mut coordinates) = (order.len() - rows.len(), Vec::new());
        let mut values = origin[skipped..].to_vec();
        for axis in axes {
            let symbol = left.symbol(100, Sign::Signed, Origin::Derived);
            for (value, &step) in values.iter_mut().zip(&axis.steps[skipped..]).filter(|entry| *entry.1 != 0) {
                *value = value.plus_scaled(step, &symbol.into());
            }
            let (bits, step) = (rows[order[axis.row]].bits, axis.steps[axis.row]);
            coordinates.push(Coordinate { symbol, left: axis.left, right: axis.right, bits, step });
        }
        for (row, fixed, ghost) in products {
            let plain = |row: usize| coordinates.iter().map(|one| one.symbol).find(|&one| values[row] == one.into());
            definitions.extend(
                plain(row).zip(plain(ghost)).map(|(moving, product)| (Definition::Product(fixed, moving), product)),
            );
        }
        Solved::new(sides, shared, definitions, coordinates, values)
    }
}
pub(crate) fn is_shared(shared: &SymbolSet, symbol: Symbol) -> bool {
    symbol.origin == Origin::Input || shared.contains(&symbol)
}
