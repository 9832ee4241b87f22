"""Builds a project in one of the benchmark's ways, and runs scripts in its tree."""

import os
import resource
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import debian_source
from columns import MEMTETHER, PLAIN, Column, Compiler
from commands import Failure
from projects import Project

# A peer's finding must not stop a test either.
PEERS_GO_ON = {"ASAN_OPTIONS": "exitcode=0", "VALGRIND_OPTS": "--trace-children=yes --log-file=/dev/null"}
# Probes and generators have findings of their own, which are not judged.
WHILE_BUILDING = {"MEMTETHER_OPTIONS": "error-exitcode=0 leaks=no log-file=/dev/null"}


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def for_shell(command: Sequence[str]) -> str:
    """As users type it: `memtether-cc` is one word."""
    return " ".join(command).replace(f"{MEMTETHER} c", "memtether-c").replace(MEMTETHER, "memtether")


def findings_to(directory: Path) -> dict[str, str]:
    """Empties the directory."""
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    # A test may drop its privileges.
    directory.chmod(0o777)
    words = ["error-exitcode=0", f"json={directory}/%p.json", f"log-file={directory}/%p.log"]
    return {"MEMTETHER_OPTIONS": shlex.join(words)}


@dataclass(frozen=True)
class Workshop:
    directory: Path
    memtether: Path
    jobs: int
    reuses: bool

    def environment(self, mode: Column) -> dict[str, str]:
        return {
            **os.environ,
            **PEERS_GO_ON,
            "PATH": f"{self.memtether.parent}:{os.environ['PATH']}",
            "CC": for_shell(mode.compiler.c),
            "CXX": for_shell(mode.compiler.cxx or PLAIN.cxx or ()),
            "JOBS": str(self.jobs),
            "RUN": for_shell(mode.launcher),
        }

    def tree(self, name: str, compiler: Compiler) -> Path:
        return self.directory / name / compiler.name / "source"

    def unpack(self, project: Project, tree: Path) -> Path:
        shutil.rmtree(tree, ignore_errors=True)
        tree.parent.mkdir(parents=True, exist_ok=True)
        debian_source.unpack(debian_source.download(project.name, project.version, self.directory / "downloads"), tree)
        return tree

    def build(self, project: Project, mode: Column, tree: Path, edited_source: Path | None = None) -> float:
        """Returns the CPU seconds that it took, also when an earlier build is reused."""
        record = tree.with_name("seconds")
        if not (self.reuses and record.exists()):
            shutil.rmtree(tree.parent, ignore_errors=True)
            if edited_source:
                shutil.copytree(edited_source, tree, symlinks=True)
            else:
                self.unpack(project, tree)
            record.write_text(str(self.timed(project.build, tree, mode, WHILE_BUILDING, "build.log")))
        return float(record.read_text())

    def timed(self, script: str, tree: Path, mode: Column, variables: dict[str, str], log: str) -> float:
        """Returns the CPU seconds that a script took, which must succeed."""
        before = cpu_seconds()
        with tree.with_name(log).open("w") as output:
            status = subprocess.call(
                ["bash", "-exc", script],
                cwd=tree,
                env=self.environment(mode) | variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        if status != 0:
            raise Failure(f"status {status}; see {tree.with_name(log)}")
        return cpu_seconds() - before
