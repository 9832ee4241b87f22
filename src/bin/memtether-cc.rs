//! `memtether-cc`. Cargo cannot install a link, so this starts the `memtether` beside it under the name it was given.
#![forbid(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let mut arguments = std::env::args_os();
    let name = arguments.next().unwrap_or_default();
    let error = match std::env::current_exe() {
        Ok(own_path) => Command::new(own_path.with_file_name("memtether")).arg0(name).args(arguments).exec(),
        Err(error) => error,
    };
    eprintln!("memtether-cc: cannot start the `memtether` that belongs in the same directory: {error}");
    ExitCode::from(2)
}
