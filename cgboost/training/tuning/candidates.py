"""The forests that an automatic fit tries, from the most promising down.

Each family of derived features helps some tables much and harms the others a little. So each gets
a forest of its own, of a shape unlike the others', and the blend weighs them on held-out rows.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cgboost.model.fitted import Settings
from cgboost.model.tasks import LabelTask
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Floats, Rows
from cgboost.runtime.crew import Crew
from cgboost.training import blending, staircase
from cgboost.training.boosters import may_run_at_once
from cgboost.training.derivation.auditions import Auditions
from cgboost.training.derivation.material import LEAST_ROWS
from cgboost.training.derivation.proposals import MANY_LEVELS, Proposals
from cgboost.training.derivation.specs import Spec
from cgboost.training.derivation.statistics import MOST_CLASSES
from cgboost.training.tuning.defaults import Defaults
from cgboost.training.tuning.trials import Trial, best_of
from cgboost.training.validation.folds import Fold
from cgboost.training.validation.splitting import Split
from cgboost.training.workspace import Candidate, Workspace

_LEAST_ROWS_TO_DERIVE = 100
_LEAST_ROWS_FOR = {"linear": 20, "kernel": 500}  # A kernel's axes would overfit fewer.
_ROWS_TO_CHOOSE = 2_500
_CELLS_FOR_OWN_FEATURES = 100_000_000  # over all labels, since each one's features need a table
_MAX_REPEATS = 2
_WIDE_SHARE = 0.25  # a node draws less than this of a wide table's columns
_FEW_ROWS = 300  # They bear too few trees to make up for poor draws.
_CLEAR_GAIN = 0.05  # of the cost
_SOLVED = 0.01  # of the starting loss
# For each setting that trials vary: a change, and its opposite, tried if the first does not help.
_MOVES: dict[str, list[Callable[[Any], float]]] = {
    "max_features": [lambda share: min(share * 2.5, 1.0), lambda share: share / 2.5],
    "max_depth": [lambda depth: depth + 3, lambda depth: max(depth - 2, 2)],
    "l2_regularization": [lambda l2: l2 * 6, lambda l2: l2 / 6],
    "min_samples_leaf": [lambda rows: max(rows // 5, LEAST_ROWS), lambda rows: rows * 3],
}


class Candidates:
    """`trials` is the search's own list, and has each result before the next candidate is asked."""

    def __init__(
        self, work: Workspace, split: Split, defaults: Defaults, trials: list[Trial]
    ) -> None:
        self.work, self.split, self.defaults, self.trials = work, split, defaults, trials
        host = work.host
        self.proposals = Proposals(
            work.plan, work.model, work.columns, host.peers, host.is_cluster, split.order
        )
        # A staircase is a deep tree, which a user's limit on the trees rules out.
        is_limited = "max_depth" in defaults.given or work.plan.parameters.get("max_leaf_nodes")
        self.may_rise = work.model.task.may_follow_a_line and not is_limited
        # A score is in the target's units, and so in a raw score's only under the identity link.
        self.may_open = (
            self.may_rise
            and work.model.link == "identity"
            and "min_samples_leaf" not in defaults.given
            and staircase.allows_opening(work.plan.parameters)
        )
        self.needs_all_columns = False
        self.always = tuple(self.proposals.always())

    def first(self, settings: Settings) -> Candidate:
        return self._with(Candidate(settings), self.always)

    def given(self, first: Candidate) -> list[Candidate]:
        """The members of a blend that the user gave, whose counts and weights are left to find."""
        if (
            not isinstance(members := self.work.plan.parameters.get("blend"), list | tuple)
            or not members
        ):
            return []
        schema, rates = self.work.model.schema, ("learning_rate", "n_estimators")
        teams = blending.read(
            list(members), first.settings, self.defaults.given, list(self.always), schema
        )
        found = [candidate for team in teams for candidate, _ in team]
        for candidate in found:
            blending.check(candidate, self.work, self.proposals)
        return [each.changed(**{name: first.settings[name] for name in rates}) for each in found]

    def with_all_columns(self, first: Trial) -> Candidate | None:
        """If one column does much of the work, a node that draws only a few will mostly miss it."""
        share = first.candidate.settings.get("max_features", 1.0)
        if "max_features" in self.defaults.given or first.gains.max() <= share:
            return None
        # Otherwise the draws steady a forest more than they harm it.
        is_exact_rule = (
            0 <= min(first.record.history["validation_loss"]) < _SOLVED * first.start_loss
        )
        return (
            first.candidate.changed(max_features=1.0)
            if share < _WIDE_SHARE or is_exact_rule or self.defaults.n_rows < _FEW_ROWS
            else None
        )

    def compare_shares(self, drawn: Trial, whole: Trial) -> None:
        """Later forests give up the draws only for a clear gain."""
        self.needs_all_columns = whole.cost < drawn.cost - _CLEAR_GAIN * abs(drawn.cost)

    def in_time(self, first: Candidate) -> Iterator[Candidate]:
        """The time itself must earn its place, as must a trend.

        A forest that splits on it carries the last days' accidents into all the future.
        """
        time, features = self.split.time, self.work.model.features
        if time is None or not self.split.is_forward or not self.work.plan.has_trees:
            return
        if self.proposals.is_free[time] and features.count + len(first.derived) > 1:
            yield first._replace(dropped=(time,))
        if self.may_rise and "trend" in self.proposals.families and self.proposals.is_free[time]:
            yield first._replace(trend=time)

    def derived(self, folds: list[Fold]) -> Iterator[Candidate]:
        if not self.work.plan.has_trees:
            return
        base, gains = best_of(self.trials).candidate, best_of(self.trials).gains
        plain, first_rows = list(self.trials), folds[0].train if folds else None
        auditions = functools.cache(
            lambda: Auditions(self.work, first_rows, self.defaults.row_hessian)
        )

        @functools.cache
        def family(name: str) -> tuple[Spec, ...]:
            if not self._allows(name):
                return ()
            if name == "arithmetic":
                return self._formulas(folds, gains)
            return tuple(auditions().propose(name, self.proposals, gains))

        if shared := self._shared(first_rows):
            yield self._with(base, shared)
        if self._n_labels * self.defaults.n_cells > _CELLS_FOR_OWN_FEATURES:
            return
        n_levels, depth = self.work.model.schema.n_levels, base.settings["max_depth"] or 6
        deep = {
            "max_depth": depth + 3,
            "min_samples_leaf": max(base.settings["min_samples_leaf"] // 2, LEAST_ROWS),
        }
        singles = tuple(spec for spec in family("statistics") if len(spec.columns) == 1)
        of_many = tuple(spec for spec in singles if n_levels[spec.columns[0]] > MANY_LEVELS)
        words, scores = family("words"), family("linear") + family("kernel")
        every = family("arithmetic") + scores + words + of_many
        yield self._with(base, every, **deep)
        if base.trend is not None:  # it may only have stood in for features that there are now
            level = best_of([trial for trial in plain if trial.candidate.trend is None]).candidate
            yield self._with(level, every, **deep)
            base = level if best_of(self.trials).candidate.trend is None else base
        if any(n_levels[spec.columns[0]] for spec in family("statistics")):
            yield self._with(base, family("statistics") + words)
        yield self._with(base, family("linear") + words, max_depth=depth - 2)
        yield self._with(base, family("arithmetic"))
        yield self._with(base, family("kernel") + singles)
        yield self._with(base, (), **deep)

    def _allows(self, family: str) -> bool:
        least_rows = _LEAST_ROWS_FOR.get(family, _LEAST_ROWS_TO_DERIVE)
        return family in self.proposals.families and self.defaults.n_rows >= least_rows

    @property
    def _n_labels(self) -> int:
        """If this search is for one of many labels, their number, and otherwise 0."""
        task = self.work.whole and self.work.whole.model.task
        return task.n_outputs if isinstance(task, LabelTask) else 0

    def _shared(self, rows: Rows | None) -> tuple[Spec, ...]:
        """Scores for all the labels, through which each label learns from the others."""
        if (whole := self.work.whole) is None or not self._n_labels:
            return ()
        if whole.shared_specs is None:
            auditions = Auditions(whole, rows, self.defaults.row_hessian)
            gains = auditions.column_gains()
            whole.shared_specs = tuple(
                spec._replace(is_shared=True)
                for family in filter(self._allows, ("linear", "kernel", "words"))
                for spec in auditions.propose(family, self.proposals, gains)
            )
        return whole.shared_specs

    def _formulas(self, folds: list[Fold], gains: Floats) -> tuple[Spec, ...]:
        """The best of many formulas would flatter itself on any rows that helped to choose it.

        So they are chosen on rows that no fold holds out or, if those are few, by each fold apart.
        """
        work = self.work

        def chosen_on(rows: Rows | None, pool: Pool) -> list[Spec]:
            auditions = Auditions(replace(work, pool=pool), rows, self.defaults.row_hessian)
            return auditions.propose("arithmetic", self.proposals, gains)

        never_held = functools.reduce(np.intersect1d, [f.train for f in folds]) if folds else None
        if (
            never_held is None
            or len(folds) == 1
            or work.host.peers.sum(len(never_held)) >= _ROWS_TO_CHOOSE
        ):
            return tuple(chosen_on(never_held, work.pool))
        crew = work.crew if may_run_at_once(work, len(folds)) else Crew(1)
        first, *others = crew.map(chosen_on, [fold.train for fold in folds], work.pool)
        n_shared = min(map(len, [first, *others]))
        for fold, own in zip(folds[1:], others, strict=True):
            work.own_formulas[id(fold.train)] = dict(zip(first[:n_shared], own, strict=False))
        return tuple(first[:n_shared])

    def _with(self, base: Candidate, specs: tuple[Spec, ...], **changes: Any) -> Candidate:
        """A categorical column gives way to its statistics, which need far fewer splits."""
        derived, plain = tuple(dict.fromkeys(base.derived + specs)), self.work.model.features
        singles = [s.columns[0] for s in specs if s.kind == "statistics" and len(s.columns) == 1]
        dropped = (*base.dropped, *(i for i in dict.fromkeys(singles) if plain.schema.n_levels[i]))
        n_outputs = self.defaults.n_outputs
        widths = (
            min(self._n_labels if spec.is_shared else n_outputs, MOST_CLASSES)
            if spec.uses_target
            else 1
            for spec in derived
        )
        share = self.defaults.share_of_features(plain.count - len({*dropped}) + sum(widths))
        changes["max_features"] = 1.0 if self.needs_all_columns else share
        settings = self.defaults.complete(base.settings | changes)
        scores = [spec for spec in specs if spec.is_score]
        opening = scores[-1] if scores and self.may_open and base.trend is None else None
        return Candidate(settings, derived, tuple(dict.fromkeys(dropped)), base.trend, opening)

    def tuned(self) -> Iterator[Candidate]:
        """Change one setting of the best trial at a time, and repeat a change that helps."""
        for name, moves in _MOVES.items():
            start = best_of(self.trials)
            if name in self.defaults.given or not start.candidate.settings.get(name):
                continue
            for move in moves:
                best = start
                for _ in range(_MAX_REPEATS):
                    if best is not best_of(self.trials):
                        break
                    moved = best.candidate.changed(**{name: move(best.candidate.settings[name])})
                    if any(moved == trial.candidate for trial in self.trials):
                        break
                    yield moved
                    best = self.trials[-1]
