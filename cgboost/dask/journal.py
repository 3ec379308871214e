"""The rounds that a fit has finished, trials included.

The first worker reports each one to the client. After a restart the workers run the same fit from
the top, but take those rounds as read, so that patience and the choice of trials come out the same.
"""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any, NamedTuple

from cgboost.boosting.booster import Booster, mean_loss
from cgboost.boosting.loop import asks_to_stop
from cgboost.boosting.progress import Callback, Progress
from cgboost.dask.exchange import Exchange, Letter
from cgboost.model.fitted import Fitted
from cgboost.model.tree import Tree
from cgboost.training.host import Host
from cgboost.training.stage import FINAL, Stage


class Move(NamedTuple):
    """What a round added to one model."""

    members: list[Tree]
    steps: list[float]


class Round(NamedTuple):
    moves: list[Move]  # one for each fold
    is_last: bool = False  # by a callback's wish


class Report(NamedTuple):
    moves: list[Move]
    progress: Progress
    opening: Stage | None  # with a stage's first round: the stage as it was before that round


class Reporter:
    """The workers' side, which hears of every round as a callback."""

    def __init__(self, exchange: Exchange, past: list[Round], has_callbacks: bool) -> None:
        self.exchange, self.past, self.has_callbacks = exchange, past, has_callbacks
        self.n_rounds = 0
        self.moves: list[Move] = []
        self.opening: Stage | None = None
        self.traffic: list[tuple[int, int]] = []

    def move_to_replay(self) -> Move | None:
        if self.n_rounds >= len(self.past):
            return None
        return self.past[self.n_rounds].moves[len(self.moves)]

    def callback(self, stage: Stage) -> Callback:
        ensemble = stage.model.ensemble
        unchanging = replace(stage.model, ensemble=ensemble.first(len(ensemble.rounds)))
        self.opening = stage._replace(model=unchanging, record=copy.deepcopy(stage.record))
        return lambda progress: self._end_round(progress, stage.name == FINAL)

    def report(self, news: object) -> None:
        """Leave it for the client to collect: a round's report, or at the end the outcome."""
        if self.exchange.rank == 0:
            self.exchange.mailbox.put(f"report {self.n_rounds}", Letter(news))

    def _end_round(self, progress: Progress, is_final: bool) -> bool:
        index = self.n_rounds
        if index >= len(self.past):
            self.report(Report(self.moves, progress, self.opening))
        self.n_rounds, self.moves, self.opening = index + 1, [], None
        if index < len(self.past):
            return self.past[index].is_last
        exchange = self.exchange
        self.traffic.append((exchange.n_exchanges, exchange.bytes_sent))
        if not self.has_callbacks or not is_final:
            exchange.check()  # a lone worker never waits, but must still notice a cancelled fit
            return False
        return not exchange.all(exchange.rank > 0 or not exchange.receive(f"answer {index}"))


class ReportingBooster(Booster[Tree]):
    def __init__(self, reporter: Reporter, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.reporter = reporter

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

    def __init__(self, host: Host) -> None:
        self.host = host
        self.rounds: list[Round] = []
        self.stage: Stage | None = None  # its model and record grow with each report
        self.callbacks: list[Callback] = []

    def enter(self, report: Report) -> bool | None:
        """Returns whether to stop, if the workers are waiting to be told."""
        if report.opening is not None:
            self.stage, self.callbacks = report.opening, self.host.callbacks(report.opening)
        assert self.stage is not None
        figures = {
            name: figure
            for name, figure in report.progress._asdict().items()
            if name.endswith("_loss") and figure is not None
        }
        self.stage.model.ensemble.rounds.append(report.moves[0].members)
        self.stage.record.add(figures, report.moves[0].steps)
        if "validation_loss" in figures:
            self.stage.record.judge(figures, [])
        is_last = asks_to_stop(self.callbacks, report.progress)
        self.rounds.append(Round(report.moves, is_last))
        return is_last if self.host.plan.callbacks and self.stage.name == FINAL else None

    def fitted(self) -> Fitted | None:
        """What an unfinished fit has so far."""
        return None if self.stage is None else self.stage.fitted()
