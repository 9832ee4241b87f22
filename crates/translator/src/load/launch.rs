//! How the engine is told what to run.
//!
//! `memtether run` starts it with the program's path, the options and the program's arguments. It starts itself again
//! with the program's arguments alone, so that `ps` shows those, and the rest in two variables at the end of the
//! environment, which the program does not see.

use alloc::{ffi::CString, vec::Vec};
use core::ffi::CStr;
use memtether_options::Options;
use memtether_sys::once::Once;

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
}

const VARIABLES: [&str; 2] = ["MEMTETHER_RUN_PROGRAM", "MEMTETHER_RUN_OPTIONS"];

fn value(name: &str, entry: &'static CStr) -> Option<&'static CStr> {
    entry.to_bytes().strip_prefix(name.as_bytes())?.starts_with(b"=").then(|| &entry[name.len() + 1..])
}

impl Launch {
    pub(crate) fn read(
        engine: &'static CStr,
        arguments: Vec<&'static CStr>,
        mut environment: Vec<&'static CStr>,
    ) -> Option<Self> {
        let values = |&[first, second]: &[_; 2]| value(VARIABLES[0], first).zip(value(VARIABLES[1], second));
        let Some((program, options)) = environment.last_chunk().and_then(values) else {
            let [_, program, options, arguments @ ..] = &arguments[..] else { return None };
            let added: Vec<_> = variables([program.to_bytes(), options.to_bytes()]).collect();
            let environment: Vec<_> = environment.into_iter().chain(added.iter().map(CString::as_c_str)).collect();
            super::exec(engine, arguments, &environment);
            return None;
        };
        environment.truncate(environment.len() - VARIABLES.len());
        let (options, executable) = (Options::parse(options.to_str().ok()?).ok()?, CString::default());
        Some(Self { program, executable, arguments, environment, options, engine })
    }

    pub(crate) fn publish(self) -> &'static Self {
        LAUNCH.get_or_init(|| self)
    }

    /// What to add to the environment of an engine that is to run `program`.
    pub(crate) fn variables(&self, program: &CStr) -> impl Iterator<Item = CString> {
        variables([program.to_bytes(), self.options.to_words().as_bytes()])
    }

    /// A variable of the program's first environment.
    pub fn variable(&self, name: &str) -> Option<&'static [u8]> {
        self.environment.iter().find_map(|entry| value(name, entry)).map(CStr::to_bytes)
    }
}

fn variables(values: [&[u8]; 2]) -> impl Iterator<Item = CString> + use<> {
    let entry = |index: usize| CString::new([VARIABLES[index].as_bytes(), b"=", values[index]].concat());
    [0, 1].map(entry).into_iter().flatten()
}
