"""A cluster's fit with threads for workers: everything but Dask's transport."""

import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from cgboost.dask.exchange import Exchange, Mailbox
from cgboost.dask.partitions import join
from cgboost.dask.shard import Request, fit_shard
from cgboost.training.plan import Given


class AbandonedError(Exception):
    pass


class ThreadExchange(Exchange):
    def __init__(self, rank, mailboxes, failed):
        super().__init__(rank, len(mailboxes), mailboxes[rank], timeout=20)
        self.mailboxes, self.failed = mailboxes, failed

    def post(self, rank, tag, letter):
        self.mailboxes[rank].put(tag, letter)

    def check(self):
        if self.failed.is_set():
            raise AbandonedError


def in_step(n_workers, work):
    """What `work` returns for each worker's exchange."""
    mailboxes, failed = [Mailbox() for _ in range(n_workers)], threading.Event()

    def run(rank):
        try:
            return work(ThreadExchange(rank, mailboxes, failed))
        except AbandonedError:
            return None
        except BaseException:
            failed.set()
            raise

    with ThreadPoolExecutor(n_workers) as pool:
        runs = [pool.submit(contextvars.copy_context().run, run, r) for r in range(n_workers)]
        return [each.result() for each in runs]


def shard_of(given, cuts, rank, n_workers):
    """The rows are cut at these shares, and the partitions dealt in turn."""
    if given.X is None:
        return join({}, given)
    edges = [round(share * len(given.y)) for share in (0, *cuts, 1)]

    def rows(start, stop):
        return [None if each is None else each[start:stop] for each in given[:4]]

    parts = {i: rows(*edges[i : i + 2]) for i in range(rank, len(edges) - 1, n_workers)}
    return join(parts, Given(*rows(0, 0), suffix=given.suffix))


def fit_on_shards(model, X, y, sample_weight=None, *, cuts, n_workers, past=(), **more):
    """A fitted twin of the unfitted `model`, which also has the `rounds` that were reported."""
    train = Given(X, y, sample_weight, more.get("offset"))
    names = "X_val", "y_val", "sample_weight_val", "offset_val"
    held = Given(*map(more.get, names), suffix="_val")
    order = Request(model._plan(), None, list(past), (False, False))

    def work(exchange):
        shards = [shard_of(each, cuts, exchange.rank, n_workers) for each in (train, held)]
        fit_shard(order, exchange, *shards)
        return exchange.mailbox.letters.values()

    *reports, outcome = (letter.content for letter in in_step(n_workers, work)[0])
    twin = type(model)(**model.get_params(deep=False))
    twin._keep(outcome.fitted)
    twin.traffic_ = outcome.traffic
    twin.rounds = [report.round for report in reports]
    return twin


def same_history(a, b):
    return a.history_.keys() == b.history_.keys() and all(
        np.array_equal(past, b.history_[name]) for name, past in a.history_.items()
    )
