"""Plants bugs in lines that projects' tests execute. Whichever a peer catches, the matching mode of ours must catch."""

import random
import shlex
import subprocess
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from columns import COLUMNS, NATIVE, Column
from commands import Failure, chooser
from planting import KINDS, Bug, plant
from projects import PROJECTS, Project
from workshop import Workshop

MODES = chooser(COLUMNS)("asan,msan,cc,memcheck,run")
MATCHING = {"asan": "cc", "msan": "cc", "memcheck": "run"}
# Every tool ends with this status at its first finding. Memcheck has none for a crash.
CAUGHT = 86
AT_FIRST_FINDING = {
    "ASAN_OPTIONS": f"exitcode={CAUGHT}",
    "MSAN_OPTIONS": f"exitcode={CAUGHT}",
    "VALGRIND_OPTS": f"--error-exitcode={CAUGHT} --exit-on-first-error=yes --errors-for-leak-kinds=definite",
}
PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Case:
    project: Project
    program: str
    """The first of its test programs that reaches the bug."""
    bug: Bug
    modes: list[Column]
    """Those under which the program is clean without the bug."""

    def __str__(self) -> str:
        return f"{self.bug.kind} at {self.bug.place}: PLANTED_BUG={self.bug.number} {self.program}"


def tree_of(workshop: Workshop, project: Project, mode: Column) -> Path:
    return workshop.tree(f"{project.name}-planted", mode.compiler)


def status(workshop: Workshop, project: Project, program: str, mode: Column, **variables: str) -> int:
    variables["MEMTETHER_OPTIONS"] = shlex.join(
        [f"error-exitcode={CAUGHT}", "halt-on-error=yes", *project.known_findings]
    )
    return subprocess.run(
        f"timeout {PATIENCE_SECONDS} $RUN {program}",
        shell=True,
        cwd=tree_of(workshop, project, mode),
        env=workshop.environment(mode) | AT_FIRST_FINDING | variables,
        capture_output=True,
    ).returncode


def reachable_cases(workshop: Workshop, project: Project, modes: list[Column]) -> Iterator[Case]:
    planted = workshop.unpack(project, workshop.directory / f"{project.name}-planted/source")
    bugs = plant(planted, project.planted_files)
    for mode in (NATIVE, *(mode for mode in modes if not mode.launcher)):
        workshop.build(project, mode, tree_of(workshop, project, mode), planted)
    log, unreached = tree_of(workshop, project, NATIVE).with_name("reached"), dict(enumerate(bugs))
    for program in project.planted_programs:
        log.write_text("")
        status(workshop, project, program, NATIVE, PLANTED_LOG=str(log))
        clean = [mode for mode in modes if status(workshop, project, program, mode) == 0]
        for mode in (mode for mode in modes if mode not in clean):
            print(f"with no bug switched on, {project.name}'s {program} fails under {mode.name}", flush=True)
            if mode.is_ours:
                raise Failure("that is a false alarm")
        for number in sorted(set(map(int, log.read_text().split())) & unreached.keys()):
            yield Case(project, program, unreached.pop(number), clean)


def draw(cases: list[Case], count: int, seed: int) -> list[Case]:
    """As many of each kind as can be."""
    random.Random(seed).shuffle(cases)
    by_kind = ([case for case in cases if case.bug.kind == kind] for kind in KINDS)
    ranked = ((rank, case) for kind in by_kind for rank, case in enumerate(kind))
    return [case for _, case in sorted(ranked, key=lambda row: row[0])[:count]]


def try_all(workshop: Workshop, count: int, seed: int, modes: list[Column]) -> None:
    def catchers(case: Case) -> set[str]:
        def catches(mode: Column) -> bool:
            return status(workshop, case.project, case.program, mode, PLANTED_BUG=str(case.bug.number)) == CAUGHT

        return {mode.name for mode in case.modes if catches(mode)}

    reachable = [case for it in PROJECTS if it.planted_files for case in reachable_cases(workshop, it, modes)]
    cases, missed = draw(reachable, count, seed), 0
    caught: Counter[tuple[str, str]] = Counter()
    with ThreadPoolExecutor(workshop.jobs) as pool:
        for case, tools in zip(cases, pool.map(catchers, cases), strict=True):
            caught.update((case.bug.kind, tool) for tool in ("planted", *tools))
            for peer in (peer for peer in tools & MATCHING.keys() if MATCHING[peer] not in tools):
                print(f"{MATCHING[peer]} misses what {peer} catches in {case.project.name}: {case}", flush=True)
                missed += 1
    columns = ["planted", *(mode.name for mode in modes)]
    print(f"| bug | {' | '.join(columns)} |\n" + "| --- " * (len(columns) + 1) + "|")
    for kind in KINDS:
        print(f"| {kind} | {' | '.join(str(caught[kind, column]) for column in columns)} |")
    if missed:
        raise Failure("a peer catches more")
