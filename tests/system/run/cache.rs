//! `--tool=cache`, against counts worked out by hand and against Cachegrind's.

use crate::real_work::compile;
use crate::shell::Shell;

const GEOMETRY: &str = "--I1=32768,8,64 --D1=32768,8,64 --LL=1048576,16,64";

/// `sweep` reads each line of 256 KB four times over. That fits the last level and not the first.
const PROGRAM: &str = r#"
    _Alignas(64) char lines[4096][64];
    __attribute__((naked)) void sweep(void) {
        asm("xor %ecx, %ecx; lea lines(%rip), %rsi; 1: mov %ecx, %eax; and $0x3ffff, %eax; mov (%rsi, %rax), %al;"
            "add $64, %ecx; cmp $0x100000, %ecx; jne 1b; ret");
    }
    static unsigned table[1 << 19], seed = 1;
    static void up(unsigned *it) { *it += 3; }
    static void down(unsigned *it) { *it -= 1; }
    void scatter(void) {
        for (int i = 0; i < 200000; i++) {
            seed = seed * 1664525 + 1013904223;
            void (*volatile change)(unsigned *) = seed >> 9 & 1 ? up : down;
            if (seed >> 11 & 3) change(&table[seed >> 13]);
        }
    }
    int main(void) { sweep(); scatter(); return 0; }"#;

fn profiled() -> Shell {
    let shell = Shell::new();
    shell.succeeds(&compile("program", "-gdwarf-4", PROGRAM));
    let table = shell.succeeds(&format!("memtether run --tool=cache {GEOMETRY} --out-file=ours ./program"));
    assert!(table.lines().any(|line| line.contains("98,307") && line.ends_with("  sweep")), "{table}");
    shell
}

/// The sums of some functions' lines, in the order of `events:`.
fn counts(shell: &Shell, file: &str, functions: &[&str]) -> [u64; 13] {
    let (mut sums, mut is_wanted) = ([0; 13], false);
    for line in shell.succeeds(&format!("cat {file}")).lines() {
        if let Some(function) = line.strip_prefix("fn=") {
            is_wanted = functions.contains(&function);
        } else if is_wanted && line.starts_with(char::is_numeric) {
            sums.iter_mut().zip(line.split(' ').skip(1)).for_each(|(sum, count)| *sum += count.parse::<u64>().unwrap());
        }
    }
    sums
}

#[test]
fn counts_are_exact_and_repeat() {
    let shell = profiled();
    let [instructions, _, _, reads, first_misses, last_misses, writes, _, _, branches, ..] =
        counts(&shell, "ours", &["sweep"]);
    assert_eq!([instructions, reads, writes, branches], [6 * 16384 + 3, 16384 + 1, 0, 16384]);
    // The return address has left the first level too.
    assert_eq!([first_misses, last_misses], [16384 + 1, 4096]);
    shell.succeeds(&format!(
        "mv ours first; memtether run --tool=cache {GEOMETRY} --out-file=ours ./program; cmp first ours"
    ));
}

#[test]
fn counts_agree_with_cachegrind_whose_readers_open_the_file() {
    let shell = profiled();
    shell.succeeds(&format!(
        "valgrind -q --vgdb=no --tool=cachegrind --cache-sim=yes --branch-sim=yes {GEOMETRY} \
         --cachegrind-out-file=theirs ./program"
    ));
    let [ours, theirs] = ["ours", "theirs"].map(|file| counts(&shell, file, &["scatter", "up", "down"]));
    assert_eq!(ours[0], theirs[0]);
    assert!(
        ours.iter().zip(theirs).all(|(ours, theirs)| ours.abs_diff(theirs) <= 5 + theirs / 50),
        "{ours:?} {theirs:?}"
    );
    for reader in ["cg_annotate", "callgrind_annotate"] {
        assert!(shell.succeeds(&format!("{reader} ours")).contains(":scatter"), "{reader}");
    }
    for file in ["ours", "theirs"] {
        assert!(shell.succeeds(&format!("memtether report {file}")).contains(">scatter</a>"), "{file}");
    }
}

#[test]
fn an_impossible_cache_is_refused() {
    Shell::new().fails("memtether run --tool=cache --d1=1000,3,48 true", &["d1", "1000,3,48"]);
}
