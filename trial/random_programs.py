"""Csmith's programs have no undefined behaviour, so each must keep its checksum and draw no finding."""

import itertools
import shutil
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from columns import NATIVE, Column
from commands import Failure
from workshop import Workshop

# Csmith takes the addresses of packed members, which is undefined and rightly reported.
GENERATOR = "csmith --no-packed-struct --max-funcs 2"
# The reference is built at the first, since the optimiser may delete an endless loop.
LEVELS = ("-O0", "-O2")
NATIVE_SECONDS, CHECKED_SECONDS = 0.2, 60


def levels(mode: Column, seed: int) -> tuple[str, ...]:
    return (LEVELS[seed % len(LEVELS)],) if mode.launcher else LEVELS


def faults(workshop: Workshop, seed: int, modes: Sequence[Column]) -> list[str] | None:
    """None if the program does not end in time natively. Its directory is kept if there is a fault."""
    directory = workshop.directory / "csmith" / str(seed)

    def outcome(mode: Column, level: str, seconds: float) -> tuple[int, str]:
        program = Path(mode.compiler.name + level)
        build = f"[ -e {program} ] || $CC {level} -w -I/usr/include/csmith random.c -o {program}"
        script = f"{build} && timeout {seconds} $RUN ./{program}"
        environment = workshop.environment(mode)
        done = subprocess.run(script, shell=True, cwd=directory, env=environment, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    subprocess.run(f"{GENERATOR} --seed {seed} -o random.c", shell=True, cwd=directory, check=True)
    native, found = outcome(NATIVE, LEVELS[0], NATIVE_SECONDS), []
    for mode in modes if native[0] == 0 else ():
        for level in levels(mode, seed):
            status, output = outcome(mode, level, CHECKED_SECONDS)
            if (status, output) != native:
                found.append(f"{directory} under {mode.name} {level}: status {status}\n{output[:2000]}")
    if not found:
        shutil.rmtree(directory)
    return found if native[0] == 0 else None


def try_all(workshop: Workshop, count: int, first_seed: int, modes: Sequence[Column]) -> None:
    seeds, ended, agreeing = itertools.count(first_seed), 0, 0
    with ThreadPoolExecutor(workshop.jobs) as pool:
        while ended < count:
            for found in pool.map(lambda seed: faults(workshop, seed, modes), itertools.islice(seeds, count - ended)):
                if found is not None:
                    ended, agreeing = ended + 1, agreeing + (not found)
                    print(*found, sep="\n", end="", flush=True)
    print(f"{agreeing} of {count} programs agree; {next(seeds) - first_seed - count} more do not end natively")
    if agreeing < count:
        raise Failure("some programs disagree")
