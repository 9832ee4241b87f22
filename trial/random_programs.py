"""Csmith's programs have no undefined behaviour, so each must keep its checksum and draw no finding."""

import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from modes import PLAIN, Compiler, Mode

LEVELS = ("-O0", "-O2")
# Csmith takes the addresses of packed members, which is undefined and rightly reported.
GENERATOR = ("csmith", "--no-packed-struct")
NATIVE_SECONDS, CHECKED_SECONDS = 1, 120


def faults(seed: int, modes: Sequence[Mode], directory: Path, environment: Mapping[str, str]) -> list[str] | None:
    """None if the program does not end in time natively. The directory is kept if there is a fault."""

    def run(command: str, seconds: int) -> tuple[int, str]:
        words = ["timeout", str(seconds), *shlex.split(command)]
        done = subprocess.run(words, cwd=directory, env=environment, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout + done.stderr

    def outcome(compiler: Compiler, level: str, launcher: str, seconds: int) -> tuple[int, str]:
        name = f"./{compiler.name}{level}"
        if not (directory / name).exists():
            built = run(f"{compiler.c} {level} -w -I/usr/include/csmith random.c -o {name}", CHECKED_SECONDS)
            if built[0] != 0:
                return built
        return run(f"{launcher} {name}", seconds)

    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    subprocess.run([*GENERATOR, "--seed", str(seed), "-o", "random.c"], cwd=directory, check=True)
    native, found = outcome(PLAIN, LEVELS[0], "", NATIVE_SECONDS), []
    for mode in modes if native[0] == 0 else ():
        for level in LEVELS:
            status, output = outcome(mode.compiler, level, mode.launcher, CHECKED_SECONDS)
            if (status, output) != native:
                found.append(f"{directory} under {mode.name} {level}: status {status}\n{output[:2000]}")
    if not found:
        shutil.rmtree(directory)
    return found if native[0] == 0 else None
