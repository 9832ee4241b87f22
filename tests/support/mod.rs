//! What the case harness and the system tests share.

use std::env;
use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

pub fn memtether() -> Command {
    command(env!("CARGO_BIN_EXE_memtether"))
}

/// A command that is kept apart from the user's own memtether options and data.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env("MEMTETHER_DATA_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("data"));
    command.env_remove(memtether_options::VARIABLE);
    command
}

pub fn is_installed(program: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|directory| directory.join(program).exists())
}

/// The clang that the driver would choose.
pub fn default_clang() -> String {
    let newest = || (19..=22).rev().map(|version| format!("clang-{version}")).find(|name| is_installed(name));
    env::var("MEMTETHER_CLANG").ok().or_else(newest).unwrap_or("clang".into())
}
