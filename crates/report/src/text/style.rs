//! How text looks where it is going.

use std::path::{Path, PathBuf};

use memtether_options::Color;

use crate::words::printable;

/// Colours, and the directory that paths are shown from.
#[derive(Clone, Debug, Default)]
pub struct Style {
    pub color: bool,
    pub directory: PathBuf,
}

/// The parameters of a terminal's escape sequence.
#[derive(Clone, Copy)]
pub struct Ink(&'static str);

impl Ink {
    pub const ERROR: Self = Self("1;31");
    pub const WARNING: Self = Self("1;33");
    pub const NOTE: Self = Self("1;32");
    pub const MARGIN: Self = Self("1;34");
    pub const STRONG: Self = Self("1");
}

impl Style {
    pub fn new(color: Color, on_terminal: bool) -> Self {
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        let color = match color {
            Color::Auto => on_terminal && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb",
            choice => choice == Color::Always,
        };
        Self { color, directory: std::env::current_dir().unwrap_or_default() }
    }

    pub(crate) fn paint(&self, ink: Ink, text: &str) -> String {
        let text = printable(text);
        if self.color && !text.is_empty() { format!("\x1b[{}m{text}\x1b[0m", ink.0) } else { text }
    }

    /// A path from the directory, if the file is under it.
    pub(crate) fn path<'a>(&self, file: &'a str) -> &'a str {
        let relative = Path::new(file).strip_prefix(&self.directory).ok().filter(|_| self.directory.parent().is_some());
        relative.and_then(Path::to_str).unwrap_or(file)
    }
}
