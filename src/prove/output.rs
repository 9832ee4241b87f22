//! The report for a person: verdicts, then the certain errors where they cannot be missed, then the totals.

use memtether_finding::Finding;
use memtether_options::Color;
use memtether_prover::{AccessCounts, FunctionReport, Verdict};
use memtether_report::{Style, attach_source, render_text};
use std::collections::HashSet;
use std::io::{IsTerminal, stdout};
use std::path::Path;

/// Without `--all`, a program with more functions gets no list of them, and a function shows only so many doubts.
const MAX_FUNCTIONS: usize = 200;
const MAX_DOUBTS: usize = 3;

pub fn text(reports: &[FunctionReport], all: bool) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let place =
        |file: &str, line| format!("{}:{line}", Path::new(file).strip_prefix(&here).unwrap_or(file.as_ref()).display());
    let is_listed = all || reports.len() <= MAX_FUNCTIONS;
    let mut lines = Vec::new();
    for report in reports.iter().filter(|_| is_listed) {
        let verdict = ["unsafe", "unknown", "safe"][report.verdict as usize];
        lines.push(format!("{verdict:7} {} ({})", report.function, place(&report.file, report.line)));
        lines.extend(report.requires.iter().map(|requirement| format!("        if {requirement}")));
        let findings =
            report.findings.iter().map(|finding| (&finding.stack[0].file, finding.stack[0].line, &finding.message));
        let doubts: Vec<_> =
            findings.chain(report.reasons.iter().map(|reason| (&reason.file, reason.line, &reason.message))).collect();
        let shown = if all { doubts.len() } else { doubts.len().min(MAX_DOUBTS) };
        lines.extend(
            doubts[..shown].iter().map(|(file, line, message)| format!("        {}: {message}", place(file, *line))),
        );
        lines.extend((shown < doubts.len()).then(|| format!("        and {} more", doubts.len() - shown)));
    }
    // A name or a path may hold anything.
    let mut text: String = lines.iter().map(|line| line.replace(char::is_control, "?") + "\n").collect();
    let errors = errors(reports);
    for mut error in errors.iter().copied().cloned() {
        attach_source(&mut error);
        text += &format!("\n{}", render_text(&error, &Style::new(Color::Auto, stdout().is_terminal())));
    }
    let hint = if is_listed { "" } else { "`--all` lists the functions.\n" };
    format!("{text}{}{}\n{hint}", if text.is_empty() { "" } else { "\n" }, totals(reports, errors.len()))
}

/// Each certain error once, although a function's callers have it too.
fn errors(reports: &[FunctionReport]) -> Vec<&Finding> {
    let mut errors: Vec<_> =
        reports.iter().flat_map(|report| &report.findings).filter(|one| one.certain == Some(true)).collect();
    errors.sort_by_key(|error| (&error.stack[0].file, error.stack[0].line, error.stack.len()));
    let mut seen = HashSet::new();
    errors.retain(|error| seen.insert((&error.stack[0].file, error.stack[0].line, error.stack[0].column, error.kind)));
    errors
}

fn totals(reports: &[FunctionReport], errors: usize) -> String {
    let counted =
        |count: usize, what: &str, ending: &str| format!("{count} {what}{}", if count == 1 { "" } else { ending });
    let [wrong, unknown, safe] = [Verdict::Unsafe, Verdict::Unknown, Verdict::Safe]
        .map(|verdict| reports.iter().filter(|one| one.verdict == verdict).count());
    let sum = |count: fn(&AccessCounts) -> usize| reports.iter().map(|one| count(&one.accesses)).sum::<usize>();
    let (total, proved, typed) = (sum(|one| one.total), sum(|one| one.proved), sum(|one| one.typed));
    let share = |count: usize| (100 * count).checked_div(total).unwrap_or(100);
    let more = format!(", or {typed} ({}%) if each pointer to a struct that is passed on is valid", share(typed));
    format!(
        "{}. Of {}: {wrong} unsafe, {unknown} unknown, {safe} safe.\nProved {proved} of {} ({}%){}.",
        if errors == 0 { "No certain error".into() } else { counted(errors, "certain error", "s") },
        counted(reports.len(), "function", "s"),
        counted(total, "access", "es"),
        share(proved),
        if typed > proved { &more } else { "" },
    )
}
