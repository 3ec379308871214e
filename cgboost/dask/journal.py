"""The rounds that a fit has finished, trials included.

The first worker reports each one to the client. After a restart the workers run the same fit from
the top, but take those rounds as read, so that patience and the choice of trials come out the same.
"""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, NamedTuple

from cgboost.boosting.booster import Booster, mean_loss
from cgboost.boosting.loop import Record, asks_to_stop
from cgboost.boosting.progress import Callback, Progress, ProgressBar
from cgboost.dask.exchange import Exchange, Letter
from cgboost.data.table import Table
from cgboost.estimators.defaults import Settings
from cgboost.estimators.training import FINAL_STAGE, keep_rounds, own_callbacks
from cgboost.model.ensemble import Ensemble
from cgboost.model.tree import Tree

if TYPE_CHECKING:
    from cgboost.estimators.base import Boosting


class Move(NamedTuple):
    """What a round added to one model."""

    members: list[Tree]
    steps: list[float]


class Round(NamedTuple):
    moves: list[Move]  # one for each fold
    is_last: bool = False  # by a callback's wish


class Opening(NamedTuple):
    """Where a trial, or the final fit, starts from."""

    attributes: dict[str, Any]
    settings: Settings
    model: Ensemble[Tree]
    record: Record


class Report(NamedTuple):
    moves: list[Move]
    progress: Progress
    stage: tuple[str, bool, float | None]  # as for a progress bar
    opening: Opening | None  # with a stage's first round


class Reporter(ProgressBar):
    """The workers' side. It stands in for the progress bar, which hears of every round."""

    def __init__(self, exchange: Exchange, past: list[Round], has_callbacks: bool) -> None:
        super().__init__(verbose=False)
        self.exchange, self.past, self.has_callbacks = exchange, past, has_callbacks
        self.n_rounds = 0
        self.moves: list[Move] = []
        self.opening: Opening | None = None
        self.traffic: list[tuple[int, int]] = []

    def move_to_replay(self) -> Move | None:
        if self.n_rounds >= len(self.past):
            return None
        return self.past[self.n_rounds].moves[len(self.moves)]

    def stage(self, name: str, knows_length: bool, loss: float | None = None) -> list[Callback]:
        return [lambda progress: self._end_round(progress, (name, knows_length, loss))]

    def report(self, news: object) -> None:
        """Leave it for the client to collect: a round's report, or at the end the outcome."""
        if self.exchange.rank == 0:
            self.exchange.mailbox.put(f"report {self.n_rounds}", Letter(news))

    def _end_round(self, progress: Progress, stage: tuple[str, bool, float | None]) -> bool:
        index = self.n_rounds
        if index >= len(self.past):
            self.report(Report(self.moves, progress, stage, self.opening))
        self.n_rounds, self.moves, self.opening = index + 1, [], None
        if index < len(self.past):
            return self.past[index].is_last
        exchange = self.exchange
        self.traffic.append((exchange.n_exchanges, exchange.bytes_sent))
        if not self.has_callbacks or stage[0] != FINAL_STAGE:
            exchange.check()  # a lone worker never waits, but must still notice a cancelled fit
            return False
        return not exchange.all(exchange.rank > 0 or not exchange.receive(f"answer {index}"))


class ReportingBooster(Booster[Tree]):
    def __init__(self, reporter: Reporter, table: Table, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.reporter, self.table = reporter, table

    def advance(self) -> list[float]:
        move = self.reporter.move_to_replay()
        if move is None:
            steps = super().advance()
            move = Move(self.model.rounds[-1], steps)
        else:
            self.model.add_round(move.members, self.table, self.scores, self.pool)
            self.loss = mean_loss(self.heads, self.scores)
            self.model.rounds.append(move.members)
        self.reporter.moves.append(move)
        return move.steps


class Journal:
    """The client's side: it shows progress, runs the callbacks, and can keep an unfinished fit."""

    def __init__(self, estimator: Boosting) -> None:
        self.estimator, self.callbacks = estimator, own_callbacks(estimator)
        self.bar = ProgressBar(estimator.verbose)
        self.rounds: list[Round] = []
        self.current: Opening | None = None  # its model and record grow with each report

    def enter(self, report: Report) -> bool | None:
        """Returns whether to stop, if the workers are waiting to be told."""
        current = self.current = report.opening or self.current
        assert current is not None
        figures = {
            name: figure
            for name, figure in report.progress._asdict().items()
            if name.endswith("_loss") and figure is not None
        }
        current.model.rounds.append(report.moves[0].members)
        current.record.add(figures, report.moves[0].steps)
        if "validation_loss" in figures:
            current.record.judge(figures, [])
        callbacks = self.callbacks if report.stage[0] == FINAL_STAGE else []
        is_last = asks_to_stop(callbacks + self.bar.stage(*report.stage), report.progress)
        self.rounds.append(Round(report.moves, is_last))
        return is_last if callbacks else None

    def keep_finished_rounds(self) -> None:
        if self.current is None:
            return
        attributes, settings, model, record = self.current
        vars(self.estimator).update({"trials_": []} | attributes)
        keeps_best = record.best_round and self.estimator.n_iter_no_change is not None
        n_rounds = record.best_round if keeps_best else len(record.steps)
        keep_rounds(self.estimator, model, record, settings, n_rounds)


def opening(
    attributes: dict[str, Any], settings: Settings, model: Ensemble[Tree], record: Record
) -> Opening:
    """A copy that the rounds to come will not change."""
    model = copy.copy(model)
    model.rounds = list(model.rounds)
    return Opening(attributes, settings, model, copy.deepcopy(record))
