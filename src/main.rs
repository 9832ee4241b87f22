//! The `memtether` executable: a table of commands, chosen by the first argument or by the name it was started under.
#![forbid(unsafe_code)]

#[cfg(feature = "cc")]
mod cc;
#[cfg(any(feature = "cc", feature = "prove"))]
#[cfg_attr(not(feature = "cc"), allow(dead_code))]
mod clang;
mod contracts;
#[cfg(any(feature = "cc", feature = "run", feature = "light"))]
mod data;
mod doctor;
mod environment;
mod help;
#[cfg(feature = "light")]
mod light;
mod manual;
#[cfg(feature = "prove")]
mod prove;
#[cfg(any(feature = "run", feature = "light"))]
mod run;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::ExitCode;

/// The exit status when a command could not do its work.
const CANNOT_RUN: u8 = 2;

struct Command {
    name: &'static str,
    /// One line for the help. A command without one is internal.
    summary: &'static str,
    /// Takes the arguments after the command's name. It answers `--help` itself.
    run: fn(Vec<OsString>) -> anyhow::Result<ExitCode>,
}

#[rustfmt::skip]
const COMMANDS: &[Command] = &[
    #[cfg(feature = "cc")]
    Command { name: "cc", summary: "Compile C into a program that checks itself", run: cc::c },
    #[cfg(feature = "cc")]
    Command { name: "c++", summary: "Compile C++ into a program that checks itself", run: cc::cxx },

    // Checking unmodified programs.
    #[cfg(any(feature = "run", feature = "light"))]
    Command { name: "run", summary: "Check an unmodified program", run: run::main },
    #[cfg(feature = "run")]
    Command { name: "valgrind", summary: "Do the same with Valgrind's flags and formats", run: memtether_report::valgrind_main },

    // Proving them.
    #[cfg(feature = "prove")]
    Command { name: "prove", summary: "Prove functions memory-safe without running them", run: prove::main },

    // Working with findings.
    Command { name: "report", summary: "Merge findings, and write text, HTML, SARIF or JUnit", run: memtether_report::report_main },
    Command { name: "reporter", summary: "", run: memtether_report::reporter_main },

    // Contracts.
    Command { name: "contracts", summary: "List, show, draft and check library contracts", run: contracts::main },

    // The tool itself.
    Command { name: "doctor", summary: "Say what works on this machine, and how to mend the rest", run: doctor::main },
    Command { name: "completions", summary: "Print completions for bash, zsh or fish", run: manual::completions },
    Command { name: "manual", summary: "Print the manual page", run: manual::manual },
    Command { name: "help", summary: "Explain a command, or with `help options` the run-time options", run: help::help },
    Command { name: "version", summary: "Print the version", run: help::version },
];

fn find_command(name: &str) -> anyhow::Result<&'static Command> {
    COMMANDS.iter().find(|command| command.name == name).ok_or_else(|| {
        match memtether_options::nearest(name, listed_commands().map(|command| command.name)) {
            Some(near) => anyhow::anyhow!("unknown command `{name}`; did you mean `{near}`?"),
            None => anyhow::anyhow!("unknown command `{name}`; `memtether help` lists them"),
        }
    })
}

fn listed_commands() -> impl Iterator<Item = &'static Command> {
    COMMANDS.iter().filter(|command| !command.summary.is_empty())
}

/// The command that a link such as `memtether-cc` stands for.
fn linked_command(program: &Path) -> Option<&'static Command> {
    let name = program.file_name()?.to_str()?;
    let name = name.strip_prefix("memtether-").unwrap_or(name);
    COMMANDS.iter().find(|command| command.name == name)
}

/// This executable, to be given a command, whatever name it was started under.
fn own_command() -> std::io::Result<std::process::Command> {
    let mut command = std::process::Command::new(std::env::current_exe()?);
    command.arg0("memtether");
    Ok(command)
}

/// Cargo cannot name a program `memtether-c++`, so the first run adds that name beside the `memtether-cc` it installed.
fn complete_installation() -> std::io::Result<()> {
    let installed = std::env::current_exe()?.with_file_name("memtether-cc");
    if installed.exists() {
        std::os::unix::fs::symlink("memtether-cc", installed.with_file_name("memtether-c++"))?;
    }
    Ok(())
}

fn dispatch() -> anyhow::Result<ExitCode> {
    let mut arguments = std::env::args_os();
    let command = match linked_command(arguments.next().unwrap_or_default().as_ref()) {
        Some(command) => command,
        None => find_command(match &*arguments.next().unwrap_or_default().to_string_lossy() {
            "" | "--help" | "-h" => "help",
            "--version" | "-V" => "version",
            name => name,
        })?,
    };
    (command.run)(arguments.collect())
}

fn main() -> ExitCode {
    // It fails, harmlessly, when the link exists or the directory is not ours.
    complete_installation().ok();
    dispatch().unwrap_or_else(|error| {
        eprintln!("memtether: {error:#}");
        ExitCode::from(CANNOT_RUN)
    })
}
