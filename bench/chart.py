"""Draws each mode's slowdown beside its peer's, as SVG."""

from html import escape
from statistics import geometric_mean

from columns import NATIVE, TARGETS
from tables import Figures, ratios

WIDTH, NAMES, LONGEST_BAR, ROW, GAP = 720, 110, 540, 20, 14
OURS, THEIRS, INK = "#1f77b4", "#b0b0b0", "#222"


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{INK}">{escape(words)}</text>'


def draw(seconds: Figures) -> str:
    compared = ((target.column, target.of) for target in TARGETS if target.of != NATIVE.name)
    pairs = [pair for pair in dict.fromkeys(compared) if set(pair) <= seconds.keys()]
    # A mode's first peer is the one that it replaces.
    pairs = [pair for index, pair in enumerate(pairs) if pair[0] not in dict(pairs[:index])]
    shapes, y = (
        [text(NAMES, ROW, "Time over the native program's, as a geometric mean. Each pair has its own scale.")],
        2 * ROW,
    )
    for pair in pairs:
        slowdowns = [geometric_mean(ratios(seconds, column, NATIVE.name)) for column in pair]
        for column, slowdown, colour in zip(pair, slowdowns, (OURS, THEIRS), strict=True):
            length, baseline = LONGEST_BAR * slowdown / max(slowdowns), y + 0.7 * ROW
            shapes.append(f'<rect x="{NAMES}" y="{y}" width="{length:.0f}" height="{ROW - 2}" fill="{colour}"/>')
            shapes += [text(NAMES - 8, baseline, column, "end"), text(NAMES + length + 6, baseline, f"{slowdown:.1f}×")]
            y += ROW
        y += GAP
    size = f'width="{WIDTH}" height="{y}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])
