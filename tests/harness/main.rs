//! Runs each C and C++ file under `tests/cases` in the modes that it names. `docs/testing.md` describes the files.

mod build;
mod case;
mod expectation;
mod modes;
mod prove;
mod run;
mod snapshot;
#[path = "../support/mod.rs"]
mod support;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use libtest_mimic::{Arguments, Trial};

use case::Case;

fn main() -> ExitCode {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    let trials = sources(&root).into_iter().flat_map(|path| trials(&root, &path)).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn sources(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else {
        return path.extension().filter(|end| *end == "c" || *end == "cpp").map(|_| path.into()).into_iter().collect();
    };
    let mut found: Vec<_> = entries.flatten().flat_map(|entry| sources(&entry.path())).collect();
    found.sort();
    found
}

fn trials(root: &Path, path: &Path) -> Vec<Trial> {
    let file = path.strip_prefix(root).unwrap_or(path).display().to_string();
    match Case::read(path) {
        Ok(cases) => cases.into_iter().flat_map(|case| trials_of(Arc::new(case), &file)).collect(),
        Err(error) => vec![Trial::test(file, move || Err(format!("{error:#}").into()))],
    }
}

/// One trial for each of the case's modes, named as in `cc/address/jump.c` or `cc/toolchain/builds.c/static`.
fn trials_of(case: Arc<Case>, file: &str) -> Vec<Trial> {
    let variant = case.variant.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
    let modes = case.modes.iter().filter(|mode| mode.is_built).map(|&mode| {
        let name = format!("{}/{file}{variant}", mode.name);
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cases").join(&name);
        let (case, can_run) = (case.clone(), case.machine_suffices());
        let check = if mode.name == "prove" { prove::check } else { run::check };
        Trial::test(name, move || check(&case, mode, &directory).map_err(|error| format!("{error:#}").into()))
            .with_ignored_flag(!can_run)
    });
    modes.collect()
}
