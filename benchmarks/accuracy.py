"""Test loss and fit time at default settings, beside CatBoost, LightGBM and XGBoost.

    python -m benchmarks.accuracy ames.parquet:regression adult.parquet:classes bike.parquet:counts

Each table has its target in a column called `target`. A quarter of the shuffled rows is the test
set; under 5,000 rows, three such quarters are averaged. Each loss is also given as a ratio to
CatBoost's. For regression, each interval's coverage is shown too, with the ratio of its interval
score to that of a constant width that covers exactly as asked.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics

import cgboost

COVERAGES = (0.5, 0.8, 0.9)
LIBRARIES = ("cgboost", "catboost", "lightgbm", "xgboost")
POISSON = (  # each library's name for that loss
    {"loss": "poisson"},
    {"loss_function": "Poisson"},
    {"objective": "poisson"},
    {"objective": "count:poisson"},
)


def quarters(n_rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    parts = np.array_split(np.random.RandomState(0).permutation(n_rows), 4)
    for held in range(3 if n_rows < 5000 else 1):
        yield np.concatenate([part for k, part in enumerate(parts) if k != held]), parts[held]


def contenders(task: str, X: pd.DataFrame) -> list[tuple[Any, pd.DataFrame]]:
    """A model for each of LIBRARIES, with the table in the form that it takes."""
    import catboost  # here, because asv imports every module in this folder
    import lightgbm
    import xgboost

    text = list(X.select_dtypes(exclude=["number", "bool"]))
    X = X.astype({name: "category" if name in text else float for name in X})
    kind = "Classifier" if task == "classes" else "Regressor"
    quiet = {"cat_features": text, "verbose": 0, "allow_writing_files": False}
    models = [
        getattr(cgboost, f"CGBoost{kind}")(verbose=False),
        getattr(catboost, f"CatBoost{kind}")(**quiet),
        getattr(lightgbm, f"LGBM{kind}")(verbose=-1),
        getattr(xgboost, f"XGB{kind}")(enable_categorical=True),
    ]
    if task == "counts":
        for model, loss in zip(models, POISSON, strict=True):
            model.set_params(**loss)
    codes = X.assign(**{name: X[name].cat.codes for name in text})  # CatBoost refuses nulls
    renamed = X.set_axis([f"x{i}" for i in range(X.shape[1])], axis=1)  # the others refuse "["
    return list(zip(models, [X, codes, renamed, renamed], strict=True))


def held_out_loss(model: Any, task: str, X: pd.DataFrame, y: np.ndarray) -> float:
    if task == "classes":
        return metrics.log_loss(y, model.predict_proba(X), labels=model.classes_)
    loss = metrics.mean_poisson_deviance if task == "counts" else metrics.root_mean_squared_error
    return loss(y, model.predict(X))


def interval_figures(model: Any, X: pd.DataFrame, y: np.ndarray, coverage: float) -> list[float]:
    def score(low: np.ndarray, high: np.ndarray) -> float:
        return np.mean(high - low + 2 / (1 - coverage) * np.abs(y - np.clip(y, low, high)))

    (low, high), middle = model.predict_interval(X, coverage).T, model.predict(X)
    half = np.quantile(np.abs(y - middle), coverage)
    covered = np.mean((low <= y) & (y <= high))
    return [covered, score(low, high) / score(middle - half, middle + half)]


def measure(path: Path, task: str) -> np.ndarray:
    """Print a table's figures, and return each library's loss and seconds."""
    X = pd.read_parquet(path)
    target = X.pop("target")
    y = pd.factorize(target, sort=True)[0] if task == "classes" else target.to_numpy(float)
    results, intervals = [], []
    for train, test in quarters(len(y)):
        for model, frame in contenders(task, X):
            start = perf_counter()
            model.fit(frame.iloc[train], y[train])
            seconds = perf_counter() - start
            results.append([held_out_loss(model, task, frame.iloc[test], y[test]), seconds])
            if task == "regression" and isinstance(model, cgboost.CGBoostRegressor):
                rows = frame.iloc[test], y[test]
                intervals.append([interval_figures(model, *rows, each) for each in COVERAGES])
    means = np.reshape(results, (-1, len(LIBRARIES), 2)).mean(axis=0)
    print(path.stem, np.mean(intervals, axis=0).round(3).tolist() if intervals else "")
    for library, (loss, seconds) in zip(LIBRARIES, means, strict=True):
        ratio = loss / means[1, 0]
        print(f"  {library:9} loss {loss:<10.5g} ratio {ratio:.3f} {seconds:7.1f} s", flush=True)
    return means


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", metavar="FILE:TASK")
    tables = [table.rpartition(":")[::2] for table in parser.parse_args().tables]
    if any(task not in ("regression", "classes", "counts") for _, task in tables):
        parser.error("TASK is regression, classes or counts")
    means = np.array([measure(Path(path), task) for path, task in tables])
    losses, times = means.T  # each shaped (libraries, tables)
    for library, ratios, seconds in zip(LIBRARIES, losses / losses[1], times, strict=True):
        print(
            f"{library:9} geometric mean {geometric_mean(ratios):.3f}, worst {ratios.max():.3f}, "
            f"{seconds.sum():.0f} s in all"
        )


if __name__ == "__main__":
    main()
