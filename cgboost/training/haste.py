"""The budget of a quick search: for a short time limit, a small effort, or a very long table.

It validates on one small fold and keeps its trials' models, so it owes no final fit. What is left
goes to fitting the chosen members again on all the rows. Without a time limit its seconds are
nominal ones, which follow from the work, so that the model is the same on any machine.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, fields

from cgboost.training.budget import DRAFT_SIZE, GOOD_RATE, QUICK_EFFORT, TRIAL_RATE, Budget, Expense

_LEAST_ROWS = 2_000
_ROUNDS_FOR_AN_EFFORT = 5_000  # on one fold, that take about as long as an effort of 1 does
_ROUNDS_OF_A_LARGE_FIT, _LEAST_ROUNDS = 2_000, 40  # at an effort of 1; of a trial, at any
_HELD_ROWS, _LEAST_SHARE, _MOST_SHARE = 2_000, 0.03, 0.1
_TINY_EFFORTS, _HIGH_RATE = (0.02, 0.12), 0.3  # The second effort is for many classes.
_FIRST_SHARE = 0.35  # of the time, that the first trial may take if a kernel could follow
_ROOM_FOR_A_KERNEL = 1.2  # times what it should take
_OPENING_SHARE, _LEAST_SIZE = 0.25, 0.02  # of the time, for the first trial's score; of a kernel
_NEXT_TRIAL, _USUAL_ROUNDS = 1.5, 100  # It takes so many times the first one's rounds, up to these.
_SCREENING_SECONDS, _LINEAR_SECONDS = 0.03, 1e-7  # The second is for each cell.

# Nominal seconds: for each tree, for each of its cells, and the share that a further level adds.
_TREE_SECONDS, _CELL_SECONDS, _LEVEL_SHARE = 1e-4, 1.2e-9, 0.25
_USUAL_DEPTH, _SETUP_TREES = 6, 15
_LINEAR_CELLS = 400_000  # A linear score learns from no more than about these.


@dataclass(eq=False)
class QuickBudget(Budget):
    held_share: float = _MOST_SHARE  # of the rows
    rate: float = TRIAL_RATE

    keeps_trials, all_rows = True, 1.05

    @classmethod
    def instead_of(cls, budget: Budget, timed: Expense | None) -> QuickBudget | None:
        """None if the budget can afford a usual search."""
        effort = budget.effort
        if timed is not None:
            n_rounds = (budget.seconds_left() or 0.0) / max(timed.round_seconds, 1e-6)
            effort = min(effort, n_rounds / _ROUNDS_FOR_AN_EFFORT)
        if effort >= QUICK_EFFORT or budget.size.n_rows < _LEAST_ROWS:
            return None
        share = min(max(_HELD_ROWS / budget.size.n_rows, _LEAST_SHARE), _MOST_SHARE)
        is_tiny = effort <= _TINY_EFFORTS[budget.size.n_outputs > 1]
        return cls.of(budget, share, _HIGH_RATE if is_tiny else TRIAL_RATE)

    @classmethod
    def of(cls, budget: Budget, held_share: float, rate: float) -> QuickBudget:
        own = {it.name: getattr(budget, it.name) for it in fields(budget) if it.init}
        return cls(**own, held_share=round(held_share, 4), rate=rate)

    @property
    def sample_rows(self) -> None:
        return None

    def priced(self, expense: Expense, depth: int | None) -> Expense:
        if self.deadline is not None:
            return expense
        if depth == 0:
            return expense._replace(setup_seconds=self.kernel_seconds(DRAFT_SIZE))
        return expense._replace(
            setup_seconds=_SETUP_TREES * self._tree_seconds,
            round_seconds=self._round_seconds(depth, expense.rate),
        )

    def most_rounds(self, depth: int | None, rate: float) -> float:
        if self.deadline is not None:  # Its alarm ends the trial.
            return math.inf
        seconds = self.seconds_left() - self._time_to_leave()
        return max(seconds / self._round_seconds(depth, rate), _LEAST_ROUNDS * self.rate / rate)

    def _round_seconds(self, depth: int | None, rate: float) -> float:
        """A user who gives a low rate has asked for the further rounds, so those are free."""
        factor = 1 + _LEVEL_SHARE * max((depth or _USUAL_DEPTH) - _USUAL_DEPTH, -1)
        return min(rate / self.rate, 1) * factor * self.size.n_outputs * self._tree_seconds

    @property
    def _tree_seconds(self) -> float:
        return _TREE_SECONDS + _CELL_SECONDS * self.size.tree_work

    def seconds_left(self) -> float:
        left = math.inf if self.deadline is None else self.deadline - self.now()
        if self.effort >= QUICK_EFFORT:
            return left
        # A usual fit spends about as much on its final fit as on its trials.
        least = self.effort * _ROUNDS_OF_A_LARGE_FIT * self.size.n_outputs
        allowed = max(2 * self.most_trees, least) * self._tree_seconds
        return min(left, allowed - math.fsum(each.seconds for each in self.spent + self.lesser))

    @property
    def opening_size(self) -> float:
        """Of a kernel for the first trial to start from, if no later one could be afforded."""
        size = round(_OPENING_SHARE * self.seconds_left() / self.kernel_seconds(1.0), 2)
        return size if size >= _LEAST_SIZE and not self._time_for_a_kernel() else 0.0

    @property
    def affords_linear(self) -> bool:
        n_cells = min(self.size.n_rows * self.size.n_columns, _LINEAR_CELLS)
        return _LINEAR_SECONDS * n_cells < _OPENING_SHARE * self.seconds_left()

    def affords(self, seconds: float) -> bool:
        return seconds + self.reserved < self.seconds_left()

    def affords_kernel(self, size: float, is_promising: bool) -> bool:
        owed = 0.0 if is_promising else self.best.refit_seconds(GOOD_RATE)
        return self.affords(self.kernel_seconds(size) + owed)

    def allows_trial(self, least_trials: int) -> bool:
        first = self.spent[0]
        seconds = first.setup_seconds + _SCREENING_SECONDS
        seconds += _NEXT_TRIAL * min(first.n_run, _USUAL_ROUNDS) * first.round_seconds
        return self.affords(seconds + self.best.refit_seconds(self.owed_rate))

    def trial_end(self, deadline: float) -> float:
        return min(deadline, self.now() + self.seconds_left()) - self._time_to_leave()

    def _time_to_leave(self) -> float:
        """A first trial that goes on and on is following something smooth, as a kernel can."""
        return self.reserved if self.spent else self._time_for_a_kernel()

    def _time_for_a_kernel(self) -> float:
        spare = (1 - _FIRST_SHARE) * self.seconds_left()
        least, most = (_ROOM_FOR_A_KERNEL * self.kernel_seconds(it) for it in (DRAFT_SIZE, 1.0))
        return min(spare, most) if spare >= least else 0.0
