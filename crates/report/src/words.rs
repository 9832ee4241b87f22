//! Phrases that several kinds of report share.

use memtether_finding::raw::Access;
use memtether_finding::{Block, Segment};

/// `1 byte`, `40 bytes`, `1,048,576 bytes`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub fn bytes(number: u64) -> String {
    count(number, "byte")
}

/// A number with commas between its thousands.
pub fn grouped(number: u64) -> String {
    let mut text = number.to_string();
    for place in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(place, ',');
    }
    text
}

/// `a 40-byte`, `an 8-byte`, or just `a`.
fn sized(size: Option<u64>) -> String {
    let Some(size) = size.map(grouped) else { return "a".into() };
    let spoken_first = size.split(',').next().unwrap_or_default();
    let vowel = size.starts_with('8') || matches!(spoken_first, "11" | "18");
    format!("{} {size}-byte", if vowel { "an" } else { "a" })
}

pub fn access_noun(access: Option<Access>) -> &'static str {
    match access {
        Some(Access::Read) => "read",
        Some(Access::Write) => "write",
        Some(Access::Execute) => "call",
        None => "access",
    }
}

pub fn access_verb(access: Option<Access>) -> &'static str {
    match access {
        Some(Access::Read) => "reads",
        Some(Access::Write) => "writes",
        Some(Access::Execute) => "calls",
        None => "accesses",
    }
}

/// What sort of thing a block is: ``a 40-byte local of `main` ``.
pub fn block_sort(block: &Block) -> String {
    if block.allocator == memtether_finding::raw::WHOLE_FRAME {
        return match block.allocated.iter().find(|frame| !frame.inlined) {
            Some(frame) if !frame.function.is_empty() => format!("a local of `{}`", frame.function),
            Some(_) => "a local".into(),
            None => "a local of a function that has returned".into(),
        };
    }
    let noun = match block.segment {
        Some(Segment::Heap) => "heap block",
        Some(Segment::Stack) if block.name.is_empty() && block.allocator == "alloca" => "`alloca` block",
        Some(Segment::Stack) if block.name.is_empty() => "stack object",
        Some(Segment::Stack) => "local",
        Some(Segment::Global) if block.name.is_empty() && block.type_name.starts_with("char[") => "string literal",
        Some(Segment::Global) if !block.parent.is_empty() => "static variable",
        Some(Segment::Global) => "global",
        Some(Segment::ThreadLocal) => "thread-local",
        Some(Segment::Pool) => "pool block",
        Some(Segment::Mapping) => "mapping",
        Some(Segment::SharedMemory) => "shared memory segment",
        None => "member",
    };
    let parent = if block.parent.is_empty() { String::new() } else { format!(" of `{}`", block.parent) };
    format!("{} {noun}{parent}", sized(block.size))
}

/// A block's name if it has one, or else its sort.
pub fn block_name(block: &Block) -> String {
    if block.name.is_empty() { block_sort(block) } else { format!("`{}`", block.name) }
}

/// Both: `` `table`, a 40-byte local of `main` ``.
pub fn block_in_full(block: &Block) -> String {
    if block.name.is_empty() { block_sort(block) } else { format!("`{}`, {}", block.name, block_sort(block)) }
}

/// How to mention a block that has been introduced.
pub fn block_again(block: &Block) -> String {
    if block.name.is_empty() { "the block".into() } else { block_name(block) }
}

/// Keeps text from a program or a file from moving a terminal's cursor.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_they_are_spoken() {
        assert_eq!(
            [0, 1, 999, 1000, 1234567].map(bytes).join("; "),
            "0 bytes; 1 byte; 999 bytes; 1,000 bytes; 1,234,567 bytes"
        );
        let sizes = [8, 11, 110, 18_000, 80].map(|size| sized(Some(size)));
        assert_eq!(sizes, ["an 8-byte", "an 11-byte", "a 110-byte", "an 18,000-byte", "an 80-byte"]);
    }
}
