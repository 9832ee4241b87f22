//! A profile as one page that needs no other file. It is drawn from the file alone, which may also be Valgrind's.

mod cache;
mod heap;

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow};

use crate::formats::{escape, html};
use crate::text::Style;

/// Both formats begin with one of these.
const FIRST_WORDS: [&str; 2] = ["desc:", "cmd:"];

fn without_lead(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim_start()
}

pub fn is_profile(path: &Path) -> bool {
    let mut start = Vec::new();
    // What is read from a pipe would be lost.
    path.is_file()
        && File::open(path).and_then(|file| file.take(64).read_to_end(&mut start)).is_ok()
        && FIRST_WORDS.iter().any(|word| without_lead(&String::from_utf8_lossy(&start)).starts_with(word))
}

pub fn draw(path: &Path, style: &Style) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let text = String::from_utf8_lossy(&bytes);
    let field = |name| text.lines().find_map(|line| without_lead(line).strip_prefix(name));
    let (kind, body) = match field("time_unit:") {
        Some(unit) => ("Heap", heap::draw(&Input { path, text: &text }, unit.trim())?),
        None => ("Cache", cache::draw(&Input { path, text: &text }, style)?),
    };
    let command = escape(field("cmd:").unwrap_or_default().trim());
    Ok(format!(
        "{}<title>{kind} profile of {command}</title>\n<style>\n{}{}</style>\n\
         <h1>{kind} profile of <span>{command}</span></h1>\n{body}<script>\n{}</script>\n</html>\n",
        html::HEAD,
        html::STYLE,
        include_str!("profile.css"),
        include_str!("profile.js"),
    ))
}

struct Input<'a> {
    path: &'a Path,
    text: &'a str,
}

impl<'a> Input<'a> {
    /// Gives `read` each line that says something, and puts the line's place before its error.
    fn each_line(&self, mut read: impl FnMut(&'a str) -> Result<()>) -> Result<()> {
        let lines = self.text.lines().map(|line| without_lead(line).trim_end());
        (1..)
            .zip(lines)
            .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
            .try_for_each(|(number, line)| read(line).with_context(|| format!("{}:{number}", self.path.display())))
    }
}

fn number<T: FromStr>(word: &str) -> Result<T> {
    word.parse().map_err(|_| anyhow!("expected a count, and found {word:?}"))
}

fn fraction(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

/// A cell of a table, with a bar behind it as long as its share.
fn figure(part: u64, whole: u64) -> String {
    if part == 0 {
        return "<td>".into();
    }
    let share = 100.0 * fraction(part, whole);
    format!(r#"<td style="--share:{share:.1}%" title="{share:.1}%">{}"#, crate::words::grouped(part))
}
