"""Test loss and costs at default settings, as ratios to CatBoost's.

    OMP_NUM_THREADS=1 python -m benchmarks.accuracy adult.parquet:classes bike.parquet:counts

Each table has its target in a column called `target`. A quarter of the shuffled rows is the test
set; under 5,000 rows, three such quarters are averaged. A task that ends in `-later` is tested on
the last quarter of its rows. Times are CPU times, with one thread.
"""

import argparse
import importlib
import pickle
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics

TASKS = ("regression", "classes", "counts")
COVERAGE = 0.9
LEAST_RATIO = 0.7  # in the mean, so that one nearly solved table cannot carry it
CALENDAR = ("month", "day", "day_of_week", "hour", "day_of_year")
# Each library's prefix for its estimators, their quiet settings, and its Poisson loss.
LIBRARIES: dict[str, tuple[str, dict[str, Any], dict[str, str]]] = {
    "catboost": (
        "CatBoost",
        {"verbose": 0, "allow_writing_files": False, "thread_count": 1},
        {"loss_function": "Poisson"},
    ),
    "cgboost": ("CGBoost", {"verbose": False, "random_state": 0, "n_jobs": 1}, {"loss": "poisson"}),
    "chimeraboost": ("ChimeraBoost", {"random_state": 0}, {"loss": "Poisson"}),
    "lightgbm": ("LGBM", {"verbose": -1, "n_jobs": 1}, {"objective": "poisson"}),
    "xgboost": ("XGB", {"enable_categorical": True, "n_jobs": 1}, {"objective": "count:poisson"}),
}


def table(argument: str) -> tuple[Path, str, bool]:
    """The file and the task in FILE:TASK, and whether the test rows are the last ones."""
    path, _, task = argument.rpartition(":")
    if task.removesuffix("-later") not in TASKS:
        raise argparse.ArgumentTypeError(
            "TASK is regression, classes or counts, and may end in -later"
        )
    return Path(path), task.removesuffix("-later"), task.endswith("-later")


def read(path: Path, task: str) -> tuple[pd.DataFrame, np.ndarray]:
    X = pd.read_parquet(path)
    target = X.pop("target")
    return X, pd.factorize(target, sort=True)[0] if task == "classes" else target.to_numpy(float)


def quarters(n_rows: int, is_later: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if is_later:
        yield tuple(np.split(np.arange(n_rows), [n_rows * 3 // 4]))
        return
    parts = np.array_split(np.random.RandomState(0).permutation(n_rows), 4)
    for held in range(3 if n_rows < 5000 else 1):
        yield np.concatenate([part for k, part in enumerate(parts) if k != held]), parts[held]


def for_peers(X: pd.DataFrame) -> pd.DataFrame:
    """What a careful user would give them: typed categories, and times as their calendar parts."""
    columns, parts = [], []
    for _, column in X.items():
        if column.dtype.kind == "M":
            parts += [getattr(column.dt, part).astype(float) for part in CALENDAR]
            column = (column - pd.Timestamp(0)).dt.total_seconds()
        columns.append(column.astype(float if column.dtype.kind in "biuf" else "category"))
    columns += [part for part in parts if part.nunique() > 1]
    return pd.DataFrame({f"x{i}": column for i, column in enumerate(columns)})


def contender(library: str, task: str, X: pd.DataFrame) -> tuple[Any, pd.DataFrame]:
    """The library's model, with the table in the form that it takes."""
    prefix, settings, poisson = LIBRARIES[library]
    if library != "cgboost":
        X = for_peers(X)
    if library in ("catboost", "chimeraboost"):  # they take codes, since they refuse nulls
        places = [i for i, dtype in enumerate(X.dtypes) if dtype == "category"]
        X = X.assign(**{f"x{i}": X[f"x{i}"].cat.codes for i in places})
        settings = settings | {"cat_features": places or None}
    kind = "Classifier" if task == "classes" else "Regressor"
    estimator = getattr(importlib.import_module(library), prefix + kind)
    return estimator(**settings, **(poisson if task == "counts" else {})), X


def figures(model: Any, task: str, X: pd.DataFrame, y: np.ndarray, rows: tuple) -> list[float]:
    """Test loss, seconds to fit, seconds to predict, pickled bytes and the intervals' coverage."""
    (known, new), (y_known, y_new) = ([X.iloc[each] for each in rows], [y[each] for each in rows])
    start = process_time()
    model.fit(known, y_known)
    fit_seconds = process_time() - start
    predict = model.predict_proba if task == "classes" else model.predict
    predict(new[:2])
    start = process_time()
    predicted = predict(new)
    costs, covered = [fit_seconds, process_time() - start, len(pickle.dumps(model))], np.nan
    if task == "classes":
        return [metrics.log_loss(y_new, predicted, labels=model.classes_), *costs, covered]
    if task == "regression" and type(model).__name__ == "CGBoostRegressor":
        low, high = model.predict_interval(new, COVERAGE).T
        covered = np.mean((low <= y_new) & (y_new <= high))
    loss = metrics.mean_poisson_deviance if task == "counts" else metrics.root_mean_squared_error
    return [loss(y_new, predicted), *costs, covered]


def measure(path: Path, task: str, is_later: bool, libraries: list[str]) -> np.ndarray:
    """Print a table's figures, and return each library's as ratios to the first's."""
    X, y = read(path, task)
    results = []
    for rows in quarters(len(y), is_later):
        models = (contender(library, task, X) for library in libraries)
        results.append([figures(model, task, frame, y, rows) for model, frame in models])
    means = np.mean(results, axis=0)
    print(path.stem)
    for library, (loss, seconds, _, _, covered) in zip(libraries, means, strict=True):
        shown = "" if np.isnan(covered) else f", covers {covered:.1%}"
        print(f"  {library:12} {loss / means[0, 0]:.3f}, {seconds:.1f} s{shown}", flush=True)
    return means[:, :4] / means[0, :4]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=table, metavar="FILE:TASK")
    parser.add_argument("--peers", nargs="*", choices=list(LIBRARIES), default=list(LIBRARIES))
    arguments = parser.parse_args()
    libraries = list(dict.fromkeys(["catboost", "cgboost", *arguments.peers]))
    ratios = np.array([measure(*each, libraries) for each in arguments.tables]).transpose(1, 2, 0)
    for library, (losses, *costs) in zip(libraries, ratios, strict=True):
        print(
            f"{library:12} loss: mean {geometric_mean(np.maximum(losses, LEAST_RATIO)):.3f}, "
            f"median {np.median(losses):.3f}, worst {losses.max():.3f}; "
            "fit {:.2f}, predict {:.2f}, size {:.2f}".format(*map(geometric_mean, costs))
        )


if __name__ == "__main__":
    main()
