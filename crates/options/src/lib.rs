//! The one table of run-time options. A row in `table.rs` yields the field of [`Options`], the `MEMTETHER_OPTIONS`
//! word, the `--flag`, the help text and the line of `docs/options.md`.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

#[macro_use]
mod macros;
mod geometry;
mod help;
mod suggest;
mod table;
mod value;
mod words;

use alloc::{format, string::String, vec::Vec};
use core::fmt;

pub use geometry::Geometry;
pub use help::{help, reference};
pub use suggest::nearest;
pub use table::*;
pub use words::split;

/// The environment variable that holds the options.
pub const VARIABLE: &str = "MEMTETHER_OPTIONS";

/// One option.
pub struct Row {
    field: &'static str,
    help: &'static str,
    /// What stands for the value in the help, such as `PATH` or `yes|no`.
    pub placeholder: &'static str,
    bare: Option<&'static str>,
    set: fn(&mut Options, &str) -> Result<(), &'static str>,
    get: fn(&Options) -> Vec<String>,
}

impl Row {
    /// Looks an option up, whatever its letter case, and with `_` for `-` as the sanitizers' users type it.
    pub fn find(name: &str) -> Option<&'static Row> {
        let field = name.replace('-', "_");
        ROWS.iter().find(|row| row.field.eq_ignore_ascii_case(&field))
    }

    pub fn name(&self) -> String {
        self.field.replace('_', "-")
    }

    pub fn help(&self) -> &'static str {
        self.help.trim_start()
    }
}

impl Options {
    /// Reads the text of `MEMTETHER_OPTIONS`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut options = Self::default();
        options.apply_words(text)?;
        Ok(options)
    }

    /// Applies more text in the syntax of `MEMTETHER_OPTIONS`.
    pub fn apply_words(&mut self, text: &str) -> Result<(), Error> {
        split(text)?.iter().try_for_each(|word| self.apply_flag(word))
    }

    /// Applies one `--name=value` or `--name`, as the shell passed it. The dashes are optional.
    pub fn apply_flag(&mut self, flag: &str) -> Result<(), Error> {
        let word = flag.strip_prefix("--").unwrap_or(flag);
        let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        let row = Row::find(name)
            .ok_or_else(|| Error::Unknown { name: name.into(), nearest: nearest(name, ROWS.iter().map(Row::name)) })?;
        let value = value.or(row.bare).ok_or(Error::NoValue { name: row.name(), placeholder: row.placeholder })?;
        // `json=out:halt-on-error=1`, in the sanitizers' style, would otherwise be taken for a file's name.
        let is_option = |part: &str| part.split_once('=').is_some_and(|(name, _)| Row::find(name).is_some());
        if value.split([':', ',', ';']).skip(1).any(is_option) {
            return Err(Error::Joined { word: word.into() });
        }
        (row.set)(self, value).map_err(|expected| Error::BadValue { name: row.name(), value: value.into(), expected })
    }

    /// Whether a finding ends the program.
    pub fn halts(&self) -> bool {
        self.halt_on_error || self.abort_on_error
    }

    /// The text that [`Options::parse`] turns back into these options. Defaults are left out.
    pub fn to_words(&self) -> String {
        let defaults = Self::default();
        let changed = ROWS.iter().filter(|row| (row.get)(self) != (row.get)(&defaults));
        let words = changed.flat_map(|row| {
            (row.get)(self).into_iter().map(move |value| format!("{}={}", row.name(), words::quote(&value)))
        });
        words.collect::<Vec<_>>().join(" ")
    }
}

/// Why options could not be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    Unknown { name: String, nearest: Option<String> },
    NoValue { name: String, placeholder: &'static str },
    BadValue { name: String, value: String, expected: &'static str },
    Joined { word: String },
    OpenQuote { word: String },
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown { name, nearest: Some(near) } => {
                write!(out, "unknown option `{name}`; did you mean `{near}`?")
            }
            Self::Unknown { name, nearest: None } => {
                write!(out, "unknown option `{name}`; `memtether help options` lists them")
            }
            Self::NoValue { name, placeholder } => write!(out, "`{name}` needs a value: `{name}={placeholder}`"),
            Self::BadValue { name, value, expected } => write!(out, "`{name}={value}`: expected {expected}"),
            Self::Joined { word } => write!(out, "`{word}` holds several options; separate them with spaces"),
            Self::OpenQuote { word } => write!(out, "the quote in `{word}` is never closed"),
        }
    }
}

impl core::error::Error for Error {}
