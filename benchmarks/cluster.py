"""A fit on two one-thread Dask workers, beside a local two-thread fit and xgboost.dask."""

import argparse
import time

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

from benchmarks.memory import process_bytes
from cgboost import CGBoostClassifier
from cgboost.dask import DaskCGBoostClassifier

N_COLUMNS, N_PARTITIONS, N_WORKERS = 28, 8, 2
MIN_LEAF, SETTINGS = 20, {"learning_rate": 0.1, "max_depth": 6}


def partition(seed: int, n_rows: int) -> np.ndarray:
    """Noisy classes that depend on half the columns, with the label in a last column."""
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((n_rows, N_COLUMNS + 1), np.float32)
    signal = np.sin(2 * rows[:, :7]).sum(axis=1) + (rows[:, :7] * rows[:, 7:14]).sum(axis=1) / 2
    rows[:, -1] = signal + rows[:, -1] > 0
    return rows


def table(client: Client, n_rows: int) -> tuple[da.Array, da.Array]:
    shape = n_rows // N_PARTITIONS, N_COLUMNS + 1
    parts = [dask.delayed(partition)(seed, shape[0]) for seed in range(N_PARTITIONS)]
    rows = da.concatenate([da.from_delayed(part, shape, np.float32) for part in parts])
    X, y = client.persist([rows[:, :-1], rows[:, -1]])
    wait([X, y])
    return X, y


def timed(label: str, model, X, y):
    started = time.perf_counter()
    model.fit(X, y)
    print(f"{label:<28}{time.perf_counter() - started:8.1f} s", flush=True)
    return model


def compare(client: Client, n_rows: int, n_trees: int, with_xgboost: bool) -> None:
    from xgboost.dask import DaskXGBClassifier  # here, because asv imports every module

    X, y = table(client, n_rows)
    ours = {"n_estimators": n_trees, "min_samples_leaf": MIN_LEAF, "verbose": False} | SETTINGS
    DaskCGBoostClassifier(n_estimators=1).fit(X[::5000], y[::5000])  # imports, on the workers
    before = process_bytes("VmHWM")
    model = timed("cgboost.dask", DaskCGBoostClassifier(**ours), X, y)
    print(f"  the client's peak memory grew by {(process_bytes('VmHWM') - before) / 1e6:.0f} MB")
    exchanges, sent = model.traffic_["exchanges"], model.traffic_["bytes_sent"] / 1e6
    print(f"  each later tree: {exchanges[1:].mean():.1f} exchanges, {sent[1:].mean():.1f} MB sent")
    print(f"  the set-up and first tree: {exchanges[0]} exchanges, {sent[0]:.1f} MB sent")
    theirs = {"n_estimators": n_trees, "min_child_weight": MIN_LEAF / 5} | SETTINGS
    if with_xgboost:
        with dask.config.set({"xgboost.scheduler_address": "127.0.0.1"}):
            DaskXGBClassifier(n_estimators=1).fit(X[::5000], y[::5000])
            timed("xgboost.dask, hist", DaskXGBClassifier(tree_method="hist", **theirs), X, y)
    rows, labels = dask.compute(X, y)
    local = timed("cgboost, two threads", CGBoostClassifier(n_jobs=2, **ours), rows, labels)
    scores = [each.decision_function(rows[:100_000]) for each in (model, local)]
    print(f"  the same scores as the cluster's: {np.array_equal(*scores)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument(
        "--xgboost", action="store_true", help="its workers listen on every interface"
    )
    options = parser.parse_args()
    with (
        LocalCluster(
            n_workers=N_WORKERS,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        compare(client, options.rows, options.trees, options.xgboost)


if __name__ == "__main__":
    main()
