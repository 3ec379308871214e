"""Makes the boosters of a stage, and decides whether they take turns or run at the same time."""

from __future__ import annotations

from typing import Any, NamedTuple

from cgboost.boosting.ahead import Ahead, AnyBooster
from cgboost.boosting.booster import Booster
from cgboost.boosting.learner import Learner
from cgboost.boosting.recipe import Recipe
from cgboost.model.fitted import Model
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Rows
from cgboost.training.learners import LearnerKind
from cgboost.training.workspace import Candidate, Workspace

# Boosters that run at once each need their own working memory. Beyond these sizes, of one table
# and of all of them, they take turns, and the threads share each tree.
_MOST_CELLS, _MOST_CELLS_IN_ALL = 10_000_000, 100_000_000
_FOLD_LEAD, _MEMBER_LEAD = 3, 16  # rounds; a trial may stop at any time, but a blend rarely does


class Order(NamedTuple):
    work: Workspace
    candidate: Candidate
    rows: Rows | None = None  # to learn from, if not all


def make_boosters(orders: list[Order]) -> list[tuple[Model[Any], AnyBooster]]:
    """A booster for each order, with the model that it is making.

    Once the stage is over, the crew must be dismissed.
    """
    first = orders[0].work
    for work in dict.fromkeys(order.work for order in orders):
        work.keep_tables([order.candidate for order in orders if order.work is work])
    if len(orders) > 1 and may_run_at_once(first, len(orders)):
        return _at_once(orders)
    shared: dict[tuple[LearnerKind, int], Learner[Any]] = {}

    def learner_of(
        view: LearnerKind, candidate: Candidate, recipe: Recipe, pool: Pool
    ) -> Learner[Any]:
        # Folds on one table take turns with one learner, and with its memory.
        if (key := (view, id(candidate))) not in shared:
            shared[key] = view.learner(candidate.settings, recipe, pool)
        return shared[key]

    return [
        work.booster(candidate, rows, work.pool, learner_of) for work, candidate, rows in orders
    ]


def may_run_at_once(work: Workspace, n_boosters: int) -> bool:
    """A user's own loss is never called from other threads, and a time limit needs one pace."""
    n_cells = work.data.table.matrix.n_entries + 16 * work.data.table.n_rows
    return (
        work.crew.n_threads > 1
        and work.plan.has_trees
        and work.plan["time_limit"] is None
        and all(type(loss).__module__.startswith("cgboost.") for loss in work.losses)
        and n_cells <= min(_MOST_CELLS, _MOST_CELLS_IN_ALL // n_boosters)
    )


def _at_once(orders: list[Order]) -> list[tuple[Model[Any], AnyBooster]]:
    def learner_of(
        view: LearnerKind, candidate: Candidate, recipe: Recipe, pool: Pool
    ) -> Learner[Any]:
        return view.learner(candidate.settings, recipe, pool, independent=True)

    def make_one(order: Order, pool: Pool) -> tuple[Model[Any], Booster[Any]]:
        return order.work.booster(order.candidate, order.rows, pool, learner_of)

    crew, made = orders[0].work.crew, []
    for (model, booster), (_, candidate, rows) in zip(
        crew.map(make_one, orders, orders[0].work.pool), orders, strict=True
    ):
        is_fold, n_rounds = rows is not None, candidate.settings["n_estimators"]
        lead = _FOLD_LEAD if is_fold else _MEMBER_LEAD
        made.append((model, Ahead(booster, crew, n_rounds, lead, shows_scores=is_fold)))
    return list(made)
