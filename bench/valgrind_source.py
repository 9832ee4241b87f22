"""Valgrind's own test programs, from Debian's source package, as inputs. Run alone, it prints where the source is."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import debian_source
from commands import ROOT

VERSION = "3.19.0"
DIRECTORY = Path(os.environ.get("VALGRIND_TESTS") or ROOT / "target/bench/valgrind").resolve()
PLATFORM_DIRECTORIES = (".", "linux", "amd64", "amd64-linux")
# What tests' prerequisites run.
HELPERS = (
    *(f"tests/{name}" for name in ("arch_test", "os_test", "x86_amd64_features", "mips_features")),
    *(f"memcheck/tests/linux/check_{name}" for name in ("execveat", "preadv2_pwritev2")),
    "memcheck/tests/manuel1",
    "none/tests/amd64/allexec",
    "tests/true",
)
# These talk to a name server, the system's logger, a port that they have not opened, and Bluetooth.
REACH_OUTSIDE = {"res_search", "syslog", "sendmsg", "rfcomm"}


def quietly(command: list[str], directory: Path) -> None:
    subprocess.run(command, cwd=directory, stdout=subprocess.DEVNULL, check=True)


@cache
def source() -> Path:
    """The unpacked and configured source, with the helpers that tests ask about the machine."""
    root, archive = DIRECTORY / f"valgrind-{VERSION}", DIRECTORY / f"valgrind_{VERSION}.orig.tar.bz2"
    if not (root / HELPERS[-1]).exists():
        if not archive.exists():
            debian_source.download("valgrind", VERSION, DIRECTORY)
        quietly(["tar", "-xf", str(archive)], DIRECTORY)
        quietly(["./configure", "--enable-only64bit", "--disable-dependency-tracking", "--without-mpicc"], root)
        for helper in map(root.joinpath, HELPERS):
            quietly(["make", "-s", helper.name], helper.parent)
    return root


@dataclass(frozen=True)
class Test:
    name: str
    """Its path in the source, as `none/tests/amd64/bmi`."""
    directory: Path
    program: Path
    arguments: str
    """For a shell."""
    options: tuple[str, ...]
    """Valgrind's."""
    prerequisite: str

    def build(self) -> bool:
        """Makes the program by Valgrind's own rules. Returns whether the test can be run on this machine."""
        if not self.program.exists():
            make = ["make", "-s", "-C", str(self.program.parent), self.program.name]
            subprocess.run(make, capture_output=True, check=False)
        is_suitable = subprocess.call(self.prerequisite, shell=True, cwd=self.directory, stderr=subprocess.DEVNULL) == 0
        return is_suitable and self.program.is_file()


def tests(tool: str) -> Iterator[Test]:
    """Those for this platform in a tool's directory, such as `none` or `memcheck`."""
    for directory in PLATFORM_DIRECTORIES:
        for path in sorted((source() / tool / "tests" / directory).glob("*.vgtest")):
            fields = dict(re.findall(r"^([\w-]+):[ \t]*(.*?)\s*$", path.read_text(), re.MULTILINE))
            program, *words = shlex.split(fields.get("prog", "")) or [""]
            name, arguments = (
                str(path.relative_to(source()).with_suffix("")),
                " ".join([*words, fields.get("args", "")]),
            )
            options = tuple(shlex.split(fields.get("vgopts", "")))
            if path.stem not in REACH_OUTSIDE and not program.endswith("/valgrind"):
                yield Test(name, path.parent, path.parent / program, arguments, options, fields.get("prereq", ":"))


if __name__ == "__main__":
    print(source())
