"""The estimators that train on a Dask cluster."""

from __future__ import annotations

import copy
import os
import time
from abc import ABC
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, ClassVar, Self

import numpy as np
from distributed import Client, get_client

from cgboost.dask import cluster, partitions, predictions
from cgboost.dask.journal import Journal
from cgboost.dask.shard import Outcome, Request
from cgboost.data.messages import warn
from cgboost.estimators.keywords import advising
from cgboost.estimators.trees import CGBoostClassifier, CGBoostRegressor, TreeBoosting
from cgboost.training.host import Host
from cgboost.training.plan import Given, Plan
from cgboost.training.validation.folds import is_splitter


@dataclass(kw_only=True, repr=False, eq=False, init=False)
class _OnCluster(TreeBoosting, ABC):
    client: Client | None = None

    _local_class: ClassVar[type[CGBoostRegressor | CGBoostClassifier]]

    def to_local(self) -> Any:
        """The same parameters and model, as an estimator that does not need Dask."""
        local = self._local_class(**self._local_parameters())
        local._keep(self._fitted)
        self._pass_requests_to(local)
        return local

    def save(self, path: str | os.PathLike[str] | BinaryIO) -> None:
        """Write the fitted model. It loads as an ordinary estimator, with or without Dask."""
        self.to_local().save(path)

    def __getstate__(self) -> dict[str, Any]:
        twin = copy.copy(self)
        twin.client = None  # a connection cannot be pickled
        return TreeBoosting.__getstate__(twin)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        memo[id(self.client)] = self.client  # copies share the connection
        return super().__deepcopy__(memo)

    def __sklearn_clone__(self) -> Any:
        from sklearn.base import clone

        parameters = clone(self.to_local()).get_params(deep=False)
        twin = type(self)(client=self.client, **parameters)
        self._pass_requests_to(twin)
        return twin

    def _local_parameters(self) -> dict[str, Any]:
        return {name: it for name, it in self.get_params(deep=False).items() if name != "client"}

    @advising
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """As on one machine, with Dask arrays or frames. `groups` is refused."""
        started, train = time.perf_counter(), Given(X, y, sample_weight, offset, groups)
        held_out = Given(X_val, y_val, sample_weight_val, offset_val, suffix="_val")
        self._check_parameters(train, held_out)
        plan = self._plan()
        self._check_possible(plan, train)
        of_the_client = dict.fromkeys(["client", "callbacks", "trial_callbacks"])
        agreed = replace(plan, showing=nullcontext).with_values(
            **of_the_client, random_state=plan.draw_key()
        )
        listens = bool(plan.callbacks(in_trial=False)), bool(plan.callbacks(in_trial=True))
        request, journal = Request(agreed, self._past(), [], listens), Journal(Host(plan, started))
        outcome = Outcome(None, {}, [])
        with self._keeping(journal.host, lambda: outcome.fitted, BaseException):
            outcome = cluster.fit(self._client(), request, journal, [train, held_out])
        self.traffic_ = outcome.traffic
        for warning in outcome.warnings:
            warn(*warning)
        return self

    def _check_possible(self, plan: Plan, train: Given) -> None:
        if getattr(plan.losses[0], "_needs_quantiles", False):
            raise ValueError(
                f"loss={plan['loss']!r} needs quantiles of the residuals, which a cluster "
                "cannot take; use a smooth loss, or fit on one machine"
            )
        if self.scoring is not None:
            raise ValueError(
                "scoring needs every validation row in one place, so a cluster cannot use it; "
                "leave it as None to validate by the loss"
            )
        if is_splitter(self.validation):
            raise ValueError(
                "validation cannot be a splitter on a cluster; give a share or a number of "
                "folds, or pass X_val"
            )
        if train.groups is not None or self.group_column is not None:
            raise ValueError("groups cannot be kept together on a cluster; pass X_val instead")

    def _client(self) -> Client:
        try:
            client = get_client() if self.client is None else self.client
        except ValueError:
            raise ValueError("there is no Dask client; start one, or pass it as client") from None
        if not isinstance(client, Client) or client.asynchronous:
            raise TypeError(f"client must be a synchronous distributed.Client, not {client!r}")
        return client

    def _lazily(self, method: str, X: Any, offset: Any) -> Any:
        local = self.to_local()
        if not partitions.is_collection(X):
            return getattr(local, method)(X, offset=offset)
        if local.n_jobs is None:
            local.n_jobs = 1  # Dask already runs a partition on each thread
        return predictions.lazily(local, method, X, offset)

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """A lazy Dask array for a Dask array, and a lazy Series or DataFrame for a Dask frame."""
        return self._lazily("predict", X, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """As on one machine. The predictions and y are brought to the client, but X is not."""
        predicted, y, sample_weight = partitions.collected(
            [self.predict(X, offset=offset), y, sample_weight], self.client
        )
        return float(self._model.task.score(np.asarray(predicted), y, sample_weight))


@dataclass(kw_only=True, repr=False, eq=False)
class DaskCGBoostRegressor(_OnCluster, CGBoostRegressor):
    """`CGBoostRegressor` for Dask arrays and frames. `client=None` uses the current client."""

    _local_class = CGBoostRegressor


@dataclass(kw_only=True, repr=False, eq=False)
class DaskCGBoostClassifier(_OnCluster, CGBoostClassifier):
    """`CGBoostClassifier` for Dask arrays and frames. `client=None` uses the current client."""

    _local_class = CGBoostClassifier

    def predict_proba(self, X: Any, *, offset: Any = None) -> Any:
        """Lazy, with a column for each of `classes_`."""
        return self._lazily("predict_proba", X, offset)

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Any:
        """Lazy, with a column for each of `classes_`."""
        return self._lazily("predict_log_proba", X, offset)

    def decision_function(self, X: Any, *, offset: Any = None) -> Any:
        """Lazy raw scores."""
        return self._lazily("decision_function", X, offset)


# Pickles give these classes their public names. Those that 0.1.0 wrote name this module instead,
# so both classes must stay importable from it.
DaskCGBoostRegressor.__module__ = DaskCGBoostClassifier.__module__ = "cgboost.dask"
