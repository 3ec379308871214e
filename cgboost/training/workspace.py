"""The rows of a fit, and the tables and boosters that are made from them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cgboost.boosting.booster import Booster
from cgboost.boosting.learner import Learner
from cgboost.boosting.recipe import BoundHead, Recipe, bind
from cgboost.boosting.validation import Judge
from cgboost.data.dataset import Dataset
from cgboost.data.features import Features
from cgboost.data.table import Table
from cgboost.losses.base import Loss
from cgboost.model.fitted import Model, Settings
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Rows
from cgboost.runtime.crew import Crew, Memo
from cgboost.training import clock, staircase
from cgboost.training.derivation import learning
from cgboost.training.derivation.material import Learned, Material
from cgboost.training.derivation.specs import Spec
from cgboost.training.host import Host
from cgboost.training.learners import LearnerKind, learner_kind
from cgboost.training.plan import Plan


class Candidate(NamedTuple):
    """A forest to fit: its settings, and the features that it sees."""

    settings: Settings
    derived: tuple[Spec, ...] = ()
    dropped: tuple[int, ...] = ()  # columns that the trees do not split on themselves
    trend: int | None = None  # the time column, if the first round is a trend along it
    opening: Spec | None = None  # or else one of `derived`, if the first round follows that score

    @property
    def design(self) -> tuple[tuple[Spec, ...], tuple[int, ...]]:
        """What decides its table."""
        return self.derived, self.dropped

    def changed(self, **settings: Any) -> Candidate:
        return self._replace(settings=self.settings | settings)


LearnerOf: TypeAlias = Callable[[LearnerKind, Candidate, Recipe, Pool], Learner[Any]]


class Held(NamedTuple):
    """Rows to validate on."""

    data: Dataset
    X: Any  # as the user gave them, for a scorer
    columns: Table | None = None  # if they are not among the training rows


@dataclass(eq=False)
class Workspace:
    plan: Plan
    host: Host
    model: Model[Any]  # with no rounds, unless it is a warm start's
    data: Dataset  # whose table has that model's features
    columns: Table
    losses: list[Loss]  # one for each head
    key: int
    pool: Pool
    crew: Crew
    whole: Workspace | None = None  # if this has only one of the targets: the one that has them all
    target: int = 0
    shared_specs: tuple[Spec, ...] | None = field(init=False, default=None)  # once they are chosen
    # A fold that must not use the formulas that another chose has its own, under `id(rows)`.
    own_formulas: dict[int, dict[Spec, Spec]] = field(init=False, default_factory=dict)
    # Features are kept under `id(rows)` too. The entry holds the rows, so that no id is reused.
    _learned: Memo[tuple[int, Spec], tuple[Rows | None, Learned]] = field(
        init=False, default_factory=Memo
    )
    _views: Memo[tuple[Any, ...], LearnerKind] = field(init=False, default_factory=Memo)

    def of_target(self, target: int) -> Workspace:
        nothing = self.model.ensemble.first(0)
        nothing.start = np.zeros(1)
        model = replace(self.model, task=self.model.task.of_target(), ensemble=nothing)
        data, losses = self.data.of_target(target), [self.losses[target]]
        return replace(self, model=model, data=data, losses=losses, whole=self, target=target)

    def of_rows(self, rows: Array) -> Workspace:
        if self.whole is not None:
            return self.whole.of_rows(rows).of_target(self.target)
        return replace(self, data=self.data.take(rows), columns=self.columns.take(rows))

    def recipe(self, settings: Settings) -> Recipe:
        init = self.plan["init"]
        return Recipe(
            self.model.task.heads,
            self.losses,
            self.plan.parameters.get("method", "line_search"),
            settings["learning_rate"],
            settings["subsample"],
            self.key,
            fits_start=isinstance(init, str) and init == "constant",
        )

    def learned(self, specs: tuple[Spec, ...], rows: Rows | None, pool: Pool) -> list[Learned]:
        """Each spec's feature, as learned from these rows (or all)."""
        timer = functools.partial(clock.timer, self.host)
        arguments = self.model, self.data, self.columns, rows, self.key, pool, timer
        material = functools.cache(lambda: Material(*arguments))

        def learn(spec: Spec) -> Learned:
            if not spec.uses_target and rows is not None:  # Folds share such a feature's table.
                return self.learned((spec,), None, pool)[0]
            if spec.is_shared and self.whole is not None:
                return self.whole.learned((spec,), rows, pool)[0]
            key = id(rows), spec
            return self._learned.get(key, lambda: (rows, learning.learn(spec, material)))[1]

        return list(map(learn, specs))

    def view(self, candidate: Candidate, rows: Rows | None, pool: Pool) -> LearnerKind:
        """The candidate's table, ready to learn from these rows.

        Folds and targets share it where they can.
        """
        swaps = self.own_formulas.get(id(rows), {})
        specs = tuple(swaps.get(spec, spec) for spec in candidate.derived)
        key = candidate.design, specs, id(rows) if any(spec.uses_target for spec in specs) else 0

        def make() -> LearnerKind:
            if self.whole and all(spec.is_shared or spec.family == "calendar" for spec in specs):
                return self.whole.view(candidate, rows, pool).for_target(self.model, self.data)
            model, data = self.model, self.data
            if any(candidate.design):
                learned = self.learned(specs, rows, pool)
                derived = [each.derived for each in learned]
                features = Features(model.schema, model.features.roles, candidate.dropped, derived)
                model, table = replace(model, features=features), features.table(self.columns, pool)
                for each, (_, span) in zip(learned, features.spans, strict=True):
                    if each.values is not None:
                        table.values.T[span, each.rows] = each.values
                data = data._replace(table=table)
            return learner_kind(self.plan, model, data, pool)

        return self._views.get(key, make)

    def keep_tables(self, candidates: list[Candidate]) -> None:
        """Frees the tables of any other candidates."""
        designs = {candidate.design for candidate in candidates}
        self._views.keep(lambda key: key[0] in designs)

    def forget(self) -> None:
        """Frees what was learned on the folds, and every table but that of the plain columns."""
        self.keep_tables([Candidate({})])
        self._learned, self.own_formulas = Memo(), {}

    def booster(
        self, candidate: Candidate, rows: Rows | None, pool: Pool, learner_of: LearnerOf
    ) -> tuple[Model[Any], Booster[Any]]:
        """One that learns from these rows (or all), with the model that it is making."""
        view, recipe = self.view(candidate, rows, pool), self.recipe(candidate.settings)
        ensemble, learner = view.empty_ensemble(rows), learner_of(view, candidate, recipe, pool)
        booster = self.host.booster(ensemble, learner, recipe, view.data, pool, rows)
        booster.opening = self._opening(candidate, booster, view.model.features)
        return replace(view.model, ensemble=ensemble), booster

    def _opening(
        self, candidate: Candidate, booster: Booster[Any], features: Features
    ) -> list[Any] | None:
        if (time := candidate.trend) is not None:
            feature, times = features.inputs.tolist().index(time), self.columns.finite(time)
            return staircase.trees(booster, feature, times, staircase.TREND)
        if candidate.opening is None or not staircase.allows_opening(self.plan.parameters):
            return None
        feature = features.spans[candidate.derived.index(candidate.opening)][1].start
        return staircase.trees(booster, feature, booster.table.finite(feature), staircase.SCORE)

    def bind(self, data: Dataset) -> list[BoundHead]:
        """The losses on other rows."""
        return bind(self.model.task.heads, self.losses, data, self.pool)

    def judge(self, held: Held, so_far: Model[Any]) -> Judge:
        """A scorer gets `so_far` as its model."""
        scorer = self.plan.scorer
        return Judge(
            held.data, self.bind(held.data), scorer and functools.partial(scorer, so_far, held.X)
        )
