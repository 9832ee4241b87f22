//! Real programs, for the modes that check them as they are.

use crate::shell::Shell;

pub const FAULTY: &str = "int main(void) { void *volatile p = malloc(8); free(p); free(p); return 0; }";

/// Each does real work, and its output is the same every time.
const REAL_WORK: &[(&str, &str)] = &[
    (
        "bash",
        r#"bash -c 'declare -A m; for i in {1..300}; do m[k$i]=$(printf %x $i); done 2>&1; echo "${m[@]//a/A}" | wc -c'"#,
    ),
    (
        "git",
        "sh -c 'rm -rf r; git init -q r; cd r; cp ../text a; git add a; git -c user.name=n -c user.email=n@n commit -qm m; sort ../text >a; git diff --stat; git gc -q; git fsck; git ls-files -s'",
    ),
    (
        "python3",
        "python3 -c 'import bz2, ctypes, hashlib, json, lzma, re, sqlite3, threading, zlib, xml.dom.minidom as x; t = open(\"text\", \"rb\").read(); w = threading.Thread(target=lambda: print(len(lzma.compress(t, preset=1)), len(bz2.compress(t)), len(zlib.compress(t)))); w.start(); w.join(); print(hashlib.sha256(t).hexdigest(), len(json.dumps(re.findall(r\"\\w+\", t.decode()))), sqlite3.connect(\":memory:\").execute(\"select 6 * 7\").fetchall(), x.parseString(\"<a>b</a>\").toxml(), ctypes.CDLL(None).strlen(b\"abc\"))'",
    ),
    (
        "perl",
        r#"perl -MPOSIX -ne '$n{lc $_}++ for /\w+/g; END { printf "%s %d\n", $_, POSIX::floor($n{$_} / 2) for sort keys %n }' text"#,
    ),
    (
        "sqlite3",
        "sqlite3 :memory: 'create table t as with recursive c(x) as (select 1 union all select x + 1 from c limit 5000) select x, hex(x * x) y from c; create index i on t(y); select count(*), max(y), length(group_concat(y)) from t'",
    ),
    (
        "openssl",
        "sh -c 'openssl genpkey -algorithm ed25519 -out key; openssl req -x509 -key key -subj /CN=a -out c; openssl verify -CAfile c c; openssl enc -aes-128-ctr -K 00112233445566778899aabbccddeeff -iv 00112233445566778899aabbccddeeff -in text | openssl sha256'",
    ),
    ("curl", r#"curl -q -s "file://$PWD/text""#),
    ("tar", "sh -c 'tar czf t.tgz text; tar tzf t.tgz; tar xzOf t.tgz'"),
    ("gcc", r#"sh -c 'gcc -O2 -c "$CHECKOUT/examples/inventory.c" -w; cksum inventory.o'"#),
];

/// Several of them really leak, so leaks are left out. A program in `more` takes the place of its namesake.
pub fn gives_native_output_and_no_finding(launcher: &str, more: &[(&str, &str)]) {
    let shell = Shell::new();
    shell.succeeds(r#"cat "$CHECKOUT"/docs/*.md >text"#);
    for (name, command) in REAL_WORK.iter().filter(|usual| more.iter().all(|it| it.0 != usual.0)).chain(more) {
        let native = shell.succeeds(command);
        assert!(!native.is_empty(), "{name}");
        assert_eq!(shell.succeeds(&format!("{launcher} --leaks=no {command}")), native, "{name}");
    }
}

/// A script that builds a small C program.
pub fn compile(name: &str, flags: &str, source: &str) -> String {
    format!(
        "gcc -g -w -pthread {flags} -o {name} -x c - <<'END'\n#include <stdlib.h>\n#include <unistd.h>\n{source}\nEND\n"
    )
}
