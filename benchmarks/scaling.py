"""Time of a fit against the number of rows, beside every peer, as a table and a chart.

The slow exact libraries fit a few trees, and their time is scaled up to 100. Each of them stops
at the size where one fit has taken longer than `--patience` seconds.
"""

import argparse
from pathlib import Path
from time import perf_counter

from benchmarks import libraries, tables
from benchmarks.workloads import Workload

# The trees that each library really fits.
TREES = {
    "cgboost": 100,
    "lightgbm": 100,
    "xgboost-hist": 100,
    "xgboost-exact": 10,
    "ydf-exact": 10,
    "sklearn-exact": 3,
}


def draw(seconds: dict[str, dict[int, float]], path: Path) -> None:
    import matplotlib.pyplot as plt  # here, because asv imports every module in this folder

    figure, ax = plt.subplots(figsize=(6.4, 4), layout="constrained")
    for library, times in seconds.items():
        style = {"color": "black", "linewidth": 2.5} if library == "cgboost" else {}
        dashes = "--" if library.endswith("exact") else "-"
        ax.loglog(*zip(*times.items(), strict=True), dashes, marker="o", label=library, **style)
    ax.set(xlabel="Rows (28 columns)", ylabel="Seconds for 100 trees of depth 6")
    ax.grid(alpha=0.3)
    ax.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 10_000, 100_000, 1_000_000])
    parser.add_argument("--patience", type=float, default=3.0)
    parser.add_argument("--chart", type=Path, default=Path("scaling.png"))
    options = parser.parse_args()
    seconds: dict[str, dict[int, float]] = {library: {} for library in TREES}
    running = dict(TREES)
    for library in running:
        libraries.warm_up(library)
    for n_rows in options.rows:
        X, y = tables.classes(n_rows)
        for library, n_trees in list(running.items()):
            start = perf_counter()
            libraries.fit(library, Workload(tables.classes, "log_loss", rounds=n_trees), X, y)
            elapsed = perf_counter() - start
            seconds[library][n_rows] = elapsed * 100 / n_trees
            print(f"{n_rows:>10,} {library:14} {seconds[library][n_rows]:8.2f} s", flush=True)
            if elapsed > options.patience and n_trees < 100:
                del running[library]
    draw(seconds, options.chart)


if __name__ == "__main__":
    main()
