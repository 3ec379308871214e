"""The figures of `validation_metrics_`, and their standard errors."""

from __future__ import annotations

import math
import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from cgboost.data.sources.source import rows_of
from cgboost.model import links
from cgboost.model.fitted import Model
from cgboost.runtime._random import derive_key, words_at
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.streams import Stream
from cgboost.training.budget import is_hurried
from cgboost.training.fitting.out_of_fold import Errors, OutOfFold, metrics
from cgboost.training.problem import Problem

_N_HALVES, _HURRIED_HALVES, _N_PERIODS, _FEW_GROUPS = 16, 4, 16, 30
_MOST_CELLS = 60_000  # rows times outputs, that the errors are found from
# The rows also chose the model, and each fold learned from the others'. That matters most where the
# model is near chance. The second factor was set on targets of pure noise.
_FOR_CHOOSING = 1.15, 1.9


def by_use(
    problem: Problem, model: Model[Any], uses: list[tuple[OutOfFold, Floats]]
) -> tuple[dict[str, Any], dict[str, float]]:
    """The first use's figures, then any other's under its name. Each use comes with its shift."""
    found: dict[str, Any] = {}
    spreads: dict[str, float] = {}
    for index, (held_out, shift) in enumerate(uses):
        (errors, rows), prefix = held_out.whole, f"{held_out.split.use}_" * bool(index)
        errors = errors.shifted(shift)
        own = _figures(held_out, model, errors, rows)
        spreads |= {
            prefix + name: it for name, it in _errors(held_out, model, errors, rows, own).items()
        }
        own |= {"rows": errors.raw.shape[1], "method": held_out.split.method}
        found |= {prefix + name: figure for name, figure in own.items()}
    split = uses[0][0].split
    return found | ({} if split.time is None else {"use": split.use}), spreads


def _figures(held_out: OutOfFold, model: Model[Any], errors: Errors, rows: Array) -> dict[str, Any]:
    problem, plan = held_out.problem, held_out.problem.plan
    found = metrics(problem, errors)
    name = plan["scoring"] if isinstance(plan["scoring"], str) else None
    # A function could ask the final model anything, and that has seen the folds' rows.
    if plan.scorer and (name or not held_out.split.folds) and not problem.host.is_cluster:
        # A scorer may refuse rows that lack a class.
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            X = rows_of(held_out.X, held_out.positions[rows])
            if math.isfinite(score := plan.scorer(model, X, *errors)):
                found[name or "score"] = score
    return found


def _errors(
    held_out: OutOfFold, model: Model[Any], errors: Errors, rows: Array, whole: dict[str, Any]
) -> dict[str, float]:
    """A random half of the rows differs from the whole as the whole does from the truth.

    Groups stay whole, and so do periods under forward validation.
    """
    problem, (held, raw), split = held_out.problem, errors, held_out.split
    units = np.arange(len(rows)) if held.groups is None else held.groups
    n_parts = math.ceil(raw.size / _MOST_CELLS)  # A large table uses smaller shares than halves.
    inputs = problem.model.features.plain.inputs.tolist()
    if split.is_forward and split.time in inputs and held.groups is None:
        times = held.table.finite(inputs.index(split.time or 0))
        units, n_parts = np.argsort(np.argsort(times, kind="stable")) * _N_PERIODS // len(rows), 1
    # A few groups show too little of their own spread, but vary at least as much as their rows.
    is_few = held.groups is not None and len(np.unique(units)) < _FEW_GROUPS
    spreads: dict[str, list[float]] = {name: [] for name in whole}
    for each in (units, np.arange(len(rows)))[: 1 + is_few]:
        found: dict[str, list[float]] = {name: [] for name in whole}
        for draw in range(_HURRIED_HALVES if is_hurried(problem.plan) else _N_HALVES):
            words = words_at(derive_key(problem.key, Stream.HALVES, draw), each.astype(np.uint32))
            if 0 < len(taken := np.flatnonzero((words >> 32) % (2 * n_parts) == 0)) < len(rows):
                part = Errors(held.take(taken), raw.take(taken, axis=1))
                for name, figure in _figures(held_out, model, part, rows[taken]).items():
                    if name in found and math.isfinite(figure):
                        found[name].append(figure - whole[name])
        for name, gaps in found.items():
            spreads[name] += [math.hypot(*gaps) / math.sqrt(len(gaps))] if gaps else []
    factor = _FOR_CHOOSING[held_out.is_by_chance] / math.sqrt(2 * n_parts - 1)
    return {name: factor * max(it, default=math.nan) for name, it in spreads.items()}


def by_tenths(errors: Errors, link: str) -> Floats:
    """The mean prediction and the mean target in each tenth of the rows, by their predictions."""
    held, predicted = (
        errors.held,
        links.response(errors.raw[0] * (1 + (link == "half_logit")), link.removeprefix("half_")),
    )
    weights = np.ones(len(predicted)) if held.weights.values is None else held.weights.values
    parts = np.array_split(np.argsort(predicted, kind="stable"), min(10, len(predicted)))
    return np.array(
        [
            [np.average(it[part], weights=weights[part]) for it in (predicted, held.y[0])]
            for part in parts
        ]
    )
