//! A checked program works under debuggers, tracers, and unusual limits and address layouts.

use crate::driver::{OVERFLOW, with_overflow};

#[test]
fn checks_work_in_any_surroundings() {
    let shell = with_overflow();
    shell.succeeds("memtether cc overflow.c");
    for prefix in ["strace -f -o trace", "setarch -R", "setarch -L", "setarch -RL", "ulimit -s unlimited;", "env -i"] {
        assert_eq!(shell.succeeds(&format!("{prefix} ./a.out")), "done\n", "{prefix}");
        shell.fails(&format!("{prefix} ./a.out bad"), OVERFLOW);
    }
}

#[test]
fn gdb_sees_the_programs_frames_and_variables() {
    let shell = with_overflow();
    shell.succeeds("memtether cc overflow.c");
    let session =
        shell.succeeds("gdb -nx -batch -ex 'break overflow.c:7' -ex 'run bad' -ex 'print argc' -ex cont a.out");
    for text in ["main (argc=2", "$1 = 2", "out-of-bounds", "exited with code 01"] {
        assert!(session.contains(text), "{session}");
    }
}

#[test]
fn too_little_address_space_says_what_to_change() {
    with_overflow().fails("memtether cc overflow.c; ulimit -v 1000000; ./a.out", &["ulimit -v"]);
}

#[test]
fn leaks_are_found_under_a_debugger_and_a_tracer() {
    let shell = crate::shell::Shell::new();
    shell.succeeds("memtether cc -DBAD=1 -pthread $CHECKOUT/tests/cases/leak/threads.c");
    for prefix in ["gdb -nx -batch -ex run", "strace -f -o trace"] {
        let (_, output) = shell.run(&format!("{prefix} ./a.out"));
        assert!(output.contains("2 findings (2 leak)") && output.contains("done"), "{output}");
    }
}
