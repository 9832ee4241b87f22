//! A project that is set up for the sanitizers and libFuzzer.

use crate::driver::{OVERFLOW, with_overflow};
use crate::shell::{Shell, says};

const TARGET: &str = r#"#include <stdlib.h>
#include <string.h>
int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    static volatile int sink;
    int *volatile block = malloc(4), fault = *getenv("FAULT");
    if (size > 1 && data[0] == 'A' && data[1] == 'B') {
        if (fault == 'o') sink = data[size];
        if (fault == 'u' && *block) sink = 1;
        if (fault == 'c') sink = *(volatile int *)(size << 40);
        if (fault == 'l') block = 0;
    }
    free(block);
    return 0;
}"#;

#[test]
fn libfuzzer_saves_the_input_of_each_finding() {
    let shell = Shell::new();
    shell.write("target.c", TARGET.as_bytes());
    shell.succeeds("memtether cc -O1 -fsanitize=fuzzer-no-link -c target.c; memtether cc -fsanitize=fuzzer target.o");
    let fuzz = |fault: &str| format!("rm -f crash-* leak-*; FAULT={fault} ./a.out -seed=1 -max_len=4 -runs=100000");
    says(&shell.succeeds(&fuzz("none")), &["Done 100000 runs"]);
    for (fault, kind, saved) in [
        ("overflow", "[out-of-bounds]", "crash-*"),
        ("unwritten", "[uninitialized]", "crash-*"),
        ("crash", "[wild-access]", "crash-*"),
        ("leak", "[leak]", "leak-*"),
    ] {
        shell.fails(&fuzz(fault), &[kind, "target.c:", "Test unit written"]);
        assert_eq!(shell.succeeds(&format!("head -c2 *-*; test -e {saved}")), "AB", "{fault}");
        shell.fails(&format!("FAULT={fault} ./a.out {saved}"), &[kind]);
    }
}

#[test]
fn a_build_for_fuzzing_links_its_other_programs_too() {
    let shell = with_overflow();
    shell.succeeds("memtether cc -fsanitize=address,undefined,fuzzer-no-link overflow.c; ./a.out");
    shell.fails("./a.out bad", OVERFLOW);
}

#[test]
fn the_sanitizers_options_and_suppressions_carry_over() {
    let shell = Shell::new();
    shell.write(
        "it.c",
        br#"#include <stdlib.h>
        const char *__lsan_default_suppressions(void) { return "leak:first\n"; }
        void *volatile kept;
        void first(void) { kept = malloc(1); }
        void second(void) { kept = malloc(2); }
        int main(void) { first(); second(); kept = 0; }"#,
    );
    shell.write("a b.supp", b"odr_violation:x\nvptr_check:x\ncalled_from_lib:x\nrace_top:x\nleak:second\n");
    shell.fails("memtether cc -fsanitize=address it.c; ./a.out", &["1 finding (1 leak), 1 suppressed"]);
    says(&shell.succeeds("LSAN_OPTIONS=\"verbosity=0:suppressions='a b.supp'\" ./a.out"), &["2 suppressed"]);
    shell.succeeds("ASAN_OPTIONS=detect_leaks=0 ./a.out");
    assert_eq!(shell.run("ASAN_OPTIONS=exitcode=23,log_path=log ./a.out"), (23, String::new()));
    shell.succeeds("grep -q second log.*");
    assert_eq!(shell.run("ulimit -c 0; MEMTETHER_OPTIONS=abort-on-error ./a.out || exit").0, 134);
}
