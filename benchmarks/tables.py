"""The benchmarks' tables. Each function takes a row count and returns float32 X, and y."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from scipy.special import expit
from sklearn import datasets
from sklearn.preprocessing import OneHotEncoder

Table = tuple[np.ndarray, np.ndarray]

QUERY_ROWS = 50


def classes(n_rows: int, n_columns: int = 28, n_classes: int = 2) -> Table:
    X, y = datasets.make_classification(
        n_rows,
        n_columns,
        n_informative=14,
        n_redundant=6,
        n_classes=n_classes,
        n_clusters_per_class=8 if n_classes == 2 else 1,
        flip_y=0.15,
        class_sep=0.8,
        random_state=0,
    )
    return X.astype(np.float32), y


def four_columns(n_rows: int) -> Table:
    X, y = classes(n_rows)
    return np.ascontiguousarray(X[:, :4]), y


def friedman(n_rows: int) -> Table:
    X, y = datasets.make_friedman1(n_rows, 20, noise=1, random_state=0)
    return X.astype(np.float32), y


def flights_frame(n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "flights.py"))
    X, y = example["load_flights"]()
    return X[:n_rows].astype(dict.fromkeys(example["NAMES"], "category")), y.to_numpy()[:n_rows]


def flights(n_rows: int) -> Table:
    X, y = flights_frame(n_rows)
    return as_codes(X), y


def as_codes(X: pd.DataFrame) -> np.ndarray:
    """A float32 array, in which every column that is not numeric has become integer codes."""
    others = X.select_dtypes(exclude=["number", "bool"])
    codes = {name: X[name].astype("category").cat.codes for name in others}
    return np.ascontiguousarray(X.assign(**codes).astype(float), np.float32)


def one_hot(n_rows: int) -> tuple[csr_matrix, np.ndarray]:
    """The flights' categories, with a column for each level."""
    X, y = flights_frame(n_rows)
    codes = as_codes(X.select_dtypes("category"))
    return OneHotEncoder(dtype=np.float32).fit_transform(codes).tocsr(), y


def sparse(n_rows: int) -> tuple[csr_matrix, np.ndarray]:
    """50,000 columns, of which a row has about 50."""
    rng = np.random.default_rng(0)
    places = np.repeat(np.arange(n_rows), 50), rng.integers(0, 50_000, 50 * n_rows)
    X = csr_matrix((rng.random(50 * n_rows), places), shape=(n_rows, 50_000))
    return X, (X @ rng.normal(size=50_000) ** 3 > 0).astype(int)


def counts(n_rows: int) -> Table:
    X, y = friedman(n_rows)
    return X, np.random.default_rng(0).poisson(np.exp(y / 5 - 3)).astype(float)


def amounts(n_rows: int) -> Table:
    X, y = friedman(n_rows)
    return X, np.random.default_rng(0).gamma(2, np.exp(y / 5 - 3))


def claims(n_rows: int) -> Table:
    """Zero, or a sum of positive amounts."""
    X, n_claims = counts(n_rows)
    return X, np.random.default_rng(1).gamma(2 * n_claims)


def shares(n_rows: int) -> Table:
    """Of ten trials."""
    X, y = friedman(n_rows)
    return X, np.random.default_rng(0).binomial(10, expit(y / 4 - 4)) / 10


def labels(n_rows: int) -> Table:
    X, y = friedman(n_rows)
    return X, (y[:, None] + 10 * X[:, 5:10] > np.arange(16, 26, 2)).astype(int)


def lifetimes(n_rows: int) -> Table:
    """Whole days, with a minus sign on the censored ones."""
    X, y = friedman(n_rows)
    due, last_seen = np.random.default_rng(0).exponential([np.exp(9 - y / 5), np.full(n_rows, 900)])
    return X, np.where(due <= last_seen, np.ceil(due), -np.ceil(last_seen))


def grades(n_rows: int) -> Table:
    """Relevance from 0 to 4, the higher grades rarer."""
    X, y = friedman(n_rows)
    return X, np.digitize(y, np.quantile(y, [0.5, 0.75, 0.9, 0.97]))


def queries(n_rows: int) -> np.ndarray:
    """The query of each row of `grades`."""
    return np.arange(n_rows) // QUERY_ROWS


def by_query(values: np.ndarray) -> np.ndarray:
    """A row for each full query."""
    return values[: len(values) // QUERY_ROWS * QUERY_ROWS].reshape(-1, QUERY_ROWS)


def noise(n_rows: int) -> Table:
    rng = np.random.default_rng(0)
    return rng.standard_normal((n_rows, 28), np.float32), rng.integers(2, size=n_rows)


def rare_class(n_rows: int) -> Table:
    X, y = friedman(n_rows)
    return X, (y > np.quantile(y, 0.99)).astype(int)


def heavy_tails(n_rows: int) -> Table:
    X, y = friedman(n_rows)
    return X, y + np.random.default_rng(0).standard_t(1.5, n_rows)


def correlated(n_rows: int) -> Table:
    """Four columns, seven times each with a little noise: many splits nearly tie."""
    X, y = duplicated(n_rows)
    return X + np.random.default_rng(0).normal(0, 0.01, X.shape).astype(np.float32), y


def duplicated(n_rows: int) -> Table:
    """Four columns, seven times each: every split ties."""
    X, y = friedman(n_rows)
    return np.tile(X[:, :4], 7), y


def mostly_zero(n_rows: int) -> Table:
    X, y = classes(n_rows)
    return np.where(np.abs(X) > np.quantile(np.abs(X), 0.95, axis=0), X, 0), y


def sorted_rows(n_rows: int) -> Table:
    """In the order of the column that matters most."""
    X, y = friedman(n_rows)
    order = np.argsort(X[:, 3])
    return X[order], y[order]


def lean(n_rows: int) -> Table:
    """Two classes, made without large temporaries that would hide a fit's peak memory."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 28), np.float32)
    return X, (X[:, 0] * X[:, 1] + X[:, 2] > rng.standard_normal(n_rows, np.float32)).astype(int)
