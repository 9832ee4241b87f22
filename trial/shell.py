"""Runs scripts."""

import resource
import subprocess
from collections.abc import Mapping
from pathlib import Path


class TrialError(Exception):
    """A failure that needs no traceback."""


def capture(command: list[str], directory: Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, cwd=directory, check=False)
    if done.returncode != 0:
        raise TrialError(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(script: str, directory: Path, environment: Mapping[str, str], log: Path) -> float:
    """Returns the CPU seconds that a script took, which must succeed."""
    before = cpu_seconds()
    with log.open("w") as output:
        status = subprocess.call(
            ["bash", "-exc", script],
            cwd=directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    if status != 0:
        raise TrialError(f"status {status}; see {log}")
    return cpu_seconds() - before
