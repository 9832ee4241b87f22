//! No program that is proved safe may have a finding when it runs. `docs/prove.md` says how to run more of them.

mod generate;
mod mutate;
#[allow(dead_code, reason = "each test uses its own part")]
#[path = "../support/mod.rs"]
mod support;

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use fastrand::Rng;
use serde_json::Value;

const BATCH: u64 = 200;
/// The status with which a program ends on its first finding.
const FAULT: i32 = 99;
const HEADERS: &str = "alloca assert ctype stdarg stdbool stddef stdint stdio stdlib string unistd";

/// C source whose names at file scope end in `_SEED`, so that many fit in one file. It starts at `main_SEED`.
struct Program {
    seed: u64,
    source: String,
    /// Whether it has globals that a run changes, so that each run needs a process of its own.
    has_state: bool,
}

#[derive(Debug, Default)]
struct Tally {
    programs: usize,
    proved: usize,
    proved_quickly: usize,
    faulted: usize,
    /// Those with a certain error, and the seeds of the ones that no input tried here made fault.
    certain: usize,
    unconfirmed: Vec<u64>,
    unsound: Vec<u64>,
}

#[test]
fn generated_programs() {
    check("generated", 200, |seed| Some(generate::program(seed)));
}

#[test]
fn mutants_of_the_cases() {
    let cases = mutate::cases(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/prove"));
    check("mutants", 24, |seed| mutate::mutant(&cases[Rng::with_seed(seed).usize(..cases.len())], seed));
}

fn check(name: &str, usual_count: u64, make: impl Fn(u64) -> Option<Program>) {
    let number = |variable, default| env::var(variable).map_or(default, |text| text.parse().unwrap());
    let first = number("FIRST_SEED", 0);
    let end = first + number("PROGRAMS", usual_count);
    let mut tally = Tally::default();
    for start in (first..end).step_by(BATCH as usize) {
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("soundness/{name}-{start}"));
        fs::create_dir_all(&directory).unwrap();
        let programs = that_compile((start..end.min(start + BATCH)).filter_map(&make).collect(), &directory);
        check_batch(&programs, &directory, &mut tally);
        fs::remove_dir_all(directory).unwrap();
    }
    println!("{name}: {tally:?}");
    assert!(tally.unsound.is_empty(), "proved, but not safe: {:?}", tally.unsound);
    // Without both, the test would show nothing.
    assert!(tally.programs < 20 || tally.proved > 0 && tally.faulted > 0, "{tally:?}");
}

fn write_sources(programs: &[Program], directory: &Path) {
    let headers: String = HEADERS.split(' ').map(|header| format!("#include <{header}.h>\n")).collect();
    let sources = programs.iter().map(|program| format!("#line 1 \"{}.c\"\n{}\n", program.seed, program.source));
    fs::write(directory.join("programs.c"), headers + &sources.collect::<String>()).unwrap();
}

fn that_compile(mut programs: Vec<Program>, directory: &Path) -> Vec<Program> {
    write_sources(&programs, directory);
    let mut clang = Command::new(support::default_clang());
    let output = clang.args(["-fsyntax-only", "-ferror-limit=0", "-w", "programs.c"]);
    let errors = String::from_utf8(output.current_dir(directory).output().unwrap().stderr).unwrap();
    let wrong: BTreeSet<u64> = errors.lines().filter_map(|line| line.split_once(".c:")?.0.parse().ok()).collect();
    programs.retain(|program| !wrong.contains(&program.seed));
    write_sources(&programs, directory);
    programs
}

fn output_of(command: &mut Command, directory: &Path, statuses: &[i32]) -> String {
    let output = command.current_dir(directory).output().unwrap();
    let is_fine = output.status.code().is_some_and(|status| statuses.contains(&status));
    assert!(is_fine, "in {}: {}", directory.display(), String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

/// The verdict on each program's start. One with a precondition counts as unknown.
fn verdicts(programs: &[Program], options: &[&str], directory: &Path) -> HashMap<String, String> {
    let mut command = support::memtether();
    command.args(["prove", "--json=verdicts.jsonl", "programs.c"]).args(options);
    command.args(programs.iter().map(|program| format!("--entry=main_{}", program.seed)));
    output_of(&mut command, directory, &[0, 1]);
    let verdict = |line: &str| {
        let report: Value = serde_json::from_str(line).unwrap();
        let verdict = report["verdict"].as_str().filter(|_| report["requires"][0].is_null()).unwrap_or("unknown");
        (report["function"].as_str().unwrap().into(), verdict.into())
    };
    fs::read_to_string(directory.join("verdicts.jsonl")).unwrap().lines().map(verdict).collect()
}

/// The seeds of the programs that some input makes fault.
fn faulting(programs: &[Program], directory: &Path) -> BTreeSet<u64> {
    let row = |program: &Program| {
        let letters: String = mutate::letters(&program.source).iter().map(|letter| format!("\\{letter:03o}")).collect();
        format!("{{{0}, (int (*)(void))main_{0}, {1}, \"{letters}\"}},\n", program.seed, u8::from(program.has_state))
    };
    fs::write(directory.join("table.h"), programs.iter().map(row).collect::<String>()).unwrap();
    fs::write(directory.join("driver.c"), include_str!("driver.c")).unwrap();
    let mut compiler = support::memtether();
    compiler.args([
        "cc",
        "--checks=address,uninit",
        "-O0",
        "-w",
        &format!("-DFAULT={FAULT}"),
        "driver.c",
        "-o",
        "driver",
    ]);
    output_of(&mut compiler, directory, &[0]);
    let mut driver = support::command(directory.join("driver"));
    driver.env(memtether_options::VARIABLE, format!("halt-on-error=yes error-exitcode={FAULT}"));
    output_of(&mut driver, directory, &[0, FAULT]).lines().map(|seed| seed.parse().unwrap()).collect()
}

fn check_batch(programs: &[Program], directory: &Path, tally: &mut Tally) {
    let [full, quick] = [&[][..], &["--quick"]].map(|options| verdicts(programs, options, directory));
    let faulting = faulting(programs, directory);
    for Program { seed, source, .. } in programs {
        let ([full, quick], faults) =
            ([&full, &quick].map(|all| &all[&format!("main_{seed}")]), faulting.contains(seed));
        tally.programs += 1;
        tally.proved += usize::from(full == "safe");
        tally.proved_quickly += usize::from(quick == "safe");
        tally.faulted += usize::from(faults);
        tally.certain += usize::from(full == "unsafe");
        tally.unconfirmed.extend((full == "unsafe" && !faults).then_some(seed));
        // The two must not contradict each other either.
        if (full == "safe" || quick == "safe") && (faults || full == "unsafe") {
            println!("{full}, or with --quick {quick}:\n{source}");
            tally.unsound.push(*seed);
        }
    }
}
