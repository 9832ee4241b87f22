//! The smallest integer lattice that holds two vectors of expressions.
//!
//! This one step finds all the equalities (`k = i + j`) and strides (`at = 3 * t`) that both sides of a merge share.

use crate::linear::{Linear, Symbol};
use std::collections::BTreeMap;

/// A row that moves by more than this is unlikely to move in step with another.
const LARGEST_STEP: i128 = 1 << 16;
const LARGEST_ENTRY: i128 = 1 << 40;

/// One direction of the lattice, and how far along it each side lies.
pub(crate) struct Axis {
    pub steps: Vec<i128>,
    /// The first row that moves along this axis.
    pub row: usize,
    pub left: Linear,
    pub right: Linear,
}

/// Row `r` is `origin[r] + Σ axis.steps[r] * t`, where each `t` is `axis.left` on one side and `axis.right` on the other.
pub(crate) struct Lattice {
    pub origin: Vec<Linear>,
    pub axes: Vec<Axis>,
}

/// What can make a row differ between the two sides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Left(Symbol),
    Right(Symbol),
    Constant,
    Row(usize),
}

impl Lattice {
    /// `shared` tells the symbols that mean the same on both sides and outlive the merge.
    pub fn spanning(rows: &[(&Linear, &Linear)], shared: impl Fn(Symbol) -> bool) -> Self {
        let in_step = Self::generators(rows, &shared, LARGEST_STEP).reduced();
        in_step.unwrap_or_else(|| Self::generators(rows, &shared, 0))
    }

    /// An axis for each source of difference. A row with a step above `largest` gets an axis of its own.
    fn generators(rows: &[(&Linear, &Linear)], shared: &impl Fn(Symbol) -> bool, largest: i128) -> Self {
        let mut axes = BTreeMap::new();
        let mut origin = Vec::new();
        for (row, &(left, right)) in rows.iter().enumerate() {
            let mut common = left.substitute(|symbol| (!shared(symbol)).then(Linear::default));
            let (own, moved) = (left - &common, right - &common);
            let mut steps = vec![(Source::Constant, moved.constant())];
            steps.extend(own.terms().iter().map(|term| (Source::Left(term.0), term.1.into())));
            steps.extend(moved.terms().iter().map(|term| (Source::Right(term.0), term.1.into())));
            if steps.iter().any(|step| step.1.abs() > largest) {
                (common, steps) = (Linear::default(), vec![(Source::Row(row), 1)]);
            }
            origin.push(common);
            for (source, step) in steps.into_iter().filter(|step| step.1 != 0) {
                let axis = axes.entry(source).or_insert_with(|| {
                    let (left, right) = match source {
                        Source::Left(symbol) => (symbol.into(), Linear::default()),
                        Source::Right(symbol) => (Linear::default(), symbol.into()),
                        Source::Constant => (Linear::default(), 1.into()),
                        Source::Row(_) => (left.clone(), right.clone()),
                    };
                    Axis { steps: vec![0; rows.len()], row, left, right }
                });
                axis.steps[row] = step;
            }
        }
        Self { origin, axes: axes.into_values().collect() }
    }

    /// The same lattice in Hermite normal form, so that an axis is the value of its first row wherever it can be.
    fn reduced(mut self) -> Option<Self> {
        let mut rest = std::mem::take(&mut self.axes);
        for row in 0..self.origin.len() {
            let mut found: Option<Axis> = None;
            while let Some(at) = rest.iter().position(|axis| axis.steps[row] != 0) {
                let mut other = rest.remove(at);
                if let Some(pivot) = &mut found {
                    // Euclid's algorithm, which leaves `other` with no step in this row.
                    while other.steps[row] != 0 {
                        pivot.subtract(pivot.steps[row] / other.steps[row], &mut other)?;
                        std::mem::swap(pivot, &mut other);
                    }
                    rest.push(other);
                } else {
                    found = Some(other);
                }
            }
            let Some(mut pivot) = found else { continue };
            pivot.row = row;
            if pivot.steps[row] < 0 {
                pivot.steps.iter_mut().for_each(|step| *step = -*step);
                (pivot.left, pivot.right) = (-pivot.left, -pivot.right);
            }
            for earlier in &mut self.axes {
                earlier.subtract(earlier.steps[row].div_euclid(pivot.steps[row]), &mut pivot)?;
            }
            let shift = self.origin[row].divided(pivot.steps[row]);
            for (origin, &step) in self.origin.iter_mut().zip(&pivot.steps).filter(|entry| *entry.1 != 0) {
                *origin = origin.plus_scaled(-step, &shift);
            }
            (pivot.left, pivot.right) = (pivot.left + &shift, pivot.right + &shift);
            self.axes.push(pivot);
        }
        let tame = |part: &Linear| part.constant().abs() < 1 << 80 && part.stride() < LARGEST_ENTRY;
        let fits = self.axes.iter().flat_map(|axis| [&axis.left, &axis.right]).chain(&self.origin).all(tame);
        fits.then_some(self)
    }
}

impl Axis {
    /// Takes `times` of `other`'s steps from this axis, and moves further along `other` to make up for it.
    fn subtract(&mut self, times: i128, other: &mut Self) -> Option<()> {
        if times == 0 {
            return Some(());
        }
        self.steps.iter_mut().zip(&other.steps).for_each(|(step, theirs)| *step -= times * theirs);
        other.left = other.left.plus_scaled(times, &self.left);
        other.right = other.right.plus_scaled(times, &self.right);
        self.steps.iter().all(|step| step.abs() < LARGEST_ENTRY).then_some(())
    }
}
