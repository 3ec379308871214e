"""The task of predicting when events happen, and the curves that turn a risk into probabilities."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cgboost.data import outcomes
from cgboost.model import links
from cgboost.model._concordance import count_pairs
from cgboost.model.tasks import Head, Task
from cgboost.runtime.arrays import Array, Floats

_N_POINTS = 200


@dataclass(frozen=True)
class SurvivalTask(Task):
    """The raw score is a risk, and the loss says of which kind.

    Under "cox" it is the log of a hazard ratio, and under "aft" minus the log of the median time.
    """

    loss: str = "cox"

    links = ("identity",)

    @property
    def heads(self) -> list[Head]:
        return [Head(0, slice(0, 1))]

    def encode(self, y: Array, name: str) -> Floats:
        return outcomes.read(y, name)[None]

    def as_given(self, y: Floats) -> Array:
        return outcomes.as_records(y[0])

    def strata(self, y: Floats) -> Array:
        return np.asarray(np.signbit(y[0]))

    def predictions(self, raw: Floats, link: str) -> Floats:
        return raw[:, 0]


def concordance(y: Floats, risks: Floats, weights: Floats | None) -> float:
    """Harrell's C, in which a pair weighs the product of its rows' weights. NaN with no pairs."""
    times, events = np.abs(y), ~np.signbit(y)
    order = np.lexsort((events, -times))
    ranks = np.unique(risks, return_inverse=True)[1].astype(np.int64)
    sizes = np.ones(len(y)) if weights is None else weights[order] / weights.max()
    ordered, pairs = count_pairs(times[order], events[order].view(np.uint8), ranks[order], sizes)
    return min(ordered / pairs, 1.0) if pairs else math.nan


class StepHazard(NamedTuple):
    """Under Cox's model: the cumulative hazard at a risk of 0, which steps up at each event."""

    times: Floats  # ascending
    log_hazards: Floats

    @property
    def last_time(self) -> float:
        return float(self.times[-1])

    def hazards(self, risks: Floats, times: Floats) -> Floats:
        """Cumulative ones, shaped (rows, times). Each row may have times of its own."""
        steps = np.searchsorted(self.times, times, side="right")
        logs = np.where(steps > 0, self.log_hazards[steps - 1], -np.inf)
        return links.response(risks[:, None] + logs, "log")

    def survival(self, risks: Floats, times: Floats) -> Floats:
        return np.exp(-self.hazards(risks, times))

    def medians(self, risks: Floats) -> Floats:
        steps = np.searchsorted(self.log_hazards, math.log(math.log(2)) - risks)
        return np.where(steps < len(self.times), self.times.take(steps, mode="clip"), np.inf)


class LogLogistic(NamedTuple):
    """Under an accelerated failure time model: the log of the time, plus the risk, is logistic."""

    scale: float
    last_time: float  # of an event in the fit
    # At these logs of times, the curves are those of other times, so that their mean is the data's.
    knots: tuple[float, ...] = ()
    warped: tuple[float, ...] = ()

    def _logits(self, risks: Floats, times: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            logs = _through(np.log(times), self.knots, self.warped)
        return np.asarray((-risks[:, None] - logs) / self.scale)

    def hazards(self, risks: Floats, times: Floats) -> Floats:
        return np.asarray(np.logaddexp(0, -self._logits(risks, times)))

    def survival(self, risks: Floats, times: Floats) -> Floats:
        return links.response(self._logits(risks, times), "logit")

    def medians(self, risks: Floats) -> Floats:
        return links.response(_through(-risks, self.warped, self.knots), "log")


def _through(values: Floats, knots: tuple[float, ...], heights: tuple[float, ...]) -> Floats:
    """A broken line, with a slope of 1 beyond its ends."""
    return values + np.interp(values, knots, np.subtract(heights, knots)) if knots else values


class Curve:
    """One row's survival as a function of time. `x` and `y` are points on it."""

    def __init__(self, baseline: Baseline, risk: float) -> None:
        self.baseline, self.risk = baseline, np.array([risk])

    def __call__(self, times: Any) -> Any:
        found = self.baseline.survival(self.risk, np.ravel(np.asarray(times, np.float64)))
        return found.reshape(np.shape(times))[()]

    @property
    def x(self) -> Floats:
        if isinstance(self.baseline, StepHazard):
            return self.baseline.times.copy()
        return np.linspace(0, self.baseline.last_time, _N_POINTS + 1)[1:]

    @property
    def y(self) -> Floats:
        return np.asarray(self(self.x))


Baseline: TypeAlias = StepHazard | LogLogistic
