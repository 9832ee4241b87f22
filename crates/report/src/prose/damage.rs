//! Words for a write that was found after the fact, by a broken fence or a changed freed block.

use memtether_finding::raw::Noticed;
use memtether_finding::{Blame, Finding};

use super::Words;
use crate::words::{block_name, bytes};

pub(super) fn describe(finding: &Finding, noticed: Noticed) -> Words {
    let Some(block) = &finding.block else { return Words::new("memory outside any block was written".into()) };
    let (name, start) = (block_name(block), block.address.map_or(0, |start| start.0));
    let place = match finding.address.map(|address| (address.0, start + block.size.unwrap_or(0))) {
        None => format!("to {name} after it was freed"),
        Some((address, _)) if address < start => format!("{} before the start of {name}", bytes(start - address)),
        Some((address, end)) if address == end => format!("just past the end of {name}"),
        Some((address, end)) => format!("{} past the end of {name}", bytes(address.saturating_sub(end))),
    };
    let function = finding.call.as_ref().map_or("", |call| &call.function);
    let when = match noticed {
        Noticed::AfterCall => return Words::new(format!("`{function}` wrote {place}")).label("during this call"),
        Noticed::BeforeCall => format!("as it was passed to `{function}`"),
        Noticed::Release => "as a block was released".into(),
        Noticed::Reuse => "as its memory was about to be used again".into(),
        Noticed::Exit => "as the program ended".into(),
    };
    let words = Words::new(format!("something wrote {place}")).note(format!("the damage was found {when}"));
    let words = if noticed == Noticed::Exit { words } else { words.label("the write came before this") };
    match finding.blame {
        Some(Blame::Library) => words.help("to find the write, rebuild the library too, or use `memtether run`"),
        _ => words.help("to find the write, use `memtether cc`, or `memtether run` without `--light`"),
    }
}
