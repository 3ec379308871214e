"""Test loss against the time to fit, for cgboost at several efforts and for its peers' defaults.

    OMP_NUM_THREADS=1 python -m benchmarks.anytime adult.parquet:classes ... --plot anytime.png

Tables are as for `benchmarks.accuracy`, and only the first test quarter is used. A loss is divided
by CatBoost's, and a time by LightGBM's.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks import accuracy

EFFORTS = (0.05, 0.1, 0.25, 0.5, 1.0)
PEERS = {"catboost": "CatBoost", "lightgbm": "LightGBM", "xgboost": "XGBoost"}


def measure(path: Path, task: str, is_later: bool) -> np.ndarray:
    """The ratios of loss and time, for each peer and then for each effort."""
    X, y = accuracy.read(path, task)
    rows = next(accuracy.quarters(len(y), is_later))
    runs = [(peer, {}) for peer in PEERS] + [("cgboost", {"effort": it}) for it in EFFORTS]
    results = []
    for library, settings in runs:
        model, frame = accuracy.contender(library, task, X)
        results.append(accuracy.figures(model.set_params(**settings), task, frame, y, rows)[:2])
    return np.array(results) / (results[0][0], results[1][1])


def draw(means: np.ndarray, path: Path) -> None:
    from matplotlib.figure import Figure

    axes = Figure(figsize=(7, 3.8), layout="constrained").subplots()
    losses, times = means.T
    axes.plot(times[len(PEERS) :], losses[len(PEERS) :], "o-", label="cgboost, by effort")
    axes.plot(times[: len(PEERS)], losses[: len(PEERS)], "s", label="Others, at their defaults")
    for name, loss, time in zip([*PEERS.values(), *EFFORTS], losses, times, strict=True):
        axes.annotate(str(name), (time, loss), (5, 5), textcoords="offset points")
    axes.set(xscale="log", xlabel="Time to fit, over LightGBM's", ylabel="Loss, over CatBoost's")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.15)
    axes.legend()
    axes.figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=accuracy.table, metavar="FILE:TASK")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    measure(*arguments.tables[0])  # The first fits also load each library's code.
    ratios = [measure(*table) for table in arguments.tables]
    means = np.exp(np.log(np.maximum(ratios, (accuracy.LEAST_RATIO, 0))).mean(axis=0))
    for name, (loss, time) in zip([*PEERS.values(), *EFFORTS], means, strict=True):
        print(f"{name:<9} loss {loss:.3f}, time {time:.1f}")
    if arguments.plot:
        draw(means, arguments.plot)


if __name__ == "__main__":
    main()
