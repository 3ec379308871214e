"""A run of rounds as the user follows it: a trial, or the final fit."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cgboost.boosting.loop import Record, Stopping
from cgboost.model.fitted import FitLog, Fitted, Model


class Heading(NamedTuple):
    """How a stage is shown."""

    trial: int | None  # counted from 1; None for the final fit
    start: float  # the share of the fit that is done before it
    stop: float
    n_rounds: int  # that are expected
    trial_loss: float | None = None  # to show, if the stage has no validation of its own

    @property
    def name(self) -> str:
        return f"Trial {self.trial}" if self.trial else "Fit"

    def share_done(self, n_done: int) -> float:
        return self.start + (self.stop - self.start) * min(n_done / max(self.n_rounds, 1), 1)


class Stage(NamedTuple):
    """Its model and its record grow with each round."""

    heading: Heading | None  # None if it only measures, and nobody hears of it
    model: Model[Any]  # the first fold's, if there are folds
    log: FitLog  # with the settings, and the trials that chose them
    record: Record
    stopping: Stopping
    is_whole: bool  # False for a trial of only one of the targets

    @property
    def is_trial(self) -> bool:
        return self.heading is None or self.heading.trial is not None

    def fitted(self) -> Fitted | None:
        """The finished rounds, up to the best one under early stopping. None if there are none."""
        record = self.record
        if not record.steps or not self.is_whole:
            return None
        keeps_all = self.stopping.patience is None and not self.is_trial
        n_rounds = len(record.steps) if keeps_all else max(record.best_round, 1)
        log = FitLog(
            self.log.settings | {"n_estimators": n_rounds},
            self.log.trials,
            {name: np.array(past) for name, past in record.history.items()},
            np.array(record.steps[:n_rounds]),
        )
        return Fitted(replace(self.model, ensemble=self.model.ensemble.first(n_rounds)), log)
