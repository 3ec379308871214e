"""What every estimator shares: it holds parameters and, once fitted, one immutable result."""

from __future__ import annotations

import copy
import functools
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, Self

import numpy as np

from cgboost.data.messages import sklearn_exception, warn
from cgboost.estimators.parameters import (
    PARAMETERS,
    RULES,
    Rule,
    check_parameters,
    check_scorer_name,
    is_list,
)
from cgboost.estimators.protocol import Estimator, NotFittedError
from cgboost.training.plan import Given, Plan, is_auto

if TYPE_CHECKING:
    import onnx
    import treelite

    from cgboost.boosting.progress import Callback
    from cgboost.data.dataset import Dataset
    from cgboost.losses.base import Loss
    from cgboost.model.fitted import Fitted, Model, Settings
    from cgboost.model.tasks import Task
    from cgboost.runtime.arrays import Array, Floats
    from cgboost.training.host import Host

_SO_FAR: ContextVar[tuple[object, Callable[[], Fitted | None]] | None] = ContextVar(
    "so_far", default=None
)


@dataclass(kw_only=True, repr=False, eq=False, init=False)
class Boosting(Estimator, ABC):
    """All but the parameters is imported where it is used, to keep the import light."""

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
    merge_copies: bool | str = "auto"
    group_column: str | int | None = None
    time_column: str | int | None = "auto"
    effort: float = 1
    time_limit: float | None = None
    trial_callbacks: Callback | list[Callback] | None = None
    shift: Any = "auto"

    _groups_name: ClassVar[str] = "groups"
    _own_scorers: ClassVar[tuple[str, ...]] = ()

    # What a subclass supplies.

    @abstractmethod
    def _losses(self) -> list[Loss]:
        """One for each quantile level, or else just one."""

    @classmethod
    @abstractmethod
    def _task_type(cls) -> type[Task]: ...

    def _task(self) -> Task:
        return self._task_type()()

    def _rules(self) -> dict[str, Rule]:
        return RULES

    # Fitting.

    def _fit(self, train: Given, held_out: Given) -> Self:
        started = time.perf_counter()
        from cgboost.training.host import Host
        from cgboost.training.run import Training

        self._check_parameters(train, held_out)
        host = Host(self._plan(), started)
        training = Training(host.plan, host, self._past())
        with self._keeping(host, lambda: training.fitted, KeyboardInterrupt):
            training.run(train, held_out)
        return self

    @contextmanager
    def _keeping(
        self, host: Host, result: Callable[[], Fitted | None], interruptions: type[BaseException]
    ) -> Iterator[None]:
        """Keeps the result, or what an interrupted fit has finished. Bad input changes nothing."""
        try:
            yield
        except BaseException as error:
            keeps_trials = isinstance(error, interruptions)
            self._keep(result() or host.unfinished(keeps_trials, self._fitted is not None))
            host.bar.close(is_done=False)
            raise
        self._keep(result())
        host.bar.close(is_done=True)

    def _plan(self) -> Plan:
        parameters = self.get_params(deep=False)
        return Plan(
            type(self).__name__,
            parameters,
            tuple(name for name, row in PARAMETERS.items() if row.is_chosen and name in parameters),
            self._task(),
            self._losses(),
            None if self.scoring is None else self._call_scoring,
            self._groups_name,
            self._showing,
        )

    def _past(self) -> Fitted | None:
        """The fit that this one continues."""
        return self._fitted if self.warm_start else None

    def _check_parameters(self, train: Given, held_out: Given) -> None:
        if held_out.X is not None and (train.offset is None) != (held_out.offset is None):
            raise ValueError("offset and offset_val must be given together when there is an X_val")
        parameters, resumes = self.get_params(deep=False), self._past() is not None
        if resumes:  # it chose the first fit's count, and a model file may have left it out
            del parameters["validation"]
        check_parameters(parameters, self._rules())
        for member in parameters["blend"] if is_list(parameters.get("blend")) else ():
            check_parameters(member, self._rules())
        if isinstance(self.scoring, str) and self.scoring not in self._own_scorers:
            check_scorer_name(self.scoring)
        if held_out.X is None and any(argument is not None for argument in held_out[1:-1]):
            raise ValueError("y_val and the other validation arguments need X_val")
        if not resumes:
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

    def _call_scoring(
        self, model: Model[Any], X: Any, data: Dataset, scores: Floats, **keywords: Any
    ) -> float:
        """`scoring` gets a copy of the estimator, which answers for X from the scores at hand."""
        from cgboost.model.fitted import FitLog, Fitted

        scoring = self.scoring
        if isinstance(scoring, str):
            from sklearn.metrics import get_scorer

            scoring = get_scorer(scoring)
        if data.weights.values is not None:
            keywords["sample_weight"] = data.weights.values
        stand_in = copy.copy(self)
        stand_in._keep(Fitted(replace(model, known=(X, scores.T)), FitLog()))
        return float(scoring(stand_in, X, model.task.as_given(data.y), **keywords))

    # The result. A method takes it once, so that it cannot mix two fits.

    @property
    def _fitted(self) -> Fitted | None:
        if (shown := _SO_FAR.get()) is not None and shown[0] is self and (so_far := shown[1]()):
            return so_far
        fitted: Fitted | None = vars(self).get("_fitted")
        return fitted

    @contextmanager
    def _showing(self, so_far: Callable[[], Fitted | None]) -> Iterator[None]:
        """A callback finds the model so far here, while other threads still see the earlier one."""
        token = _SO_FAR.set((self, so_far))
        try:
            yield
        finally:
            _SO_FAR.reset(token)

    def _keep(self, fitted: Fitted | None) -> None:
        if fitted is not None:
            vars(self)["_fitted"] = fitted

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    @property
    def _result(self) -> Fitted:
        if (fitted := self._fitted) is None:
            error = sklearn_exception("NotFittedError", NotFittedError)
            raise error(f"This {type(self).__name__} is not fitted yet; call fit first")
        return fitted

    @property
    def _model(self) -> Model[Any]:
        return self._result.model

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen in `fit`."""
        return self._model.schema.n_columns

    @property
    def feature_names_in_(self) -> Array:
        """The columns' names, if `fit` saw any."""
        if (names := self._model.schema.names) is None:
            raise AttributeError("feature_names_in_ is set only by fitting on named columns")
        return np.array(names, object)

    @property
    def is_categorical_(self) -> Array | None:
        """For each column, whether it was read as categories, ordered or not. None if none was."""
        mask = np.array(
            [each.is_coded and not each.is_prose for each in self._model.schema.columns]
        )
        return mask if mask.any() else None

    @property
    def n_estimators_(self) -> int:
        """The number of rounds kept."""
        return len(self._model.ensemble.rounds)

    @property
    def settings_(self) -> Settings:
        """What each "auto" came to. Added to the parameters, these fit the same model at once."""
        return copy.deepcopy(self._result.log.settings)

    @property
    def trials_(self) -> list[dict[str, Any]]:
        """The settings of each trial, and how it did at its best round."""
        return copy.deepcopy(self._result.log.trials)

    @property
    def history_(self) -> dict[str, Floats]:
        """The losses and scores of every round that was run."""
        return copy.deepcopy(self._result.log.history)

    @property
    def validation_metrics_(self) -> dict[str, Any]:
        """How the model did on held-out rows, and how they were held out. Empty if none were."""
        return dict(self._result.log.metrics)

    @property
    def validation_errors_(self) -> dict[str, float]:
        """The standard error of each figure in `validation_metrics_`, under the same keys."""
        return dict(self._result.log.errors)

    @property
    def validation_predictions_(self) -> Floats:
        """For each row given to `fit`, the prediction of models that did not learn from it.

        A classifier gives probabilities. A row that was never held out gets NaN.
        """
        model, log = self._result
        if log.held_out is None:
            raise AttributeError(
                "validation_predictions_ is kept only in memory, by a finished fit on one machine"
            )
        return log.held_out.of_all_rows(functools.partial(self._expected, model))

    def _expected(self, model: Model[Any], raw: Floats) -> Floats:
        return model.predictions(raw)

    @property
    def step_sizes_(self) -> Floats:
        """Each round's line-search step, with a column for each of many targets or levels."""
        steps = self._result.log.step_sizes.copy()
        return steps[:, 0] if steps.shape[1] == 1 else steps

    def predict_one(self, row: Any, *, offset: Any = None) -> Any:
        """What `predict` gives for one row: a dict by column name, or a sequence in column order.

        The result is a Python number or label; with many targets or quantile levels, an array.
        """
        model = self._result.model
        predicted = model.predictions(model.raw_one(row, offset))
        is_plain = predicted.ndim == 1 and predicted.dtype.kind not in "mM"
        return predicted.item() if is_plain else predicted[0]

    # Files, pickles and other formats.

    def save(self, path: str | os.PathLike[str] | BinaryIO) -> None:
        """Write the fitted estimator to a file, in the compact binary form if it is named `*.cgb`.

        Any other name gets JSON, which is gzipped if the name ends in `.gz`. `path` may also
        be a binary file object, which gets the compact form if it has no name.

        An existing file is replaced in one step. `cgboost.load` reads it back, in this release or
        any later one. Your own loss, scorer, splitter or callbacks are left out. A model that
        predicts with your own `base_learner` or `init` needs `pickle` instead.
        """
        from cgboost.estimators import saving
        from cgboost.files import storage

        storage.write(saving.for_file(self, self._result), path)

    def __getstate__(self) -> dict[str, Any]:
        from cgboost.estimators import saving

        return saving.for_pickle(self, self._fitted)

    def __setstate__(self, document: dict[str, Any]) -> None:
        from cgboost.estimators import saving

        saving.from_pickle(self, document)

    # Without these two, copying would take the long way through the pickled state.

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._keep(self._fitted)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(vars(copy.copy(self)), memo))
        return twin

    def to_onnx(self) -> onnx.ModelProto:
        """The model as an ONNX graph, in float64. Needs the `onnx` extra.

        Fitted on an array, it takes one matrix, "X". Fitted on a frame, it takes a vector for each
        column, by name: strings for text, and float64 for the rest. The first output is what
        `predict` gives; a classifier's are `predict_proba`, then the label. A model that was
        fitted with `offset=` takes one more input, "offset".
        """
        model = self._model
        from cgboost.export import onnx_model

        return onnx_model.build(model)

    def to_treelite(self, *, offset: float | None = None) -> treelite.Model:
        """The model in Treelite's form, in float64. Needs the `treelite` extra.

        It reads the matrix that `treelite_input` gives, which includes any derived features.
        With two classes it predicts the second's probability. Treelite cannot add an offset, so a
        model that has one is exported only with `offset=0`, and then predicts without it.
        """
        from cgboost.export import treelite_model

        return treelite_model.build(self._model, offset)

    def treelite_input(self, X: Any) -> Floats:
        """A table as the float64 matrix of numbers and level codes that `to_treelite()` reads."""
        from cgboost.export import treelite_model

        model = self._model
        table = model.features.table(model.columns(X))
        return treelite_model.matrix(table, model.features, model.ensemble)
