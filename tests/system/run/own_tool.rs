//! The example of a user's tool, built outside the workspace.

use crate::real_work::compile;
use crate::shell::Shell;

/// The payloads' directory, lock file, profile and flags spare it a second build of the decoder.
const BUILD: &str = concat!(
    r#"cp -r "$CHECKOUT"/examples/count-accesses/{Cargo.toml,build.rs,src} "$CHECKOUT/Cargo.lock" .
    sed -i "s|\.\./\.\.|$CHECKOUT|" Cargo.toml
    payloads='"#,
    env!("CARGO_TARGET_TMPDIR"),
    r#"/../payloads' target=x86_64-unknown-linux-gnu
    cargo fmt --check
    CARGO_ENCODED_RUSTFLAGS=$'-Cforce-frame-pointers=yes\x1f-Cforce-unwind-tables=yes' cargo build --quiet --offline \
        --config 'profile.payload.inherits="release"' --profile payload --target $target --target-dir "$payloads"
    cp "$payloads/$target/payload/libcount_accesses.so" tool"#
);

const PROGRAM: &str = r#"#include <pthread.h>
    __attribute__((naked)) void *three_million(void *unused) {
        asm("mov $1000000, %ecx; 1: push %rax; addq $1, (%rsp); pop %rax; lea 8(%rsp), %rax; dec %ecx; jnz 1b; ret");
    }
    int main(void) {
        pthread_t thread;
        pthread_create(&thread, 0, three_million, 0);
        three_million(0);
        pthread_join(thread, 0);
        return 7;
    }"#;

#[test]
fn the_example_counts_accesses_by_function() {
    let shell = Shell::new();
    assert_eq!(shell.succeeds(BUILD), "");
    let lines = shell.succeeds("cat build.rs src/lib.rs | wc -l");
    assert!(lines.trim().parse::<usize>().unwrap() < 100);
    shell.succeeds(&compile("program", "", PROGRAM));
    let (status, output) = shell.run("memtether run --tool=./tool env ./program");
    assert_eq!((status, output.lines().next().map(str::trim)), (7, Some("6000000  three_million")), "{output}");
    shell.fails("memtether run --tool=./absent ./program", &["cannot start", "absent"]);
}
