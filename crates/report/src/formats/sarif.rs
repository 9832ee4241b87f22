//! SARIF 2.1.0, for code scanning services and editors.

use std::io::{self, Write};

use memtether_finding::{Frame, Kind};
use serde_json::{Value, json};

use super::titled_stacks;
use crate::expression;
use crate::frames;
use crate::merge::{Group, Merged, fingerprint};
use crate::text::{self, Style};

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ROOT: &str = "SRCROOT";

pub fn write(merged: &Merged, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let rules = Kind::TABLE.iter().map(|(_, name, meaning)| json!({"id": name, "shortDescription": {"text": meaning}}));
    let root = format!("file://{}/", encode(style.directory.to_string_lossy().trim_end_matches('/')));
    let tool = json!({"driver": {"name": "memtether", "version": env!("CARGO_PKG_VERSION"), "rules": Value::from_iter(rules)}});
    // Written in pieces, so that only one result is in memory at a time.
    write!(out, r#"{{"$schema":"{SCHEMA}","version":"2.1.0","runs":[{{"tool":{tool},"#)?;
    write!(
        out,
        r#""originalUriBaseIds":{},"columnKind":"unicodeCodePoints","results":["#,
        json!({ROOT: {"uri": root}})
    )?;
    for (index, group) in merged.groups.iter().enumerate() {
        let separator = if index == 0 { "" } else { "," };
        write!(out, "{separator}\n{}", result(group, merged.gone.is_some(), style))?;
    }
    writeln!(out, "\n]}}]}}")
}

fn result(group: &Group, has_baseline: bool, style: &Style) -> Value {
    let finding = &group.finding;
    let remarks = [&finding.message].into_iter().chain(&finding.notes).chain([&finding.help]);
    let message = remarks.filter(|remark| !remark.is_empty()).map(String::as_str).collect::<Vec<_>>().join("\n");
    let mut places = titled_stacks(finding).enumerate().map(|(id, (title, stack))| {
        let mut place = location(&stack[frames::anchor(stack)], style);
        place["id"] = id.into();
        place["message"] = json!({"text": if id == 0 && !finding.label.is_empty() { &finding.label } else { title }});
        place
    });
    let mut leading = places.next();
    if let Some((place, frame)) = leading.as_mut().zip(frames::leading_frame(finding))
        && let Some(span) = expression::span(frame, text::leading_role(finding)).filter(|_| has_region(frame))
    {
        let region = &mut place["physicalLocation"]["region"];
        for (name, byte) in [("startColumn", span.start), ("endColumn", span.end)] {
            region[name] = (frame.source[..byte].chars().count() + 1).into();
        }
    }
    let mut stacks: Vec<Value> = Vec::new();
    for (title, stack) in titled_stacks(finding) {
        let frames = stack.iter().map(|frame| json!({"location": location(frame, style)}));
        let stack = json!({"message": {"text": title}, "frames": Value::from_iter(frames)});
        // The schema forbids equal stacks, and a path can take the same step twice.
        stacks.extend((!stacks.contains(&stack)).then_some(stack));
    }
    let mut result = json!({
        "ruleId": finding.kind.name(),
        "ruleIndex": finding.kind as usize,
        "level": if finding.certain == Some(false) { "warning" } else { "error" },
        "message": {"text": if message.is_empty() { finding.kind.meaning() } else { &message }},
        "locations": Value::from_iter(leading),
        "relatedLocations": Value::from_iter(places),
        "stacks": stacks,
        "partialFingerprints": {fingerprint::VERSION: group.fingerprint.to_string()},
        "occurrenceCount": finding.occurrences,
    });
    if has_baseline {
        result["baselineState"] = if group.known { "unchanged" } else { "new" }.into();
    }
    result
}

fn has_region(frame: &Frame) -> bool {
    !frame.file.is_empty() && frame.line != 0
}

fn location(frame: &Frame, style: &Style) -> Value {
    let mut location = json!({});
    let path = style.path(if frame.file.is_empty() { &frame.module } else { &frame.file });
    if path.starts_with('/') {
        location["physicalLocation"]["artifactLocation"] = json!({"uri": format!("file://{}", encode(path))});
    } else if !path.is_empty() {
        location["physicalLocation"]["artifactLocation"] = json!({"uri": encode(path), "uriBaseId": ROOT});
    }
    if has_region(frame) {
        location["physicalLocation"]["region"] = json!({"startLine": frame.line});
    }
    if !frame.function.is_empty() {
        location["logicalLocations"] = json!([{"fullyQualifiedName": frame.function, "kind": "function"}]);
    }
    location
}

/// A path as part of a URI.
fn encode(path: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte);
    path.bytes()
        .map(|byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") })
        .collect()
}
