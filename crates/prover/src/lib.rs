//! Proves functions memory-safe by abstract interpretation, and infers their preconditions.
//!
//! [`prove`] analyses each function on its own, callees first. A small callee is analysed again inside each caller,
//! and a large one is replaced by its summary. `schedule` does that, `engine` is the interpreter, and `report` turns
//! what was logged into verdicts. What is not modelled raises an alarm, so it can never be part of a proof.

#![forbid(unsafe_code)]

mod analysis;
mod contracts;
mod digest;
mod engine;
mod event;
mod guess;
mod library;
mod overview;
mod report;
mod schedule;

pub use contracts::Contracts;
pub use report::{AccessCounts, FunctionReport, Reason, Verdict};
pub use schedule::{STACK_SIZE, Settings, in_parallel, prove};
