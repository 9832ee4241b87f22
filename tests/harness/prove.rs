//! Has the prover judge a case's twins.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::build::CONTRACTS;
use crate::case::Case;
use crate::modes::Mode;
use crate::{expectation, support};

struct Verdicts {
    is_proved: bool,
    findings: Vec<Value>,
    text: String,
}

/// The correct twin must be proved. The faulty one must not, and must have the findings expected, among any others.
pub fn check(case: &Case, mode: &Mode, directory: &Path) -> Result<()> {
    fs::create_dir_all(directory)?;
    fs::write(directory.join(CONTRACTS), &case.contracts)?;
    if case.has_correct_twin() {
        let Verdicts { is_proved, findings, text } = prove(case, false, directory)?;
        ensure!(findings.iter().all(|finding| finding["certain"] == false), "a false error:\n{text}");
        match case.known_misses.iter().any(|scope| scope.covers(mode, "-O0")) {
            true => ensure!(!is_proved, "this known miss is now proved; remove its directive"),
            false => ensure!(is_proved, "not proved:\n{text}"),
        }
    }
    if case.expects_something() {
        let Verdicts { is_proved, findings, text } = prove(case, true, directory)?;
        ensure!(!is_proved, "the faulty twin was proved:\n{text}");
        let expected: Vec<_> = case.expectations.iter().filter(|expected| expected.scope.covers(mode, "-O0")).collect();
        let missing = expectation::compare(&expected, &findings, &case.path).missing;
        ensure!(missing.is_empty(), "{}\n{text}", missing.join("\n"));
        case.stderr.iter().try_for_each(|wanted| {
            ensure!(text.contains(wanted), "the output lacks `{wanted}`:\n{text}");
            Ok(())
        })?;
    }
    Ok(fs::remove_dir_all(directory)?)
}

fn prove(case: &Case, is_bad: bool, directory: &Path) -> Result<Verdicts> {
    let mut command = support::memtether();
    command.current_dir(directory).args(["prove", "--all", "--json=verdicts.jsonl", "--contracts", CONTRACTS]);
    command.args(case.options.iter().map(|option| format!("--{option}"))).arg(&case.path);
    let output = command.args(["--", &format!("-DBAD={}", u8::from(is_bad))]).args(&case.flags).output()?;
    ensure!(matches!(output.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&output.stderr));
    let lines = fs::read_to_string(directory.join("verdicts.jsonl"))?;
    let functions: Vec<Value> = lines.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let is_safe = |one: &Value| one["verdict"] == "safe" && (one["function"] != "main" || one["requires"][0].is_null());
    Ok(Verdicts {
        is_proved: functions.iter().all(is_safe),
        findings: functions.iter().filter_map(|one| one["findings"].as_array()).flatten().cloned().collect(),
        text: String::from_utf8_lossy(&output.stdout).into(),
    })
}
