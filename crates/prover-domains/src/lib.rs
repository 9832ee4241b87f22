//! The prover's numeric domain.
//!
//! A program value is a [`Linear`] expression over immutable integer [`Symbol`]s, so equalities and strides cost
//! nothing. [`Facts`] holds what is known of the symbols: bounds, linear inequalities and disequalities. [`Machine`]
//! does fixed-width arithmetic on such values, and [`Merger`] joins and widens two sets of them.
//!
//! Nothing here knows of LLVM, C or memory.

#![forbid(unsafe_code)]

mod facts;
mod interval;
mod lattice;
mod linear;
mod machine;
mod merge;
mod products;
mod projection;
mod simplex;
mod solved;

pub use facts::Facts;
pub use interval::{Interval, Sign};
pub use linear::{Linear, Origin, Substitution, Symbol, SymbolSet, gcd};
pub use machine::{Comparison, MAX_BITS, Machine, Operation, Split};
pub use merge::{Merger, Side};
pub use solved::{Effort, Solved, Strategy};
