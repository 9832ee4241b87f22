//! `memtether cc` keeps clang's interface, and sets itself up wherever it finds itself.

use crate::shell::Shell;

/// What `overflow.c` reports when it is given an argument.
pub const OVERFLOW: &[&str] = &["out-of-bounds", "overflow.c:7"];

/// A shell whose directory holds `overflow.c`.
pub fn with_overflow() -> Shell {
    let shell = Shell::new();
    shell.succeeds("cp \"$CHECKOUT/tests/system/overflow.c\" .");
    shell
}

#[test]
fn the_bundled_example_shows_five_bugs() {
    let script = "memtether cc -O2 \"$CHECKOUT/examples/inventory.c\"; ./a.out";
    let report = Shell::new().fails(script, &["`sales`", "`code`", "[uninitialized]", "[use-after-free]", "[leak]"]);
    assert_eq!(report.matches("error[").count(), 5, "{report}");
}

#[test]
fn questions_get_clangs_own_answers() {
    let shell = Shell::new();
    for question in ["--version", "-v", "-dumpmachine", "-dumpversion", "-print-search-dirs", "-print-prog-name=ld", ""]
    {
        assert_eq!(
            shell.run(&format!("memtether-cc {question}")),
            shell.run(&format!("$CLANG {question}")),
            "{question}"
        );
    }
}

#[test]
fn no_added_flag_draws_a_warning() {
    let shell = with_overflow();
    shell.succeeds("echo nop | tee plain.s > macro.S; echo 'int f(void);' > header.h");
    let steps = "-c plain.s; -c macro.S; -E overflow.c -o overflow.i; -c overflow.i; -S overflow.c; overflow.s; \
                 -M overflow.c -o deps; -fsyntax-only overflow.c; header.h -o header.pch; \
                 -include-pch header.pch -c overflow.c; -r overflow.o -o partial.o; partial.o; \
                 -save-temps overflow.c; --coverage overflow.c; -x c - < overflow.c; -- overflow.c";
    for step in steps.split("; ") {
        assert_eq!(shell.succeeds(&format!("memtether cc -Wall -Werror {step}")), "", "{step}");
    }
}

#[test]
fn detours_through_other_forms_keep_the_checks() {
    let shell = with_overflow();
    for steps in
        ["-save-temps overflow.c", "-E overflow.c -o o.i; memtether cc o.i", "-S overflow.c -o o.s; memtether cc o.s"]
    {
        shell.succeeds(&format!("memtether cc {steps}; ./a.out"));
        shell.fails("./a.out bad", OVERFLOW);
    }
}

#[test]
fn response_files_are_read_through() {
    let shell = with_overflow();
    shell.succeeds(
        r#"printf -- '-c\r\n@inner\r\n' > outer; echo '-fsanitize=address overflow.c -o "an object.o"' > inner
           memtether cc -Werror @outer; echo 'an\ object.o' > link; memtether cc @link"#,
    );
    shell.fails("./a.out bad", OVERFLOW);
    shell.fails("echo @loop > loop; memtether cc @loop", &["nested more than"]);
}

#[test]
fn sources_see_an_address_sanitizer_only_with_that_check() {
    let shell = Shell::new();
    shell
        .succeeds("printf '#include <memtether.h>\\n__has_feature(address_sanitizer) __SANITIZE_ADDRESS__\\n' > ask.c");
    assert_eq!(shell.succeeds("memtether cc -E -P ask.c | tail -1"), "1 1\n");
    assert_eq!(shell.succeeds("memtether cc --checks=leak -E -P ask.c | tail -1"), "0 __SANITIZE_ADDRESS__\n");
}

#[test]
fn a_missing_clang_or_header_gets_one_line_that_names_the_package() {
    let shell = with_overflow();
    let no_clang = shell.fails("PATH=$(dirname \"$(command -v memtether)\") memtether cc overflow.c", &["clang-22"]);
    shell.succeeds("printf '#!/bin/sh\\necho /nowhere/lib/clang/21\\n' > bare; chmod +x bare");
    let no_headers = shell.fails("MEMTETHER_CLANG=./bare memtether cc overflow.c", &["llvm-21-dev"]);
    assert_eq!((no_clang.lines().count(), no_headers.lines().count()), (1, 1));
}

#[test]
fn parallel_first_uses_share_one_data_directory() {
    let shell = with_overflow();
    // The compiled bridge is borrowed, since it is slow to make.
    shell.succeeds(
        r#"memtether cc -c overflow.c
           mkdir -p "my data, new/plugins"; cp "$MEMTETHER_DATA_DIR"/plugins/bridge-*.o "my data, new/plugins"
           export MEMTETHER_DATA_DIR="my data, new"
           seq 6 | xargs -P6 -I{} memtether cc overflow.c -o program{}"#,
    );
    shell.fails("cd /; \"$OLDPWD/program6\" bad", OVERFLOW);
    assert_eq!(shell.succeeds("ls my* | wc -l; find my* -name '*.lock' -o -name '*.partial'"), "2\n");
}
