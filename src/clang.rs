//! Finds the clang to drive, and the LLVM headers that belong to it.

use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::RangeInclusive;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fmt, fs};

use anyhow::{Context, Result, ensure};

use crate::environment::{find_program, is_executable};

const VARIABLE: &str = "MEMTETHER_CLANG";
const VERSIONS: RangeInclusive<u32> = 19..=22;

pub struct Clang {
    path: PathBuf,
}

impl Clang {
    pub fn find() -> Result<Self> {
        let path = match env::var_os(VARIABLE).filter(|name| !name.is_empty()) {
            Some(name) => executable(&name).with_context(|| format!("{VARIABLE}: `{}` was not found", name.display())),
            None => (VERSIONS.rev().map(|version| format!("clang-{version}")).chain(["clang".into()]))
                .find_map(|name| executable(name.as_ref()))
                .with_context(|| format!("clang was not found; {}", install_advice())),
        };
        Ok(Self { path: path? })
    }

    pub fn command(&self) -> Command {
        Command::new(&self.path)
    }

    /// Changes when this clang is replaced. It costs one `stat`, as it is needed for every file compiled.
    pub fn digest(&self) -> Result<u64> {
        let file = fs::metadata(&self.path)?;
        let mut hasher = DefaultHasher::new();
        (&self.path, file.len(), file.mtime()).hash(&mut hasher);
        Ok(hasher.finish())
    }

    /// The directory that holds `llvm/` and `llvm-c/`.
    pub fn llvm_headers(&self) -> Result<PathBuf> {
        // PREFIX/lib/clang/VERSION, even where `self.path` is a wrapper.
        let resources = PathBuf::from(output_of(self.command().arg("-print-resource-dir"))?.trim_end());
        let version = resources.file_name().and_then(|name| name.to_str()?.split('.').next()?.parse::<u32>().ok());
        let version = version.filter(|version| version >= VERSIONS.start());
        let version = version
            .with_context(|| format!("{self} is not clang {} or later; {}", VERSIONS.start(), install_advice()))?;
        let headers = resources.ancestors().nth(3).unwrap_or(&resources).join("include");
        ensure!(
            headers.join("llvm/Passes/PassBuilder.h").exists(),
            "the LLVM headers for {self} are missing; install the package llvm-{version}-dev"
        );
        Ok(headers)
    }
}

impl fmt::Display for Clang {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(out)
    }
}

fn install_advice() -> String {
    let (oldest, newest) = (VERSIONS.start(), VERSIONS.end());
    format!("install the packages clang-{newest} and llvm-{newest}-dev (or those of any version from {oldest})")
}

/// The path is absolute, since clang is also started in other directories.
fn executable(name: &OsStr) -> Option<PathBuf> {
    std::path::absolute(find_program(name)?).ok().filter(|path| is_executable(path))
}

/// Runs a command of our own. What it says is shown only if it fails, since builds probe a compiler by its output.
pub fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot start {program}"))?;
    ensure!(output.status.success(), "{program} failed:\n{}", String::from_utf8_lossy(&output.stderr).trim_end());
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
