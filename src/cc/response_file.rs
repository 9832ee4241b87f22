//! `@file` arguments, split as clang splits them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// The arguments in the file that `argument` names, if it names one. A pipe is left unread, for clang.
pub fn read(argument: &OsStr) -> Option<Vec<OsString>> {
    let path = Path::new(OsStr::from_bytes(argument.as_bytes().strip_prefix(b"@")?));
    let text = path.is_file().then(|| std::fs::read(path))?.ok()?;
    Some(split(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text)))
}

fn split(text: &[u8]) -> Vec<OsString> {
    let mut words = Vec::new();
    let mut word = Vec::new();
    let mut open_quote = None;
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte, open_quote) {
            (b'\\', _) => word.push(bytes.next().unwrap_or(byte)),
            (b'"' | b'\'', None) => open_quote = Some(byte),
            (_, Some(quote)) if byte == quote => open_quote = None,
            (_, None) if byte.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(byte),
        }
    }
    words.into_iter().chain([word]).filter(|word| !word.is_empty()).map(OsString::from_vec).collect()
}

#[test]
fn quotes_and_backslashes_hold_words_together() {
    assert_eq!(split(b" -c\r\n\"a b.c\" c\\ d.c -D'X=\"1\"'"), ["-c", "a b.c", "c d.c", "-DX=\"1\""]);
}

#[test]
fn any_bytes_split_into_words_that_read_back() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let text: Vec<u8> = (0..random.usize(..12)).map(|_| b"a \n'\"\\\xff"[random.usize(..7)]).collect();
        let words = split(&text);
        let escaped = words.iter().flat_map(|word| word.as_bytes().iter().flat_map(|&byte| [b'\\', byte]).chain(*b" "));
        assert_eq!(split(&escaped.collect::<Vec<_>>()), words);
    }
}
