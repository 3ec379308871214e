"""Writes each kind of model, with its answers, for a new version of the format.

python tests/support/make_compatibility_files.py tests/version_N
"""

import json
import pickle
import sys
from pathlib import Path

import dask.array as da
import numpy as np
from compatibility import answers, table_for
from distributed import Client
from saved_models import KINDS, fitted, make_frame

from cgboost import (
    CGBoostClassifier,
    CGBoostRegressor,
    GenericBoostingClassifier,
    GenericBoostingRegressor,
)
from cgboost.dask import DaskCGBoostClassifier, DaskCGBoostRegressor
from cgboost.files.text import as_list


def plain_inputs():
    frame = make_frame(12, seed=1)
    numbers = frame.drop(columns=["town", "day"]).astype(float)
    inputs = {name: as_list(numbers[name].to_numpy()) for name in numbers}
    inputs["town"] = [town if isinstance(town, str) else None for town in frame["town"]]
    return inputs | {"day": frame["day"].dt.strftime("%Y-%m-%d").tolist()}


def only_pickled():
    """The learners are cgboost's own, so that the pickles depend on no other library's."""
    _, X, y, _ = fitted("targets")
    stump = {"n_estimators": 1, "max_depth": 1}
    regressor = GenericBoostingRegressor(
        n_estimators=2, base_learner=CGBoostRegressor(**stump), init=CGBoostRegressor(**stump)
    )
    classifier = GenericBoostingClassifier(
        n_estimators=2, base_learner=CGBoostClassifier(**stump), init=CGBoostClassifier(**stump)
    )
    return {
        "own_regressors": regressor.fit(X, y[:, 0]),
        "own_classifiers": classifier.fit(X, np.where(y[:, 0] > 3, 7, 2)),
    }


def fitted_on_a_cluster():
    _, X, y, _ = fitted("targets")
    X, small = da.from_array(X, chunks=(80, -1)), {"n_estimators": 3, "max_depth": 3}
    with Client(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ):
        return {
            "dask_regressor": DaskCGBoostRegressor(**small).fit(X, y[:, 0]),
            "dask_classifier": DaskCGBoostClassifier(**small).fit(X, np.where(y[:, 0] > 3, 7, 2)),
        }


def main(folder):
    folder.mkdir()  # never over the files of a release
    models = {kind: fitted(kind)[0] for kind in KINDS} | only_pickled() | fitted_on_a_cluster()
    inputs, expected = plain_inputs(), {}
    for kind, model in models.items():
        if kind in KINDS:
            model.save(folder / (f"{kind}.json.gz" if kind == "automatic" else f"{kind}.json"))
            model.save(folder / f"{kind}.cgb")
        (folder / f"{kind}.pickle").write_bytes(pickle.dumps(model, protocol=4))
        expected[kind] = answers(model, table_for(model, inputs))
    text = json.dumps({"inputs": inputs, "answers": expected}, allow_nan=False)
    (folder / "expected.json").write_text(text + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
