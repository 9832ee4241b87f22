//! `//~` comments, and matching them with the findings of a run.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::modes::Scope;

/// Words that stand in place of a kind to name a finding's other stacks.
const OTHER_STACKS: &[(&str, &str)] =
    &[("lost", "/lost"), ("allocated", "/block/allocated"), ("freed", "/block/freed")];

/// `//~[SCOPE]^ KIND FIELD=VALUE…: TEXT`, where only the kind is required.
pub struct Expectation {
    pub scope: Scope,
    source: String,
    /// `None` for any line.
    line: Option<u64>,
    /// Set where this is not a finding of its own, but another stack of one.
    other_stack: Option<&'static str>,
    /// JSON pointers and their values.
    fields: Vec<(String, String)>,
    text: String,
}

impl Expectation {
    pub fn parse(line: u64, comment: &str) -> Result<Self> {
        let (scope, rest) = match comment.strip_prefix('[') {
            Some(scoped) => scoped.split_once(']').context("`[` is never closed")?,
            None => ("", comment),
        };
        let unmarked = rest.trim_start_matches(['^', '?']);
        let lines_up = (rest.len() - unmarked.len()) as u64;
        let (head, text) = unmarked.split_once(": ").unwrap_or((unmarked, ""));
        let words = memtether_options::split(head)?;
        let (kind, fields) = words.split_first().context("`//~` needs a kind")?;
        let other_stack = OTHER_STACKS.iter().find(|(word, _)| word == kind).map(|(_, pointer)| *pointer);
        let fields = fields.iter().map(|field| {
            let (name, value) = field.split_once('=').with_context(|| format!("`{field}` is not FIELD=VALUE"))?;
            Ok((format!("/{}", name.replace('.', "/")), value.into()))
        });
        Ok(Self {
            scope: Scope::parse(scope)?,
            source: format!("line {line}: //~{}", comment.trim_end()),
            line: (!rest.starts_with('?')).then(|| line.saturating_sub(lines_up)),
            other_stack,
            fields: fields
                .chain(other_stack.is_none().then(|| Ok(("/kind".into(), kind.clone()))))
                .collect::<Result<_>>()?,
            text: text.trim().into(),
        })
    }

    pub fn is_a_finding(&self) -> bool {
        self.other_stack.is_none()
    }

    fn matches(&self, finding: &Value, file: &Path) -> bool {
        let field_matches = |(pointer, wanted): &(String, String)| match finding.pointer(pointer) {
            Some(Value::String(text)) => text == wanted,
            Some(other) => wanted.parse::<Value>().is_ok_and(|wanted| wanted == *other),
            None => false,
        };
        (self.line.is_none() || self.line == line_in(file, finding, self.other_stack.unwrap_or("/stack")))
            && self.fields.iter().all(field_matches)
            && finding["message"].as_str().unwrap_or_default().contains(&self.text)
    }
}

/// The line of the innermost frame that lies in `file`.
fn line_in(file: &Path, finding: &Value, stack: &str) -> Option<u64> {
    let name_of = |frame: &Value| Path::new(frame["file"].as_str()?).file_name().map(OsStr::to_owned);
    finding.pointer(stack)?.as_array()?.iter().find(|frame| name_of(frame).as_deref() == file.file_name())?["line"]
        .as_u64()
}

/// How the findings of a run differ from what was expected, a line for each difference.
pub struct Differences {
    pub missing: Vec<String>,
    pub unexpected: Vec<String>,
}

pub fn compare(expectations: &[&Expectation], findings: &[Value], file: &Path) -> Differences {
    let mut unclaimed: Vec<&Value> = findings.iter().collect();
    let mut is_met = |expectation: &Expectation| {
        if !expectation.is_a_finding() {
            return findings.iter().any(|finding| expectation.matches(finding, file));
        }
        let position = unclaimed.iter().position(|finding| expectation.matches(finding, file));
        position.map(|position| unclaimed.remove(position)).is_some()
    };
    let unmet = expectations.iter().filter(|expectation| !is_met(expectation));
    let missing = unmet.map(|expectation| format!("not found: {}", expectation.source)).collect();
    let describe = |finding: &&Value| {
        let line = line_in(file, finding, "/stack").map_or("?".into(), |line| line.to_string());
        format!("not expected: line {line}: {}: {}", finding["kind"], finding["message"])
    };
    Differences { missing, unexpected: unclaimed.iter().map(describe).collect() }
}
