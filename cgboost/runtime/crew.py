"""Python threads for whole jobs that are independent, such as the folds of a trial.

A small tree is over too soon to be worth sharing among threads. Several trees at once lose nothing
to waiting, and the kernels hold the GIL only in the short steps between them.
"""

from __future__ import annotations

import contextvars
import functools
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar, cast

from cgboost.runtime._pool import Pool

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(eq=False)
class Series(Generic[Result]):
    """Calls of one function that must be made in order, and may be made before they are needed."""

    step: Callable[[], Result]
    length: int  # how many results are expected; any more are made only when asked for
    lead: int  # the most results that may wait to be taken
    n_started: int = 0
    n_taken: int = 0
    is_running: bool = False
    results: deque[Any] = field(default_factory=deque)
    error: BaseException | None = None  # it follows the results

    @property
    def can_run(self) -> bool:
        has_room = self.n_started < self.length and len(self.results) < self.lead
        return has_room and not self.is_running and self.error is None


class Crew:
    """The caller works too. What any call returns does not depend on the number of threads."""

    def __init__(self, n_threads: int) -> None:
        self.n_threads, self._series = n_threads, list[Series[Any]]()
        self._change, self._is_closing = threading.Condition(threading.Lock()), False
        self._workers: list[threading.Thread] = []
        self._pools: dict[int, list[Pool]] = {}
        self._open_pools = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        with self._change:
            self._is_closing = True
            self._change.notify_all()
        with self._open_pools:
            while self._workers:
                self._workers.pop().join()

    def pools(self, n_jobs: int) -> list[Pool]:
        """One for each of the jobs that will run at once, with an equal share of the threads."""
        size = max(self.n_threads // n_jobs, 1)
        pools = self._pools.setdefault(size, [])
        while len(pools) < n_jobs:
            pools.append(self._open_pools.enter_context(Pool(size)))
        return pools[:n_jobs]

    def map(
        self, job: Callable[[Item, Pool], Result], items: Iterable[Item], alone: Pool
    ) -> list[Result]:
        """Each job gets its own pool, or else they take turns with `alone`."""
        items = list(items)
        if self.n_threads == 1 or len(items) < 2:
            return [job(item, alone) for item in items]
        pairs = zip(items, self.pools(len(items)), strict=True)
        jobs = [self.start(functools.partial(job, *pair), 1, 1) for pair in pairs]
        results = [self.take(each) for each in jobs]
        self.dismiss()
        return results

    def start(self, step: Callable[[], Result], length: int, lead: int) -> Series[Result]:
        series = Series(functools.partial(contextvars.copy_context().run, step), length, lead)
        with self._change:
            self._series.append(series)
            self._change.notify()
        if len(self._workers) + 1 < min(self.n_threads, len(self._series)):
            worker = threading.Thread(target=self._serve, daemon=True)
            worker.start()
            self._workers.append(worker)
        return series

    def take(self, series: Series[Result]) -> Result:
        """Its next result. Until that is ready, the caller works on whatever is furthest behind."""
        with self._change:
            series.n_taken += 1
            series.length = max(series.length, series.n_taken)
        while not series.results:
            if (claimed := self._claim(lambda: bool(series.results or series.error))) is not None:
                self._run(claimed, Exception)  # Ctrl-C goes straight to the caller
            elif series.error is not None and not series.results:
                raise series.error
        with self._change:
            self._change.notify()
            return cast(Result, series.results.popleft())

    def dismiss(self) -> None:
        """Drops every series, once the steps that are running have left their pools."""
        with self._change:
            dropped, self._series = self._series, []
            self._change.wait_for(lambda: not any(each.is_running for each in dropped))

    def _serve(self) -> None:
        while (claimed := self._claim(lambda: self._is_closing)) is not None:
            self._run(claimed, BaseException)
            del claimed  # an idle thread must not keep a finished series' memory

    def _claim(self, is_done: Callable[[], bool]) -> Series[Any] | None:
        with self._change:
            while not is_done():
                if ready := [each for each in self._series if each.can_run]:
                    series = min(ready, key=lambda each: each.n_started / each.length)
                    series.n_started, series.is_running = series.n_started + 1, True
                    return series
                self._change.wait()
        return None

    def _run(self, series: Series[Any], kept: type[BaseException]) -> None:
        try:
            series.results.append(series.step())
        except kept as error:
            series.error = error
        finally:
            with self._change:
                series.is_running = False
                self._change.notify_all()


class Memo(Generic[Item, Result]):
    """Results by key. Each is made once, even if several threads ask for it at the same time."""

    def __init__(self) -> None:
        self._entries: dict[Item, tuple[threading.Lock, list[Result]]] = {}

    def get(self, key: Item, make: Callable[[], Result]) -> Result:
        lock, made = self._entries.setdefault(key, (threading.Lock(), []))
        with lock:
            if not made:
                made.append(make())
        return made[0]

    def keep(self, is_kept: Callable[[Item], bool]) -> None:
        self._entries = {key: entry for key, entry in self._entries.items() if is_kept(key)}
