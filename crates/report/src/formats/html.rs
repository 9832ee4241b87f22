//! One page that needs no other file. It is whole without its script, which only filters.

use std::collections::BTreeMap;
use std::io::{self, Write};

use memtether_finding::Frame;

use super::{escape, place, titled_stacks};
use crate::frames;
use crate::merge::{Group, Merged};
use crate::source::Sources;
use crate::text::{self, Style, render_text};
use crate::words::grouped;

/// Lines shown on each side of a frame's own.
const CONTEXT: u32 = 6;
/// How many of a stack's frames come with their source.
const QUOTED_FRAMES: usize = 4;
/// A page with more findings than this opens with all of them folded.
const MOST_OPEN: usize = 3;

pub fn write(merged: &Merged, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let plain = Style { color: false, ..style.clone() };
    let summary = merged.tally.summary(&plain) + &merged.baseline_summary().unwrap_or_default();
    let (title, details) = summary.split_once('\n').unwrap_or_default();
    let (title, details) = (escape(title), escape(details.trim_end()));
    write!(out, "{}<title>{title}</title>\n<style>\n{}</style>\n", HEAD, STYLE)?;
    writeln!(out, "<h1>{title}</h1>\n<p class=\"details\">{details}</p>\n<form id=\"filters\">")?;
    writeln!(
        out,
        r#"<input type="search" id="search" placeholder="Filter by function, file or message" aria-label="Filter">"#
    )?;
    let mut kinds = BTreeMap::new();
    merged.groups.iter().for_each(|group| *kinds.entry(group.finding.kind).or_insert(0) += 1);
    for (kind, number) in kinds {
        let input = format!(r#"<input type="checkbox" name="kind" value="{kind}" checked>"#);
        writeln!(out, r#"<label title="{}">{input} {kind} <b>{number}</b></label>"#, escape(kind.meaning()))?;
    }
    if merged.gone.is_some() {
        writeln!(out, r#"<label><input type="checkbox" id="known"> known from the baseline</label>"#)?;
    }
    writeln!(out, "<output id=\"shown\"></output>\n</form>\n<main>")?;
    let mut sources = Sources::default();
    for group in &merged.groups {
        write_group(group, merged.groups.len() <= MOST_OPEN, &plain, &mut sources, out)?;
    }
    write!(out, "</main>\n<script>\n{}</script>\n</html>\n", include_str!("page.js"))
}

pub const STYLE: &str = include_str!("page.css");
pub const HEAD: &str = r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
"#;

fn write_group(group: &Group, open: bool, style: &Style, sources: &mut Sources, out: &mut dyn Write) -> io::Result<()> {
    let (finding, kind) = (&group.finding, group.finding.kind);
    let (known, open) = (if group.known { " known" } else { "" }, if open { " open" } else { "" });
    writeln!(out, r#"<details class="finding{known}" id="f{}" data-kind="{kind}"{open}>"#, group.fingerprint)?;
    let (message, place) = (with_code(&finding.message), escape(&place(finding, style)));
    let times =
        if finding.occurrences > 1 { format!(" &times; {}", grouped(finding.occurrences)) } else { String::new() };
    writeln!(
        out,
        r#"<summary><span class="kind">{kind}</span> <span>{message}</span> <span class="place">{place}{times}</span></summary>"#
    )?;
    let report = render_text(&group.annotated(), &Style { color: true, ..style.clone() });
    writeln!(out, r#"<pre class="report">{}</pre>"#, with_colors(report.split_once('\n').unwrap_or_default().1))?;
    for (title, stack) in titled_stacks(finding) {
        writeln!(
            out,
            r#"<details class="stack"><summary>{}: stack and source</summary><ol start="0">"#,
            with_code(title)
        )?;
        let mut quoted = 0;
        for frame in stack {
            let own = frames::is_own(frame);
            let listing = (own && quoted < QUOTED_FRAMES).then(|| listing(frame, sources)).flatten();
            quoted += usize::from(listing.is_some());
            let (class, entry) = (if own { "own" } else { "system" }, escape(&text::entry(frame, style)));
            writeln!(out, r#"<li class="{class}"><code>{entry}</code>{}</li>"#, listing.unwrap_or_default())?;
        }
        writeln!(out, "</ol></details>")?;
    }
    writeln!(out, "</details>")
}

/// The lines around a frame's, unless the file is missing or has changed since the finding.
fn listing(frame: &Frame, sources: &mut Sources) -> Option<String> {
    sources.line(&frame.file, frame.line).filter(|line| frame.source.is_empty() || *line == frame.source)?;
    let lines = (frame.line.saturating_sub(CONTEXT)..=frame.line.saturating_add(CONTEXT)).filter_map(|number| {
        let tag = if number == frame.line { "mark" } else { "span" };
        Some(format!(r#"<{tag} data-line="{number}">{}</{tag}>"#, escape(&sources.line(&frame.file, number)?)))
    });
    Some(format!(r#"<pre class="source">{}</pre>"#, lines.collect::<String>()))
}

/// Text with its `names` as code.
fn with_code(text: &str) -> String {
    let parts = text.split('`').map(escape).enumerate();
    parts.map(|(index, part)| if index % 2 == 1 { format!("<code>{part}</code>") } else { part }).collect()
}

/// A terminal's colours as classes. The text renderer lets no escape through but its own.
fn with_colors(text: &str) -> String {
    let mut parts = text.split('\x1b');
    let mut html = escape(parts.next().unwrap_or_default());
    for (code, text) in parts.filter_map(|part| part.strip_prefix('[')?.split_once('m')) {
        html += &if code == "0" { "</b>".into() } else { format!(r#"<b class="c{}">"#, code.replace(';', "-")) };
        html += &escape(text);
    }
    html
}
