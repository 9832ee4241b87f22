//! `memtether help` and `memtether version`.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};

pub fn help(arguments: Vec<OsString>) -> Result<ExitCode> {
    match arguments.first().map(|topic| topic.to_string_lossy()).as_deref() {
        None | Some("--help" | "-h") => print(&overview()),
        Some("options") => print(&format!("{OPTIONS_PREFACE}\n{}", memtether_options::help())),
        Some(name) => (crate::find_command(name)?.run)(vec!["--help".into()]),
    }
}

pub fn version(_: Vec<OsString>) -> Result<ExitCode> {
    print(concat!("memtether ", env!("CARGO_PKG_VERSION"), "\n"))
}

/// Prints a command's whole output. A reader that stops early, such as `head`, is no error.
pub fn print(text: &str) -> Result<ExitCode> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error).context("cannot write the output"),
        _ => Ok(ExitCode::SUCCESS),
    }
}

const OPTIONS_PREFACE: &str = "\
These are flags of `memtether run`. A program built by `memtether cc` reads the same words,
without the dashes, from the environment: MEMTETHER_OPTIONS=\"json=out.json halt-on-error=yes\".
";

const FIRST_STEPS: &str = "\
If you can rebuild it:   make CC=memtether-cc CXX=memtether-c++ && ./program
If you cannot:           memtether run ./program
In place of valgrind:    memtether-valgrind --leak-check=full ./program

`memtether help COMMAND` explains a command.
";

fn overview() -> String {
    let commands: String =
        crate::listed_commands().map(|command| format!("  {:<13}{}\n", command.name, command.summary)).collect();
    format!(
        "{}.\n\nUsage: memtether COMMAND [ARGUMENTS]\n\nCommands:\n{commands}\n{FIRST_STEPS}",
        env!("CARGO_PKG_DESCRIPTION")
    )
}
