//! The table as text for people.

use alloc::{format, string::String};

use crate::{Options, ROWS, Row};

const WIDTH: usize = 100;
const INDENT: &str = "      ";

impl Row {
    /// The default value, where there is one.
    pub fn default_value(&self) -> Option<String> {
        (self.get)(&Options::default()).pop()
    }
}

/// The options as flags, for `--help`.
pub fn help() -> String {
    let mut text = String::new();
    for row in ROWS {
        let default = row.default_value().map(|value| format!(" (default: {value})")).unwrap_or_default();
        text += &format!("  --{}={}{default}\n", row.name(), row.placeholder);
        let mut line = String::from(INDENT);
        for word in row.help().split(' ') {
            if line.len() + word.len() > WIDTH {
                text += &format!("{}\n", line.trim_end());
                line = INDENT.into();
            }
            line += &format!("{word} ");
        }
        text += &format!("{}\n", line.trim_end());
    }
    text
}

/// The page `docs/options.md`.
pub fn reference() -> String {
    let mut page = String::from(include_str!("preface.md"));
    for row in ROWS {
        let default = row.default_value().map(|value| format!("`{value}`")).unwrap_or_default();
        let cells = [format!("`{}={}`", row.name(), row.placeholder), default, row.help().into()];
        page += &format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
    }
    page
}
