//! The reporter, driven by requests about a small program that is built without the checker.

mod fixture;
mod serving;
mod symbols;
