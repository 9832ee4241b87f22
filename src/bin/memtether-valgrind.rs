//! `memtether valgrind` as one word.
#![forbid(unsafe_code)]

mod link;

fn main() -> std::process::ExitCode {
    link::follow()
}
