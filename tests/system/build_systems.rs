//! One project, of an archive, a shared library and a C++ program, built by each build system.

use crate::shell::Shell;

fn builds_a_checked_program(build: &str, program: &str) {
    let shell = Shell::new();
    shell.succeeds(&format!(
        "cp \"$CHECKOUT\"/tests/system/project/* .; export CC=memtether-cc CXX=memtether-c++; {build}"
    ));
    assert_eq!(shell.succeeds(&format!("{program} 3")), "1 2 3\n");
    shell.fails(&format!("{program} 4"), &["out-of-bounds", "archive.c:2", "shared.c:2", "main.cpp:12"]);
}

#[test]
fn make() {
    builds_a_checked_program("make -j4 -f plain.mk", "./app");
}

#[test]
fn cmake() {
    let build = "cmake -B build -DCMAKE_BUILD_TYPE=Release; cmake --build build; cmake --install build --prefix prefix";
    builds_a_checked_program(build, "prefix/bin/app");
}

#[test]
fn meson_with_its_own_sanitizer_switch() {
    let build = "meson setup build -Db_sanitize=address,undefined --prefix \"$PWD/prefix\"; meson install -C build";
    builds_a_checked_program(build, "prefix/bin/app");
}

#[test]
fn autoconf_automake_and_libtool() {
    let build = "autoreconf --install; ./configure --disable-static; make; grep -q HAVE_STRDUP=1 Makefile; \
                 test \"$(grep -c HAVE_NO_SUCH_FUNCTION Makefile)\" = 0";
    builds_a_checked_program(build, "./app");
}
