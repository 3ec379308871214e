"""What a regressor has, whatever it boosts."""

from __future__ import annotations

from abc import ABC
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from cgboost.estimators.parameters import LEVEL, Rule, built_in_losses, check_parameters, is_list
from cgboost.estimators.supervised import Supervised
from cgboost.losses import BUILT_IN, Loss, Quantile
from cgboost.model import links
from cgboost.training.plan import Given

if TYPE_CHECKING:
    from cgboost.model.fitted import Fitted
    from cgboost.model.tasks import RegressionTask
    from cgboost.runtime.arrays import Floats


@dataclass(kw_only=True, repr=False, eq=False, init=False)
class Regression(Supervised, ABC):
    """A regressor, whatever it boosts."""

    loss: str | Loss = "squared_error"
    quantile: Any = 0.5
    huber_quantile: float = 0.9
    tweedie_power: float = 1.5

    _estimator_type: ClassVar[str] = "regressor"  # what scikit-learn read before its 1.6

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        tags.target_tags.multi_output = not (self.loss == "quantile" and is_list(self.quantile))
        built_in = BUILT_IN.get(str(getattr(self.loss, "name", self.loss)))
        tags.target_tags.positive_only = built_in is not None and built_in.link != "identity"
        return tags

    @classmethod
    def _task_type(cls) -> type[RegressionTask]:
        from cgboost.model.tasks import RegressionTask

        return RegressionTask

    def _rules(self) -> dict[str, Rule]:
        return super()._rules() | {"loss": built_in_losses(links.REGRESSION_LINKS)}

    def _check_parameters(self, train: Given, held_out: Given) -> None:
        super()._check_parameters(train, held_out)
        for name, loss in BUILT_IN.items():
            if loss._option is None or self.loss == name:
                continue
            value = getattr(self, parameter := loss._option.parameter)
            if is_list(value) or value != getattr(Regression, parameter):
                raise ValueError(
                    f"{parameter}={value!r} would do nothing with loss={self.loss!r}; set "
                    f"loss={name!r}, or leave {parameter} out"
                )

    def _task(self) -> RegressionTask:
        has_levels = self.loss == "quantile" and is_list(self.quantile)
        return self._task_type()(tuple(map(float, self.quantile)) if has_levels else None)

    def _losses(self) -> list[Loss]:
        if (levels := self._task().levels) is not None:
            return [Quantile(level) for level in levels]
        if not isinstance(self.loss, str):
            return [self.loss]
        loss: Any = BUILT_IN[self.loss]
        return [loss() if loss._option is None else loss(getattr(self, loss._option.parameter))]

    def predict(self, X: Any, *, offset: Any = None) -> Floats:
        """A prediction for each row; with many targets or quantile levels, a column for each."""
        return self._model.predict(X, offset, self.n_jobs)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Floats]:
        """The predictions after each round."""
        model = self._model
        return map(model.predictions, model.staged_raw(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """R², averaged over targets. With many quantile levels, that of the most central."""
        from cgboost.data import vectors

        vectors.check_aligned(X, {"y": y, "sample_weight": sample_weight})
        task: RegressionTask = self._model.task
        return task.score(self.predict(X, offset=offset), y, sample_weight)

    def calibrate(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, groups: Any = None
    ) -> Self:
        """Base `predict_interval` on these rows, which the model must not have learned from."""
        from cgboost.model.fitted import Fitted
        from cgboost.training.run import calibrated

        model, log = self._of_one_target("calibrate")
        check_parameters({"loss": self.loss}, self._rules())
        given = Given(X, y, sample_weight, offset, groups)
        self._keep(Fitted(calibrated(self._plan(), model, given), log))
        return self

    def predict_interval(self, X: Any, coverage: float = 0.9, *, offset: Any = None) -> Floats:
        """For each row, the low and high ends of a range meant to hold its target.

        Over rows like the held-out ones, about `coverage` of the targets fall inside.
        """
        model = self._of_one_target("predict_interval").model
        check_parameters({"coverage": coverage}, {"coverage": LEVEL})
        return model.interval(X, offset, coverage, self.n_jobs)

    def _of_one_target(self, method: str) -> Fitted:
        fitted = self._result
        if (n_outputs := fitted.model.task.n_outputs) != 1:
            raise ValueError(
                f"{method} is for a model of one target, but this one gives {n_outputs} columns; "
                "fit a model for each"
            )
        return fitted
