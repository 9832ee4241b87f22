//! `memtether contracts`.

use crate::shell::Shell;

const HEADER: &str = r#"cat > 'my shop.h' <<'END'
#include <stdarg.h>
#include <stdio.h>
typedef struct shop shop;
typedef struct { int x; char y; } point;
void shop_close(shop *s);
shop *shop_open(const char *path) __attribute__((malloc(shop_close, 1), nonnull));
long shop_read(shop *s, int *out, size_t n) __attribute__((access(write_only, 2, 3), nonnull(1)));
void shop_log(int level, const char *format, va_list list) __attribute__((format(printf, 2, 0)));
void (*shop_hook(void (*hook)(int), void *result))(int);
void shop_move(point *where, const unsigned char key[static 16]);
point shop_place(void);
static inline int shop_twice(int n) { return n + n; }
END
"#;

#[test]
fn the_table_is_listed_and_shown() {
    let shell = Shell::new();
    let names = shell.succeeds("memtether contracts --list");
    assert!(names.lines().count() >= 2000 && names.lines().is_sorted() && names.contains("\nmemcpy\n"));
    assert!(shell.succeeds("memtether contracts --show mempcpy").starts_with("mempcpy, __mempcpy(dst: writes n,"));
    shell.fails("memtether contracts --show strcpyy", &["did you mean `strcpy`"]);
}

#[test]
fn a_draft_follows_the_attributes_and_agrees_with_its_header() {
    let shell = Shell::new();
    let script =
        "export CC='env gcc -w'; memtether contracts --draft 'my shop.h' | tee c; memtether contracts --check c";
    let expected = r#"header "my shop.h"
type point = 8

shop_close(s: optional closes shop); incomplete
shop_open(path: string) -> opens shop; incomplete  # guessed: path
shop_read(s: open shop, out: optional writes n * int, n: size) -> long; incomplete  # guessed: s
shop_log(level: int, format: optional printf from list, list: pointer); incomplete
shop_hook(hook: optional callback, result_: pointer) -> pointer; incomplete
shop_move(where: optional changes point, key: peeks 16); incomplete  # guessed: where
# shop_place: a contract cannot describe its name or its parameters
"#;
    assert_eq!(shell.succeeds(&format!("{HEADER}{script}")), expected);
    shell.succeeds("MEMTETHER_CONTRACTS=c memtether contracts --list | grep -x shop_read");
}

#[test]
fn disagreements_and_mistakes_are_named() {
    let shell = Shell::new();
    let rows = r#"header "my shop.h"
type point = 4
shop_read(s: open shop, out: writes 6, n: int) -> long
shop_open(path: writes 1) -> pointer
shop_close()
shop_sell(s: open shop)"#;
    shell.fails(
        &format!("{HEADER}echo '{rows}' > c; CC=gcc memtether contracts --check c"),
        &[
            "`sizeof(point)` is 8, not 4",
            "`shop_read`: `n` is `size`, not `int`",
            "`shop_read`: `out` points to 4 bytes, not 6",
            "`shop_open`: `path` points to const",
            "`shop_close`: it has 1 parameter, not 0",
            "`shop_sell`: the headers do not declare it",
        ],
    );
    shell.fails("printf '\\nf(p: reads m, n: size)' > c; memtether contracts --check c", &["c:2:12: `m` is not a"]);
    shell.fails("memtether contracts --draft absent.h", &["absent.h"]);
}
