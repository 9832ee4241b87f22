//! Words for a read, write or call that reaches the wrong memory.

use memtether_finding::raw::{self, Access, End, RawFinding};
use memtether_finding::{Address, Block, Finding, Kind};

use super::{Words, accessed, argument};
use crate::expression;
use crate::words::{
    access_noun, access_verb, block_again, block_in_full, block_name, block_sort, bytes, count, grouped,
};

pub(super) fn by_address(finding: &Finding, raw: &RawFinding) -> Words {
    let offset_in = |block: &raw::Block| {
        let address = finding.address.filter(|_| block.start != 0)?;
        Some(i128::from(address.0.wrapping_sub(block.start).cast_signed()))
    };
    let element_size = |block: &raw::Block| block.variable.as_ref().map_or(0, |variable| variable.element_size);
    match (finding.kind, finding.block.as_ref().zip(raw.block.as_ref())) {
        (Kind::NullDereference, _) => null(finding),
        (Kind::UseAfterFree, Some((block, raw_block))) => after_free(finding, block, offset_in(raw_block)),
        (Kind::UseAfterScope, Some((block, raw_block))) => after_scope(finding, block, raw_block.end.as_ref()),
        (Kind::OutOfBounds, Some((block, raw_block))) => {
            let Some(offset) = offset_in(raw_block) else {
                return Words::new(format!("{} outside {}", subject(finding), block_name(block)));
            };
            let words = out_of_bounds(finding, block, offset, element_size(raw_block));
            let Some((landing, raw_landing)) = finding.landing.as_ref().zip(raw.landing.as_ref()) else { return words };
            let spot = match (offset_in(raw_landing), i128::from(element_size(raw_landing))) {
                (Some(offset @ 0..), size @ 1..) if !landing.name.is_empty() => {
                    format!("`{}[{}]`", landing.name, offset / size)
                }
                _ => format!("in {}", block_name(landing)),
            };
            let own = block_again(block);
            let pronoun = if block.name.is_empty() { "that block" } else { &own };
            let origin = if block.name.is_empty() { "one block" } else { &own };
            words.note(format!(
                "the address is valid memory ({spot}), but a pointer into {origin} may only reach {pronoun}"
            ))
        }
        (kind, block) => unowned(finding, kind, block.map(|(block, _)| block)),
    }
}

pub(super) fn by_index(finding: &Finding, offset: i64, array: &raw::Array) -> Words {
    let Some(block) = &finding.block else { return Words::new(subject(finding)) };
    let words = out_of_bounds(finding, block, offset.into(), array.variable.element_size);
    match array.segment {
        Some(_) => words,
        None => words.note("an array member's bounds hold even where the struct has more memory beside it"),
    }
}

pub(super) fn subscript(container: &str, index: i64, length: u64) -> Words {
    let Some(last) = length.checked_sub(1) else {
        return Words::new(format!("index {index} of an empty `{container}`"))
            .label("it has no elements")
            .help("a subscript never adds an element, and `reserve` only makes room; use `resize` or `push_back`");
    };
    Words::new(format!("index {index} is outside a `{container}` of {}", count(length, "element")))
        .label(format!("asks for element {index}; it has {}", range("element", 0, last.into())))
}

/// `write of 4 bytes`, or `` `memcpy` writes 4 bytes ``.
fn subject(finding: &Finding) -> String {
    let size = finding.size.filter(|_| finding.access != Some(Access::Execute)).map(bytes);
    match (&finding.call, size) {
        (Some(call), _) if call.function.starts_with("VALGRIND_") => format!("`{}` finds a byte", call.function),
        (Some(call), Some(size)) => format!("`{}` {} {size}", call.function, access_verb(finding.access)),
        (Some(call), None) => format!("`{}` {} memory", call.function, access_verb(finding.access)),
        (None, Some(size)) => format!("{} of {size}", access_noun(finding.access)),
        (None, None) => access_noun(finding.access).into(),
    }
}

/// `element 3`, `bytes 0 to 39`.
fn range(unit: &str, first: i128, last: i128) -> String {
    if first == last { format!("{unit} {first}") } else { format!("{unit}s {first} to {last}") }
}

fn out_of_bounds(finding: &Finding, block: &Block, offset: i128, element_size: u64) -> Words {
    let (size, length) = (i128::from(finding.size.unwrap_or(1).max(1)), i128::from(block.size.unwrap_or(0)));
    let (name, excess) = (block_name(block), offset + size - length);
    let distance = |bytes_away: i128| bytes_away.unsigned_abs() as u64;
    let position = match offset - length {
        _ if offset < 0 => format!("{} before the start of {name}", bytes(distance(offset))),
        0 => format!("just past the end of {name}"),
        past @ 1.. => format!("{} past the end of {name}", bytes(distance(past))),
        _ if excess > 0 => format!("{} of them past the end of {name}", grouped(distance(excess))),
        _ => format!("outside the part of {name} that may be used"),
    };
    let words = Words::new(format!("{}, {position}", subject(finding)));

    // A heap block has no type, but `p[i]` shows that the program takes it for an array of what it accesses.
    let is_subscript = accessed(finding).and_then(expression::subscripted).is_some();
    let element = match i128::from(element_size) {
        0 if is_subscript && offset % size == 0 && length % size == 0 => size,
        declared => declared,
    };
    let (unit, step) = if element > 0 && length % element == 0 { ("element", element) } else { ("byte", 1) };
    let (first, last) = (offset.div_euclid(step), (offset + size - 1).div_euclid(step));
    let extent = if length == 0 { "is empty".into() } else { format!("has {}", range(unit, 0, length / step - 1)) };
    let words = words.label(format!(
        "{} {}; {} {extent}",
        access_verb(finding.access),
        range(unit, first, last),
        block_again(block)
    ));

    let function = finding.call.as_ref().map_or("", |call| call.function.trim_start_matches('_'));
    let on_string = ["str", "stp", "wcs", "puts", "fputs"].iter().any(|prefix| function.starts_with(prefix))
        || function.contains("printf");
    match finding.access {
        _ if size > i128::from(i64::MAX) => {
            words.help(format!("as a signed number the size is {}; check how it is computed", size as i64))
        }
        _ if offset < 0 || excess <= 0 => words,
        Some(Access::Write) if on_string && excess == 1 => words.help("leave room for the string's terminating NUL"),
        Some(Access::Read) if on_string && offset < length => words.help("check that the string ends with a NUL"),
        Some(Access::Write) if offset == 0 && !function.is_empty() => {
            words.help(format!("the call needs room for {}", bytes(distance(size))))
        }
        _ if unit == "element" && offset == length && length > 0 && first == last => {
            words.help("the index is one too high: look for `<=` where `<` was meant, or a size that lacks `+ 1`")
        }
        _ if length == 8 && super::is_heap(block) => {
            words.help("8 bytes is the size of a pointer: check that the allocation says `sizeof *p`, not `sizeof p`")
        }
        _ => words,
    }
}

pub(super) fn poisoned(finding: &Finding) -> Words {
    let host = finding.block.as_ref().map_or("memory".into(), |block| format!("a part of {}", block_name(block)));
    Words::new(format!("{} in {host} that the program has poisoned", subject(finding)))
        .label(format!("{} poisoned memory", access_verb(finding.access)))
}

fn after_free(finding: &Finding, block: &Block, offset: Option<i128>) -> Words {
    let position = match offset {
        Some(0) => "at the start of".into(),
        Some(offset) => format!("at offset {offset} of"),
        None => "in".into(),
    };
    let (fate, help) = match block.releaser.as_str() {
        "realloc" | "reallocarray" | "mremap" => {
            ("moved", "once a block has moved, every old pointer into it is dead; derive them again from the result")
        }
        "munmap" | "shmdt" => ("unmapped", "unmap it after its last use"),
        _ if block.freed.first().is_some_and(|frame| frame.function.starts_with("std::")) && is_container(block) => {
            ("freed", "a container that grows or is destroyed invalidates pointers, references and iterators into it")
        }
        _ => ("freed", "free the block after its last use, or clear the pointers that outlive it"),
    };
    let by = if fate == "moved" { format!(" by `{}`", block.releaser) } else { String::new() };
    Words::new(format!("{} {position} {} that was {fate}{by}", subject(finding), block_name(block)))
        .label(format!("{} {fate} memory", access_verb(finding.access)).replace("moved memory", "the old block"))
        .help(help)
}

fn is_container(block: &Block) -> bool {
    block.freed.iter().any(|frame| frame.function.contains("allocator") && frame.function.ends_with("::deallocate"))
}

fn after_scope(finding: &Finding, block: &Block, end: Option<&End>) -> Words {
    let owner = if block.parent.is_empty() { "its function".into() } else { format!("`{}`", block.parent) };
    let (ending, help) = match end {
        Some(End::FunctionReturned) => {
            (format!("{owner} returned"), "return the value itself, or keep it in the caller's memory or on the heap")
        }
        _ if block.name.is_empty() => {
            ("its lifetime ended".into(), "give the temporary a name, so that it lives longer")
        }
        _ => ("its scope ended".into(), "declare it in a scope that lasts as long as the pointer"),
    };
    Words::new(format!("{} in {} after {ending}", subject(finding), block_name(block)))
        .label(format!(
            "{} no longer exists",
            if block.name.is_empty() { "the object".into() } else { block_name(block) }
        ))
        .help(help)
}

fn null(finding: &Finding) -> Words {
    let offset = match finding.address {
        Some(Address(offset @ 1..)) => format!(", at offset {}", offset.cast_signed()),
        _ => String::new(),
    };
    let words = Words::new(format!("{} through a null pointer{offset}", subject(finding)));
    match (&finding.call, accessed(finding).and_then(expression::pointer)) {
        (Some(call), _) => words.label(format!("{} is null", argument(call))),
        (None, Some(pointer)) if finding.access != Some(Access::Execute) => words.label(format!("`{pointer}` is null")),
        _ => words.label("the pointer is null"),
    }
}

/// An access with no block to measure it against, or one that its block does not allow.
fn unowned(finding: &Finding, kind: Kind, block: Option<&Block>) -> Words {
    let subject = subject(finding);
    let is_call = finding.access == Some(Access::Execute);
    let at = finding.address.map(|address| format!(" {} {address}", if is_call { "to" } else { "at" }));
    let at = at.unwrap_or_default();
    Words::new(match (kind, block) {
        (_, Some(block)) if is_call => format!("{subject}{at}, which is no function but {}", block_in_full(block)),
        (_, Some(block)) => format!("{subject}{at}, which {} does not allow", block_sort(block)),
        (Kind::UseAfterFree, None) => format!("{subject}{at}, in memory that was freed"),
        (Kind::UseAfterScope, None) => format!("{subject}{at}, in a stack frame that has ended"),
        (Kind::OutOfBounds, None) => format!("{subject}{at}, outside any block"),
        _ if at.is_empty() => format!("{subject} through an invalid pointer"),
        _ if is_call => format!("{subject}{at}, which is no function"),
        _ if finding.access == Some(Access::Write) => format!("{subject}{at}, where there is no writable memory"),
        _ => format!("{subject}{at}, which belongs to no block"),
    })
}
