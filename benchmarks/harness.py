"""What the benchmarks share: arguments, timing, scoring and tables of results."""

import argparse
import csv
import time
from pathlib import Path

import numpy as np

RESULTS = Path(__file__).parents[1] / "docs" / "results"


def arguments(description, parts=(), **extra):
    """Parse the command line. ``extra`` maps option names to their defaults."""
    parser = argparse.ArgumentParser(description=description)
    if parts:
        parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    for name, default in extra.items():
        parser.add_argument(
            f"--{name}", type=Path if default is None else type(default), default=default
        )
    parser.add_argument("--save", action="store_true", help="write the tables into the docs")
    return parser.parse_args()


def read_csv(path):
    """A table with a header, whose last column is the response."""
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1]


def timed(function, repeats=1):
    """The last result, and the least time in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return result, min(times)


def in_turns(functions, repeats):
    """Each one's last result and least time. Taking turns, they share any load on the machine."""
    rounds = [[timed(function) for function in functions] for _ in range(repeats)]
    seconds = np.min([[time for _, time in own] for own in rounds], axis=0)
    return [result for result, _ in rounds[-1]], seconds.tolist()


def covered(limits, y):
    return (limits[..., 0] <= y) & (y <= limits[..., 1])


def interval_score(limits, y, level=0.95):
    lower, upper = limits[..., 0], limits[..., 1]
    miss = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    return np.mean(upper - lower + 2 / (1 - level) * miss)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def report(name, rows, save):
    """Print rows of named cells, and save them as the CSV file that the docs include."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    cells = [headings] + [[_text(row.get(heading, "")) for heading in headings] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    for line in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths)))
    print(flush=True)
    if save:
        RESULTS.mkdir(exist_ok=True)
        with (RESULTS / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(cells)


def _text(value):
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:#.3g}"
    return str(value)
