"""Tries memtether on other people's programs: projects with their own tests, planted bugs, and random programs."""

import argparse
import os
from pathlib import Path

import planted_bugs
import random_programs
import test_suites
from columns import COLUMNS
from commands import ROOT, capture, chooser, names, release_build, run_main
from projects import PROJECTS
from workshop import Workshop


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="trial/run", description=__doc__)
    add = parser.add_argument
    add(
        "-m",
        "--modes",
        type=chooser(COLUMNS),
        help=f"of {names(COLUMNS)} (default: cc, or all that apply to --planted)",
    )
    add("-p", "--projects", type=chooser(PROJECTS), default=PROJECTS, help=f"of {names(PROJECTS)}")
    add("-j", "--jobs", type=int, default=os.cpu_count(), help="parallel compilations and tests")
    add("--seed", type=int, default=1, help="of the planted bugs, or of the first random program (default: 1)")
    add("--reuse", action="store_true", help="test the builds that are there, whichever memtether made them")
    add("--cache", type=Path, default=ROOT / "target/trial", help="where to work (default: target/trial)")
    add("--memtether", type=Path, help="the executable to try (default: a release build of this checkout)")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--csmith", type=int, metavar="COUNT", help="try this many random programs instead of the projects")
    instead("--planted", type=int, metavar="COUNT", help="plant this many bugs, and compare with the peers")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    memtether = (options.memtether or release_build()).resolve()
    # The first run makes the link `memtether-c++`.
    capture([str(memtether), "version"])
    workshop = Workshop(options.cache.resolve(), memtether, options.jobs, options.reuse)
    modes = options.modes or chooser(COLUMNS)("cc")
    if options.csmith:
        random_programs.try_all(workshop, options.csmith, options.seed, modes)
    elif options.planted:
        planted_bugs.try_all(workshop, options.planted, options.seed, options.modes or planted_bugs.MODES)
    else:
        test_suites.try_all(workshop, options.projects, modes)


if __name__ == "__main__":
    run_main("trial", main)
