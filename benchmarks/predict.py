"""Time of predicting and explaining, cgboost beside its peers: 100 trees, one thread.

    python -m benchmarks.predict
    python -m benchmarks.predict batch one-row

Each figure is the best of several runs, in microseconds a row. The last column is the fastest
peer's time over cgboost's. Every library is called through its scikit-learn estimator, but for
XGBoost's SHAP values, which only its booster gives.
"""

import argparse
from collections.abc import Callable
from functools import cache, partial
from timeit import Timer
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import libraries, tables
from benchmarks.compare import print_row
from benchmarks.workloads import Workload

LIBRARIES = ("cgboost", "lightgbm", "xgboost-hist")
N_ROWS, N_EXPLAINED, N_CALLS, REPEATS = 20_000, 256, 100, 7
LEVELS = {0: 5, 1: 30, 2: 200}  # these columns are cut into so many shuffled levels
MODELS = {
    "numbers": Workload(tables.friedman, "squared_error", N_ROWS),
    "deep": Workload(tables.friedman, "squared_error", N_ROWS, max_depth=None, max_leaves=255),
    "categories": Workload(tables.friedman, "squared_error", N_ROWS),
    "classes": Workload(tables.classes, "log_loss", N_ROWS),
}

Timed = tuple[Callable[[], Any], int]  # a call, and the rows that it handles


def with_categories(X: np.ndarray) -> pd.DataFrame:
    frame = pd.DataFrame(X).add_prefix("x")
    for column, n_levels in LEVELS.items():
        names = [f"level {code}" for code in np.random.default_rng(0).permutation(n_levels)]
        levels = pd.qcut(X[:, column], n_levels, names)
        frame[f"x{column}"] = levels.set_categories(sorted(names), ordered=False)
    return frame


@cache
def fitted(library: str, kind: str) -> tuple[Any, Any]:
    X, y = MODELS[kind].table()
    if kind == "categories":
        X = with_categories(X)
    return libraries.fit(library, MODELS[kind], X, y), X


def batch(kind: str, library: str) -> Timed:
    model, X = fitted(library, kind)
    return partial(model.predict, X), len(X)


def one_row(kind: str, library: str) -> Timed:
    model, X = fitted(library, kind)
    predict = getattr(model, "predict_proba", model.predict)
    rows = [X[i : i + 1] for i in range(N_CALLS)]
    return lambda: [predict(row) for row in rows], N_CALLS


def one_dict(library: str) -> Timed:
    """The peers take no dict, so they get a frame of one row, made beforehand."""
    if library != "cgboost":
        return one_row("categories", library)
    model, X = fitted(library, "categories")
    rows = X[:N_CALLS].to_dict("records")
    return lambda: [model.predict_one(row) for row in rows], N_CALLS


def explain(library: str) -> Timed:
    model, X = fitted(library, "numbers")
    X = X[:N_EXPLAINED]
    if library == "cgboost":
        return partial(model.explain, X), len(X)
    if library == "lightgbm":
        return partial(model.predict, X, pred_contrib=True), len(X)
    from xgboost import DMatrix

    return lambda: model.get_booster().predict(DMatrix(X, nthread=1), pred_contribs=True), len(X)


CASES = {
    "batch": partial(batch, "numbers"),
    "batch-deep": partial(batch, "deep"),
    "batch-levels": partial(batch, "categories"),
    "one-row": partial(one_row, "numbers"),
    "one-row-proba": partial(one_row, "classes"),
    "one-dict": one_dict,
    "explain": explain,
}


def microseconds_a_row(case: str, library: str) -> float:
    call, n_rows = CASES[case](library)
    return min(Timer(call).repeat(REPEATS, number=1)) / n_rows * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", default=list(CASES), help=" ".join(CASES))
    cases = parser.parse_args().cases
    if unknown := [case for case in cases if case not in CASES]:
        parser.error(f"no case is called {', '.join(unknown)}; --help lists them")
    print_row("case", "", [*LIBRARIES, "times faster"])
    for case in cases:
        ours, *peers = times = [microseconds_a_row(case, library) for library in LIBRARIES]
        print_row(case, "", [*(f"{time:.2f}" for time in times), f"{min(peers) / ours:.1f}"])


if __name__ == "__main__":
    main()
