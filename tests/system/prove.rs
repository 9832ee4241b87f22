//! `memtether prove` as a command: its inputs, its outputs and its exit status.

use crate::shell::Shell;

/// `fill` is in one file, and `main` in another calls it with `COUNT` for an array of eight.
const PROJECT: &str = r#"mkdir 'my src' build
echo 'void fill(int *a, int n) { for (int i = 0; i < n; i++) a[i] = i; }' >'my src/fill.c'
printf 'void fill(int *, int);\r\nint main(void) { int a[8]; fill(a, COUNT); return a[7]; }\r\n' >'my src/main.c'
cat >build/compile_commands.json <<END
[{"directory": "$PWD/build", "file": "../my src/fill.c", "command": "ccache gcc -fconserve-stack -MD -c '../my src/fill.c' -o fill.o"},
 {"directory": "$PWD/build", "file": "../my src/main.c", "arguments": ["cc", "-O2", "-c", "../my src/main.c"]}]
END
"#;

#[test]
fn a_build_is_proved_across_its_files() {
    let shell = Shell::new();
    let output =
        shell.succeeds(&format!("{PROJECT} memtether prove -p build --json=out -- -DCOUNT=8; cat out; ls build"));
    for wanted in ["if `a` points to at least `n` ints", "0 unsafe, 0 unknown, 2 safe", r#""confirmed":true"#] {
        assert!(output.contains(wanted), "{output}");
    }
    assert!(output.ends_with("\ncompile_commands.json\n"), "{output}");
    let wanted = ["error[out-of-bounds]: writes 4 bytes at offset 0 to 32 of `a`, which has 32", "1 certain error"];
    shell.fails("memtether prove -p build -- -DCOUNT=9", &wanted);
    assert_eq!(shell.run("memtether prove -p build -- -DCOUNT=9").0, 1);
    // Without its callee, `main` is unknown, which is no failure.
    assert!(shell.succeeds("memtether prove 'my src/main.c' -- -DCOUNT=9").contains("has no code or contract here"));
}

#[test]
fn bad_input_is_named() {
    let shell = Shell::new();
    shell.succeeds(
        "echo 'int f(void) { return 0; }' >good.c; echo 'int f(' >bad.c; echo 'f(a: reeds 4)' >bad.contracts",
    );
    for (arguments, wanted) in [
        ("absent.c", "cannot read absent.c"),
        ("bad.c", "bad.c:1"),
        ("-p .", "compile_commands.json"),
        ("-DX good.c", "go after `--`"),
        ("--entry=g good.c", "`g`"),
        ("--contracts=bad.contracts good.c", "bad.contracts:1:"),
        ("--json=good.c good.c", "names a source file"),
    ] {
        let (status, output) = shell.run(&format!("memtether prove {arguments}"));
        assert!(status == 2 && output.contains(wanted), "{arguments}: {status}: {output}");
    }
}
