"""Time of a whole fit, cgboost beside its peers, on the same arrays and size of tree.

    python -m benchmarks.compare
    python -m benchmarks.compare losses hard --threads 2
    python -m benchmarks.compare cls-100k flights --peers xgboost-exact
    python -m benchmarks.compare adult.parquet:classes california.parquet:regression

A Parquet file needs a column called `target`, and a task: regression, classes or counts.

Libraries take turns, and each one's best time counts. The ratio is cgboost's time over the fastest
peer's. The training loss and the leaves in a tree stand beside each time, so that a faster fit
cannot be a smaller one.
"""

import argparse
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from scipy.special import huber
from sklearn import metrics

from benchmarks import libraries, tables
from benchmarks.workloads import FILE_LOSSES, SUITES, WORKLOADS, Workload, from_file
from cgboost.model.survival import concordance

SCORED_ROWS = 50_000
METRICS = {
    "squared_error": metrics.root_mean_squared_error,
    "absolute_error": metrics.mean_absolute_error,
    "huber": lambda y, predicted: huber(libraries.HUBER_DELTA, y - predicted).mean(),
    "quantile": partial(metrics.mean_pinball_loss, alpha=libraries.QUANTILE),
    "poisson": metrics.mean_poisson_deviance,
    "gamma": metrics.mean_gamma_deviance,
    "tweedie": partial(metrics.mean_tweedie_deviance, power=libraries.TWEEDIE_POWER),
    "shares": metrics.root_mean_squared_error,
    "labels": metrics.hamming_loss,
    **dict.fromkeys(["cox", "aft"], lambda y, risks: 1 - concordance(y, risks, None)),
    "lambdarank": lambda y, predicted: (
        1 - metrics.ndcg_score(*map(tables.by_query, (2.0**y - 1, predicted)), k=10)
    ),
}


class Result(NamedTuple):
    seconds: float
    loss: float
    leaves: float  # a tree


def training_loss(model: Any, work: Workload, X: np.ndarray, y: np.ndarray) -> float:
    X, y = X[:SCORED_ROWS], y[:SCORED_ROWS]
    if work.loss == "log_loss":
        return metrics.log_loss(y, model.predict_proba(X), labels=model.classes_)
    return METRICS[work.loss](y, model.predict(X))


def measure_fit(library: str, work: Workload, X: np.ndarray, y: np.ndarray, threads: int) -> Result:
    clock = [perf_counter()]  # at the start, then after each round if some are not timed
    after_round = (lambda: clock.append(perf_counter())) if work.untimed_rounds else None
    model = libraries.fit(library, work, X, y, threads, after_round)
    seconds = perf_counter() - clock[work.untimed_rounds]
    return Result(seconds, training_loss(model, work, X, y), libraries.leaves_a_tree(model))


def best_results(
    work: Workload, peers: list[str], scale: float, threads: int, repeats: int
) -> dict[str, Result]:
    """The fastest fit of cgboost and of each peer that supports the workload."""
    X, y = work.table(scale)
    names = ["cgboost", *peers]
    for library in names:
        libraries.warm_up(library)
    best: dict[str, Result] = {}
    for library in names * repeats:
        with suppress(libraries.UnsupportedError):
            result = measure_fit(library, work, X, y, threads)
            best[library] = min(result, best.get(library, result))
    return best


def ratio_to_fastest_peer(results: dict[str, Result]) -> float | None:
    peers = [result.seconds for library, result in results.items() if library != "cgboost"]
    return results["cgboost"].seconds / min(peers) if peers else None


def print_row(name: str, ratio: str, cells: list[str]) -> None:
    print(f"{name:15}{ratio:>6}", *(f"{cell:>28}" for cell in cells), flush=True)


def describe(result: Result | None) -> str:
    return (
        f"{result.seconds:.3f} s ({result.loss:.4g}, {result.leaves:.0f})"
        if result
        else "unsupported"
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name}: {' '.join(suite)}" for name, suite in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", default=["main"], help="suites, workloads or FILE:TASK")
    parser.add_argument(
        "--peers",
        nargs="+",
        choices=[library for library in libraries.LIBRARIES if library != "cgboost"],
        default=["hessboost", "lightgbm", "xgboost-hist"],
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies each row count")
    arguments = parser.parse_args()
    file_endings = tuple(f":{task}" for task in FILE_LOSSES)
    named = [name for name in arguments.names if not name.endswith(file_endings)]
    if unknown := [name for name in named if name not in SUITES | WORKLOADS]:
        parser.error(f"no suite or workload is called {', '.join(unknown)}; --help lists them")
    if min(arguments.threads, arguments.repeats, arguments.scale) <= 0:
        parser.error("--threads, --repeats and --scale must be positive")
    return arguments


def main() -> None:
    options = parse_arguments()
    columns = ["cgboost", *options.peers]
    print_row("workload", "ratio", [f"{library} (loss, leaves)" for library in columns])
    ratios = []
    for name in (name for chosen in options.names for name in SUITES.get(chosen, [chosen])):
        work = WORKLOADS.get(name) or from_file(*name.rpartition(":")[::2])
        results = best_results(work, options.peers, options.scale, options.threads, options.repeats)
        ratio = ratio_to_fastest_peer(results)
        cells = [describe(results.get(library)) for library in columns]
        print_row(Path(name).stem, f"{ratio:.3f}" if ratio else "", cells)
        if ratio:
            ratios.append(ratio)
    if ratios:
        print(f"geometric mean {geometric_mean(ratios):.3f}, worst {max(ratios):.3f}")


if __name__ == "__main__":
    main()
