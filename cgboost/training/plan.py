"""What an estimator asks of a fit."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from cgboost.boosting.progress import Callback
    from cgboost.data.dataset import Dataset
    from cgboost.losses.base import Loss
    from cgboost.model.fitted import Fitted, Model
    from cgboost.model.tasks import Task
    from cgboost.runtime.arrays import Floats

# From the model so far, some held-out rows (as the user gave them, and as read) and their raw
# scores, to a figure for which higher is better.
Scorer: TypeAlias = "Callable[[Model[Any], Any, Dataset, Floats], float]"


class Given(NamedTuple):
    """Rows as the user passed them. `suffix` completes the arguments' names in messages."""

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    groups: Any = None
    suffix: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    owner: str  # the estimator's name, for messages
    parameters: Mapping[str, Any]  # already checked
    chosen: tuple[str, ...]  # the parameters whose values the fit records in its settings
    task: Task  # which has yet to learn its classes, or its targets' shape
    losses: list[Loss]  # one for each quantile level, or one that all the targets share
    scorer: Scorer | None = None
    groups_name: str = "groups"
    # Callbacks run inside this, given a function that makes the model so far.
    showing: Callable[[Callable[[], Fitted | None]], AbstractContextManager[Any]] = nullcontext

    def __getitem__(self, name: str) -> Any:
        return self.parameters[name]

    def with_values(self, **parameters: Any) -> Plan:
        return replace(self, parameters={**self.parameters, **parameters})

    @property
    def has_trees(self) -> bool:
        """Whether it boosts exact trees, and so may blend them and derive features."""
        return "base_learner" not in self.parameters

    @property
    def has_builtin_loss(self) -> bool:
        return all(type(loss).__module__.startswith("cgboost.") for loss in self.losses)

    @property
    def has_periods(self) -> bool:
        """Whether a given blend has members of its own for later rows."""
        blend = self.parameters.get("blend")
        return not isinstance(blend, str | None) and any("after" in each for each in blend)

    @property
    def link(self) -> str:
        return self.task.link_of(self.losses[0].link)

    def callbacks(self, in_trial: bool) -> list[Callback]:
        own = self["trial_callbacks" if in_trial else "callbacks"]
        return [own] if callable(own) else list(own or [])

    def draw_key(self) -> int:
        """Each call advances a NumPy generator that was given as `random_state`."""
        random_state = self["random_state"]
        if isinstance(random_state, Integral):
            return int(random_state) % 2**64
        source = np.random.default_rng() if random_state is None else random_state
        return int.from_bytes(source.bytes(8), "little")


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"
