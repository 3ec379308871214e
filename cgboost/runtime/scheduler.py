"""Python threads for whole jobs that are independent, such as the folds of a trial.

A small tree is over too soon to be worth sharing among threads. Several trees at once lose nothing
to waiting, and the kernels hold the GIL only in the short steps between them.
"""

from __future__ import annotations

import contextvars
import functools
import heapq
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

from cgboost.runtime._pool import Pool

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(eq=False)
class Job(Generic[Result]):
    """Calls of one function that must be made in order, and may be made before they are needed."""

    step: Callable[[], Result]
    length: int  # how many results are expected; any more are made only when asked for
    lead: int  # the most results that may wait to be taken
    number: int  # among its scheduler's
    n_started: int = 0
    n_taken: int = 0
    is_offered: bool = False
    is_running: bool = False
    results: deque[Any] = field(default_factory=deque)
    error: BaseException | None = None  # it follows the results

    @property
    def can_run(self) -> bool:
        has_room = self.n_started < self.length and len(self.results) < self.lead
        return has_room and not self.is_running and self.error is None


class Scheduler:
    """The caller works too. What any call returns does not depend on the number of threads."""

    def __init__(self, n_threads: int) -> None:
        self.n_threads = n_threads
        # `with` takes the lock itself. Ctrl-C inside a Condition's own `with` could leave it held.
        self._lock = threading.Lock()
        self._change = threading.Condition(self._lock)
        self._jobs: list[Job[Any]] = []
        self._ready: list[tuple[float, int]] = []  # a heap of each one's progress and number
        self._is_closing = False
        self._workers: list[threading.Thread] = []
        self._pools: dict[int, list[Pool]] = {}
        self._open_pools = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        with self._lock:
            self._is_closing = True
            self._change.notify_all()
        with self._open_pools:
            while self._workers:
                self._workers.pop().join()

    def map(
        self, work: Callable[[Item, Pool], Result], items: Iterable[Item], alone: Pool
    ) -> list[Result]:
        """Each item gets a pool of its own, or else they take turns with `alone`."""
        items = list(items)
        if self.n_threads == 1 or len(items) < 2:
            return [work(item, alone) for item in items]
        size = max(min(self.n_threads // len(items), alone.n_threads), 1)
        pools = self._pools.setdefault(size, [])
        while len(pools) < len(items):
            pools.append(self._open_pools.enter_context(Pool(size)))
        pairs = zip(items, pools, strict=False)
        jobs = [self.start(functools.partial(work, *pair), 1, 1) for pair in pairs]
        results = [self.take(each) for each in jobs]
        self.dismiss()
        return results

    def start(self, step: Callable[[], Result], length: int, lead: int) -> Job[Result]:
        step = functools.partial(contextvars.copy_context().run, step)
        with self._lock:
            self._jobs.append(job := Job(step, length, lead, len(self._jobs)))
            self._offer(job)
        if len(self._workers) + 1 < min(self.n_threads, len(self._jobs)):
            worker = threading.Thread(target=self._serve, daemon=True)
            worker.start()
            self._workers.append(worker)
        return job

    def take(self, job: Job[Result]) -> Result:
        """Its next result. Until that is ready, the caller works on whatever is furthest behind."""
        with self._lock:
            job.n_taken += 1
            job.length = max(job.length, job.n_taken)
            self._offer(job)
        while not job.results:
            if (claimed := self._claim(lambda: bool(job.results or job.error))) is not None:
                # Any other exception may be a signal's, which must not wait for that job's turn.
                self._run(claimed, ValueError)
            elif job.error is not None and not job.results:
                raise job.error
        with self._lock:
            result: Result = job.results.popleft()
            self._offer(job)
        return result

    def dismiss(self) -> None:
        """Drops every job, once the steps that are running have left their pools."""
        with self._lock:
            dropped, self._jobs, self._ready = self._jobs, [], []
            for job in dropped:
                job.lead = 0
            self._change.wait_for(lambda: not any(each.is_running for each in dropped))

    def _offer(self, job: Job[Any]) -> None:
        if job.can_run and not job.is_offered:
            job.is_offered = True
            heapq.heappush(self._ready, (job.n_started / job.length, job.number))
            self._change.notify()

    def _serve(self) -> None:
        while (claimed := self._claim(lambda: self._is_closing)) is not None:
            self._run(claimed, BaseException)
            del claimed  # an idle thread must not keep a finished job's memory

    def _claim(self, is_done: Callable[[], bool]) -> Job[Any] | None:
        with self._lock:
            self._change.wait_for(lambda: self._ready or is_done())
            if is_done():
                return None
            job = self._jobs[heapq.heappop(self._ready)[1]]
            job.n_started += 1
            job.is_offered, job.is_running = False, True
            return job

    def _run(self, job: Job[Any], kept: type[BaseException]) -> None:
        try:
            job.results.append(job.step())
        except kept as error:
            job.error = error
        finally:
            with self._lock:
                job.is_running = False
                self._offer(job)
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
