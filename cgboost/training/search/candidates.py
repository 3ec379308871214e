"""Makes the portfolio's members for one table, each from the results of the trials so far."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cgboost.model.fitted import Settings
from cgboost.runtime._pool import Pool
from cgboost.runtime._random import derive_key, random_words
from cgboost.runtime.arrays import Floats, Rows
from cgboost.runtime.scheduler import Memo, Scheduler
from cgboost.runtime.streams import Stream
from cgboost.training.budget import Budget
from cgboost.training.families.base import MOST_CLASSES, Spec, families
from cgboost.training.families.rows import LEAST_ROWS
from cgboost.training.families.survey import Survey
from cgboost.training.families.wanted import Wanted
from cgboost.training.fitting.fold import Fold
from cgboost.training.fitting.member import Member
from cgboost.training.fitting.stage import may_run_at_once
from cgboost.training.haste import QuickBudget
from cgboost.training.search import portfolio
from cgboost.training.search.defaults import Defaults
from cgboost.training.search.portfolio import Entry
from cgboost.training.search.trials import Trial, best_of
from cgboost.training.validation.splitting import Split

_ROWS_TO_CHOOSE = 2_500  # that no fold holds out, for one screening fit to serve them all
_MOST_REPEATS = 2  # of a move that helps
_WIDE_SHARE = 0.25  # A node draws less than this of a wide table's columns.
_FEW_ROWS = 300  # They bear too few trees to make up for poor draws.
_CLEAR_GAIN = 0.05  # of the cost
_AS_IT_IS = Entry()
_MOST_IDLE_GAIN = 0.5
_MOST_DRAWS, _BEST_DESIGNS = 1_000, 4
_MANY_LEVELS, _FEW_COLUMNS = 100, 40
_ROWS_FOR_A_COLUMN = 50  # With more, choosing among the columns flatters a model little.
_FEW_CATEGORIES = 0.25  # as a share of the columns
_SOLVED = 0.01  # of the starting loss


class Candidates:
    """`trials` is the search's own list, and has each result before the next member is asked."""

    def __init__(self, whole: Fold, split: Split, defaults: Defaults, trials: list[Trial]) -> None:
        self.problem, self.shared, self.split = whole.problem, whole.shared, split
        self.defaults, self.trials = defaults, trials
        self.wanted = Wanted(Survey(self.problem, split.order))
        self.needs_all_columns, self.is_timeless, self.n_labels = False, False, 0
        self.is_quick = self.is_weak = False  # The second is if trees hardly beat a constant.
        if self.shared and self.shared.whole.problem.rules.shares_features:
            self.n_labels = self.shared.whole.problem.size.n_outputs
        self._surveyed: Survey | None = None
        self._surveys: Memo[int, Survey] = Memo()  # each fold's own
        self._specs: Memo[str, list[Spec]] = Memo()
        self._plain: list[Trial] = []  # those before the portfolio's
        self.always = self.wanted.always()

    def first(self, settings: Settings) -> Member:
        return self._with(Member(settings), self.always)

    def quick(self, first: Member, fold: Fold, budget: QuickBudget) -> Member:
        """There may be only one trial, so it gets the features that cost least and gain most."""
        problem, self.is_quick = self.problem, True
        n_levels, specs = problem.model.schema.n_levels, list[Spec]()
        survey = Survey(
            problem, self.split.order, fold.train, (n_levels + 1) / (n_levels + 1).sum()
        )
        if problem.has_link:  # A linear score would then take as long as a forest.
            self.wanted.names.discard("linear")
        if n_levels.max(initial=0) > _MANY_LEVELS:
            found = self._proposed("statistics", survey, [fold])
            specs = [it for it in found if n_levels[list(it.columns)].all()]
        elif problem.model.link == "identity" and len(n_levels) <= _FEW_COLUMNS:
            if np.mean(n_levels > 0) < _FEW_CATEGORIES and (size := budget.opening_size):
                specs = self._proposed("kernel", survey, [fold], size=size)
            if not specs and budget.affords_linear:
                specs = self._proposed("linear", survey, [fold])
        return self._with(first, tuple(specs))

    def with_all_columns(self, first: Trial) -> Member | None:
        """If one column does much of the work, a node that draws only a few will mostly miss it."""
        share = first.member.settings.get("max_features", 1.0)
        if "max_features" in self.defaults.given or first.gains.max() <= share:
            return None
        # Otherwise the draws steady a forest more than they harm it.
        is_solved = 0 <= min(first.record.history["validation_loss"]) < _SOLVED * first.start_loss
        is_worth_it = share < _WIDE_SHARE or is_solved or self.problem.size.n_rows < _FEW_ROWS
        # Calendar parts would stand in for the time, and bring a change of level back each year.
        is_worth_it |= self.split.is_forward and first.gains.argmax() == self.split.time
        return first.member.changed(max_features=1.0) if is_worth_it else None

    def compare_shares(self, drawn: Trial, whole: Trial) -> None:
        """Later forests give up the draws only for a clear gain."""
        self.needs_all_columns = whole.cost < drawn.cost - _CLEAR_GAIN * abs(drawn.cost)

    def in_time(self, first: Member) -> Iterator[Member]:
        """The time itself must earn its place, as must a trend.

        A forest that splits on it carries the last days' accidents into all the future.
        """
        time, survey = self.split.time, self.wanted.survey
        if time is None or not self.split.is_forward or not self.problem.plan.has_trees:
            return
        inputs = self.problem.model.features.inputs
        if survey.is_free[time] and len(inputs) + len(first.derived) > 1:
            yield first._replace(dropped=(time,))
        if self.problem.rules.tries_lines and "trend" in self.wanted.names and time in inputs:
            yield first._replace(line=time)

    def timeless(self, first: Trial) -> Member | None:
        """The first member without the time or its calendar, unless those do much of its work."""
        time, member = self.split.time, first.member
        if time is None or self.split.panel or first.gains[time] > _MOST_IDLE_GAIN:
            return None
        derived = tuple(spec for spec in member.derived if time not in spec.columns)
        inputs = {*self.problem.model.features.inputs.tolist()}
        is_given = any(time in spec.columns for spec in self.wanted.given)
        if is_given or not self.problem.plan.has_trees or time not in inputs or len(inputs) < 2:
            return None
        return member._replace(derived=derived, dropped=(*member.dropped, time))

    def from_portfolio(
        self, folds: list[Fold], budget: Budget, entries: list[Entry]
    ) -> Iterator[Member]:
        if not self.problem.plan.has_trees:
            return
        first, *later = self.trials
        plain = self._plain = self._plain or [first, *(it for it in later if not it.uses("kernel"))]
        base, survey = best_of(plain).member, self._survey(folds)

        def proposed(name: str) -> list[Spec]:
            return self._specs.get(name, lambda: self._proposed(name, survey, folds))

        if entries is portfolio.FIRST and (shared := self._shared(folds[0].train)):
            yield self._with(base, shared)
        if not budget.allows_own_features(self.n_labels):
            return
        n_levels = self.problem.model.schema.n_levels
        for entry in entries:
            levels = {
                it: n_levels[list(it.columns)] for name in entry.families for it in proposed(name)
            }
            if entry.needs and not any(
                entry.needs(levels[it]) for it in proposed(entry.families[0])
            ):
                continue
            specs = tuple(it for it in levels if entry.only.get(it.name, len)(levels[it]))
            if entry.has_trees or any(it.is_score for it in specs):
                yield self._with(base, specs, entry)
            if entry.retries_trend and base.trend is not None:
                level = best_of([trial for trial in plain if trial.member.trend is None]).member
                yield self._with(level, specs, entry)
                base = level if best_of(self.trials).member.trend is None else base

    def _survey(self, folds: list[Fold]) -> Survey:
        if self._surveyed is None:
            self._surveyed = self._of_rows(folds[0].train, best_of(self.trials).gains)
        return self._surveyed

    def _of_rows(self, rows: Rows | None, gains: Floats | None, pool: Pool | None = None) -> Survey:
        survey = Survey(self.problem, self.split.order, rows, gains, pool)
        if self.wanted.names and not self.is_quick:
            survey.without_noise()
        # With no forward folds, nothing has checked what a score of the time does later on.
        if self.is_timeless or (self.split.time is not None and self.split.other is None):
            survey.is_free[self.split.time] = False
        return survey

    def kernel(
        self, folds: list[Fold], size: float, entry: Entry = portfolio.ALONE
    ) -> Member | None:
        if not self.problem.plan.has_trees or self.n_labels or self.split.panel:
            return None
        if self.is_quick and self.trials[0].uses("kernel"):
            return None
        specs = self._proposed("kernel", self._survey(folds), folds, size=size)
        base = next(trial.member for trial in self.trials if not trial.is_ruled_out)
        return self._with(base, tuple(specs), entry) if specs else None

    def _proposed(self, name: str, survey: Survey, folds: list[Fold], **changes: Any) -> list[Spec]:
        """The best of many would flatter itself on any rows that helped to choose it.

        So a screened family chooses on rows that no fold holds out, or else in each fold apart. In
        a wide or weak table, so does any family that picks columns by their importance.
        """
        problem, family = self.problem, families()[name]
        if name not in self.wanted.names or problem.size.n_rows < family.least_rows:
            return []
        n_rows, n_columns = problem.size[:2]
        is_wide = self.is_weak or (
            n_columns > _FEW_COLUMNS and n_rows < _ROWS_FOR_A_COLUMN * n_columns
        )
        is_wide &= family.n_columns.stop > 2 and name != "series"

        def chosen_by(own: Survey) -> list[Spec]:
            return [replace(spec, **changes) for spec in self.wanted.specs(name, own)]

        def chosen_on(job: tuple[int, Rows], pool: Pool) -> list[Spec]:
            if is_wide:
                own = copy.copy(
                    self._surveys.get(job[0], lambda: self._of_rows(job[1], None, pool))
                )
                own.pool = pool
            else:
                own = Survey(problem, survey.order, job[1], survey.gains, pool)
                own.is_free = survey.is_free
            return chosen_by(own)

        if not (family.is_screened or is_wide) or len(folds) < 2:
            return chosen_by(survey)
        trains: list[Any] = [fold.train for fold in folds]
        never_held = functools.reduce(np.intersect1d, trains)
        if problem.host.peers.sum(len(never_held)) >= _ROWS_TO_CHOOSE:
            return chosen_on((-1, never_held), problem.pool)
        scheduler = problem.scheduler if may_run_at_once(problem, len(folds)) else Scheduler(1)
        first, *others = scheduler.map(chosen_on, list(enumerate(trains)), problem.pool)
        first = first[: min(map(len, others))]
        for fold, own in zip(folds[1:], others, strict=True):
            fold.formulas |= zip(first, own, strict=False)
        return first

    def _shared(self, rows: Rows | None) -> tuple[Spec, ...]:
        if self.shared is None or not self.n_labels:
            return ()
        if self.shared.specs is None:
            survey = Survey(self.shared.whole.problem, self.split.order, rows)
            found = [spec for name in portfolio.SHARED for spec in self._proposed(name, survey, [])]
            self.shared.specs = tuple(replace(spec, is_shared=True) for spec in found)
        return self.shared.specs

    def _with(self, base: Member, specs: tuple[Spec, ...], entry: Entry = _AS_IT_IS) -> Member:
        if not entry.has_trees:
            return Member(base.settings, specs[-1:], (), specs[-1], has_trees=False).changed()
        derived, plain = tuple(dict.fromkeys(base.derived + specs)), self.problem.model.features
        dropped = dict.fromkeys(
            [*base.dropped, *(i for it in specs for i in it.replaced(plain.schema))]
        )
        n_outputs, settings = self.problem.size.n_outputs, dict(base.settings)
        widths = [
            self.n_labels if it.is_shared else n_outputs if it.uses_target else 1 for it in derived
        ]
        n_features = plain.count - len(dropped) + sum(min(each, MOST_CLASSES) for each in widths)
        share = self.defaults.share_of_features(n_features)
        settings["max_features"] = 1.0 if self.needs_all_columns else share
        if entry.depth:
            depth = settings["max_depth"] or self.problem.rules.first_depth
            settings["max_depth"] = depth + entry.depth
        if entry.leaf != 1:
            leaf = int(settings["min_samples_leaf"] * entry.leaf)
            settings["min_samples_leaf"] = max(leaf, LEAST_ROWS)
        may_open = self.problem.rules.tries_lines and self.problem.model.link == "identity"
        may_open |= self.problem.has_link and (n_outputs == 1 or entry.depth < 0)
        scores = [spec for spec in specs if spec.is_score]
        opens = scores and (scores[-1].is_prediction or (may_open and base.trend is None))
        line, settings = scores[-1] if opens else base.trend, self.defaults.complete(settings)
        return Member(settings, derived, tuple(dropped), line)

    def tuned(self) -> Iterator[Member]:
        """Change one setting of the best trial at a time, and repeat a change that helps."""

        def forests() -> list[Trial]:
            return [trial for trial in self.trials if trial.member.has_trees]

        for name, moves in portfolio.MOVES.items():
            start = best_of(forests())
            if name in self.defaults.given or not start.member.settings.get(name):
                continue
            for move in moves:
                best = start
                for _ in range(_MOST_REPEATS):
                    if best is not best_of(forests()):
                        break
                    moved = best.member.changed(**{name: move(best.member.settings[name])})
                    if any(moved == trial.member for trial in self.trials):
                        break
                    yield moved
                    best = self.trials[-1]

    def explored(self) -> Iterator[Member]:
        """Without end: one of the best forests, with each setting drawn anew."""
        for step in range(_MOST_DRAWS if self.problem.plan.has_trees else 0):
            forests = sorted(
                (it for it in self.trials if it.member.has_trees), key=lambda it: it.cost
            )
            key = derive_key(self.problem.key, Stream.TRIALS, step)
            which, *draws = (random_words(key, 1 + len(portfolio.CHOICES)) >> 32).tolist()
            # Each design takes its turn, since a blend gains most from unlike members.
            designs = {it.member.design: it for it in reversed(forests) if not it.is_ruled_out}
            best = sorted(designs.values(), key=lambda it: it.cost)[:_BEST_DESIGNS]
            member = best[which % len(best)].member if best else forests[0].member
            pairs = zip(portfolio.CHOICES.items(), draws, strict=True)
            drawn = {
                name: own[draw % len(own)](member.settings[name])
                for (name, own), draw in pairs
                if member.settings[name]
            }
            yield member._replace(settings=self.defaults.complete(member.settings | drawn))
