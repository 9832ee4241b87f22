//! Runs clang on each source, and reads the IR that it prints.

use super::progress::Progress;
use crate::clang::Clang;
use anyhow::{Context, Result, ensure};
use memtether_prover::in_parallel;
use memtether_prover_ir::Module;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Output;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

/// These come last, so that they win. No optimiser runs, since it would remove the very errors that are looked for.
const FLAGS: &[&str] = &[
    "-S",
    "-emit-llvm",
    "-o-",
    "-O0",
    "-g",
    "-gcolumn-info",
    "-fno-lto",
    "-fno-sanitize=all",
    "-fno-color-diagnostics",
    "-U_FORTIFY_SOURCE",
    // Makes `isdigit` and its kin calls, whose results say something of their arguments.
    "-D__NO_CTYPE",
    "-Wno-error",
    "-Wno-everything",
    "-Wunused-function",
    "-Qunused-arguments",
    // Lists the headers, in which there may be contracts.
    "-H",
    // Marks where each local's scope starts and ends.
    "-Xclang",
    "-fsanitize-address-use-after-scope",
    // Names tell of the scopes that it does not mark.
    "-fno-discard-value-names",
    // Clang leaves `counted_by` out of the IR, but not a tag.
    "-Dcounted_by(member)=btf_decl_tag(\"counted_by:\" #member)",
    "-D__counted_by__(member)=btf_decl_tag(\"counted_by:\" #member)",
];
/// Flags that write files, add instrumentation or hide where the sources are: those with a value, then prefixes.
const DROPPED_WITH_VALUE: [&str; 6] = ["-o", "-MF", "-MT", "-MQ", "-MJ", "--serialize-diagnostics"];
const DROPPED: &str = "-M -Wp,-M -o -save-temps -fprofile -ftest-coverage --coverage -fcoverage -ftime-trace -fpass-plugin \
    -fdebug-prefix-map -ffile-prefix-map -fdebug-compilation-dir -finstrument -pg -Werror -pedantic-errors --checks=";

/// A source file, and how it is compiled.
pub struct Unit {
    pub file: PathBuf,
    pub directory: PathBuf,
    pub arguments: Vec<OsString>,
}

pub fn all(units: &[Unit]) -> Result<Vec<Module>> {
    let (clang, progress, done) = (Clang::find()?, Progress::new("compiling"), AtomicUsize::new(0));
    let modules: Vec<OnceLock<Result<Module>>> = units.iter().map(|_| OnceLock::new()).collect();
    in_parallel(units.len(), |index| {
        modules[index]
            .get_or_init(|| compile(&clang, &units[index]).with_context(|| units[index].file.display().to_string()));
        progress.show(done.fetch_add(1, Ordering::Relaxed) + 1, units.len());
    });
    modules.into_iter().filter_map(OnceLock::into_inner).collect()
}

fn compile(clang: &Clang, unit: &Unit) -> Result<Module> {
    let is_c = unit.file.extension().is_some_and(|extension| extension == "c");
    let run = |arguments: &[OsString], extra: &[&str]| {
        let mut command = clang.command();
        command.current_dir(&unit.directory).args(arguments).args(FLAGS).args(extra);
        // A struct that is to be returned would live in the result's memory, and so outlast its scope.
        command.args(is_c.then_some("-fno-elide-constructors")).arg("--").arg(&unit.file);
        command.output().with_context(|| format!("cannot start {clang} in {}", unit.directory.display()))
    };
    let complaints = |output: &Output| String::from_utf8_lossy(&output.stderr).into_owned();
    let mut arguments = relevant(&unit.arguments);
    let mut output = run(&arguments, &[])?;
    // A build that uses GCC may pass flags that only GCC knows.
    let (said, count) = (complaints(&output), arguments.len());
    let is_unknown =
        |line: &&str| line.contains("error: unknown argument") || line.contains("error: unsupported option");
    arguments
        .retain(|argument| !said.lines().filter(is_unknown).any(|line| line.split('\'').nth(1) == argument.to_str()));
    if arguments.len() < count {
        output = run(&arguments, &[])?;
    }
    let errors = || complaints(&output).lines().filter(|line| header_in(line).is_none()).collect::<Vec<_>>().join("\n");
    ensure!(output.status.success(), "{clang} failed:\n{}", errors());
    // Clang leaves out a static function that nothing uses, unless it is asked for all that the headers define too.
    if complaints(&output).contains("[-Wunused-function]") && is_c {
        output = Some(run(&arguments, &["-femit-all-decls"])?).filter(|whole| whole.status.success()).unwrap_or(output);
    }
    let text = String::from_utf8_lossy(&output.stdout);
    ensure!(text.starts_with("; ModuleID"), "this is not a C or C++ source file");
    let includes =
        complaints(&output).lines().filter_map(header_in).map(|header| unit.directory.join(header)).collect();
    Ok(Module { includes, ..Module::parse(&text)? })
}

/// The path in a line that `-H` prints.
fn header_in(line: &str) -> Option<&str> {
    line.strip_prefix('.')?.trim_start_matches('.').strip_prefix(' ')
}

fn relevant(arguments: &[OsString]) -> Vec<OsString> {
    let (mut kept, mut arguments) = (Vec::new(), arguments.iter());
    while let Some(argument) = arguments.next() {
        let text = argument.to_string_lossy();
        if DROPPED_WITH_VALUE.contains(&&*text) {
            arguments.next();
        } else if !matches!(&*text, "-c" | "-w" | "-E" | "--")
            && !DROPPED.split(' ').any(|prefix| text.starts_with(prefix))
        {
            kept.push(argument.clone());
        }
    }
    kept
}
