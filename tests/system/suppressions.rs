//! Suppressions, from a running program's findings to its exit status.

use crate::shell::Shell;

const LIBRARY: &str = "#include <stdlib.h>\nvoid lose(void) { void *volatile block = malloc(8); block = 0; }";
const PROGRAM: &str = "void lose(void);
int shifted(int count) { return 1 << (count + 40); }
int added(int count) { return count + 2147483647; }
int main(int count, char **arguments) { lose(); shifted(count); added(count); }";

#[test]
fn each_way_to_name_a_finding_hides_it_and_is_counted() {
    let shell = Shell::new();
    shell.succeeds(&format!(
        "echo '{LIBRARY}' > lossy.c; echo '{PROGRAM}' > main.c; memtether cc -shared -fPIC lossy.c -o liblossy.so
         memtether cc main.c ./liblossy.so"
    ));
    let with = |lines: &str| format!("printf '{lines}' > hide; MEMTETHER_OPTIONS=suppressions=hide ./a.out");
    let valgrinds = "{\\n name\\n Memcheck:Leak\\n fun:malloc\\n ...\\n fun:main\\n}\\n";
    for leak in ["kind=leak", "function=lose", "file=lossy.c", "library=liblossy", "leak:lossy", valgrinds] {
        shell.fails(&with(leak), &["2 findings (2 undefined-behavior), 1 suppressed"]);
    }
    for shift in ["check=shift", "shift-exponent:main.c", "at=shifted\\r\\n"] {
        assert!(!shell.fails(&with(shift), &["overflows `int`", "1 suppressed"]).contains("shift of"));
    }
    shell.fails(&with("kind=leak\\n\\ncheck=shitf"), &["hide:3", "did you mean `shift`"]);

    let generated = "MEMTETHER_OPTIONS=gen-suppressions=yes ./a.out 2>&1 | grep -o 'kind=.*' | tr -d '`' > hide";
    let output = shell.succeeds(&format!("{generated}; MEMTETHER_OPTIONS=suppressions=hide ./a.out"));
    assert!(output.contains("no findings, 3 suppressed"), "{output}");
}
