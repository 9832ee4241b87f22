//! Whole programs under `memtether run`: real ones, their children, and those that it cannot watch.

use crate::real_work::{self, FAULTY, compile};
use crate::shell::Shell;

#[test]
fn real_programs_give_their_native_output_and_no_finding() {
    let more = [
        ("coreutils", "sh -c 'sort text | uniq -c | tr a-z A-Z | xz -T2 | xz -d | sha1sum; ls -lR \"$CHECKOUT/docs\"'"),
        (
            "g++",
            "sh -c 'echo \"int f(int *p, int n) { int s = 0; while (n--) s = s * 3 + p[n]; return s; }\" | g++ -O2 -S -x c++ -o - -'",
        ),
        ("clang", r#"$CLANG -O2 -S -w -o - "$CHECKOUT/examples/inventory.c""#),
        (
            "node",
            r#"node -e 'const o = []; for (let i = 0; i < 20000; i++) o.push({ i, s: `x${i * 31 % 1009}` });
            const text = JSON.stringify(o); console.log(JSON.parse(text).length, text.match(/x\d*7"/g).length)'"#,
        ),
    ];
    real_work::gives_native_output_and_no_finding("memtether run", &more);
}

#[test]
fn what_cannot_be_run_is_refused_by_its_cause() {
    let shell = Shell::new();
    shell.succeeds(
        r#"cp /bin/true narrow; printf '\1' | dd of=narrow bs=1 seek=4 conv=notrunc
        cp /bin/true foreign; printf '\267' | dd of=foreign bs=1 seek=18 conv=notrunc
        echo 'echo hi' >text; printf '#!/no/such\n' >orphan; chmod +x text orphan"#,
    );
    shell.fails("memtether run ./narrow", &["32-bit"]);
    shell.fails("memtether run ./foreign", &["another processor"]);
    shell.fails("memtether run ./text", &["neither an ELF executable nor a script"]);
    assert_eq!(shell.run("memtether run ./orphan").0, 127);
}

#[test]
fn an_allocator_that_cannot_be_found_is_named() {
    let shell = Shell::new();
    let own = "static char pool[1 << 16], *next = pool;
        void *malloc(size_t size) { return (next += (size + 15) & -16) - ((size + 15) & -16); }
        void free(void *block) {}
        int main(void) { return !malloc(1); }";
    shell.succeeds(
        &(compile("stripped", "-static -s", "int main(void) { return !malloc(1); }") + &compile("own", "", own)),
    );
    assert!(shell.succeeds("memtether run ./stripped").contains("THE HEAP IS NOT CHECKED"));
    assert!(shell.succeeds("memtether run ./own").contains("THE HEAP WAS NOT CHECKED: own has a `malloc`"));
}

#[test]
fn children_keep_their_status_and_their_findings_count() {
    let shell = Shell::new();
    shell.succeeds(
        &(compile("faulty", "", FAULTY)
            + "printf '#!/bin/sh -e\\n./faulty\\necho \"went on: $1\"' >script; chmod +x script"),
    );
    shell.fails("memtether run ./script 'a b'", &["error[double-free]", "went on: a b"]);
    shell.fails("memtether run env ./faulty", &["error[double-free]"]);
    assert_eq!(
        shell.succeeds("memtether run --trace-children=no sh -c 'cat /proc/self/comm; readlink /proc/self/exe'"),
        shell.succeeds("sh -c 'cat /proc/self/comm; readlink /proc/self/exe'")
    );
}

#[test]
fn the_legacy_layout_of_addresses_is_no_obstacle() {
    let shell = Shell::new();
    shell.succeeds(&compile("faulty", "", FAULTY));
    for launcher in ["setarch -L memtether run", "memtether run setarch -L"] {
        shell.fails(&format!("{launcher} ./faulty"), &["error[double-free]"]);
    }
}

#[test]
fn a_relative_path_is_from_where_the_run_began_whatever_that_is_called() {
    let shell = Shell::new();
    shell.succeeds(&(compile("faulty", "", FAULTY) + "mkdir 100%perfect"));
    shell.fails("cd 100%perfect; memtether run --json=%p.json sh -c 'cd ..; ./faulty'", &[]);
    shell.succeeds("grep double-free 100%perfect/*.json");
}

#[test]
fn options_that_cannot_be_followed_are_refused() {
    let shell = Shell::new();
    shell.fails(r"MEMTETHER_OPTIONS=$'json=\xff' memtether run true", &["MEMTETHER_OPTIONS"]);
    shell.fails("memtether run --light --tool=./mine true", &["goes with no other"]);
}

#[test]
fn a_program_that_closes_standard_error_is_still_reported() {
    let shell = Shell::new();
    shell.succeeds(&compile("closes", "", "int main(void) { malloc(5); close(2); }"));
    shell.fails("memtether run ./closes", &["error[leak]: 5 bytes"]);
}
