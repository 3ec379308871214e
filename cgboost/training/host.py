"""Where a fit runs. This host has every row; a cluster's worker overrides what differs there."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from cgboost.boosting.booster import Booster
from cgboost.boosting.progress import Callback, ProgressBar
from cgboost.data.dataset import Dataset
from cgboost.runtime.arrays import Array, Floats, Rows
from cgboost.runtime.peers import ALONE, Peers
from cgboost.training import spread
from cgboost.training.folds import Deck
from cgboost.training.plan import Given, Plan
from cgboost.training.stage import FINAL, Stage


class Host:
    peers: Peers = ALONE
    most_automatic_folds = 5
    waiting_work = 0  # what a tree costs beyond its cells, counted in cells

    def __init__(self, plan: Plan) -> None:
        self.plan, self.bar = plan, ProgressBar(plan["verbose"])

    def naming_rows(self, given: Given) -> AbstractContextManager[None]:
        """Inside this, errors name the rows of `given` as the user knows them."""
        return nullcontext()

    def row_numbers(self, given: Given, is_kept: Array, n_columns: int) -> Rows | None:
        """Each kept row's place in the whole table, where that is not its position here."""
        return None

    def deck(self, data: Dataset, classes: Array | None, key: int) -> Deck:
        return Deck(data.table.n_rows, classes, data.groups, key)

    def booster(self, *arguments: Any) -> Booster[Any]:
        return Booster(*arguments)

    def callbacks(self, stage: Stage) -> list[Callback]:
        """What hears of each round of a stage that is about to start."""
        is_final = stage.name == FINAL
        knows_length = is_final and stage.stopping.patience is None
        own = self.plan.callbacks if is_final else []
        return own + self.bar.stage(stage.name, knows_length, stage.trial_loss)

    def calibration_sample(
        self, data: Dataset, rows: Array, raw: Floats, key: int
    ) -> tuple[Dataset, Floats]:
        """Enough of these held-out rows to calibrate intervals on, with their raw scores."""
        used = spread.calibration_rows(len(rows), key)
        return data.take(rows[used]), raw[:, used]

    def close(self) -> None:
        self.bar.close()
