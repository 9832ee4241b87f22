//! Where a process's reports go. Files are only appended to, a record a write, so processes can share them.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// A path from the options, with `%p` as the process id, `%q{NAME}` as a variable's value and `%%` as `%`.
pub fn expand(pattern: &str, pid: u32, directory: &Path) -> PathBuf {
    let mut path = String::new();
    let mut rest = pattern;
    while let Some((plain, after)) = rest.split_once('%') {
        path += plain;
        rest = if let Some(after) = after.strip_prefix('p') {
            path += &pid.to_string();
            after
        } else if let Some((name, after)) = after.strip_prefix("q{").and_then(|quoted| quoted.split_once('}')) {
            path += &std::env::var(name).unwrap_or_default();
            after
        } else {
            path += "%";
            after.strip_prefix('%').unwrap_or(after)
        };
    }
    directory.join(path + rest)
}

/// There is nowhere left to complain if this fails, and the program must go on.
pub fn to_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// A file, or standard error if there is none or once it has failed.
pub struct Sink {
    path: Option<PathBuf>,
    file: Option<File>,
}

impl Sink {
    pub fn new(path: Option<PathBuf>) -> Self {
        Self { path, file: None }
    }

    pub fn write(&mut self, record: &str) {
        let Some(path) = &self.path else { return to_stderr(record) };
        if let Err(error) = append(&mut self.file, path, record) {
            to_stderr(&format!(
                "memtether: cannot write to {}: {error}; writing here instead\n{record}",
                path.display()
            ));
            self.path = None;
        }
    }
}

fn append(file: &mut Option<File>, path: &Path, record: &str) -> io::Result<()> {
    let file = match file {
        Some(file) => file,
        None => {
            path.parent().filter(|parent| !parent.exists()).map_or(Ok(()), fs::create_dir_all)?;
            file.insert(File::options().append(true).create(true).open(path)?)
        }
    };
    file.write_all(record.as_bytes())
}
