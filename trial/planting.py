"""Writes bugs into C source, each behind a switch of its own (planted.h). Lines keep their numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

HEADER = Path(__file__).resolve().with_name("planted.h")

ARGUMENT = r"(?:[^(),;\n]|\((?:[^();\n]|\([^();\n]*\))*\))+"
ALLOCATOR = r"(?<=[=)] |.\))(?:\w+(?:->|\.))*\w*(?i:malloc|realloc)\w*"
RELEASER = r"(?:\w+(?:->|\.))*\w*(?i:free|decref)\w*"
SCALAR = r"(?:const \w+ \*|(?:unsigned |struct |enum )*(?!return|else|static|const)\w+ \**)"
LITERAL = r"(?:-?\d+|NULL|\w*(?:FALSE|TRUE)|false|true)"

# The kind, the code that it is made from, and the code with its switch.
RECIPES = (
    ("shortened allocation", rf"({ALLOCATOR}\((?:{ARGUMENT},)?)({ARGUMENT})\)", r"\1(\2) - PLANTED(#))"),
    ("early free", rf"{ALLOCATOR}\((?:{ARGUMENT},)?{ARGUMENT}\)", r"FREED_EARLY(#, \g<0>)"),
    ("dropped free", rf"^(\s+)({RELEASER}\(.*\));$", r"\1PLANTED(#) ? (void)0 : \2;"),
    ("dropped initialiser", rf"^(\s+{SCALAR})(\w+) = ({LITERAL});$", r"\1\2; if (!PLANTED(#)) \2 = \3;"),
    ("dropped initialiser", rf"^(\s+)(\w+->[\w.]+ = {LITERAL});$", r"\1PLANTED(#) ? (void)0 : (void)(\2);"),
)
KINDS = tuple(dict.fromkeys(kind for kind, _, _ in RECIPES))


@dataclass(frozen=True)
class Bug:
    number: int
    kind: str
    place: str


def plant(tree: Path, patterns: Sequence[str]) -> list[Bug]:
    bugs: list[Bug] = []
    for path in sorted(path for pattern in patterns for path in tree.glob(pattern)):
        lines = path.read_text().split("\n")
        for index, line in enumerate(lines):
            for kind, pattern, replacement in () if line.startswith("#") or line.endswith("\\") else RECIPES:
                numbered = replacement.replace("#", str(len(bugs)))
                lines[index], count = re.subn(pattern, numbered, lines[index], count=1)
                bugs += [Bug(len(bugs), kind, f"{path.relative_to(tree)}:{index + 1}")] * count
        path.write_text(f'#include "{HEADER}"\n#line 1\n' + "\n".join(lines))
    return bugs
