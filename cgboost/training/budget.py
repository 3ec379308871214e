"""Every limit on a fit's work and time.

Without a time limit it counts work and never reads the clock, so that the model is the same on any
machine. The figures were tuned on the tables of the accuracy benchmark.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

from cgboost.boosting.progress import Callback
from cgboost.data.dataset import Dataset
from cgboost.training.host import Host
from cgboost.training.plan import Plan
from cgboost.training.progress import Heading

TRIAL_RATE = 0.2
# No further trial starts after this many trees over all folds: in all, times cells, or for a row.
_TRIAL_TREES, _TRIAL_WORK, _TREES_FOR_A_ROW = 3_000, 6e8, 8
_USUAL_TRIALS, _MOST_TRIALS, _USUAL_ROUNDS = 7, 8, 300
_MOST_MEMBERS = 3
_SAMPLE_ROWS = 50_000  # A table of over twice as many is searched on a sample of these.
_CELLS_FOR_A_BLEND = 20_000_000  # Each member holds a table, so more cells allow fewer members.
_CELLS_FOR_OWN_FEATURES = 100_000_000  # over all labels, since each one's features need a table
_SEARCH_SHARE = 0.75  # of the progress bar

# Shares of a time limit. The plan aims at the first, rounds stop at the second, and what is learned
# from held-out errors must be expected to end by the third.
_PLANNED, _LAST_ROUND, _LAST_WORK = 0.93, 0.96, 1.03
_FINISHING_SECONDS = 0.008  # that the plan and the last round also leave, however small the fit
_ONE_FEATURE = 0.12  # for learning one feature on one fold, if it can be hurried
_ON_A_SAMPLE = 0.3  # of the time that is left
_ALL_ROWS = 1.25  # a round on all the rows, over one on a fold's
_NEXT_TRIAL = 1.5  # the next trial's time, or the final fit's, over what the last one suggests
_ENOUGH_OF_THE_FINAL = 0.7  # of its rounds, for it to beat the best trial's model
GOOD_RATE, _HIGHEST_RATE = 0.12, 0.5
_ROUNDS_FOR_A_FOLD, _SETUPS_FOR_A_FOLD = 2_000, 4  # that time must allow, for one more fold
_SEARCH_SECONDS, _SECONDS_FOR_A_CELL = 0.2, 3e-6  # the fixed costs of one target's search
TIMED_ROUNDS = 4

QUICK_EFFORT, _HURRIED_SECONDS = 0.5, 0.5  # Below the first, `haste.py` has the budget.
DRAFT_SIZE = 0.2  # of the kernel that trials use
# A kernel of size 1 takes the first to learn, and the others for each further class and each row.
_KERNEL_SECONDS, _SECONDS_FOR_A_CLASS, _SECONDS_FOR_A_ROW = 0.22, 0.02, 2e-6
_KERNEL_WORK = 2e8  # cells times trees, that take as long as a kernel of size 1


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
    """What a trial took. The seconds are one fold's. Without a time limit they are 0 or nominal."""

    cost: float  # its best figure on held-out rows
    rate: float
    n_run: int
    n_best: int
    setup_seconds: float
    round_seconds: float

    @property
    def seconds(self) -> float:
        return self.setup_seconds + self.n_run * self.round_seconds

    def best_seconds(self, most_rate: float = math.inf) -> float:
        """Up to a little beyond its best round, at its own rate or this lower one."""
        n_rounds = 1.1 * self.n_best * max(self.rate / most_rate, 1)
        return self.setup_seconds + n_rounds * self.round_seconds

    def refit_seconds(self, most_rate: float = math.inf) -> float:
        """The same on all the rows."""
        return _ALL_ROWS * self.best_seconds(most_rate)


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
    spent: list[Expense] = field(init=False, default_factory=list)
    lesser: list[Expense] = field(init=False, default_factory=list)  # of members without trees
    has_rung: bool = field(init=False, default=False)  # whether the clock ended the last stage
    free_rounds: int = field(init=False, default=0)  # of a trial that takes no other's place
    reserved: float = field(init=False, default=0.0)  # seconds, for the final fit's features

    keeps_trials: ClassVar[bool] = False
    all_rows: ClassVar[float] = _ALL_ROWS

    def __post_init__(self) -> None:
        if self.deadline is None:
            self.deadline = _share_of_limit(self.host, _PLANNED, _FINISHING_SECONDS)

    @property
    def best(self) -> Expense:
        return min(self.spent, key=lambda each: each.cost)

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
        effort = efforts[index] * min(1, 2 * max(efforts) / math.fsum(efforts))
        return Budget(self.host, size, deadline, (start, stop), n_trials, effort)

    @property
    def sample_rows(self) -> int | None:
        """How many rows to search on, if not all."""
        is_large = self.size.n_rows > 2 * _SAMPLE_ROWS and not self.host.is_cluster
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

    def priced(self, expense: Expense, depth: int | None) -> Expense:
        """With the seconds that this budget goes by. A member without trees has a depth of 0."""
        return expense

    def most_rounds(self, depth: int | None, rate: float) -> float:
        """Of the next trial."""
        return math.inf

    @property
    def is_kernel_cheap(self) -> bool:
        """Beside the first trial, so that screening one would save little."""
        return self.spent[0].n_run * self.size.n_outputs * self.size.tree_work > _KERNEL_WORK

    def kernel_seconds(self, size: float) -> float:
        """On one fold."""
        learning = size * (_KERNEL_SECONDS + _SECONDS_FOR_A_CLASS * (self.size.n_outputs - 1))
        return learning + math.sqrt(size) * _SECONDS_FOR_A_ROW * self.size.n_rows

    def affords_kernel(self, size: float, is_promising: bool) -> bool:
        return self.affords(self.kernel_seconds(size))

    def affords(self, seconds: float) -> bool:
        """Whether there is time for this on each fold and in the final fit."""
        if self.deadline is None:
            return True
        owed = _ALL_ROWS * seconds + 2 * self.best.refit_seconds()
        return self.now() + self.n_folds * seconds + owed < self.deadline - self.reserved

    def reserve(self, seconds: float) -> None:
        """For learning a feature in the final fit, up to half of what is left."""
        self.reserved = min(self.all_rows * seconds, (self.seconds_left() or 0.0) / 2)

    @property
    def owed_rate(self) -> float:
        """The second trial brings derived features. Later ones must leave time for a good blend."""
        return GOOD_RATE if len(self.spent) > 1 else math.inf

    def allows_trial(self, least_trials: int) -> bool:
        if len(self.spent) >= least_trials and self._share_spent() >= 1:
            return False
        if self.deadline is None:
            return True
        last, ranked = self.spent[-1], sorted(self.spent, key=lambda each: each.cost)
        needed = self.n_folds * last.seconds
        needed += sum(each.refit_seconds(self.owed_rate) for each in ranked[:2])
        return self.now() + _NEXT_TRIAL * needed < self.deadline - self.reserved

    @property
    def most_trees(self) -> float:
        """Of the trials, at their usual rate."""
        size = self.size
        most = min(_TRIAL_WORK / size.tree_work, _TRIAL_TREES, _TREES_FOR_A_ROW * size.n_rows)
        return most * self.effort

    def _share_spent(self) -> float:
        size, most = self.size, self.most_trees * min(TRIAL_RATE / self.spent[0].rate, 20)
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
        left = seconds / self.all_rows - math.fsum(each.setup_seconds for each in members)
        at_their_rate = growth * math.fsum(each.n_best * each.round_seconds for each in members)
        rate = members[0].rate * at_their_rate
        return math.ceil(1000 * rate / left) / 1000 if left > 0 else math.inf

    def rate_final(self, share_done: float) -> tuple[bool, bool]:
        """Whether the trials' errors still describe the final fit, and whether it was late."""
        was_late = share_done < 1 and (self.seconds_left() or 0.0) < 0
        return share_done >= (_ENOUGH_OF_THE_FINAL if was_late else 1), was_late

    def allows_finishing(self, seconds: float) -> bool:
        end = _share_of_limit(self.host, _LAST_WORK)
        return end is None or self.now() + seconds < end

    def trial_end(self, deadline: float) -> float:
        return deadline - self.reserved - (self.best.refit_seconds() if self.spent else 0.0)

    def alarm(self, is_final: bool) -> list[Callback]:
        """What stops a stage at the round that ends nearest to its time."""
        if self.deadline is None:
            return []
        last = self.now()
        last_round = _share_of_limit(self.host, _LAST_ROUND, _FINISHING_SECONDS) or 0.0
        end = last_round if is_final else self.trial_end(self.deadline)

        def is_late(progress: object) -> bool:
            nonlocal last
            before, last = last, self.now()
            self.has_rung = last + (last - before) / 2 >= end
            return self.has_rung

        return [is_late]


def is_hurried(plan: Plan) -> bool:
    """Whether even the fixed costs of a fit matter."""
    return bool(
        plan["effort"] < QUICK_EFFORT or (plan["time_limit"] or math.inf) < _HURRIED_SECONDS
    )


def feature_timer(host: Host) -> Callable[[], float]:
    """Starts timing one feature. The result gives the share of its time that is spent."""
    if (allowed := _share_of_limit(host, _ONE_FEATURE)) is None:
        return lambda: 0.0
    started = host.seconds()
    return lambda: (host.seconds() - started) / allowed


def _share_of_limit(host: Host, share: float, less: float = 0.0) -> float | None:
    limit = host.plan["time_limit"]
    if limit is None or math.isinf(limit):
        return None
    return float(share * limit - min(less, limit / 5))
