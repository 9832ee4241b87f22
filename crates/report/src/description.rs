//! What a debugger is told of an address.

use memtether_finding::raw::{self, End};

use crate::frames;
use crate::prose::symbolize_block;
use crate::symbols::Symbolizer;
use crate::text::{Style, entry};
use crate::words::{block_in_full, bytes, printable};

pub fn describe(address: u64, block: Option<&raw::Block>, symbols: &mut Symbolizer, style: &Style) -> String {
    let Some(raw) = block else { return format!("{address:#x} is in no block that memtether knows\n") };
    let mut block = symbolize_block(raw, symbols);
    let position = match address.checked_sub(raw.start) {
        _ if raw.start == 0 => "in".into(),
        None => format!("{} before", bytes(raw.start - address)),
        Some(offset) if offset < raw.size => format!("at offset {offset} of"),
        Some(offset) => format!("{} past the end of", bytes(offset - raw.size)),
    };
    let state = match raw.end {
        None => "",
        Some(End::Released { .. }) => ", which has been freed",
        Some(End::ScopeEnded | End::FunctionReturned) => ", which no longer exists",
    };
    let mut lines = vec![format!("{address:#x} is {position} {}{state}", block_in_full(&block))];
    [&mut block.allocated, &mut block.freed].into_iter().for_each(frames::trim_start_up);
    for (title, stack) in
        [("declared", block.declared.as_slice()), ("allocated", &block.allocated), ("freed", &block.freed)]
    {
        let lead = |depth| if depth == 0 { format!("{title} in") } else { "  called from".into() };
        lines.extend(
            stack.iter().enumerate().map(|(depth, frame)| format!("  {} {}", lead(depth), entry(frame, style))),
        );
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}
