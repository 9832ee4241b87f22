//! Bounds a linear expression under linear inequalities, by the dual simplex method in exact arithmetic.
//!
//! Every symbol has bounds, so the search starts at the best corner of their box, and each step gives a valid bound
//! that is no worse than the last. It can therefore stop at any point: at the goal, on overflow, or when tired.

use crate::interval::{INFINITY, Interval};
use crate::linear::{Linear, Symbol, gcd};

const MAX_STEPS: usize = 48;

/// Rows of `constant + Σ coefficient * slack`, for slacks that are at least zero. Row 0 is the objective, times
/// `scale`. Every other row must be at least zero, so it can be scaled freely.
struct Tableau {
    cells: Vec<i128>,
    width: usize,
    scale: i128,
}

/// A number that `objective` is never below while each of `relations` is at least zero: [`INFINITY`] if they
/// contradict each other. `symbols` lists all that occur, with their bounds. The search ends on reaching `goal`.
pub(crate) fn minimum(objective: &Linear, relations: &[&Linear], symbols: &[(Symbol, Interval)], goal: i128) -> i128 {
    let Some(mut tableau) = Tableau::new(objective, relations, symbols) else { return -INFINITY };
    let mut bound = -INFINITY;
    for _ in 0..MAX_STEPS {
        // The objective is an integer, so its bound rounds up.
        bound = -(-tableau.cells[0]).div_euclid(tableau.scale);
        let broken = (1..tableau.cells.len() / tableau.width).find(|&row| tableau.row(row)[0] < 0);
        let Some(row) = broken.filter(|_| bound < goal) else { break };
        match tableau.cheapest_repair(row) {
            Some(0) => return INFINITY,
            Some(column) if tableau.pivot(row, column).is_some() => {}
            _ => break,
        }
    }
    bound.clamp(-INFINITY, INFINITY)
}

/// Most factors fit in a word, and then their product needs no check.
fn times(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
        _ => a.checked_mul(b),
    }
}

impl Tableau {
    fn new(objective: &Linear, relations: &[&Linear], symbols: &[(Symbol, Interval)]) -> Option<Self> {
        let width = symbols.len() + 1;
        let mut cells = vec![0; width * (1 + relations.len() + symbols.len())];
        let from_high: Vec<bool> = symbols.iter().map(|entry| objective.coefficient(entry.0) < 0).collect();
        let (expressions, spans) = cells.split_at_mut(width * (1 + relations.len()));
        for (row, expression) in expressions.chunks_mut(width).zip([objective].iter().chain(relations)) {
            row[0] = expression.constant();
            for &(symbol, factor) in expression.terms() {
                let column = symbols.iter().position(|entry| entry.0 == symbol)?;
                let range = symbols[column].1;
                let (corner, sense) = if from_high[column] { (range.high, -1) } else { (range.low, 1) };
                row[0] = row[0].checked_add(times(corner, factor.into())?)?;
                row[column + 1] = sense * i128::from(factor);
            }
        }
        for (column, row) in spans.chunks_mut(width).enumerate() {
            row[0] = symbols[column].1.high - symbols[column].1.low;
            row[column + 1] = -1;
        }
        Some(Self { cells, width, scale: 1 })
    }

    fn row(&self, row: usize) -> &[i128] {
        &self.cells[row * self.width..][..self.width]
    }

    /// The slack that mends `row` at the least cost to the objective: 0 if none can, `None` on overflow.
    fn cheapest_repair(&self, row: usize) -> Option<usize> {
        let (costs, gains) = (self.row(0), self.row(row));
        let mut best = 0;
        for column in (1..self.width).filter(|&column| gains[column] > 0) {
            if best == 0 || times(costs[column], gains[best])? < times(costs[best], gains[column])? {
                best = column;
            }
        }
        Some(best)
    }

    /// Makes the value of `row` a slack, in place of the slack in `column`.
    fn pivot(&mut self, row: usize, column: usize) -> Option<()> {
        let source: Vec<_> = self.row(row).iter().copied().enumerate().filter(|cell| cell.1 != 0).collect();
        let gain = self.row(row)[column];
        for (index, cells) in self.cells.chunks_mut(self.width).enumerate() {
            let share = cells[column];
            if index == row {
                cells.iter_mut().for_each(|cell| *cell = -*cell);
                cells[column] = 1;
            } else if share != 0 {
                for cell in cells.iter_mut().filter(|cell| gain != 1 && **cell != 0) {
                    *cell = times(*cell, gain)?;
                }
                for &(at, from) in &source {
                    cells[at] = cells[at].checked_sub(times(share, from)?).filter(|&cell| cell != i128::MIN)?;
                }
                cells[column] = share;
                let scale = if index == 0 { self.scale.checked_mul(gain)? } else { 0 };
                let common = match gain {
                    1 => 1,
                    _ => cells
                        .iter()
                        .rev()
                        .filter(|&&cell| cell != 0)
                        .fold(scale as u128, |all, cell| gcd(cell.unsigned_abs(), all))
                        as i128,
                };
                if common > 1 {
                    cells.iter_mut().filter(|cell| **cell != 0).for_each(|cell| *cell /= common);
                }
                if index == 0 {
                    self.scale = scale / common;
                }
            }
        }
        Some(())
    }
}
