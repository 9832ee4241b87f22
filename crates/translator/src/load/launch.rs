//! How the engine is told what to run.
//!
//! `memtether run` starts it with the program's path, the options and the program's arguments. It starts itself again
//! with the program's arguments alone, so that `ps` shows those, and the rest in three variables at the end of the
//! environment, which the program does not see.

use alloc::{ffi::CString, format, vec::Vec};
use core::ffi::CStr;
use memtether_options::Options;
use memtether_sys::{once::Once, process};

static LAUNCH: Once<Launch> = Once::new();

pub(crate) fn launch() -> &'static Launch {
    LAUNCH.get().expect("it is read first")
}

pub struct Launch {
    /// The path that was given to `exec`.
    pub program: &'static CStr,
    /// The ELF file that runs, as `/proc/self/exe` should name it.
    pub executable: CString,
    pub arguments: Vec<&'static CStr>,
    pub environment: Vec<&'static CStr>,
    pub options: Options,
    /// The engine's own file.
    pub engine: &'static CStr,
    /// The process that the user started, and a number that no other run shares.
    pub first_process: u32,
    pub run: u64,
}

const VARIABLES: [&str; 3] = ["MEMTETHER_RUN_PROGRAM", "MEMTETHER_RUN_OPTIONS", "MEMTETHER_RUN"];

impl Launch {
    pub(crate) fn read(
        engine: &'static CStr,
        arguments: Vec<&'static CStr>,
        mut environment: Vec<&'static CStr>,
    ) -> Option<Self> {
        let value = |name: &str, entry: &'static CStr| {
            entry.to_bytes().strip_prefix(name.as_bytes())?.starts_with(b"=").then(|| &entry[name.len() + 1..])
        };
        let values = |last: &[&'static CStr; 3]| -> Option<[_; 3]> {
            Some([value(VARIABLES[0], last[0])?, value(VARIABLES[1], last[1])?, value(VARIABLES[2], last[2])?])
        };
        let Some([program, options, run]) = environment.last_chunk().and_then(values) else {
            let [_, program, options, arguments @ ..] = &arguments[..] else { return None };
            // SAFETY: it only reads a counter.
            let run = format!("{} {}", process::id(), unsafe { core::arch::x86_64::_rdtsc() });
            let added: Vec<_> = variables([program.to_bytes(), options.to_bytes(), run.as_bytes()]).collect();
            let environment: Vec<_> = environment.into_iter().chain(added.iter().map(CString::as_c_str)).collect();
            super::exec(engine, arguments, &environment);
            return None;
        };
        environment.truncate(environment.len() - VARIABLES.len());
        let (first_process, run) = run.to_str().ok()?.split_once(' ')?;
        let (first_process, run) = (first_process.parse().ok()?, run.parse().ok()?);
        let (options, executable) = (Options::parse(options.to_str().ok()?).ok()?, CString::default());
        Some(Self { program, executable, arguments, environment, options, engine, first_process, run })
    }

    pub(crate) fn publish(self) -> &'static Self {
        LAUNCH.get_or_init(|| self)
    }

    /// What to add to the environment of an engine that is to run `program`.
    pub(crate) fn variables(&self, program: &CStr) -> impl Iterator<Item = CString> {
        let run = format!("{} {}", self.first_process, self.run);
        variables([program.to_bytes(), self.options.to_words().as_bytes(), run.as_bytes()])
    }
}

fn variables(values: [&[u8]; 3]) -> impl Iterator<Item = CString> + use<> {
    let entry = |index: usize| CString::new([VARIABLES[index].as_bytes(), b"=", values[index]].concat());
    [0, 1, 2].map(entry).into_iter().flatten()
}
