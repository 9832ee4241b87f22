//! Words for a bad `free` or `delete`.

use memtether_finding::{Block, Finding, Kind};

use super::{Words, is_heap};
use crate::words::{block_in_full, block_sort, bytes};

pub(super) fn describe(finding: &Finding, function: &str, address: u64, sized: Option<u64>) -> Words {
    match (finding.kind, &finding.block) {
        (Kind::DoubleFree, block) => {
            let sort = block.as_ref().map_or("a block".into(), block_sort);
            let words = Words::new(format!("`{function}` of {sort} that was already freed")).label("freed again here");
            if block.as_ref().is_some_and(|block| block.releaser.starts_with("realloc")) {
                words.help("`realloc` frees the old block when it moves it; free only its result")
            } else {
                words.help("give the block one owner, or set the pointer to null after the first release")
            }
        }
        (Kind::MismatchedFree, Some(block)) => mismatched(block, function, sized),
        (Kind::MismatchedFree, None) => Words::new(format!("`{function}` of a block from another allocator")),
        (_, Some(block)) if is_heap(block) => interior(block, function, address),
        (_, Some(block)) => Words::new(format!("`{function}` of {}, which is not on the heap", block_in_full(block)))
            .label("only what an allocator returned may be released"),
        (_, None) => Words::new(format!("`{function}` of {address:#x}, which no allocator returned")),
    }
}

fn interior(block: &Block, function: &str, address: u64) -> Words {
    let offset = block.address.map_or(0, |start| address.wrapping_sub(start.0).cast_signed());
    let side = if offset < 0 { "before" } else { "past" };
    let position = format!("{} {side} the start of {}", bytes(offset.unsigned_abs()), block_sort(block));
    let words = Words::new(format!("`{function}` of a pointer {position}")).label("this is not the block's start");
    if block.allocator.ends_with("new[]") && !function.ends_with("[]") {
        words.help("release what `new[]` made with `delete[]`")
    } else {
        words.help("keep the pointer that the allocator returned, and move a copy of it")
    }
}

fn mismatched(block: &Block, function: &str, sized: Option<u64>) -> Words {
    let (sort, allocator) = (block_sort(block), block.allocator.as_str());
    let proper = match allocator.trim_start_matches("operator ") {
        "new" => Some("delete"),
        "new[]" => Some("delete[]"),
        "malloc" | "calloc" | "realloc" | "strdup" | "strndup" | "aligned_alloc" | "posix_memalign" => Some("free"),
        "mmap" => Some("munmap"),
        _ => None,
    };
    let is_proper = proper == Some(function.trim_start_matches("operator "));
    match (sized.filter(|&size| is_proper && Some(size) != block.size), proper) {
        (Some(size), _) => Words::new(format!("`{function}` of {sort} as an object of {}", bytes(size)))
            .label("the pointer's type is not the object's")
            .help("a class that is deleted through a pointer to its base needs a virtual destructor there"),
        (None, Some(proper)) if !is_proper => {
            Words::new(format!("`{function}` of {sort} that came from `{allocator}`"))
                .label(format!("released with `{function}`"))
                .help(format!("release what `{allocator}` made with `{proper}`"))
        }
        (None, _) => Words::new(format!("`{function}` does not match the `{allocator}` that made {sort}")),
    }
}
