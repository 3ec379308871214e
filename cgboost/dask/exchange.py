"""Merges the workers' values by messages between their mailboxes."""

from __future__ import annotations

import math
import pickle
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from cgboost.runtime.peers import Peers, Value

TICK_SECONDS = 0.2  # how long any wait goes without checking that it can still end


@dataclass
class Letter:
    """Has Dask pickle the content whole, which it does without copying the arrays."""

    content: Any

    def size(self) -> int:
        arrays: list[pickle.PickleBuffer] = []
        rest = pickle.dumps(self.content, 5, buffer_callback=arrays.append)
        return len(rest) + sum(array.raw().nbytes for array in arrays)


class Mailbox:
    """Where the letters for one worker wait."""

    def __init__(self) -> None:
        self.letters: dict[str, Letter] = {}
        self.arrival = threading.Condition()

    def put(self, tag: str, letter: Letter) -> None:
        with self.arrival:
            self.letters[tag] = letter
            self.arrival.notify_all()

    def take(self, tag: str) -> Letter | None:
        """None if it does not come within a tick."""
        with self.arrival:
            self.arrival.wait_for(lambda: tag in self.letters, TICK_SECONDS)
            return self.letters.pop(tag, None)


class Exchange(Peers, ABC):
    def __init__(self, rank: int, size: int, mailbox: Mailbox, timeout: float) -> None:
        self.rank, self.size, self.mailbox, self.timeout = rank, size, mailbox, timeout
        self.n_exchanges = self.bytes_sent = 0

    @abstractmethod
    def post(self, rank: int, tag: str, letter: Letter) -> None:
        """Start the letter on its way."""

    @abstractmethod
    def check(self) -> None:
        """Raise if the fit cannot go on."""

    def receive(self, tag: str) -> Any:
        # Ticks, not the clock, so that time spent suspended does not count.
        for _ in range(math.ceil(self.timeout / TICK_SECONDS)):
            self.check()
            if (letter := self.mailbox.take(tag)) is not None:
                return letter.content
        raise TimeoutError(
            f"a worker waited {self.timeout:g} seconds for another, or for a callback; if that is "
            "to be expected, raise cgboost.timeout in Dask's configuration"
        )

    def combine(self, value: Value, merge: Callable[[Value, Value], Value]) -> Value:
        # Recursive doubling: log2(size) swaps, and no worker that all the bytes must pass through.
        # Each rank beyond the largest power of two leaves its value with a partner below it.
        self.n_exchanges += 1
        n_swapping = 1 << (self.size.bit_length() - 1)
        partner = self.rank ^ n_swapping
        if self.rank >= n_swapping:
            self._send(partner, value)
            return cast(Value, self._received(partner))
        if partner < self.size:
            value = merge(value, self._received(partner))
        for bit in range(n_swapping.bit_length() - 1):
            other = self.rank ^ (1 << bit)
            self._send(other, value)
            theirs = self._received(other)
            value = merge(value, theirs) if self.rank < other else merge(theirs, value)
        if partner < self.size:
            self._send(partner, value)
        return value

    def _send(self, rank: int, value: object) -> None:
        letter = Letter(value)
        self.bytes_sent += letter.size()
        self.post(rank, f"{self.n_exchanges} from {self.rank}", letter)

    def _received(self, rank: int) -> Any:
        return self.receive(f"{self.n_exchanges} from {rank}")
