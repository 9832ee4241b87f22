//! The contracts that the prover goes by: the user's, then its own refinements, then the shared table.

use memtether_contracts::{Contract, Error, File};
use std::sync::LazyLock;

static REFINEMENTS: LazyLock<File> =
    LazyLock::new(|| File::parse(include_str!("refinements.contracts")).expect("every proof reads these rows"));

/// What users have stated. A function may have several contracts, of which a call must meet one.
#[derive(Default)]
pub struct Contracts {
    /// Each with the text that it was read from.
    stated: Vec<(File, String)>,
}

impl Contracts {
    /// Adds the rows of a file or a comment. A row may repeat the name of an earlier one, as an alternative to it.
    pub fn add(&mut self, text: &str) -> Result<(), Error> {
        // The parser allows one row for a name, so each row is parsed with the declarations alone before it.
        let mut declarations = String::new();
        for row in rows(text) {
            let file = File::parse(&(declarations.clone() + row))?;
            if file.contracts().next().is_some() {
                declarations.extend(row.matches('\n'));
                let words = row.lines().flat_map(|line| line.split('#').next().unwrap_or_default().split_whitespace());
                self.stated.push((file, words.collect::<Vec<_>>().join(" ")));
            } else {
                declarations.push_str(row);
            }
        }
        Ok(())
    }

    /// The names that have a stated contract.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.stated.iter().flat_map(|entry| entry.0.contracts()).map(Contract::name)
    }

    /// The alternatives that users have stated for a function, each with its text.
    pub(crate) fn stated(&self, name: &str) -> Vec<(Contract<'_>, &str)> {
        let all = self.stated.iter().flat_map(|(file, text)| file.contracts().map(move |one| (one, text.as_str())));
        all.filter(|entry| entry.0.name() == name).collect()
    }

    /// The alternatives for a function whose code is not at hand.
    pub(crate) fn external(&self, name: &str) -> Vec<Contract<'_>> {
        let stated: Vec<_> = self.stated(name).into_iter().map(|entry| entry.0).collect();
        let built_in =
            || REFINEMENTS.contracts().find(|one| one.name() == name).or_else(|| memtether_contracts::lookup(name));
        if stated.is_empty() { built_in().into_iter().collect() } else { stated }
    }
}

/// Splits a text where the contracts language ends a row.
fn rows(text: &str) -> Vec<&str> {
    let (mut rows, mut start, mut at, mut depth, mut continues) = (Vec::new(), 0, 0, 0, false);
    for line in text.split_inclusive('\n') {
        let code = line.split('#').next().unwrap_or_default().trim();
        if !code.is_empty() {
            if depth <= 0 && !continues && !code.starts_with(';') && !code.starts_with("->") {
                rows.push(&text[start..at]);
                start = at;
            }
            depth += code.matches('(').count() as isize - code.matches(')').count() as isize;
            continues = code.ends_with(',') || code.ends_with("->");
        }
        at += line.len();
    }
    rows.push(&text[start..]);
    rows
}
