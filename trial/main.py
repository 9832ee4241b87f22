"""Builds real projects, runs their own tests, and fails on a finding that is not known to be true."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import random_programs
import sources
from modes import MODES, Mode
from projects import PROJECTS, Project
from shell import TrialError, capture, timed

HERE = Path(__file__).resolve().parent
Row = TypeVar("Row", Mode, Project)


def chooser(table: Sequence[Row]) -> Callable[[str], list[Row]]:
    def choose(names: str) -> list[Row]:
        if unknown := set(names.split(",")) - {row.name for row in table}:
            raise argparse.ArgumentTypeError(f"there is no {', '.join(sorted(unknown))}")
        return [row for row in table if row.name in names.split(",")]

    return choose


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="trial/run", description=__doc__)
    add = parser.add_argument
    add("-m", "--modes", type=chooser(MODES), default="cc", help=f"of {','.join(m.name for m in MODES)} (default: cc)")
    add("-p", "--projects", type=chooser(PROJECTS), default=PROJECTS, help=f"of {','.join(p.name for p in PROJECTS)}")
    add("-j", "--jobs", type=int, default=os.cpu_count(), help="parallel compilations and tests")
    add("--csmith", type=int, metavar="COUNT", help="try this many random programs instead of the projects")
    add("--seed", type=int, default=1, help="that of the first random program (default: 1)")
    add("--reuse", action="store_true", help="test the builds that are there, whichever memtether made them")
    add("--cache", type=Path, default=HERE.parent / "target/trial", help="where to work (default: target/trial)")
    add("--memtether", type=Path, help="the executable to try (default: a release build of this checkout)")
    return parser.parse_args()


@dataclass(frozen=True)
class Trial:
    directory: Path
    environment: dict[str, str]
    jobs: int

    def build(self, project: Project, mode: Mode) -> float:
        tree = self.tree(project, mode)
        shutil.rmtree(tree.parent, ignore_errors=True)
        tree.parent.mkdir(parents=True)
        sources.unpack(project, self.directory / "downloads", tree)
        # Probes and generators have findings of their own, which are not judged.
        options = "error-exitcode=0 leaks=no log-file=/dev/null"
        seconds = timed(project.build, tree, self.variables(mode, options), tree.parent / "build.log")
        (tree.parent / "seconds").write_text(str(seconds))
        return seconds

    def test(self, project: Project, mode: Mode) -> tuple[float, str]:
        """Returns the CPU seconds, and a summary of the findings."""
        tree = self.tree(project, mode)
        findings, report = tree.parent / f"{mode.name}-findings", tree.parent / f"{mode.name}-report.txt"
        shutil.rmtree(findings, ignore_errors=True)
        findings.mkdir()
        # A test may drop its privileges.
        findings.chmod(0o777)
        options = shlex.join(["error-exitcode=0", f"json={findings}/%p.json", f"log-file={findings}/%p.log"])
        seconds = timed(project.test, tree, self.variables(mode, options), tree.parent / f"{mode.name}-test.log")
        known = [f"--suppressions={path}" for path in HERE.glob(f"known/{project.name}.supp")]
        command = ["memtether", "report", *known, f"--output={report}", *map(str, findings.glob("*.json"))]
        if not any(findings.glob("*.json")):
            return seconds, "no findings"
        status = subprocess.call(command, cwd=tree, env=self.environment, stderr=subprocess.DEVNULL)
        if status != 0:
            raise TrialError(f"new findings; see {report}")
        return seconds, "only known findings"

    def tree(self, project: Project, mode: Mode) -> Path:
        return self.directory / project.name / mode.compiler.name / "source"

    def variables(self, mode: Mode, options: str) -> dict[str, str]:
        return self.environment | {
            "CC": mode.compiler.c,
            "CXX": mode.compiler.cxx,
            "JOBS": str(self.jobs),
            "RUN": mode.launcher,
            "MEMTETHER_OPTIONS": options,
            "ASAN_OPTIONS": "exitcode=0",
        }

    def try_projects(self, projects: Sequence[Project], modes: Sequence[Mode], reuse: bool) -> bool:
        print("| project | mode | build CPU seconds | test CPU seconds | result |\n| --- | --- | --- | --- | --- |")
        built, passed = set(), True
        for project, mode in ((project, mode) for project in projects for mode in modes):
            record, cells = self.tree(project, mode).with_name("seconds"), ["", "", ""]
            try:
                is_built = record.exists() and (reuse or record in built)
                cells[0] = f"{float(record.read_text()) if is_built else self.build(project, mode):.0f}"
                built.add(record)
                seconds, cells[2] = self.test(project, mode)
                cells[1] = f"{seconds:.1f}"
            except TrialError as error:
                cells[2], passed = f"FAILED: {error}", False
            print(f"| {project.name} | {mode.name} | {' | '.join(cells)} |", flush=True)
        return passed

    def try_random(self, seeds: range, modes: Sequence[Mode]) -> bool:
        def faults(seed: int) -> list[str] | None:
            return random_programs.faults(seed, modes, self.directory / "csmith" / str(seed), self.environment)

        with ThreadPoolExecutor(self.jobs) as pool:
            ended = [found for found in pool.map(faults, seeds) if found is not None]
        print(*(fault for found in ended for fault in found), sep="\n")
        print(f"{ended.count([])} of {len(ended)} programs agree; {len(seeds) - len(ended)} more do not end natively")
        return bool(ended) and not any(ended)


def release_build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--quiet", "--target-dir=target"], cwd=HERE.parent, check=True)
    return HERE.parent / "target/release/memtether"


def main() -> bool:
    options = parse_arguments()
    memtether = (options.memtether or release_build()).resolve()
    # The first run makes the link `memtether-c++`.
    capture([str(memtether), "version"], HERE)
    environment = os.environ | {"PATH": f"{memtether.parent}:{os.environ['PATH']}"}
    trial = Trial(options.cache.resolve(), environment, options.jobs)
    if options.csmith:
        return trial.try_random(range(options.seed, options.seed + options.csmith), options.modes)
    return trial.try_projects(options.projects, options.modes, options.reuse)


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except (TrialError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"trial: {error}")
