//! The findings of many processes, with one entry for each fault.

mod command;
pub mod fingerprint;
mod read;

use std::collections::{BTreeSet, HashMap, HashSet};

use memtether_finding::Finding;

use crate::frames::{base_name, leading_frame};
use crate::source::Sources;
use crate::suppress::Suppressions;
use crate::tally::Tally;
pub use command::report_main;
use fingerprint::Fingerprint;

/// How many other lines are remembered for one fingerprint.
const MOST_OTHER_LINES: usize = 8;

pub struct Group {
    pub fingerprint: Fingerprint,
    /// The first one read, with the occurrences of all.
    pub finding: Finding,
    /// The baseline has it.
    pub known: bool,
    /// Lines with the same code in the same function: in another build, or a copy in this one.
    other_lines: BTreeSet<u32>,
}

impl Group {
    /// Whether it should fail a build.
    pub fn fails(&self) -> bool {
        !self.known && self.finding.certain != Some(false)
    }

    /// The finding, with notes on what was merged into it.
    pub fn annotated(&self) -> Finding {
        let mut finding = self.finding.clone();
        if finding.occurrences > 1 {
            let lines: Vec<_> = self.other_lines.iter().map(u32::to_string).collect();
            let also = if lines.is_empty() { String::new() } else { format!(", also at line {}", lines.join(", ")) };
            finding.notes.push(format!("seen {} times{also}", crate::words::grouped(finding.occurrences)));
        }
        finding
    }
}

/// What the formats render.
pub struct Merged {
    /// In the order of their places in the source.
    pub groups: Vec<Group>,
    /// Of the groups that are not known.
    pub tally: Tally,
    /// How many of the baseline's findings did not come up, if there is a baseline.
    pub gone: Option<usize>,
}

#[derive(Default)]
struct Merger {
    groups: HashMap<Fingerprint, Group>,
    suppressions: Suppressions,
    suppressed: HashSet<Fingerprint>,
    tally: Tally,
}

impl Merger {
    fn add(&mut self, mut finding: Finding) {
        let fingerprint = Fingerprint::of(&finding);
        finding.occurrences = finding.occurrences.max(1);
        if let Some(suppression) = self.suppressions.matching(&finding, usize::MAX) {
            if self.suppressed.insert(fingerprint) {
                self.tally.suppress(suppression);
            }
        } else if let Some(group) = self.groups.get_mut(&fingerprint) {
            let [first, this] =
                [&group.finding, &finding].map(|finding| leading_frame(finding).map_or(0, |frame| frame.line));
            if first != this && this != 0 && group.other_lines.len() < MOST_OTHER_LINES {
                group.other_lines.insert(this);
            }
            finding.occurrences = finding.occurrences.saturating_add(group.finding.occurrences);
            // A suspicion must not hide the same fault when it is certain.
            if group.finding.certain == Some(false) {
                group.finding = finding;
            } else {
                group.finding.occurrences = finding.occurrences;
            }
        } else {
            self.groups.insert(fingerprint, Group { fingerprint, finding, known: false, other_lines: BTreeSet::new() });
        }
    }

    fn finish(mut self, baseline: Option<HashSet<Fingerprint>>) -> Merged {
        let came_up = |print: &&Fingerprint| self.groups.contains_key(print) || self.suppressed.contains(print);
        let gone = baseline.as_ref().map(|baseline| baseline.len() - baseline.iter().filter(came_up).count());
        let mut groups: Vec<_> = self.groups.into_values().collect();
        for group in &mut groups {
            group.known = baseline.as_ref().is_some_and(|baseline| baseline.contains(&group.fingerprint));
            if !group.known {
                self.tally.report(group.finding.kind);
            }
        }
        groups.sort_by_cached_key(|group| {
            let place = leading_frame(&group.finding).map(|frame| (base_name(&frame.file).to_owned(), frame.line));
            (group.known, place, group.finding.kind, group.fingerprint)
        });
        Merged { groups, tally: self.tally, gone }
    }
}

impl Merged {
    /// Quotes the files on this machine for findings that came without their lines.
    fn attach_sources(&mut self) {
        let mut sources = Sources::default();
        self.groups.iter_mut().for_each(|group| sources.attach(&mut group.finding));
    }

    /// `12 known from the baseline, 1 no longer seen`.
    pub fn baseline_summary(&self) -> Option<String> {
        let known = self.groups.iter().filter(|group| group.known).count();
        self.gone.map(|gone| format!("{known} more known from the baseline; {gone} of the baseline's not seen"))
    }
}
