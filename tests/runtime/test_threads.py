"""Threads obey limits, and survive forks, interrupts and each other."""

import itertools
import multiprocessing
import os
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from oracle import Rules
from problems import assert_same_model, fingerprint, make_problem

from cgboost import CGBoostRegressor
from cgboost.runtime import cpus
from cgboost.runtime._pool import Pool
from cgboost.runtime._random import sample_rows, words_at

PROBLEM = make_problem(20_000, ["smooth"] * 6)
RULES = Rules(n_estimators=10, learning_rate=0.3, max_depth=6)


@cache
def on_one_thread():
    return fingerprint(PROBLEM.fit(RULES, n_jobs=1), PROBLEM.X)


def check_threaded_fit():
    names = set()
    model = PROBLEM.fit(RULES, n_jobs=4, callbacks=lambda _: names.update(threading.enumerate()))
    assert len(names) >= 4
    assert fingerprint(model, PROBLEM.X) == on_one_thread()


def check_in_forked_children(n_children):
    context = multiprocessing.get_context("fork")
    children = [context.Process(target=check_threaded_fit) for _ in range(n_children)]
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        for child in children:
            child.start()
    for child in children:
        child.join(120)
        child.kill()
    assert [child.exitcode for child in children] == [0] * n_children


needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")


@needs_fork
def test_children_forked_after_a_fit_share_the_cores():
    check_threaded_fit()
    check_in_forked_children(2)


@needs_fork
def test_a_child_forked_during_a_fit():
    PROBLEM.fit(Rules(max_depth=2), n_jobs=2, callbacks=lambda _: check_in_forked_children(1))


def test_fits_at_the_same_time_in_one_process():
    with ThreadPoolExecutor(2) as executor:
        for future in [executor.submit(check_threaded_fit) for _ in range(2)]:
            future.result()


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("delay", [0.0, 0.003, 0.02])
def test_ctrl_c_keeps_the_finished_rounds(n_jobs, delay):
    threads_before = threading.active_count()
    timer = threading.Timer(delay, signal.raise_signal, [signal.SIGINT])

    def press_soon(progress):
        if progress.round == 3:
            timer.start()

    settings = RULES._replace(n_estimators=100_000)._asdict()
    model = CGBoostRegressor(**settings, n_jobs=n_jobs, callbacks=press_soon)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(PROBLEM.X, PROBLEM.y)
    finally:
        signal.signal(signal.SIGINT, handler)
    timer.join()
    assert threading.active_count() == threads_before
    assert 3 <= model.n_estimators_ == len(model.history_["train_loss"]) < 100_000
    expected = PROBLEM.fit(RULES._replace(n_estimators=model.n_estimators_))
    assert_same_model(model, expected, PROBLEM.X)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Pretends to be 16 CPUs, with the given control groups."""

    def describe(membership="", files=None):
        for name, text in {"own": membership, **(files or {})}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(cpus, "_CGROUPS", str(tmp_path))
    monkeypatch.setattr(cpus, "_OWN_CGROUPS", str(tmp_path / "own"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    return describe


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {}, 16),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 16),
        ("0::/\n", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/\n", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "9900000 100000\n"}, 16),
        ("0::/a/b\n", {"a/cpu.max": "200000 100000\n", "a/b/cpu.max": "400000 100000\n"}, 2),
        ("0::/a\n", {"other/cpu.max": "100000 100000\n"}, 16),
        ("5:memory:/m\n4:cpu,cpuacct:/a\n", version_1("cpu,cpuacct/a", 400000), 4),
        ("4:cpu,cpuacct:/docker/1f\n", version_1("cpu,cpuacct", 200000), 2),
        ("4:cpuacct,cpu:/a\n", version_1("cpu,cpuacct/a", 300000), 3),
        ("4:cpu,cpuacct:/a\n", version_1("cpu/a", 300000) | version_1("cpuset", 100000), 3),
        ("4:cpu:/\n", version_1("cpu", -1), 16),
    ],
)
def test_cpu_quota(machine, membership, files, expected):
    machine(membership, files)
    assert cpus.thread_count(None, 10**9) == expected


@pytest.mark.parametrize(
    ("value", "expected"), [("3", 3), ("4,2", 4), (" 2 ", 2), ("64", 16), ("0", 16), ("many", 16)]
)
@pytest.mark.usefixtures("machine")
def test_omp_num_threads(monkeypatch, value, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert cpus.thread_count(None, 10**9) == expected


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 3), (-1, 3), (-2, 2), (-9, 1), (5, 5)])
def test_a_fit_starts_the_threads_allowed(machine, n_jobs, expected):
    machine("0::/\n", {"cpu.max": "300000 100000\n"})
    others, counts = threading.active_count() - 1, []
    PROBLEM.fit(
        Rules(max_depth=1),
        n_jobs=n_jobs,
        callbacks=lambda _: counts.append(threading.active_count() - others),
    )
    assert counts == [expected]


@pytest.mark.parametrize("share", [0.0, 0.3, 1.0])
@pytest.mark.parametrize("n_rows", [0, 5, 30_011])
def test_any_number_of_threads_draws_the_rows_whose_words_are_low(n_rows, share):
    rng = np.random.default_rng(0)
    eligible, numbers = rng.integers(2, size=n_rows, dtype=np.uint8), rng.permutation(n_rows)
    numbers, lists = numbers.astype(np.uint32), np.empty((2, n_rows), np.uint32)
    is_low = (words_at(7, numbers) >> 11) < share * 2**53
    for n_threads, (allowed, is_drawn) in itertools.product(
        (1, 2, 7), [(None, is_low), (eligible, is_low & (eligible > 0))]
    ):
        with Pool(n_threads) as pool:
            drawn, others = sample_rows(7, share, allowed, lists, numbers, pool)
        assert drawn.tolist() == np.flatnonzero(is_drawn).tolist()
        assert others.tolist() == np.flatnonzero(~is_drawn).tolist()
