//! Where a process's reports go. Files are only appended to, a record a write, so processes can share them.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use memtether_options::Options;
use serde::Serialize;

use crate::events::Event;
use crate::pattern::{expand, is_per_process};
use crate::suppress;
use crate::tally::Tally;
use crate::text::{Style, render_text};

pub struct Output {
    log: Sink,
    json: Option<Sink>,
    /// The file of a front end that writes the text for us. A process that outlives its front end writes its own.
    front_end: Option<Sink>,
    style: Style,
    with_suppressions: bool,
    pid: u32,
}

impl Output {
    pub fn new(options: &Options, pid: u32, directory: &Path) -> Self {
        let path = |pattern: &Option<String>| pattern.as_ref().map(|pattern| expand(pattern, pid, directory));
        let on_terminal = options.log_file.is_none() && io::stderr().is_terminal();
        Self {
            log: Sink::new(path(&options.log_file)),
            json: path(&options.json).map(|path| Sink::new(Some(path))),
            front_end: path(&options.events).filter(|path| path.exists()).map(|path| Sink::new(Some(path))),
            style: Style { directory: directory.into(), ..Style::new(options.color, on_terminal) },
            with_suppressions: options.gen_suppressions,
            pid,
        }
    }

    pub fn style(&self) -> &Style {
        &self.style
    }

    pub fn send(&mut self, event: Event) {
        if let (Some(json), Event::Finding(finding)) = (&mut self.json, &event) {
            json.write_json(finding);
        }
        match (&mut self.front_end, &event) {
            (Some(front_end), _) => front_end.write_json(&event),
            (None, Event::Finding(finding)) => {
                let mut text = render_text(finding, &self.style);
                if self.with_suppressions {
                    text +=
                        &format!("To hide it, put this line in a suppression file:\n{}\n", suppress::generate(finding));
                }
                self.log.write(&(text + "\n"));
            }
            (None, Event::Notice(notice)) => self.log.write(&format!("memtether: {notice}\n")),
            (None, Event::Table(table)) => self.log.write(table),
            (None, Event::Suppressed(..) | Event::Ended { .. }) => {}
        }
    }

    /// Writes a profiler's file and its table. Only the first process does, unless each has a file of its own.
    pub fn profile(&mut self, options: &Options, usual_name: &str, contents: &str, table: &str) {
        let pattern = options.out_file.as_deref().unwrap_or(usual_name);
        let is_first = options.family.as_ref().is_none_or(|family| family.starts_with(&format!("{}:", self.pid)));
        if is_first || is_per_process(pattern) {
            let path = expand(pattern, self.pid, &self.style.directory);
            let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, contents));
            self.send(Event::Table(match written {
                Ok(()) => format!("{table}memtether: the profile is in {}\n", path.display()),
                Err(error) => format!("{table}memtether: cannot write the profile to {}: {error}\n", path.display()),
            }));
        }
    }

    /// It is silent if nothing was found or suppressed.
    pub fn sum_up(&mut self, tally: &Tally) {
        if self.front_end.is_none() && tally.reported() + tally.suppressed() > 0 {
            self.log.write(&tally.summary(&self.style));
        }
    }
}

/// There is nowhere left to complain if this fails, and the program must go on.
pub fn to_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// A file, or standard error if there is none or once it has failed.
struct Sink {
    path: Option<PathBuf>,
    file: Option<File>,
}

impl Sink {
    fn new(path: Option<PathBuf>) -> Self {
        Self { path, file: None }
    }

    fn write_json(&mut self, value: &impl Serialize) {
        self.write(&(serde_json::to_string(value).expect("findings hold no maps and no floats") + "\n"));
    }

    fn write(&mut self, record: &str) {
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
