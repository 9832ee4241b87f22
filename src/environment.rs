//! What the environment chooses: commands on `PATH`, and run-time options.

use std::env::{self, VarError};
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use memtether_options::{Options, VARIABLE};

pub fn options() -> Result<Options> {
    match env::var(VARIABLE) {
        Err(VarError::NotPresent) => Ok(Options::default()),
        words => Options::parse(&words.context(VARIABLE)?).context(VARIABLE),
    }
}

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
}

/// Resolves a command's name as the shell does. One with a slash is taken as it is.
pub fn find_program(name: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(name.into());
    }
    let directories = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let mut candidates = env::split_paths(&directories).map(|directory| Path::new(".").join(directory).join(name));
    candidates.find(|path| is_executable(path))
}
