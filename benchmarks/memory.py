"""A fit's time and extra peak memory, on a float32 table of 28 columns. Needs Linux."""

import argparse
import re
from pathlib import Path
from time import perf_counter

from benchmarks import libraries, tables
from benchmarks.workloads import Workload


def process_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s*(\d+) kB", status)[1])


def measure(library: str, n_rows: int, threads: int = 1) -> tuple[float, float]:
    """Extra bytes a cell, and seconds. Call it once in a process, since the peak never falls."""
    libraries.warm_up(library)
    work = Workload(tables.lean, "log_loss", n_rows)
    X, y = work.table()
    resident, started = process_bytes("VmRSS"), perf_counter()
    libraries.fit(library, work, X, y, threads)
    return (process_bytes("VmHWM") - resident) / X.size, perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", choices=libraries.LIBRARIES, default="cgboost")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    extra, seconds = measure(options.library, options.rows, options.threads)
    print(
        f"{options.library}, {options.rows:,} rows: {seconds:.1f} s, "
        f"{extra:.1f} bytes a cell beyond the input"
    )


if __name__ == "__main__":
    main()
