"""The client's part in a fit: it starts the workers, watches them, and restarts if one is lost."""

from __future__ import annotations

import asyncio
import concurrent.futures
import time
import uuid
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from typing import Any

import cloudpickle
import dask
from dask.utils import parse_timedelta
from distributed import Client, KilledWorker
from distributed.protocol import to_serialize

from cgboost.dask import partitions
from cgboost.dask.exchange import TICK_SECONDS, Letter
from cgboost.dask.journal import Journal
from cgboost.dask.shard import Outcome, Request
from cgboost.dask.worker import Rank, add_handlers, run_rank
from cgboost.data.messages import warn
from cgboost.training.plan import Given

_DEFAULT_TIMEOUT = "30 minutes"
_IDLE_SECONDS = 20.0  # how long the fit waits for a worker to start before it reports the delay
_MAX_FRUITLESS_ATTEMPTS = 3
_TIMEOUT_HINT = "cgboost.timeout in Dask's configuration sets the longest wait"


class _LostWorkerError(Exception):
    pass


def fit(client: Client, request: Request, journal: Journal, tables: list[Given]) -> Outcome:
    """Run the fit on the cluster. However it ends, the workers release all that it used."""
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
                request = request._replace(past=journal.rounds, seconds=journal.host.seconds())
                attempt.start(parts, cloudpickle.dumps((request, blanks)))
                return attempt.follow(journal)
            except _LostWorkerError:
                n_fruitless = n_fruitless + 1 if len(journal.rounds) == n_rounds else 0
                is_restart = True
            finally:
                _cancel(client, attempt.tasks)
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
    """Wait until every partition is on a worker. Dask rebuilds lost ones if their graph allows."""
    n_ready, has_warned = -1, False
    last_change = last_busy = time.monotonic()
    while True:
        for future in futures:
            if _has_failed(future):
                _raise_failure(future, is_restart)
        n_before, n_ready = n_ready, sum(map(bool, client.who_has(futures).values()))
        if n_ready == len(futures):
            return
        now = time.monotonic()
        if n_ready != n_before:
            last_change = last_busy = now
        statuses = _statuses(client)
        if now - last_change > timeout:
            raise TimeoutError(
                f"no partition became ready in {timeout:g} seconds, on a cluster of "
                f"{len(statuses)} workers{_note_of_stalled(statuses)}; {_TIMEOUT_HINT}"
            )
        if any(keys and statuses.get(at) == "running" for at, keys in client.processing().items()):
            last_busy = now
        elif now - last_busy > _IDLE_SECONDS and not has_warned:
            _report_idleness(statuses, is_restart)
            has_warned = True
        time.sleep(TICK_SECONDS / 4)


def _statuses(client: Client) -> dict[str, str]:
    workers = client.scheduler_info(n_workers=-1)["workers"]
    return {address: worker["status"] for address, worker in workers.items()}


def _note_of_stalled(statuses: dict[str, str]) -> str:
    stalled = [f"{address} is {it}" for address, it in statuses.items() if it != "running"]
    cause = "; Dask pauses a worker that is short of memory" * ("paused" in statuses.values())
    return f" ({', '.join(stalled)}{cause})" if stalled else ""


def _report_idleness(statuses: dict[str, str], is_restart: bool) -> None:
    cause = (
        "they may be restricted to a worker or resource that is gone or not running"
        if "running" in statuses.values()
        else "the cluster has no running workers"
    ) + _note_of_stalled(statuses)
    problem = f"no worker has taken up the missing partitions in {_IDLE_SECONDS:g} seconds: {cause}"
    if is_restart:
        raise TimeoutError(
            f"a worker was lost, and {problem}; the estimator keeps the rounds that were finished"
        )
    warn(f"{problem}. The fit is still waiting.")  # an adaptive cluster may take minutes to grow


def _has_failed(future: Any) -> bool:
    return future.status in ("error", "cancelled")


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
        self.ranks: list[Rank] = []
        self.tasks: list[Any] = []  # a future for each rank
        self.parts: list[Any] = []
        self.next_roll_call = 0.0

    def start(self, parts: list[list[Any]], request: bytes) -> None:
        self.parts = [part for table in parts for part in table]
        held, name = self._holdings(parts), uuid.uuid4().hex
        try:
            ids = self.client.run(add_handlers, workers=list(held))
        except OSError as error:
            raise _LostWorkerError from error
        self.ranks = [Rank(at, ids[at], f"cgboost-fit-{name}-{i}") for i, at in enumerate(held)]
        # This overrides the user's annotations. A task that is retried, or moved to another
        # worker, would be out of step with the rest.
        with dask.annotate(retries=0, allow_other_workers=False):
            for index, (address, _, key) in enumerate(self.ranks):
                self.tasks.append(
                    self.client.submit(
                        partial(run_rank, index, self.ranks, self.timeout), *held[address],
                        key=key, workers=[address],
                    )
                )  # fmt: skip
        self._wait_for_mailboxes()
        for rank in self.ranks:
            self._deliver(rank, "request", request)

    def _holdings(self, parts: list[list[Any]]) -> dict[str, list[dict[int, Any]]]:
        """Map each worker to the partitions that it holds of each table, keyed by position."""
        held: dict[str, list[dict[int, Any]]] = defaultdict(lambda: [{} for _ in parts])
        holders, statuses = self.client.who_has(self.parts), _statuses(self.client)
        for number, table in enumerate(parts):
            for index, part in enumerate(table):
                if not holders[part.key]:
                    raise _LostWorkerError
                address = max(holders[part.key], key=lambda at: statuses.get(at) == "running")
                held[address][number][index] = part
        return held

    def _wait_for_mailboxes(self) -> None:
        """Wait until every task can receive letters, since none may start the fit before then."""
        start, has_warned, absent = time.monotonic(), False, self.ranks
        while absent := [rank for rank in absent if not self._deliver(rank, "greeting", None)]:
            waited = time.monotonic() - start
            if waited > self.timeout:
                raise TimeoutError(f"{self._describe(absent, self.timeout)}; {_TIMEOUT_HINT}")
            if waited > _IDLE_SECONDS and not has_warned:
                warn(f"{self._describe(absent, _IDLE_SECONDS)}. The fit is still waiting.")
                has_warned = True
            time.sleep(TICK_SECONDS / 4)

    def _describe(self, absent: list[Rank], seconds: float) -> str:
        addresses = [rank.address for rank in absent]
        statuses = {at: it for at, it in _statuses(self.client).items() if at in addresses}
        cause = _note_of_stalled(statuses) or " (other tasks may be taking every thread)"
        return f"the fit has not started on {', '.join(addresses)} in {seconds:g} seconds{cause}"

    def follow(self, journal: Journal) -> Outcome:
        """Collect the first worker's reports until the fit ends.

        This needs no timeout, because a worker that is kept waiting raises an error itself.
        """
        first = self.ranks[0]
        while True:
            index = len(journal.rounds)
            if (letter := self._call(first, op="cgboost_take", tag=f"report {index}")) is None:
                continue
            if isinstance(report := letter.content, Outcome):
                return report
            if (stops := journal.enter(report)) is not None:
                self._deliver(first, f"answer {index}", stops)

    def _deliver(self, rank: Rank, tag: str, content: Any) -> bool:
        letter = to_serialize(Letter(content))
        return bool(self._call(rank, op="cgboost_deliver", tag=tag, letter=letter))

    def _call(self, rank: Rank, **message: Any) -> Any:
        """Call a worker through the scheduler, since a client often cannot reach it directly."""
        self._check()
        call = asyncio.run_coroutine_threadsafe(
            self.client.scheduler.proxy(worker=rank.address, msg=message | {"key": rank.key}),
            self.client.loop.asyncio_loop,
        )
        deadline = time.monotonic() + self.timeout
        while not concurrent.futures.wait([call], TICK_SECONDS).done:
            self._check()
            if time.monotonic() > deadline:
                raise TimeoutError(
                    f"{rank.address} did not answer for {self.timeout:g} seconds; {_TIMEOUT_HINT}"
                )
        try:
            return call.result()
        except OSError as error:
            self._check()
            raise _LostWorkerError from error

    def _check(self) -> None:
        """Raise a worker's error, or `_LostWorkerError` if a worker or a partition has gone."""
        has_ended = any(task.status != "pending" for task in self.tasks)
        if has_ended or time.monotonic() > self.next_roll_call:
            are_present = {rank.address for rank in self.ranks} <= set(self.client.nthreads())
            if not are_present or any(map(_has_failed, self.parts)):
                raise _LostWorkerError
            self.next_roll_call = time.monotonic() + TICK_SECONDS
        if has_ended:
            for task in self.tasks:
                if task.status == "error" and not isinstance(task.exception(), KilledWorker):
                    task.result()
            raise _LostWorkerError
