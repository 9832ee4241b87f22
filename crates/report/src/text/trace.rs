//! A stack as the lines above a snippet.

use memtether_finding::Frame;

use super::style::{Ink, Style};
use crate::frames::{base_name, is_own};
use crate::words::{count, printable};

/// A location stays on one line with its callers if it is no longer than this.
const LINE_WIDTH: usize = 100;
/// A longer name loses its template arguments.
const NAME_WIDTH: usize = 48;
/// The longest cycle of calls that is folded as recursion.
const LONGEST_CYCLE: usize = 8;

/// A stack, split at the frame that the report points at.
pub struct Trace<'a> {
    /// The library code that the frame was calling, innermost first.
    pub inside: &'a [Frame],
    pub frame: &'a Frame,
    pub column: u32,
    pub callers: &'a [Frame],
}

impl Trace<'_> {
    pub fn draw(&self, width: usize, style: &Style) -> String {
        let frame = self.frame;
        let function = short_name(&frame.function);
        let place = match (frame.line, self.column) {
            (0, _) => place(frame, style),
            (line, 0) => format!("{}:{line}", style.path(&frame.file)),
            (line, column) => format!("{}:{line}:{column}", style.path(&frame.file)),
        };
        let mut head = if function.is_empty() { place } else { format!("{place} in {function}") };
        let inside = inside(self.inside, style);
        let mut callers = callers(self.callers, style);
        let one_line = format!("{head}, called from {}", callers.join(", "));
        if inside.is_empty() && !callers.is_empty() && one_line.len() <= LINE_WIDTH {
            head = one_line;
            callers.clear();
        }
        let mut text = format!("{:width$}{} {}\n", "", style.paint(Ink::MARGIN, "-->"), printable(&head));
        for (title, entries) in [("inside", inside), ("called from", callers)] {
            for (index, entry) in entries.iter().enumerate() {
                let lead = if index == 0 { title } else { "" };
                text += &format!("{:width$}    {lead:<length$} {}\n", "", printable(entry), length = title.len());
            }
        }
        text
    }
}

/// From what the program called to where that ended up.
fn inside(frames: &[Frame], style: &Style) -> Vec<String> {
    match frames {
        [innermost, between @ .., outermost] if between.len() > 1 && !frames.iter().any(is_own) => {
            let skipped = format!("... {}", count(between.len() as u64, "frame"));
            vec![entry(outermost, style), skipped, entry(innermost, style)]
        }
        _ => frames.iter().rev().map(|frame| entry(frame, style)).collect(),
    }
}

fn callers(frames: &[Frame], style: &Style) -> Vec<String> {
    let runs = frames.chunk_by(|one, next| !is_own(one) && !is_own(next));
    let entries = runs.flat_map(|run| match run {
        [hidden @ .., outermost] if hidden.len() > 1 => {
            vec![format!("{} through {}", entry(outermost, style), count(hidden.len() as u64, "library frame"))]
        }
        _ => run.iter().map(|frame| entry(frame, style)).collect(),
    });
    fold_recursion(&entries.collect::<Vec<_>>())
}

fn fold_recursion(mut entries: &[String]) -> Vec<String> {
    let mut folded = Vec::new();
    while !entries.is_empty() {
        let turns = |period: usize| entries.chunks(period).take_while(|turn| *turn == &entries[..period]).count();
        let mut cycles = (1..=LONGEST_CYCLE.min(entries.len())).map(|period| (period, turns(period)));
        let (period, turns) = cycles.find(|&(_, turns)| turns > 2).unwrap_or((1, 1));
        folded.extend_from_slice(&entries[..period]);
        match (period, turns) {
            (_, 1) => {}
            (1, _) => folded.push(format!("... {} more times", turns - 1)),
            _ => folded.push(format!("... those {period} calls {} more times", turns - 1)),
        }
        entries = &entries[period * turns..];
    }
    folded
}

/// `reload (config.c:58)`.
pub fn entry(frame: &Frame, style: &Style) -> String {
    match short_name(&frame.function) {
        name if name.is_empty() => place(frame, style),
        name => format!("{name} ({})", place(frame, style)),
    }
}

fn place(frame: &Frame, style: &Style) -> String {
    let file = if is_own(frame) { style.path(&frame.file) } else { base_name(&frame.file) };
    match (frame.line, frame.address, base_name(&frame.module)) {
        (1.., ..) => format!("{file}:{}", frame.line),
        _ if !file.is_empty() => format!("{file}, line unknown"),
        (_, Some(address), "") => address.to_string(),
        (_, Some(address), module) => format!("{module}+{address}"),
        (_, None, "") => "an unknown place".into(),
        (_, None, module) => module.into(),
    }
}

/// A function's name, with `<...>` for its template arguments if it is long.
pub fn short_name(function: &str) -> String {
    if function.len() <= NAME_WIDTH {
        return function.into();
    }
    let mut short = String::new();
    let mut depth = 0usize;
    for character in function.chars() {
        let in_operator = short.trim_end_matches(['<', '>', '-', '=']).ends_with("operator");
        match character {
            '<' if depth > 0 || !in_operator => {
                short += if depth == 0 { "<...>" } else { "" };
                depth += 1;
            }
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => short.push(character),
            _ => {}
        }
    }
    short
}
