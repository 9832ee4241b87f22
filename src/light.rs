//! `memtether run --light` and `--tool=heap`: preloads a library, once it is sure that the dynamic linker will obey.

use std::env;
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use memtether_contracts::VARIABLE as CONTRACTS;
use memtether_options::{Leaks, Options, ToolName};
use memtether_sys::preloading;

use crate::{contracts, data};

const LIBRARY: &str = "libmemtether-light.so";

pub fn run(mut options: Options, program: &Path, name: &OsStr, arguments: Vec<OsString>) -> Result<ExitCode> {
    let flag = match options.tool {
        ToolName::Memory => "--light",
        ToolName::Heap => "--tool=heap",
        _ => bail!("`--light` is a form of the memory tool, and goes with no other"),
    };
    if options.tool == ToolName::Heap {
        options.leaks = Leaks::No;
    }
    if let Some((file, obstacle)) = preloading::obstacle(&CString::new(program.as_os_str().as_bytes())?) {
        bail!("cannot run {} with `{flag}`: {} {obstacle}", name.display(), file.to_string_lossy().escape_debug());
    }
    contracts::users_table()?;
    let directory = data::directory()?;
    let holds = |bytes: &[u8]| directory.as_os_str().as_bytes().iter().any(|byte| bytes.contains(byte));
    ensure!(
        !holds(b":;$"),
        "the dynamic linker cannot load from {}; set MEMTETHER_DATA_DIR to a path with no `:`, `;` or `$`",
        directory.display()
    );
    let mut command = memtether_handover::command(program);
    let mut put_first = |variable: &str, path: &Path| {
        let paths: Vec<_> =
            [path.into()].into_iter().chain(env::var_os(variable).filter(|it| !it.is_empty())).collect();
        command.env(variable, paths.join(OsStr::new(":")));
    };
    // The list of preloads is split at spaces too, but the search path is not.
    if holds(b" ") {
        put_first("LD_LIBRARY_PATH", &directory);
        put_first("LD_PRELOAD", LIBRARY.as_ref());
    } else {
        put_first("LD_PRELOAD", &directory.join(LIBRARY));
    }
    command.arg0(name).args(arguments);
    command.env(memtether_options::VARIABLE, options.to_words());
    // Children may start in other directories.
    if env::var_os(CONTRACTS).is_some() {
        command.env(CONTRACTS, env::join_paths(contracts::users_files().iter().flat_map(std::path::absolute))?);
    }
    Err(command.exec()).with_context(|| format!("cannot run {}", name.display()))
}
