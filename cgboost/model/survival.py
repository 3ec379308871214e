"""The task of predicting when events happen, and the curves that turn a risk into probabilities."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from cgboost.data import outcomes
from cgboost.model import links
from cgboost.model._concordance import count_pairs
from cgboost.model.tasks import Head, Task
from cgboost.runtime.arrays import Array, Floats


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

    def survival(self, risks: Floats, times: Floats) -> Floats:
        steps = np.searchsorted(self.times, times, side="right")
        logs = np.where(steps > 0, self.log_hazards[steps - 1], -np.inf)
        return np.exp(-links.response(risks[:, None] + logs, "log"))

    def medians(self, risks: Floats) -> Floats:
        steps = np.searchsorted(self.log_hazards, math.log(math.log(2)) - risks)
        return np.where(steps < len(self.times), self.times.take(steps, mode="clip"), np.inf)


class LogLogistic(NamedTuple):
    """Under an accelerated failure time model: the log of the time, plus the risk, is logistic."""

    scale: float
    last_time: float  # of an event in the fit

    def survival(self, risks: Floats, times: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return links.response((-risks[:, None] - np.log(times)) / self.scale, "logit")

    def medians(self, risks: Floats) -> Floats:
        return links.response(-risks, "log")


Baseline: TypeAlias = StepHazard | LogLogistic
