"""The classification task: labels, losses and predictions."""

from __future__ import annotations

import copy
from abc import ABC
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, ClassVar, Self

import numpy as np

from cgboost import losses
from cgboost.data import vectors
from cgboost.data.dataset import Dataset
from cgboost.data.messages import warn
from cgboost.estimators.parameters import LOSS, NOT_NEGATIVE, Rule, one_of
from cgboost.estimators.protocol import sklearn_exception
from cgboost.estimators.routing import Request
from cgboost.estimators.supervised import Supervised
from cgboost.model import links
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.weights import exact_sum

_LOSSES = {loss.name: loss for loss in (losses.LogLoss, losses.Exponential)}
_ROWS_TO_JUDGE_CLASSES = 20


@dataclass(kw_only=True, repr=False, eq=False, init=False)
class Classification(Supervised, ABC):
    """A classifier, whatever it boosts."""

    loss: str | losses.Loss = "log_loss"
    class_weight: Any = None

    _estimator_type: ClassVar[str] = "classifier"  # what scikit-learn read before its 1.6

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        loss_name = getattr(self.loss, "name", self.loss)
        tags.classifier_tags = ClassifierTags(multi_class=loss_name != "exponential")
        return tags

    def set_predict_proba_request(self, **requests: Request) -> Self:
        """As `set_fit_request`, for `predict_proba`."""
        return self._request("predict_proba", requests)

    def set_predict_log_proba_request(self, **requests: Request) -> Self:
        """As `set_fit_request`, for `predict_log_proba`."""
        return self._request("predict_log_proba", requests)

    def set_decision_function_request(self, **requests: Request) -> Self:
        """As `set_fit_request`, for `decision_function`."""
        return self._request("decision_function", requests)

    def _rules(self) -> dict[str, Rule]:
        return super()._rules() | {"loss": one_of(*_LOSSES) | LOSS}

    def _learn_target(self, y: Array) -> None:
        classes, _ = vectors.distinct(vectors.as_flat(y, "y"), "y", self._peers)
        if y.ndim == 2:
            warn(
                "A column-vector y was passed when a 1d array was expected; its one column is used",
                sklearn_exception("DataConversionWarning", UserWarning),
            )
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
        if 2 * len(classes) > (n_rows := self._peers.sum(len(y))) >= _ROWS_TO_JUDGE_CLASSES:
            warn(
                f"y has {len(classes):,} classes in {n_rows:,} rows, so most have a single "
                "example; if it is a quantity, use a regressor"
            )
        self.classes_ = classes

    def _read_target(self, y: Array, name: str) -> Floats:
        labels, positions = vectors.distinct(vectors.as_flat(y, name), name)
        known = {label: index for index, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in labels.tolist() if label not in known]:
            raise ValueError(f"{name} has labels that are not among those fitted: {unknown[:10]}")
        return np.array([known[label] for label in labels.tolist()], float)[None, positions]

    def _target_as_given(self, y: Floats) -> Array:
        return np.asarray(self.classes_[y[0].astype(np.intp)])

    def _weigh(self, y: Array, weights: Floats | None, learns: bool) -> Floats | None:
        if self.class_weight is None:
            return weights
        labels, positions = vectors.distinct(vectors.as_flat(y, "y"), "y", self._peers)
        base = np.ones(len(y)) if weights is None else weights
        if isinstance(self.class_weight, str):
            totals = np.array(
                [exact_sum(base[positions == k], self._peers) for k in range(len(labels))]
            )
            share = totals.sum() / np.count_nonzero(totals)
            return np.asarray(base * (share / np.where(totals > 0, totals, 1.0))[positions])
        known = labels.tolist()
        for label, weight in self.class_weight.items():
            # A fold may lack a class; a key is a mistake only if some class then goes unnamed.
            if learns and label not in known and not set(known) <= set(self.class_weight):
                raise ValueError(f"class_weight has {label!r}, but y's labels are {known[:20]}")
            if not NOT_NEGATIVE.accepts(weight):
                raise ValueError(f"class_weight must be finite and at least 0, but has {weight!r}")
        factors = np.array([self.class_weight.get(label, 1.0) for label in known])
        return vectors.read_weights(base * factors[positions], "class_weight", len(y), self._peers)

    def _strata(self, data: Dataset) -> Array:
        return np.asarray(data.y[0])

    def _make_losses(self) -> list[losses.Loss]:
        loss = _LOSSES[self.loss]() if isinstance(self.loss, str) else self.loss
        if loss.link is None:  # searches must know that the best move may be infinite
            loss = copy.copy(loss)
            loss.link = "logit"
        return [loss]

    def _count_outputs(self) -> int:
        return len(self.classes_) if len(self.classes_) > 2 else 1

    def _link_for(self, loss: losses.Loss) -> str:
        return links.checked(loss.link, links.CLASS_LINKS)

    def _from_raw(self, raw: Floats) -> Array:
        positions = raw.argmax(axis=1) if raw.shape[1] > 1 else (raw[:, 0] > 0).astype(np.intp)
        return np.asarray(self.classes_[positions])

    def _log_probabilities(self, raw: Floats) -> Floats:
        return links.log_probabilities(raw, self._model.link)

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The likeliest class of each row."""
        return self._from_raw(self._raw(X, offset))

    def predict_proba(self, X: Any, *, offset: Any = None) -> Floats:
        """Each row's probability of each of `classes_`."""
        return np.exp(self.predict_log_proba(X, offset=offset))

    def predict_proba_one(self, row: Any, *, offset: Any = None) -> Floats:
        """The probability of each of `classes_` for one row, given as to `predict_one`."""
        return np.asarray(np.exp(self._log_probabilities(self._raw_one(row, offset)))[0])

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Floats:
        """The logs of the probabilities, which stay finite where those round to 0."""
        return self._log_probabilities(self._raw(X, offset))

    def decision_function(self, X: Any, *, offset: Any = None) -> Floats:
        """Raw scores: one for the second of two classes, or a column for each of more."""
        return _decision(self._raw(X, offset))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """`predict` after each round."""
        return map(self._from_raw, self._staged_raw(X, offset))

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[Floats]:
        """`predict_proba` after each round."""
        return map(np.exp, self.staged_predict_log_proba(X, offset=offset))

    def staged_predict_log_proba(self, X: Any, *, offset: Any = None) -> Iterator[Floats]:
        """`predict_log_proba` after each round."""
        return map(self._log_probabilities, self._staged_raw(X, offset))

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[Floats]:
        """`decision_function` after each round."""
        return map(_decision, self._staged_raw(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Accuracy."""
        vectors.check_aligned(X, {"y": y, "sample_weight": sample_weight})
        predicted = self.predict(X, offset=offset)
        labels = vectors.as_flat(vectors.read_column(y, "y", len(predicted)), "y")
        found = vectors.distinct(labels, "y")[0].tolist()
        if isinstance(found[0], str) != isinstance(self.classes_[0], str):
            raise ValueError(f"y has labels like {found[0]!r}, but the classes are {self.classes_}")
        weights = vectors.read_weights(sample_weight, "sample_weight", len(predicted))
        return float(np.average(predicted == labels, weights=weights))


def _has_fractions(classes: Array) -> bool:
    if classes.dtype.kind == "O":
        classes = np.array(
            [c for c in classes if isinstance(c, float | np.floating | Decimal)], float
        )
    return classes.dtype.kind in "fc" and bool(np.any(vectors.as_numbers(classes, "y") % 1))


def _decision(raw: Floats) -> Floats:
    return raw if raw.shape[1] > 1 else raw[:, 0]
