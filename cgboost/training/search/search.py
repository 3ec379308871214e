"""Tries as many members as the budget allows, and blends the best of them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from cgboost.boosting.loop import Stopping
from cgboost.model.fitted import Fitted
from cgboost.runtime._random import derive_key, words_at
from cgboost.runtime.streams import Stream
from cgboost.training.budget import DRAFT_SIZE, TIMED_ROUNDS, Budget
from cgboost.training.families.kernel import KernelSpec
from cgboost.training.fitting.fold import Fold
from cgboost.training.fitting.member import Member
from cgboost.training.haste import QuickBudget
from cgboost.training.plan import is_auto
from cgboost.training.search import portfolio, weighing
from cgboost.training.search.candidates import Candidates
from cgboost.training.search.choice import Choice, Chooser, Draft, scale_of
from cgboost.training.search.defaults import Defaults
from cgboost.training.search.final import given_members
from cgboost.training.search.trials import Trial, Trials, best_of
from cgboost.training.validation.folds import Holdout, usable
from cgboost.training.validation.splitting import Split

_LEAST_MORE_TRIALS = 2  # of the time column, and again of the portfolio, whatever they cost
_EFFORT_FOR_A_TRIAL = 0.2  # among those of the portfolio
_CLEAR_GAIN = 0.02  # of the cost, for which the other use of a dated table gets a blend of its own
_ERRORS_FOR_TIME = 2.0  # standard errors, that a date must gain to be used
_TREND_GAIN = 0.005, 0.04  # of a cost that may hold a constant, and of one that does not
_DOUBT = 10  # times that, which a blend from shuffled folds must gain to serve later rows
_EFFORT_FOR_A_KERNEL, _ROWS_TO_SCREEN, _MEMBERS_TO_SCREEN = 0.2, 2_000, 3
_LEAST_EVENTS_TO_HURRY = 500
_NEGLIGIBLE_SHARE = 0.05  # of the rows, which alone are not worth a second fit
_SMOOTH_PATH = 20  # rounds times their rate
_QUICK_KERNEL_GAIN = 0.03  # of the cost, for a quick search to spend more on a kernel
_CLEAR_KERNEL = 0.85  # of the cost of the best member without one
_DEEPER, _DEEPEST = 2, 11  # for all the rows, than for a sample


class Search:
    def __init__(self, whole: Fold, split: Split, budget: Budget) -> None:
        self.whole, self.problem, self.split, self.budget = whole, whole.problem, split, budget
        self.defaults, self.holdouts = Defaults(whole.problem), split.folds
        plan = whole.problem.plan
        are_spells = split.is_forward and is_auto(plan["validation"]) and plan.scorer is None
        are_spells &= (
            len(split.folds) > 1
            and plan.has_builtin_loss
            and plan.link == "identity"
            and whole.problem.rules.has_intervals
        )
        self.runner = Trials(list(map(whole.part, split.folds)) or [whole], are_spells)
        self.trials: list[Trial] = []
        self.on_a_sample: list[Trial] = []
        self.best_model: Fitted | None = None
        self.draft: Draft | None = None
        self.is_over = False

    def run(self, most_members: int) -> Choice:
        plan = self.problem.plan
        candidates = Candidates(self.whole, self.split, self.defaults, self.trials)
        first = self._first(candidates)
        self.budget.n_folds = len(self.runner.folds)
        given = given_members(candidates.wanted, first.settings, self.defaults.given, first.derived)
        if self.is_over:
            pass
        elif given:  # Their counts and weights are left to find.
            self._confirm([_like(first, each._replace(weight=1.0, target=None)) for each in given])
        elif (n_rows := self.budget.sample_rows) and plan.has_trees:
            members = self._search_a_sample(first, n_rows, most_members) or [first]
            share = len(self.holdouts[0].held) / self.problem.size.n_rows if self.holdouts else 1
            if share <= 2 * _NEGLIGIBLE_SHARE and not self.is_over and self._may_hurry():
                self._keep_trials(
                    QuickBudget.of(self.budget, share / 2, first.settings["learning_rate"])
                )
            self._confirm(members)
        else:
            self._search(first, candidates)
        return self._blend(
            max(most_members, _MEMBERS_TO_SCREEN) if self.budget.keeps_trials else most_members
        )

    def _search(self, first: Member, candidates: Candidates) -> None:
        self._try(first)
        plain = self.trials[0]
        candidates.is_weak = not self._chooser.is_useful(plain.record.best_scores, plain.cost)
        if self._may_try(2) and (member := candidates.with_all_columns(plain)):
            self._try(member)
            self.budget.free_rounds = self.trials[1].expense.n_run
            candidates.compare_shares(*self.trials)
        first = first.changed(max_features=1.0) if candidates.needs_all_columns else first
        self._try_each(candidates.in_time(first), _LEAST_MORE_TRIALS)
        self._doubt_trend()
        if self._may_try(len(self.budget.spent) + 1) and (
            member := candidates.timeless(self.trials[0])
        ):
            candidates.is_timeless = self._try_without_time(member)
        self._try_portfolio(candidates, first.settings.get("learning_rate", 0))
        self._try_each(candidates.tuned(), 0)
        if self.problem.effort > 1:
            self._try_each(candidates.explored(), 0)

    def _try_portfolio(self, candidates: Candidates, rate: float) -> None:
        folds, budget = self.runner.folds, self.budget
        least = min(int(self.problem.effort / _EFFORT_FOR_A_TRIAL), _LEAST_MORE_TRIALS)
        least = _LEAST_MORE_TRIALS if self.split.panel else least
        total = len(budget.spent) + least
        cheap = portfolio.QUICK_FIRST if budget.keeps_trials else portfolio.FIRST
        self._try_each(candidates.from_portfolio(folds, budget, cheap), max(least, 1))
        # A forest that needs many rounds is following something smooth, so a kernel comes early.
        is_early = self.trials[0].n_rounds * rate > _SMOOTH_PATH or budget.is_kernel_cheap
        for entries, follows_kernel in (
            (portfolio.PORTFOLIO, is_early),
            (portfolio.LATER, not is_early),
        ):
            if follows_kernel:
                self._try_kernel(candidates, is_early)
            if not self._has_clear_kernel():
                members = candidates.from_portfolio(folds, budget, entries)
                self._try_each(members, total - len(budget.spent))

    def run_beside(self, first: Choice, most_members: int) -> Choice:
        """For the other use of a dated table. It has no members if the first one's serve it too."""
        leader = first.members[0][0]
        tried, _ = self.runner.run(leader.member, Stopping(leader.n_rounds), self.budget, None)
        scores, cost = tried.record.best_scores, tried.cost
        same = Choice([], [], [], self.holdouts, scores, None, False, cost, self.defaults)
        margin, is_forward = _CLEAR_GAIN * scale_of(leader), self.split.is_forward
        # If it does as well on later rows as inside the period, time matters too little to search.
        if (
            not self.split.may_differ
            or tried.was_stopped
            or (is_forward and cost < leader.cost + margin)
        ):
            return same
        own = self.run(most_members)
        if own.cost < cost + (_DOUBT * margin if is_forward else -margin):
            return own
        return same._replace(trials=own.trials, on_a_sample=own.on_a_sample)

    def _first(self, candidates: Candidates) -> Member:
        """Under a time limit, a few timed rounds set the rate and the number of folds."""
        first = candidates.first(self.defaults.first_trial())
        timed, budget = None, self.budget
        if budget.deadline is not None:
            runner = Trials(self.runner.folds[:1])
            timed, model = runner.run(first, Stopping(TIMED_ROUNDS), budget, None)
            if (pace := budget.pace(timed.expense)) is None or timed.was_stopped:
                self.runner, self.best_model, self.is_over = runner, model, True
                self.trials.append(timed)
                return first
            del self.runner.folds[pace[0] :]
            first = candidates.first(self.defaults.first_trial(pace[1]))
        if self._may_hurry() and (quick := QuickBudget.instead_of(budget, timed and timed.expense)):
            self._keep_trials(quick)
            first = candidates.first(self.defaults.first_trial(quick.rate))
            return candidates.quick(first, self.runner.folds[0], quick)
        return first

    def _keep_trials(self, budget: QuickBudget) -> None:
        self.budget, fold = budget, self.whole.without(budget.held_share)
        self.runner, self.holdouts = Trials([fold]), [cast(Holdout, fold.holdout)]

    def _may_hurry(self) -> bool:
        """One small fold cannot judge a model of a rare event."""
        problem, plan, y = self.problem, self.problem.plan, self.problem.data.y[0]
        if not (self.split.is_plain and problem.target is None and plan.has_trees):
            return False
        n_rare = min(problem.host.peers.sum(int((y != usual).sum())) for usual in (0, 1))
        return is_auto(plan["blend"]) and n_rare >= _LEAST_EVENTS_TO_HURRY

    def _may_try(self, least_trials: int) -> bool:
        return not self.is_over and self.budget.allows_trial(least_trials)

    def _try_each(self, members: Iterator[Member], least: int) -> None:
        # The budget is checked first, since making a member may cost a screening fit.
        least += len(self.budget.spent)
        while self._may_try(least) and (member := next(members, None)):
            if all(member != trial.member for trial in self.trials):
                self._try(member)

    def _try(self, member: Member) -> None:
        budget, stopping = self.budget, self.defaults.stopping(member.settings)
        shape = member.settings.get("max_depth"), member.settings["learning_rate"]
        most = min(stopping.max_rounds, budget.most_rounds(*shape))
        stopping = stopping._replace(max_rounds=int(most))
        trial, model = self.runner.run(member, stopping, budget, budget.trial_heading())
        self.trials.append(trial)
        expenses = budget.spent if member.has_trees or not budget.spent else budget.lesser
        expenses.append(trial.expense)
        # A quick search's first trial may be stopped by the clock to leave time for others.
        self.is_over = trial.was_stopped and not (budget.keeps_trials and budget.has_rung)
        if trial is best_of(self.trials):
            self.best_model = self.problem.host.best_trial = model

    def _doubt_trend(self) -> None:
        """A change of level passes for a slight trend, which would then be followed for ever."""
        if len(self.trials) > 1 and (own := self.trials[-1]).member.trend is not None:
            level = best_of(self.trials[:-1])
            is_slight = own.cost > level.cost - _TREND_GAIN[self.runner.are_spells] * scale_of(
                level
            )
            self.trials[-1] = own._replace(is_ruled_out=is_slight)

    def _try_without_time(self, member: Member) -> bool:
        """A date that only adds noise does the most harm to later rows, which no fold can show."""
        best, before = best_of(self.trials), self.trials[:]
        self._try(member)
        own, evaluators = self.trials[-1], self.runner.evaluators
        scores = best.record.best_scores, own.record.best_scores
        if weighing.is_clear(own.cost - best.cost, *scores, evaluators, _ERRORS_FOR_TIME):
            return False
        self.trials[:-1] = [each._replace(is_ruled_out=True) for each in before]
        return True

    def _try_kernel(self, candidates: Candidates, is_promising: bool) -> None:
        folds, effort, budget = self.runner.folds, self.problem.effort, self.budget
        if self.is_over or (effort < _EFFORT_FOR_A_KERNEL and not budget.keeps_trials):
            return
        # Many classes need many centres, so a draft says little, and their trees cost more anyway.
        is_single, sizes = self.problem.size.n_outputs == 1, [DRAFT_SIZE]
        if is_whole := budget.is_kernel_cheap and not is_single:
            sizes = [round(it * math.sqrt(effort), 2) for it in portfolio.WHOLE_SIZES]
        size = next((it for it in sizes if budget.affords_kernel(it, is_promising)), None)
        if size is None or (member := candidates.kernel(folds, size)) is None:
            return
        if is_whole:
            self._try(member)
            budget.reserve(0.0 if budget.keeps_trials else self.trials[-1].expense.setup_seconds)
            return
        self.draft = self._screen(member)
        if self.draft and is_single and budget.affords(self.trials[0].expense.seconds / 4):
            self._try(cast(Member, candidates.kernel(folds, size, portfolio.UNDER_TREES)))

    def _screen(self, member: Member) -> Draft | None:
        """A draft's gain on a fold or two says whether to go on with it, and to what size."""
        folds, effort, budget = self.runner.folds, self.problem.effort, self.budget
        best = self._blend(_MEMBERS_TO_SCREEN).scores
        n_held = len(self.runner.evaluators[0].data.y[0])
        runner = Trials(folds[: 1 + (n_held < _ROWS_TO_SCREEN)], self.runner.are_spells)
        tried, _ = runner.run(member, Stopping(1), budget, None)
        gain = weighing.gain(best, tried.record.best_scores, runner.evaluators)
        gain *= max(effort, 1) / (scale_of(self.trials[0]) or math.inf)
        size = next((it for least, it in portfolio.KERNEL_SIZES.items() if gain > least), 0.0)
        seconds = tried.expense.setup_seconds
        if budget.keeps_trials:  # It has only one fold, so that was the trial.
            self.trials.append(tried)
            budget.lesser.append(tried.expense)
            if gain <= _QUICK_KERNEL_GAIN:
                return None
        elif size and budget.affords(seconds):
            self._try(member)
        else:
            return None
        size = max(size * math.sqrt(effort), DRAFT_SIZE)
        budget.reserve(seconds * size / DRAFT_SIZE)
        return Draft(cast(KernelSpec, member.line), size, seconds)

    def _has_clear_kernel(self) -> bool:
        """If so, other forests have little to add."""
        others = [it for it in self.trials if not it.uses("kernel")]
        best = best_of(others or self.trials)
        return (
            best.cost - best_of(self.trials).cost > (1 - _CLEAR_KERNEL) * scale_of(best)
            and self.problem.effort <= 1
        )

    def _confirm(self, members: list[Member]) -> None:
        if not self.is_over:
            self.budget.n_expected = len(members)
            self._try(members[0])
            self._try_each(iter(members[1:]), len(members) - 1)

    def _search_a_sample(self, first: Member, n_wanted: int, most_members: int) -> list[Member]:
        """The members of a sample's blend, with a depth and a rate that suit the whole table."""
        problem, n_rows, groups = self.problem, self.problem.size.n_rows, self.problem.data.groups
        units = (np.arange(n_rows) if groups is None else groups).astype(np.uint32)
        draws = words_at(derive_key(problem.key, Stream.SAMPLE), units) >> 32
        is_taken = draws % n_rows < n_wanted
        rows = np.flatnonzero(is_taken).astype(np.uint32)
        if not 0 < len(rows) <= 2 * n_wanted:
            return []
        sample, places = self.whole.of_rows(rows), (np.cumsum(is_taken) - 1).astype(np.uint32)
        holdouts = [
            replace(
                each,
                train=places[each.train[is_taken[each.train]]],
                held=places[each.held[is_taken[each.held]]],
            )
            for each in self.holdouts[: len(self.runner.folds)]
        ]
        holdouts = usable(holdouts, problem.model.task.strata(sample.problem.data.y))
        if self.holdouts and not holdouts:
            return []
        budget = self.budget.of_sample(sample.problem.size)
        search = Search(sample, self.split._replace(folds=holdouts), budget)
        choice = search.run(most_members)
        self.budget.n_before += len(choice.trials)
        self.on_a_sample, self.draft = choice.trials, choice.draft
        members = [_like(first, trial.member) for trial, _ in choice.members]
        if choice.was_stopped and budget.deadline is None:  # by a callback, so no trial may follow
            self.runner, self.is_over = search.runner, True
            self.trials, self.on_a_sample, self.best_model = choice.trials, [], choice.best_model
            self.holdouts = [Holdout(rows[each.train], rows[each.held]) for each in holdouts]
        if "max_depth" in self.defaults.given or first.settings["max_depth"] is None:
            return members
        depths = (min(each.settings["max_depth"] + _DEEPER, _DEEPEST) for each in members)
        return [each.changed(max_depth=depth) for each, depth in zip(members, depths, strict=True)]

    @property
    def _chooser(self) -> Chooser:
        evaluators, is_quick = self.runner.evaluators, self.budget.keeps_trials
        return Chooser(self.problem.plan, evaluators, self.split.is_forward, is_quick)

    def _blend(self, most_members: int) -> Choice:
        (members, scores, cost), is_by_chance = self._chooser.choose(self.trials, most_members)
        holdouts = self.holdouts[: len(self.runner.evaluators)]
        found = members, self.trials, self.on_a_sample, holdouts, scores, self.best_model
        quick = self.budget if isinstance(self.budget, QuickBudget) else None
        return Choice(*found, self.is_over, cost, self.defaults, is_by_chance, quick, self.draft)


def _like(first: Member, member: Member) -> Member:
    names = "learning_rate", "n_estimators"
    return member.changed(**{name: first.settings[name] for name in names})
