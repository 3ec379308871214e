"""The base classes of the built-in losses, whose loops over rows are in `_loops.pyx`."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from cgboost.losses.base import Loss
from cgboost.losses.objective import Objective, Targets
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Floats
from cgboost.runtime.dispatch import load_kernels
from cgboost.runtime.weights import Weights

if TYPE_CHECKING:
    from cgboost.losses import _loops as loops
else:
    loops = load_kernels("cgboost.losses._loops")


class CompiledObjective(Objective):
    loss: CompiledLoss

    def __init__(self, loss: CompiledLoss, targets: Targets, pool: Pool) -> None:
        super().__init__(loss, targets, pool)
        self.parameter = loss._parameter()
        self.hessian = np.empty_like(self.gradient) if loss._writes_hessian else None
        self._spare: tuple[Floats, Floats | None] | None = None

    def adapt(self, raw: Floats) -> None:
        """Update anything in the loss that depends on the scores, such as Huber's threshold."""

    def evaluate(self, raw: Floats, values: Floats | None = None) -> float:
        self.adapt(raw)
        return self._run(raw, self.weights, self.gradient, self.hessian, values)

    def value_at(self, raw: Floats, weights: Weights) -> float:
        return self._run(raw, weights, *self._spare_derivatives())

    def gradient_at(self, raw: Floats) -> Floats:
        self.value_at(raw, self.weights)
        return self._spare_derivatives()[0]

    def _spare_derivatives(self) -> tuple[Floats, Floats | None]:
        if self._spare is None:
            hessian = None if self.hessian is None else np.empty_like(self.hessian)
            self._spare = np.empty_like(self.gradient), hessian
        return self._spare

    def _run(
        self,
        raw: Floats,
        weights: Weights,
        gradient: Floats,
        hessian: Floats | None,
        values: Floats | None = None,
    ) -> float:
        total = loops.evaluate(
            self.loss.name, self.parameter, self.y, np.ascontiguousarray(raw), weights,
            gradient, hessian, self.pool, values,
        )  # fmt: skip
        return total / weights.total


class Option(NamedTuple):
    """The names of a loss's numeric option. A loss has at most one."""

    attribute: str  # its name on the loss object
    parameter: str  # the estimator's parameter that sets it when the loss is given by name


class CompiledLoss(Loss):
    name: ClassVar[str]
    _option: ClassVar[Option | None] = None
    # A cluster cannot compute quantiles of the residuals, so it refuses a loss that needs them.
    _needs_quantiles: ClassVar[bool] = False
    _objective: ClassVar[type[CompiledObjective]]
    _writes_hessian: ClassVar[bool] = True

    def _parameter(self) -> float:
        return 0.0 if self._option is None else float(getattr(self, self._option.attribute))

    def _in_words(self, mean: float) -> str:
        return f"{self.name.removesuffix('_loss').replace('_', ' ')} loss {mean:.5g}"

    def _bind(self, targets: Targets, pool: Pool) -> Objective:
        # A user's subclass that changes the mathematics cannot use the compiled loop.
        methods = (getattr(type(self), name) for name in ("value", "gradient", "hessian"))
        if all(method.__module__.startswith("cgboost.") for method in methods):
            return self._objective(self, targets, pool)
        return super()._bind(targets, pool)

    def _evaluated(self, y: Floats, raw: Floats) -> tuple[Floats, CompiledObjective]:
        y = np.ascontiguousarray(y, np.float64)
        scores = np.atleast_2d(np.asarray(raw, np.float64).T)
        if scores.ndim > 2 or (len(scores) > 1 and self.name != "log_loss"):
            raise ValueError(
                f"the {self.name} loss takes one raw score for each row, not shape {np.shape(raw)}"
            )
        objective = self._objective(self, Targets(y, Weights.unit(len(y)), len(scores)), Pool(1))
        values = np.empty(len(y))
        objective.evaluate(scores, values)
        return values, objective

    def value(self, y: Floats, raw: Floats) -> Floats:
        return self._evaluated(y, raw)[0]

    def gradient(self, y: Floats, raw: Floats) -> Floats:
        return self._evaluated(y, raw)[1].gradient.T.reshape(np.shape(raw))

    def hessian(self, y: Floats, raw: Floats) -> Floats | None:
        hessian = self._evaluated(y, raw)[1].hessian
        return None if hessian is None else hessian.T.reshape(np.shape(raw))
