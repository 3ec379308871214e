"""The estimator for times to an event, some of which are censored."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from cgboost.data import outcomes, vectors
from cgboost.data.dataset import Dataset
from cgboost.estimators.keywords import advising
from cgboost.estimators.parameters import CALLABLE, NONE, Rule, documented, one_of
from cgboost.estimators.protocol import published
from cgboost.estimators.trees import TreeBoosting
from cgboost.losses.base import Loss
from cgboost.losses.survival import SURVIVAL_LOSSES
from cgboost.model.fitted import Fitted, Model
from cgboost.model.survival import Baseline, Curve, LogLogistic, SurvivalTask, concordance
from cgboost.runtime.arrays import Array, Floats
from cgboost.training.plan import Given, is_auto


@published
@documented
@dataclass(kw_only=True, repr=False, eq=False)
class CGBoostSurvival(TreeBoosting):
    """Gradient-boosted exact trees for the time to an event, with right censoring."""

    loss: str = "cox"
    aft_scale: float | str = "auto"

    _own_scorers: ClassVar[tuple[str, ...]] = ("concordance",)

    @advising
    def fit(
        self,
        X: Any,
        y: Any,
        event: Any = None,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        event_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """Fit the model.

        Args:
            X: The table.
            y: Each row's time, until its event or until it was last seen. Without `event`, it
                holds the events too, as a second column or as scikit-survival's structured array.
            event: 1 or True where the event happened, and 0 or False where the row is censored.
            sample_weight: How much each row counts. A weight of 0 drops the row.
            offset: Added to each row's risk. Pass it again to predict.
            groups: Rows with the same value stay on the same side of any validation split.
            X_val: Rows to validate on. The fit keeps the round that does best on them.
            y_val: Their times.
            event_val: Their events.
            sample_weight_val: Their weights.
            offset_val: Their offsets.
        """
        if event_val is not None and y_val is None:
            raise ValueError("event_val needs X_val and y_val")
        y, y_val = outcomes.paired(X, y, event), outcomes.paired(X_val, y_val, event_val, "_val")
        return self._fit(
            Given(X, y, sample_weight, offset, groups),
            Given(X_val, y_val, sample_weight_val, offset_val, suffix="_val"),
        )

    def predict(self, X: Any, *, offset: Any = None) -> Floats:
        """Each row's risk, which is higher if its event is likely to come sooner."""
        return self._model.predict(X, offset, self.n_jobs)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Floats]:
        """The risks after each round."""
        model = self._model
        return map(model.predictions, model.staged_raw(X, offset))

    def predict_survival(
        self, X: Any, times: Any, conditional_after: Any = None, *, offset: Any = None
    ) -> Floats:
        """Each row's probability of no event up to and at each time, shaped (rows, times).

        `conditional_after` is how long each row, or every row, has lasted already. The times then
        count from there.
        """
        model, times = self._model, _times(times, "times")
        baseline, risks = _baseline_of(model), model.predict(X, offset, self.n_jobs)
        if conditional_after is None:
            return baseline.survival(risks, times)
        vectors.check_aligned(X, {"conditional_after": conditional_after})
        if len(lasted := _times(conditional_after, "conditional_after")) not in (1, len(risks)):
            raise ValueError(
                f"conditional_after has {len(lasted)} entries, but X has {len(risks)} rows"
            )
        so_far = baseline.hazards(risks, lasted[:, None])
        return np.exp(np.minimum(so_far - baseline.hazards(risks, lasted[:, None] + times), 0))

    def predict_survival_function(self, X: Any, *, offset: Any = None) -> Array:
        """For each row, a function from times to survival, as scikit-survival's scorers expect."""
        model = self._model
        baseline, risks = _baseline_of(model), model.predict(X, offset, self.n_jobs)
        return np.array([Curve(baseline, risk) for risk in risks.tolist()], object)

    def predict_median(self, X: Any, *, offset: Any = None) -> Floats:
        """The time at which each row's survival falls to a half, or infinity if it never does."""
        model = self._model
        return _baseline_of(model).medians(model.predict(X, offset, self.n_jobs))

    def score(
        self, X: Any, y: Any, event: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> float:
        """Harrell's concordance: of the pairs whose order is known, the share ranked rightly."""
        vectors.check_aligned(X, {"y": y, "sample_weight": sample_weight})
        risks = self.predict(X, offset=offset)
        y = vectors.read_column(outcomes.paired(X, y, event), "y", len(risks))
        weights = vectors.read_weights(sample_weight, "sample_weight", len(risks))
        return _concordance(outcomes.read(y, "y"), risks, weights)

    def calibrate(
        self, X: Any, y: Any, event: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> Self:
        """Estimate the baseline hazard, or the scale, from these rows. The risks do not change."""
        from cgboost.training.run import calibrated

        model, log = self._result
        given = Given(X, outcomes.paired(X, y, event), sample_weight, offset)
        self._keep(Fitted(calibrated(self._plan(), model, given), log))
        return self

    @property
    def scale_(self) -> float:
        """Under `loss="aft"`, the scale of the logistic noise in the log of the time."""
        if not isinstance(baseline := self._model.baseline, LogLogistic):
            raise AttributeError("scale_ is set only by a finished fit with loss='aft'")
        return baseline.scale

    def _call_scoring(
        self, model: Model[Any], X: Any, data: Dataset, scores: Floats, **keywords: Any
    ) -> float:
        if self.scoring == "concordance":
            return _concordance(data.y[0], scores[0], data.weights.values)
        return super()._call_scoring(model, X, data, scores, **keywords)

    @classmethod
    def _task_type(cls) -> type[SurvivalTask]:
        return SurvivalTask

    def _rules(self) -> dict[str, Rule]:
        rules = super()._rules()
        scoring = NONE | one_of(*self._own_scorers) | CALLABLE
        return rules | {"loss": one_of(*SURVIVAL_LOSSES), "scoring": scoring}

    def _check_parameters(self, train: Given, held_out: Given) -> None:
        super()._check_parameters(train, held_out)
        if self.loss != "aft" and not is_auto(self.aft_scale):
            raise ValueError(
                f"aft_scale would do nothing with loss={self.loss!r}; set loss='aft' to use it"
            )

    def _task(self) -> SurvivalTask:
        return SurvivalTask(self.loss)

    def _losses(self) -> list[Loss]:
        return [SURVIVAL_LOSSES[self.loss]()]


def _times(given: Any, name: str) -> Floats:
    if (times := np.atleast_1d(given)).ndim > 1:
        raise ValueError(f"{name} must be a list of times, but its shape is {times.shape}")
    if (numbers := vectors.as_numbers(times, name)).min(initial=0) < 0:
        raise ValueError(f"{name} must be 0 or more, but has {numbers.min():g}")
    return numbers


def _baseline_of(model: Model[Any]) -> Baseline:
    if model.baseline is None:
        raise ValueError(
            "survival curves are estimated at the end of a fit, which this one has not reached; "
            "call calibrate(X, y) with the training rows, or let a fit finish"
        )
    return model.baseline


def _concordance(y: Floats, risks: Floats, weights: Floats | None) -> float:
    if math.isnan(found := concordance(y, risks, weights)):
        raise ValueError("the concordance needs an event that some other row is known to outlive")
    return found
