"""The present level and season of each of many series, by exponential smoothing on its own scale.

A training row is forecast from a random earlier origin, as a new row will be from the last one. So
it sees neither its own target nor a later one.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cgboost.data.columns.scalars import DATE_KINDS
from cgboost.features.derived import loops
from cgboost.features.series import Series
from cgboost.runtime._elementary import exp, log
from cgboost.runtime._random import derive_key, words_at
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.streams import Stream
from cgboost.training.families.base import Spec
from cgboost.training.families.rows import LEAST_ROWS, Learned, LearningRows
from cgboost.training.families.survey import Survey
from cgboost.training.validation import panels

_DAY = 86_400
_SEASONS = {_DAY / 48: 336, _DAY / 24: 168, _DAY: 7, 7 * _DAY: 52, 30.44 * _DAY: 12, 91.3 * _DAY: 4}
_REACH = 1 / 8  # of the history: how far ahead the trees are taught, and a slope is followed
_NO_KEY = np.array([1e300])  # No row has it, so every series is unknown.
_MOST_ORIGINS, _CELLS_TO_CHOOSE = 100, 30_000


class Smoothing(NamedTuple):
    is_log: bool
    rate: float = 0.3  # of the level
    season_rate: float = 0.2
    own: float = 0.5  # the weight of a series' own season
    pooled: float = 0.5  # and of the mean of all the series' seasons
    slope: float = 0.0  # the share of the recent slope that is continued


# No rate is 1, since the level would then be the last row's target.
_CHANGES: list[list[dict[str, float]]] = [
    [{"own": own, "pooled": pooled} for own, pooled in [(0, 0), (0, 1), (0.8, 0.2), (1, 0)]],
    [{"rate": rate} for rate in (0.02, 0.06, 0.15, 0.3, 0.55, 0.8)],
    [{"slope": slope} for slope in (0, 0.3, 0.6, 1)],
    [{"season_rate": rate} for rate in (0.03, 0.2, 0.5)],
]


@dataclass(frozen=True)
class SeriesSpec(Spec):
    name, kinds, n_columns = "series", ("series",), range(2, panels.MOST_COLUMNS + 2)
    least_rows, is_score, is_prediction = 40, True, True

    @classmethod
    def propose(cls, survey: Survey) -> list[Self]:
        panel, time = survey.problem.panel, survey.order
        return [cls(cls.name, (*panel.columns, time))] if panel and isinstance(time, int) else []

    def learn(self, learning: LearningRows) -> Learned:
        *naming, time = self.columns
        edges: list[Floats | None] = [None] * len(naming)  # A number names a series exactly.
        program = loops.Program([loops.Keys(naming, edges)], learning.schema.n_columns)
        own, times = (
            program.run(learning.columns.matrix)[0, learning.rows],
            learning.columns.finite(time)[learning.rows],
        )
        keys, counts = np.unique(own[~np.isnan(times)], return_counts=True)
        if not len(keys := keys[counts >= LEAST_ROWS]):
            nothing, clock = np.zeros((1, 2)), np.ones(4)
            blank = Series(self.columns, ("series",), edges, _NO_KEY, nothing, nothing, clock)
            return Learned(blank)
        used = np.flatnonzero(np.isin(own, keys) & ~np.isnan(times))
        series, (last, step) = np.searchsorted(keys, own[used]), _clock(times[used], len(keys))
        periods = np.floor((times[used] - last) / step + 0.5).astype(np.int64)
        periods -= periods.min()
        shape = len(keys), int(periods.max()) + 1
        cells, weights = series * shape[1] + periods, learning.weights[used]
        sums, totals = (
            np.bincount(cells, weights * it, math.prod(shape))
            for it in (learning.own_targets[0, used], 1)
        )
        history = (sums / np.where(totals > 0, totals, np.nan)).reshape(shape)
        is_dated = learning.schema.columns[time].kind in DATE_KINDS
        n_phases = next(
            (n for it, n in _SEASONS.items() if is_dated and abs(step / it - 1) < 0.1), 1
        )
        n_phases = n_phases if shape[1] > n_phases + 2 else 1
        model = _Smoothed(history, n_phases, _chosen(history, n_phases))
        words = words_at(derive_key(learning.key, Stream.ORIGINS), learning.numbers[used])
        firsts = np.argmax(~np.isnan(history), axis=1)[series]
        origins = np.maximum(periods - _horizons(words, model.reach), firsts)
        values = np.full((1, len(own)), np.nan)
        values[0, used] = np.where(
            origins < periods, model.forecast(series, origins, periods), np.nan
        )
        spacing = max(LEAST_ROWS, math.ceil(shape[1] / _MOST_ORIGINS))
        clock = np.array([last, step, spacing, model.reach])
        return Learned(
            Series(self.columns, ("series",), edges, keys, *model.stored(spacing), clock),
            learning.rows,
            values,
        )


FAMILY = SeriesSpec


def _clock(times: Floats, n_series: int) -> tuple[float, float]:
    """The last time, and a period: the usual gap between times, or more if they are sparse."""
    distinct = np.unique(times)
    if len(gaps := np.diff(distinct)) == 0:
        return float(distinct[-1]), 1.0
    span = distinct[-1] - distinct[0]
    step = span / np.rint(gaps / np.sort(gaps)[len(gaps) // 2]).sum()  # Months differ in length.
    return float(distinct[-1]), float(
        max(step, span * n_series / (2 * panels.CELLS_FOR_A_ROW * len(times)))
    )


def _horizons(words: Array, reach: int) -> Array:
    """From 1 to `reach`, with near ones more often, since users mostly ask for those."""
    return np.asarray(1 + (np.square((words >> 11) / 2.0**53) * reach).astype(np.int64))


def _earlier(values: Floats, lag: int, fill: float) -> Floats:
    return np.pad(values, ((0, 0), (lag, 0)), constant_values=fill)[:, : values.shape[1]]


class _Smoothed:
    """Arrays are shaped (series, periods), and no entry depends on a later period."""

    def __init__(self, history: Floats, n_phases: int, smoothing: Smoothing) -> None:
        self.history, self.n_phases, self.is_log = history, n_phases, smoothing.is_log
        self.reach = math.ceil(_REACH * history.shape[1])
        is_seen = ~np.isnan(history)
        values = (
            np.where(is_seen, log(np.where(is_seen, history, 1.0)), np.nan)
            if self.is_log
            else history
        )
        sums, counts = np.nan_to_num(values).cumsum(axis=1), is_seen.cumsum(axis=1)
        sums, counts = (each - _earlier(each, n_phases, 0) for each in (sums, counts))
        means = sums / np.where(counts > 0, counts, np.nan)  # over the last season
        own = loops.smoothed(values - means, smoothing.season_rate, n_phases) * (n_phases > 1)
        pooled = np.nansum(own, axis=0) / np.maximum((~np.isnan(own)).sum(axis=0), 1)
        self.seasons = (
            smoothing.own * np.where(np.isnan(own), pooled, own) + smoothing.pooled * pooled
        )
        plain = values - np.where(
            np.arange(len(pooled)) < n_phases, self.seasons, _earlier(self.seasons, n_phases, 0)
        )
        self.levels = loops.smoothed(plain, smoothing.rate, 1)
        lag = max(n_phases, LEAST_ROWS)
        slopes = loops.smoothed((means - _earlier(means, lag, np.nan)) / lag, 1 / lag, 1)
        self.slopes = smoothing.slope * np.nan_to_num(slopes)
        if self.is_log:  # The slope is followed in a straight line, which must stay above 0.
            self.levels = np.where(np.isnan(self.levels), np.nan, exp(np.nan_to_num(self.levels)))
            self.slopes = np.maximum(self.slopes, -0.8 / self.reach) * self.levels

    def _season(self, series: Array, origins: Array | int, periods: Array) -> tuple[Floats, Floats]:
        """The factor and the addend, as they were known at the origins."""
        known = origins - (origins - periods) % self.n_phases
        season = np.where(known >= 0, self.seasons[series, known], 0.0)
        return (exp(season), 0 * season) if self.is_log else (0 * season + 1, season)

    def forecast(self, series: Array, origins: Array, periods: Array) -> Floats:
        factor, addend = self._season(series, origins, periods)
        level = self.levels[series, origins] + self.slopes[series, origins] * (periods - origins)
        return np.asarray(level * factor + addend)

    def stored(self, spacing: int) -> tuple[Floats, Floats]:
        """The states and the seasons of a `Series`. No state is from before a third row."""
        n_series, n_periods = self.levels.shape
        series, last = np.arange(n_series)[:, None], n_periods - 1
        counts = (~np.isnan(self.history)).cumsum(axis=1)
        earliest = np.minimum((counts < LEAST_ROWS).sum(axis=1), last)
        origins = np.maximum(np.arange(last, -1, -spacing), earliest[:, None])
        # Exact levels at two origins would give away a lone target between them.
        misses = np.nansum(np.abs(self.history - _earlier(self.levels, 1, np.nan)), axis=1)
        units = np.ldexp(1.0, np.frexp(np.maximum(misses / counts[:, -1], 1e-100))[1] - 4)[:, None]
        levels = np.rint(self.levels[series, origins] / units) * units
        states = np.stack([levels, self.slopes[series, origins]], axis=2)
        seasons = np.stack(self._season(series, last, last + np.arange(self.n_phases)), axis=2)
        return states.reshape(n_series, -1), seasons.reshape(n_series, -1)


def _chosen(history: Floats, n_phases: int) -> Smoothing:
    """One for all the series, by their errors in the later periods, each on its own scale."""
    is_positive = bool(np.nanmin(history) > 0)
    history = np.ascontiguousarray(history[:: history.size // _CELLS_TO_CHOOSE + 1])
    series, periods = np.nonzero(~np.isnan(history))
    series, periods = (it[periods >= history.shape[1] * 0.5] for it in (series, periods))
    words = words_at(0, np.arange(len(series), dtype=np.uint32))
    origins = np.maximum(periods - _horizons(words, math.ceil(_REACH * history.shape[1])), 0)
    scales = np.maximum(np.nanmean(np.abs(history), axis=1), 1e-300)[series]

    def error(smoothing: Smoothing) -> float:
        forecast = _Smoothed(history, n_phases, smoothing).forecast(series, origins, periods)
        return float(np.nansum(np.abs(forecast - history[series, periods]) / scales))

    best = min((Smoothing(is_log) for is_log in {False, is_positive}), key=error)
    for changes in [*_CHANGES, *_CHANGES[:2]]:
        best = min([best, *(best._replace(**change) for change in changes)], key=error)  # type: ignore[arg-type]
    return best
