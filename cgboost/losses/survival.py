"""Losses for times to an event. `y` holds the times, with a minus sign on the censored ones."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from cgboost.losses import _survival as loops
from cgboost.losses.base import Loss
from cgboost.losses.objective import Objective, Targets
from cgboost.model.survival import Baseline, LogLogistic, StepHazard
from cgboost.runtime._elementary import exp, log
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Floats
from cgboost.runtime.weights import Weights

_LEAST_SHAPE, _MOST_SHAPE = 2.0**-10, 2.0**10  # a perfect fit would have no best scale
_MOST_SHAPE_STEPS = 60
_SHAPE_BITS = 8  # while boosting; the scale then stays put in most rounds, which saves a pass
_LONGEST_STEP = 4.0  # in scales
_MOST_BIAS = 0.03  # in the median row's probability of survival


class SurvivalObjective(Objective, ABC):
    hessian: Floats

    @abstractmethod
    def baseline(self, raw: Floats) -> Baseline:
        """The curve that suits these rows best, given their scores."""


class CoxObjective(SurvivalObjective):
    step_slack = 1.0

    def __init__(self, loss: Loss, targets: Targets, pool: Pool) -> None:
        super().__init__(loss, targets, pool)
        self.has_link, self.max_move = True, 30.0  # the score is the log of a rate
        weights = np.ones(len(self.y)) if self.weights.values is None else self.weights.values
        times, is_censored = np.abs(self.y), np.signbit(self.y)
        rows = np.flatnonzero(weights > 0).astype(np.int64)
        rows = rows[np.lexsort((is_censored[rows], times[rows]))]
        events = np.flatnonzero(~is_censored[rows])
        self.times, firsts, n_tied = np.unique(
            times[rows[events]], return_index=True, return_counts=True
        )
        starts = events[firsts]
        bounds = np.append(np.column_stack([starts, starts + n_tied]), len(rows)).astype(np.int64)
        # A row that is censored before the first event is in no risk set, and keeps these zeros.
        self.gradient, self.hessian = np.zeros((2, 1, len(self.y)))
        rows = rows[bounds[0] :]
        self.sets = loops.RiskSets(rows, bounds - bounds[0], weights[rows], self.weights.are_whole)

    def _run(self, raw: Floats, gradient: Floats, hessian: Floats) -> float:
        loss = self.sets.evaluate(np.ascontiguousarray(raw[0]), gradient[0], hessian[0])
        return loss / self.weights.total

    def evaluate(self, raw: Floats) -> float:
        return self._run(raw, self.gradient, self.hessian)

    def value_at(self, raw: Floats, weights: Weights) -> float:
        return self._run(raw, *np.zeros((2, *raw.shape)))

    def gradient_at(self, raw: Floats) -> Floats:
        gradient = np.zeros(raw.shape)
        self._run(raw, gradient, np.zeros(raw.shape))
        return gradient

    def best_start(self, offset: Floats | None) -> Floats:
        return np.zeros(1)  # a constant changes no hazard ratio

    def best_step(self, raw: Floats, direction: Floats, weights: Weights) -> float:
        """Every training row counts, sampled or not, because all are in the risk sets."""
        return super().best_step(raw, direction, self.weights)

    def baseline(self, raw: Floats) -> StepHazard:
        """Breslow's estimate is the usual one, but puts survival far too high under heavy ties."""
        hazards, highest = self.sets.hazards(np.ascontiguousarray(raw[0]))
        logs = log(np.cumsum(hazards, axis=1)) - highest
        # The few rows that are at risk at the last times do not decide for the whole curve.
        is_early = self.times <= np.quantile(np.abs(self.y), 0.9)
        by_breslow, by_efron = exp(-exp(logs[:, is_early] + np.median(raw)))
        has_heavy_ties = (by_breslow - by_efron).max(initial=0) > _MOST_BIAS
        # Rounding in the log must not undo the order.
        return StepHazard(self.times, np.maximum.accumulate(logs[int(has_heavy_ties)]))


class AcceleratedObjective(SurvivalObjective):
    """Each `evaluate` first moves the scale to the one that is best for the scores."""

    def __init__(self, loss: Loss, targets: Targets, pool: Pool) -> None:
        super().__init__(loss, targets, pool)
        self.log_times, self.events = log(np.abs(self.y)), 1.0 - np.signbit(self.y)
        self.shape, self.terms = 1.0, np.empty((5, len(self.y)))
        self.gradient, self.hessian = self.terms[1:2], self.terms[2:3]

    def _fill(self, raw: Floats, terms: Floats) -> Floats:
        scores = np.ascontiguousarray(raw[0])
        loops.log_logistic(self.log_times, self.events, scores, self.shape, terms)
        return terms

    def evaluate(self, raw: Floats, n_bits: int = _SHAPE_BITS) -> float:
        # The loss is convex in the shape, so Newton's method finds it.
        self._fill(raw, self.terms)
        for _ in range(_MOST_SHAPE_STEPS):
            slope, bend = map(self.weights.mean, self.terms[3:])
            better = self.shape - slope / bend if bend > 0 else self.shape
            better = min(max(better, self.shape / 4, _LEAST_SHAPE), self.shape * 4, _MOST_SHAPE)
            fraction, exponent = math.frexp(better)
            better = math.ldexp(round(fraction * 2**n_bits), exponent - n_bits)
            if better == self.shape:
                break
            self.shape = better
            self._fill(raw, self.terms)
        return self.weights.mean(self.terms[0])

    def value_at(self, raw: Floats, weights: Weights) -> float:
        return weights.mean(self._fill(raw, np.empty_like(self.terms))[0])

    def gradient_at(self, raw: Floats) -> Floats:
        return self._fill(raw, np.empty_like(self.terms))[1:2]

    def best_start(self, offset: Floats | None) -> Floats:
        # The best constant and the best scale depend on each other, so they take turns.
        raw = np.zeros_like(self.gradient) if offset is None else offset
        if not (n_events := self.weights.mean(self.events)):
            return np.zeros(1)
        start = -self.weights.mean((self.log_times + raw[0]) * self.events) / n_events
        for _ in range(_MOST_SHAPE_STEPS):
            shape = self.shape
            start += self.best_step(raw + start, np.ones(raw.shape), self.weights)
            self.evaluate(raw + start)
            if self.shape == shape:
                break
        return np.array([start])

    def damped(self, newton_steps: Floats, rate: float) -> Floats:
        # A row far out in a tail has a slope but next to no curvature.
        longest = _LONGEST_STEP / self.shape
        return np.clip(newton_steps, -longest, longest) * rate

    def baseline(self, raw: Floats) -> LogLogistic:
        self.evaluate(raw, n_bits=32)
        return LogLogistic(1 / self.shape, float(self.y.max()))


class SurvivalLoss(Loss):
    """`value` gives each row the mean loss, since rows share their risk sets or their scale."""

    name: ClassVar[str]
    _objective: ClassVar[type[SurvivalObjective]]

    def _bind(self, targets: Targets, pool: Pool) -> SurvivalObjective:
        return self._objective(self, targets, pool)

    def _evaluated(self, y: Floats, raw: Floats) -> tuple[float, SurvivalObjective]:
        objective = self._bind(Targets(y, Weights.unit(len(y))), Pool(1))
        return objective.evaluate(raw.reshape(1, len(y))), objective

    def value(self, y: Floats, raw: Floats) -> Floats:
        return np.full(len(y), self._evaluated(y, raw)[0])

    def gradient(self, y: Floats, raw: Floats) -> Floats:
        return np.asarray(self._evaluated(y, raw)[1].gradient[0])

    def hessian(self, y: Floats, raw: Floats) -> Floats:
        return np.asarray(self._evaluated(y, raw)[1].hessian[0])


class Cox(SurvivalLoss):
    """The negative log of the partial likelihood, with Efron's correction for tied events."""

    name, _objective = "cox", CoxObjective


class AcceleratedFailure(SurvivalLoss):
    """The negative log likelihood of the log times, which are logistic around minus the score."""

    name, _objective = "aft", AcceleratedObjective

    def check_target(self, y: Floats) -> None:
        if np.any((y == 0) & ~np.signbit(y)):
            raise ValueError(
                "loss='aft' takes the log of each event's time, but one is 0; give such events a "
                "small positive time, such as half of your unit, or use loss='cox'"
            )


SURVIVAL_LOSSES = {loss.name: loss for loss in (Cox, AcceleratedFailure)}


def martingale_residuals(y: Floats, weights: Weights, offset: Floats | None) -> Floats:
    """Each row's events, less those expected in its time at risk. Shaped (1, rows)."""
    raw = np.zeros((1, len(y))) if offset is None else offset
    return -CoxObjective(Cox(), Targets(y, weights), Pool(1)).gradient_at(raw)
