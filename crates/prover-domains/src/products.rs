//! Products of unknowns. Each product of two symbols is a symbol, tied to the others by multiplied inequalities.

use crate::facts::{Definition, Facts, bound_inequalities};
use crate::interval::Interval;
use crate::linear::{Linear, Origin, Symbol};

const MAX_PRODUCTS_IN_EXPRESSION: usize = 9;
/// Larger factors in a relation would only make the solver overflow.
const LARGEST_FACTOR: i128 = 1 << 30;
const LARGEST_PRODUCT: Interval = Interval::new(-(1 << 96), 1 << 96);

fn definition(x: Symbol, y: Symbol) -> Definition {
    Definition::Product(x.min(y), x.max(y))
}

impl Facts {
    /// The exact product, unless it is too large to keep.
    pub fn multiply(&mut self, a: &Linear, b: &Linear) -> Option<Linear> {
        for (known, other) in [(a, b), (b, a)] {
            if let Some(factor) = self.constant(known) {
                return Some(other * factor).filter(|product| !product.overflowed());
            }
        }
        if a.terms().len() * b.terms().len() > MAX_PRODUCTS_IN_EXPRESSION {
            return None;
        }
        let pairs: Vec<_> = a.symbols().flat_map(|x| b.symbols().map(move |y| (x, y))).collect();
        for &(x, y) in &pairs {
            self.product(x, y)?;
        }
        for (x, y) in pairs {
            self.scale_inequalities(x, y);
            self.scale_inequalities(y, x);
        }
        self.scale_multiple(a, b);
        self.scale_multiple(b, a);
        self.known_product(a, b)
    }

    /// Relates a product such as `(2 * row + 1) * width` to the others of `width`, such as `height * width`.
    fn scale_multiple(&mut self, multiple: &Linear, factor: &Linear) {
        let ([(own, 2..)], [(y, _)]) = (multiple.terms(), factor.terms()) else { return };
        let excess = Linear::from(*y) - self.range(&(*y).into()).low;
        for other in self.cofactors(*y).into_iter().filter(|other| other != own) {
            let gap = Linear::from(other) - &multiple.direction();
            let least = self.minimum(&gap);
            if least >= -1 && least.max(excess.constant().abs()) <= LARGEST_FACTOR {
                self.known_product(&(gap - least), &excess).into_iter().for_each(|product| _ = self.assume(&product));
            }
        }
    }

    /// Takes `product` to be the product of two symbols.
    pub fn name_product(&mut self, x: Symbol, y: Symbol, product: Symbol) {
        self.define(definition(x, y), product);
        self.scale_inequalities(x, y);
        self.scale_inequalities(y, x);
    }

    /// The symbol for a product. One of three symbols is the same however they are grouped.
    fn product(&mut self, x: Symbol, y: Symbol) -> Option<Symbol> {
        if let Some(known) = self.defined(&definition(x, y)) {
            return Some(known);
        }
        let triples = [(x, y), (y, x)].into_iter().filter_map(|(pair, third)| Some((self.factors(pair)?, third)));
        let regrouped = triples.flat_map(|((a, b), third)| [(a, b, third), (b, a, third)]);
        let others: Vec<_> =
            regrouped.filter_map(|(a, b, third)| Some(definition(a, self.defined(&definition(b, third))?))).collect();
        let range = self.range(&x.into()).times(self.range(&y.into()));
        range.within(LARGEST_PRODUCT).then_some(())?;
        let product = others
            .iter()
            .find_map(|other| self.defined(other))
            .unwrap_or_else(|| self.bounded_symbol(range, Origin::Derived));
        self.define(definition(x, y), product);
        for other in others {
            if let (None, Definition::Product(a, b)) = (self.defined(&other), &other) {
                self.define(other.clone(), product);
                self.scale_inequalities(*a, *b);
            }
        }
        Some(product)
    }

    /// The two symbols whose product `symbol` is.
    fn factors(&self, symbol: Symbol) -> Option<(Symbol, Symbol)> {
        self.definitions.iter().find_map(|entry| match entry {
            (Definition::Product(x, y), product) if *product == symbol => Some((*x, *y)),
            _ => None,
        })
    }

    /// The product, if each product of symbols in it already has a symbol.
    pub(crate) fn known_product(&self, a: &Linear, b: &Linear) -> Option<Linear> {
        let mut sum = (b * a.constant()).plus_scaled(b.constant(), &a.direction());
        for &(x, first) in a.terms() {
            for &(y, second) in b.terms() {
                let product = self.defined(&definition(x, y))?;
                sum = sum.plus_scaled(i128::from(first) * i128::from(second), &product.into());
            }
        }
        Some(sum).filter(|sum| !sum.overflowed())
    }

    pub(crate) fn is_factor(&self, symbol: Symbol) -> bool {
        !self.cofactors(symbol).is_empty()
    }

    /// The symbols that have been multiplied by `factor`.
    pub(crate) fn cofactors(&self, factor: Symbol) -> Vec<Symbol> {
        let other = |entry: &(Definition, Symbol)| match entry.0 {
            Definition::Product(x, y) if x == factor => Some(y),
            Definition::Product(x, y) if y == factor => Some(x),
            _ => None,
        };
        self.definitions.iter().filter_map(other).collect()
    }

    /// Multiplies a new inequality by each symbol with which all of its own have a product.
    pub(crate) fn assume_multiples(&mut self, inequality: &Linear) -> bool {
        let is_simple = inequality.terms().len() > 1 && inequality.constant().abs() <= LARGEST_FACTOR;
        let Some(first) = inequality.symbols().next().filter(|_| is_simple) else { return true };
        self.cofactors(first).into_iter().all(|factor| {
            let excess = Linear::from(factor) - self.bounds_of(factor).low;
            let product = self.known_product(inequality, &excess).filter(|_| excess.constant().abs() <= LARGEST_FACTOR);
            product.is_none_or(|product| self.assume(&product))
        })
    }

    /// Multiplies the inequalities on `x` by how far `y` is above its minimum.
    fn scale_inequalities(&mut self, x: Symbol, y: Symbol) {
        let mut inequalities = bound_inequalities(x, self.bounds_of(x)).to_vec();
        inequalities.extend(self.relations.iter().filter(|relation| relation.coefficient(x) != 0).cloned());
        for other in self.cofactors(y).into_iter().filter(|&other| other != x) {
            let difference = Linear::from(x) - &other.into();
            let range = self.range(&difference);
            inequalities.extend([&difference - range.low, -difference + range.high]);
        }
        let excess = Linear::from(y) - self.range(&y.into()).low;
        for inequality in inequalities {
            // In three dimensions, the step from one plane to the next is a product that the program never computes.
            let is_plane =
                inequality.constant().abs() <= 1 && inequality.terms().len() <= 3 && self.factors(x).is_some();
            let missing: Vec<_> =
                inequality.symbols().filter(|&one| is_plane && self.defined(&definition(one, y)).is_none()).collect();
            if let [one] = missing[..]
                && self.factors(one).is_none()
                && self.product(one, y).is_some()
            {
                self.scale_inequalities(one, y);
            }
            let small = [&inequality, &excess].iter().all(|factor| factor.constant().abs() <= LARGEST_FACTOR);
            if let Some(product) = self.known_product(&inequality, &excess).filter(|_| small) {
                self.assume(&product);
            }
        }
    }
}
