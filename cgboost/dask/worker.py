"""The task that each worker runs for the length of a fit, and the handlers that carry its letters.

A letter is a message from the client or from another worker. It waits in the task's mailbox, which
lives as long as the task. The mailbox is not a Dask actor, because a worker that holds an actor
cannot retire.
"""

from __future__ import annotations

import asyncio
import pickle
import traceback
from collections import deque
from concurrent.futures import Future
from typing import Any, NamedTuple

from distributed import Worker, get_worker, secede
from distributed.core import Status
from distributed.protocol import to_serialize

from cgboost.dask.exchange import Exchange, Letter, Mailbox
from cgboost.dask.partitions import join
from cgboost.dask.shard import fit_shard

_MAILBOXES: dict[str, Mailbox] = {}  # keyed by task, since workers may share a process


class Rank(NamedTuple):
    """One of the workers that take part in a fit."""

    address: str
    worker_id: str  # a worker that restarts may have the same address
    key: str  # the key of its task


def add_handlers(dask_worker: Worker) -> str:
    """Let the worker receive and hand over letters, and return its id."""
    dask_worker.handlers.update(cgboost_deliver=_deliver, cgboost_take=_take)
    return str(dask_worker.id)


def _deliver(key: str, tag: str, letter: Letter) -> bool:
    """Put the letter in a task's mailbox. Return False if that task is not running."""
    if (mailbox := _MAILBOXES.get(key)) is not None:
        mailbox.put(tag, letter)
    return mailbox is not None


async def _take(key: str, tag: str) -> Any:
    mailbox = _MAILBOXES.get(key) or Mailbox()  # an empty one still makes the caller wait a tick
    return to_serialize(await asyncio.to_thread(mailbox.take, tag))


class _StoppedError(Exception):
    """Raised when the fit is over or cancelled, or when another worker cannot be reached."""


class _WorkerExchange(Exchange):
    def __init__(self, rank: int, ranks: list[Rank], timeout: float) -> None:
        super().__init__(rank, len(ranks), Mailbox(), timeout)
        self.worker, self.ranks, self.own = get_worker(), ranks, ranks[rank]
        self.in_transit: deque[Future[bool]] = deque()

    def post(self, rank: int, tag: str, letter: Letter) -> None:
        self.check()
        address, _, key = self.ranks[rank]
        # The reply is never used, but without one a letter that was lost would go unnoticed.
        call = self.worker.rpc(address).cgboost_deliver(
            key=key, tag=tag, letter=to_serialize(letter)
        )
        self.in_transit.append(
            asyncio.run_coroutine_threadsafe(call, self.worker.loop.asyncio_loop)
        )

    def check(self) -> None:
        # Dask cannot stop a running task, but it marks the task if the client cancels, or dies.
        task = self.worker.state.tasks.get(self.own.key)
        is_wanted = task is not None and task.state in ("executing", "long-running")
        is_closing = self.worker.status in (Status.closing, Status.closed, Status.failed)
        if not is_wanted or is_closing or self.worker.id != self.own.worker_id:
            raise _StoppedError
        while self.in_transit and self.in_transit[0].done():
            try:
                self.in_transit.popleft().result()
            except OSError as error:
                raise _StoppedError from error

    def wait_for_client(self, tag: str) -> Any:
        """Wait for the client's letter, with no timeout: if it gives up, it cancels the task."""
        while (letter := self.mailbox.take(tag)) is None:
            self.check()
        return letter.content


def run_rank(rank: int, ranks: list[Rank], timeout: float, *parts: dict[int, list[Any]]) -> None:
    """Fit on this worker's rows, then wait until the client cancels the task.

    `parts` holds the partitions to train on, and then those to validate on.
    """
    exchange = _WorkerExchange(rank, ranks, timeout)
    secede()  # otherwise two fits could each hold a thread that the other needs to start
    try:
        exchange.check()
        _MAILBOXES[exchange.own.key] = exchange.mailbox
        request, blanks = pickle.loads(exchange.wait_for_client("request"))
        if request.plan["n_jobs"] is None:
            request = request._replace(
                plan=request.plan.with_values(n_jobs=exchange.worker.state.nthreads)
            )
        fit_shard(request, exchange, *map(join, parts, blanks))
        exchange.wait_for_client("nothing")  # the client may still have reports to collect
    except _StoppedError:
        pass
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # the frames would keep the rows in memory
        raise
    finally:
        _MAILBOXES.pop(exchange.own.key, None)
