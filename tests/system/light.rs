//! `memtether run --light` and `--tool=heap`, on real programs and on those that they must refuse.

use crate::real_work::{self, FAULTY, compile};
use crate::shell::Shell;

#[test]
fn real_programs_give_their_native_output_and_no_finding() {
    real_work::gives_native_output_and_no_finding("memtether run --light", &[]);
}

#[test]
fn what_cannot_be_watched_is_refused_or_named() {
    let shell = Shell::new();
    shell.succeeds(
        &(compile("static", "-static", "int main(void) {}") + "printf '#!./static\\n' >script; chmod +x script"),
    );
    shell.fails("memtether run --light ./static", &["./static is statically linked"]);
    shell.fails("memtether run --light ./script", &["./static is statically linked"]);
    shell.fails("echo text >plain; memtether run --light ./plain", &["neither a program nor a script"]);
    shell.fails("memtether run --light ./absent", &["./absent does not exist"]);
    // Only root can give a file away, and root gains nothing from its own.
    let privileged = r#"if [ "$(id -u)" = 0 ]; then cp /bin/true p; chown 1 p; chmod u+s p; else ln -s /bin/su p; fi"#;
    shell.fails(&format!("{privileged}; memtether run --light ./p"), &["./p is set-uid"]);
    assert!(
        shell.succeeds("PATH=.:$PATH memtether run --light --leaks=no env static").contains("static is not checked")
    );
    assert!(shell.succeeds("memtether run --light --leaks=no env -i /bin/true").contains("/bin/true is not checked"));
}

#[test]
fn children_keep_their_status_and_count_toward_the_first_process() {
    let shell = Shell::new();
    shell.succeeds(&compile("faulty", "", FAULTY));
    let run =
        |flags: &str| format!("TMPDIR=$PWD memtether run --light --leaks=no {flags} sh -c './faulty; echo status $?'");
    shell.fails(&run(""), &["error[double-free]", "status 0"]);
    assert!(shell.succeeds(&run("--trace-children=no")).contains("status 134"));
    assert_eq!(shell.succeeds("ls"), "faulty\n");
    let spaced = r#"ln -s "$MEMTETHER_DATA_DIR" 'a b'; MEMTETHER_DATA_DIR='a b' "#;
    shell.fails(&format!("{spaced}{}", run("")), &["error[double-free]"]);
}

#[test]
fn the_heap_profile_has_the_exact_peak_by_stack() {
    let source = "void *small(void) { return malloc(100); }
void *large(void *p) { return realloc(p, 70001); }
int main(void) {
    void *kept[50];
    for (int i = 0; i < 9000; i++) free(malloc(3000));
    for (int i = 0; i < 50; i++) kept[i] = small();
    free(large(kept[0]));
    for (int i = 0; i < 600; i++) small();
}";
    let shell = Shell::new();
    let table =
        shell.succeeds(&(compile("program", "", source) + "memtether run --tool=heap --out-file='a b/heap' ./program"));
    assert!(
        table.contains("peak was 74,901 bytes; 9,651 allocations") && table.contains("9,001 were short-lived"),
        "{table}"
    );
    assert!(table.contains("70001            1            1  large (<stdin>:4) < main (<stdin>:9)"), "{table}");
    let peak = shell.succeeds("grep -A5 '=peak' 'a b/heap' | sed 's/0x[0-9A-F]*: //'");
    let expected = "heap_tree=peak
n2: 74901 (heap allocation functions) malloc/new/new[], --alloc-fns, etc.
 n1: 70001 large (<stdin>:4)
  n0: 70001 main (<stdin>:9)
 n1: 4900 small (<stdin>:3)
  n0: 4900 main (<stdin>:8)
";
    assert_eq!(peak, expected);
    assert!(shell.succeeds("ms_print 'a b/heap'").contains("(70,001B)"));
}

#[cfg(feature = "run")]
#[test]
fn a_static_program_is_profiled_too() {
    let source = "int main(void) { free(realloc(malloc(1 << 20), 3 << 20)); return realloc(malloc(1), -1) != 0; }";
    let shell = Shell::new();
    let table = shell.succeeds(&(compile("static", "-static", source) + "memtether run --tool=heap ./static"));
    assert!(table.contains("3145728            ") && table.contains("main (<stdin>:3)"), "{table}");
    shell.fails("strip static; memtether run --tool=heap ./static", &["has no symbol for `malloc`"]);
}

#[test]
fn the_peak_follows_the_order_in_which_threads_hand_blocks_on() {
    let source = "#include <pthread.h>
#include <sched.h>
void *_Atomic held;
_Atomic int turn;
void *play(void *own) {
    for (int i = (long)own; i < 20000; i += 2, turn++) {
        while (turn != i) sched_yield();
        free(held);
        held = malloc(i == 12345 ? 70000 : 50000);
    }
}
int main(void) { pthread_t other; pthread_create(&other, 0, play, (void *)1); play(0); pthread_join(other, 0); }";
    let table = Shell::new().succeeds(&(compile("program", "", source) + "memtether run --tool=heap ./program"));
    assert!(table.contains("peak was 70,") && table.contains("20,001 allocations"), "{table}");
}

#[test]
fn a_program_that_is_stopped_by_a_signal_is_still_summed_up() {
    let source = "#include <signal.h>
int main(void) {
    struct sigaction old;
    if (sigaction(SIGINT, 0, &old) || old.sa_handler != SIG_DFL || signal(SIGTERM, SIG_IGN) != SIG_DFL) return 1;
    signal(SIGTERM, SIG_DFL);
    ((char *)malloc(4321))[4321] = 0;
    raise(SIGTERM);
}";
    let shell = Shell::new();
    shell.succeeds(&compile("program", "", source));
    let stopped =
        |flag: &str| shell.succeeds(&format!("env --default-signal memtether run {flag} ./program || [ $? = 143 ]"));
    assert!(stopped("--light").contains("just past the end"));
    assert!(stopped("--tool=heap").contains("peak was 4,321 bytes"));
}

#[cfg(feature = "cc")]
#[test]
fn a_program_that_checks_itself_is_left_to_do_so() {
    let source = "int main(int count, char **words) { char *volatile p = malloc(8); return p[atoi(words[1])]; }";
    let script =
        compile("program", "", source).replacen("gcc", "memtether cc", 1) + "memtether run --light ./program 9";
    Shell::new().fails(&script, &["checks itself", "read of 1 byte, 1 byte past the end"]);
}
