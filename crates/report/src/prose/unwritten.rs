//! Words for the use of a value that was never written.

use memtether_finding::raw::{Use, WHOLE_FRAME};
use memtether_finding::{Block, Finding};

use super::{Words, argument, is_heap};
use crate::words::{block_name, block_sort};

pub(super) fn describe(finding: &Finding, usage: Use) -> Words {
    let block = finding.block.as_ref();
    let value = match block {
        Some(block) if is_scalar(block) => format!("`{}`, which was never written", block.name),
        Some(block) if block.name.is_empty() => format!("a value never written, from {}", block_sort(block)),
        Some(block) => format!("a part of `{}` that was never written", block.name),
        None => "a value that was never written".into(),
    };
    let words = match (usage, &finding.call) {
        (Use::Branch, _) => Words::new(format!("a branch depends on {value}")).label("the value decides this"),
        (Use::Address, _) => Words::new(format!("an address depends on {value}")).label("the value is used here"),
        (Use::Argument, Some(call)) => Words::new(format!("{} depends on {value}", argument(call))),
        (Use::Argument, None) => {
            Words::new(format!("an argument depends on {value}")).label("the value is passed here")
        }
        (Use::Buffer { offset }, call) => {
            let reader = call.as_ref().map_or("a call".into(), |call| format!("`{}`", call.function));
            let place = block.map(|block| match block.allocator == WHOLE_FRAME {
                true => format!(", from {}", block_name(block)),
                false => format!(", from byte {offset} of {}", block_name(block)),
            });
            let words =
                Words::new(format!("{reader} reads memory that was never written{}", place.unwrap_or_default()));
            match call {
                Some(call) if call.argument != 0 => words.label(format!("{} points to it", argument(call))),
                _ => words,
            }
        }
    };
    match block {
        Some(block) if block.allocator == "realloc" => words.help("`realloc` does not clear the bytes that it adds"),
        Some(block) if block.allocator.contains("new") => {
            words.help("initialize every member in the constructor, or value-initialize with `{}`")
        }
        Some(block) if is_heap(block) => {
            words.help("write it on every path before this one, or allocate with `calloc`")
        }
        Some(block) if !block.name.is_empty() => {
            words.help(format!("write `{}` on every path that gets here, or give it an initializer", block.name))
        }
        _ => words,
    }
}

/// Whether a variable is surely written whole or not at all.
fn is_scalar(block: &Block) -> bool {
    let is_aggregate = block.type_name.ends_with(']') || block.type_name.starts_with("struct ");
    let is_pointer = block.type_name.ends_with('*');
    !block.name.is_empty() && (is_pointer || (!is_aggregate && block.size.is_some_and(|size| size <= 8)))
}
