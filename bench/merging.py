"""Measures the CPU time and peak memory of `memtether report` and of `jq empty`, on up to a million findings."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

SAMPLES = Path(__file__).parent.parent / "crates/fuzz/seeds/findings/varied.json"
# How many findings, and how many of them are distinct.
SIZES = ((10_000, 1_000), (1_000_000, 1_000), (100_000, 100_000))


def write(path: Path, count: int, distinct: int) -> None:
    """Real findings of five kinds, with the functions in their stacks renamed."""
    samples = [json.loads(line) for line in SAMPLES.read_text().splitlines()]
    texts = [json.dumps(sample, separators=(",", ":")) + "\n" for sample in samples]
    lines = [texts[n % len(texts)].replace('"function":"', f'"function":"f{n}_') for n in range(distinct)]
    with path.open("w") as file:
        file.writelines(lines[n % distinct] for n in range(count))


def measure(command: list[str], directory: Path) -> str:
    usage = directory / "usage"
    timed = ["time", "-q", "-f", "%U %S %M", "-o", str(usage), *command]
    status = subprocess.run(timed, stdout=subprocess.DEVNULL, check=False).returncode
    if status > 1:
        raise SystemExit(f"{command[0]} ended with {status}")
    user, system, kilobytes = map(float, usage.read_text().split())
    return f"{user + system:.2f} s, {kilobytes / 1024:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memtether", default="target/release/memtether")
    memtether = parser.parse_args().memtether
    print("| findings | distinct | file | `memtether report` | `jq empty` |\n| --- | --- | --- | --- | --- |")
    for count, distinct in SIZES:
        with tempfile.TemporaryDirectory() as name:
            path = Path(name) / "findings.json"
            write(path, count, distinct)
            ours = measure([memtether, "report", str(path)], path.parent)
            theirs = measure(["jq", "empty", str(path)], path.parent)
            print(f"| {count:,} | {distinct:,} | {path.stat().st_size >> 20:,} MB | {ours} | {theirs} |", flush=True)


if __name__ == "__main__":
    main()
