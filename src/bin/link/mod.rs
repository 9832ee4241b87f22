//! Cargo cannot install a link, so each other name is a program that starts the `memtether` beside it under that name.

use std::os::unix::process::CommandExt;
use std::process::ExitCode;

pub fn follow() -> ExitCode {
    let mut arguments = std::env::args_os();
    let name = arguments.next().unwrap_or_default();
    let error = match std::env::current_exe() {
        Ok(own_path) => {
            memtether_handover::command(own_path.with_file_name("memtether")).arg0(name).args(arguments).exec()
        }
        Err(error) => error,
    };
    eprintln!("{}: cannot start the `memtether` that belongs in the same directory: {error}", env!("CARGO_BIN_NAME"));
    ExitCode::from(2)
}
