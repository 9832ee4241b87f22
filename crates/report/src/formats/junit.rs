//! JUnit XML: a failed test for each new finding, and a skipped one for each that is known or only suspected.

use std::io::{self, Write};

use super::{escape, place};
use crate::frames::leading_frame;
use crate::merge::Merged;
use crate::text::{Style, render_text};

pub fn write(merged: &Merged, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let style = Style { color: false, ..style.clone() };
    let failures = merged.groups.iter().filter(|group| group.fails()).count();
    let (tests, skipped) = (merged.groups.len().max(1), merged.groups.len() - failures);
    let counts = format!(r#"name="memtether" tests="{tests}" failures="{failures}" errors="0""#);
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, "<testsuites {counts}>\n  <testsuite {counts} skipped=\"{skipped}\">")?;
    if merged.groups.is_empty() {
        // CI services take a report with no tests for a broken one.
        writeln!(out, r#"    <testcase classname="memtether" name="no findings"/>"#)?;
    }
    for group in &merged.groups {
        let (finding, kind) = (&group.finding, group.finding.kind);
        let name = escape(&format!("{} [{}]", place(finding, &style), group.fingerprint));
        write!(out, r#"    <testcase classname="memtether.{kind}" name="{name}""#)?;
        if let Some(frame) = leading_frame(finding).filter(|frame| frame.line != 0) {
            write!(out, r#" file="{}" line="{}""#, escape(style.path(&frame.file)), frame.line)?;
        }
        let (message, text) = (escape(&finding.message), escape(&render_text(&group.annotated(), &style)));
        if group.fails() {
            writeln!(out, ">\n      <failure type=\"{kind}\" message=\"{message}\">{text}</failure>")?;
        } else {
            let reason = if group.known { "in the baseline" } else { "not certain" };
            writeln!(out, ">\n      <skipped message=\"{reason}: {message}\"/>")?;
        }
        writeln!(out, "    </testcase>")?;
    }
    writeln!(out, "  </testsuite>\n</testsuites>")
}
