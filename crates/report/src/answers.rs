//! What a debugger, or the program itself, is told of an address, a stack or a piece of code.

use memtether_finding::Frame;
use memtether_finding::raw::{self, End, Question};

use crate::frames;
use crate::prose::symbolize_block;
use crate::symbols::Symbolizer;
use crate::text::{Style, entry};
use crate::words::{block_in_full, bytes, printable};

pub fn to(question: &Question, symbols: &mut Symbolizer, style: &Style) -> String {
    match question {
        Question::Address(address, block) => describe(*address, block.as_ref(), symbols, style),
        Question::Stack(stack) => {
            let line = |(depth, frame)| format!("    #{depth} {}\n", printable(&entry(frame, style)));
            symbols.stack(stack).iter().enumerate().map(line).collect()
        }
        Question::Code(code, format) => {
            fill_in(format, &symbols.stack(&[*code]).into_iter().next().unwrap_or_default())
        }
    }
}

/// The letters are those of `__sanitizer_symbolize_pc`.
fn fill_in(format: &str, frame: &Frame) -> String {
    let address = frame.address.map(|address| address.to_string()).unwrap_or_default();
    let (mut text, mut letters) = (String::new(), format.chars());
    while let Some(letter) = letters.next() {
        text += &match (letter == '%').then(|| letters.next()).flatten() {
            Some('n') => "0".into(),
            Some('p' | 'o') => address.clone(),
            Some('m') => frame.module.clone(),
            Some('f') => frame.function.clone(),
            Some('F') => format!("in {}", frame.function),
            Some('s') => frame.file.clone(),
            Some('l') => frame.line.to_string(),
            Some('c') => frame.column.to_string(),
            Some('L' | 'S') if frame.line != 0 => format!("{}:{}", frame.file, frame.line),
            Some('L' | 'S' | 'M') => format!("({}+{address})", frame.module),
            other => other.unwrap_or(letter).into(),
        };
    }
    text
}

fn describe(address: u64, block: Option<&raw::Block>, symbols: &mut Symbolizer, style: &Style) -> String {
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
