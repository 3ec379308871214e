"""What a classifier has, whatever it boosts."""

from __future__ import annotations

import copy
from abc import ABC
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from cgboost.estimators.parameters import Rule, built_in_losses
from cgboost.estimators.routing import Request
from cgboost.estimators.supervised import Supervised
from cgboost.losses import BUILT_IN, Loss
from cgboost.model import links

if TYPE_CHECKING:
    from cgboost.model.fitted import Model
    from cgboost.model.tasks import ClassTask
    from cgboost.runtime.arrays import Array, Floats


@dataclass(kw_only=True, repr=False, eq=False, init=False)
class Classification(Supervised, ABC):
    """A classifier, whatever it boosts."""

    loss: str | Loss = "log_loss"
    class_weight: Any = None

    _estimator_type: ClassVar[str] = "classifier"  # what scikit-learn read before its 1.6

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        loss_name = getattr(self.loss, "name", self.loss)
        tags.classifier_tags = ClassifierTags(
            multi_class=loss_name != "exponential", multi_label=True
        )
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

    @classmethod
    def _task_type(cls) -> type[ClassTask]:
        from cgboost.model.tasks import ClassTask

        return ClassTask

    def _rules(self) -> dict[str, Rule]:
        return super()._rules() | {"loss": built_in_losses(links.CLASS_LINKS)}

    def _losses(self) -> list[Loss]:
        loss = BUILT_IN[self.loss]() if isinstance(self.loss, str) else self.loss
        if loss.link is None:  # searches must know that the best move may be infinite
            loss = copy.copy(loss)
            loss.link = "logit"
        return [loss]

    @property
    def classes_(self) -> Array:
        """The classes, in ascending order. With many labels, a row of 0 and 1 for each."""
        from cgboost.model.tasks import LabelTask

        task: ClassTask = self._model.task
        return np.tile(task.classes, (task.n_outputs, 1) if isinstance(task, LabelTask) else 1)

    def _expected(self, model: Model[Any], raw: Floats) -> Floats:
        return np.exp(_logs(model, raw))

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The likeliest class of each row. With many labels, 0 or 1 for each."""
        return self._model.predict(X, offset, self.n_jobs)

    def predict_proba(self, X: Any, *, offset: Any = None) -> Floats:
        """Each row's probability of each of `classes_`, or of each label."""
        return np.exp(self.predict_log_proba(X, offset=offset))

    def predict_proba_one(self, row: Any, *, offset: Any = None) -> Floats:
        """The probability of each of `classes_` for one row, given as to `predict_one`."""
        model = self._model
        return np.asarray(np.exp(_logs(model, model.raw_one(row, offset)))[0])

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Floats:
        """The logs of the probabilities, which stay finite where those round to 0."""
        model = self._model
        return _logs(model, model.raw(X, offset, self.n_jobs))

    def decision_function(self, X: Any, *, offset: Any = None) -> Floats:
        """Raw scores: one for the second of two classes, or else one for each class or label."""
        return _decision(self._model.raw(X, offset, self.n_jobs))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """`predict` after each round."""
        model = self._model
        return map(model.predictions, model.staged_raw(X, offset))

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[Floats]:
        """`predict_proba` after each round."""
        return map(np.exp, self.staged_predict_log_proba(X, offset=offset))

    def staged_predict_log_proba(self, X: Any, *, offset: Any = None) -> Iterator[Floats]:
        """`predict_log_proba` after each round."""
        model = self._model
        return (_logs(model, raw) for raw in model.staged_raw(X, offset))

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[Floats]:
        """`decision_function` after each round."""
        return map(_decision, self._model.staged_raw(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Accuracy. With many labels, a row counts only if all of its labels are right."""
        from cgboost.data import vectors

        vectors.check_aligned(X, {"y": y, "sample_weight": sample_weight})
        task: ClassTask = self._model.task
        return task.score(self.predict(X, offset=offset), y, sample_weight)


def _logs(model: Model[ClassTask], raw: Floats) -> Floats:
    return model.task.log_probabilities(raw, model.link)


def _decision(raw: Floats) -> Floats:
    return raw if raw.shape[1] > 1 else raw[:, 0]
