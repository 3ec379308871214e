"""How a time limit is shared out. A fit without one never reads the clock."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from cgboost.boosting.progress import Callback
from cgboost.training.host import Host

# Shares of the limit. The plan aims at the first, rounds stop at the second, and what is learned
# from held-out errors must be expected to end by the third.
PLANNED, LAST_ROUND, LAST_WORK = 0.93, 0.96, 1.03
_ONE_FEATURE = 0.12  # the share for learning one feature on one fold, if it can be hurried
ALL_ROWS = 1.25  # a round on all the rows, over one on a fold's
NEXT_TRIAL = 1.5  # the next trial's time, or the final fit's, over what the last one suggests
ENOUGH_OF_THE_FINAL = 0.7  # of its rounds, for it to beat the best trial's model


class Pace(NamedTuple):
    """The seconds that a trial took on one fold. They are 0 without a time limit."""

    setup: float
    round: float

    def for_rounds(self, n_rounds: float) -> float:
        return self.setup + n_rounds * self.round


def deadline(host: Host, share: float) -> float | None:
    limit = host.plan["time_limit"]
    return None if limit is None or math.isinf(limit) else float(share * limit)


def timer(host: Host) -> Callable[[], float]:
    """Starts timing one feature. The result gives the share of its time that is spent."""
    if (allowed := deadline(host, _ONE_FEATURE)) is None:
        return lambda: 0.0
    started = host.seconds()
    return lambda: (host.seconds() - started) / allowed


def until(host: Host, end: float | None) -> list[Callback]:
    """The callback that stops a stage at the round that ends nearest to `end`."""
    if end is None:
        return []
    last = host.seconds()

    def is_late(progress: object) -> bool:
        nonlocal last
        before, last = last, host.seconds()
        return last + (last - before) / 2 >= end

    return [is_late]


def least_search_seconds(tree_work: int) -> float:
    """Roughly what one target needs for a search of its own to be worth its fixed costs."""
    return 0.2 + 3e-6 * tree_work
