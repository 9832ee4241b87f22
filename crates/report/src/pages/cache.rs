//! A file in Cachegrind's format, as a table of functions and their annotated source.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use memtether_finding::cache::{Counts, Event};

use super::{Input, figure, fraction, number};
use crate::cache_profile::{COLUMNS, Column, UNKNOWN};
use crate::formats::escape;
use crate::source::Sources;
use crate::text::Style;
use crate::words::grouped;

/// A function is shown if it has this much of any column.
const LEAST_SHARE: f64 = 0.001;
/// Lines shown on each side of one that has run.
const CONTEXT: u32 = 3;
/// The source of this many functions is unfolded at first.
const UNFOLDED: usize = 3;

#[derive(Default)]
struct Function<'a> {
    total: Counts,
    /// By file, then by line.
    lines: BTreeMap<&'a str, BTreeMap<u32, Counts>>,
}

#[derive(Default)]
struct Profile<'a> {
    descriptions: Vec<&'a str>,
    /// For each of the file's columns, its place among ours.
    events: Vec<usize>,
    functions: BTreeMap<&'a str, Function<'a>>,
    total: Counts,
}

fn read<'a>(input: &Input<'a>) -> Result<Profile<'a>> {
    let (mut profile, mut file, mut function, mut is_whole) = (Profile::default(), UNKNOWN, UNKNOWN, false);
    input.each_line(|line| {
        match line.split_once([':', '=']) {
            Some(("desc", text)) => profile.descriptions.push(text.trim()),
            Some(("cmd", _)) => {}
            Some(("summary", _)) => is_whole = true,
            Some(("fl" | "fi" | "fe", name)) => file = name,
            Some(("fn", name)) => function = name,
            Some(("events", names)) => {
                let place = |name| Event::NAMES.iter().position(|&known| known == name);
                let places =
                    names.split_whitespace().map(|it| place(it).with_context(|| format!("unknown event {it:?}")));
                profile.events = places.collect::<Result<_>>()?;
            }
            _ => {
                let mut words = line.split_whitespace().map(|word| if word == "." { "0" } else { word });
                let (line, mut counts) = (number(words.next().unwrap_or_default())?, Counts::default());
                for (column, word) in words.enumerate() {
                    counts.0[*profile.events.get(column).context("there are more counts than events")?] = number(word)?;
                }
                let function = profile.functions.entry(function).or_default();
                *function.lines.entry(file).or_default().entry(line).or_default() += counts;
                function.total += counts;
                profile.total += counts;
            }
        }
        Ok(())
    })?;
    ensure!(is_whole, "{} is cut short: it has no `summary:` line", input.path.display());
    Ok(profile)
}

struct Page<'a> {
    text: String,
    /// Those that the profile has counted.
    columns: Vec<&'a Column>,
    sources: Sources,
    profile: &'a Path,
    style: &'a Style,
}

pub fn draw(input: &Input, style: &Style) -> Result<String> {
    let Profile { descriptions, events, functions, total } = read(input)?;
    let columns: Vec<_> = COLUMNS.iter().filter(|column| events.contains(&(column.events[0] as usize))).collect();
    let matters = |counts| columns.iter().any(|it| fraction(it.sum(counts), it.sum(&total)) >= LEAST_SHARE);
    let mut shown: Vec<_> = functions.iter().filter(|(_, function)| matters(&function.total)).collect();
    shown.sort_by_key(|(_, function)| Reverse(function.total[Event::Instructions]));

    let text = format!("<p class=\"details\">{}</p>\n<dl>\n", escape(&descriptions.join("\n")));
    let mut page = Page { text, columns, sources: Sources::default(), profile: input.path, style };
    page.totals(&total)?;
    let (count, all, least) = (shown.len(), functions.len(), 100.0 * LEAST_SHARE);
    writeln!(
        page.text,
        "</dl>\n<h2>Functions</h2>\n<p class=\"details\">{count} of {all} have {least}% of a column.</p>"
    )?;
    page.open_table("functions", "function")?;
    for (index, (name, function)) in shown.iter().enumerate() {
        page.open_row(&function.total, &total);
        writeln!(page.text, r##"<th><a href="#f{index}">{}</a>"##, escape(name))?;
    }
    page.text += "</table>\n<h2>Source</h2>\n<p class=\"details\">A bar is a line's share of its function.</p>\n";
    for (index, (name, function)) in shown.iter().enumerate() {
        let open = if index < UNFOLDED { " open" } else { "" };
        writeln!(page.text, r#"<details id="f{index}"{open}><summary><code>{}</code></summary>"#, escape(name))?;
        page.annotate(function)?;
        page.text += "</details>\n";
    }
    Ok(page.text)
}

impl Page<'_> {
    fn totals(&mut self, total: &Counts) -> Result<()> {
        for column in &self.columns {
            let rate = column.out_of.map(|(noun, events)| {
                format!("{:.2}% of {noun}", 100.0 * fraction(column.sum(total), total.sum(events)))
            });
            let (title, sum) = (column.title, grouped(column.sum(total)));
            writeln!(self.text, "<div><dt>{title}<dd><b>{sum}</b><dd>{}</div>", rate.unwrap_or_default())?;
        }
        Ok(())
    }

    fn open_table(&mut self, class: &str, last_title: &str) -> Result<()> {
        let titles: String = self.columns.iter().map(|column| format!("<th>{}", column.title)).collect();
        Ok(writeln!(self.text, r#"<table class="{class}"><thead><tr>{titles}<th>{}</thead>"#, escape(last_title))?)
    }

    fn open_row(&mut self, counts: &Counts, whole: &Counts) {
        self.text += "<tr>";
        self.text.extend(self.columns.iter().map(|column| figure(column.sum(counts), column.sum(whole))));
    }

    fn annotate(&mut self, function: &Function) -> Result<()> {
        let mut files: Vec<_> = function.lines.iter().collect();
        files.sort_by_cached_key(|(_, lines)| Reverse(lines.values().map(|it| it[Event::Instructions]).max()));
        for (&file, lines) in files {
            let changed = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
            let (has_source, name) = (Path::new(file).is_file(), self.style.path(file));
            let title = match has_source {
                true if changed(file.as_ref()) > changed(self.profile) => format!("{name} (newer than the profile)"),
                true => name.to_string(),
                false if file == UNKNOWN => "code with no debug information".into(),
                false => format!("{name} (not found)"),
            };
            self.open_table("lines", &title)?;
            let context = if has_source { CONTEXT } else { 0 };
            let around = |&line: &u32| line.saturating_sub(context).max(1)..=line.saturating_add(context);
            let near = lines.keys().filter(|&&line| line != 0).flat_map(around);
            let mut previous = None;
            for number in near.chain(lines.keys().copied()).collect::<BTreeSet<_>>() {
                let (counts, source) = (lines.get(&number), self.sources.line(file, number));
                if counts.is_none() && source.is_none() {
                    continue;
                }
                if previous.replace(number).is_none_or(|previous| previous + 1 != number) {
                    self.text += "<tbody>";
                }
                self.open_row(counts.unwrap_or(&Counts::default()), &function.total);
                match number {
                    0 => self.text += "<th class=\"system\">(no line)\n",
                    _ => writeln!(self.text, r#"<th data-line="{number}">{}"#, escape(&source.unwrap_or_default()))?,
                }
            }
            self.text += "</table>\n";
        }
        Ok(())
    }
}
