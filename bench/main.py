"""Builds real programs, checks their output, and compares time, peak memory and compile time with the peers'."""

import argparse
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import chart
from building import Builder
from columns import COLUMNS, NATIVE, Column
from commands import ROOT, Failure, chooser, names, release_build, run_main
from programs import WORKLOADS, Workload
from running import Job, Outcome
from start_up import print_start_up
from tables import Results, print_results


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    usual = [column for column in COLUMNS if column.by_default]
    add("-c", "--columns", type=chooser(COLUMNS), default=usual, help=f"of {names(COLUMNS)}")
    add("-p", "--programs", type=chooser(WORKLOADS), default=WORKLOADS, help=f"of {names(WORKLOADS)}")
    add("-n", "--rounds", type=int, default=3, help="runs of each, of which the median counts (default: 3)")
    add("-j", "--jobs", type=int, default=os.cpu_count(), help="parallel compilations")
    add("--cpu", action="store_true", help="report CPU time, which suffers less on a busy machine, not wall time")
    add("--second-thread", action="store_true", help="start an idle thread in each program, so that races are possible")
    add("--short", action="store_true", help="do about a sixth of each workload, for the slowest tools")
    add("--chart", type=Path, metavar="FILE", help="also draw each mode beside its peer, as SVG")
    add("--cache", type=Path, default=ROOT / "target/bench", help="where builds are kept (default: target/bench)")
    add("--memtether", type=Path, help="the executable to measure (default: a release build of this checkout)")
    action = parser.add_mutually_exclusive_group().add_argument
    action("--commands", action="store_true", help="only build, and print each command line, for a profiler")
    action("--planted", action="store_true", help="plant a bug in each program and check that it is reported")
    action("--start-up", action="store_true", help="time programs that do almost nothing, under `run` and Memcheck")
    return parser.parse_args()


def prepare(builder: Builder, workloads: Sequence[Workload], columns: Sequence[Column], with_bug: bool) -> list[Job]:
    jobs = []
    for workload in workloads:
        inputs = builder.find(workload.input) if workload.input else []
        for column in (it for it in columns if it.leaves_out != workload.program.name):
            progress(f"building {workload.name} for {column.name}")
            if binary := builder.build(workload.program, column.compiler, with_bug):
                command = (*builder.expand(column.launcher), *map(str, [binary.path, *inputs]), *workload.arguments)
                jobs.append(Job(workload, column, binary, command))
    progress("")
    return jobs


def measure(jobs: list[Job], rounds: int, cpu: bool) -> Results:
    """Rounds are interleaved, so that a slow spell of the machine falls on every column."""
    outcomes: dict[Job, list[Outcome]] = {job: [] for job in jobs}
    native_stdout: dict[Workload, str] = {}
    for number in range(1, rounds + 1):
        for job in jobs:
            progress(f"round {number} of {rounds}: {job}")
            outcome = job.run()
            job.check(outcome, native_stdout.setdefault(job.workload, outcome.stdout))
            outcomes[job].append(outcome)
    progress("")
    results = Results()
    for job, runs in outcomes.items():
        column, row = job.column.name, job.workload.name
        results.seconds.setdefault(column, {})[row] = median(r.cpu_seconds if cpu else r.wall_seconds for r in runs)
        results.megabytes.setdefault(column, {})[row] = median(run.peak_megabytes for run in runs)
        if runs[0].counts:
            results.counts.setdefault(column, {})[row] = runs[0].counts
        if not job.column.launcher:
            results.compile_seconds.setdefault(column, {})[job.workload.program.name] = job.binary.compile_seconds
    return results


def check_planted(jobs: list[Job]) -> None:
    missed = [job for job in jobs if not job.reports_its_bug()]
    for job in jobs:
        bug = job.workload.program.bug
        print(f"{'MISSED' if job in missed else 'caught'}  {job}: {bug.kind} at {bug.file}:{job.binary.bug_line}")
    if missed:
        raise Failure("a planted bug was missed by:\n" + "\n".join(shlex.join(job.command) for job in missed))


def progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def main() -> None:
    options = parse_arguments()
    if not shutil.which("time"):
        raise Failure("GNU time is missing; `scripts/install-packages bench` installs what the benchmark needs")
    needs_ours = any(column.is_ours for column in options.columns)
    memtether = options.memtether or (release_build() if needs_ours else Path())
    builder = Builder(options.cache.resolve(), memtether.resolve(), options.jobs, options.second_thread, options.short)
    if options.planted:
        columns = [column for column in options.columns if column.finds_bugs]
        check_planted(prepare(builder, [w for w in options.programs if not w.baseline_of], columns, with_bug=True))
    elif options.start_up:
        print_start_up(str(builder.memtether), options.rounds)
    elif options.commands:
        for job in prepare(builder, options.programs, options.columns, with_bug=False):
            print(f"{shlex.join(job.command)}  # {job}")
    else:
        columns = [NATIVE, *(column for column in options.columns if column != NATIVE)]
        jobs = prepare(builder, options.programs, columns, with_bug=False)
        results = measure(jobs, options.rounds, options.cpu)
        print_results(results, "CPU" if options.cpu else "wall")
        if options.chart:
            options.chart.write_text(chart.draw(results.seconds))


if __name__ == "__main__":
    run_main("bench", main)
