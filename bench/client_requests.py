"""Runs the client-request programs of Valgrind's `memcheck/tests` under Memcheck and `memtether valgrind`.

It compares the kind of each error and its innermost line in the program.
"""

import re
import shlex
from collections import Counter
from pathlib import Path

from columns import VALGRIND
from valgrind_source import Test, source, tests
from valgrind_suite import CLIENT_REQUEST, Error, errors_in, listed, parse_arguments, run

# The options of a test that change which errors there are.
KEPT_OPTIONS = ("--leak-check=", "--show-", "--suppressions=", "--undef-value-errors=")


def errors(test: Test, checker: str, xml: Path) -> set[Error]:
    options = [option for option in test.options if option.startswith(KEPT_OPTIONS)]
    if not xml.exists():
        run(test, f"{checker} --vgdb=no --child-silent-after-fork=yes --xml=yes --xml-file={xml} {shlex.join(options)}")
    return errors_in(xml)


def is_wanted(test: Test) -> bool:
    """Wrapping functions is another mechanism, which memtether does not have."""
    texts = [path.read_text(errors="replace") for path in test.directory.glob(f"{test.program.name}.c*")]
    asks = any(re.search(r'VALGRIND_[A-Z]|"leak\.h"', text) and "VALGRIND_GET_ORIG_FN" not in text for text in texts)
    return asks and test.build() and CLIENT_REQUEST in test.program.read_bytes()


def judge(test: Test, memtether: str) -> str:
    theirs = errors(test, VALGRIND, source() / f"{test.name}.requests.xml")
    ours_saved = source() / f"{test.name}.memtether.xml"
    ours_saved.unlink(missing_ok=True)
    ours = errors(test, f"{memtether} valgrind", ours_saved)
    for word, only in (("missed", theirs - ours), ("also found", ours - theirs)):
        if only:
            print(f"{test.name}, of {len(theirs)} errors: {word} {listed(sorted(only))}", flush=True)
    return "agrees" if ours == theirs else "differs"


def main() -> None:
    memtether, pattern = parse_arguments(__doc__)
    wanted = (test for test in tests("memcheck") if re.search(pattern, test.name) and is_wanted(test))
    print(dict(Counter(judge(test, memtether) for test in wanted)))


if __name__ == "__main__":
    main()
