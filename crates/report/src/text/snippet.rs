//! Source lines with parts underlined and labelled.

use std::ops::Range;

use memtether_finding::Frame;
use unicode_width::UnicodeWidthStr;

use super::style::{Ink, Style};
use crate::words::printable;

const TAB: &str = "    ";

/// An underlined part of the line of `frame`.
pub struct Mark<'a> {
    pub frame: &'a Frame,
    pub span: Range<usize>,
    pub label: String,
    /// The ink of the mark that shows the fault. The others explain it.
    pub fault: Option<Ink>,
}

fn shown(source: &str) -> String {
    printable(&source.replace('\t', TAB))
}

impl Mark<'_> {
    fn column_of(&self, byte: usize) -> usize {
        shown(&self.frame.source[..byte]).width()
    }

    fn column(&self) -> usize {
        self.column_of(self.span.start)
    }

    fn ink(&self) -> Ink {
        self.fault.unwrap_or(Ink::MARGIN)
    }
}

/// Draws marks that are all in one file, in a margin of `width` digits.
pub fn draw(marks: &mut [Mark<'_>], width: usize, style: &Style) -> String {
    let margin = |number: &str| style.paint(Ink::MARGIN, &format!("{number:>width$} |"));
    let blank = margin("");
    let mut text = format!("{blank}\n");
    marks.sort_by_key(|mark| (mark.frame.line, mark.span.start));
    let mut previous: Option<u32> = None;
    for marks in marks.chunk_by(|one, next| one.frame.line == next.frame.line) {
        let frame = marks[0].frame;
        if previous.replace(frame.line).is_some_and(|line| line + 1 < frame.line) {
            text += &format!("{}\n", style.paint(Ink::MARGIN, "..."));
        }
        text += &format!("{} {}\n", margin(&frame.line.to_string()), shown(&frame.source));
        for row in rows(marks, style) {
            text += &format!("{blank} {}\n", row.text);
        }
    }
    text
}

/// The rows under a line: the underlines with the last label, then each earlier label hanging from its own.
fn rows(marks: &[Mark<'_>], style: &Style) -> Vec<Row> {
    let Some((last, earlier)) = marks.split_last() else { return Vec::new() };
    let mut underlines = Row::default();
    for mark in marks {
        let stroke = if mark.fault.is_some() { "^" } else { "-" };
        let start = mark.column().max(underlines.width);
        let length = mark.column_of(mark.span.end).saturating_sub(start);
        underlines.put(start, &stroke.repeat(length), mark.ink(), style);
    }
    if !last.label.is_empty() {
        underlines.put(underlines.width + 1, &last.label, last.ink(), style);
    }
    let hanging: Vec<_> = earlier.iter().filter(|mark| !mark.label.is_empty()).collect();
    let bars = |marks: &[&Mark<'_>]| {
        let mut row = Row::default();
        marks.iter().for_each(|mark| row.put(mark.column(), "|", mark.ink(), style));
        row
    };
    let mut rows = vec![underlines];
    rows.extend((!hanging.is_empty()).then(|| bars(&hanging)));
    for (index, mark) in hanging.iter().enumerate().rev() {
        let mut row = bars(&hanging[..index]);
        row.put(mark.column(), &mark.label, mark.ink(), style);
        rows.push(row);
    }
    rows
}

#[derive(Default)]
struct Row {
    text: String,
    width: usize,
}

impl Row {
    fn put(&mut self, column: usize, text: &str, ink: Ink, style: &Style) {
        let gap = column.saturating_sub(self.width);
        self.text += &" ".repeat(gap);
        self.text += &style.paint(ink, text);
        self.width += gap + text.width();
    }
}
