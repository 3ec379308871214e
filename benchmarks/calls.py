"""Time of each way of asking cgboost for predictions: 100 trees, one thread.

    python -m benchmarks.calls
    python -m benchmarks.calls pandas polars --rows 1 30

Each figure is the best of several calls, in microseconds of CPU time for the whole call. The tables
have 20 columns, of which 3 hold text unless the way is for numbers. The wide ones have 20,000.
"""

import argparse
from collections import deque
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse

from benchmarks import predict, tables
from benchmarks.compare import print_row
from cgboost import CGBoostRegressor, GenericBoostingRegressor

SIZES = (1, 30, 1000, 1_000_000)
N_FITTED, N_WIDE = 5000, 20_000
SETTINGS = {"n_estimators": 100, "learning_rate": 0.1, "n_jobs": 1}

Call = Callable[[], Any]


@cache
def table(kind: str) -> tuple[Any, np.ndarray]:
    if kind in ("sparse", "wide"):
        random = np.random.default_rng(0)
        X = sparse.random_array((1000, N_WIDE), density=0.002, format="csr", random_state=random)
        y = X @ random.normal(size=N_WIDE)
        return X if kind == "sparse" else pd.DataFrame(X.toarray()).add_prefix("x"), y
    X, y = tables.friedman(N_FITTED)
    return predict.with_categories(X) if kind == "frame" else X, y


@cache
def fitted(kind: str) -> Any:
    X, y = table(kind)
    model = CGBoostRegressor(**SETTINGS, max_depth=6, min_samples_leaf=1).fit(X, y)
    return model.calibrate(X, y) if kind == "array" else model


def rows_of(kind: str, n_rows: int) -> Any:
    X, y = table(kind)
    rows = np.arange(n_rows) % len(y)
    return X.iloc[rows].reset_index(drop=True) if isinstance(X, pd.DataFrame) else X[rows]


def as_text(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), str))


def given(kind: str, form: Callable[[Any], Any], n_rows: int) -> Call:
    return partial(fitted(kind).predict, form(rows_of(kind, n_rows)))


def method(name: str, n_rows: int) -> Call:
    return partial(getattr(fitted("array"), name), rows_of("array", n_rows))


def stages(n_rows: int) -> Call:
    staged = method("staged_predict", n_rows)
    return lambda: deque(staged(), maxlen=0)


@cache
def fitted_generic() -> Any:
    return GenericBoostingRegressor(**SETTINGS).fit(*table("array"))


def generic(n_rows: int) -> Call:
    return partial(fitted_generic().predict, rows_of("array", n_rows))


def onnx(n_rows: int) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(fitted("array").to_onnx().SerializeToString(), options)
    return partial(session.run, None, {"X": rows_of("array", n_rows).astype(np.float64)})


WAYS: dict[str, Callable[[int], Call]] = {
    "array": partial(given, "array", np.ascontiguousarray),
    "lists": partial(given, "array", np.ndarray.tolist),
    "pandas": partial(given, "frame", pd.DataFrame),
    "pandas-text": partial(given, "frame", as_text),
    "polars": partial(given, "frame", pl.from_pandas),
    "polars-text": partial(given, "frame", lambda X: pl.from_pandas(as_text(X))),
    "arrow": partial(given, "frame", pa.Table.from_pandas),
    "arrow-text": partial(given, "frame", lambda X: pa.Table.from_pandas(as_text(X))),
    "dicts": partial(given, "frame", lambda X: X.to_dict("records")),
    "dict-of-lists": partial(given, "frame", lambda X: X.to_dict("list")),
    "sparse": partial(given, "sparse", sparse.csr_array),
    "wide-array": partial(given, "sparse", lambda X: X.toarray()),
    "wide-pandas": partial(given, "wide", pd.DataFrame),
    "wide-polars": partial(given, "wide", pl.from_pandas),
    "wide-arrow": partial(given, "wide", pa.Table.from_pandas),
    "interval": partial(method, "predict_interval"),
    "leaves": partial(method, "apply"),
    "stages": stages,
    "generic": generic,
    "onnx": onnx,
}


def is_timed(way: str, n_rows: int) -> bool:
    """A million rows of some forms take gigabytes."""
    return n_rows <= 1000 or not way.startswith(("wide", "dict", "lists"))


def microseconds(way: str, n_rows: int) -> float:
    return predict.microseconds(WAYS[way](n_rows), predict.REPEATS if n_rows <= 1000 else 1)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("ways", nargs="*", default=list(WAYS), help=" ".join(WAYS))
    parser.add_argument("--rows", nargs="+", type=int, default=SIZES)
    arguments = parser.parse_args()
    if unknown := [way for way in arguments.ways if way not in WAYS]:
        parser.error(f"no way is called {', '.join(unknown)}; --help lists them")
    print_row("way", "", [f"{n_rows:,} rows" for n_rows in arguments.rows])
    for way in arguments.ways:
        times = [
            f"{microseconds(way, n):,.0f}" if is_timed(way, n) else "-" for n in arguments.rows
        ]
        print_row(way, "", times)


if __name__ == "__main__":
    main()
