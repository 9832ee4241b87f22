//! `memtether run`.

mod cache;
mod generate;
mod instructions;
mod own_tool;
mod programs;
mod threads;
