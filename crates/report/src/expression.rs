//! Finds the expression that a debug location means, within one line of C or C++.
//!
//! Debug information holds a point, not a range: the operator of an assignment or of arithmetic, the name of a member,
//! the start of a subscript or a call (for GCC, its bracket). The tokens around that point give the rest.

use std::ops::Range;

use memtether_finding::Frame;

use crate::source::LONGEST_LINE;

/// Which part of the code at a location is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The memory that is read or written: of an assignment, its left side.
    Object,
    /// An operation or call with its operands.
    Operation,
}

/// Binary operators, from the loosest binding to the tightest.
const LEVELS: &[&[&str]] = &[
    &["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="],
    &["?", ":"],
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];
const PREFIXES: &[&str] = &["*", "&", "-", "+", "!", "~", "++", "--"];
const SELECTORS: &[&str] = &[".", "->", "::"];
const CONDITIONS: &[&str] = &["if", "while", "switch", "for"];
const STATEMENTS: &[&str] = &["return", "delete", "new", "throw", "goto", "else", "do", "case"];

/// The bytes of `frame.source` that its column means.
pub fn span(frame: &Frame, role: Role) -> Option<Range<usize>> {
    // A stored finding may quote any line, and the search takes quadratic time.
    (frame.source.len() <= LONGEST_LINE).then_some(())?;
    let line = Line::new(&frame.source);
    let point = (frame.column as usize).checked_sub(1)?;
    let (first, last) = line.around(line.tokens.iter().position(|token| token.contains(&point))?, role);
    Some(line.tokens[first].start..line.tokens[last].end)
}

/// The text of [`span`].
pub fn text(frame: &Frame, role: Role) -> Option<&str> {
    span(frame, role).map(|span| &frame.source[span])
}

/// The object that the line assigns to at its column, if it does so.
pub fn assigned(frame: &Frame) -> Option<&str> {
    let rest = frame.source.get((frame.column as usize).checked_sub(1)?..)?;
    text(frame, Role::Object).filter(|text| rest.starts_with('=') && !text.contains('='))
}

/// The code of a line, without its indentation and comments.
pub fn statement(source: &str) -> Option<Range<usize>> {
    let tokens = Line::new(source).tokens;
    Some(tokens.first()?.start..tokens.last()?.end)
}

/// Where a line declares `name`.
pub fn declaration(source: &str, name: &str) -> Option<Range<usize>> {
    let name = name.rsplit([':', '.']).next()?;
    let line = Line::new(source);
    let is_declared = |&at: &usize| line.text(at) == name && !matches!(line.before(at), "struct" | "union" | "enum");
    (0..line.tokens.len()).find(is_declared).map(|at| line.tokens[at].clone())
}

/// The pointer that an access goes through, where its spelling leaves no doubt: `p` of `p->a.b`, `*p` and `p[i]`.
pub fn pointer(access: &str) -> Option<&str> {
    if let Some(operand) = access.strip_prefix('*') {
        return is_name(operand).then_some(operand);
    }
    let through_arrow = access.rsplit_once("->").filter(|(_, members)| members.split('.').all(is_name));
    through_arrow.map(|(pointer, _)| pointer).or_else(|| subscripted(access))
}

/// `p` of `p[i]`.
pub fn subscripted(access: &str) -> Option<&str> {
    let line = Line::new(access);
    (is_name(line.text(0)) && line.text(1) == "[" && line.closing(1) == line.last()).then(|| line.text(0))
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_word_character)
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$')
}

fn level(operator: &str) -> Option<usize> {
    LEVELS.iter().position(|operators| operators.contains(&operator))
}

/// Where a line's tokens are. Comments are not tokens.
pub fn tokens(source: &str) -> impl Iterator<Item = Range<usize>> {
    let mut rest = source;
    std::iter::from_fn(move || {
        while let Some(comment) = rest.trim_start().strip_prefix("/*") {
            rest = comment.split_once("*/").map_or("", |(_, after)| after);
        }
        rest = rest.trim_start();
        let first = rest.chars().next().filter(|_| !rest.starts_with("//"))?;
        let (start, length) = (source.len() - rest.len(), token_length(rest, first));
        rest = &rest[length..];
        Some(start..start + length)
    })
}

/// The length of the token that `rest` starts with.
fn token_length(rest: &str, first: char) -> usize {
    if first.is_ascii_digit() {
        rest.find(|next| !is_word_character(next) && !matches!(next, '.' | '\'')).unwrap_or(rest.len())
    } else if is_word_character(first) {
        rest.find(|next| !is_word_character(next)).unwrap_or(rest.len())
    } else if matches!(first, '"' | '\'') {
        let mut escaped = false;
        let closes = |next: char| {
            let closes = next == first && !escaped;
            escaped = next == '\\' && !escaped;
            closes
        };
        rest[1..].find(closes).map_or(rest.len(), |end| end + 2)
    } else {
        match rest.as_bytes() {
            [b'<', b'<', b'=', ..] | [b'>', b'>', b'=', ..] => 3,
            [b'-', b'>', ..] => 2,
            [one, b'=', ..] if b"+-*/%&|^<>=!".contains(one) => 2,
            [one, other, ..] if one == other && b"+-&|<>:".contains(one) => 2,
            _ => first.len_utf8(),
        }
    }
}

/// A line's tokens. The methods take and return indexes of tokens, and ranges of them include both ends.
struct Line<'a> {
    source: &'a str,
    tokens: Vec<Range<usize>>,
}

impl<'a> Line<'a> {
    fn new(source: &'a str) -> Self {
        Self { source, tokens: tokens(source).collect() }
    }

    fn last(&self) -> usize {
        self.tokens.len().saturating_sub(1)
    }

    /// Empty outside the line.
    fn text(&self, at: usize) -> &'a str {
        self.tokens.get(at).map_or("", |token| &self.source[token.clone()])
    }

    fn before(&self, at: usize) -> &'a str {
        self.text(at.wrapping_sub(1))
    }

    /// A name or a literal.
    fn is_atom(&self, at: usize) -> bool {
        let text = self.text(at);
        text.starts_with(|first| is_word_character(first) || matches!(first, '"' | '\''))
            && !CONDITIONS.contains(&text)
            && !STATEMENTS.contains(&text)
    }

    fn follows_operand(&self, at: usize) -> bool {
        match self.before(at) {
            "]" => true,
            ")" => !CONDITIONS.contains(&self.before(self.opening(at - 1))) && !self.is_cast(at - 1),
            "++" | "--" => self.follows_operand(at - 1),
            _ => self.is_atom(at.wrapping_sub(1)),
        }
    }

    /// Whether the parenthesis that closes at `close` surely holds a type.
    fn is_cast(&self, close: usize) -> bool {
        let last = self.before(close);
        let is_type =
            matches!(last, "*" | "void" | "char" | "short" | "int" | "long" | "unsigned" | "float" | "double")
                || last.ends_with("_t");
        let open = self.opening(close);
        is_type && (open == 0 || !self.is_atom(open - 1))
    }

    /// The first of `indexes` at which the brackets balance.
    fn balance(&self, mut indexes: impl Iterator<Item = usize>) -> Option<usize> {
        let mut depth = 0;
        indexes.find(|&at| {
            depth += i32::from(matches!(self.text(at), "(" | "[" | "{"));
            depth -= i32::from(matches!(self.text(at), ")" | "]" | "}"));
            depth == 0
        })
    }

    fn closing(&self, open: usize) -> usize {
        self.balance(open..self.tokens.len()).unwrap_or(self.last())
    }

    fn opening(&self, close: usize) -> usize {
        self.balance((0..=close).rev()).unwrap_or(0)
    }

    /// The start of the chain of members, subscripts and calls that `at` is in.
    fn chain_start(&self, mut at: usize) -> usize {
        loop {
            if matches!(self.text(at), ")" | "]") {
                at = self.opening(at);
            }
            let continues = match self.text(at) {
                "(" | "[" | "." | "->" | "::" | "++" | "--" => self.follows_operand(at),
                _ => SELECTORS.contains(&self.before(at)),
            };
            if !continues {
                return at;
            }
            at -= 1;
        }
    }

    /// The ends of the links of the chain that starts at `start`.
    fn links(&self, start: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(self.closing(start)), |&end| match self.text(end + 1) {
            "(" | "[" => Some(self.closing(end + 1)),
            "++" | "--" => Some(end + 1),
            "." | "->" | "::" if self.is_atom(end + 2) => Some(end + 2),
            _ => None,
        })
    }

    /// The start of the operand that ends at `end`, with its prefixes and casts.
    fn operand_start(&self, end: usize) -> usize {
        let mut start = self.chain_start(end);
        loop {
            start = match self.before(start) {
                ")" if !CONDITIONS.contains(&self.before(self.opening(start - 1))) => self.opening(start - 1),
                prefix if PREFIXES.contains(&prefix) && !self.follows_operand(start - 1) => start - 1,
                _ => return start,
            };
        }
    }

    /// The end of the operand that starts at `start`.
    fn operand_end(&self, mut start: usize) -> usize {
        loop {
            let close = self.closing(start);
            let is_cast = self.text(start) == "(" && (self.is_cast(close) || self.is_atom(close + 1));
            if close >= self.last() || !(is_cast || PREFIXES.contains(&self.text(start))) {
                return self.links(start).last().unwrap_or(close).min(self.last());
            }
            start = close + 1;
        }
    }

    /// Widens `end` over the operators that bind at least as tightly as `loosest`.
    fn extend_right(&self, mut end: usize, loosest: usize) -> usize {
        while end + 2 <= self.last() && level(self.text(end + 1)).is_some_and(|level| level >= loosest) {
            end = self.operand_end(end + 2);
        }
        end
    }

    fn binary(&self, operator: usize, binding: usize) -> (usize, usize) {
        let mut start = self.operand_start(operator - 1);
        while start >= 2 && level(self.before(start)).is_some_and(|level| level >= binding) {
            start = self.operand_start(start - 2);
        }
        (start, self.extend_right(self.operand_end(operator + 1), binding + 1))
    }

    /// The name at `at`, with the call or the subscripts that a location there stands for.
    fn named(&self, at: usize) -> (usize, usize) {
        let start = self.chain_start(at);
        let mut name = at;
        while self.text(name + 1) == "::" && self.is_atom(name + 2) {
            name += 2;
        }
        if self.text(name + 1) == "<" && self.tokens[name].end == self.tokens[name + 1].start {
            let arguments = (name..self.last()).take_while(|&at| !matches!(self.text(at), ";" | "(" | "&&" | "||"));
            name = arguments.last().filter(|&end| self.text(end).ends_with('>')).unwrap_or(name);
        }
        let is_member = matches!(self.before(at), "." | "->");
        let subscript = self.links(name).filter(|&end| !is_member && self.text(end) == "]").last();
        (start, if self.text(name + 1) == "(" { self.closing(name + 1) } else { subscript.unwrap_or(name) })
    }

    fn around(&self, at: usize, role: Role) -> (usize, usize) {
        let (token, infix) = (self.text(at), self.follows_operand(at));
        match token {
            "[" | "(" if infix => (self.chain_start(at), self.closing(at)),
            "]" | ")" => (self.chain_start(at), at),
            "." | "->" => (self.chain_start(at), (at + 1).min(self.last())),
            "++" | "--" if infix => (self.chain_start(at), at - usize::from(role == Role::Object)),
            "(" if !self.is_cast(self.closing(at)) && self.text(self.closing(at) + 1) == "[" => self.named_group(at),
            _ if infix && level(token) == Some(0) && role == Role::Object => (self.operand_start(at - 1), at - 1),
            _ if infix && let Some(binding) = level(token) => self.binary(at, binding),
            _ if token == "(" || PREFIXES.contains(&token) => (at, self.operand_end(at)),
            _ if CONDITIONS.contains(&token) && self.text(at + 1) == "(" => (at, self.closing(at + 1)),
            _ if STATEMENTS.contains(&token) => (at, self.statement_end(at)),
            _ if self.is_atom(at) => self.named(at),
            _ => (at, at),
        }
    }

    /// `(p + 1)[i]`.
    fn named_group(&self, open: usize) -> (usize, usize) {
        (open, self.links(open).filter(|&end| self.text(end) == "]").last().unwrap_or(self.last()))
    }

    fn statement_end(&self, mut end: usize) -> usize {
        while end < self.last() && !matches!(self.text(end + 1), ";" | "," | ")" | "]" | "}") {
            end = self.closing(end + 1);
        }
        end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `@` marks the column.
    fn frame(marked: &str) -> Frame {
        Frame { source: marked.replacen('@', "", 1), column: marked.find('@').unwrap() as u32 + 1, ..Frame::default() }
    }

    #[test]
    fn objects() {
        for (marked, expected) in [
            ("    row[slot] @= 1;", "row[slot]"),
            ("if (x) *p++ @= f(a, b);", "*p++"),
            ("*(int *)(p + 4) @+= 1;", "*(int *)(p + 4)"),
            ("((char *)p)[n] @= 0;", "((char *)p)[n]"),
            ("return @((char *)p)[n];", "((char *)p)[n]"),
            ("char *name @= 0;", "name"),
            ("sum += @a->items[i][j] * 2;", "a->items[i][j]"),
            ("return list->@next->value;", "list->next"),
            ("x = get(\")\")->@size + 1;", "get(\")\")->size"),
            ("x = 2 * @*p + 1;", "*p"),
            ("x = table@[i + 1];", "table[i + 1]"),
            ("x = node@->value;", "node->value"),
            ("counts[c]@++; // é", "counts[c]"),
            ("return @*(volatile int *)p;", "*(volatile int *)p"),
        ] {
            assert_eq!(text(&frame(marked), Role::Object), Some(expected), "{marked}");
        }
    }

    #[test]
    fn operations() {
        for (marked, expected) in [
            ("c->name = @calloc(64, 1);", "calloc(64, 1)"),
            ("v.@push_back(x);", "v.push_back(x)"),
            ("auto p = @std::make_unique<int[]>(4);", "std::make_unique<int[]>(4)"),
            ("int *p = @new int[n], q;", "new int[n]"),
            ("@delete[] p;", "delete[] p"),
            ("y = a + b * c @+ d * e - f;", "a + b * c + d * e"),
            ("f(1 @<< shift, 2);", "1 << shift"),
            ("total @+= a[i];", "total += a[i]"),
            ("@if (x > 0) {", "if (x > 0)"),
            ("@memcpy(a, b,", "memcpy(a, b,"),
            ("n = @(int)ratio;", "(int)ratio"),
            ("@}", "}"),
        ] {
            assert_eq!(text(&frame(marked), Role::Operation), Some(expected), "{marked}");
        }
    }

    #[test]
    fn pointers_are_named_only_when_certain() {
        let found = ["a->b->c.d", "*p", "p[i]", "a->b[i]", "*p->q", "p[i][j]"].map(pointer);
        assert_eq!(found, [Some("a->b"), Some("p"), Some("p"), None, None, None]);
    }

    #[test]
    fn a_vast_line_is_not_searched() {
        assert_eq!(span(&frame(&format!("p{}@++", "++".repeat(200_000))), Role::Object), None);
    }

    #[test]
    fn any_column_of_any_text_gives_a_span_inside_it() {
        let pieces: Vec<_> = "a 1 ( ) [ ] { } * ++ -> . :: = < > + if new ; \" ' \\ é /* */ int".split(' ').collect();
        let mut random = crate::seeded();
        for _ in 0..3000 {
            let source: String = (0..7).map(|_| pieces[random(pieces.len())]).collect();
            for column in 0..=source.len() as u32 + 1 {
                let frame = Frame { source: source.clone(), column, ..Frame::default() };
                for role in [Role::Object, Role::Operation] {
                    assert_ne!(text(&frame, role), Some(""), "{source}:{column}");
                }
            }
        }
    }
}
