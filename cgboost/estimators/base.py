"""The path from `fit` to a model, and from a table to raw scores, that every estimator shares."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from cgboost.data import vectors
from cgboost.data.dataset import Dataset
from cgboost.data.features import Features
from cgboost.data.messages import warn
from cgboost.data.schema import Schema, Source
from cgboost.data.source import rows_of
from cgboost.estimators.parameters import (
    RULES,
    Rule,
    check_parameters,
    check_scorer_name,
    is_auto,
    random_key,
)
from cgboost.estimators.protocol import Estimator
from cgboost.model.offsets import Offsets
from cgboost.runtime._pool import Pool
from cgboost.runtime.cpus import thread_count
from cgboost.runtime.peers import ALONE, Peers

if TYPE_CHECKING:
    from cgboost.boosting.folds import Deck, Fold
    from cgboost.boosting.learner import Learner
    from cgboost.boosting.progress import Callback
    from cgboost.boosting.recipe import Recipe
    from cgboost.boosting.validation import Metric
    from cgboost.data.table import Table
    from cgboost.estimators.defaults import Settings
    from cgboost.estimators.training import Held, Training
    from cgboost.losses.base import Loss
    from cgboost.model.ensemble import Ensemble
    from cgboost.runtime.arrays import Array, Floats, Rows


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
    offset_column: str | int | None = None
    exposure_column: str | int | None = None
    normalize_weights: bool | str = "auto"

    _groups_name: ClassVar[str] = "groups"
    _own_scorers: ClassVar[tuple[str, ...]] = ()

    if TYPE_CHECKING:  # set by fitting; at run time the dataclass would take them for parameters
        _model: Ensemble[Any] = field(init=False)
        _offsets: Offsets = field(init=False)
        n_estimators_: int = field(init=False)
        settings_: Settings = field(init=False)
        trials_: list[dict[str, Any]] = field(init=False)
        step_sizes_: Floats = field(init=False)
        history_: dict[str, Floats] = field(init=False)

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

    def _strata(self, data: Dataset) -> Array | None:
        """Each row's class, if every validation split should have its share of each."""
        return None

    def _note_held_out(self, data: Dataset, rows: Array, raw: Floats, pool: Pool) -> None:
        """Takes the raw scores that these rows got from models that did not learn from them."""

    def _forget_held_out(self) -> None:
        """The model has changed, so what was noted of its errors no longer holds."""

    # What a kind of learner supplies.

    @abstractmethod
    def _method(self) -> str: ...

    @abstractmethod
    def _empty_model(self, data: Dataset, rows: Rows | None, link: str) -> Ensemble[Any]:
        """A model with no rounds, that may learn from these rows (or all)."""

    @abstractmethod
    def _learner_factory(
        self, data: Dataset, pool: Pool
    ) -> Callable[[Settings, Recipe], Learner[Any]]:
        """Does once whatever all the learners on this table can share."""

    def _rules(self) -> dict[str, Rule]:
        return RULES

    # Fitting.

    @property
    def _peers(self) -> Peers:
        """On a cluster's worker: those that hold the other rows."""
        return ALONE

    def _fit(self, train: Given, held_out: Given) -> Self:
        if held_out.X is not None and (train.offset is None) != (held_out.offset is None):
            raise ValueError("offset and offset_val must be given together when there is an X_val")
        # A copy does the work, so that bad input leaves an earlier fit as it was.
        draft = copy.copy(self)
        try:
            draft._train(train, held_out)
        finally:
            if vars(draft).get("history_") is not vars(self).get("history_"):
                self.__dict__ = draft.__dict__
        return self

    def _train(self, train: Given, held_out: Given) -> None:
        # Imported here so that a process that only predicts never loads the code for training.
        from cgboost.estimators.training import Held

        self._check_settings(held_out)
        resumes = self._resumes()
        data, is_kept = self._read(train, learns=not resumes, extends=resumes)
        held = [] if held_out.X is None else [Held(self._read(held_out, False)[0], held_out.X)]
        if resumes:
            self._check_resumable(self._make_losses())
        if (
            data.offset is not None
            and not self._offsets.columns
            and data.weights.largest(data.offset)
        ):
            self._offsets = self._offsets._replace(needs_argument=True)
        needs_folds = is_auto(self.n_estimators) and not held
        folds = self._make_folds(train, data, is_kept) if needs_folds else []
        if folds or held:
            vectors.check_measurable(data.y, self._peers)
        with Pool(thread_count(self.n_jobs, data.table.matrix.n_entries)) as pool:
            training = self._training(data, held, pool)
            with closing(training.bar):
                if resumes:
                    training.resume()
                else:
                    training.start(folds, lambda rows: rows_of(train.X, is_kept.nonzero()[0][rows]))

    def _training(self, data: Dataset, held: list[Held], pool: Pool) -> Training:
        from cgboost.estimators.training import Training

        return Training(self, data, held, pool)

    def _make_folds(self, given: Given, data: Dataset, is_kept: Array) -> list[Fold]:
        from cgboost.boosting.folds import from_splits, usable
        from cgboost.estimators.defaults import automatic_folds

        classes, wanted, peers = self._strata(data), self.validation, self._peers
        if hasattr(wanted, "split") and not isinstance(wanted, str):
            # A splitter cannot count the rows of a lazy frame, and miscounts a dict of columns.
            is_countable = hasattr(given.X, "shape") or isinstance(given.X, Sequence)
            X = given.X if is_countable else np.zeros((len(is_kept), 1))
            folds = from_splits(wanted.split(X, given.y, given.groups), is_kept)
        else:
            deck = self._deck(data, classes)
            if is_auto(wanted):
                n_rows, n_outputs = peers.sum(data.table.n_rows), self._count_outputs()
                return usable(automatic_folds(deck, n_rows, n_outputs), classes, peers)
            if wanted > deck.n_units:
                raise ValueError(
                    f"validation={wanted} asks for more folds than the {deck.n_units} "
                    f"{'rows' if data.groups is None else 'groups'} that there are"
                )
            folds = deck.hold_out(wanted) if wanted < 1 else deck.folds(wanted, wanted)
        if not (folds := usable(folds, classes, peers)):
            raise ValueError(
                f"validation={wanted!r} leaves no rows to learn from, or to validate on"
            )
        return folds

    def _deck(self, data: Dataset, classes: Array | None) -> Deck:
        from cgboost.boosting.folds import Deck

        return Deck(data.table.n_rows, classes, data.groups, random_key(self.random_state))

    def _resumes(self) -> bool:
        return self.warm_start and self.__sklearn_is_fitted__()

    def _check_settings(self, held_out: Given) -> None:
        parameters = self.get_params(deep=False)
        if self._resumes():  # it chose the first fit's count, and a model file may have left it out
            del parameters["validation"]
        check_parameters(parameters, self._rules())
        if isinstance(self.scoring, str) and self.scoring not in self._own_scorers:
            check_scorer_name(self.scoring)
        if held_out.X is None and any(argument is not None for argument in held_out[1:-1]):
            raise ValueError("y_val and the other validation arguments need X_val")
        if not self._resumes():
            self._check_validation_is_used(held_out)

    def _check_validation_is_used(self, held_out: Given) -> None:
        if held_out.X is None:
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

    def _read(self, given: Given, learns: bool, extends: bool = False) -> tuple[Dataset, Array]:
        """Rows of weight 0 are dropped first, so that they shape nothing. Says which are kept."""
        y_name, name = f"y{given.suffix}", type(self).__name__
        if given.y is None:
            raise ValueError(f"{name} requires {y_name} to be passed, but the target y is None")
        source = Source(given.X)
        names = "y", "sample_weight", "offset", self._groups_name
        beside = {name + given.suffix: it for name, it in zip(names, given[1:5], strict=True)}
        vectors.check_aligned(given.X, beside, f"X{given.suffix}")
        n_rows, peers = source.n_rows, self._peers
        if not peers.sum(n_rows) or not source.n_columns:
            lack = "0 feature(s)" if n_rows else "no rows, 0 sample(s)"
            raise ValueError(
                f"X{given.suffix} has {lack} (shape=({n_rows}, {source.n_columns})) while a "
                "minimum of 1 is required."
            )
        y = vectors.read_column(given.y, y_name, n_rows, may_be_empty=True)
        weights = vectors.read_weights(
            given.sample_weight, f"sample_weight{given.suffix}", n_rows, peers
        )
        weights = self._weigh(y, weights, learns)
        rows = None if weights is None or weights.all() else np.flatnonzero(weights)
        kept = slice(None) if rows is None else rows
        if learns:
            self._learn_target(y[kept])
            self._schema, table = Schema.learn(source, self.categorical_features, rows, peers)
            self._learn_roles()
        elif extends and self._model.takes_new_levels:
            listed = self.categorical_features
            self._schema, table = self._schema.extend(source, listed, rows, name, peers)
        else:
            table = self._schema.read(source, rows, name, peers)
        target = self._read_target(y[kept], y_name)
        for loss in self._make_losses():
            if target.size:  # a shard may have no rows
                loss.check_target(target.reshape(-1))
        offset_name, n_outputs = f"offset{given.suffix}", self._count_outputs()
        self._offsets.check_argument(given.offset, offset_name)
        offset: Floats | None
        if self._offsets.columns:
            offset = self._offsets.read(self._schema, table.values, n_outputs)
        else:
            offset = vectors.read_offset(given.offset, offset_name, n_rows, n_outputs)
            offset = None if offset is None else offset[:, kept]
        kept_weights = None if weights is None else weights[kept]
        groups = vectors.read_groups(given.groups, self._groups_name + given.suffix, n_rows)
        data = Dataset(
            self._features.table(table),
            target,
            vectors.normalised(kept_weights, table.n_rows, peers, self._normalizes(learns)),
            offset,
            None if groups is None else groups[kept],
        )
        return data, np.ones(n_rows, bool) if weights is None else weights > 0

    def _learn_roles(self) -> None:
        self._offsets = Offsets.in_columns(self._schema, self.offset_column, self.exposure_column)
        if (
            self.exposure_column is not None
            and self._link_for(self._make_losses()[0]) == "identity"
        ):
            raise ValueError(
                "exposure_column multiplies the prediction only under a log link; use a loss such "
                "as 'poisson', 'gamma' or 'tweedie', or offset_column to add the column as it is"
            )
        if len(self._offsets.columns) == self._schema.n_columns:
            raise ValueError("X has no column to learn from besides the offset or exposure")

    @property
    def _features(self) -> Features:
        return Features(self._schema, self._offsets.columns)

    def _normalizes(self, learns: bool) -> bool:
        if not is_auto(self.normalize_weights):
            return bool(self.normalize_weights)
        if learns or not self._resumes():
            return is_auto(self.n_estimators)
        return bool(self.settings_.get("normalize_weights"))

    def _check_resumable(self, losses: list[Loss]) -> None:
        if isinstance(self.n_estimators, str) or self.n_estimators <= self.n_estimators_:
            raise ValueError(
                f"with warm_start, n_estimators is the new total and must be an integer above the "
                f"{self.n_estimators_} rounds already fitted, not {self.n_estimators!r}; raise it "
                "to add rounds, or set warm_start=False to fit afresh"
            )
        offsets = Offsets.in_columns(self._schema, self.offset_column, self.exposure_column)
        if offsets[:2] != self._offsets[:2]:
            raise ValueError("warm_start cannot change offset_column or exposure_column")
        shape = self._link_for(losses[0]), self._count_outputs()
        if shape != (self._model.link, self._model.n_outputs):
            raise ValueError("warm_start cannot continue with a loss of another link or width")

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
        vectors.check_aligned(X, {"offset": offset})
        table = self._read_columns(X)
        return self._features.table(table), self._read_offset(table.values, offset)

    def _read_columns(self, X: Any) -> Table:
        self._check_fitted()
        return self._schema.read(Source(X), None, type(self).__name__)

    def _read_offset(self, values: Any, offset: Any) -> Floats | None:
        self._offsets.check_argument(offset)
        if self._offsets.columns:
            return self._offsets.read(self._schema, values, self._model.n_outputs)
        return vectors.read_offset(offset, "offset", values.shape[0], self._model.n_outputs)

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
