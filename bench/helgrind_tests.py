"""Runs Helgrind's own test programs under it and under both of our thread checks, and prints the kinds found."""

import argparse
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from columns import VALGRIND
from tables import print_table
from valgrind_source import Test, source, tests

HELGRIND_KINDS = {"<kind>Race<": "data-race", "<kind>LockOrder<": "lock-order"} | {
    f"<kind>{kind}": "thread-misuse" for kind in ("Unlock", "PthAPIerror", "Misc")
}
FLAGS = ("-g", "-w", "-pthread", "-DVGO_linux", "-DVGA_amd64", "-DVGP_amd64_linux")
SECONDS = 30


def run(command: list[str], directory: Path) -> bool:
    """Whether it ended in time."""
    environment = os.environ | {"MEMTETHER_OPTIONS": "json=findings"}
    timed = ["timeout", "-s", "KILL", str(SECONDS), *command]
    quiet = subprocess.DEVNULL
    return subprocess.call(timed, cwd=directory, env=environment, stdout=quiet, stderr=quiet) != -9


def cell(kinds: set[str], has_ended: bool) -> str:
    return " ".join([*sorted(kinds), *([] if has_ended else ["(hangs)"])])


def under_helgrind(command: list[str], options: list[str], directory: Path) -> str:
    flags = ["--vgdb=no", "--tool=helgrind", *options, "--xml=yes", "--xml-file=log"]
    has_ended = run([VALGRIND, *flags, *command], directory)
    log = (directory / "log").read_text(errors="replace")
    return cell({kind for text, kind in HELGRIND_KINDS.items() if text in log}, has_ended)


def under_ours(command: list[str], directory: Path) -> str:
    (findings := directory / "findings").write_text("")
    has_ended = run(command, directory)
    return cell({json.loads(line)["kind"] for line in findings.read_text().splitlines()}, has_ended)


def compare(test: Test, memtether: str, directory: Path) -> list[str]:
    file = next(it for end in (".c", ".cpp") if (it := test.program.with_suffix(end)).exists())
    flags = [*FLAGS, *(f"-I{source() / it}" for it in ("", "include", "helgrind")), str(file)]
    plain, ours = ("g++", "c++") if file.suffix == ".cpp" else ("gcc", "cc")
    subprocess.run([plain, *flags, "-o", "plain"], cwd=directory, check=True)
    subprocess.run([memtether, ours, "--checks=thread", *flags, "-o", "checked"], cwd=directory, check=True)
    arguments = test.arguments.split()
    options = [option for option in test.options if option.startswith(("--free", "--fair", "--sim"))]
    return [
        Path(test.name).name,
        under_helgrind(["./plain", *arguments], options, directory),
        under_ours([memtether, "run", "--tool=threads", "./plain", *arguments], directory),
        under_ours(["./checked", *arguments], directory),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memtether", default="memtether")
    parser.add_argument("--only", default="", help="a regular expression for the tests' names")
    options = parser.parse_args()
    chosen = [test for test in tests("helgrind") if re.search(options.only, test.name)]
    with tempfile.TemporaryDirectory() as name:
        rows = [compare(test, options.memtether, Path(name)) for test in chosen]
    print_table([["test", "Helgrind", "run", "cc"], *rows])
    for index, mode in ((2, "run"), (3, "cc")):
        print(f"{mode} finds the same kinds in {sum(row[index] == row[1] for row in rows)} of {len(rows)}")


if __name__ == "__main__":
    main()
