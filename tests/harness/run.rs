//! Runs a case's twins and judges what they did.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use memtether_options::Options;
use serde_json::Value;

use crate::build::{Build, CONTRACTS, PROGRAM};
use crate::case::Case;
use crate::expectation::{self, Differences};
use crate::modes::Mode;
use crate::{snapshot, support};

const TIME_LIMIT: Duration = Duration::from_secs(60);
const FINDINGS: &str = "findings.jsonl";

struct Outcome {
    status: ExitStatus,
    stdout: String,
    stderr: String,
    findings: Vec<Value>,
}

/// The directory is kept after a failure.
pub fn check(case: &Case, mode: &Mode, directory: &Path) -> Result<()> {
    fs::remove_dir_all(directory).ok();
    let clangs = if case.clangs.is_empty() { &vec![support::default_clang()] } else { &case.clangs };
    let plain = Build { case, clang: &clangs[0], level: &case.levels[0], is_bad: false, is_checked: false };
    let native = case.has_correct_twin().then(|| execute(plain, None, &directory.join("plain"))).transpose()?;

    for (index, (clang, level)) in
        clangs.iter().flat_map(|clang| case.levels.iter().map(move |level| (clang, level))).enumerate()
    {
        let correct = Build { clang, level, is_checked: mode.launcher.is_none(), ..plain };
        let twin = |build: Build, judge: &dyn Fn(&Outcome) -> Result<()>| {
            let name = format!("{}{level}-BAD={}", clang.replace('/', "-"), u8::from(build.is_bad));
            let directory = directory.join(name);
            let outcome = execute(build, Some(mode), &directory)?;
            judge(&outcome).map_err(|error| {
                anyhow::anyhow!("{error:#}\nin {}, whose stderr was:\n{}", directory.display(), outcome.stderr)
            })
        };
        if let Some(native) = &native {
            twin(correct, &|outcome| judge_correct(outcome, native))?;
        }
        if case.expects_something() {
            twin(Build { is_bad: true, ..correct }, &|outcome| {
                judge_faulty(outcome, case, mode, level)?;
                if case.has_snapshot && index == 0 { snapshot::check(case, mode, &outcome.stderr) } else { Ok(()) }
            })?;
        }
    }
    Ok(fs::remove_dir_all(directory)?)
}

fn judge_correct(checked: &Outcome, native: &Outcome) -> Result<()> {
    ensure!(native.status.code().is_some(), "the plain build itself ended with {}", native.status);
    ensure!(checked.findings.is_empty(), "a false alarm");
    ensure!(checked.status == native.status, "ended with {}, and a plain build with {}", checked.status, native.status);
    ensure!(checked.stdout == native.stdout, "printed:\n{}\nand a plain build:\n{}", checked.stdout, native.stdout);
    Ok(())
}

fn judge_faulty(outcome: &Outcome, case: &Case, mode: &Mode, level: &str) -> Result<()> {
    let expected: Vec<_> = case.expectations.iter().filter(|expected| expected.scope.covers(mode, level)).collect();
    let Differences { missing, unexpected } = expectation::compare(&expected, &outcome.findings, &case.path);
    if unexpected.is_empty() && case.known_misses.iter().any(|scope| scope.covers(mode, level)) {
        ensure!(!missing.is_empty(), "this known miss is now caught; remove its directive");
        return Ok(());
    }
    ensure!(missing.is_empty() && unexpected.is_empty(), "{}", [missing, unexpected].concat().join("\n"));
    match case.status {
        Some(status) => ensure!(outcome.status.code() == Some(status), "ended with {}, not {status}", outcome.status),
        None => ensure!(outcome.findings.is_empty() || !outcome.status.success(), "exited with 0 after a finding"),
    }
    case.stderr.iter().try_for_each(|text| {
        ensure!(outcome.stderr.contains(text), "stderr lacks `{text}`");
        Ok(())
    })
}

/// Builds and runs the program: in `mode`, or natively.
fn execute(build: Build, mode: Option<&Mode>, directory: &Path) -> Result<Outcome> {
    build.make(directory)?;
    let case = build.case;
    let case_directory = case.path.parent().unwrap_or(&case.path).to_string_lossy();
    let json = format!("json={}", directory.join(FINDINGS).display());
    let words = case.options.iter().map(|word| word.replace("{dir}", &case_directory)).chain([json]);

    let mut command = Command::new(directory.join(PROGRAM));
    if let Some(launcher) = mode.and_then(|mode| mode.launcher) {
        command = support::memtether();
        command.args(launcher).args(words.map(|word| format!("--{word}"))).args(["--", PROGRAM]);
    } else {
        let mut options = Options::default();
        words.into_iter().try_for_each(|word| options.apply_flag(&word))?;
        command.env(memtether_options::VARIABLE, options.to_words());
    }
    command.env(memtether_contracts::VARIABLE, directory.join(CONTRACTS));
    command.args(&case.arguments).envs(case.environment.iter().cloned()).current_dir(directory).stdin(Stdio::null());
    command.stdout(File::create(directory.join("stdout"))?).stderr(File::create(directory.join("stderr"))?);
    let status = finish(&mut command).with_context(|| format!("in {}", directory.display()))?;

    let read = |name| String::from_utf8_lossy(&fs::read(directory.join(name)).unwrap_or_default()).into_owned();
    let findings = read(FINDINGS).lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    Ok(Outcome { status, stdout: read("stdout"), stderr: read("stderr"), findings })
}

fn finish(command: &mut Command) -> Result<ExitStatus> {
    let (mut child, start) = (command.spawn()?, Instant::now());
    while start.elapsed() < TIME_LIMIT {
        match child.try_wait()? {
            Some(status) => return Ok(status),
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    }
    child.kill()?;
    child.wait()?;
    bail!("still running after {TIME_LIMIT:?}")
}
