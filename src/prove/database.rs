//! Reads `compile_commands.json`.

use super::compile::Unit;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};

const SOURCES: [&str; 7] = ["c", "i", "cc", "cpp", "cxx", "c++", "C"];
const LAUNCHERS: [&str; 4] = ["ccache", "sccache", "distcc", "memtether"];

/// The C and C++ files of a build, or those of them in `only` if it names any.
pub fn read(build: &Path, only: &[PathBuf]) -> Result<Vec<Unit>> {
    let path = if build.is_file() { build.into() } else { build.join("compile_commands.json") };
    let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let entries: Vec<Value> = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .with_context(|| format!("{} is not a list of compile commands", path.display()))?;
    let mut units = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let unit = unit(entry, path.parent().unwrap_or(build));
        let unit = unit.with_context(|| {
            format!("{}: entry {} lacks a directory, a file or a command", path.display(), index + 1)
        })?;
        if unit.file.extension().is_some_and(|extension| SOURCES.iter().any(|&source| extension == source)) {
            units.push(unit);
        }
    }
    let is = |unit: &Unit, file: &PathBuf| same_file(&unit.directory.join(&unit.file), file);
    for file in only {
        ensure!(units.iter().any(|unit| is(unit, file)), "{} has no command for {}", path.display(), file.display());
    }
    units.retain(|unit| only.is_empty() || only.iter().any(|file| is(unit, file)));
    ensure!(!units.is_empty(), "{} names no C or C++ file", path.display());
    Ok(units)
}

fn same_file(first: &Path, second: &Path) -> bool {
    fs::canonicalize(first).is_ok_and(|first| fs::canonicalize(second).is_ok_and(|second| first == second))
}

fn unit(entry: &Value, base: &Path) -> Option<Unit> {
    let (directory, file) = (base.join(entry["directory"].as_str()?), PathBuf::from(entry["file"].as_str()?));
    let words = match entry["arguments"].as_array() {
        Some(words) => words.iter().map(|word| word.as_str().map(String::from)).collect::<Option<_>>()?,
        None => shlex::split(entry["command"].as_str()?)?,
    };
    let is_launcher = |word: &String| LAUNCHERS.iter().any(|launcher| Path::new(word).ends_with(launcher));
    let is_source = |word: &String| !word.starts_with('-') && same_file(&directory.join(word), &directory.join(&file));
    let arguments =
        words.into_iter().skip_while(is_launcher).skip(1).filter(|word| !is_source(word)).map(Into::into).collect();
    Some(Unit { file, directory, arguments })
}
