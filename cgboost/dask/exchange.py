"""Merges a value from every worker, by passing letters between their mailboxes."""

from __future__ import annotations

import math
import pickle
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from cgboost.runtime.peers import Peers, Value

TICK_SECONDS = 0.2  # how often a wait checks that the fit can still go on


@dataclass
class Letter:
    """A message. Dask pickles such a wrapper in one piece, without copying the arrays in it."""

    content: Any

    def size(self) -> int:
        arrays: list[pickle.PickleBuffer] = []
        rest = pickle.dumps(self.content, 5, buffer_callback=arrays.append)
        return len(rest) + sum(array.raw().nbytes for array in arrays)


class Mailbox:
    """Holds the letters for one worker until it takes them."""

    def __init__(self) -> None:
        self.letters: dict[str, Letter] = {}
        self.arrival = threading.Condition()

    def put(self, tag: str, letter: Letter) -> None:
        with self.arrival:
            self.letters[tag] = letter
            self.arrival.notify_all()

    def take(self, tag: str) -> Letter | None:
        """Remove and return the letter with this tag, or None if it does not come within a tick."""
        with self.arrival:
            self.arrival.wait_for(lambda: tag in self.letters, TICK_SECONDS)
            return self.letters.pop(tag, None)


class Exchange(Peers, ABC):
    def __init__(self, rank: int, size: int, mailbox: Mailbox, timeout: float) -> None:
        self.rank, self.size, self.mailbox, self.timeout = rank, size, mailbox, timeout
        self.n_exchanges = self.bytes_sent = 0

    @abstractmethod
    def post(self, rank: int, tag: str, letter: Letter) -> None:
        """Send the letter to that worker, without waiting for it to arrive."""

    @abstractmethod
    def check(self) -> None:
        """Raise an error if the fit cannot go on."""

    def receive(self, tag: str) -> Any:
        # The timeout is counted in ticks, so that time spent suspended does not use it up.
        for _ in range(math.ceil(self.timeout / TICK_SECONDS)):
            self.check()
            if (letter := self.mailbox.take(tag)) is not None:
                return letter.content
        raise TimeoutError(
            f"a worker waited {self.timeout:g} seconds for another, or for a callback; if that is "
            "to be expected, raise cgboost.timeout in Dask's configuration"
        )

    def combine(self, value: Value, merge: Callable[[Value, Value], Value]) -> Value:
        # Recursive doubling takes log2(size) swaps, and no one worker has to carry all the bytes.
        # It needs a power of two workers, so each worker beyond that number sends its value to a
        # partner, and gets the result back at the end.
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
