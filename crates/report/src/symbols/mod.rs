//! Addresses to functions, files and lines. What a missing or damaged file would have told is left out.

mod module;
mod names;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use memtether_finding::{Address, Frame, raw};

use crate::frames::is_c_library;
use module::Module;
pub use names::readable;

/// The prefix of the checker's functions that are compiled into the program.
const CHECKER_PREFIX: &str = "__memtether";

/// Symbolises the stacks of one process. It opens a module when a frame first needs it.
pub struct Symbolizer<'a> {
    modules: &'a [raw::Module],
    /// Whether to give the C library's start-up frames, inlined frames and lines. Its debug information is
    /// compressed, and unpacking it takes far longer than the rest of a report.
    complete: bool,
    opened: HashMap<u32, Module>,
    known: HashMap<(Option<u32>, u64), Vec<Frame>>,
}

impl<'a> Symbolizer<'a> {
    pub fn new(modules: &'a [raw::Module]) -> Self {
        Self { modules, complete: false, opened: HashMap::new(), known: HashMap::new() }
    }

    /// Gives every frame that Valgrind would, for its suppressions to match.
    pub(crate) fn complete(self, complete: bool) -> Self {
        Self { complete, ..self }
    }

    /// The line of an instruction, and the function whose code it is a part of.
    pub(crate) fn line(&mut self, place: raw::Frame) -> Frame {
        let Some((index, module)) = place.module.and_then(|index| Some((index, self.modules.get(index as usize)?)))
        else {
            return Frame::default();
        };
        let path = Path::new(OsStr::from_bytes(&module.path));
        let frame = self.opened.entry(index).or_insert_with(|| Module::open(path)).line(place.address);
        Frame { module: path.to_string_lossy().into(), ..frame }
    }

    /// The variable at an address in a module: its name, the address's offset in it, and its size.
    pub(crate) fn variable(&mut self, place: raw::Frame) -> Option<(String, u64, u64)> {
        let path = Path::new(OsStr::from_bytes(&self.modules.get(place.module? as usize)?.path));
        self.opened.entry(place.module?).or_insert_with(|| Module::open(path)).variable(place.address)
    }

    /// A stack with its inlined frames, and without the checker's.
    pub fn stack(&mut self, raw_stack: &[raw::Frame]) -> Vec<Frame> {
        let mut stack: Vec<Frame> = Vec::new();
        let mut past_main = false;
        for raw_frame in raw_stack {
            let module = raw_frame.module.and_then(|index| Some((index, self.modules.get(index as usize)?)));
            if module.is_some_and(|(_, module)| module.is_checker) {
                continue;
            }
            let frames = self.known.entry((raw_frame.module, raw_frame.address)).or_insert_with(|| {
                let address = Some(Address(raw_frame.address));
                let Some((index, module)) = module else { return vec![Frame { address, ..Frame::default() }] };
                let path = Path::new(OsStr::from_bytes(&module.path));
                let name = path.to_string_lossy();
                let opened = self.opened.entry(index).or_insert_with(|| Module::open(path));
                let frames = opened.frames(raw_frame.address, (self.complete && !past_main) || !is_c_library(&name));
                frames.into_iter().map(|frame| Frame { module: name.to_string(), address, ..frame }).collect()
            });
            // What was inlined into one of the checker's functions is the checker's too.
            let own = frames.iter().rposition(|frame| frame.function.starts_with(CHECKER_PREFIX));
            stack.extend_from_slice(&frames[own.map_or(0, |checker| checker + 1)..]);
            past_main |= stack.last().is_some_and(|frame| frame.function == "main");
            if past_main && !self.complete {
                break;
            }
        }
        stack
    }
}

/// Removes `.` and `dir/..` from a source file's path, unless a link makes that name another file.
pub fn tidy_path(path: &str) -> String {
    let mut tidy = PathBuf::new();
    for part in Path::new(path).components().filter(|part| *part != Component::CurDir) {
        if part == Component::ParentDir && tidy.file_name().is_some() {
            tidy = tidy.canonicalize().ok().filter(|_| tidy.is_symlink()).unwrap_or(tidy);
            tidy.pop();
        } else {
            tidy.push(part);
        }
    }
    tidy.to_string_lossy().into_owned()
}
