//! Reads the source lines that a report quotes.

use std::collections::HashMap;
use std::path::Path;

use memtether_finding::{Finding, Frame};

use crate::frames;

/// Longer lines are generated code, which would swell every stored finding and help nobody.
pub const LONGEST_LINE: usize = 1000;

/// Stores the text of the quoted lines in a finding, so that it can be drawn where the files are not.
pub fn attach_source(finding: &mut Finding) {
    Sources::default().attach(finding);
}

/// Source files, each read once.
#[derive(Default)]
pub struct Sources {
    files: HashMap<String, SourceFile>,
}

struct SourceFile {
    text: Vec<u8>,
    /// Where each line begins, as far as lines have been asked for.
    starts: Vec<usize>,
}

impl Sources {
    pub fn attach(&mut self, finding: &mut Finding) {
        for stack in frames::stacks_mut(finding) {
            let anchor = frames::anchor(stack);
            stack.get_mut(anchor).into_iter().for_each(|frame| self.fill(frame));
        }
        if let Some(call) = frames::owner_call(finding) {
            self.fill(&mut finding.stack[call]);
        }
        let blocks = finding.block.iter_mut().chain(&mut finding.landing);
        blocks.filter_map(|block| block.declared.as_mut()).for_each(|frame| self.fill(frame));
    }

    fn fill(&mut self, frame: &mut Frame) {
        if frame.source.is_empty() {
            frame.source = self.line(&frame.file, frame.line).unwrap_or_default();
        }
    }

    /// The text of a line, counted from 1, without trailing space.
    pub fn line(&mut self, path: &str, number: u32) -> Option<String> {
        let index = number.checked_sub(1)? as usize;
        let file = self.files.entry(path.into()).or_insert_with(|| {
            // `/dev/stdin` names a source file too, and reading it would wait.
            let text = Path::new(path).is_file().then(|| std::fs::read(path).ok()).flatten();
            SourceFile { text: text.unwrap_or_default(), starts: vec![0] }
        });
        let line_at = |start: usize| file.text.get(start..)?.split(|&byte| byte == b'\n').next();
        while file.starts.len() <= index {
            let last = *file.starts.last()?;
            file.starts.push(last + line_at(last)?.len() + 1);
        }
        let line = line_at(file.starts[index]).filter(|line| line.len() <= LONGEST_LINE)?;
        Some(String::from_utf8_lossy(line).trim_end().into())
    }
}
