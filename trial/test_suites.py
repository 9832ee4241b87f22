"""Runs projects' own tests, and fails on a finding that is not known to be true."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from columns import Column
from commands import Failure
from projects import Project
from workshop import Workshop, findings_to


def judge(workshop: Workshop, project: Project, findings: Path) -> str:
    files, report = [str(path) for path in findings.glob("*.json") if path.stat().st_size], findings.with_suffix(".txt")
    if not files:
        return "no findings"
    known = [f"--{option}" for option in project.known_findings]
    command = [str(workshop.memtether), "report", *known, f"--output={report}", *files]
    if subprocess.call(command, cwd=findings.with_name("source"), stderr=subprocess.DEVNULL) != 0:
        raise Failure(f"new findings; see {report}")
    return "only known findings"


def try_all(workshop: Workshop, projects: Sequence[Project], modes: Sequence[Column]) -> None:
    print("| project | mode | build CPU seconds | test CPU seconds | result |\n| --- | --- | --- | --- | --- |")
    build_seconds: dict[Path, float] = {}
    failures = 0
    for project, mode in ((project, mode) for project in projects for mode in modes):
        tree, cells = workshop.tree(project.name, mode.compiler), ["", "", ""]
        findings = tree.with_name(f"{mode.name}-findings")
        try:
            if tree not in build_seconds:
                build_seconds[tree] = workshop.build(project, mode, tree)
            cells[0] = f"{build_seconds[tree]:.0f}"
            cells[1] = f"{workshop.timed(project.test, tree, mode, findings_to(findings), f'{mode.name}-test.log'):.1f}"
            cells[2] = judge(workshop, project, findings) if mode.is_ours else "passes"
        except Failure as error:
            cells[2], failures = f"FAILED: {error}", failures + 1
        print(f"| {project.name} | {mode.name} | {' | '.join(cells)} |", flush=True)
    if failures:
        raise Failure(f"{failures} failed")
