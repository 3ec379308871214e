"""Time of a default fit on one thread and on several, on generated tables or Parquet files.

python -m benchmarks.defaults
python -m benchmarks.defaults adult.parquet:classes california.parquet:regression
"""

import argparse
from time import perf_counter

import cgboost
from benchmarks import libraries, tables
from benchmarks.workloads import Workload, from_file


def seconds(work: Workload, threads: int) -> float:
    kind = cgboost.CGBoostClassifier if work.classifies else cgboost.CGBoostRegressor
    table, started = work.table(), perf_counter()
    kind(loss=work.loss, n_jobs=threads, verbose=False).fit(*table)
    return perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="each as FILE:TASK")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    works = {name: from_file(*name.rpartition(":")[::2]) for name in options.files} or {
        f"{n_rows:,} rows": Workload(tables.classes, "log_loss", n_rows)
        for n_rows in (2_000, 10_000, 50_000)
    }
    libraries.warm_up("cgboost")
    for name, work in works.items():
        one, many = seconds(work, 1), seconds(work, options.threads)
        print(
            f"{name}: {one:.2f} s, and {many:.2f} s on {options.threads} threads: {one / many:.2f}"
        )


if __name__ == "__main__":
    main()
