//! Counts of what was reported and what was hidden, and the summary of them.

use std::collections::BTreeMap;

use memtether_finding::Kind;
use serde::{Deserialize, Serialize};

use crate::text::{Ink, Style};
use crate::words::{count, printable};

#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    reported: BTreeMap<Kind, u64>,
    /// By the suppression that matched.
    suppressed: BTreeMap<String, u64>,
}

impl Tally {
    pub fn report(&mut self, kind: Kind) {
        *self.reported.entry(kind).or_default() += 1;
    }

    pub fn suppress(&mut self, suppression: &str) {
        *self.suppressed.entry(suppression.into()).or_default() += 1;
    }

    pub fn reported(&self) -> u64 {
        self.reported.values().sum()
    }

    pub fn suppressed(&self) -> u64 {
        self.suppressed.values().sum()
    }

    /// `memtether: 3 findings (2 out-of-bounds, 1 leak), 4 suppressed`, and a line for each suppression used.
    pub fn summary(&self, style: &Style) -> String {
        let kinds: Vec<_> = self.reported.iter().map(|(kind, number)| format!("{number} {kind}")).collect();
        let mut text = match self.reported() {
            0 => "memtether: no findings".into(),
            total => {
                let total = style.paint(Ink::ERROR, &count(total, "finding"));
                format!("memtether: {total} ({})", kinds.join(", "))
            }
        };
        if !self.suppressed.is_empty() {
            text += &format!(", {} suppressed", self.suppressed());
        }
        for (suppression, number) in &self.suppressed {
            text += &format!("\n{number:>6} by {}", printable(suppression));
        }
        text + "\n"
    }
}
