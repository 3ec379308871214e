"""How much of a fit is serial, and how well the rest is divided for many threads.

The work is planned for `--threads`, but one thread runs every task and times it. A step could take
no less than its longest task, or than an even share. This ignores memory bandwidth, so the speed-up
is a ceiling and not a measurement.
"""

import argparse
from time import perf_counter
from typing import Self
from unittest.mock import patch

from benchmarks import libraries
from benchmarks.workloads import WORKLOADS
from cgboost.runtime._pool import Pool


class UnstaffedPool(Pool):
    def __enter__(self) -> Self:
        return self


def report(name: str, threads: int) -> None:
    work, pool = WORKLOADS[name], UnstaffedPool(threads)
    X, y = work.table()
    seconds = []
    for context in (UnstaffedPool(1), pool):
        with patch("cgboost.training.run.Pool", return_value=context):
            started = perf_counter()
            libraries.fit("cgboost", work, X, y)
            seconds.append(perf_counter() - started)
    serial = seconds[1] - pool.task_microseconds / 1e6
    ceiling = seconds[0] / (serial + pool.span_microseconds / 1e6)
    print(
        f"{name:15} serial share {serial / seconds[0]:6.1%}   "
        f"work {seconds[1] / seconds[0]:.2f} times one thread's   "
        f"at most {ceiling:.1f} times as fast on {threads} threads"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["cls-1m", "narrow-1m"], help="workloads")
    parser.add_argument("--threads", type=int, default=64)
    options = parser.parse_args()
    libraries.warm_up("cgboost")
    for name in options.names:
        report(name, options.threads)


if __name__ == "__main__":
    main()
