"""The path from `fit` to a model, and from a table to raw scores, that every estimator shares."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from cgboost.boosting.booster import Booster
from cgboost.boosting.learner import Learner
from cgboost.boosting.loop import Callback, Record, boost
from cgboost.boosting.recipe import Recipe
from cgboost.boosting.validation import Metric, Validation
from cgboost.data import vectors
from cgboost.data.dataset import Dataset
from cgboost.data.messages import warn
from cgboost.data.schema import Schema, Source
from cgboost.data.table import Table
from cgboost.estimators import defaults
from cgboost.estimators.parameters import RULES, Rule, check_parameters, is_auto, random_key
from cgboost.estimators.protocol import Estimator
from cgboost.losses.base import Loss
from cgboost.model.ensemble import Ensemble
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.cpus import thread_count


class Given(NamedTuple):
    """Rows as the user passed them. `suffix` completes the arguments' names in messages."""

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    groups: Any = None
    suffix: str = ""


@dataclass(kw_only=True, repr=False, eq=False)
class Boosting(Estimator, ABC):
    """A task (regression, classification, ranking) and a kind of learner each fill in a part."""

    n_estimators: int | str = "auto"
    learning_rate: float | str = "auto"
    init: Any = "constant"
    subsample: float | str = "auto"
    categorical_features: Any = "auto"
    validation: Any = "auto"
    n_iter_no_change: int | str | None = "auto"
    scoring: Any = None
    warm_start: bool = False
    callbacks: Callback | list[Callback] | None = None
    n_jobs: int | None = None
    random_state: Any = 0
    verbose: bool | int | str = "auto"

    _groups_name: ClassVar[str] = "groups"

    # What a task supplies.

    @abstractmethod
    def _learn_target(self, y: Array) -> None:
        """Note what is needed to read targets and to give predictions in their form."""

    @abstractmethod
    def _read_target(self, y: Array, name: str) -> Floats:
        """The target as numbers, shaped (targets, rows)."""

    @abstractmethod
    def _make_losses(self) -> list[Loss]:
        """One for each target or quantile level."""

    @abstractmethod
    def _link_for(self, loss: Loss) -> str: ...

    def _count_outputs(self) -> int:
        return len(self._make_losses())

    def _weigh(self, y: Array, weights: Floats | None, learns: bool) -> Floats | None:
        """The rows' weights after the task has had its say."""
        return weights

    @abstractmethod
    def _target_as_given(self, y: Floats) -> Array:
        """The inverse of `_read_target`."""

    # What a kind of learner supplies.

    @abstractmethod
    def _method(self) -> str: ...

    @abstractmethod
    def _empty_model(self, data: Dataset, link: str) -> Ensemble[Any]: ...

    @abstractmethod
    def _make_learner(self, data: Dataset, recipe: Recipe, pool: Pool) -> Learner[Any]: ...

    def _rules(self) -> dict[str, Rule]:
        return RULES

    # Fitting.

    def _fit(self, train: Given, held_out: Given) -> Self:
        # A copy does the work, so that bad input leaves an earlier fit as it was.
        draft = copy.copy(self)
        try:
            draft._train(train, held_out)
        finally:
            if vars(draft).get("history_") is not vars(self).get("history_"):
                self.__dict__ = draft.__dict__
        return self

    def _train(self, train: Given, held_out: Given) -> None:
        self._check_settings(held_out)
        resumes = self.warm_start and self.__sklearn_is_fitted__()
        data = self._read(train, learns=not resumes)
        held_data = None if held_out.X is None else self._read(held_out, learns=False)
        recipe = self._plan(data, resumes)
        record = self._resumed_record() if resumes else Record()
        if resumes:
            self._model: Ensemble[Any] = copy.copy(self._model)
            self._model.rounds = list(self._model.rounds)
        else:
            self._model = self._empty_model(data, self._link_for(recipe.losses[0]))
        patience = None if held_data is None else self.settings_["n_iter_no_change"]
        callbacks = [self.callbacks] if callable(self.callbacks) else self.callbacks or []
        with Pool(thread_count(self.n_jobs, data.table.matrix.n_entries)) as pool:
            learner = self._make_learner(data, recipe, pool)
            booster = Booster(self._model, learner, recipe, data, pool)
            validation = None
            if held_data is not None:
                validation = Validation(booster, held_data, self._metric(held_out.X))
            try:
                boost(
                    booster, validation, record, self.settings_["n_estimators"], patience, callbacks
                )
            finally:
                if record.steps:
                    self._keep(record, len(record.steps) if patience is None else record.best_round)

    def _check_settings(self, held_out: Given) -> None:
        check_parameters(self.get_params(deep=False), self._rules())
        if held_out.X is None:
            if any(argument is not None for argument in held_out[1:-1]):
                raise ValueError("y_val and the other validation arguments need X_val")
            sets_patience = not is_auto(self.n_iter_no_change) and self.n_iter_no_change is not None
            need = "needs rows to validate on: pass X_val to fit, or leave n_estimators='auto'"
            if not is_auto(self.n_estimators) and self.scoring is not None:
                raise ValueError(f"scoring {need}")
            if not is_auto(self.n_estimators) and sets_patience:  # check_estimator does this
                warn(f"n_iter_no_change does nothing here. It {need}")
        if not is_auto(self.validation) and not (is_auto(self.n_estimators) and held_out.X is None):
            raise ValueError(
                "validation is how n_estimators='auto' finds the count when there is no X_val; "
                "it would do nothing here"
            )

    def _read(self, given: Given, learns: bool) -> Dataset:
        """Rows of weight 0 are dropped first, so that they shape nothing."""
        y_name, name = f"y{given.suffix}", type(self).__name__
        if given.y is None:
            raise ValueError(f"{name} requires {y_name} to be passed, but the target y is None")
        source = Source(given.X)
        n_rows = source.n_rows
        if not n_rows or not source.n_columns:
            lack = "0 feature(s)" if n_rows else "no rows, 0 sample(s)"
            raise ValueError(
                f"X{given.suffix} has {lack} (shape=({n_rows}, {source.n_columns})) while a "
                "minimum of 1 is required."
            )
        y = vectors.read_column(given.y, y_name, n_rows)
        weights = vectors.read_weights(given.sample_weight, f"sample_weight{given.suffix}", n_rows)
        weights = self._weigh(y, weights, learns)
        rows = None if weights is None or weights.all() else np.flatnonzero(weights)
        kept = slice(None) if rows is None else rows
        if learns:
            self._learn_target(y[kept])
            self._schema, table = Schema.learn(source, self.categorical_features, rows)
        else:
            table = self._schema.read(source, rows, name)
        target = self._read_target(y[kept], y_name)
        for loss in self._make_losses():
            loss.check_target(target.reshape(-1))
        offset = vectors.read_offset(
            given.offset, f"offset{given.suffix}", n_rows, self._count_outputs()
        )
        groups = vectors.read_groups(given.groups, self._groups_name + given.suffix, n_rows)
        return Dataset(
            table,
            target,
            vectors.normalised(None if weights is None else weights[kept], table.n_rows),
            None if offset is None else offset[:, kept],
            None if groups is None else groups[kept],
        )

    def _plan(self, data: Dataset, resumes: bool) -> Recipe:
        losses = self._make_losses()
        parameters = self.get_params(deep=False)
        if resumes:
            self._check_resumable(losses)
            parameters |= {
                name: value
                for name, value in self.settings_.items()
                if is_auto(parameters[name]) and name != "n_estimators"
            }
        self.settings_: dict[str, Any] = defaults.resolve(parameters, data, losses[0])
        return Recipe(
            losses,
            self._count_outputs(),
            self._method(),
            self.settings_["learning_rate"],
            self.settings_["subsample"],
            random_key(self.random_state),
            fits_start=isinstance(self.init, str) and self.init == "constant",
        )

    def _check_resumable(self, losses: list[Loss]) -> None:
        if isinstance(self.n_estimators, str) or self.n_estimators < self.n_estimators_:
            raise ValueError(
                f"with warm_start, n_estimators is the new total and must be an integer of at "
                f"least the {self.n_estimators_} rounds already fitted, not {self.n_estimators!r}"
            )
        shape = self._link_for(losses[0]), self._count_outputs()
        if shape != (self._model.link, self._model.n_outputs):
            raise ValueError("warm_start cannot continue with a loss of another link or width")

    def _resumed_record(self) -> Record:
        record, n_rounds = Record(), self.n_estimators_
        record.history = {name: past[:n_rounds].tolist() for name, past in self.history_.items()}
        record.steps = self.step_sizes_.reshape(n_rounds, -1).tolist()
        return record

    def _keep(self, record: Record, n_rounds: int) -> None:
        n_rounds = max(n_rounds, 1)
        self._model.rounds = self._model.rounds[:n_rounds]
        self.n_estimators_: int = n_rounds
        steps = np.array(record.steps[:n_rounds])
        self.step_sizes_: Floats = steps[:, 0] if steps.shape[1] == 1 else steps
        self.history_: dict[str, Floats] = {
            name: np.array(past) for name, past in record.history.items()
        }

    def _metric(self, X: Any) -> Metric | None:
        if self.scoring is None:
            return None
        scorer = self.scoring
        if isinstance(scorer, str):
            from sklearn.metrics import get_scorer

            scorer = get_scorer(scorer)
        # The scorer asks for predictions, which this copy answers from the scores at hand.
        stand_in = copy.copy(self)

        def metric(data: Dataset, scores: Floats) -> float:
            vars(stand_in)["_raw"] = lambda asked, offset: (
                scores.T.copy() if asked is X and offset is None else self._raw(asked, offset)
            )
            weights = {} if data.weights.values is None else {"sample_weight": data.weights.values}
            return float(scorer(stand_in, X, self._target_as_given(data.y), **weights))

        return metric

    # Predicting.

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen in `fit`."""
        self._check_fitted()
        return self._schema.n_columns

    @property
    def feature_names_in_(self) -> Array:
        """The columns' names, if `fit` saw any."""
        self._check_fitted()
        if self._schema.names is None:
            raise AttributeError("feature_names_in_ is set only by fitting on named columns")
        return np.array(self._schema.names, object)

    def _read_new(self, X: Any, offset: Any) -> tuple[Table, Floats | None]:
        self._check_fitted()
        table = self._schema.read(Source(X), None, type(self).__name__)
        return table, vectors.read_offset(offset, "offset", table.n_rows, self._model.n_outputs)

    def _pool_for(self, table: Table) -> Pool:
        return Pool(thread_count(self.n_jobs, table.n_rows * len(self._model.rounds) // 16))

    def _raw(self, X: Any, offset: Any) -> Floats:
        """Raw scores, shaped (rows, outputs)."""
        table, offsets = self._read_new(X, offset)
        with self._pool_for(table) as pool:
            return self._model.scores(table, offsets, pool).T

    def _staged_raw(self, X: Any, offset: Any) -> Iterator[Floats]:
        table, offsets = self._read_new(X, offset)
        return (scores.T for scores in self._model.staged_scores(table, offsets))
