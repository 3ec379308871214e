"""Every limit on a fit's work and time.

Without a time limit it counts work and never reads the clock, so that the model is the same on any
machine. The figures were tuned on the tables of the accuracy benchmark.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cgboost.boosting.progress import Callback
from cgboost.data.dataset import Dataset
from cgboost.training.host import Host
from cgboost.training.plan import Plan
from cgboost.training.progress import Heading

TRIAL_RATE = 0.2
# No further trial starts after this many trees over all folds: in all, times cells, or for a row.
_TRIAL_TREES, _TRIAL_WORK, _TREES_FOR_A_ROW = 3_500, 6e8, 8
_USUAL_TRIALS, _MOST_TRIALS, _USUAL_ROUNDS = 7, 9, 300
_MOST_MEMBERS = 3
_SAMPLE_ROWS = 50_000  # A table of over twice as many is searched on a sample of these.
_CELLS_FOR_A_BLEND = 20_000_000  # Each member holds a table, so more cells allow fewer members.
_CELLS_FOR_OWN_FEATURES = 100_000_000  # over all labels, since each one's features need a table
_SEARCH_SHARE = 0.75  # of the progress bar

# Shares of a time limit. The plan aims at the first, rounds stop at the second, and what is learned
# from held-out errors must be expected to end by the third.
_PLANNED, _LAST_ROUND, _LAST_WORK = 0.93, 0.96, 1.03
_ONE_FEATURE = 0.12  # for learning one feature on one fold, if it can be hurried
_ON_A_SAMPLE = 0.3  # of the time that is left
_ALL_ROWS = 1.25  # a round on all the rows, over one on a fold's
_NEXT_TRIAL = 1.5  # the next trial's time, or the final fit's, over what the last one suggests
_ENOUGH_OF_THE_FINAL = 0.7  # of its rounds, for it to beat the best trial's model
_GOOD_RATE, _HIGHEST_RATE = 0.12, 0.5
_ROUNDS_FOR_A_FOLD, _SETUPS_FOR_A_FOLD = 2_000, 4  # that time must allow, for one more fold
_SEARCH_SECONDS, _SECONDS_FOR_A_CELL = 0.2, 3e-6  # the fixed costs of one target's search
TIMED_ROUNDS = 4

# A quick search keeps its trials' models, and so needs no final fit.
_QUICK_EFFORT, _LEAST_QUICK_ROWS = 0.5, 2_000
_ROUNDS_FOR_AN_EFFORT = 3_500  # on one fold, that take about as long as an effort of 1 does
_QUICK_HELD_ROWS, _QUICK_SHARES = 2_000, (0.03, 0.1)
_QUICK_RATES = {0.02: 0.3, 0.3: 0.2, math.inf: 0.15}  # up to each effort
_QUICK_TRIAL = 60  # rounds, that must be affordable for one to start
_SLOWEST = 0.3  # of the first trial's rate
_FIRST_SHARE = 0.35  # of the time, that the first trial may take if a kernel could follow
_SCREENING_SECONDS = 0.03
_KERNELS_RESERVED = 6
_KERNEL_WORK = 2e8  # cells times trees, that take as long as a kernel of size 1
_HURRIED_SECONDS, _FINISHING_SECONDS = 0.5, 0.008
KERNEL_SECONDS = 0.07  # for the smallest that is tried, on one fold


class TableSize(NamedTuple):
    n_rows: int  # over a cluster's shards
    n_columns: int
    n_outputs: int
    n_entries: int  # that a tree visits, with ten for each row
    tree_work: int  # the same, and what waiting for other machines costs

    @classmethod
    def of(cls, host: Host, data: Dataset, n_outputs: int) -> TableSize:
        n_rows, matrix = host.peers.sum(data.table.n_rows), data.table.matrix
        n_entries = host.peers.sum(matrix.n_entries) + 10 * n_rows
        return cls(n_rows, matrix.n_columns, n_outputs, n_entries, n_entries + host.waiting_work)

    @property
    def n_cells(self) -> int:
        """Of a table with derived features."""
        return self.n_rows * (self.n_columns + 16)


class Expense(NamedTuple):
    """What a trial took. The seconds are one fold's, and 0 without a time limit."""

    cost: float  # its best figure on held-out rows
    rate: float
    n_run: int
    n_best: int
    setup_seconds: float
    round_seconds: float

    def refit_seconds(self, most_rate: float = math.inf) -> float:
        """About how long its forest takes on all the rows, at its own rate or this lower one."""
        n_rounds = 1.1 * self.n_best * max(self.rate / most_rate, 1)
        return _ALL_ROWS * (self.setup_seconds + n_rounds * self.round_seconds)


@dataclass(eq=False)
class Budget:
    """The whole fit's, or the part of it that one search gets."""

    host: Host
    size: TableSize
    deadline: float | None = None  # in seconds, for the search and the final fit of what it finds
    shares: tuple[float, float] = 0.0, _SEARCH_SHARE  # of the progress bar
    n_before: int = 0  # trials of earlier searches
    effort: float = 1.0
    n_folds: int = 1
    n_expected: int = _USUAL_TRIALS
    held_out: float = 0.0  # the share of the rows, if the search is a quick one
    spent: list[Expense] = field(init=False, default_factory=list)
    lesser: list[Expense] = field(init=False, default_factory=list)  # of members without trees
    has_rung: bool = field(init=False, default=False)  # whether the clock ended the last stage
    free_rounds: int = field(init=False, default=0)  # of a trial that takes no other's place

    def __post_init__(self) -> None:
        if self.deadline is None:
            self.deadline = _share_of_limit(self.host, _PLANNED)

    def may_search_apart(self, n_targets: int) -> bool:
        least = _SEARCH_SECONDS + _SECONDS_FOR_A_CELL * self.size.tree_work
        return self.deadline is None or self.host.plan["time_limit"] >= n_targets * least

    def of_search(
        self, size: TableSize, efforts: list[float], done: list[Expense | None], n_trials: int
    ) -> Budget:
        """`done` has the leading trial of each earlier search, if it still owes a final fit."""
        deadline, index = self.deadline, len(done)
        if deadline is not None:
            now, owed = self.now(), sum(each.refit_seconds() for each in done if each)
            deadline = now + (deadline - now - owed) * efforts[index] / sum(efforts[index:])
        start, stop = (_SEARCH_SHARE * sum(efforts[:n]) / sum(efforts) for n in (index, index + 1))
        # Many targets share twice the work of one.
        effort = efforts[index] * min(1, 2 * max(efforts) / sum(efforts))
        return Budget(self.host, size, deadline, (start, stop), n_trials, effort)

    @property
    def sample_rows(self) -> int | None:
        """How many rows to search on, if not all."""
        is_large = self.size.n_rows > 2 * _SAMPLE_ROWS and not (
            self.host.is_cluster or self.held_out
        )
        return _SAMPLE_ROWS if is_large else None

    def of_sample(self, size: TableSize) -> Budget:
        """Gives up the first part of itself."""
        (start, stop), deadline = self.shares, self.deadline
        if deadline is not None:
            deadline -= (deadline - self.now()) * (1 - _ON_A_SAMPLE)
        middle = start + (stop - start) * min(4 * _SAMPLE_ROWS / self.size.n_rows, 0.5)
        self.shares = middle, stop
        return replace(self, size=size, deadline=deadline, shares=(start, middle))

    def most_members(self, effort: float) -> int:
        most = round(_MOST_MEMBERS * math.sqrt(effort))
        return max(1, min(most, 2 * _CELLS_FOR_A_BLEND // self.size.n_cells))

    def allows_own_features(self, n_labels: int) -> bool:
        return n_labels * self.size.n_cells <= _CELLS_FOR_OWN_FEATURES

    def pace(self, timed: Expense) -> tuple[int, float] | None:
        """The folds and the rate that a few timed rounds suggest. None if no more will fit."""
        seconds = self.seconds_left() or 0.0
        n_rounds = seconds / max(timed.round_seconds, 1e-6)
        if n_rounds < 2 * TIMED_ROUNDS:
            return None
        n_setups = seconds / max(timed.setup_seconds, 1e-6)
        n_folds = min(n_rounds // _ROUNDS_FOR_A_FOLD, n_setups // _SETUPS_FOR_A_FOLD)
        rate = round(TRIAL_RATE * (_ROUNDS_FOR_A_FOLD / n_rounds) ** 0.25, 2)
        return max(int(n_folds), 1), min(max(rate, TRIAL_RATE), _HIGHEST_RATE)

    def hurry(self, timed: Expense | None) -> float | None:
        """Makes the search a quick one if it can afford little. Returns the learning rate then."""
        effort, n_rows = self.effort, self.size.n_rows
        if timed is not None:
            n_rounds = (self.seconds_left() or 0.0) / max(timed.round_seconds, 1e-6)
            effort = min(effort, n_rounds / _ROUNDS_FOR_AN_EFFORT)
        if effort >= _QUICK_EFFORT or n_rows < _LEAST_QUICK_ROWS:
            return None
        least, most = _QUICK_SHARES
        self.held_out = round(min(max(_QUICK_HELD_ROWS / n_rows, least), most), 3)
        if self.deadline is not None:
            self.deadline -= _FINISHING_SECONDS
        return next(rate for up_to, rate in _QUICK_RATES.items() if effort <= up_to)

    def next_rate(self) -> float:
        """If a quick search's first trial took little of the budget, the rest can go slower."""
        first, spent = self.spent[0], self._share_spent()
        if (seconds := self.seconds_left()) is not None:
            spent = max(spent, (own := first.n_run * first.round_seconds) / (own + max(seconds, 0)))
        share = _NEXT_TRIAL * spent / max(1 - spent, 1e-9)
        return round(first.rate * min(max(share, _SLOWEST), 1), 3)

    @property
    def is_kernel_cheap(self) -> bool:
        """Beside the first trial, so that screening one would save little."""
        return self.spent[0].n_run * self.size.n_outputs * self.size.tree_work > _KERNEL_WORK

    def affords(self, seconds: float) -> bool:
        """Whether there is time for this on each fold and in the final fit."""
        if self.deadline is None:
            return True
        owed = 0.0
        if not self.held_out:
            best = min(self.spent, key=lambda each: each.cost)
            owed = _ALL_ROWS * seconds + 2 * best.refit_seconds()
        return self.now() + self.n_folds * seconds + owed < self.deadline

    def reserve(self, seconds: float) -> None:
        if self.deadline is not None and not self.held_out:
            self.deadline -= _ALL_ROWS * seconds

    def allows_trial(self, least_trials: int) -> bool:
        if len(self.spent) >= least_trials and self._share_spent() >= 1:
            return False
        if self.deadline is None:
            return True
        last, ranked = self.spent[-1], sorted(self.spent, key=lambda each: each.cost)
        if self.held_out:  # Even part of a trial may join the blend.
            return self.affords(
                _QUICK_TRIAL * last.round_seconds + self.spent[0].setup_seconds + _SCREENING_SECONDS
            )
        needed = self.n_folds * (last.setup_seconds + last.n_run * last.round_seconds)
        # The second trial brings the derived features. Later ones must leave time for a good blend.
        rate = _GOOD_RATE if len(ranked) > 1 else math.inf
        needed += sum(each.refit_seconds(rate) for each in ranked[:2])
        return self.now() + _NEXT_TRIAL * needed < self.deadline

    def _share_spent(self) -> float:
        size = self.size
        most = min(_TRIAL_WORK / size.tree_work, _TRIAL_TREES, _TREES_FOR_A_ROW * size.n_rows)
        most *= (1 if self.held_out else min(TRIAL_RATE / self.spent[0].rate, 20)) * self.effort
        n_rounds = sum(each.n_run for each in self.spent) - self.free_rounds
        n_trials = len(self.spent) - bool(self.free_rounds)
        most_trials = _MOST_TRIALS * max(self.effort, 1) ** 0.9
        return max(n_rounds * self.n_folds * size.n_outputs / most, n_trials / most_trials)

    def trial_heading(self) -> Heading:
        (start, stop), n_done = self.shares, len(self.spent)
        spent, step, n_rounds = 0.0, 1 / self.n_expected, _USUAL_ROUNDS
        if n_done:
            spent = min(max(self._share_spent(), n_done * step / 2), n_done / max(3, n_done + 0.5))
            step, n_rounds = spent / n_done, sum(each.n_run for each in self.spent) // n_done
        low, high = (start + (stop - start) * min(each, 1) for each in (spent, spent + step))
        return Heading(self.n_before + n_done + len(self.lesser) + 1, low, high, n_rounds)

    def final_heading(self, n_rounds: int, follows_trials: bool, loss: float | None) -> Heading:
        return Heading(None, _SEARCH_SHARE * follows_trials, 1.0, n_rounds, loss)

    def now(self) -> float:
        return 0.0 if self.deadline is None else self.host.seconds()

    def seconds_left(self) -> float | None:
        return None if self.deadline is None else self.deadline - self.now()

    def least_rate(self, members: list[Expense], growth: float, seconds: float) -> float:
        """The lowest learning rate at which these forests can be fitted on all the rows in time."""
        left = seconds / _ALL_ROWS - sum(each.setup_seconds for each in members)
        at_their_rate = growth * sum(each.n_best * each.round_seconds for each in members)
        rate = members[0].rate * at_their_rate
        return math.ceil(1000 * rate / left) / 1000 if left > 0 else math.inf

    def rate_final(self, share_done: float) -> tuple[bool, bool]:
        """Whether the trials' errors still describe the final fit, and whether it was late."""
        was_late = share_done < 1 and (self.seconds_left() or 0.0) < 0
        return share_done >= (_ENOUGH_OF_THE_FINAL if was_late else 1), was_late

    def allows_finishing(self, seconds: float) -> bool:
        end = _share_of_limit(self.host, _LAST_WORK)
        return end is None or self.now() + seconds < end

    def alarm(self, is_final: bool) -> list[Callback]:
        """What stops a stage at the round that ends nearest to its time."""
        if self.deadline is None:
            return []
        end, last = self.deadline, self.now()
        if is_final:
            end = _LAST_ROUND * self.host.plan["time_limit"]
        elif self.held_out:
            is_shared = not self.spent and (1 - _FIRST_SHARE) * (end - last) > 1.4 * KERNEL_SECONDS
            end -= is_shared * min(
                (1 - _FIRST_SHARE) * (end - last), _KERNELS_RESERVED * KERNEL_SECONDS
            )
        elif self.spent:
            end -= min(self.spent, key=lambda each: each.cost).refit_seconds()

        def is_late(progress: object) -> bool:
            nonlocal last
            before, last = last, self.now()
            self.has_rung = last + (last - before) / 2 >= end
            return self.has_rung

        return [is_late]


def is_hurried(plan: Plan) -> bool:
    """Whether even the fixed costs of a fit matter."""
    return bool(
        plan["effort"] < _QUICK_EFFORT or (plan["time_limit"] or math.inf) < _HURRIED_SECONDS
    )


def feature_timer(host: Host) -> Callable[[], float]:
    """Starts timing one feature. The result gives the share of its time that is spent."""
    if (allowed := _share_of_limit(host, _ONE_FEATURE)) is None:
        return lambda: 0.0
    started = host.seconds()
    return lambda: (host.seconds() - started) / allowed


def _share_of_limit(host: Host, share: float) -> float | None:
    limit = host.plan["time_limit"]
    return None if limit is None or math.isinf(limit) else float(share * limit)
