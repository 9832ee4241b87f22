//! Pins the rendered text of a report in a file beside the case.

use std::fs;

use anyhow::{Result, ensure};

use crate::case::Case;
use crate::modes::Mode;

/// Hexadecimal numbers at least this long are addresses, which change from run to run.
const ADDRESS_DIGITS: usize = 4;

pub fn check(case: &Case, mode: &Mode, stderr: &str) -> Result<()> {
    let path = case.path.with_extension(format!("{}.stderr", mode.name));
    let actual = without_addresses(&stderr.replace(&format!("{}/", path.parent().unwrap_or(&path).display()), ""));
    if std::env::var_os("BLESS").is_some() {
        fs::write(&path, &actual)?;
    }
    let stored = fs::read_to_string(&path).unwrap_or_default();
    ensure!(
        stored == actual,
        "the report differs from {}; BLESS=1 accepts it. That file has:\n{stored}",
        path.display()
    );
    Ok(())
}

fn without_addresses(text: &str) -> String {
    let mut parts = text.split("0x");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |done, part| {
        let rest = part.trim_start_matches(|letter: char| letter.is_ascii_hexdigit());
        if part.len() - rest.len() >= ADDRESS_DIGITS { done + "ADDRESS" + rest } else { done + "0x" + part }
    })
}
