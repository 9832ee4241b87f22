//! Splits a line of IR into tokens.

/// The unread rest of a line.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a>(&'a str);

fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-+$._%@!#".contains(&byte)
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text)
    }

    pub fn peek(&self) -> &'a str {
        { *self }.next()
    }

    /// A word with its sigil, a quoted string with its prefix, or one mark. Empty at the end.
    pub fn next(&mut self) -> &'a str {
        let text = self.0.trim_ascii_start();
        let bytes = text.as_bytes();
        let mut end = bytes.iter().position(|&byte| !in_word(byte)).unwrap_or(bytes.len());
        if bytes.get(end) == Some(&b'"') {
            end = text[end + 1..].find('"').map_or(bytes.len(), |length| end + length + 2);
        } else if end == 0 {
            end = text.chars().next().map_or(0, char::len_utf8);
        }
        self.0 = &text[end..];
        &text[..end]
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let mut after = *self;
        let found = after.next() == token;
        if found {
            *self = after;
        }
        found
    }

    pub fn expect(&mut self, token: &str) -> Option<()> {
        self.eat(token).then_some(())
    }

    pub fn number<T: std::str::FromStr>(&mut self) -> Option<T> {
        self.next().parse().ok()
    }

    /// Skips one token, or a whole bracketed group.
    pub fn skip(&mut self) {
        let mut depth = 0;
        loop {
            match self.next() {
                "(" | "[" | "{" | "<" => depth += 1,
                ")" | "]" | "}" | ">" => depth -= 1,
                "" => return,
                _ => {}
            }
            if depth <= 0 {
                return;
            }
        }
    }

    /// The items of a list, up to and including its closing mark.
    pub fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            self.eat(",");
        }
        Some(items)
    }

    pub fn tokens(mut self) -> impl Iterator<Item = &'a str> {
        std::iter::from_fn(move || Some(self.next()).filter(|token| !token.is_empty()))
    }
}

/// The bytes of a token that may be quoted, with `\XX` and `\\` decoded.
pub(crate) fn unquote(token: &str) -> Vec<u8> {
    let inner = token.split('"').nth(1).unwrap_or(token).as_bytes();
    let (mut bytes, mut at) = (Vec::with_capacity(inner.len()), 0);
    while let Some(&byte) = inner.get(at) {
        let digits = inner.get(at + 1..at + 3).filter(|_| byte == b'\\').and_then(|digits| str::from_utf8(digits).ok());
        let code = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
        bytes.push(code.unwrap_or(byte));
        at += if code.is_some() { 3 } else { 1 + usize::from(byte == b'\\') };
    }
    bytes
}

pub(crate) fn unquote_text(token: &str) -> String {
    String::from_utf8_lossy(&unquote(token)).into_owned()
}
