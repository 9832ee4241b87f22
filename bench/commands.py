"""What the commands of the benchmark and of the trial have in common."""

import argparse
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

ROOT = Path(__file__).resolve().parent.parent


class Failure(Exception):
    """One that needs no traceback."""


class Named(Protocol):
    @property
    def name(self) -> str: ...


Row = TypeVar("Row", bound=Named)


def chooser(table: Sequence[Row]) -> Callable[[str], list[Row]]:
    def choose(names: str) -> list[Row]:
        if unknown := set(names.split(",")) - {row.name for row in table}:
            raise argparse.ArgumentTypeError(f"there is no {', '.join(sorted(unknown))}")
        return [row for row in table if row.name in names.split(",")]

    return choose


def names(table: Sequence[Named]) -> str:
    return ",".join(row.name for row in table)


def capture(command: list[str], directory: Path = Path("/")) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, capture_output=True, text=True, cwd=directory, check=False)
    if done.returncode != 0:
        raise Failure(f"{' '.join(command)} failed:\n{done.stderr}")
    return done


def release_build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--quiet", "--target-dir=target"], cwd=ROOT, check=True)
    return ROOT / "target/release/memtether"


def run_main(name: str, main: Callable[[], None]) -> None:
    try:
        main()
    except (Failure, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"{name}: {error}")
