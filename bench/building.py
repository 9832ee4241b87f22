"""Fetches the pinned sources and builds the programs, keeping every result that is still good."""

import hashlib
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from columns import MEMTETHER, Compiler
from commands import Failure, capture
from programs import CRATES, SHORTENINGS, Program

WORKLOAD_DIRECTORY = Path(__file__).resolve().parent / "workloads"
COMMON_FLAGS = ("-O2", "-g", "-w", "-pthread")
# The data directory changes with each build of memtether. Objects depend only on the pass, which a -D names.
DATA_DIRECTORY = re.compile(r"[^\"]*/\d+\.\d+\.\d+-[0-9a-f]{16}")


@dataclass(frozen=True)
class Binary:
    path: Path
    compile_seconds: float
    bug_line: int | None


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def replace_once(text: str, old: str, new: str, file: Path) -> str:
    if text.count(old) != 1:
        raise Failure(f"`{old}` is not in {file} exactly once")
    return text.replace(old, new)


@cache
def identity(compiler: tuple[str, ...]) -> str:
    """Text that changes when the compiler does."""
    return capture([*compiler, "-###", "-c", "-x", "c", os.devnull]).stderr


def produce(command: list[str], output: Path) -> float:
    """Runs a compiler unless `output` is there, and returns the CPU seconds that making it took."""
    timing = output.with_name(output.name + ".seconds")
    if not output.exists():
        output.parent.mkdir(parents=True, exist_ok=True)
        partial = output.with_name(f"{output.name}.{os.getpid()}")
        capture(["time", "-f", "%U %S", "-o", str(timing), *command, "-o", str(partial)])
        partial.rename(output)
    return sum(float(seconds) for seconds in timing.read_text().split())


@dataclass(frozen=True)
class Builder:
    directory: Path
    memtether: Path
    jobs: int
    adds_thread: bool = False
    is_short: bool = False

    @cached_property
    def roots(self) -> dict[str, Path]:
        """Has cargo download the crates, and returns where their sources are."""
        package = self.directory / "sources"
        package.mkdir(parents=True, exist_ok=True)
        pins = "".join(f'{name} = "={version}"\n' for name, version in CRATES.items())
        header = '[package]\nname = "sources"\nedition = "2024"\n[lib]\npath = "none.rs"\n[workspace]\n[dependencies]\n'
        (package / "Cargo.toml").write_text(header + pins)
        listing = capture(["cargo", "metadata", "--format-version=1", f"--manifest-path={package / 'Cargo.toml'}"])
        crates = {
            crate["name"]: Path(crate["manifest_path"]).parent for crate in json.loads(listing.stdout)["packages"]
        }
        return crates | {"workloads": WORKLOAD_DIRECTORY}

    def find(self, pattern: str) -> list[Path]:
        root, _, rest = pattern.partition("/")
        found = sorted(self.roots[root].glob(rest)) if rest else [self.roots[root]]
        if not found:
            raise Failure(f"there is no {pattern}")
        return [self.shorten(path) for path in found] if self.is_short and root == "workloads" else found

    def shorten(self, original: Path) -> Path:
        if original.name not in SHORTENINGS:
            return original
        text = original.read_text()
        for long, short in SHORTENINGS[original.name].items():
            text = replace_once(text, long, short, original)
        copy = self.directory / "short" / original.name
        copy.parent.mkdir(exist_ok=True)
        copy.write_text(text)
        return copy

    def expand(self, command: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(str(self.memtether) if word == MEMTETHER else word for word in command)

    def build(self, program: Program, compiler: Compiler, with_bug: bool = False) -> Binary | None:
        """None if the compiler cannot build this program."""
        driver = compiler.cxx if program.is_cxx else compiler.c
        if driver is None:
            return None
        driver = self.expand(driver)
        sources = [source for pattern in program.sources for source in self.find(pattern)]
        sources += self.find("workloads/second_thread.c") if self.adds_thread else []
        includes = [f"-I{self.find(program.include)[0]}", f"-I{WORKLOAD_DIRECTORY}"]
        flags = [*COMMON_FLAGS, *program.flags]
        headers = [header.read_bytes() for header in self.find("workloads/*.h")]
        setup = digest(DATA_DIRECTORY.sub("", identity(driver)), flags, headers)
        directory = self.directory / compiler.name / program.name
        bug_line = None
        if with_bug:
            original = self.find(program.bug.file)[0]
            sources[sources.index(original)], bug_line = self.plant(program, original)
            includes.append(f"-I{original.parent}")

        def compile_one(source: Path) -> tuple[Path, float]:
            output = directory / setup / f"{source.stem}-{digest(source.read_bytes())}.o"
            return output, produce([*driver, *flags, *includes, "-c", str(source)], output)

        with ThreadPoolExecutor(self.jobs) as pool:
            objects = dict(pool.map(compile_one, sources))
        binary = directory / f"{program.name}-{digest(identity(driver), list(objects))}"
        link_seconds = produce([*driver, *flags, *map(str, objects), "-lm"], binary)
        return Binary(binary, sum(objects.values()) + link_seconds, bug_line)

    def plant(self, program: Program, original: Path) -> tuple[Path, int]:
        """Returns a copy of the file with the bug in it, and the line at which it must be reported."""
        bug, text = program.bug, original.read_text()
        text = replace_once(text, bug.correct, bug.faulty, original)
        copy = self.directory / "planted" / original.name
        copy.parent.mkdir(exist_ok=True)
        copy.write_text(text)
        return copy, text.count("\n", 0, text.index(bug.at or bug.faulty, text.index(bug.faulty))) + 1
