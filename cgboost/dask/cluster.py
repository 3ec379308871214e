"""The client's part in a fit: start it on each worker, watch it, and restart it after a loss."""

from __future__ import annotations

import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import cloudpickle
import dask
from dask.utils import parse_timedelta
from distributed import Client, KilledWorker

from cgboost.dask import partitions
from cgboost.dask.exchange import TICK_SECONDS, Letter, Mailbox
from cgboost.dask.journal import Journal
from cgboost.dask.shard import Order, Outcome
from cgboost.dask.worker import mailbox_key, run_rank
from cgboost.data.messages import warn
from cgboost.estimators.base import Given

_DEFAULT_TIMEOUT = "30 minutes"
_IDLE_SECONDS = 20.0  # with partitions missing and no worker running anything
_CALL_SECONDS = 1.0  # between checks, while a worker has not answered
_MAX_FRUITLESS_ATTEMPTS = 3


class _LostWorkerError(Exception):
    pass


def fit(client: Client, order: Order, journal: Journal, tables: list[Given]) -> Outcome:
    """However this ends, the cluster is left holding nothing of the fit."""
    delayed, blanks = zip(*map(partitions.split, tables), strict=True)
    timeout = parse_timedelta(dask.config.get("cgboost.timeout", _DEFAULT_TIMEOUT))
    with ExitStack() as stack:
        futures = client.compute([part for table in delayed for part in table])
        stack.callback(_cancel, client, futures)
        parts = [futures[: len(delayed[0])], futures[len(delayed[0]) :]]
        n_fruitless, is_restart = 0, False
        while n_fruitless < _MAX_FRUITLESS_ATTEMPTS:
            _wait_for_partitions(client, futures, timeout, is_restart)
            n_rounds, attempt = len(journal.rounds), _Attempt(client, timeout)
            try:
                attempt.start(
                    parts, cloudpickle.dumps((order._replace(past=journal.rounds), blanks))
                )
                return attempt.follow(journal)
            except _LostWorkerError:
                n_fruitless = n_fruitless + 1 if len(journal.rounds) == n_rounds else 0
                is_restart = True
            finally:
                _cancel(client, attempt.ranks + attempt.actors)
    raise RuntimeError(
        f"a worker was lost {n_fruitless} times running before the fit could finish another "
        "round; the workers' logs may show that they ran out of memory"
    )


def _cancel(client: Client, futures: list[Any]) -> None:
    if futures and client.status == "running":
        client.cancel(futures)


def _wait_for_partitions(
    client: Client, futures: list[Any], timeout: float, is_restart: bool
) -> None:
    """Dask rebuilds lost ones by itself, if their graph allows."""
    n_ready, has_warned = -1, False
    last_change = last_busy = time.monotonic()
    while True:
        for future in futures:
            if future.status in ("error", "cancelled"):
                _raise_failure(future, is_restart)
        n_before, n_ready = n_ready, sum(map(bool, client.who_has(futures).values()))
        if n_ready == len(futures):
            return
        now = time.monotonic()
        if n_ready != n_before:
            last_change = last_busy = now
        if now - last_change > timeout:
            raise TimeoutError(
                f"no partition became ready in {timeout:g} seconds, on a cluster of "
                f"{len(client.nthreads())} workers; cgboost.timeout in Dask's configuration "
                "sets the longest wait"
            )
        if any(client.processing().values()):
            last_busy = now
        elif now - last_busy > _IDLE_SECONDS and not has_warned:
            _report_idleness(client, is_restart)
            has_warned = True
        time.sleep(TICK_SECONDS / 4)


def _report_idleness(client: Client, is_restart: bool) -> None:
    cause = (
        "they may be restricted to a worker or resource that is gone, or workers may be paused"
        if client.nthreads()
        else "the cluster has no workers"
    )
    problem = f"no worker has taken up the missing partitions in {_IDLE_SECONDS:g} seconds: {cause}"
    if is_restart:
        raise TimeoutError(
            f"a worker was lost, and {problem}; the estimator keeps the rounds that were finished"
        )
    warn(f"{problem}. The fit is still waiting.")  # an adaptive cluster may take minutes to grow


def _raise_failure(future: Any, is_restart: bool) -> None:
    try:
        future.result()
    except Exception as error:
        if not is_restart:
            raise
        raise RuntimeError(
            "a worker was lost, and its partitions could not be rebuilt from the Dask graph; "
            "the estimator keeps the rounds that were finished"
        ) from error


class _Attempt:
    """One run of the fit, on the workers that hold the partitions now."""

    def __init__(self, client: Client, timeout: float) -> None:
        self.client, self.timeout = client, timeout
        self.addresses: list[str] = []
        self.actors: list[Any] = []
        self.mailboxes: list[Any] = []
        self.ranks: list[Any] = []
        self.next_roll_call = 0.0

    def start(self, parts: list[list[Any]], order: bytes) -> None:
        held = self._holdings(parts)
        self.addresses, name = list(held), uuid.uuid4().hex
        for rank, address in enumerate(held):
            key = mailbox_key(name, rank)
            self.actors.append(self.client.submit(Mailbox, key=key, workers=[address], actor=True))
        self.mailboxes = [self._result(actor.result) for actor in self.actors]
        for rank, address in enumerate(held):
            self.ranks.append(
                self.client.submit(
                    run_rank, rank, self.addresses, name, self.timeout, *held[address],
                    key=f"cgboost-fit-{name}-{rank}", workers=[address],
                )
            )  # fmt: skip
        for rank in range(len(held)):
            self._call(rank, "deliver", "order", Letter(order))

    def _holdings(self, parts: list[list[Any]]) -> dict[str, list[dict[int, Any]]]:
        """For each worker and each table, the partitions by position."""
        held: dict[str, list[dict[int, Any]]] = defaultdict(lambda: [{} for _ in parts])
        holders = self.client.who_has([part for table in parts for part in table])
        for number, table in enumerate(parts):
            for index, part in enumerate(table):
                if not holders[part.key]:
                    raise _LostWorkerError
                held[holders[part.key][0]][number][index] = part
        return held

    def follow(self, journal: Journal) -> Outcome:
        """Needs no timeout of its own: a worker that is kept waiting gives up."""
        while True:
            index = len(journal.rounds)
            if (letter := self._call(0, "take", f"report {index}")) is None:
                continue
            if isinstance(report := letter.content, Outcome):
                return report
            if (stops := journal.enter(report)) is not None:
                self._call(0, "deliver", f"answer {index}", Letter(stops))

    def _call(self, rank: int, method: str, *arguments: Any) -> Any:
        self._check()
        try:
            call = getattr(self.mailboxes[rank], method)(*arguments)
        except RuntimeError as error:  # Dask knows that the actor is lost
            raise _LostWorkerError from error
        return self._result(call.result)

    def _result(self, result: Callable[[float], Any]) -> Any:
        deadline = time.monotonic() + self.timeout
        while time.monotonic() < deadline:
            try:
                with suppress(TimeoutError):
                    return result(_CALL_SECONDS)
            except OSError as error:
                self._check()
                raise _LostWorkerError from error
            self._check()
        raise TimeoutError(f"a worker did not answer for {self.timeout:g} seconds")

    def _check(self) -> None:
        """Raises a worker's error, or says that one is lost."""
        has_failed = any(future.status not in ("pending", "finished") for future in self.ranks)
        if has_failed or time.monotonic() > self.next_roll_call:
            if not set(self.addresses) <= set(self.client.nthreads()):
                raise _LostWorkerError
            self.next_roll_call = time.monotonic() + TICK_SECONDS
        if any(actor.status != "finished" for actor in self.actors[: len(self.mailboxes)]):
            raise _LostWorkerError
        for rank in self.ranks:
            if rank.status == "error" and not isinstance(rank.exception(), KilledWorker):
                rank.result()
        if has_failed or any(map(_was_stopped, self.ranks)):
            raise _LostWorkerError


def _was_stopped(rank: Any) -> bool:
    with suppress(TimeoutError):
        return rank.status == "finished" and not rank.result(_CALL_SECONDS)
    return False
