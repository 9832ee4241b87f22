//! `--tool=threads` on whole programs. `tests/cases/threads/` has the faults.

use crate::real_work::{self, compile};
use crate::shell::Shell;

#[test]
fn threaded_programs_give_their_native_output_and_no_finding() {
    let threaded = [
        // The threaded decoder of xz 5.4 really races on its count of progress.
        ("xz", "sh -c 'xz -1 -T4 --block-size=8KiB <text | xz -d -T1 | cksum'"),
        ("zstd", "sh -c 'for i in $(seq 40); do cat text; done | zstd -T4 -B512KiB | zstd -d | cksum'"),
        // The interpreter's own threads race with its shutdown, so it starts none.
        ("python3", "python3 -c 'import json; print(json.dumps([1, 2]))'"),
    ];
    real_work::gives_native_output_and_no_finding("memtether run --tool=threads", &threaded);
}

#[test]
fn a_static_program_is_refused() {
    let shell = Shell::new();
    shell.succeeds(&compile("static", "-static", "int main(void) {}"));
    shell.fails("memtether run --tool=threads ./static", &["statically linked"]);
}
