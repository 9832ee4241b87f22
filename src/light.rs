//! `memtether run --light` and `--tool=heap`: preloads a library into a program, once it is sure that the dynamic linker will obey.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};
use memtether_contracts::VARIABLE as CONTRACTS;
use memtether_options::{Leaks, Options, ToolName};
use object::elf::{EM_X86_64, FileHeader64, PT_INTERP};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache, ReadRef};

use crate::{contracts, data};

/// Linux follows no more `#!` lines than this, and reads no more of each.
const MOST_SCRIPTS: usize = 5;
const LONGEST_LINE: u64 = 256;

pub fn run(mut options: Options, program: &Path, name: &OsStr, arguments: Vec<OsString>) -> Result<ExitCode> {
    let flag = match options.tool {
        ToolName::Memory => "--light",
        ToolName::Heap => "--tool=heap",
        _ => bail!("`--light` is a form of the memory tool, and goes with no other"),
    };
    if options.tool == ToolName::Heap {
        options.leaks = Leaks::No;
    }
    ensure_watchable(program, MOST_SCRIPTS).with_context(|| format!("cannot run {} with `{flag}`", name.display()))?;
    contracts::users_table()?;
    let runtime = data::directory()?.join("libmemtether-light.so");
    ensure!(
        !runtime.as_os_str().as_bytes().iter().any(|byte| b" :".contains(byte)),
        "the dynamic linker cannot preload {}; set MEMTETHER_DATA_DIR to a path with no space or colon",
        runtime.display()
    );
    let preloads = [runtime.into()].into_iter().chain(env::var_os("LD_PRELOAD")).collect::<Vec<OsString>>();

    let mut command = Command::new(program);
    command.arg0(name).args(arguments).env("LD_PRELOAD", preloads.join(OsStr::new(":")));
    command.env(memtether_options::VARIABLE, options.to_words());
    // Children may start in other directories.
    if let Some(paths) = env::var_os(CONTRACTS) {
        command.env(CONTRACTS, env::join_paths(env::split_paths(&paths).flat_map(std::path::absolute))?);
    }
    Err(command.exec()).with_context(|| format!("cannot run {}", name.display()))
}

fn ensure_watchable(program: &Path, scripts_left: usize) -> Result<()> {
    let shown = program.display();
    let file = File::open(program).with_context(|| format!("cannot read {shown}"))?;
    let metadata = file.metadata()?;
    ensure!(metadata.is_file(), "{shown} is not a file");
    let contents = &ReadCache::new(file);
    let start = contents.read_bytes_at(0, metadata.len().min(LONGEST_LINE)).unwrap_or_default();
    if let Some(line) = start.strip_prefix(b"#!") {
        let mut words = line.split(|byte| b" \t\n".contains(byte)).filter(|word| !word.is_empty());
        let interpreter = words.next().filter(|_| scripts_left > 0).context("its `#!` line leads to no program")?;
        return ensure_watchable(OsStr::from_bytes(interpreter).as_ref(), scripts_left - 1);
    }
    let header =
        FileHeader64::<LittleEndian>::parse(contents).ok().filter(|it| it.e_machine(LittleEndian) == EM_X86_64);
    let header =
        header.with_context(|| format!("{shown} is neither an x86-64 program nor a script with a `#!` line"))?;
    let mut segments = header.program_headers(LittleEndian, contents)?.iter();
    let Some(linker) = segments.find(|segment| segment.p_type(LittleEndian) == PT_INTERP) else {
        bail!(
            "{shown} is statically linked, so it makes no library calls to intercept; only the translating tools can watch it"
        );
    };
    let linker = linker.interpreter(LittleEndian, contents)?.unwrap_or_default();
    ensure!(
        linker.ends_with(b"ld-linux-x86-64.so.2"),
        "{shown} does not use glibc; only the translating tools can watch it"
    );
    let (user, group) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
    let sets_user = metadata.mode() & 0o4000 != 0 && metadata.uid() != user;
    let sets_group = metadata.mode() & 0o2010 == 0o2010 && metadata.gid() != group;
    let has_capabilities = user != 0 && rustix::fs::getxattr(program, "security.capability", &mut [0; 0]).is_ok();
    ensure!(
        !sets_user && !sets_group && !has_capabilities,
        "{shown} is set-uid, set-gid or has capabilities, so nothing can be preloaded into it; check a plain copy"
    );
    Ok(())
}
