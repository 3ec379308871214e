"""The task that each worker runs for the length of a fit."""

from __future__ import annotations

import pickle
import traceback
from typing import Any

from distributed import Actor, get_worker, secede

from cgboost.dask.exchange import Exchange, Letter, Mailbox
from cgboost.dask.partitions import join
from cgboost.dask.shard import fit_shard


class _StoppedError(Exception):
    """The fit was cancelled, or another worker is out of reach."""


class _ActorExchange(Exchange):
    def __init__(self, rank: int, addresses: list[str], name: str, timeout: float) -> None:
        # The task must not depend on the actors, or it would keep them alive.
        self.mailboxes = [
            Actor(Mailbox, address, mailbox_key(name, i)) for i, address in enumerate(addresses)
        ]
        self.actors, self.key = get_worker().state.actors, mailbox_key(name, rank)
        super().__init__(rank, len(addresses), self.actors[self.key], timeout)
        self.in_transit: list[Any] = []

    def post(self, rank: int, tag: str, letter: Letter) -> None:
        try:
            self.in_transit.append(self.mailboxes[rank].deliver(tag, letter))
        except RuntimeError as error:  # Dask knows that the actor is lost
            raise _StoppedError from error

    def check(self) -> None:
        # Dask cannot stop a running task, but it drops the actor if the client cancels, or dies.
        if self.key not in self.actors:
            raise _StoppedError
        while self.in_transit and self.in_transit[0].done():
            try:
                self.in_transit.pop(0).result()
            except OSError as error:
                raise _StoppedError from error


def mailbox_key(name: str, rank: int) -> str:
    return f"cgboost-mailbox-{name}-{rank}"


def run_rank(
    rank: int, addresses: list[str], name: str, timeout: float, *parts: dict[int, list[Any]]
) -> bool:
    """`parts` are the partitions to train on, then to validate on. False if it was stopped."""
    exchange = _ActorExchange(rank, addresses, name, timeout)
    secede()  # or two fits could each hold a thread that the other needs to start
    try:
        order, blanks = pickle.loads(exchange.receive("order"))
        if order.parameters["n_jobs"] is None:
            order.parameters["n_jobs"] = get_worker().state.nthreads
        fit_shard(order, exchange, *map(join, parts, blanks))
    except _StoppedError:
        return False
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # or they would keep the shard's arrays alive
        raise
    return True
