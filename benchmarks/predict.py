"""Time of predicting and explaining, cgboost beside its peers: 100 trees, one thread.

    python -m benchmarks.predict
    python -m benchmarks.predict batch one-row

Each figure is the best of several runs, in microseconds of CPU time a row. The last column is the
fastest peer's time over cgboost's. Every library is called through its scikit-learn estimator, but
for XGBoost's SHAP values, which only its booster gives. CatBoost gets its arrays in column order,
which it reads fastest.
"""

import argparse
from collections.abc import Callable
from functools import cache, partial
from time import process_time
from timeit import Timer
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import libraries, tables
from benchmarks.compare import print_row
from benchmarks.workloads import Workload

LIBRARIES = ("cgboost", "catboost", "lightgbm", "xgboost-hist")
N_ROWS, N_EXPLAINED, N_CALLS, REPEATS = 20_000, 256, 100, 7
LEVELS = {0: 5, 1: 30, 2: 200}  # these columns are cut into so many shuffled levels
MODELS = {
    "numbers": Workload(tables.friedman, "squared_error", N_ROWS),
    "long": Workload(tables.friedman, "squared_error", N_ROWS, rounds=1000),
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
    elif library == "catboost":
        X = np.asfortranarray(X)
    return libraries.fit(library, MODELS[kind], X, y), X


def on_one_thread(method: Callable[..., Any], library: str) -> Callable[..., Any]:
    """The others keep the thread count that they were fitted with."""
    return partial(method, thread_count=1) if library == "catboost" else method


def batch(kind: str, library: str) -> Timed:
    model, X = fitted(library, kind)
    return partial(on_one_thread(model.predict, library), X), len(X)


def one_row(kind: str, library: str) -> Timed:
    model, X = fitted(library, kind)
    predict = on_one_thread(getattr(model, "predict_proba", model.predict), library)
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
    if library == "catboost":
        from catboost import Pool

        shap = on_one_thread(model.get_feature_importance, library)
        return lambda: shap(Pool(X, thread_count=1), type="ShapValues"), len(X)
    from xgboost import DMatrix

    return lambda: model.get_booster().predict(DMatrix(X, nthread=1), pred_contribs=True), len(X)


CASES = {
    "batch": partial(batch, "numbers"),
    "batch-1000-trees": partial(batch, "long"),
    "batch-deep": partial(batch, "deep"),
    "batch-levels": partial(batch, "categories"),
    "one-row": partial(one_row, "numbers"),
    "one-row-proba": partial(one_row, "classes"),
    "one-row-frame": partial(one_row, "categories"),
    "one-dict": one_dict,
    "explain": explain,
}


def microseconds_a_row(case: str, library: str) -> float:
    """NaN if the library has no such model."""
    try:
        call, n_rows = CASES[case](library)
    except libraries.UnsupportedError:
        return np.nan
    return microseconds(call) / n_rows


def microseconds(call: Callable[[], Any], repeats: int = REPEATS) -> float:
    return min(Timer(call, timer=process_time).repeat(repeats, number=1)) * 1e6


def chosen_cases(description: str, known: list[str]) -> list[str]:
    """Those that the command line names, or else all."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", default=known, help=" ".join(known))
    cases = parser.parse_args().cases
    if unknown := [case for case in cases if case not in known]:
        parser.error(f"no case is called {', '.join(unknown)}; --help lists them")
    return cases


def main() -> None:
    cases = chosen_cases(__doc__, list(CASES))
    print_row("case", "", [*LIBRARIES, "times faster"])
    for case in cases:
        ours, *peers = times = [microseconds_a_row(case, library) for library in LIBRARIES]
        shown = ["-" if np.isnan(time) else f"{time:.2f}" for time in times]
        print_row(case, "", [*shown, f"{np.nanmin(peers) / ours:.1f}"])


if __name__ == "__main__":
    main()
