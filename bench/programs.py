"""The programs that are measured, and the bug planted in each.

A path begins with the crate whose source holds it, or with `workloads` for the files beside this one.
"""

from dataclasses import dataclass

CRATES = {
    "lua-src": "551.1.1",
    "libsqlite3-sys": "0.41.0",
    "bzip2-sys": "0.1.13",
    "zstd-sys": "2.2.1",
    "libz-sys": "1.1.33",
}

LUA = "lua-src/lua-5.4.9"
SQLITE = "libsqlite3-sys/sqlite3"
BZIP2 = "bzip2-sys/bzip2-1.0.8"
ZSTD = "zstd-sys/zstd/lib"
# Nine megabytes of real text for the compressors.
CORPUS = f"{SQLITE}/sqlite3.c"


@dataclass(frozen=True)
class Bug:
    file: str
    correct: str
    faulty: str
    kind: str
    at: str = ""
    """Text on the line to be reported, where that is not the line changed."""


@dataclass(frozen=True)
class Program:
    name: str
    sources: tuple[str, ...]
    """Glob patterns."""
    bug: Bug
    include: str = "workloads"
    flags: tuple[str, ...] = ()

    @property
    def is_cxx(self) -> bool:
        return any(source.endswith(".cpp") for source in self.sources)


@dataclass(frozen=True)
class Workload:
    name: str
    program: Program
    input: str = ""
    arguments: tuple[str, ...] = ()
    baseline_of: str = ""
    """Set on a one-thread run that only shows how the named workload scales. It counts in no mean."""


lua = Program(
    "lua",
    ("workloads/lua.c", f"{LUA}/*.c"),
    Bug(f"{LUA}/lstring.c", "= sizelstring(l);", "= sizelstring(l) - 1;", "out-of-bounds", at="[l] = '\\0';"),
    LUA,
    ("-DLUA_USE_POSIX",),
)
sqlite = Program(
    "sqlite",
    ("workloads/sqlite.c", f"{SQLITE}/sqlite3.c"),
    Bug(
        f"{SQLITE}/sqlite3.c",
        "sqlite3_free(elem);\n    elem = next_elem;",
        "sqlite3_free(elem);\n    elem = elem->next;",
        "use-after-free",
        at="elem = elem->next;",
    ),
    SQLITE,
    ("-DSQLITE_OMIT_LOAD_EXTENSION",),
)
bzip2 = Program(
    "bzip2",
    (
        "workloads/bzip2.c",
        *(f"{BZIP2}/{name}.c" for name in "blocksort bzlib compress crctable decompress huffman randtable".split()),
    ),
    Bug(f"{BZIP2}/blocksort.c", "for (i = 65536; i >= 0;", "for (i = 65537; i >= 0;", "out-of-bounds"),
    BZIP2,
)
zstd = Program(
    "zstd",
    ("workloads/zstd.c", f"{ZSTD}/common/*.c", f"{ZSTD}/compress/*.c", f"{ZSTD}/decompress/*.c"),
    Bug(
        f"{ZSTD}/decompress/zstd_decompress.c",
        "ZSTD_customFree(dctx, cMem);",
        "ZSTD_customFree(dctx, cMem); if (dctx->staticSize) return 1;",
        "use-after-free",
    ),
    ZSTD,
    ("-DZSTD_DISABLE_ASM",),
)
json = Program(
    "json",
    ("workloads/json.cpp",),
    Bug("workloads/json.cpp", "totals[month - 1] +=", "totals[month] +=", "out-of-bounds"),
)
threads = Program(
    "threads",
    ("workloads/threads.c",),
    Bug("workloads/threads.c", "entry->value[size - 1] =", "entry->value[size] =", "out-of-bounds"),
)

WORKLOADS = (
    Workload("lua-compute", lua, "workloads/compute.lua"),
    Workload("lua-alloc", lua, "workloads/alloc.lua"),
    Workload("sqlite", sqlite, "workloads/shop.sql"),
    Workload("bzip2", bzip2, CORPUS),
    Workload("zstd", zstd, CORPUS),
    Workload("json", json),
    Workload("threads", threads, arguments=("2",)),
    Workload("one-thread", threads, arguments=("1",), baseline_of="threads"),
)

# What the prover is measured on: each library's sources, and its flags.
LIBRARIES: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "zlib": (("libz-sys/src/zlib/*.c",), ("-DHAVE_UNISTD_H",)),
    **{program.name: (program.sources[1:], program.flags) for program in (bzip2, lua, sqlite)},
}

# With `--short`, these edits leave each workload about a sixth of its work, so that the slowest tools can be measured.
SHORTENINGS = {
    "compute.lua": {"queens(10)": "queens(9)", "(1800)": "(730)", "2500)": "420)", "(200000)": "(37000)"},
    "alloc.lua": {"tree(15)": "tree(13)", "(18 - depth)": "(15 - depth)", "(120000)": "(20000)"},
    "shop.sql": {"i < 20000": "i < 3300", "i < 150000": "i < 25000", "% 20000": "% 3300"},
    "bzip2.c": {"= 5 << 20": "= (5 << 20) / 6"},
    "zstd.c": {"&size);": "&size); size /= 6;"},
    "json.cpp": {"id < 5000": "id < 830"},
    "threads.c": {"= 2500000": "= 420000"},
}
