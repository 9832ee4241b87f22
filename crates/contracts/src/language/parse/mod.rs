//! Reads a file of contracts. docs/contracts.md describes the language.

mod expression;
mod row;
mod tokens;
mod words;

use super::contract::Contract;
use alloc::{collections::BTreeMap, format, string::String, vec::Vec};
use core::{fmt, ops::RangeInclusive};
use tokens::Tokens;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// Both count from 1.
    pub line: usize,
    pub column: usize,
    pub message: String,
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}: {}", self.line, self.column, self.message)
    }
}

impl core::error::Error for Error {}

/// What a file says of the C headers that it describes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Declaration {
    Header(String),
    Type { name: String, size: i64 },
    Constant { name: String, value: i64 },
}

#[derive(Clone, Debug, Default)]
pub struct File {
    pub declarations: Vec<Declaration>,
    contracts: Vec<Vec<u8>>,
    lines: BTreeMap<String, RangeInclusive<usize>>,
}

/// The value of each declared name: a constant's own, or a type's size.
type Names = BTreeMap<String, i64>;

impl File {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut file = Self::default();
        let mut names = Names::new();
        let mut library = "";
        for mut tokens in tokens::statements(text)? {
            if tokens.peek().text == "library" && tokens.ahead(1).text.starts_with('"') {
                tokens.take();
                library = tokens.take().text.trim_matches('"');
                tokens.expect_end("the end of the line")?;
                continue;
            }
            if matches!(tokens.peek().text, "header" | "type" | "const") && !matches!(tokens.ahead(1).text, "(" | ",") {
                file.declare(&mut tokens, &mut names)?;
                continue;
            }
            let lines = tokens.lines();
            let (functions, draft) = row::parse(tokens, &names)?;
            for function in functions {
                if let Some(earlier) = file.lines.insert(function.text.into(), lines.clone()) {
                    let line = earlier.start();
                    return function.error(format!("`{}` already has a contract, on line {line}", function.text));
                }
                file.contracts.push(draft.to_bytes(function.text, library));
            }
        }
        Ok(file)
    }

    /// In the file's order.
    pub fn contracts(&self) -> impl Iterator<Item = Contract<'_>> {
        self.contracts.iter().filter_map(|bytes| Contract::from_bytes(bytes))
    }

    /// The lines of a function's row, counted from 1.
    pub fn lines_of(&self, function: &str) -> Option<RangeInclusive<usize>> {
        self.lines.get(function).cloned()
    }

    fn declare(&mut self, tokens: &mut Tokens, names: &mut Names) -> Result<(), Error> {
        let keyword = tokens.take().text;
        loop {
            let start = tokens.peek();
            self.declarations.push(if keyword == "header" {
                if !start.text.starts_with('"') {
                    return start.expected("a header's name in double quotes");
                }
                Declaration::Header(tokens.take().text.trim_matches('"').into())
            } else {
                let name = declared_name(tokens)?;
                tokens.expect("=")?;
                let value = tokens.number()?;
                if names.insert(name.clone(), value).is_some() {
                    return start.error(format!("`{name}` is already declared"));
                }
                match keyword {
                    "type" => Declaration::Type { name, size: value },
                    _ => Declaration::Constant { name, value },
                }
            });
            if !tokens.eat(",") {
                return tokens.expect_end("`,` or the end of the line");
            }
        }
    }
}

/// A name, with its `struct` or `union` if it has one.
fn declared_name(tokens: &mut Tokens) -> Result<String, Error> {
    match tokens.name("a name")?.text {
        keyword @ ("struct" | "union") => Ok(format!("{keyword} {}", tokens.name("the type's tag")?.text)),
        name => Ok(name.into()),
    }
}
