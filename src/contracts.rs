//! `memtether contracts`: the built-in table, and tools for writing one's own contracts.

use anyhow::{Context, Result, bail};
use memtether_contracts::{BUILT_IN, Error, File, Table};
use memtether_headers::Compiler;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

const HELP: &str = "\
Usage: memtether contracts ACTION [-- COMPILER-ARGS…]

A contract says what a library function needs and does. MEMTETHER_CONTRACTS names files of your
own contracts, separated by colons. The C compiler that reads headers is $CC, or else cc.

Actions:
  --list             Print the functions whose calls are checked, one a line
  --show NAME…       Print the built-in contracts of these functions
  --draft HEADER…    Print contracts made from the prototypes and attributes in these headers
  --check FILE…      Hold files of contracts against the headers that they name
";

pub fn main(arguments: Vec<OsString>) -> Result<ExitCode> {
    let mut parts = arguments.splitn(2, |argument| argument == "--");
    let Some((action, operands)) = parts.next().and_then(<[_]>::split_first) else { bail!("no action\n\n{HELP}") };
    let flags = parts.next().unwrap_or_default();
    let action = action.to_string_lossy();
    let text = match (&*action, operands) {
        ("--help" | "-h", _) => HELP.into(),
        ("--list", []) => list()?,
        ("--show", [_, ..]) => words(operands)?.into_iter().map(show).collect::<Result<_>>()?,
        ("--draft", [_, ..]) => memtether_headers::draft(&words(operands)?, &compiler(flags)?)?,
        ("--check", [_, ..]) => return check(operands, compiler(flags)?),
        ("--list", _) => bail!("`--list` takes nothing more"),
        ("--show" | "--draft" | "--check", []) => bail!("`{action}` needs something to act on\n\n{HELP}"),
        _ => bail!("unknown action `{action}`\n\n{HELP}"),
    };
    crate::help::print(&text)
}

/// As for make, `$CC` may be several words, such as `ccache gcc -std=c11`.
fn compiler(flags: &[OsString]) -> Result<Compiler> {
    let named = env::var_os("CC").unwrap_or_default();
    let command = match crate::environment::is_executable(named.as_ref()) {
        true => vec![named],
        false => memtether_options::split(&named.to_string_lossy()).context("CC")?.iter().map(OsString::from).collect(),
    };
    Ok(Compiler { command, arguments: flags.into() })
}

/// The files that `MEMTETHER_CONTRACTS` names.
pub fn users_files() -> Vec<PathBuf> {
    let paths = env::var_os(memtether_contracts::VARIABLE).unwrap_or_default();
    env::split_paths(&paths).filter(|path| !path.as_os_str().is_empty()).collect()
}

pub fn users_table() -> Result<Table> {
    let mut table = Table::default();
    for path in users_files() {
        table.add(&read(&path, File::parse)?);
    }
    Ok(table)
}

/// Gives a file of contracts to `parse`, and puts its name before a mistake.
pub fn read<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T, Error>) -> Result<T> {
    let bytes = fs::read(path).with_context(|| format!("cannot read the contracts in `{}`", path.display()))?;
    parse(&String::from_utf8_lossy(&bytes)).map_err(|error| anyhow::anyhow!("{}:{error}", path.display()))
}

fn words(operands: &[OsString]) -> Result<Vec<&str>> {
    operands.iter().map(|word| word.to_str().with_context(|| format!("`{}` is not UTF-8", word.display()))).collect()
}

fn list() -> Result<String> {
    let users = users_table()?;
    let built_in = BUILT_IN.contracts().filter(|contract| users.lookup(contract.name()).is_none());
    let checked = built_in.chain(users.contracts()).filter(|contract| contract.checks_anything());
    let mut names: Vec<_> = checked.map(|contract| format!("{}\n", contract.name())).collect();
    names.sort();
    Ok(names.concat())
}

fn show(name: &str) -> Result<String> {
    for source in memtether_contracts::SOURCES {
        if let Some(lines) = File::parse(source)?.lines_of(name) {
            let lines = source.lines().take(*lines.end()).skip(lines.start() - 1);
            return Ok(lines.flat_map(|line| [line, "\n"]).collect());
        }
    }
    match memtether_options::nearest(name, BUILT_IN.contracts().map(|contract| contract.name())) {
        Some(near) => bail!("`{name}` has no built-in contract; did you mean `{near}`?"),
        None => bail!("`{name}` has no built-in contract"),
    }
}

fn check(paths: &[OsString], mut compiler: Compiler) -> Result<ExitCode> {
    let mut status = ExitCode::SUCCESS;
    let given = compiler.arguments.clone();
    for path in paths.iter().map(Path::new) {
        // A header is looked for beside the file too.
        let beside = Path::new(".").join(path.parent().unwrap_or(path));
        compiler.arguments = [&given[..], &[OsStr::new("-iquote").into(), beside.into()]].concat();
        let problems = memtether_headers::verify(&read(path, File::parse)?, &compiler)
            .with_context(|| path.display().to_string())?;
        for problem in problems {
            eprintln!("{}: {problem}", path.display());
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}
