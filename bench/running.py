"""Runs one built program once, and checks what it did."""

import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from building import Binary
from columns import Column
from commands import Failure
from programs import Workload


@dataclass(frozen=True)
class Outcome:
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float
    status: int
    stdout: str
    stderr: str
    findings: list[dict[str, Any]]
    counts: dict[str, int]
    """The totals of a cache profile."""


def totals(profile: Path) -> dict[str, int]:
    if not profile.exists():
        return {}
    rows = dict(
        line.split(":", 1) for line in profile.read_text().splitlines() if line.startswith(("events:", "summary:"))
    )
    return dict(zip(rows["events"].split(), map(int, rows["summary"].split()), strict=True))


@dataclass(frozen=True)
class Job:
    workload: Workload
    column: Column
    binary: Binary
    command: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.workload.name} under {self.column.name}"

    def run(self, options: str = "") -> Outcome:
        words = f"{os.environ.get('MEMTETHER_OPTIONS', '')} json=findings {options}"
        command = list(self.command)
        if self.column.is_ours and self.column.launcher:
            command[len(self.column.launcher) : 0] = [f"--{word}" for word in words.split()]
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            start = time.perf_counter()
            # A child of this process would inherit Python's peak memory; one of `time` starts small.
            done = subprocess.run(
                ["time", "-q", "-f", "%U %S %M", "-o", "usage", *command],
                cwd=directory,
                env=os.environ | dict(self.column.environment) | {"MEMTETHER_OPTIONS": words},
                capture_output=True,
                text=True,
                errors="replace",
                check=False,
            )
            wall = time.perf_counter() - start
            user, system, kilobytes = map(float, (directory / "usage").read_text().split())
            lines = [line for path in directory.glob("findings") for line in path.read_text().splitlines()]
            counts = totals(directory / "profile")
        findings = [json.loads(line) for line in lines]
        return Outcome(
            wall, user + system, kilobytes / 1024, done.returncode, done.stdout, done.stderr, findings, counts
        )

    def check(self, outcome: Outcome, native_stdout: str) -> None:
        # A peer may add chatter of its own.
        same_output = outcome.stdout == native_stdout if self.column.is_ours else native_stdout in outcome.stdout
        if outcome.findings or outcome.status != 0 or not same_output:
            raise Failure(
                f"{self}: status {outcome.status}, {len(outcome.findings)} findings, "
                f"{'native' if same_output else 'changed'} output\n{outcome.stderr[:4000]}"
            )

    def reports_its_bug(self) -> bool:
        """Whether the first finding is the planted bug, at its line."""
        bug = self.workload.program.bug
        for finding in self.run("halt-on-error=yes").findings[:1]:
            frames = [frame for frame in finding["stack"] if Path(frame.get("file", "")).name == Path(bug.file).name]
            return finding["kind"] == bug.kind and [frame.get("line") for frame in frames[:1]] == [self.binary.bug_line]
        return False
