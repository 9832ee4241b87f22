//! Suppression files. One file may mix memtether's lines, the sanitizers' lines and Valgrind's blocks.

pub mod glob;
mod line;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use memtether_finding::Finding;

use crate::valgrind::suppression as valgrind;
pub use line::generate;

/// Each suppression comes with the name that the summary counts it under.
#[derive(Default)]
pub struct Suppressions {
    lines: Vec<(String, line::Rule)>,
    blocks: Vec<(String, valgrind::Rule)>,
}

/// A line's number, and what is wrong with it.
pub type Mistake = (usize, String);

impl Suppressions {
    pub fn load(&mut self, path: &Path) -> Result<()> {
        let name = path.display();
        let bytes = std::fs::read(path).with_context(|| format!("cannot read the suppression file {name}"))?;
        self.add(&String::from_utf8_lossy(&bytes), &name.to_string())
    }

    /// `name` stands for the text in messages and summaries.
    pub fn add(&mut self, text: &str, name: &str) -> Result<()> {
        self.parse(text, name)
            .map_err(|(number, problem)| anyhow!("{name}:{number}: {}", crate::words::printable(&problem)))
    }

    fn parse(&mut self, text: &str, file: &str) -> Result<(), Mistake> {
        if text.contains('\0') {
            return Err((1, "this is not UTF-8 text; save it as UTF-8".into()));
        }
        let numbered = (1..).zip(text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')));
        let mut lines = numbered
            .map(|(number, line)| (number, line.trim()))
            .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        while let Some((number, line)) = lines.next() {
            if line == "{" {
                let (name, rule) = valgrind::Rule::parse(number, &mut lines)?;
                self.blocks.push((format!("{name} ({file}:{number})"), rule));
            } else {
                let rule = line::Rule::parse(line).map_err(|problem| (number, problem))?;
                self.lines.push((format!("{file}:{number}"), rule));
            }
        }
        Ok(())
    }

    /// Valgrind's suppressions name the C library's inner functions.
    pub fn need_complete_stacks(&self) -> bool {
        !self.blocks.is_empty()
    }

    /// The name of a suppression that hides the finding.
    pub fn matching(&self, finding: &Finding, recorded_depth: usize) -> Option<&str> {
        let by_line = self.lines.iter().find(|(_, rule)| rule.matches(finding)).map(|(name, _)| name);
        let by_block = || {
            let subject = valgrind::Subject::new(finding, recorded_depth);
            self.blocks.iter().find(|(_, rule)| rule.matches(&subject)).map(|(name, _)| name)
        };
        by_line.or_else(by_block).map(String::as_str)
    }
}
