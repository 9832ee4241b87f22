"""The ways to build and run a program, and the ratios that memtether aims for."""

import os
from dataclasses import dataclass
from typing import Literal

MEMTETHER = "{memtether}"
CLANG = os.environ.get("MEMTETHER_CLANG") or "clang-22"
VALGRIND = os.environ.get("VALGRIND") or "valgrind"


@dataclass(frozen=True)
class Compiler:
    name: str
    c: tuple[str, ...]
    cxx: tuple[str, ...] | None
    """None where C++ would need a rebuilt standard library."""


def clang(name: str, *flags: str) -> Compiler:
    return Compiler(name, (CLANG, *flags), (CLANG, "--driver-mode=g++", *flags))


def sanitizer(name: str, checks: str) -> Compiler:
    return clang(name, f"-fsanitize={checks}", "-fno-omit-frame-pointer")


def memtether(name: str, *flags: str) -> Compiler:
    return Compiler(name, (MEMTETHER, "cc", *flags), (MEMTETHER, "c++", *flags))


@dataclass(frozen=True)
class Column:
    name: str
    compiler: Compiler
    launcher: tuple[str, ...] = ()
    by_default: bool = False
    finds_bugs: bool = False
    """Whether it must report the planted bugs."""
    environment: tuple[tuple[str, str], ...] = ()
    leaves_out: str = ""
    """A program that does not finish."""

    @property
    def is_ours(self) -> bool:
        return MEMTETHER in self.compiler.c + self.launcher


GEOMETRY = ("--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64")
CACHEGRIND = ("--tool=cachegrind", "--cache-sim=yes", "--branch-sim=yes", "--cachegrind-out-file=profile", *GEOMETRY)
# Valgrind shows the C library a processor of its own. These make it choose the same string functions on both.
TUNABLES = (
    "glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX512BW,-AVX512DQ,-AVX512CD,-FSRM,-ERMS,-RTM",
    *(f"glibc.cpu.x86_{name}_threshold=0x10000000" for name in ("rep_movsb", "rep_stosb", "non_temporal")),
    # Whether `mremap` must move a block depends on who places the mappings, so `malloc` keeps to one stretch.
    "glibc.malloc.mmap_max=0:glibc.malloc.top_pad=0x10000000:glibc.malloc.trim_threshold=0x40000000",
)
SAME_CODE = (("GLIBC_TUNABLES", ":".join(TUNABLES)),)

PLAIN = clang("native")
NATIVE = Column("native", PLAIN, by_default=True)
COLUMNS = (
    NATIVE,
    Column("asan", sanitizer("asan", "address"), by_default=True),
    Column("asan+ubsan", sanitizer("asan+ubsan", "address,undefined"), by_default=True),
    Column("msan", Compiler("msan", sanitizer("msan", "memory").c, None), by_default=True),
    Column("cc-address", memtether("cc-address", "--checks=address"), by_default=True, finds_bugs=True),
    Column("cc", memtether("cc"), by_default=True, finds_bugs=True),
    Column("memcheck", PLAIN, (VALGRIND, "-q", "--vgdb=no", "--leak-check=full")),
    Column("run", PLAIN, (MEMTETHER, "run"), finds_bugs=True),
    Column("run-none", PLAIN, (MEMTETHER, "run", "--tool=none")),
    Column("heaptrack", PLAIN, ("heaptrack", "-o", "heaptrack")),
    Column("light", PLAIN, (MEMTETHER, "run", "--light")),
    Column("massif", PLAIN, (VALGRIND, "-q", "--vgdb=no", "--tool=massif")),
    Column("heap", PLAIN, (MEMTETHER, "run", "--tool=heap")),
    Column("tsan", sanitizer("tsan", "thread"), leaves_out="lua"),
    Column("cc-thread", memtether("cc-thread", "--checks=thread")),
    Column("helgrind", PLAIN, (VALGRIND, "-q", "--vgdb=no", "--tool=helgrind")),
    Column("run-threads", PLAIN, (MEMTETHER, "run", "--tool=threads")),
    Column("cachegrind", PLAIN, (VALGRIND, "-q", "--vgdb=no", *CACHEGRIND), environment=SAME_CODE),
    Column(
        "run-cache", PLAIN, (MEMTETHER, "run", "--tool=cache", "--out-file=profile", *GEOMETRY), environment=SAME_CODE
    ),
)

Measure = Literal["time", "overhead", "worst time", "memory", "compile time"]


@dataclass(frozen=True)
class Target:
    column: str
    measure: Measure
    at_most: float
    of: str


TARGETS = (
    Target("cc-address", "overhead", 0.5, "asan"),
    Target("cc-address", "worst time", 1.0, "asan"),
    Target("cc-address", "memory", 0.5, "asan"),
    Target("cc-address", "compile time", 1.25, "asan"),
    Target("cc", "time", 0.9, "asan+ubsan"),
    Target("cc", "memory", 0.5, "asan"),
    Target("cc", "compile time", 1.0, "asan+ubsan"),
    Target("run", "time", 0.25, "memcheck"),
    Target("run", "worst time", 0.5, "memcheck"),
    Target("run", "memory", 0.5, "memcheck"),
    Target("run-none", "time", 1.3, "native"),
    Target("light", "time", 1.3, "native"),
    Target("light", "overhead", 0.25, "heaptrack"),
    Target("heap", "overhead", 0.25, "heaptrack"),
    Target("cc-thread", "overhead", 0.5, "tsan"),
    Target("run-threads", "time", 0.25, "helgrind"),
    Target("run-cache", "time", 0.33, "cachegrind"),
)
