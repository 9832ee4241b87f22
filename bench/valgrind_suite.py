"""Runs the programs of Valgrind's own test suite under `memtether run`.

Each must give its native output and status. In those for Memcheck, each error that Memcheck finds must be found too.
"""

import argparse
import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from columns import VALGRIND
from valgrind_source import Test, source, tests

CLIENT_REQUEST = bytes.fromhex("48c1c70348c1c70d48c1c73d48c1c733")
SECONDS = 600

ACCESS = {"out-of-bounds", "use-after-free", "use-after-scope", "null-dereference", "wild-access", "stack-overflow"}
# For each of Memcheck's kinds, those of ours that say the same.
KINDS = {
    "InvalidRead": ACCESS,
    "InvalidWrite": ACCESS,
    "InvalidJump": ACCESS,
    "InvalidFree": {"double-free", "invalid-free", "mismatched-free"},
    "MismatchedFree": {"mismatched-free"},
    "UninitCondition": {"uninitialized"},
    "UninitValue": {"uninitialized"},
    "SyscallParam": ACCESS | {"uninitialized", "bad-argument"},
    "MismatchedAllocateDeallocateSize": {"mismatched-free"},
    "MismatchedAllocateDeallocateAlignment": {"mismatched-free"},
    "Overlap": {"bad-argument"},
    "FishyValue": {"bad-argument"},
    "Leak_DefinitelyLost": {"leak"},
    "Leak_IndirectlyLost": {"leak"},
}


def run(test: Test, launcher: str) -> tuple[int, bytes]:
    """The status and standard output. Whatever it leaves running is ended."""
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            ["bash", "-c", f"ulimit -c 0; exec {launcher} {shlex.quote(str(test.program))} {test.arguments}"],
            cwd=test.directory,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(SECONDS)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        status = process.wait()
        output.seek(0)
        return status if status >= 0 else 128 - status, output.read()


@dataclass(frozen=True, order=True)
class Error:
    kind: str
    place: str
    """The innermost line in the test's own source."""
    callers: tuple[str, ...] = field(default=(), compare=False)
    """The other such lines. Memcheck has none for a library that has been unloaded."""


def error_at(kind: str, frames: Iterator[tuple[str, object]]) -> Error:
    lines = [f"{Path(file).name}:{line}" for file, line in frames if file.startswith(str(source()))]
    return Error(kind, lines[0] if lines else "", tuple(lines[1:]))


def memcheck_errors(test: Test) -> set[Error]:
    """Kept beside the test, since they take long to get."""
    saved = source() / f"{test.name}.memcheck.xml"
    if not saved.exists():
        run(test, f"{VALGRIND} --vgdb=no --leak-check=full --child-silent-after-fork=yes --xml=yes --xml-file={saved}")
    return {error for error in errors_in(saved) if error.kind != "Leak_PossiblyLost"}


def errors_in(xml: Path) -> set[Error]:
    texts = re.findall(r"<error>.*?</error>", xml.read_text(errors="replace"), re.DOTALL)

    def frames(error: ElementTree.Element) -> Iterator[tuple[str, object]]:
        for frame in error.iterfind("stack[1]/frame"):
            yield f"{frame.findtext('dir')}/{frame.findtext('file')}", frame.findtext("line")

    return {error_at(it.findtext("kind", ""), frames(it)) for it in map(ElementTree.fromstring, texts)}


def our_errors(lines: str) -> set[Error]:
    return {
        error_at(finding["kind"], ((it.get("file", ""), it.get("line")) for it in finding["stack"]))
        for finding in map(json.loads, lines.splitlines())
    }


def is_same(theirs: Error, ours: Error) -> bool:
    return ours.kind in KINDS.get(theirs.kind, ()) and theirs.place in ("", ours.place, *ours.callers)


def problems(test: Test, memtether: str) -> Iterator[str]:
    with tempfile.NamedTemporaryFile("r") as findings:
        checked = run(test, f"{memtether} run --error-exitcode=0 --json={findings.name}")
        ours = our_errors(findings.read())
    theirs = memcheck_errors(test) if test.name.startswith("memcheck") or ours else set()
    if extra := sorted(it for it in ours if it.place not in {error.place for error in theirs}):
        print(f"{test.name}: also found {listed(extra)}")
    if test.name.startswith("memcheck"):
        if missed := sorted(error for error in theirs if not any(is_same(error, it) for it in ours)):
            yield f"missed {listed(missed)}"
        return
    native = run(test, "")
    for tool, result in {"memory": checked, "none": run(test, f"{memtether} run --tool=none")}.items():
        if result[0] != native[0]:
            yield f"status {result[0]} under {tool}, and {native[0]} natively"
        elif result != native and run(test, "") == native:
            yield f"other output under {tool}"


def listed(errors: list[Error]) -> str:
    return ", ".join(dict.fromkeys(f"{error.kind} at {error.place or 'no line of its own'}" for error in errors))


def judge(test: Test, memtether: str) -> str:
    if not test.build():
        print(f"{test.name}: has no program for this machine")
        return "has no program"
    binaries = [test.program, *test.directory.glob(f"{test.program.name}so.so")]
    if test.name.startswith("memcheck") and any(CLIENT_REQUEST in binary.read_bytes() for binary in binaries):
        return "makes client requests"
    found = list(problems(test, memtether))
    for problem in found:
        print(f"{test.name}: {problem}", flush=True)
    return "differs" if found else "agrees"


def parse_arguments(description: str | None) -> tuple[str, str]:
    """The executable, quoted for a shell, and the pattern that tests' paths must match."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--memtether", type=Path, default=Path("target/release/memtether"))
    parser.add_argument("pattern", nargs="?", default="", help="only the tests whose paths match")
    options = parser.parse_args()
    return shlex.quote(str(options.memtether.resolve())), options.pattern


def main() -> None:
    memtether, pattern = parse_arguments(__doc__)
    for tool in ("none", "memcheck"):
        wanted = (test for test in tests(tool) if re.search(pattern, test.name))
        print(tool, dict(Counter(judge(test, memtether) for test in wanted)), flush=True)


if __name__ == "__main__":
    main()
