//! Words for a leak, which lead with how its last pointer went.

use memtether_finding::raw::{Dropped, LeakClass};
use memtether_finding::{Finding, Frame};

use super::Words;
use crate::words::{bytes, count};
use crate::{expression, frames};

pub(super) fn describe(finding: &Finding) -> Words {
    let Some(leak) = &finding.leak else { return Words::default() };
    let place = finding.lost.get(frames::anchor(&finding.lost));
    let mut words = match (leak.class, leak.how.zip(place)) {
        (LeakClass::Possible, _) => Words::new("possibly lost: only pointers into the middle remain".into()),
        (LeakClass::Indirect, _) => Words::new("lost with another: only leaked blocks point here".into()),
        (LeakClass::Reachable, _) => Words::new("not freed, but still reachable".into()),
        (_, Some((how, place))) => loss(how, place),
        (LeakClass::Cycle, None) => Words::new("lost in a cycle that nothing else points to".into()),
        (LeakClass::Definite, None) => Words::new("lost: no pointer remains".into()),
    };
    if finding.lost.is_empty() {
        words = words.label("allocated here");
    }
    words.message = format!("{} in {}, {}", bytes(leak.bytes), count(leak.blocks, "block"), words.message);
    if leak.indirect_blocks > 0 {
        let (size, blocks) = (bytes(leak.indirect_bytes), count(leak.indirect_blocks, "more block"));
        let holder = if leak.blocks == 1 { "it" } else { "them" };
        words = words.note(format!("also lost with {holder}: {size} in {blocks}"));
    }
    if leak.class == LeakClass::Cycle {
        words = words.help("the blocks point to each other: break the cycle, or make one of its links weak");
    }
    words
}

fn loss(how: Dropped, place: &Frame) -> Words {
    let function = if place.function.is_empty() { "the function".into() } else { format!("`{}`", place.function) };
    let (cause, label, help) = match (how, expression::assigned(place)) {
        (Dropped::Overwritten, Some(holder)) => (
            format!("`{holder}` was overwritten"),
            "this held the last pointer to the block",
            format!("free the old `{holder}` before assigning to it"),
        ),
        (Dropped::Overwritten, None) => (
            "the last pointer was overwritten".into(),
            "this overwrites the last pointer to the block",
            "free the block before its pointer is overwritten".into(),
        ),
        (Dropped::OutOfScope, _) => (
            format!("the last pointer went out of scope in {function}"),
            "the last pointer to the block ends here",
            "free the block on this path too, or hand it to an owner".into(),
        ),
        (Dropped::HolderFreed, _) => (
            "the block that held the last pointer was freed".into(),
            "this frees the last pointer to the block",
            "free what a block points to before the block itself".into(),
        ),
        (Dropped::HolderCleared, _) => (
            "the memory that held the last pointer was overwritten".into(),
            "this wipes out the last pointer to the block",
            "free what the memory points to before clearing it or copying over it".into(),
        ),
        (Dropped::ResultIgnored, _) => (
            "a call's result was dropped".into(),
            "this returns the only pointer to the block",
            "keep the result, and free it".into(),
        ),
    };
    Words::new(format!("lost when {cause}")).label(label).help(help)
}
