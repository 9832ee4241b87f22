//! Calls that keep and break the built-in contracts, in a simulated program.

mod formats;
mod model;
mod ranges;
mod strings;
