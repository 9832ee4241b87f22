//! Splits preprocessed C into tokens.

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub text: &'a str,
    /// It is in a header that the source includes directly.
    pub in_named_header: bool,
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_alphabetic() || first == '_' || first == '$')
}

pub fn split(text: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let (mut depth, mut source_began) = (0_usize, false);
    for line in text.lines() {
        if let Some(marker) = line.strip_prefix('#') {
            // A line marker is `# LINE "FILE" FLAGS`, where flag 1 enters a file and flag 2 returns to one.
            let (place, flags) = marker.rsplit_once('"').unwrap_or_default();
            source_began |= place.ends_with("1 \"<stdin>");
            depth = match flags.split_whitespace().next() {
                _ if place.ends_with("\"<stdin>") => 0,
                Some("1") => depth + 1,
                Some("2") => depth.saturating_sub(1),
                _ => depth,
            };
            continue;
        }
        let mut rest = line.trim_start();
        while !rest.is_empty() {
            let (text, after) = rest.split_at(first_length(rest));
            tokens.push(Token { text, in_named_header: source_began && depth == 1 });
            rest = after.trim_start();
        }
    }
    tokens
}

fn first_length(text: &str) -> usize {
    let in_word = |character: char| character.is_alphanumeric() || character == '_' || character == '$';
    match text.chars().next() {
        Some(first) if in_word(first) => text.find(|next| !in_word(next)).unwrap_or(text.len()),
        Some(quote @ ('"' | '\'')) => {
            let mut escaped = true;
            let closes = |character| {
                let closes = !escaped && character == quote;
                escaped = !escaped && character == '\\';
                closes
            };
            text.find(closes).map_or(text.len(), |end| end + 1)
        }
        _ if text.starts_with("...") => 3,
        first => first.map_or(0, char::len_utf8),
    }
}
