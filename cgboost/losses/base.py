"""What a loss must supply."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

from cgboost.losses.objective import Objective
from cgboost.runtime.arrays import Floats

if TYPE_CHECKING:
    from cgboost.losses.objective import Scored, Targets
    from cgboost.runtime._pool import Pool


class Loss(ABC):
    """A loss for each row, as a function of its target and its raw score.

    Define `value` and `gradient`. If you define `hessian` too, each leaf takes a Newton step.
    Otherwise a search finds the value that minimises the leaf's loss.

    `y` is a float array of shape (n,); for a classifier it holds positions in `classes_`. `raw` has
    shape (n,), or (n, n_classes) with more than two classes. Weights are applied for you.

    Attributes:
        link: How a raw score becomes a prediction: `"identity"`, `"log"`, `"logit"` or
            `"half_logit"`. `None` is identity for a regressor and logit for a classifier.
    """

    link: str | None = None

    @abstractmethod
    def value(self, y: Floats, raw: Floats) -> Floats:
        """The loss of each row, with shape (n,)."""

    @abstractmethod
    def gradient(self, y: Floats, raw: Floats) -> Floats:
        """The derivative of `value` with respect to `raw`, shaped like `raw`."""

    def hessian(self, y: Floats, raw: Floats) -> Floats | None:
        """The second derivative, shaped like `raw`, or None if the loss has no useful curvature."""
        return None

    def check_target(self, y: Floats) -> None:  # noqa: B027 (optional)
        """Raise `ValueError` if the loss is not defined for `y`."""

    def _in_words(self, mean: float) -> str:
        """A mean of this loss, in the unit that people know it by."""
        return f"loss {mean:.5g}"

    def _hessian_scale(self, targets: Targets) -> float:
        """A typical row's hessian, which is the default L2 penalty."""
        return 1.0

    def _shift(self, held: Scored | None, training: Callable[[], Scored], pool: Pool) -> float:
        """The constant that mends any bias of a fitted model. Scoring `training` takes time."""
        return 0.0

    def _bind(self, targets: Targets, pool: Pool) -> Objective:
        return Objective(self, targets, pool)

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({options})"
