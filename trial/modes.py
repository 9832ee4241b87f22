"""The ways to build and run a program."""

import os
from dataclasses import dataclass

CLANG = os.environ.get("MEMTETHER_CLANG") or "clang-22"


@dataclass(frozen=True)
class Compiler:
    name: str
    c: str
    cxx: str


@dataclass(frozen=True)
class Mode:
    name: str
    compiler: Compiler
    launcher: str = ""


PLAIN = Compiler("plain", CLANG, CLANG.replace("clang", "clang++"))
SANITIZE = "-fsanitize=address,undefined"
MODES = (
    Mode("native", PLAIN),
    Mode("asan+ubsan", Compiler("asan+ubsan", f"{PLAIN.c} {SANITIZE}", f"{PLAIN.cxx} {SANITIZE}")),
    Mode("cc", Compiler("cc", "memtether-cc", "memtether-c++")),
    Mode("run", PLAIN, "memtether run"),
    Mode("light", PLAIN, "memtether run --light"),
)
