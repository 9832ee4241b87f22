//! `memtether-valgrind`, by hand and under the programs that drive Valgrind.

use std::io::Read;
use std::net::TcpListener;

use crate::shell::{Shell, says};

const BUILD: &str = "gcc -g -w faults.c -o faults";

fn suite(setup: &str) -> Shell {
    let shell = Shell::new();
    shell.succeeds(&format!("cp \"$CHECKOUT\"/tests/system/suite/* .; {setup}"));
    shell
}

/// The text of the elements at a path, each on a line.
fn in_xml(shell: &Shell, file: &str, path: &str) -> String {
    let script =
        "import sys, xml.etree.ElementTree as E; [print(it.text) for it in E.parse(sys.argv[1]).iterfind(sys.argv[2])]";
    shell.succeeds(&format!("python3 -c '{script}' {file} '{path}'"))
}

#[test]
fn ctest_counts_the_defects() {
    let shell = suite("cmake -B build -DCMAKE_C_FLAGS='-g -w' -DMEMORYCHECK_COMMAND=$(which memtether-valgrind)");
    let output = shell.succeeds("cmake --build build; cd build; ctest -T memcheck");
    let counts: Vec<_> = output.split("Memory checking results:\n").nth(1).expect(&output).lines().collect();
    let expected = [
        "FIM - 1",
        "IPW - 1",
        "Memory Leak - 1",
        "Potential Memory Leak - 1",
        "Uninitialized Memory Conditional - 1",
        "Uninitialized Memory Read - 1",
    ];
    assert_eq!(counts, expected, "{output}");
}

#[test]
fn meson_fails_the_faulty_test_only() {
    let shell = suite("meson setup build");
    shell.succeeds("meson test -C build --wrapper=memtether-valgrind clean");
    shell.fails("VALGRIND_OPTS=--error-exitcode=1 meson test -C build --wrapper=memtether-valgrind faulty", &["FAIL"]);
    shell.succeeds("grep -q 'Invalid write of size 1' build/meson-logs/testlog-memtether-valgrind.txt");
}

#[test]
fn automake_probes_the_tools_and_fails_each_test_under_its_own() {
    let shell = suite("autoreconf --install");
    let probes = shell.succeeds("./configure VALGRIND=memtether-valgrind CFLAGS='-g -w'; make check");
    says(&probes, &["memcheck... yes", "helgrind... yes", "drd... yes", "sgcheck... no"]);
    shell.fails("make check-valgrind-memcheck", &["PASS: fine", "FAIL: leak", "PASS: race"]);
    shell.fails("make check-valgrind-helgrind", &["PASS: fine", "PASS: leak", "FAIL: race"]);
    shell.succeeds("make check-valgrind TESTS=fine");
}

#[test]
fn cargo_valgrind_prints_a_leak() {
    let shell = Shell::new();
    shell.write(
        "Cargo.toml",
        b"[package]\nname = 'leaky'\nedition = '2024'\n[[bin]]\nname = 'leaky'\npath = 'main.rs'\n[workspace]",
    );
    shell.write(
        "main.rs",
        b"fn main() {\n    if std::env::args().len() > 1 {\n        std::mem::forget(vec![1u8; 21]);\n    }\n}",
    );
    let run = "mkdir -p bin; ln -sf $(which memtether-valgrind) bin/valgrind; unset CARGO_TARGET_DIR; \
               PATH=$PWD/bin:$(\"$CHECKOUT\"/scripts/test-input cargo-valgrind):$PATH cargo valgrind run -q";
    shell.succeeds(run);
    shell.fails(&format!("{run} leak"), &["leaked 21 B in 1 block", "leaky::main (main.rs:3)"]);
}

#[test]
fn the_status_is_the_programs_own_unless_another_is_asked_for() {
    let shell = suite(BUILD);
    for (command, status) in [
        ("./faults write", 0),
        ("./faults write,fail", 3),
        ("--error-exitcode=9 ./faults fail", 3),
        ("--error-exitcode=9 ./faults write,fail", 9),
        ("--error-exitcode=9 ./faults leak", 0),
        ("--error-exitcode=9 --leak-check=full ./faults leak", 9),
        ("--error-exitcode=9 --leak-check=full --errors-for-leak-kinds=none ./faults leak", 0),
        ("--error-exitcode=9 --leak-check=full --errors-for-leak-kinds=all ./faults keep", 9),
        ("--error-exitcode=9 --undef-value-errors=no ./faults branch", 0),
        ("--error-exitcode=9 --undef-value-errors=no --exit-on-first-error=yes ./faults branch,fail", 3),
        ("./faults crash", 139),
        ("./missing", 127),
    ] {
        let (found, output) = shell.run(&format!("memtether-valgrind {command} || exit"));
        assert_eq!(found, status, "{command}:\n{output}");
    }
}

#[test]
fn the_text_has_valgrinds_phrases() {
    let shell = suite(BUILD);
    let output = shell.succeeds("memtether-valgrind --leak-check=full ./faults write,twice,leak");
    says(
        &output,
        &[
            "== Invalid write of size 1\n",
            ": main (faults.c:27)\n",
            " is 0 bytes after a block of size 8 alloc'd\n",
            " is 0 bytes inside a block of size 8 free'd\n",
            "== 48 bytes in 1 blocks are definitely lost in loss record 1 of 1\n",
            "==    definitely lost: 48 bytes in 1 blocks\n",
            "== ERROR SUMMARY: 3 errors from 3 contexts (suppressed: 0 from 0)\n",
        ],
    );
    assert!(output.lines().all(|line| line.starts_with("==")), "{output}");
    assert_eq!(shell.succeeds("memtether-valgrind -q --log-file=log ./faults none; cat log"), "");
}

#[test]
fn the_summary_counts_nothing_that_was_turned_off_or_not_looked_for() {
    let shell = suite(BUILD);
    let flags = "--undef-value-errors=no --exit-on-first-error=yes --error-exitcode=9";
    let summary = "1 errors from 1 contexts (suppressed: 0 from 0)";
    let output = shell.fails(&format!("memtether-valgrind {flags} ./faults leak,branch,twice"), &[summary]);
    assert!(output.contains("Invalid free") && !output.contains("no leaks"), "{output}");
}

#[test]
fn a_program_that_was_not_watched_gets_no_clean_summary() {
    let shell = suite(&format!("{BUILD}; gcc -w -static -s faults.c -o stripped"));
    for command in ["env ./faults leak", "env ./faults crash", "./missing"] {
        let (_, output) = shell.run(&format!("memtether-valgrind {command}"));
        assert!(output.contains("was not checked to its end") && !output.contains("SUMMARY"), "{output}");
    }
    let output = shell.succeeds("memtether-valgrind ./stripped leak");
    assert!(output.contains("ERROR SUMMARY") && !output.contains("no leaks"), "{output}");
    says(&shell.succeeds("memtether-valgrind --trace-children=yes env ./faults leak"), &["definitely lost: 48 bytes"]);
    says(&shell.succeeds("memtether-valgrind ./faults none"), &["no leaks are possible"]);
}

#[test]
fn the_program_inherits_signals_and_closed_descriptors_as_they_were() {
    let shell = Shell::new();
    let show = |launcher: &str| {
        let programs = ["grep -E 'SigIgn|SigBlk' /proc/self/status", "test ! -e /proc/self/fd/0"];
        shell.succeeds(
            &programs.map(|it| format!("env --ignore-signal=PIPE --block-signal=USR1 {launcher} {it} <&-\n")).concat(),
        )
    };
    let light = cfg!(feature = "light").then_some("memtether run --light");
    for launcher in ["memtether run", "memtether-valgrind -q"].into_iter().chain(light) {
        assert_eq!(show(launcher), show(""), "{launcher}");
    }
}

#[test]
fn a_descriptor_may_be_a_socket() {
    let script = "import socket, subprocess; ours, theirs = socket.socketpair(); fd = theirs.fileno(); \
        subprocess.run(['memtether-valgrind', f'--log-fd={fd}', 'true'], pass_fds=[fd], check=True); print(ours.recv(999))";
    let shell = Shell::new();
    says(&shell.succeeds(&format!("python3 -c \"{script}\"")), &["ERROR SUMMARY"]);
    shell.fails("memtether-valgrind --log-fd=77 true", &["descriptor 77 is not open"]);
}

#[test]
fn generated_suppressions_are_read_back_by_us_and_by_valgrind() {
    let shell = suite(BUILD);
    let check = "--leak-check=full --error-exitcode=9 ./faults write,read,branch,twice,leak";
    for (writer, reader) in [("memtether-", "memtether-"), ("memtether-", ""), ("", "memtether-")] {
        shell.succeeds(&format!("{writer}valgrind --gen-suppressions=all {check} 2>&1 | grep -v ^== > all.supp"));
        says(
            &shell.succeeds(&format!("{reader}valgrind --suppressions=all.supp {check}")),
            &["(suppressed: 5 from 5)"],
        );
    }
}

#[test]
fn flags_come_from_the_environment_and_the_rc_file_and_are_refused_by_name() {
    let shell =
        suite(&format!("{BUILD}; printf -- '--log-file=%%q{{WHO}}.%%p\\r\\n--helgrind:nonsense\\r\\n' > .valgrindrc"));
    let logs = shell.fails(
        "WHO=me VALGRIND_OPTS='-q --error-exitcode=4' memtether-valgrind ./faults fork,write || { cat me.*; false; }",
        &[],
    );
    says(&logs, &["Invalid write"]);
    shell.fails("memtether-valgrind --ignore-fn=f true", &["`--ignore-fn=f`: memtether cannot honour this flag"]);
    shell.fails("memtether-valgrind --leak-chek=full true", &["did you mean `--leak-check`?"]);
    shell.fails("memtether-valgrind --tool=callgrind --help", &["no such tool"]);
}

#[test]
fn the_xml_parses_with_markup_in_names_and_after_a_crash() {
    let shell = suite("cp faults.c \"<a&'b>.c\"; gcc -g -w \"<a&'b>.c\" -o faults");
    let clion = "--gen-suppressions=all --leak-check=full --leak-resolution=med --track-origins=yes --vgdb=no";
    shell.succeeds(&format!(
        "memtether-valgrind --xml=yes --xml-file=out.%p {clion} ./faults read,branch,twice,leak '<'"
    ));
    assert_eq!(
        in_xml(&shell, "out.*", "error/kind"),
        "InvalidRead\nUninitCondition\nInvalidFree\nLeak_DefinitelyLost\n"
    );
    assert_eq!(in_xml(&shell, "out.*", "error[1]/stack[1]/frame/file"), "<a&'b>.c\n");
    assert_eq!(in_xml(&shell, "out.*", "protocolversion"), "4\n");
    shell.fails("memtether-valgrind --xml=yes --xml-fd=5 ./faults crash 5> crash.xml || exit", &[]);
    assert_eq!(in_xml(&shell, "crash.xml", "fatal_signal/signame"), "SIGSEGV\n");
}

#[test]
fn an_editor_gets_the_xml_on_its_socket() {
    let shell = suite(BUILD);
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [xml, log] = listeners.each_ref().map(|listener| listener.local_addr().unwrap());
    let flags = "--child-silent-after-fork=yes --gen-suppressions=all --track-origins=yes";
    shell.succeeds(&format!(
        "memtether-valgrind --xml=yes --xml-socket={xml} --log-socket={log} {flags} ./faults write"
    ));
    let mut received = Vec::new();
    listeners[0].accept().unwrap().0.read_to_end(&mut received).unwrap();
    shell.write("received", &received);
    assert_eq!(in_xml(&shell, "received", "error/suppression/skind"), "Memcheck:Addr1\n");
}

#[test]
fn valgrinds_own_scripts_read_the_profiles() {
    let shell = suite(BUILD);
    let cache = "memtether-valgrind --tool=cachegrind --cachegrind-out-file=cache ./faults none; cg_annotate cache";
    says(&shell.succeeds(cache), &["PROGRAM TOTALS"]);
    if cfg!(feature = "light") {
        says(
            &shell.succeeds("memtether-valgrind --tool=massif ./faults leak; ms_print massif.out.*"),
            &["lose (faults.c:18)"],
        );
    }
}
