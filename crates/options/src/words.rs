//! The syntax of `MEMTETHER_OPTIONS`: words between white space, with `'…'` or `"…"` around any part of one.

use alloc::{format, string::String, vec::Vec};

use crate::Error;

/// Splits `text` into words and removes their quotes.
pub fn split(text: &str) -> Result<Vec<String>, Error> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut open_quote = None;
    for character in text.chars().chain([' ']) {
        match open_quote {
            Some(quote) if character == quote => open_quote = None,
            None if matches!(character, '"' | '\'') => open_quote = Some(character),
            None if character.is_whitespace() => words.extend((!word.is_empty()).then(|| core::mem::take(&mut word))),
            _ => word.push(character),
        }
    }
    match open_quote {
        Some(_) => Err(Error::OpenQuote { word: word.trim_end().into() }),
        None => Ok(words),
    }
}

/// Spells `value` so that `split` reads it back whole.
pub(crate) fn quote(value: &str) -> String {
    if value.contains(|character: char| character.is_whitespace() || matches!(character, '"' | '\'')) {
        format!("'{}'", value.replace('\'', r#"'"'"'"#))
    } else {
        value.into()
    }
}
