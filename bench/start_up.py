"""Times programs that do almost nothing, beside Memcheck."""

import shlex
import subprocess
import time
from collections.abc import Sequence
from statistics import median

from columns import VALGRIND
from tables import print_table

COMMANDS = ("true", "ls", "git --version", "/usr/bin/python3 -c pass")
TARGET = 0.2


def milliseconds(command: Sequence[str], rounds: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return 1000 * (time.perf_counter() - start)

    return median(once() for _ in range(rounds))


def print_start_up(memtether: str, rounds: int) -> None:
    rows = [["start-up, ms", "native", "memcheck", "run", "run / memcheck", ""]]
    for command in COMMANDS:
        launchers = ((), (VALGRIND, "-q", "--vgdb=no"), (memtether, "run"))
        _, theirs, ours = times = [milliseconds([*it, *shlex.split(command)], rounds) for it in launchers]
        verdict = "met" if ours / theirs <= TARGET else "missed"
        rows.append([f"`{command}`", *(f"{it:.0f}" for it in times), f"{ours / theirs:.2f}", verdict])
    print_table(rows)
