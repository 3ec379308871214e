"""Where a fit runs. This host has every row; a cluster's worker overrides what differs there."""

from __future__ import annotations

import functools
import time
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from cgboost.boosting.booster import Booster
from cgboost.boosting.loop import asks_to_stop
from cgboost.boosting.progress import Callback, Progress, ProgressBar
from cgboost.data.dataset import Dataset
from cgboost.model.fitted import Fitted
from cgboost.runtime._random import random_words
from cgboost.runtime.arrays import Array, Floats, Rows
from cgboost.runtime.peers import ALONE, Peers
from cgboost.training.plan import Given, Plan
from cgboost.training.progress import Heading, Stage
from cgboost.training.validation.folds import Shuffle


class Host:
    peers: Peers = ALONE
    is_cluster = False
    most_automatic_folds = 5
    waiting_work = 0  # what a tree costs beyond its cells, counted in cells

    def __init__(self, plan: Plan, started: float) -> None:
        """`started` is when `fit` was called, by `time.perf_counter`."""
        self.plan, self.started, self.bar = plan, started, ProgressBar(plan["verbose"])
        self.stage: Stage | None = None
        self.best_trial: Fitted | None = None
        self.n_steps = 0

    def seconds(self) -> float:
        """Since `fit` was called. Only a fit with a time limit may ask."""
        return time.perf_counter() - self.started

    def naming_rows(self, given: Given) -> AbstractContextManager[None]:
        """Inside this, errors name the rows of `given` as the user knows them."""
        return nullcontext()

    def row_numbers(self, given: Given, is_kept: Array, n_columns: int) -> Rows | None:
        """Each kept row's place in the whole table, where that is not its position here."""
        return None

    def shuffle(self, data: Dataset, classes: Array | None, key: int) -> Shuffle:
        return Shuffle(data.table.n_rows, classes, data.groups, key)

    def booster(self, *arguments: Any) -> Booster[Any]:
        return Booster(*arguments)

    def sample(
        self, data: Dataset, rows: Array, beside: Floats, most: int, key: int
    ) -> tuple[Dataset, Floats]:
        """Up to `most` of these rows, all in one place, and their columns of `beside`."""
        words = random_words(key, len(rows))
        used = (
            np.sort(np.argpartition(words, most)[:most])
            if most < len(rows)
            else np.arange(len(rows))
        )
        return data.take(rows[used]), beside[:, used]

    def callbacks(self, stage: Stage) -> list[Callback]:
        """What hears of each round of a stage that is about to start."""
        if (heading := stage.heading) is None:
            return []
        self.stage = stage
        own, verbose = self.plan.callbacks(stage.is_trial), self.plan["verbose"]
        period = 0 if isinstance(verbose, str) or verbose < 2 else verbose
        if not (own or period or self.bar.is_wanted or self.plan["callbacks"]):
            return []

        def hear(progress: Progress) -> bool:
            self.n_steps += 1
            progress = progress._replace(trial=heading.trial, step=self.n_steps)
            if period and not progress.round % period:
                print(f"{heading.name}, round {progress.round}: {self._figures(heading, progress)}")
            if self.bar.is_wanted:
                self._show(heading, progress)
            with self.plan.showing(functools.cache(stage.fitted)) if own else nullcontext():
                return asks_to_stop(own, progress)

        return [hear]

    def _show(self, heading: Heading, progress: Progress) -> None:
        done, limit = heading.share_done(progress.round), self.plan["time_limit"]
        if limit is not None:
            done = max(done, self.seconds() / limit)
        self.bar.show(heading.name, done, self._figures(heading, progress).rpartition(", ")[2])

    def _figures(self, heading: Heading, progress: Progress) -> str:
        in_words, held = self.plan.losses[0]._in_words, progress.validation_loss
        held = heading.trial_loss if held is None else held
        figures = [f"training {in_words(progress.train_loss)}"]
        figures += [] if held is None else [f"validation {in_words(held)}"]
        score = progress.validation_score
        return ", ".join(figures + ([] if score is None else [f"validation score {score:.5g}"]))

    def unfinished(self, keeps_trials: bool, has_earlier_model: bool) -> Fitted | None:
        """What is worth keeping of a fit that has ended with an exception."""
        stage = self.stage
        if stage is not None and not stage.is_trial and stage.record.steps:
            return stage.fitted()
        if not keeps_trials or stage is None:
            return None
        return self.best_trial or (None if has_earlier_model else stage.fitted())
