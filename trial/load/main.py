"""Holds each mode under load. Every program runs at its full size and at a tenth, beside its plain build."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
PATIENCE_SECONDS = 1500
# A cost may grow no faster than the plain build's, but for this much noise in measuring the two.
NOISE = {"seconds": 1.3, "megabytes": 1.1}
# A small job may end before it has filled the least quarantine, of 4 MB and as much again of shadow and descriptors.
FIXED = {"seconds": 0, "megabytes": 8}
# A run is repeated, up to so many times, until it has had this long. Its least costs count.
MOST_REPEATS = 5
ENOUGH_SECONDS = 12
SCALE = 10
LAUNCHERS = {"cc": [], "run": ["run"], "light": ["run", "--light"]}


@dataclass(frozen=True)
class Load:
    name: str
    source: str
    size: int
    findings: tuple[str, ...] = ()
    disk_is_full: bool = False


FAULTS = ("double-free", "leak", "out-of-bounds")
LOADS = (
    Load("threads", "threads.c", 500),
    Load("forks", "forks.c", 10_000),
    Load("signals", "signals.c", 500_000),
    Load("big-heap", "big_heap.c", 10_240),
    Load("live-blocks", "live_blocks.c", 50_000_000),
    Load("findings", "findings.c", 1_000_000, FAULTS),
    Load("full-disk", "findings.c", 1_000_000, FAULTS, disk_is_full=True),
)


@dataclass(frozen=True)
class Outcome:
    seconds: float
    megabytes: float
    status: int
    stdout: str
    stderr: str
    findings: tuple[str, ...]


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return children.ru_utime + children.ru_stime


def execute(command: list[str], options: str | None, directory: Path, cpu: bool) -> Outcome:
    usage, findings = directory / "usage", directory / "findings.json"
    findings.write_text("")
    environment = {name: value for name, value in os.environ.items() if name != "MEMTETHER_OPTIONS"}
    environment |= {"MEMTETHER_OPTIONS": options} if options else {}
    # `--foreground` keeps the program in our process group, where an interrupt or a limit on the group reaches it.
    patient = ["timeout", "--foreground", "--signal=KILL", str(PATIENCE_SECONDS)]
    timed = ["time", "-q", "-f", "%M", "-o", str(usage), *patient, *command]
    clock = cpu_seconds if cpu else time.perf_counter
    start = clock()
    done = subprocess.run(timed, cwd=directory, env=environment, capture_output=True, errors="replace", check=False)
    seconds, kilobytes = clock() - start, int(usage.read_text())
    kinds = sorted(json.loads(line)["kind"] for line in findings.read_text().splitlines())
    return Outcome(seconds, kilobytes / 1024, done.returncode, done.stdout, done.stderr, tuple(kinds))


def repeat(command: list[str], options: str | None, directory: Path, cpu: bool) -> list[Outcome]:
    """Each run's outcome, with the least costs of all."""
    runs: list[Outcome] = []
    while len(runs) < MOST_REPEATS and sum(run.seconds for run in runs) < ENOUGH_SECONDS:
        runs.append(execute(command, options, directory, cpu))
    seconds, megabytes = min(run.seconds for run in runs), min(run.megabytes for run in runs)
    return [replace(run, seconds=seconds, megabytes=megabytes) for run in runs]


def measure(load: Load, mode: str, memtether: str, directory: Path, cpu: bool) -> list[list[Outcome]]:
    """The runs at a tenth of its size, then those at all of it."""
    compiler = [memtether, "cc"] if mode == "cc" else [os.environ.get("MEMTETHER_CLANG") or "clang-22"]
    program = str(directory / load.name)
    subprocess.run([*compiler, "-O2", "-g", "-pthread", str(HERE / load.source), "-o", program], check=True)
    launcher = [memtether, *LAUNCHERS[mode]] if LAUNCHERS.get(mode) else []
    options = "json=/dev/full log-file=/dev/full" if load.disk_is_full else "json=findings.json"
    commands = ([*launcher, program, str(size)] for size in (load.size // SCALE, load.size))
    return [repeat(command, options if mode in LAUNCHERS else None, directory, cpu) for command in commands]


def faults(load: Load, ours: list[list[Outcome]], native: list[list[Outcome]]) -> list[str]:
    found = []
    for outcome, plain in ((run, plain[0]) for runs, plain in zip(ours, native, strict=True) for run in runs):
        if load.disk_is_full:
            is_reported = all(kind in outcome.stderr for kind in load.findings)
        else:
            is_reported = outcome.findings == load.findings
        if not is_reported or outcome.stdout != plain.stdout or outcome.status != (1 if load.findings else 0):
            found.append(f"status {outcome.status}, output {outcome.stdout!r}\n{outcome.stderr[:3000]}")
    for cost, noise in NOISE.items():
        growth, own = (getattr(large[0], cost) / getattr(small[0], cost) for small, large in (ours, native))
        if getattr(ours[1][0], cost) - FIXED[cost] > noise * own * getattr(ours[0][0], cost):
            found.append(f"its {cost} grew {growth:.1f} times, and the plain build's {own:.1f} times")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(prog="trial/load/run", description=__doc__)
    parser.add_argument("-l", "--load", action="append", choices=[load.name for load in LOADS], help="only these")
    parser.add_argument("-m", "--mode", action="append", choices=LAUNCHERS, help="only these")
    parser.add_argument("--cpu", action="store_true", help="report CPU time, which suffers less on a busy machine")
    parser.add_argument("--memtether", default="memtether", help="the executable (default: the one on PATH)")
    options = parser.parse_args()
    memtether = os.path.abspath(options.memtether) if "/" in options.memtether else options.memtether
    failures = []
    print("| load | mode | seconds at a tenth | seconds | megabytes at a tenth | megabytes |\n" + "| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as directory:
        for load in (load for load in LOADS if load.name in (options.load or [load.name])):
            outcomes = {}
            for mode in ["native", *(options.mode or LAUNCHERS)]:
                outcomes[mode] = measure(load, mode, memtether, Path(directory), options.cpu)
                small, large = (runs[0] for runs in outcomes[mode])
                costs = f"{small.seconds:.3f} | {large.seconds:.3f} | {small.megabytes:.0f} | {large.megabytes:.0f}"
                print(f"| {load.name} | {mode} | {costs} |", flush=True)
                if mode in LAUNCHERS:
                    found = faults(load, outcomes[mode], outcomes["native"])
                    failures += [f"{load.name} under {mode}: {fault}" for fault in found]
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
