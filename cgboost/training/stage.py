"""One run of rounds, which is a trial or the final fit."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cgboost.boosting.loop import Record, Stopping
from cgboost.model.fitted import FitLog, Fitted, Model, Settings

FINAL = "Fit"


class Stage(NamedTuple):
    """Its model and its record grow with each round."""

    name: str
    model: Model[Any]  # the first fold's, if there are folds
    settings: Settings
    record: Record
    stopping: Stopping
    trials: list[dict[str, Any]]  # those that chose the settings
    trial_loss: float | None = None  # to show, if the stage has no validation of its own

    def fitted(self) -> Fitted | None:
        """The finished rounds, up to the best one under early stopping. None if there are none."""
        record = self.record
        if not record.steps:
            return None
        keeps_all = self.stopping.patience is None and self.name == FINAL
        n_rounds = len(record.steps) if keeps_all else max(record.best_round, 1)
        log = FitLog(
            self.settings | {"n_estimators": n_rounds},
            self.trials,
            {name: np.array(past) for name, past in record.history.items()},
            np.array(record.steps[:n_rounds]),
        )
        return Fitted(replace(self.model, ensemble=self.model.ensemble.first(n_rounds)), log)
