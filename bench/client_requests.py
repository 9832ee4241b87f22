"""Runs the client-request programs of Valgrind's `memcheck/tests` under Memcheck and `memtether valgrind`.

It compares the kind of each error and its innermost line in the program, and fails on a difference that is not
explained in `EXPLAINED`.
"""

import argparse
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from building import BenchError, capture, produce

VERSION = "3.19.0"
FLAGS = "-g -w -fno-inline -fno-stack-protector -no-pie -pthread -DVGO_linux -DVGA_amd64 -DVGP_amd64_linux"
CONFIGURATION = "#define HAVE_PTHREAD_SETNAME_NP 1\n#define HAVE_GETPAGESIZE 1\n"
# The options of a test that change which errors there are.
KEPT_OPTIONS = ("--leak-check=", "--show-", "--suppressions=", "--undef-value-errors=")
SECONDS = 120

EXPLAINED: dict[str, str] = {}

Errors = set[tuple[str, str]]


@dataclass(frozen=True)
class Test:
    name: str
    source: Path
    options: list[str]
    arguments: list[str]


def fetch(cache: Path) -> Path:
    """Debian's source package, which needs a `deb-src` line in apt's sources."""
    root = cache / f"valgrind-{VERSION}"
    if not root.exists():
        cache.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "source", "--download-only", f"valgrind={VERSION}-1"], cwd=cache, check=True)
        capture(["tar", "-xf", str(cache / f"valgrind_{VERSION}.orig.tar.bz2"), "-C", str(cache)])
    (root / "config.h").write_text(CONFIGURATION)
    return root


def tests(root: Path) -> Iterator[Test]:
    """Those whose programs make a request. Wrapping functions is another mechanism."""
    for directory in ("", "amd64", "linux"):
        for path in sorted((root / "memcheck/tests" / directory).glob("*.vgtest")):
            fields = dict(re.findall(r"^(\w+): *(.*)$", path.read_text(), re.MULTILINE))
            for source in (path.parent / f"{fields.get('prog', '').strip()}{end}" for end in (".c", ".cpp")):
                text = source.read_text(errors="replace") if source.is_file() else ""
                if re.search(r'VALGRIND_[A-Z]|"leak\.h"', text) and "VALGRIND_GET_ORIG_FN" not in text:
                    options = [word for word in fields.get("vgopts", "").split() if word.startswith(KEPT_OPTIONS)]
                    yield Test(path.stem, source, options, shlex.split(fields.get("args", "")))


def errors(checker: list[str], test: Test, program: Path, xml: Path) -> Errors:
    # Without `--leak-check=full`, Memcheck's text has no leaks, but its XML would.
    leaks = [] if {"--leak-check=yes", "--leak-check=full"} & set(test.options) else ["--leak-check=no"]
    command = [*checker, "--xml=yes", f"--xml-file={xml}", "--child-silent-after-fork=yes", *test.options, *leaks]
    subprocess.run(
        [*command, program, *test.arguments], cwd=test.source.parent, capture_output=True, timeout=SECONDS, check=False
    )
    found = set()
    for text in re.findall(r"<error>.*?</error>", xml.read_text(errors="replace"), re.DOTALL):
        error = ElementTree.fromstring(text)
        own = (frame for frame in error.iterfind("stack[1]/frame") if frame.findtext("file") == test.source.name)
        found.add((error.findtext("kind", ""), next((frame.findtext("line", "") for frame in own), "?")))
    return found


def listed(found: Errors) -> str:
    return " ".join(f"{kind}:{line}" for kind, line in sorted(found))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=Path("target/bench/memcheck"))
    parser.add_argument("--memtether", type=Path, default=Path("target/release/memtether"))
    parser.add_argument("names", nargs="*", help="only these tests")
    arguments = parser.parse_args()
    cache, memtether = arguments.cache.resolve(), str(arguments.memtether.resolve())
    root, unexplained = fetch(cache), 0
    includes = [f"-I{root / directory}" for directory in ("", "include", "memcheck", "VEX/pub")]
    for test in (test for test in tests(root) if test.name in arguments.names or not arguments.names):
        program = cache / "programs" / test.source.stem
        compiler = "g++" if test.source.suffix == ".cpp" else "gcc"
        produce([compiler, *FLAGS.split(), *includes, "-I/usr/include/valgrind", str(test.source)], program)
        theirs = errors(["valgrind"], test, program, program.with_name(f"{test.name}.memcheck.xml"))
        ours = errors([memtether, "valgrind"], test, program, program.with_name(f"{test.name}.memtether.xml"))
        print(f"{'same' if ours == theirs else 'differs':8}{test.name} ({len(theirs)} errors)", flush=True)
        if ours != theirs:
            print(f"          only Memcheck: {listed(theirs - ours)}\n          only memtether: {listed(ours - theirs)}")
            print(f"          {EXPLAINED.get(test.name, 'NOT EXPLAINED')}")
            unexplained += test.name not in EXPLAINED
    return int(unexplained > 0)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchError as error:
        sys.exit(str(error))
