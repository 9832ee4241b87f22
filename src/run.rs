//! `memtether run`: reads the command line, finds the program, and becomes the engine.

use std::env;
use std::ffi::{CString, OsString};
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use memtether_options::{Options, ToolName};
use memtether_sys::preloading::{self, Obstacle};

use crate::{data, environment, help};

const ENGINE: &str = "memtether-engine";
const NOT_FOUND: u8 = 127;

const USAGE: &str = "\
Usage: memtether run [OPTIONS] [--] PROGRAM [ARGUMENTS...]

Checks an unmodified program, every instruction of it. Options may also be given in MEMTETHER_OPTIONS.
With --light, it runs natively, and only its heap and its library calls are checked.

";

pub fn main(arguments: Vec<OsString>) -> Result<ExitCode> {
    let mut options = environment::options()?;
    let mut arguments = arguments.into_iter().peekable();
    let (mut is_light, mut own_tool) = (false, None);
    while let Some(flag) = arguments.next_if(|argument| argument.as_bytes().starts_with(b"-")) {
        match flag.to_str().with_context(|| format!("the option {} is not UTF-8", flag.display()))? {
            "--" => break,
            "--light" => is_light = true,
            "--help" | "-h" => return help::print(&format!("{USAGE}{}", memtether_options::help())),
            flag if let Some(path) = flag.strip_prefix("--tool=").filter(|tool| tool.contains('/')) => {
                own_tool = Some(std::path::absolute(path)?);
            }
            flag => options.apply_flag(flag)?,
        }
    }
    ensure!(!is_light || own_tool.is_none(), "`--light` is a form of the memory tool, and goes with no other");
    let Some(name) = arguments.next() else { bail!("no program was named; see `memtether run --help`") };
    let Some(program) = environment::find_program(&name) else {
        eprintln!("memtether: cannot run {}: no such command is on PATH", name.display());
        return Ok(ExitCode::from(NOT_FOUND));
    };
    anchor_paths(&mut options)?;
    let tally =
        std::path::absolute(env::temp_dir())?.join(format!("memtether-{:016x}", RandomState::new().hash_one(0)));
    options.family = Some(format!("{}:{}", std::process::id(), tally.display()));
    if is_light || own_tool.is_none() && options.tool == ToolName::Heap && !needs_translation(&program) {
        #[cfg(feature = "light")]
        return crate::light::run(options, &program, &name, arguments.collect());
        #[cfg(not(feature = "light"))]
        bail!("this memtether was built without the feature `light`");
    }
    let data = data::directory()?;
    options.reporter = own_tool.as_ref().map(|_| data.join(data::REPORTER).to_string_lossy().into());
    let engine = own_tool.unwrap_or_else(|| data.join(ENGINE));
    let error =
        memtether_handover::command(&engine).arg(program).arg(options.to_words()).arg(name).args(arguments).exec();
    Err(error).with_context(|| format!("cannot start {}", engine.display()))
}

/// Whether it is a program that the engine can load, and that no library can be preloaded into.
fn needs_translation(program: &Path) -> bool {
    let obstacle = CString::new(program.as_os_str().as_bytes()).ok().and_then(|path| preloading::obstacle(&path));
    cfg!(feature = "run") && matches!(obstacle, Some((_, Obstacle::Static | Obstacle::OtherLibc)))
}

/// Children may start in other directories.
fn anchor_paths(options: &mut Options) -> Result<()> {
    let patterns = options.json.iter_mut().chain(&mut options.log_file).chain(&mut options.out_file);
    let paths = patterns.map(|path| (path, true)).chain(options.suppressions.iter_mut().map(|path| (path, false)));
    for (path, is_pattern) in paths.filter(|(path, _)| !path.starts_with('/')) {
        if let Some(here) = env::current_dir().context("cannot find the current directory")?.to_str() {
            let here = if is_pattern { memtether_report::literal_pattern(here) } else { here.into() };
            *path = format!("{}/{}", here.trim_end_matches('/'), path.trim_start_matches("./"));
        }
    }
    Ok(())
}
