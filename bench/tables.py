"""Prints the results as Markdown tables."""

from dataclasses import dataclass, field
from statistics import geometric_mean

from columns import NATIVE, TARGETS, Target
from programs import WORKLOADS

# Column, then workload or program.
Figures = dict[str, dict[str, float]]
BASELINES = {workload.name: workload.baseline_of for workload in WORKLOADS if workload.baseline_of}


@dataclass
class Results:
    seconds: Figures = field(default_factory=dict)
    megabytes: Figures = field(default_factory=dict)
    compile_seconds: Figures = field(default_factory=dict)
    counts: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)


def ratios(figures: Figures, column: str, base: str) -> list[float]:
    rows = (figures[column].keys() & figures[base].keys()) - BASELINES.keys()
    return [figures[column][row] / figures[base][row] for row in rows]


def print_table(rows: list[list[str]]) -> None:
    widths = [max(len(row[index]) for row in rows) for index in range(len(rows[0]))]
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |")
    print()


def print_figures(title: str, figures: Figures, digits: int) -> None:
    native = figures[NATIVE.name]

    def cell(column: str, row: str) -> str:
        value = figures[column].get(row)
        if value is None:
            return ""
        return f"{value:.{digits}f}" + ("" if column == NATIVE.name else f" ({value / native[row]:.2f}x)")

    rows = [[row, *(cell(column, row) for column in figures)] for row in native if row not in BASELINES]
    if rows:
        means = [f"{geometric_mean(ratios(figures, column, NATIVE.name)):.2f}x" for column in figures]
        print_table([[title, *figures], *rows, ["geometric mean", *means]])


def print_scaling(seconds: Figures) -> None:
    for one, many in BASELINES.items():
        if {one, many} <= seconds[NATIVE.name].keys():
            cells = [f"{times[many] / times[one]:.2f}x" if one in times else "" for times in seconds.values()]
            print_table([["scaling", *seconds], [f"{many} over {one}, which does half the work", *cells]])


def print_agreement(counts: dict[str, dict[str, dict[str, int]]]) -> None:
    sums = {
        "instructions": "Ir",
        "accesses": "Dr Dw",
        "I1 misses": "I1mr",
        "D1 misses": "D1mr D1mw",
        "LL misses": "ILmr DLmr DLmw",
        "mispredictions": "Bcm Bim",
    }

    def cell(row: str, events: str) -> str:
        ours, theirs = (sum(counts[name][row][it] for it in events.split()) for name in ("run-cache", "cachegrind"))
        return f"{theirs:,} {ours / theirs - 1:+.2%}"

    if {"run-cache", "cachegrind"} <= counts.keys():
        rows = [[row, *(cell(row, events) for events in sums.values())] for row in counts["cachegrind"]]
        print_table([["Cachegrind's, and ours beside it", *sums], *rows])


def achieved(target: Target, results: Results) -> float:
    def mean(figures: Figures, column: str = target.column, base: str = target.of) -> float:
        return geometric_mean(ratios(figures, column, base))

    match target.measure:
        case "time":
            return mean(results.seconds)
        case "worst time":
            return max(ratios(results.seconds, target.column, target.of))
        case "overhead":
            shared = results.seconds[target.column].keys() & results.seconds[target.of].keys()
            seconds = {name: {row: rows[row] for row in shared & rows.keys()} for name, rows in results.seconds.items()}
            ours, theirs = (mean(seconds, column, NATIVE.name) - 1 for column in (target.column, target.of))
            return ours / theirs
        case "memory":
            return mean(results.megabytes)
        case "compile time":
            return mean(results.compile_seconds)


def print_results(results: Results, clock: str) -> None:
    print_figures(f"{clock} seconds", results.seconds, 2)
    print_scaling(results.seconds)
    print_figures("peak megabytes", results.megabytes, 0)
    print_figures("compile CPU seconds", results.compile_seconds, 1)
    print_agreement(results.counts)
    rows = []
    for target in TARGETS:
        if {target.column, target.of} <= results.seconds.keys() and ratios(results.seconds, target.column, target.of):
            value = achieved(target, results)
            verdict = "met" if value <= target.at_most else "missed"
            rows.append(
                [f"{target.column} / {target.of}", target.measure, f"{value:.2f}", f"{target.at_most}", verdict]
            )
    if rows:
        print_table([["ratio", "of", "measured", "target", ""], *rows])
