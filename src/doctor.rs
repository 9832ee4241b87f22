//! `memtether doctor`: tries each engine on this machine, as a user would, and says how to mend what fails.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode, Output};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

const HELP: &str = "\
Say what works on this machine, and how to mend what does not.

Usage: memtether doctor

It builds and runs a few tiny programs in a temporary directory. The exit status is 1 if any of them fails.
";

const OVERFLOW: &str = "#include <stdlib.h>\n\
    int main(void) { volatile char *volatile block = (char *)malloc(8); block[8] = 1; free((void *)block); }\n";

struct Probe {
    name: &'static str,
    is_built: bool,
    /// Works in the directory given.
    run: fn(&Path) -> Result<()>,
    /// Added where the failure does not itself say what to do.
    advice: &'static str,
}

const PROBES: &[Probe] = &[
    Probe { name: "cc finds a bug in C", is_built: cfg!(feature = "cc"), run: |at| catches(at, &["cc"]), advice: "" },
    Probe {
        name: "c++ finds a bug in C++",
        is_built: cfg!(feature = "cc"),
        run: |at| catches(at, &["c++", "-x", "c++"]),
        advice: "",
    },
    Probe {
        name: "cc -static finds a bug",
        is_built: cfg!(feature = "cc-static"),
        run: |at| catches(at, &["cc", "-static"]),
        advice: "",
    },
    Probe {
        name: "sources with ASan's annotations compile",
        is_built: cfg!(feature = "cc"),
        run: |at| with_source(at, "#include <sanitizer/asan_interface.h>\n", &["cc", "-fsyntax-only"]),
        advice: "The header is in the package libclang-rt-N-dev, where N is clang's version.",
    },
    Probe {
        name: "run starts an unmodified program",
        is_built: cfg!(feature = "run"),
        run: |at| memtether(at, &["run", "--", "true"]),
        advice: "",
    },
    Probe {
        name: "run --light starts one",
        is_built: cfg!(feature = "light"),
        run: |at| memtether(at, &["run", "--light", "--", "true"]),
        advice: "",
    },
    Probe {
        name: "valgrind takes Valgrind's flags",
        is_built: cfg!(feature = "run"),
        run: |at| memtether(at, &["valgrind", "--leak-check=full", "--log-file=log", "true"]),
        advice: "It also reads `VALGRIND_OPTS` and `~/.valgrindrc`.",
    },
    Probe {
        name: "prove reads a C file",
        is_built: cfg!(feature = "prove"),
        run: |at| with_source(at, "int first(const int *row) { return row[0]; }\n", &["prove"]),
        advice: "",
    },
    Probe {
        name: "MEMTETHER_OPTIONS is valid",
        is_built: true,
        run: |_| crate::environment::options().map(drop),
        advice: "",
    },
];

pub fn main(arguments: Vec<OsString>) -> Result<ExitCode> {
    if arguments == ["--help"] {
        return crate::help::print(HELP);
    }
    ensure!(arguments.is_empty(), "`doctor` takes no arguments");
    let directory = env::temp_dir().join(format!("memtether-doctor-{}", std::process::id()));
    fs::create_dir(&directory).with_context(|| format!("cannot create {}", directory.display()))?;
    let mut status = ExitCode::SUCCESS;
    for probe in PROBES.iter().filter(|probe| probe.is_built) {
        let verdict = match (probe.run)(&directory) {
            Ok(()) => format!("ok      {}\n", probe.name),
            Err(error) => {
                status = ExitCode::FAILURE;
                let explanation = format!("{error:#}\n{}", probe.advice);
                let lines = explanation.lines().filter(|line| !line.is_empty());
                lines.fold(format!("FAILED  {}\n", probe.name), |text, line| text + "        " + line + "\n")
            }
        };
        _ = crate::help::print(&verdict)?;
    }
    if crate::environment::find_program("gdb".as_ref()).is_none() {
        _ = crate::help::print("absent  gdb, which only `gdb=yes` needs; install the package gdb\n")?;
    }
    fs::remove_dir_all(directory)?;
    Ok(status)
}

/// Builds a heap overflow with `compiler`, and expects a report that knows its line.
fn catches(directory: &Path, compiler: &[&str]) -> Result<()> {
    with_source(directory, OVERFLOW, &[compiler, &["-o", "probe"]].concat())?;
    let output = output_of(&mut Command::new(directory.join("probe")), directory)?;
    let report = String::from_utf8_lossy(&output.stderr);
    if !(report.contains("out-of-bounds") && report.contains("probe.c:2")) {
        bail!("the program ended with {} and did not report its overflow\n{report}", output.status);
    }
    Ok(())
}

fn with_source(directory: &Path, source: &str, arguments: &[&str]) -> Result<()> {
    fs::write(directory.join("probe.c"), source)?;
    memtether(directory, &[arguments, &["probe.c"]].concat())
}

fn memtether(directory: &Path, arguments: &[&str]) -> Result<()> {
    let output = output_of(crate::own_command()?.args(arguments), directory)?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

fn output_of(command: &mut Command, directory: &Path) -> Result<Output> {
    Ok(command.current_dir(directory).env_remove(memtether_options::VARIABLE).output()?)
}
