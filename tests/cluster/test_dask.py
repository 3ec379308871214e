"""Fits on a real cluster of worker processes, on loopback. test_shards.py covers the settings."""

import copy
import gc
import os
import pickle
import subprocess
import sys
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from distributed import Client, LocalCluster
from distributed.core import Status
from numpy.testing import assert_array_equal
from problems import assert_same_model, make_problem
from sklearn.base import clone
from sklearn.model_selection import KFold

import cgboost
from cgboost import CGBoostClassifier, CGBoostRegressor
from cgboost.dask import DaskCGBoostClassifier, DaskCGBoostRegressor, cluster, partitions, worker
from cgboost.training.plan import Given

X, y, weights, _ = make_problem(3000, ["smooth", "tied", "few"], weights="whole", missing=0.1)
CHUNKS = (700, 0, 1500, 300, 500)
SETTINGS = {"n_estimators": 8, "max_depth": 3, "subsample": 0.7}
LOOPBACK = {
    "threads_per_worker": 1,
    "host": "127.0.0.1",
    "dashboard_address": None,
    "worker_dashboard_address": "127.0.0.1:0",
    "silence_logs": "CRITICAL",
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}


@pytest.fixture(scope="module")
def shared_client():
    with LocalCluster(n_workers=2, **LOOPBACK) as workers, Client(workers) as client:
        yield client


@pytest.fixture
def client(shared_client):
    """Every test must leave the workers with nothing."""
    shared_client.wait_for_workers(2, timeout=60)
    yield shared_client
    gc.collect()
    wait_until(lambda: not any(shared_client.run(holdings).values()))


def holdings(dask_worker):
    return len(dask_worker.data) + len(worker._MAILBOXES) + len(dask_worker.active_threads)


def wait_until(holds):
    deadline = time.monotonic() + 20
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def spread_out(client, array):
    """In CHUNKS, on both workers."""
    addresses = sorted(client.nthreads())
    blocks = da.from_array(array, (CHUNKS, *array.shape[1:])).blocks
    return da.concatenate(
        [
            client.persist(
                blocks[i].map_blocks(np.copy), workers=addresses[i % 2], allow_other_workers=True
            )
            for i in range(len(CHUNKS))
        ]
    )


def scattered(client, array):
    """A half on each worker, with no graph to rebuild it from."""
    halves = [
        da.from_delayed(client.scatter(half, workers=address, hash=False), half.shape, float)
        for half, address in zip(np.split(array, 2), sorted(client.nthreads()), strict=True)
    ]
    return da.concatenate(halves)


def killing_a_worker(client, at_round, seen):
    def callback(progress):
        seen.append(progress.round)
        if progress.round == at_round:
            os.kill(max(client.run(os.getpid).items())[1], 9)

    return callback


def test_arrays_give_the_local_model_and_lazy_predictions(client):
    rows = spread_out(client, X)
    model = DaskCGBoostRegressor(**SETTINGS).fit(rows, da.from_array(y, 999), weights, offset=y / 9)
    local = CGBoostRegressor(**SETTINGS).fit(X, y, weights, offset=y / 9)
    assert_same_model(model, local, X)
    assert model.traffic_["bytes_sent"].min() > 0
    predicted = model.predict(rows.rechunk({1: 2}), offset=y)
    assert isinstance(predicted, da.Array)
    assert_array_equal(predicted.compute(), local.predict(X, offset=y))
    assert model.score(rows, da.from_array(y), offset=0) == local.score(X, y, offset=0)

    model.set_params(warm_start=True, n_estimators=10).fit(rows, y, offset=0)
    local.set_params(warm_start=True, n_estimators=10).fit(X, y, offset=0)
    assert_same_model(model, local, X)


def test_parquet_with_categories_and_early_stopping(client, tmp_path):
    frame = pd.DataFrame(X, columns=list("abc")).assign(
        town=[f"town {n}" for n in np.arange(3000) // 200],
        label=np.array(["low", "mid", "high"])[np.digitize(y, [-0.3, 0.7])],
    )
    frame = frame.sort_values("label", ignore_index=True)
    dd.from_pandas(frame, npartitions=6).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path).astype({"c": "category"})
    frame = frame.astype({"c": "category"})

    def fitted(kind, rows):
        train, held = rows[rows.b != 0.1], rows[rows.b == 0.1]
        model = kind(n_estimators=20, learning_rate=1.0, max_depth=3, n_iter_no_change=2)
        return model.fit(train.drop(columns="label"), train.label, X_val=held, y_val=held.label)

    model, local = fitted(DaskCGBoostClassifier, table), fitted(CGBoostClassifier, frame)
    assert_same_model(model, local, frame)
    assert model.n_estimators_ < 15
    probabilities = model.predict_proba(table)
    assert isinstance(probabilities, dd.DataFrame)
    assert_array_equal(probabilities.compute(), local.predict_proba(frame))
    assert model.predict(table).compute().tolist() == local.predict(frame).tolist()


def test_predictions_stay_beside_their_rows(client, tmp_path):
    frame = pd.DataFrame({"a": X[:400, 0], "key": np.arange(400) % 7, "offset": X[:400, 1] > 0})
    frame["label"] = np.where(frame.a > 0, "up", "down")
    for i in range(4):  # each file's index starts again from 0
        frame[100 * i : 100 * (i + 1)].to_parquet(tmp_path / f"{i}.parquet", index=False)
    table = dd.read_parquet(tmp_path)
    model = DaskCGBoostClassifier(n_estimators=1).fit(table[["a"]], table.label)

    table["plain"] = model.predict(table[["a"]])
    table["raw"] = model.decision_function(table[["a"]], offset=table.offset)
    table.to_parquet(tmp_path / "out")
    written, raw = (
        pd.read_parquet(tmp_path / "out"),
        model.decision_function(frame, offset=frame.offset),
    )
    assert written.plain.tolist() == model.predict(frame).tolist()
    assert_array_equal(written.raw, raw)
    offset = da.from_array(frame.offset.to_numpy(), 100)
    assert_array_equal(model.decision_function(table, offset=offset).compute(), raw)

    joined = table.merge(dd.from_pandas(pd.DataFrame({"key": range(7)}), 2), broadcast=False)
    assert model.score(joined[["a"]], joined.label) == model.score(frame, frame.label) > 0.9


def test_partitions_may_differ_in_categories_and_order_of_columns(client):
    towns = [[None] * 50, ["b", "a"] * 25, ["c", "b"] * 25, ["c", None] * 25]
    parts = [pd.DataFrame({"town": pd.Categorical(each), "x": X[:50, 0]}) for each in towns]
    frame = pd.DataFrame({"town": np.ravel(towns), "x": np.tile(X[:50, 0], 4)})
    meta = parts[1][:0]
    parts[2] = parts[2][["x", "town"]]

    def fitted():
        table = dd.from_map(lambda i: parts[i], range(4), meta=meta)
        return DaskCGBoostRegressor(**SETTINGS).fit(table, da.from_array(y[:200], 50))

    assert_same_model(fitted(), CGBoostRegressor(**SETTINGS).fit(frame, y[:200]), frame)
    parts[3] = parts[3][["x"]]
    with pytest.raises(ValueError, match=r"partition 3 of X differs .* 'town'"):
        fitted()


def test_automatic_count_replays_on_one_machine_and_loads_without_dask(client, tmp_path):
    model = DaskCGBoostRegressor(client=client, learning_rate=0.9, max_depth=2, n_iter_no_change=1)
    model.fit(spread_out(client, X), y)
    assert_same_model(model, CGBoostRegressor(**model.settings_).fit(X, y), X)
    assert_same_model(pickle.loads(pickle.dumps(model)), model, X)
    assert clone(model).get_params() == copy.deepcopy(model).get_params() == model.get_params()
    model.save(tmp_path / "model.json")
    assert_same_model(cgboost.load(tmp_path / "model.json"), model, X)
    code = (
        "import sys; sys.modules['dask'] = sys.modules['distributed'] = None; import cgboost; "
        "print(type(cgboost.load(sys.argv[1])).__name__)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "model.json"])
    assert output.strip() == b"CGBoostRegressor"


def test_a_callback_stops_the_fit(client):
    model = DaskCGBoostRegressor(**SETTINGS, callbacks=lambda progress: progress.round == 3)
    assert model.fit(spread_out(client, X), y).n_estimators_ == 3


def test_ctrl_c_keeps_the_finished_rounds(client):
    def interrupt(progress):
        if progress.round == 3:
            raise KeyboardInterrupt

    model = DaskCGBoostRegressor(**SETTINGS, callbacks=interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(spread_out(client, X), y)
    assert model.n_estimators_ == 3
    assert_same_model(model, CGBoostRegressor(**model.settings_).fit(X, y), X)


def test_a_workers_error_and_warning_reach_the_client(client):
    model = DaskCGBoostRegressor(n_estimators=1)
    with pytest.raises(ValueError, match="y contains NaN at row 499 of partition"):
        model.fit(spread_out(client, X), np.append(y[1:], np.nan))
    table = dd.from_pandas(pd.DataFrame({"x": np.arange(len(y)), "y": y}), npartitions=2)
    with pytest.warns(UserWarning, match="only to number the rows"):
        model.fit(table, table.y)


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"loss": "huber"}, {}, "loss='huber'"),
        ({"loss": cgboost.losses.Quantile(0.2)}, {}, "loss=Quantile"),
        ({"scoring": "r2"}, {}, "scoring"),
        ({"validation": KFold()}, {}, "validation"),
        ({"client": "tcp"}, {}, "client must be"),
        ({}, {"groups": y}, "groups"),
        ({}, {"X": X}, "X must be a Dask array"),
        ({}, {"X": da.from_array(X).map_blocks(scipy.sparse.csr_matrix)}, "sparse"),
        ({}, {"y": y[1:]}, "inconsistent numbers"),
        ({}, {"y": dd.from_pandas(pd.Series(y), npartitions=2)}, "1 partitions and y has 2"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(shared_client, parameters, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        DaskCGBoostRegressor(**parameters).fit(**{"X": da.from_array(X), "y": y} | arguments)


def test_a_killed_worker_changes_nothing(client):
    seen = []
    model = DaskCGBoostRegressor(**SETTINGS, callbacks=killing_a_worker(client, 3, seen))
    before = set(client.nthreads())
    model.fit(spread_out(client, X), y)
    assert not before <= set(client.nthreads())
    assert seen == list(range(1, 9))
    assert_same_model(model, CGBoostRegressor(**SETTINGS).fit(X, y), X)


def lose_the_next_letter(dask_worker):
    deliver = dask_worker.handlers["cgboost_deliver"]

    def lose(comm, key, tag, letter):
        if " from " not in tag:
            return deliver(key, tag, letter)
        dask_worker.handlers["cgboost_deliver"], dask_worker.has_lost_a_letter = deliver, True
        return comm.abort()

    dask_worker.handlers["cgboost_deliver"] = lose


def test_a_broken_connection_between_workers_changes_nothing(client):
    def callback(progress):
        if progress.round == 3:
            client.run(lose_the_next_letter, workers=[min(client.nthreads())])

    with dask.config.set({"cgboost.timeout": "30s"}):
        model = DaskCGBoostRegressor(**SETTINGS, callbacks=callback).fit(spread_out(client, X), y)
    assert any(client.run(lambda dask_worker: hasattr(dask_worker, "has_lost_a_letter")).values())
    assert_same_model(model, CGBoostRegressor(**SETTINGS).fit(X, y), X)


def test_rows_that_cannot_be_rebuilt_end_the_fit_and_keep_its_rounds(client):
    model = DaskCGBoostRegressor(**SETTINGS, callbacks=killing_a_worker(client, 3, []))
    with pytest.raises(RuntimeError, match="could not be rebuilt"):
        model.fit(scattered(client, X), y)
    assert model.n_estimators_ == 3
    assert_same_model(model, CGBoostRegressor(**model.settings_).fit(X, y), X)


def test_partitions_that_no_worker_may_compute_are_reported(client, monkeypatch):
    monkeypatch.setattr(cluster, "_IDLE_SECONDS", 0.2)
    rows = client.persist(da.ones((9, 2)), resources={"absent": 1})
    with (
        dask.config.set({"cgboost.timeout": "1s"}),
        pytest.warns(UserWarning, match="restricted to a worker or resource"),
        pytest.raises(TimeoutError, match="no partition became ready"),
    ):
        DaskCGBoostRegressor().fit(rows, y[:9])


def test_shards_agree_on_text_grades_and_new_levels(client):
    rows = np.arange(120)
    frame = pd.DataFrame(
        {
            "price": [f"{i / 4}" if i >= 60 else "" for i in rows],
            "zip": [f"{9990 + i // 10:05}" for i in rows],
            "grade": pd.Categorical.from_codes(rows % 3, ["low", "mid", "high", "top"], True),
        }
    )
    target, later = pd.Series(rows % 3 + rows / 10), frame.replace({"zip": {"10001": "00001"}})
    settings = {"warm_start": True, "min_samples_leaf": 1, "monotonic_cst": {"grade": 1}}
    model, local = DaskCGBoostRegressor(**settings), CGBoostRegressor(**settings)
    for count, table in (2, frame), (4, later):
        parts = [dd.from_pandas(each, npartitions=4) for each in (table, target)]
        model.set_params(n_estimators=count).fit(*parts)
        local.set_params(n_estimators=count).fit(table, target)
    assert model._model.schema.columns == local._model.schema.columns
    assert [column.n_levels for column in model._model.schema.columns] == [0, 13, 0]
    assert_array_equal(model.predict(parts[0]).compute(), local.predict(later))


def test_annotations_do_not_hide_an_error(client):
    with (
        dask.config.set({"cgboost.timeout": "20s"}),
        dask.annotate(retries=2, allow_other_workers=True),
        pytest.raises(ValueError, match="y contains NaN"),
    ):
        DaskCGBoostRegressor(n_estimators=1).fit(spread_out(client, X), np.append(y[1:], np.nan))


def set_paused(is_paused, dask_worker):
    dask_worker.memory_manager.memory_pause_fraction = False  # or it would resume by itself
    dask_worker.status = Status.paused if is_paused else Status.running


def test_a_paused_worker_is_named_and_may_resume(client, monkeypatch):
    rows, paused = scattered(client, X), max(client.nthreads())
    wait_for_partitions, messages = cluster._wait_for_partitions, []

    def wait_then_pause(*arguments):
        wait_for_partitions(*arguments)
        client.run(set_paused, True, workers=[paused])
        wait_until(lambda: cluster._statuses(client)[paused] == "paused")
        monkeypatch.setattr(cluster, "_IDLE_SECONDS", 0.5)

    def resume(message):
        messages.append(message)
        client.run(set_paused, False, workers=[paused])

    monkeypatch.setattr(cluster, "_wait_for_partitions", wait_then_pause)
    monkeypatch.setattr(cluster, "warn", resume)
    model = DaskCGBoostRegressor(**SETTINGS).fit(rows, y)
    assert [f"{paused} is paused" in message for message in messages] == [True]
    assert_same_model(model, CGBoostRegressor(**SETTINGS).fit(X, y), X)


def test_a_wait_for_paused_workers_ends_with_their_names(client):
    client.run(set_paused, True)
    try:
        wait_until(lambda: "running" not in cluster._statuses(client).values())
        with (
            dask.config.set({"cgboost.timeout": "0.5s"}),
            pytest.raises(TimeoutError, match=f"{max(client.nthreads())} is paused"),
        ):
            DaskCGBoostRegressor().fit(da.ones((9, 2)), y[:9])
    finally:
        client.run(set_paused, False)


@pytest.mark.parametrize("leaving", [min, max], ids=["first", "second"])
def test_a_worker_may_retire_with_scattered_rows(leaving):
    """The client is not the default one, either."""
    retired = []

    def retire(progress):
        if progress.round == 3:
            retired.extend(client.retire_workers([leaving(client.nthreads())]))

    with (
        LocalCluster(n_workers=2, processes=False, protocol="tcp", **LOOPBACK) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        model = DaskCGBoostRegressor(**SETTINGS, client=client, callbacks=retire)
        score = model.fit(scattered(client, X), y).score(da.from_array(X), y)
        assert len(retired) == len(client.nthreads()) == 1
    local = CGBoostRegressor(**SETTINGS).fit(X, y)
    assert_same_model(model, local, X)
    assert score == local.score(X, y)


THREADS_AFTER_A_CLUSTER = """
import os, sys
from distributed import Client, LocalCluster

def count():
    from cgboost.runtime import cpus
    os.sched_getaffinity, cpus._quotas = lambda _: range(16), list
    return cpus.thread_count(-1, 10**9)

if sys.argv[1] == "before":
    count()
with LocalCluster(n_workers=1, **{!r}) as workers, Client(workers) as client:
    on_worker = client.submit(count).result()
print(count(), on_worker)
"""


@pytest.mark.parametrize(
    ("imported", "own", "expected"),
    [("before", {}, 16), ("after", {}, 16), ("after", {"OMP_NUM_THREADS": "1"}, 1)],
)
def test_a_cluster_does_not_limit_later_fits(imported, own, expected):
    clean = {name: it for name, it in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, "-c", THREADS_AFTER_A_CLUSTER.format(LOOPBACK), imported]
    assert subprocess.check_output(command, env=clean | own, text=True) == f"{expected} 1\n"


def joined_grades(*columns):
    parts = {i: [pd.DataFrame({"grade": it}), None, None, None] for i, it in enumerate(columns)}
    return partitions.join(parts, Given(None, None, None, None)).given.X.grade


def grades(*order):
    return pd.Categorical(order[:1], order, ordered=True)


def test_partitions_keep_the_order_of_their_categories():
    nulls = [pd.Categorical([None]), [np.nan]]
    column = joined_grades(grades("mid", "high"), *nulls, grades("low", "mid"), grades("high"))
    assert column.dtype == grades("low", "mid", "high").dtype
    assert column.cat.codes.tolist() == [1, -1, -1, 0, 2]


@pytest.mark.parametrize(
    "other", [grades("high", "low"), grades("mid", "high"), grades("low", "high").as_unordered()]
)
def test_partitions_that_leave_the_order_open_are_refused(other):
    with pytest.raises(ValueError, match=r"'grade' is ordered, but .* one order"):
        joined_grades(grades("low", "high"), other)


def test_an_exposure_column_or_one_offset_for_all_rows(client):
    frame = pd.DataFrame(X, columns=list("abc")).assign(years=1 + weights)
    counts, table = pd.Series(np.exp(y).round()), dd.from_pandas(frame, npartitions=4)
    for parameters, offset in ({"exposure_column": "years"}, None), ({}, 0.5):
        settings = parameters | {"loss": "poisson", "n_estimators": 3}
        model = DaskCGBoostRegressor(**settings)
        model.fit(table, dd.from_pandas(counts, npartitions=4), offset=offset)
        local = CGBoostRegressor(**settings).fit(frame, counts, offset=offset)
        predicted = model.predict(table, offset=offset).compute()
        assert_array_equal(predicted, local.predict(frame, offset=offset))
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.predict(table)


def test_a_clone_keeps_its_metadata_requests():
    with sklearn.config_context(enable_metadata_routing=True):
        model = DaskCGBoostRegressor().set_fit_request(sample_weight="w")
        for twin in clone(model), model.to_local():
            assert twin.get_metadata_routing().fit.requests["sample_weight"] == "w"
