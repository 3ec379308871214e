"""One run of rounds, which is a trial or the final fit."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cgboost.boosting.loop import Record, Stopping
from cgboost.model.fitted import FitLog, Fitted, Model, Settings


class Outlook(NamedTuple):
    """Where a stage is expected to lie in the whole fit, for the progress bar."""

    start: float  # the share of the fit that is done before it
    stop: float
    n_rounds: int

    def share_done(self, n_done: int) -> float:
        return self.start + (self.stop - self.start) * min(n_done / max(self.n_rounds, 1), 1)


class Stage(NamedTuple):
    """Its model and its record grow with each round."""

    trial: int | None  # counted from 1; None for the final fit, and 0 for what only measures
    model: Model[Any]  # the first fold's, if there are folds
    settings: Settings
    record: Record
    stopping: Stopping
    outlook: Outlook
    trials: list[dict[str, Any]]  # those that chose the settings
    trial_loss: float | None = None  # to show, if the stage has no validation of its own
    is_whole: bool = True  # False for a trial of only one of the targets

    @property
    def name(self) -> str:
        return f"Trial {self.trial}" if self.trial else "Fit"

    def fitted(self) -> Fitted | None:
        """The finished rounds, up to the best one under early stopping. None if there are none."""
        record = self.record
        if not record.steps or not self.is_whole:
            return None
        keeps_all = self.stopping.patience is None and self.trial is None
        n_rounds = len(record.steps) if keeps_all else max(record.best_round, 1)
        log = FitLog(
            self.settings | {"n_estimators": n_rounds},
            self.trials,
            {name: np.array(past) for name, past in record.history.items()},
            np.array(record.steps[:n_rounds]),
        )
        return Fitted(replace(self.model, ensemble=self.model.ensemble.first(n_rounds)), log)
