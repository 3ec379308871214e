"""What a model keeps of its training rows: a background to explain by, and their profile."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from cgboost.data.table import Table
from cgboost.model import profile, reference
from cgboost.model.fitted import Model
from cgboost.runtime._random import derive_key, random_words
from cgboost.runtime.streams import Stream
from cgboost.training.budget import is_hurried
from cgboost.training.problem import Problem

_LEAST_ROWS = 10  # Fewer could not be mixed into rows that are nobody's.


def with_reference(problem: Problem, model: Model[Any]) -> Model[Any]:
    if not (model.features.derived or model.ensemble.later) or problem.size.n_rows < _LEAST_ROWS:
        return model
    scorer = reference.Scorer(model.features, model.forest)
    key = derive_key(problem.key, Stream.REFERENCE)
    data, rows = problem.data._replace(table=problem.columns), np.arange(problem.columns.n_rows)
    share = 0.5 if is_hurried(problem.plan) else 1.0
    most = int(share * reference.MOST_ROWS)
    sample, _ = problem.host.sample(data, rows, np.empty((0, len(rows))), most, key)
    weights = (
        np.ones(sample.table.n_rows) if sample.weights.values is None else sample.weights.values
    )
    order = np.argsort(random_words(key, len(weights)))
    drawn, weights = scorer.rows(sample.table)[order], weights[order] / weights.max()
    return replace(
        model, reference=reference.learn(scorer, drawn, weights, key, problem.pool, share)
    )


def with_profile(problem: Problem, model: Model[Any]) -> Model[Any]:
    size, columns = problem.size, problem.columns
    if (
        columns.matrix.is_sparse
        or size.n_rows < profile.LEAST_ROWS
        or size.n_columns > profile.MOST_COLUMNS
    ):
        return model
    data, rows = problem.data._replace(table=Table(columns.values)), np.arange(columns.n_rows)
    most = profile.MOST_ROWS // (1 + 3 * is_hurried(problem.plan))
    sample, _ = problem.host.sample(data, rows, np.empty((0, len(rows))), most, 0)
    return replace(model, profile=profile.Profile.of(model.schema, sample.table))
