"""What a model predicts: how targets become numbers, and how raw scores become predictions."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from cgboost.data import vectors
from cgboost.data.messages import listed, row_label, sklearn_exception, warn
from cgboost.model import links
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.peers import Peers

_ROWS_TO_JUDGE_CLASSES = 20


class Head(NamedTuple):
    """What one loss scores: a column of the target, against some of the raw scores."""

    target: int
    outputs: slice
    are_classes: bool = False  # the outputs share a softmax, so only their differences matter


class Task(ABC):
    """Encoded targets are shaped (targets, rows), and raw scores (rows, outputs)."""

    links: ClassVar[tuple[str, ...]]  # those that its losses may have

    def learn(self, y: Array, peers: Peers) -> Task:
        """The task that reads targets like these, and gives predictions in their form."""
        return self

    @property
    @abstractmethod
    def heads(self) -> list[Head]: ...

    @property
    def n_outputs(self) -> int:
        return int(self.heads[-1].outputs.stop)

    @property
    def output_names(self) -> list[str]:
        return list(map(str, range(self.n_outputs)))

    def link_of(self, link: str | None) -> str:
        """The model's link, under a loss that names this one."""
        return links.checked(link, self.links)

    @abstractmethod
    def encode(self, y: Array, name: str) -> Floats: ...

    def check_range(self, y: Floats, link: str, name: str) -> None:  # noqa: B027 (optional)
        """Refuses encoded targets that no raw score could predict under this link."""

    def named_after(self, y: Any) -> Self:
        """With the names that the user's y gives its outputs, if it keeps any."""
        return self

    def check_names(self, y: Any, name: str) -> None:  # noqa: B027 (optional)
        """Refuses a y whose names are not those."""

    def of_target(self) -> Task:
        """The task of one of its many targets."""
        return self

    @abstractmethod
    def as_given(self, y: Floats) -> Array:
        """The inverse of `encode`."""

    def strata(self, y: Floats) -> Array | None:
        """Each row's class, if every validation split should have its share of each."""
        return None

    @abstractmethod
    def predictions(self, raw: Floats, link: str) -> Array: ...


@dataclass(frozen=True, eq=False)
class ClassTask(Task):
    classes: Array = field(default_factory=lambda: np.empty(0))

    links = links.CLASS_LINKS

    def learn(self, y: Array, peers: Peers) -> Task:
        if y.ndim == 2 and y.shape[1] > 1:
            counts = peers.sum(np.count_nonzero(_indicators(y, "y"), axis=1))
            return LabelTask(np.array([0, 1], y.dtype if y.dtype.kind in "biuf" else int), counts)
        classes, _ = vectors.distinct(vectors.as_flat(y, "y"), "y", peers)
        if y.ndim == 2:
            warn(
                "A column-vector y was passed when a 1d array was expected; its one column is used",
                sklearn_exception("DataConversionWarning", UserWarning),
            )
        _check_classes(classes, peers.sum(len(y)))
        return replace(self, classes=classes)

    @property
    def heads(self) -> list[Head]:
        n_classes = len(self.classes)
        return [Head(0, slice(0, n_classes), True) if n_classes > 2 else Head(0, slice(0, 1))]

    @property
    def output_names(self) -> list[str]:
        return list(map(str, self.classes))

    def encode(self, y: Array, name: str) -> Floats:
        labels, positions = vectors.distinct(vectors.as_flat(y, name), name)
        known = {label: index for index, label in enumerate(self.classes.tolist())}
        if unknown := [label for label in labels.tolist() if label not in known]:
            raise ValueError(f"{name} has labels that are not among those fitted: {unknown[:10]}")
        return np.array([known[label] for label in labels.tolist()], float)[None, positions]

    def as_given(self, y: Floats) -> Array:
        return np.asarray(self.classes[y[0].astype(np.intp)])

    def strata(self, y: Floats) -> Array:
        return np.asarray(y[0])

    def predictions(self, raw: Floats, link: str) -> Array:
        positions = raw.argmax(axis=1) if raw.shape[1] > 1 else (raw[:, 0] > 0).astype(np.intp)
        return np.asarray(self.classes[positions])

    def log_probabilities(self, raw: Floats, link: str) -> Floats:
        return links.log_probabilities(raw, link)

    def score(self, predicted: Array, y: Any, sample_weight: Any) -> float:
        """Accuracy."""
        labels = vectors.as_flat(vectors.read_column(y, "y", len(predicted)), "y")
        found = vectors.distinct(labels, "y")[0].tolist()
        if isinstance(found[0], str) != isinstance(self.classes[0], str):
            raise ValueError(f"y has labels like {found[0]!r}, but the classes are {self.classes}")
        weights = vectors.read_weights(sample_weight, "sample_weight", len(predicted))
        return float(np.average(predicted == labels, weights=weights))


@dataclass(frozen=True, eq=False)
class LabelTask(ClassTask):
    """Many labels, each with two classes and a raw score of its own. `classes` are 0 and 1."""

    counts: Array = field(default_factory=lambda: np.empty(0))  # of each label's rows in the fit
    names: tuple[str, ...] | None = None  # of the labels, if y was a frame

    @property
    def n_outputs(self) -> int:
        return len(self.counts)

    @property
    def heads(self) -> list[Head]:
        return [Head(i, slice(i, i + 1)) for i in range(self.n_outputs)]

    @property
    def output_names(self) -> list[str]:
        return list(map(str, self.names or range(self.n_outputs)))

    def named_after(self, y: Any) -> Self:
        return replace(self, names=vectors.column_names(y))

    def check_names(self, y: Any, name: str) -> None:
        names = vectors.column_names(y)
        if names and self.names and names != self.names:
            raise ValueError(
                f"{name} has the labels {listed(names)}, but the model has {listed(self.names)}; "
                "pass those, in that order"
            )

    def of_target(self) -> Task:
        return ClassTask(self.classes)

    def encode(self, y: Array, name: str) -> Floats:
        if y.shape[1:] != (self.n_outputs,):
            raise ValueError(
                f"{name} has shape {y.shape}, but the model has {self.n_outputs} labels, and needs "
                "a column of 0 and 1 for each"
            )
        return _indicators(y, name)

    def as_given(self, y: Floats) -> Array:
        return y.T.astype(self.classes.dtype)

    def strata(self, y: Floats) -> Array:
        """Each row's rarest label, with one more stratum for the rows that have none."""
        strata = np.full(y.shape[1], self.n_outputs)
        for label in np.argsort(-self.counts, kind="stable"):
            strata[y[label] > 0] = label
        return strata

    def predictions(self, raw: Floats, link: str) -> Array:
        return (raw > 0).astype(self.classes.dtype)

    def log_probabilities(self, raw: Floats, link: str) -> Floats:
        return links.log_sigmoid(raw, link)

    def score(self, predicted: Array, y: Any, sample_weight: Any) -> float:
        """The share of rows that have every label right."""
        self.check_names(y, "y")
        labels = self.encode(vectors.read_column(y, "y", len(predicted)), "y").T
        weights = vectors.read_weights(sample_weight, "sample_weight", len(predicted))
        return float(np.average((predicted == labels).all(axis=1), weights=weights))


def _indicators(y: Array, name: str) -> Floats:
    """Shaped (labels, rows)."""
    advice = (
        f"with {y.shape[1]} columns, {name} must hold 0 or 1 for each label. For columns of more "
        "classes, fit a classifier to each; for shares, use a regressor with loss='log_loss'"
    )
    if y.dtype.kind not in "biufO":
        raise ValueError(f"{name} has dtype {y.dtype}; {advice}")
    vectors.check_width(y, name)
    labels = vectors.as_numbers(y, name)
    if len(others := np.argwhere((labels != 0) & (labels != 1))):
        row, label = others[0]
        raise ValueError(
            f"{name} has {labels[row, label]:g} in column {label}, at {row_label(row)}; {advice}"
        )
    return np.ascontiguousarray(labels.T)


def _check_classes(classes: Array, n_rows: int) -> None:
    if _has_fractions(classes):
        raise ValueError(
            "Unknown label type: continuous. y has fractions, so use a regressor, or give "
            "the classes as integers or strings"
        )
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class, {classes.tolist()[0]!r}, in its rows of positive weight; "
            "at least 2 are needed"
        )
    if len(classes) > vectors.MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {vectors.MAX_CLASSES:,}; "
            "if it is a quantity, use a regressor"
        )
    if 2 * len(classes) > n_rows >= _ROWS_TO_JUDGE_CLASSES:
        warn(
            f"y has {len(classes):,} classes in {n_rows:,} rows, so most have a single "
            "example; if it is a quantity, use a regressor"
        )


def _has_fractions(classes: Array) -> bool:
    if classes.dtype.kind == "O":
        classes = np.array(
            [c for c in classes if isinstance(c, float | np.floating | Decimal)], float
        )
    return classes.dtype.kind in "fc" and bool(np.any(vectors.as_numbers(classes, "y") % 1))


@dataclass(frozen=True)
class RegressionTask(Task):
    levels: tuple[float, ...] | None = None  # of the quantiles, if they were given as a list
    shape: tuple[int, ...] = ()  # of one row's target

    links = links.REGRESSION_LINKS

    def learn(self, y: Array, peers: Peers) -> Self:
        if self.levels == () or (self.levels and y.shape[1:] not in ((), (1,))):
            raise ValueError(
                f"a list for quantile needs at least one level and one target, but has "
                f"{len(self.levels or ())} levels and y has shape {y.shape}"
            )
        return replace(self, shape=y.shape[1:])

    @property
    def n_outputs(self) -> int:
        return len(self.levels) if self.levels else math.prod(self.shape)

    @property
    def heads(self) -> list[Head]:
        return [Head(0 if self.levels else i, slice(i, i + 1)) for i in range(self.n_outputs)]

    @property
    def output_names(self) -> list[str]:
        return list(map(str, self.levels or range(self.n_outputs)))

    def encode(self, y: Array, name: str) -> Floats:
        target = vectors.as_columns(vectors.as_numbers(y, name))
        if target.shape[1] != math.prod(self.shape):
            raise ValueError(
                f"{name} has {target.shape[1]} columns, but the model has "
                f"{math.prod(self.shape)} targets"
            )
        return np.ascontiguousarray(target.T)

    def check_range(self, y: Floats, link: str, name: str) -> None:
        if link == "logit" and len(beyond := np.argwhere((y < 0) | (y > 1))):
            raise ValueError(
                f"this loss fits shares from 0 to 1, but {name} has {y[*beyond[0]]:g} at "
                f"{row_label(beyond[0, 1])}. Divide percentages by 100; divide counts by their "
                "trials, and pass the trials as sample_weight"
            )

    def of_target(self) -> Task:
        return RegressionTask()

    def as_given(self, y: Floats) -> Array:
        return y.T.reshape(-1, *self.shape)

    def predictions(self, raw: Floats, link: str) -> Floats:
        if self.levels is not None:
            # Sorting levels that cross never raises their summed pinball loss.
            return np.sort(raw, axis=1)[:, np.argsort(np.argsort(self.levels))]
        return links.response(raw, link).reshape(len(raw), *self.shape)

    def score(self, predicted: Floats, y: Any, sample_weight: Any) -> float:
        """R², averaged over targets. With many quantile levels, that of the most central."""
        n_rows = len(predicted)
        if self.levels is not None:
            predicted = predicted[:, np.abs(np.subtract(self.levels, 0.5)).argmin()]
        target = self.encode(vectors.read_column(y, "y", n_rows), "y").T
        weights = vectors.read_weights(sample_weight, "sample_weight", n_rows)
        return r_squared(target, predicted.reshape(target.shape), weights)


def r_squared(target: Floats, predicted: Floats, weights: Floats | None) -> float:
    """Both are shaped (rows, targets)."""
    error = np.average((target - predicted) ** 2, 0, weights)
    # Measured from one of its own values, a constant target has no spread even after rounding.
    target = target - target[0 if weights is None else weights.argmax()]
    spread = np.average((target - np.average(target, 0, weights)) ** 2, 0, weights)
    return float(1 - np.divide(error, spread, out=np.sign(error), where=spread > 0).mean())


@dataclass(frozen=True)
class RankingTask(Task):
    links = ("identity",)

    @property
    def heads(self) -> list[Head]:
        return [Head(0, slice(0, 1))]

    def link_of(self, link: str | None) -> str:
        return "identity"  # a link changes no order

    def encode(self, y: Array, name: str) -> Floats:
        relevance = vectors.as_numbers(vectors.as_flat(y, name), name)
        if relevance.min() < 0:
            raise ValueError(
                f"{name} holds a negative relevance, {relevance.min():g}; relevance must be 0 or "
                f"more, so shift {name} up until its least relevant rows are 0"
            )
        return relevance.reshape(1, -1)

    def as_given(self, y: Floats) -> Array:
        return np.asarray(y[0])

    def predictions(self, raw: Floats, link: str) -> Floats:
        return raw[:, 0]
