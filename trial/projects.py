"""The projects, and how each builds and tests itself.

A script runs in the unpacked source with `$CC`, `$CXX` and `$JOBS` set. `$RUN` goes before the programs under test.
Tests that would look up a host's name are left out.
"""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Project:
    name: str
    """That of Debian's source package."""
    version: str
    """Upstream's."""
    build: str
    test: str
    planted_files: tuple[str, ...] = ()
    """Where bugs are planted."""
    planted_programs: tuple[str, ...] = ()
    """The commands that look for them, quickest first."""

    @property
    def known_findings(self) -> list[str]:
        """The options that hide those that have been judged true."""
        paths = (Path(__file__).resolve().parent / f"known/{name}.supp" for name in ("system", self.name))
        return [f"suppressions={path}" for path in paths if path.exists()]


def cmake(flags: str, targets: str = "all") -> str:
    return f"cmake -B out -G Ninja {flags}; ninja -C out -j$JOBS {targets}"


def each(programs: str) -> str:
    return f"for program in {programs}; do $RUN $program; done"


OPTIMISED = "-DCMAKE_BUILD_TYPE=RelWithDebInfo"
# `teststr` follows a pointer that it never wrote, which is reported and is fatal.
APR_TESTS = """atomic dir dso dup encode env escape file filecopy fileinfo flock fmt fnmatch getopt globalmutex hash
    ipsub lock cond mmap names oc path pipe pools proc procmutex rand shm skiplist strnatcmp table temp thread time
    ud user vsn""".split()
JANSSON_TESTS = "simple array object copy load dump dump_callback pack unpack sprintf chaos".split()
FMT_TESTS = [f"{name}-test" for name in "chrono core format format-impl os printf ranges".split()]
LEVELDB_TESTS = [f"{name}_test" for name in "arena c cache corruption env_posix log skiplist table".split()]

PROJECTS = (
    Project(
        "apr",
        "1.7.2",
        "./configure --disable-static; make -j$JOBS; make -C test -j$JOBS",
        "cd test; $RUN ./testall " + " ".join(f"test{name}" for name in APR_TESTS),
    ),
    Project(
        "expat",
        "2.5.0",
        # Debian's patches want a value for XML_DTD, which only their `configure` gives it.
        f"""cd expat; cmake -B out -G Ninja {OPTIMISED} -DEXPAT_BUILD_DOCS=OFF
        sed -i 's/define XML_DTD$/& 1/' out/expat_config.h; ninja -C out -j$JOBS runtests""",
        each("expat/out/tests/runtests"),
        ("expat/lib/xmlparse.c",),
        ("expat/out/tests/runtests",),
    ),
    Project(
        "jansson",
        "2.14",
        cmake(f"{OPTIMISED} -DJANSSON_BUILD_DOCS=OFF -DJANSSON_EXAMPLES=OFF"),
        "$RUN ctest --test-dir out -j$JOBS",
        ("src/*.c",),
        tuple(f"out/bin/test_{name}" for name in JANSSON_TESTS),
    ),
    Project("libjpeg-turbo", "2.1.5", cmake(f"{OPTIMISED} -DENABLE_STATIC=OFF"), "$RUN ctest --test-dir out -j$JOBS"),
    Project(
        "memcached",
        "1.6.18",
        "./configure --disable-coverage --disable-docs CFLAGS='-O2 -w'; make -j$JOBS memcached-debug testapp timedrun",
        "$RUN ./testapp; $RUN prove -j$JOBS $(ls t/*.t | grep -v 00-startup)",
    ),
    Project(
        "pcre2",
        "10.42",
        cmake(f"{OPTIMISED} -DPCRE2_SUPPORT_JIT=ON"),
        "$RUN ctest --test-dir out -j$JOBS --output-on-failure",
    ),
    Project(
        "perl",
        "5.36.0",
        './Configure -des -Dcc="$CC" -Doptimize=-O1 -Dusethreads; make -j$JOBS miniperl; make minitest_prep',
        "cd t; PERL_DESTRUCT_LEVEL=2 $RUN ./perl TEST base/*.t cmd/*.t comp/*.t opbasic/*.t op/[p-s]*.t",
    ),
    Project(
        "sed",
        "4.9",
        "./configure; make -j$JOBS; make -j$JOBS check-am TESTS=",
        # Three tests need a Valgrind that can run the build, and one a user who is not root.
        "$RUN make -j$JOBS check-TESTS TESTS='$(filter-out %32082.sh %32271-2.sh %dfa-bug.sh %panic-tests.sh,$T)'",
    ),
    Project(
        "fmtlib",
        "9.1.0",
        cmake("-DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_STANDARD=17", " ".join(FMT_TESTS)),
        each(" ".join(f"out/bin/{name}" for name in FMT_TESTS)),
    ),
    Project(
        "leveldb",
        "1.23",
        cmake(f"{OPTIMISED} -DLEVELDB_BUILD_BENCHMARKS=OFF -DCMAKE_CXX_STANDARD=17", " ".join(LEVELDB_TESTS)),
        "export TEST_TMPDIR=$PWD/out; " + each(" ".join(f"out/{name}" for name in LEVELDB_TESTS)),
    ),
    Project("libjsoncpp", "1.9.5", "meson setup out; ninja -C out -j$JOBS", each("out/jsoncpp_test")),
    Project("ninja-build", "1.11.1", cmake(OPTIMISED, "ninja_test"), "cd out; $RUN ./ninja_test"),
    Project("pugixml", "1.13", "make -j$JOBS BUILD=out CXXFLAGS=-O1", each("out/test")),
    Project("tinyxml2", "9.0.0", "make -j$JOBS xmltest CXXFLAGS=-O3; mkdir -p resources/out", each("./xmltest")),
)
