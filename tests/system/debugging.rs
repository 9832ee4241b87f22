//! `gdb=yes`.

use crate::shell::{Shell, says};

const PROGRAM: &str = "#include <stdio.h>
#include <stdlib.h>
static void fill(char *row, int slot) {
    row[slot] = 1;
}
int main(void) {
    int answer = 42;
    char *row = malloc(8);
    fill(row, 8);
    free(row);
    printf(\"went on with %d\\n\", answer);
}";

/// gdb shares the program's input, so the commands wait there for it.
fn stops_at_the_finding(build: &str, launch: &str) {
    let shell = Shell::new();
    shell.write("it.c", PROGRAM.as_bytes());
    shell.write("commands", b"backtrace\nprint slot\ndescribe row+3\nup\nprint answer\ncontinue\n");
    let output =
        shell.succeeds(&format!("{build} it.c; export HOME=$PWD DEBUGINFOD_URLS=; {launch} < commands 2>&1 | cat"));
    let described = ["is at offset 3 of an 8-byte heap block", "allocated in main (it.c:8)"];
    says(&output, &["error[out-of-bounds]", "slot=8) at it.c:4", "main () at it.c:9", "$1 = 8", "$2 = 42"]);
    says(&output, &[&described[..], &["went on with 42"]].concat());
}

#[test]
fn under_cc() {
    stops_at_the_finding("memtether cc", "MEMTETHER_OPTIONS=gdb timeout 200 ./a.out");
}

#[test]
fn under_run() {
    stops_at_the_finding("gcc -g", "timeout 200 memtether run --gdb ./a.out");
}

#[test]
fn without_gdb_the_program_goes_on() {
    let shell = Shell::new();
    shell.write("it.c", PROGRAM.as_bytes());
    shell.fails("memtether cc it.c; PATH=/nowhere MEMTETHER_OPTIONS=gdb ./a.out", &["gdb could not", "went on"]);
}

#[test]
fn gdb_unwinds_from_a_slow_path_to_its_place_in_optimised_code() {
    let shell = crate::shell::Shell::new();
    let rows = [
        ("bounds/neighbours_keep_their_lines.c", ["in fill (all=", "neighbours_keep_their_lines.c:6"]),
        ("uninit/through_calls.c", ["in main (", "through_calls.c:19"]),
    ];
    for (case, texts) in rows {
        shell.succeeds(&format!("memtether cc -O2 -DBAD=1 $CHECKOUT/tests/cases/{case}"));
        let options = "MEMTETHER_OPTIONS='halt-on-error=yes abort-on-error=yes log-file=log'";
        let session = shell.succeeds(&format!("{options} gdb -nx -batch -ex run -ex backtrace a.out"));
        assert!(texts.iter().all(|text| session.contains(text)), "{session}");
    }
}
