//! What library functions need and do: the language, the built-in table and the checks of a call.
//!
//! [`lookup`] and [`Table::parse`] give a [`Contract`]. The compiler pass and the prover read its [`Rule`]s, and the
//! run-time engines hand it to [`before`] and [`after`] with their own [`Program`].
#![no_std]
#![deny(unsafe_code)]

extern crate alloc;

mod check;
mod language;

pub use check::{Access, Argument, Class, HandleKind, Pointer, Program, Room, after, before, first_zero};
pub use language::contract::{Contract, MAX_PARAMETERS, Parameter, Shape, Type};
pub use language::expr::{Expr, Node, Operator};
pub use language::outline::{Outline, Reach};
pub use language::parse::{Declaration, Error, File};
pub use language::rule::{Effect, Fill, Returns, Rule, Until};
pub use language::table::{Table, TableView};

/// The environment variable that names files of the user's own contracts, separated by colons.
pub const VARIABLE: &str = "MEMTETHER_CONTRACTS";

/// The contracts that ship with memtether. They are compiled with the crate, so using them takes no set-up.
pub const BUILT_IN: TableView<'static> = TableView::from_bytes(include_bytes!(concat!(env!("OUT_DIR"), "/table.bin")));

/// The text of the files that [`BUILT_IN`] was compiled from.
pub static SOURCES: &[&str] = &include!(concat!(env!("OUT_DIR"), "/sources.rs"));

/// The built-in contract of the function with this symbol name.
pub fn lookup(name: impl AsRef<[u8]>) -> Option<Contract<'static>> {
    BUILT_IN.lookup(name)
}
