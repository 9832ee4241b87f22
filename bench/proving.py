"""Runs the prover on real libraries beside `clang -O2`, and on its test cases beside Frama-C's Eva."""

import argparse
import contextlib
import json
import os
import resource
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

from building import Builder
from columns import CLANG
from commands import ROOT, Failure, release_build, run_main
from programs import LIBRARIES
from tables import print_table

CASES = "cases"
STANDARDS = ("conditional", "typed", "proved")


def seconds(command: list[str], statuses: tuple[int, ...] = (0,)) -> tuple[float, float]:
    """Wall time and CPU time."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode not in statuses:
        raise Failure(f"{' '.join(command)} ended with {done.returncode}:\n{done.stdout[-4000:]}{done.stderr}")
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure_library(builder: Builder, name: str) -> list[str]:
    """A certain error in these libraries is taken to be false, and ends the run."""
    patterns, flags = LIBRARIES[name]
    sources = [str(source) for pattern in patterns for source in builder.find(pattern)]
    clang = sum(seconds([CLANG, "-O2", "-w", *flags, "-c", source, "-o", os.devnull])[1] for source in sources)
    with tempfile.NamedTemporaryFile("r") as verdicts:
        own = seconds([str(builder.memtether), "prove", f"--json={verdicts.name}", *sources, "--", *flags])[1]
        functions: list[dict[str, Any]] = [json.loads(line) for line in verdicts]
    total, *counts = (sum(one["accesses"][key] for one in functions) for key in ("total", *STANDARDS))
    safe = sum(one["verdict"] == "safe" for one in functions)
    confirmed = sum(one["confirmed"] for one in functions)
    shares = [str(len(functions)), *(f"{n / len(functions):.0%}" for n in (safe, confirmed)), str(total)]
    shares += [f"{n / total:.0%}" for n in counts]
    return [name, *shares, f"{clang:.1f}", f"{own:.1f} ({own / clang:.1f}x)"]


def measure_cases(memtether: Path) -> None:
    """Takes every fourth case. Only those that Eva finishes count, for both."""
    if not shutil.which("frama-c"):
        raise Failure("Frama-C is missing; `scripts/install-packages bench` installs it")
    pairs = []
    for case in sorted(ROOT.glob("tests/cases/prove/*/*.c"))[::4]:
        with tempfile.NamedTemporaryFile("w", suffix=".c") as copy, contextlib.suppress(Failure):
            # Frama-C would take the directives for annotations.
            print("#define BAD 0", case.read_text().replace("//@", "//"), sep="\n", file=copy, flush=True)
            eva = seconds(["timeout", "10", "frama-c", copy.name, "-eva"])[0]
            pairs.append((eva, seconds([str(memtether), "prove", copy.name], (0, 1))[0]))
    eva, own = (median(times) for times in zip(*pairs, strict=True))
    print_table([[CASES, "Eva", "prove"], [str(len(pairs)), f"{eva:.3f}", f"{own:.3f} ({own / eva:.2f}x)"]])


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/prove", description=__doc__)
    everything = [*LIBRARIES, CASES]
    parser.add_argument("names", nargs="*", default=everything, help=f"of {', '.join(everything)} (default: all)")
    parser.add_argument("--memtether", type=Path, help="the executable to measure (default: a release build)")
    options = parser.parse_args()
    if unknown := set(options.names) - set(everything):
        parser.error(f"there is no {', '.join(sorted(unknown))}")
    builder = Builder(ROOT / "target/bench", (options.memtether or release_build()).resolve(), 1)
    if rows := [measure_library(builder, name) for name in options.names if name != CASES]:
        print_table(
            [["library", "functions", "safe", "confirmed", "accesses", *STANDARDS, "clang -O2", "prove"], *rows]
        )
    if CASES in options.names:
        measure_cases(builder.memtether)


if __name__ == "__main__":
    run_main("bench", main)
