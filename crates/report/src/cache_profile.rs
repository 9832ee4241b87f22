//! A cache profile as a file in Cachegrind's format, and as a table for the terminal.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;

use memtether_finding::cache::{CacheProfile, Counts, Event};

use crate::frames::base_name;
use crate::symbols::Symbolizer;
use crate::words::{grouped, printable};

pub const UNKNOWN: &str = "???";
const ROWS: usize = 10;
/// Templates' names would fill the screen.
const LONGEST_NAME: usize = 60;

pub struct Column {
    pub title: &'static str,
    pub events: &'static [Event],
    /// What it is a rate of.
    pub out_of: Option<(&'static str, &'static [Event])>,
}

impl Column {
    pub fn sum(&self, counts: &Counts) -> u64 {
        counts.sum(self.events)
    }
}

pub const COLUMNS: [Column; 5] = {
    use Event::*;
    const ACCESSES: Option<(&str, &[Event])> = Some(("data accesses", &[Reads, Writes]));
    const ALL: Option<(&str, &[Event])> = Some(("all accesses", &[Instructions, Reads, Writes]));
    const BRANCHES: Option<(&str, &[Event])> = Some(("branches", &[Conditional, Indirect]));
    [
        Column { title: "instructions", events: &[Instructions], out_of: None },
        Column { title: "I1 misses", events: &[FirstFetchMisses], out_of: Some(("fetches", &[Instructions])) },
        Column { title: "D1 misses", events: &[FirstReadMisses, FirstWriteMisses], out_of: ACCESSES },
        Column { title: "LL misses", events: &[LastFetchMisses, LastReadMisses, LastWriteMisses], out_of: ALL },
        Column { title: "mispredicted", events: &[ConditionalMisses, IndirectMisses], out_of: BRANCHES },
    ]
};

pub struct Profile<'a> {
    raw: &'a CacheProfile,
    /// By file and function, then by line. Inlined code has its own file and line, in the function that it became part of.
    lines: BTreeMap<(String, String), BTreeMap<u32, Counts>>,
    total: Counts,
}

impl<'a> Profile<'a> {
    pub fn new(raw: &'a CacheProfile) -> Self {
        let mut symbols = Symbolizer::new(&raw.modules);
        let mut profile = Self { raw, lines: BTreeMap::new(), total: Counts::default() };
        for &(place, counts) in &raw.places {
            let frame = symbols.line(place);
            let function = match (frame.function.is_empty(), base_name(&frame.module)) {
                (true, "") => UNKNOWN.into(),
                (true, module) => format!("{UNKNOWN} ({module})"),
                (false, _) => frame.function,
            };
            let file = if frame.file.is_empty() { UNKNOWN.into() } else { frame.file };
            *profile.lines.entry((file, function)).or_default().entry(frame.line).or_default() += counts;
            profile.total += counts;
        }
        profile
    }

    pub fn in_cachegrind_format(&self) -> String {
        let mut text = String::new();
        for (name, [size, associativity, line]) in ["I1", "D1", "LL"].into_iter().zip(self.raw.caches) {
            let _ = writeln!(text, "desc: {name} cache: {size} B, {line} B, {associativity}-way associative");
        }
        let command = String::from_utf8_lossy(&self.raw.command).replace('\0', " ");
        let _ = writeln!(text, "cmd: {}\nevents: {}", printable(command.trim_end()), Event::NAMES.join(" "));
        let row = |counts: &Counts| counts.0.map(|count| count.to_string()).join(" ");
        for ((file, function), lines) in &self.lines {
            // Readers of the format take a name that begins with a bracket for a number.
            let function = function.replace("(anonymous namespace)", "{anonymous}");
            let _ = writeln!(text, "fl={}\nfn={}", printable(file), printable(&function));
            lines.iter().for_each(|(line, counts)| _ = writeln!(text, "{line} {}", row(counts)));
        }
        text + &format!("summary: {}\n", row(&self.total))
    }

    pub fn table(&self) -> String {
        let mut functions = BTreeMap::<&str, Counts>::new();
        for ((_, function), lines) in &self.lines {
            let sum = functions.entry(function).or_default();
            lines.values().for_each(|&counts| *sum += counts);
        }
        let mut rows: Vec<_> = functions.into_iter().collect();
        rows.sort_by_key(|(_, counts)| Reverse(counts[Event::Instructions]));
        let cells = |counts: &Counts| COLUMNS.map(|column| grouped(column.sum(counts)));
        let totals = cells(&self.total);
        let line = |cells: [String; 5], name: &str| {
            let widths = COLUMNS.iter().zip(&totals).map(|(column, total)| column.title.len().max(total.len()) + 2);
            let kept = name.floor_char_boundary(LONGEST_NAME);
            let figures: String = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:>width$}")).collect();
            format!("{figures}  {}{}\n", printable(&name[..kept]), if kept < name.len() { "…" } else { "" })
        };
        let mut text = line(COLUMNS.map(|column| column.title.into()), "function") + &line(totals.clone(), "(all)");
        text.extend(rows.iter().take(ROWS).map(|(name, counts)| line(cells(counts), name)));
        text
    }
}
