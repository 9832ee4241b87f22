//! Checks each access through a pointer into an array that is in sight: in the function that names the array, through
//! its local variables, in library calls, and in the functions that it calls directly.
//!
//! The pointer's extent is computed beside it. A local variable gets three more to hold that, and a callee gets a
//! copy with three more parameters.

mod copies;
mod plan;
mod writer;

use crate::unit::Unit;
use copies::Copies;
use memtether_llvm::{Type, Value};
use plan::Plan;
use writer::Writer;

/// What is known at compile time of a pointer that has an extent.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Tracked {
    /// What it points to, less any array.
    pointee: Type,
    /// The array is a whole variable that the last stage checks too.
    is_provisional: bool,
}

/// The positions of the parameters for which a function is given an extent.
type Passed = Vec<(usize, Tracked)>;

pub fn check(unit: &Unit, functions: &[Value]) {
    let mut copies = Copies::new(unit);
    // Every copy is made from an unchecked body, so all plans come first.
    let mut plans: Vec<_> = functions.iter().map(|&function| Plan::new(&mut copies, function, Vec::new(), 0)).collect();
    while let Some((copy, parameters, depth)) = copies.pending.pop() {
        plans.push(Plan::new(&mut copies, copy, parameters, depth));
    }
    plans.into_iter().filter(|plan| !plan.uses.is_empty()).for_each(|plan| Writer::new(unit, &plan).write());
}
