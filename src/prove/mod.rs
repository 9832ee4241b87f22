//! `memtether prove`: has clang turn sources into IR, runs the prover on it, and reports.

mod annotations;
mod compile;
mod database;
mod output;
mod progress;

use anyhow::{Context, Result, anyhow, bail, ensure};
use compile::Unit;
use memtether_prover::{Contracts, FunctionReport, STACK_SIZE, Settings, Verdict};
use memtether_prover_ir::Program;
use progress::Progress;
use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, thread};

const HELP: &str = "\
Usage: memtether prove [OPTIONS] FILE… [-- COMPILER-ARGS…]
       memtether prove [OPTIONS] -p BUILD-DIR [FILE…] [-- COMPILER-ARGS…]

Prove functions memory-safe without running them. Each gets a verdict: safe, under the
preconditions shown; unsafe, with an error that is certain; or unknown.

Options:
  -p BUILD-DIR       Take the files and their flags from BUILD-DIR/compile_commands.json
  --json=PATH        Write one JSON object for each function
  --contracts=PATH   Read contracts from this file, as from those in MEMTETHER_CONTRACTS
  --entry=NAME       Take this function, like `main`, as the start of a program
  --quick            Analyse each function once, and cheaply. This proves less
  --all              Show every verdict and every doubt, however many there are

The exit status is 0 if there is no certain error, 1 if there is one, and 2 if it could not run.
";

/// Functions from here are the system's, and are not reported on.
const SYSTEM_HEADERS: [&str; 3] = ["/usr/include", "/usr/lib", "/usr/bin/../lib"];

#[derive(Default)]
struct Request {
    files: Vec<PathBuf>,
    build: Option<PathBuf>,
    json: Option<PathBuf>,
    contracts: Vec<PathBuf>,
    settings: Settings,
    all: bool,
    compiler_arguments: Vec<OsString>,
}

impl Request {
    /// Gives nothing if help is asked for.
    fn parse(arguments: Vec<OsString>) -> Result<Option<Self>> {
        let (mut request, mut arguments) = (Self::default(), arguments.into_iter());
        while let Some(argument) = arguments.next() {
            let mut parts = argument.as_bytes().splitn(2, |&byte| byte == b'=');
            let (flag, attached) = (parts.next().unwrap_or_default(), parts.next().map(std::ffi::OsStr::from_bytes));
            let mut path = || {
                let value = attached.map(OsString::from).or_else(|| arguments.next()).filter(|value| !value.is_empty());
                value.map(PathBuf::from).with_context(|| format!("`{}` needs a value", flag.escape_ascii()))
            };
            match flag {
                b"--help" | b"-h" => return Ok(None),
                b"--" => request.compiler_arguments.extend(&mut arguments),
                b"--all" => request.all = true,
                b"--quick" => request.settings.is_quick = true,
                b"--entry" => _ = request.settings.entries.insert(path()?.to_string_lossy().into()),
                b"-p" => request.build = Some(path()?),
                b"--json" => request.json = Some(path()?),
                b"--contracts" => request.contracts.push(path()?),
                [b'-', ..] => bail!("unknown option `{}`; the compiler's arguments go after `--`", argument.display()),
                _ => request.files.push(argument.into()),
            }
        }
        ensure!(request.build.is_some() || !request.files.is_empty(), "no file to prove\n\n{HELP}");
        request.contracts.extend(crate::contracts::users_files());
        Ok(Some(request))
    }

    fn units(&self) -> Result<Vec<Unit>> {
        let mut units = match &self.build {
            Some(build) => database::read(build, &self.files)?,
            None => self
                .files
                .iter()
                .map(|file| Unit { file: file.clone(), directory: ".".into(), arguments: Vec::new() })
                .collect(),
        };
        let mut seen = HashSet::new();
        let mut identities = Vec::new();
        for unit in &mut units {
            let path = unit.directory.join(&unit.file);
            identities.push(fs::canonicalize(path).with_context(|| format!("cannot read {}", unit.file.display()))?);
            unit.arguments.extend(self.compiler_arguments.iter().cloned());
        }
        let json = self.json.as_ref().and_then(|json| fs::canonicalize(json).ok());
        ensure!(
            json.is_none_or(|json| !identities.contains(&json)),
            "`--json` names a source file, which it would replace"
        );
        Ok(units
            .into_iter()
            .zip(identities)
            .filter_map(|(unit, identity)| seen.insert(identity).then_some(unit))
            .collect())
    }
}

pub fn main(arguments: Vec<OsString>) -> Result<ExitCode> {
    let Some(request) = Request::parse(arguments)? else { return crate::help::print(HELP) };
    let worker = thread::Builder::new().stack_size(STACK_SIZE).spawn(move || prove(&request));
    worker.context("cannot start a thread")?.join().map_err(|_| anyhow!("the prover failed"))?
}

fn prove(request: &Request) -> Result<ExitCode> {
    let mut contracts = Contracts::default();
    for path in &request.contracts {
        crate::contracts::read(path, |text| contracts.add(text))?;
    }
    let program = Program::link(compile::all(&request.units()?)?);
    annotations::read(&program, &mut contracts)?;
    let defined: HashSet<_> = program.functions().map(|id| &program.function(id).name).collect();
    if let Some(entry) = request.settings.entries.iter().find(|entry| !defined.contains(entry)) {
        bail!("`--entry` names `{entry}`, which these files do not define");
    }
    // Opening the file first reports a bad path before the long part, and after the sources are known to be good.
    let create = |path: &PathBuf| File::create(path).with_context(|| format!("cannot write {}", path.display()));
    let json = request.json.as_ref().map(create).transpose()?;
    let progress = Progress::new("proving");
    let mut reports =
        memtether_prover::prove(&program, &contracts, &request.settings, |done, total| progress.show(done, total));
    drop(progress);
    reports.retain(|report| !report.file.is_empty() && !is_system_header(report.file.as_ref()));
    // A function in a header has a verdict from each file that includes it, and the worst stands.
    reports.sort_by(|a, b| (&a.file, a.line, &a.function, a.verdict).cmp(&(&b.file, b.line, &b.function, b.verdict)));
    reports.dedup_by(|a, b| (&a.file, a.line, &a.function) == (&b.file, b.line, &b.function));
    if let Some(json) = json {
        write_json(json, &reports).context("cannot write the JSON file")?;
    }
    let is_unsafe = reports.iter().any(|report| report.verdict == Verdict::Unsafe);
    crate::help::print(&output::text(&reports, request.all)).map(|_| u8::from(is_unsafe).into())
}

fn is_system_header(file: &Path) -> bool {
    SYSTEM_HEADERS.iter().any(|directory| file.starts_with(directory))
}

fn write_json(file: File, reports: &[FunctionReport]) -> Result<()> {
    let mut out = BufWriter::new(file);
    for report in reports {
        serde_json::to_writer(&mut out, report)?;
        writeln!(out)?;
    }
    Ok(out.flush()?)
}
