//! Restates facts in terms of some symbols only: by equations where there are any, and else by Fourier and Motzkin.

use crate::facts::{Facts, bound_inequalities};
use crate::linear::{Linear, Symbol};

/// Eliminating a symbol that would give more inequalities than this drops those beyond it.
const MAX_COMBINATIONS: usize = 16;
const MAX_TERMS: usize = 5;

/// Equations, each solved for one symbol that is to be eliminated.
#[derive(Default)]
pub(crate) struct Solution {
    /// Each expression is zero, has a positive coefficient for its symbol, and lacks the symbols before it.
    solved: Vec<(Symbol, Linear)>,
    /// Expressions that are zero and have nothing left to eliminate.
    pub leftover: Vec<Linear>,
}

impl Solution {
    pub fn new(equations: impl Iterator<Item = Linear>, kept: &impl Fn(Symbol) -> bool) -> Self {
        let mut solution = Self::default();
        for equation in equations {
            let equation = solution.restate(&equation);
            match equation.terms().iter().filter(|term| !kept(term.0)).min_by_key(|term| term.1.abs()) {
                Some(&(symbol, factor)) => solution.solved.push((symbol, &equation * factor.signum().into())),
                None => solution.leftover.push(equation),
            }
        }
        solution
    }

    /// A positive multiple of `value`, without the solved symbols.
    pub fn restate(&self, value: &Linear) -> Linear {
        self.solved.iter().fold(value.clone(), |value, (symbol, zero)| match value.coefficient(*symbol) {
            0 => value,
            factor => (value * zero.coefficient(*symbol)).plus_scaled(-factor, zero),
        })
    }

    /// The solved symbols, if no solution is a fraction. [`Self::restate`] then keeps values as they are.
    pub fn whole_symbols(&self) -> Option<Vec<Symbol>> {
        self.solved.iter().map(|(symbol, zero)| (zero.coefficient(*symbol) == 1).then_some(*symbol)).collect()
    }

    /// Inequalities over kept symbols that follow from these equations and from `facts`, beyond those of its
    /// relations that have only kept symbols already.
    pub fn consequences(&self, facts: &Facts, kept: &impl Fn(Symbol) -> bool) -> Vec<Linear> {
        let mut inequalities: Vec<_> = facts.relations.iter().filter(|one| !one.symbols().all(kept)).cloned().collect();
        let all = inequalities.iter().chain(self.solved.iter().map(|entry| &entry.1));
        let mut doomed: Vec<_> = all.flat_map(Linear::symbols).filter(|&symbol| !kept(symbol)).collect();
        doomed.sort();
        doomed.dedup();
        inequalities.extend(doomed.iter().flat_map(|&symbol| bound_inequalities(symbol, facts.bounds_of(symbol))));
        inequalities.iter_mut().for_each(|inequality| *inequality = self.restate(inequality).tightened());
        facts.charge(inequalities.len() * doomed.len() / 8);
        doomed.retain(|&symbol| self.solved.iter().all(|entry| entry.0 != symbol));
        eliminate(inequalities, doomed)
    }
}

fn eliminate(mut inequalities: Vec<Linear>, mut doomed: Vec<Symbol>) -> Vec<Linear> {
    let uses = |symbol: Symbol, all: &[Linear]| all.iter().filter(|one| one.coefficient(symbol) != 0).count();
    doomed.sort_by_cached_key(|&symbol| uses(symbol, &inequalities));
    for symbol in doomed {
        let (mut involved, rest): (Vec<_>, Vec<_>) =
            inequalities.into_iter().partition(|one| one.coefficient(symbol) != 0);
        inequalities = rest;
        involved.sort_by_key(|one| one.constant().abs());
        let (floors, ceilings): (Vec<_>, Vec<_>) = involved.iter().partition(|one| one.coefficient(symbol) > 0);
        let pairs = floors.iter().flat_map(|&floor| ceilings.iter().map(move |&ceiling| (floor, ceiling)));
        let combined = pairs.map(|(floor, ceiling): (&Linear, &Linear)| {
            (floor * -ceiling.coefficient(symbol)).plus_scaled(floor.coefficient(symbol), ceiling).tightened()
        });
        inequalities.extend(combined.filter(|one| (1..=MAX_TERMS).contains(&one.terms().len())).take(MAX_COMBINATIONS));
    }
    inequalities.retain(|one| !one.terms().is_empty());
    inequalities
}

impl Facts {
    /// Expressions over the `kept` symbols that `value` never exceeds, constants aside.
    pub fn upper_bounds(&self, value: &Linear, kept: impl Fn(Symbol) -> bool) -> Vec<Linear> {
        if value.symbols().all(&kept) {
            return vec![value.clone()];
        }
        // Dividing by the stride keeps the coefficient of `name` at one.
        let (step, name) = (value.stride(), self.symbol(100, crate::Sign::Signed, crate::Origin::Derived));
        let kept = |symbol| symbol == name || kept(symbol);
        let solution = Solution::new([value.direction().divided(step) - &name.into()].into_iter(), &kept);
        let bounds = solution.consequences(self, &kept).into_iter();
        let bounds = bounds.filter(|bound| bound.coefficient(name) == -1 && bound.terms().len() > 1);
        bounds.map(|bound| (bound + &name.into()) * step + value.constant()).collect()
    }
}
