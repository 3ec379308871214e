"""Tries as many candidates as the budget and the clock allow, and blends the best of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from cgboost.boosting.loop import Stopping
from cgboost.boosting.validation import Judge
from cgboost.model.fitted import Fitted
from cgboost.runtime._random import derive_key, words_at
from cgboost.runtime.arrays import Floats, Rows
from cgboost.training import clock
from cgboost.training.derivation.specs import Spec
from cgboost.training.stage import Outlook
from cgboost.training.tuning import weighing
from cgboost.training.tuning.candidates import Candidates
from cgboost.training.tuning.defaults import TRIAL_RATE, Defaults
from cgboost.training.tuning.trials import Trial, Trials, best_of
from cgboost.training.validation.folds import Fold, usable
from cgboost.training.validation.splitting import Split
from cgboost.training.workspace import Candidate, Held, Workspace

# No further trial starts after this many trees, or cells times trees, over all folds.
_TRIAL_TREES, _TRIAL_WORK = 3_500, 6e8
_LEAST_TRIALS, _USUAL_TRIALS, _MOST_TRIALS = 3, 7, 9
_MOST_MEMBERS = 3
_SAMPLE_ROWS = 50_000  # a table of over twice as many is searched on a sample of these
_CELLS_FOR_A_BLEND = 20_000_000  # each member holds a table, so more cells allow fewer members
_FEW_FORMULAS = 3
_SAMPLE = 4  # a stream of random numbers
_TIMED_ROUNDS = 4
_GOOD_RATE = 0.12  # for a final fit under a time limit
_ROUNDS_FOR_A_FOLD = 2_000  # that a time limit must allow, for a search to use one more fold
_SETUPS_FOR_A_FOLD = 4  # likewise, of the first trial's features and table


class Span(NamedTuple):
    """A search's part of the whole fit."""

    start: float  # as shares of the progress bar
    stop: float
    first_number: int  # of its trials
    deadline: float | None  # in seconds, for the search and the final fit of what it finds
    n_searches: int = 1  # that share the budget


class Choice(NamedTuple):
    members: list[tuple[Trial, float]]  # with their weights, the heaviest first
    trials: list[Trial]
    on_a_sample: list[Trial]  # earlier ones, which chose the candidates for `trials`
    folds: list[Fold]
    scores: list[Floats]  # the blend's, for each fold's held-out rows
    best_model: Fitted | None  # the best trial's
    was_stopped: bool


class Search:
    def __init__(
        self,
        work: Workspace,
        split: Split,
        held: list[Held],
        as_given: Callable[[Rows], Any],
        span: Span,
    ) -> None:
        self.work, self.split, self.held = work, split, held
        self.as_given, self.span = as_given, span
        self.defaults, self.runner = Defaults(work), Trials(work, split.folds, held, as_given)
        self.trials: list[Trial] = []
        self.best_model: Fitted | None = None
        self.is_over, self.free_rounds = False, 0
        self.n_expected = _USUAL_TRIALS
        self.on_a_sample: list[Trial] = []

    def run(self, most_members: int = _MOST_MEMBERS) -> Choice:
        candidates = Candidates(self.work, self.split, self.defaults, self.trials)
        first = self._first(candidates)
        n_cells = self.defaults.n_cells
        most_members = max(1, min(most_members, 2 * _CELLS_FOR_A_BLEND // n_cells))
        if not self.work.plan.has_trees or self.work.plan["blend"] is None:
            most_members = 1
        if self.is_over:
            pass
        elif given := candidates.given(first):
            self._confirm(given)
        elif (
            self.defaults.n_rows > 2 * _SAMPLE_ROWS
            and self.work.plan.has_trees
            and not self.work.host.is_cluster
        ):
            self._confirm(self._search_a_sample(first, most_members) or [first])
        else:
            self._try(first)
            self._try_all_columns(candidates)
            first = first.changed(max_features=1.0) if candidates.needs_all_columns else first
            self._try_each(candidates.in_time(first), len(self.trials) + 2)
            self._try_each(
                candidates.derived(self.runner.folds), len(self.trials) + _LEAST_TRIALS - 1
            )
            self._try_each(candidates.tuned(), 0)
        return self._blend(most_members)

    def _first(self, candidates: Candidates) -> Candidate:
        """Under a time limit, a few timed rounds set the rate and the number of folds."""
        first, deadline = candidates.first(self.defaults.first_trial()), self.span.deadline
        if deadline is None:
            return first
        runner = Trials(self.work, self.split.folds[:1], self.held, self.as_given)
        outlook = Outlook(self.span.start, self.span.start, 1)
        timed, model = runner.run(0, first, Stopping(_TIMED_ROUNDS), outlook, deadline)
        seconds = deadline - self.work.host.seconds()
        n_rounds = seconds / max(timed.pace.round, 1e-6)
        if timed.was_stopped or n_rounds < 2 * _TIMED_ROUNDS:
            self.runner, self.best_model, self.is_over = runner, model, True
            self.trials.append(timed)
            return first
        n_setups = seconds / max(timed.pace.setup, 1e-6)
        n_folds = min(n_rounds // _ROUNDS_FOR_A_FOLD, n_setups // _SETUPS_FOR_A_FOLD)
        self.runner.keep_folds(max(int(n_folds), 1))
        rate = min(round(TRIAL_RATE * (_ROUNDS_FOR_A_FOLD / n_rounds) ** 0.25, 2), 0.5)
        return candidates.first(self.defaults.first_trial(rate))

    def _try_all_columns(self, candidates: Candidates) -> None:
        """It is outside the budget, so that it takes no other trial's place."""
        if self._can_afford_more(2) and (candidate := candidates.with_all_columns(self.trials[0])):
            self._try(candidate)
            self.free_rounds = len(self.trials[1].record.steps)
            candidates.compare_shares(*self.trials)

    def _try_each(self, candidates: Iterator[Candidate], least_trials: int) -> None:
        # The budget is checked first, since making a candidate may cost an audition.
        while self._can_afford_more(least_trials) and (candidate := next(candidates, None)):
            if all(candidate != trial.candidate for trial in self.trials):
                self._try(candidate)

    def _can_afford_more(self, least_trials: int) -> bool:
        if self.is_over or not (len(self.trials) < least_trials or self._share_spent() < 1):
            return False
        if self.span.deadline is None:
            return True
        last, n_folds = self.trials[-1], len(self.runner.held)
        needed = n_folds * last.pace.for_rounds(len(last.record.steps))
        # The second trial brings the derived features. Later ones must leave time for a good blend.
        ranked = sorted(self.trials, key=lambda trial: trial.cost)
        if len(ranked) == 1:
            needed += ranked[0].refit_seconds()
        else:
            needed += sum(trial.refit_seconds(_GOOD_RATE) for trial in ranked[:2])
        return self.work.host.seconds() + clock.NEXT_TRIAL * needed < self.span.deadline

    def _share_spent(self) -> float:
        """The budget counts work, not time, so that the model is the same on any machine."""
        defaults, rate = self.defaults, self.trials[0].candidate.settings["learning_rate"]
        budget = min(_TRIAL_WORK / defaults.tree_work, _TRIAL_TREES, 8 * defaults.n_rows)
        budget *= min(TRIAL_RATE / rate, 20) * min(1, 2 / self.span.n_searches)
        n_rounds = sum(len(trial.record.steps) for trial in self.trials) - self.free_rounds
        n_trees = n_rounds * len(self.runner.held) * defaults.n_outputs
        return float(
            max(n_trees / budget, (len(self.trials) - bool(self.free_rounds)) / _MOST_TRIALS)
        )

    def _try(self, candidate: Candidate) -> None:
        deadline, n_done = self.span.deadline, len(self.trials)
        if deadline is not None and self.trials:
            deadline -= best_of(self.trials).refit_seconds()
        stopping = self.defaults.stopping(candidate.settings)
        number = self.span.first_number + n_done
        trial, model = self.runner.run(number, candidate, stopping, self._outlook(), deadline)
        self.trials.append(trial)
        self.is_over = trial.was_stopped
        if trial is best_of(self.trials):
            self.best_model = self.work.host.best_trial = model

    def _outlook(self) -> Outlook:
        start, stop, n_done = self.span.start, self.span.stop, len(self.trials)
        if not n_done:
            return Outlook(start, start + (stop - start) / self.n_expected, 300)
        spent = max(self._share_spent(), n_done / (2 * self.n_expected))
        spent = min(spent, n_done / max(_LEAST_TRIALS, n_done + 0.5))
        low, high = (
            start + (stop - start) * min(each, 1) for each in (spent, spent * (1 + 1 / n_done))
        )
        n_rounds = sum(len(trial.record.steps) for trial in self.trials) // n_done
        return Outlook(low, high, n_rounds)

    def _search_a_sample(self, first: Candidate, most_members: int) -> list[Candidate]:
        """The members of a sample's blend, with a depth and a rate that suit the whole table."""
        work, n_rows = self.work, self.defaults.n_rows
        groups = work.data.groups
        units = np.arange(n_rows, dtype=np.uint32) if groups is None else groups.astype(np.uint32)
        is_taken = (words_at(derive_key(work.key, _SAMPLE), units) >> 32) % n_rows < _SAMPLE_ROWS
        rows, places = (
            np.flatnonzero(is_taken).astype(np.uint32),
            (np.cumsum(is_taken) - 1).astype(np.uint32),
        )
        if not 0 < len(rows) <= 2 * _SAMPLE_ROWS:
            return []
        sample = work.of_rows(rows)
        folds = [
            Fold(*(places[side[is_taken[side]]] for side in fold)) for fold in self.runner.folds
        ]
        folds = usable(folds, work.model.task.strata(sample.data.y))
        if self.runner.folds and not folds:
            return []
        start, stop, number, deadline, n_searches = self.span
        if deadline is not None:
            deadline -= (deadline - work.host.seconds()) * 0.7
        middle = start + (stop - start) * min(4 * _SAMPLE_ROWS / n_rows, 0.5)
        span = Span(start, middle, number, deadline, n_searches)
        split = self.split._replace(folds=folds)
        search = Search(sample, split, self.held, lambda own: self.as_given(rows[own]), span)
        choice = search.run(most_members)
        self.span = self.span._replace(start=middle, first_number=number + len(choice.trials))
        self.on_a_sample = choice.trials
        rates = {name: first.settings[name] for name in ("learning_rate", "n_estimators")}
        members = [trial.candidate.changed(**rates) for trial, _ in choice.members]
        if n_rows * self.defaults.n_columns > _CELLS_FOR_A_BLEND:
            members = [_with_few_formulas(each, first.derived) for each in members]
        if choice.was_stopped and deadline is None:  # by a callback, so no more trials may run
            self.runner, self.is_over = search.runner, True
            self.trials, self.on_a_sample, self.best_model = choice.trials, [], choice.best_model
            self.runner.folds = [Fold(*(rows[side] for side in fold)) for fold in folds]
        if "max_depth" in self.defaults.given or first.settings["max_depth"] is None:
            return members
        return [each.changed(max_depth=min(each.settings["max_depth"] + 2, 11)) for each in members]

    def _confirm(self, members: list[Candidate]) -> None:
        if self.is_over:
            return
        self.n_expected = len(members)
        self._try(members[0])
        self._try_each(iter(members[1:]), len(members))

    def _blend(self, most_members: int) -> Choice:
        ranked = sorted(self.trials, key=lambda trial: trial.cost)
        costs = ranked[0].record.history["validation_loss"]
        # A loss may hold a constant, so its size is judged by how far it fell as well.
        scale = min(abs(ranked[0].cost), 3 * (costs[0] - min(costs)) or math.inf)
        scores, judges = [trial.record.best_scores for trial in ranked], self.runner.judges
        if callable(self.work.plan["scoring"]):  # it may predict any rows, but no blend exists yet
            judges = [Judge(judge.data, judge.heads, None) for judge in judges]
        weights, blended = weighing.weigh(scores, judges, most_members, scale)
        members = [(ranked[place], weight) for place, weight in weights.items()]
        return Choice(
            members,
            self.trials,
            self.on_a_sample,
            self.runner.folds,
            blended,
            self.best_model,
            self.is_over,
        )


def _with_few_formulas(candidate: Candidate, given: tuple[Spec, ...]) -> Candidate:
    """The best ones, which come first. Each costs a very large table as much memory as a column."""
    chosen = [s for s in candidate.derived if s.family == "arithmetic" and s not in given]
    lesser = chosen[_FEW_FORMULAS:]
    return candidate._replace(derived=tuple(s for s in candidate.derived if s not in lesser))
