//! `memtether run`.

mod generate;
mod instructions;
mod programs;
