//! Splits a file into statements, and a statement into tokens.

use super::Error;
use alloc::{format, string::String, vec::Vec};
use core::ops::RangeInclusive;

const PAIRS: [&str; 7] = ["->", "==", "!=", "<=", ">=", "<<", ">>"];
const SINGLES: &str = "(),:;=<>+-*/%&|";
const MAX_WORD: usize = 200;

#[derive(Clone, Copy)]
pub struct Token<'a> {
    /// Empty at the end of a statement.
    pub text: &'a str,
    pub line: usize,
    pub column: usize,
}

impl Token<'_> {
    pub fn is_name(self) -> bool {
        self.text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
    }

    pub fn error<T>(self, message: impl Into<String>) -> Result<T, Error> {
        Err(Error { line: self.line, column: self.column, message: message.into() })
    }

    pub fn expected<T>(self, what: &str) -> Result<T, Error> {
        match self.text {
            "" => self.error(format!("expected {what}, but the line ends")),
            text => self.error(format!("expected {what}, found `{text}`")),
        }
    }
}

/// The tokens of one statement, with a position among them.
#[derive(Default)]
pub struct Tokens<'a> {
    tokens: Vec<Token<'a>>,
    position: usize,
}

impl<'a> Tokens<'a> {
    pub fn ahead(&self, distance: usize) -> Token<'a> {
        let end = || {
            let (line, column) = self.tokens.last().map_or((1, 1), |last| (last.line, last.column + last.text.len()));
            Token { text: "", line, column }
        };
        self.tokens.get(self.position + distance).copied().unwrap_or_else(end)
    }

    pub fn lines(&self) -> RangeInclusive<usize> {
        self.peek().line..=self.ahead(self.tokens.len()).line
    }

    pub fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    pub fn take(&mut self) -> Token<'a> {
        self.position += 1;
        self.tokens.get(self.position - 1).copied().unwrap_or_else(|| self.peek())
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.peek().text == text;
        self.position += usize::from(found);
        found
    }

    pub fn expect(&mut self, text: &str) -> Result<(), Error> {
        if self.eat(text) { Ok(()) } else { self.peek().expected(&format!("`{text}`")) }
    }

    pub fn name(&mut self, what: &str) -> Result<Token<'a>, Error> {
        if self.peek().is_name() { Ok(self.take()) } else { self.peek().expected(what) }
    }

    pub fn number(&mut self) -> Result<i64, Error> {
        let sign = if self.eat("-") { -1 } else { 1 };
        let token = self.take();
        let parsed = match token.text.strip_prefix("0x").or(token.text.strip_prefix("0X")) {
            Some(digits) => i64::from_str_radix(digits, 16),
            None if token.text.len() > 1 && token.text.starts_with('0') => i64::from_str_radix(token.text, 8),
            None => token.text.parse(),
        };
        parsed.map(|value| sign * value).or_else(|_| token.expected("a number that fits in 63 bits"))
    }

    pub fn expect_end(&self, what: &str) -> Result<(), Error> {
        if self.peek().text.is_empty() { Ok(()) } else { self.peek().expected(what) }
    }
}

/// A statement goes on over a line's end inside parentheses, and where `,`, `;` or `->` is on either side of it.
pub fn statements(text: &str) -> Result<Vec<Tokens<'_>>, Error> {
    let mut statements: Vec<Tokens> = Vec::new();
    let mut open = Vec::new();
    for (index, line) in text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')).enumerate() {
        let tokens = split(line, index + 1)?;
        let Some(first) = tokens.first() else { continue };
        let previous = statements.last().and_then(|statement| statement.tokens.last());
        let joins = |token: &Token| matches!(token.text, "," | "->");
        let continues = !open.is_empty() || first.text == ";" || joins(first) || previous.is_some_and(joins);
        for token in &tokens {
            match token.text {
                "(" => open.push(*token),
                ")" => drop(open.pop()),
                _ => {}
            }
        }
        match statements.last_mut() {
            Some(statement) if continues => statement.tokens.extend(tokens),
            _ => statements.push(Tokens { tokens, position: 0 }),
        }
    }
    open.first().map_or(Ok(statements), |token| token.error("this `(` is never closed"))
}

fn split(line: &str, number: usize) -> Result<Vec<Token<'_>>, Error> {
    let mut tokens = Vec::new();
    let (mut rest, mut column) = (line, 1);
    while let Some(first) = rest.chars().next().filter(|&first| first != '#') {
        let token = |length: usize| Token { text: &rest[..length], line: number, column };
        let in_word = |next: char| next.is_ascii_alphanumeric() || next == '_';
        let length = match first {
            _ if first.is_whitespace() => {
                (rest, column) = (&rest[first.len_utf8()..], column + 1);
                continue;
            }
            _ if in_word(first) => rest.find(|next| !in_word(next)).unwrap_or(rest.len()),
            '"' => match rest[1..].find('"') {
                Some(length) => length + 2,
                None => return token(1).error("this `\"` is never closed"),
            },
            _ if rest.starts_with("//") || rest.starts_with("/*") => {
                return token(2).error("a comment starts with `#`");
            }
            _ if rest.starts_with("...") => 3,
            _ if PAIRS.iter().any(|pair| rest.starts_with(pair)) => 2,
            _ if SINGLES.contains(first) => 1,
            _ => return token(0).error(format!("unexpected character {first:?}")),
        };
        if length > MAX_WORD {
            return token(0).error(format!("a word may have at most {MAX_WORD} characters"));
        }
        tokens.push(token(length));
        (rest, column) = (&rest[length..], column + rest[..length].chars().count());
    }
    Ok(tokens)
}
