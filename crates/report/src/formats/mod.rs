//! The formats of `memtether report`.

pub mod html;
mod junit;
mod sarif;

use std::io::{self, Write};

use memtether_finding::{Finding, Frame};

use crate::frames::leading_frame;
use crate::merge::Merged;
use crate::text::{Style, render_text};

#[derive(Clone, Copy)]
pub struct Format {
    pub write: fn(&Merged, &Style, &mut dyn Write) -> io::Result<()>,
    /// Whether missing source lines are fetched first. That would change the fingerprints of findings read again.
    pub quotes_source: bool,
}

/// The first is the default.
pub const FORMATS: [(&str, Format); 5] = [
    ("text", Format { write: text, quotes_source: true }),
    ("html", Format { write: html::write, quotes_source: true }),
    ("sarif", Format { write: sarif::write, quotes_source: true }),
    ("junit", Format { write: junit::write, quotes_source: true }),
    ("json", Format { write: json, quotes_source: false }),
];

fn text(merged: &Merged, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    for group in merged.groups.iter().filter(|group| !group.known) {
        writeln!(out, "{}", render_text(&group.annotated(), style))?;
    }
    write!(out, "{}", merged.tally.summary(style))?;
    merged.baseline_summary().map_or(Ok(()), |summary| writeln!(out, "memtether: {summary}"))
}

fn json(merged: &Merged, _: &Style, out: &mut dyn Write) -> io::Result<()> {
    merged.groups.iter().try_for_each(|group| {
        serde_json::to_writer(&mut *out, &group.finding)?;
        writeln!(out)
    })
}

/// The stacks that a finding has, each with a title. The one that a report leads with is first.
fn titled_stacks(finding: &Finding) -> impl Iterator<Item = (&str, &[Frame])> {
    let own = if finding.leak.is_some() || !finding.lost.is_empty() { "Allocated" } else { "Happened" };
    let history = finding.block.iter().filter(move |_| own == "Happened").flat_map(|block| {
        [("Freed", &block.freed[..]), ("Allocated", &block.allocated), ("Declared", block.declared.as_slice())]
    });
    let landing = finding.landing.iter().flat_map(|block| {
        [
            ("Lands in a block allocated", &block.allocated[..]),
            ("Lands in a variable declared", block.declared.as_slice()),
        ]
    });
    let related = finding.related.iter().map(|related| (related.message.as_str(), &related.stack[..]));
    let stacks = [("Lost", &finding.lost[..]), (own, &finding.stack)].into_iter().chain(history).chain(landing);
    stacks.chain(related).filter(|(_, stack)| !stack.is_empty())
}

/// `fill (jump.c:4)`.
fn place(finding: &Finding, style: &Style) -> String {
    leading_frame(finding).map_or("an unknown place".into(), |frame| crate::text::entry(frame, style))
}

/// Text made safe for XML and HTML, in an element or in a quoted attribute.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' => escaped += "&quot;",
            '\n' | '\t' => escaped.push(character),
            // XML 1.0 has no way to write these.
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => escaped.push('\u{fffd}'),
            _ => escaped.push(character),
        }
    }
    escaped
}
