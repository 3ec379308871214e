"""The rounds that a fit has finished, trials included.

The first worker reports each one to the client. After a restart the workers run the same fit from
the top, but take those rounds as read, so that patience and the choice of trials come out the same.
"""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any, NamedTuple

from cgboost.boosting.booster import Booster
from cgboost.boosting.loop import asks_to_stop
from cgboost.boosting.progress import Callback, Progress
from cgboost.dask.exchange import Exchange, Letter
from cgboost.model.fitted import Fitted
from cgboost.model.tree import Tree
from cgboost.training.host import Host
from cgboost.training.progress import Stage


class Move(NamedTuple):
    """What a round added to one model."""

    members: list[Tree]
    steps: list[float]


class Round(NamedTuple):
    moves: list[Move]  # one for each forest that it added to
    readings: list[float]  # of the clock, since the round before
    is_last: bool = False  # by a callback's wish


class Report(NamedTuple):
    round: Round
    added: Move  # to the stage's model
    progress: Progress
    opening: Stage | None  # with a stage's first round: the stage as it was before that round
    best_trial: Fitted | None  # the best finished trial's model, if the client lacks it


class Reporter:
    """The workers' side, which hears of every round as a callback."""

    def __init__(self, exchange: Exchange, past: list[Round], listens: tuple[bool, bool]) -> None:
        """`listens` says whether the client has callbacks for the final fit, and for trials."""
        self.exchange, self.past, self.listens = exchange, past, listens
        self.readings: list[float] = []
        self.best_trial: Fitted | None = None
        self.sent_trial: Fitted | None = None
        self.n_rounds = 0
        self.moves: list[Move] = []
        self.opening: Stage | None = None
        self.traffic: list[tuple[int, int]] = []

    def move_to_replay(self) -> Move | None:
        if self.n_rounds >= len(self.past):
            return None
        return self.past[self.n_rounds].moves[len(self.moves)]

    def reading(self, seconds: float) -> float:
        """The first worker's clock decides for all. A replayed round gets its old readings."""
        if self.n_rounds < len(self.past):
            self.readings.append(self.past[self.n_rounds].readings[len(self.readings)])
        else:
            self.readings.append(self.exchange.gather(seconds)[0])
        return self.readings[-1]

    def callback(self, stage: Stage, best_trial: Fitted | None) -> Callback:
        self.best_trial = best_trial
        ensemble = stage.model.ensemble
        unchanging = replace(stage.model, ensemble=ensemble.first(len(ensemble.rounds)))
        self.opening = stage._replace(model=unchanging, record=copy.deepcopy(stage.record))
        return lambda progress: self._end_round(progress, stage)

    def report(self, news: object) -> None:
        """Leave it for the client to collect: a round's report, or at the end the outcome."""
        if self.exchange.rank == 0:
            self.exchange.mailbox.put(f"report {self.n_rounds}", Letter(news))

    def _end_round(self, progress: Progress, stage: Stage) -> bool:
        index = self.n_rounds
        if index >= len(self.past):
            added = Move(stage.model.ensemble.rounds[-1], stage.record.steps[-1])
            best = None if self.best_trial is self.sent_trial else self.best_trial
            self.report(
                Report(Round(self.moves, self.readings), added, progress, self.opening, best)
            )
            self.sent_trial = self.best_trial
        self.n_rounds, self.moves, self.readings, self.opening = index + 1, [], [], None
        if index < len(self.past):
            return self.past[index].is_last
        exchange = self.exchange
        self.traffic.append((exchange.n_exchanges, exchange.bytes_sent))
        if stage.heading is None or not self.listens[stage.is_trial]:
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
            self.take_round(move.members)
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
        self.host.best_trial = report.best_trial or self.host.best_trial
        figures = {
            name: figure
            for name, figure in report.progress._asdict().items()
            if name.endswith("_loss") and figure is not None
        }
        self.stage.model.ensemble.rounds.append(report.added.members)
        self.stage.record.add(figures, report.added.steps)
        if "validation_loss" in figures:
            self.stage.record.keep_best(figures, [])
        is_last = asks_to_stop(self.callbacks, report.progress)
        self.rounds.append(report.round._replace(is_last=is_last))
        is_heard = self.stage.heading and self.host.plan.callbacks(self.stage.is_trial)
        return is_last if is_heard else None
