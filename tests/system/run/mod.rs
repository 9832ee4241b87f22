//! `memtether run`.

mod generate;
mod instructions;
