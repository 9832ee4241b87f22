//! `memtether contracts`: the built-in table, and tools for writing one's own contracts.

use anyhow::{Context, Result, bail};
use memtether_contracts::{BUILT_IN, File, Table};
use memtether_headers::Compiler;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;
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
    let program = env::var_os("CC").filter(|program| !program.is_empty()).unwrap_or("cc".into());
    let compiler = Compiler { program, arguments: parts.next().unwrap_or_default().to_vec() };
    let action = action.to_string_lossy();
    let text = match (&*action, operands) {
        ("--help" | "-h", _) => HELP.into(),
        ("--list", []) => list()?,
        ("--show", [_, ..]) => words(operands)?.into_iter().map(show).collect::<Result<_>>()?,
        ("--draft", [_, ..]) => memtether_headers::draft(&words(operands)?, &compiler)?,
        ("--check", [_, ..]) => return check(operands, compiler),
        ("--list", _) => bail!("`--list` takes nothing more"),
        ("--show" | "--draft" | "--check", []) => bail!("`{action}` needs something to act on\n\n{HELP}"),
        _ => bail!("unknown action `{action}`\n\n{HELP}"),
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// The contracts in the files that `MEMTETHER_CONTRACTS` names.
pub fn users_table() -> Result<Table> {
    let mut table = Table::default();
    let paths = env::var_os(memtether_contracts::VARIABLE).unwrap_or_default();
    for path in env::split_paths(&paths).filter(|path| !path.as_os_str().is_empty()) {
        table.add(&read(&path)?);
    }
    Ok(table)
}

fn read(path: &Path) -> Result<File> {
    let bytes = fs::read(path).with_context(|| format!("cannot read the contracts in `{}`", path.display()))?;
    File::parse(&String::from_utf8_lossy(&bytes)).map_err(|error| anyhow::anyhow!("{}:{error}", path.display()))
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
        let problems =
            memtether_headers::verify(&read(path)?, &compiler).with_context(|| path.display().to_string())?;
        for problem in problems {
            eprintln!("{}: {problem}", path.display());
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}
