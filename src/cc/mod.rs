//! `memtether cc` and `memtether c++`: clang, with the pass added to each compilation and the runtime to each link.
//!
//! The driver only adds flags and then becomes clang, so every feature of clang's own driver keeps working.

mod arguments;
mod checks;
mod compile;
mod link;
mod plugin;
mod response_file;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::clang::{self, Clang};
use crate::data;
use arguments::Request;

const HELP: &str = "\
Compile and link as clang does. The program that comes out checks itself.

Usage: memtether cc  [--checks=LIST] CLANG-ARGUMENTS
       memtether c++ [--checks=LIST] CLANG-ARGUMENTS

  memtether cc -O2 main.c -o main && ./main
  make CC=memtether-cc CXX=memtether-c++

  --checks=LIST   Only some of address, uninit, leak and undefined. The default is all four.
                  pointer-range, pointer-pair and type are stricter: --checks=default,type.
                  thread, the race checks, may be listed alone or with them. Give it when linking too.
                  -fsanitize=address, memory, leak, undefined and thread choose checks too.

Environment:
  MEMTETHER_CLANG      The clang to use, instead of the newest on PATH.
  MEMTETHER_DATA_DIR   Where the runtime is kept. Checked programs load it from there.
  MEMTETHER_OPTIONS    Read by the checked program; see `memtether help options`.
";

pub fn c(arguments: Vec<OsString>) -> Result<ExitCode> {
    drive("--driver-mode=gcc", arguments)
}

pub fn cxx(arguments: Vec<OsString>) -> Result<ExitCode> {
    drive("--driver-mode=g++", arguments)
}

fn drive(mode: &str, arguments: Vec<OsString>) -> Result<ExitCode> {
    if arguments == ["--help"] {
        return crate::help::print(HELP);
    }
    let request = Request::read(arguments)?;
    let clang = Clang::find()?;
    let data = data::directory()?;
    let mut command = clang.command();
    command.arg(mode);

    let mut before = vec!["-idirafter".into(), data.join("include").into()];
    let mut after = Vec::new();
    if !request.checks.is_empty() {
        if request.has_input {
            before.push(joined("-fpass-plugin=", plugin::path(&clang, &data)?));
        }
        // A compiler cache keys on the command line, and sees neither the environment nor what is in the plugin.
        before.push(format!("-D__MEMTETHER__=\"{} {}\"", request.checks, env!("PASS_DIGEST")).into());
        before.extend(compile::before_users_flags(&request).into_iter().map(OsString::from));
        after.extend(compile::AFTER_USERS_FLAGS.iter().map(OsString::from));
        after.extend(compile::for_undefined_behavior(&request).into_iter().map(OsString::from));
        command.env("MEMTETHER_CHECKS", request.checks.to_string());
    }
    if let Some(linkage) = request.linkage {
        before.extend(link::flags(linkage, request.checks, &clang, &data)?);
        if request.selection.links_libfuzzer && !request.flags.contains(&"-shared".into()) {
            after.extend(link::libfuzzer(&clang)?);
        }
    }
    command.args(maybe_unused(before)).args(request.flags).args(maybe_unused(after)).args(request.operands);
    Err(command.exec()).with_context(|| format!("cannot start {clang}"))
}

/// Keeps clang from warning, and `-Werror` from failing, where one of our flags does not apply.
fn maybe_unused(flags: Vec<OsString>) -> impl Iterator<Item = OsString> {
    ["--start-no-unused-arguments".into()].into_iter().chain(flags).chain(["--end-no-unused-arguments".into()])
}

fn joined(flag: &str, value: impl AsRef<std::ffi::OsStr>) -> OsString {
    let mut joined = OsString::from(flag);
    joined.push(value);
    joined
}
