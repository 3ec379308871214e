"""What `asv run` measures: one thread, and fewer rows than the comparison with the peers."""

import pickle
import sys
import tempfile
from pathlib import Path

import cgboost
from benchmarks import calls, compare, libraries, memory, predict, tables
from benchmarks.workloads import SUITES, WORKLOADS, Workload

SCALE = 0.1
MEMORY_ROWS = 200_000


class Fit:
    param_names = ("workload",)
    params = (("flights", "deep-100k", "wide-20k", *SUITES["losses"], *SUITES["hard"]),)
    number, repeat, rounds, warmup_time, timeout = 1, 3, 1, 0, 300

    def setup(self, name):
        libraries.warm_up("cgboost")
        self.table = WORKLOADS[name].table(SCALE)

    def time_fit(self, name):
        libraries.fit("cgboost", WORKLOADS[name], *self.table)


class Predict:
    param_names = ("rows",)
    params = ((1, 100, 100_000),)

    def setup_cache(self):
        work = WORKLOADS["cls-100k"]
        return libraries.fit("cgboost", work, *work.table(SCALE))

    def setup(self, model, n_rows):
        self.X = WORKLOADS["cls-100k"].table()[0][:n_rows]

    def time_predict_proba(self, model, n_rows):
        model.predict_proba(self.X)


class Serve:
    param_names = ("case",)
    params = (tuple(predict.CASES),)
    unit = "microseconds a row"

    def track_time(self, case):
        return predict.microseconds_a_row(case, "cgboost")


class Files:
    param_names = ("form",)
    params = (("cgb", "json", "json.gz"),)

    def setup_cache(self):
        work = WORKLOADS["cls-100k"]
        table = work.table(SCALE)
        return libraries.fit("cgboost", work, *table), table[0][:1]

    def setup(self, fitted, form):
        self.model, self.row = fitted
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, f"model.{form}")
        self.model.save(self.path)

    def teardown(self, fitted, form):
        self.folder.cleanup()

    def time_save(self, fitted, form):
        self.model.save(self.path)

    def time_load_and_first_row(self, fitted, form):
        cgboost.load(self.path).predict_proba(self.row)

    def track_size(self, fitted, form):
        return self.path.stat().st_size

    track_size.unit = "bytes"


class Pickles:
    def setup_cache(self):
        work = WORKLOADS["cls-100k"]
        return libraries.fit("cgboost", work, *work.table(SCALE))

    def time_pickle_and_back(self, model):
        pickle.loads(pickle.dumps(model))


class Calls:
    param_names = ("way", "rows")
    params = (tuple(calls.WAYS), calls.SIZES)
    timeout = 300

    def setup(self, way, n_rows):
        if not calls.is_timed(way, n_rows):
            raise NotImplementedError  # asv skips the case
        self.call = calls.WAYS[way](n_rows)
        self.call()

    def time_call(self, way, n_rows):
        self.call()


class Memory:
    timeout = 300

    def peakmem_fit(self):
        work = Workload(tables.lean, "log_loss", MEMORY_ROWS)
        libraries.fit("cgboost", work, *work.table())

    def track_beyond_input(self):
        if sys.platform != "linux":
            return float("nan")
        return memory.measure("cgboost", MEMORY_ROWS)[0]

    track_beyond_input.unit = "bytes a cell"


class AgainstLightGBM:
    param_names = ("workload",)
    params = (("flights", "squared-error", "quantile", "log-loss", "26-classes"),)
    unit = "ratio"
    timeout = 300

    def track_fit_time(self, name):
        results = compare.best_results(WORKLOADS[name], ["lightgbm"], SCALE, threads=1, repeats=2)
        return compare.ratio_to_fastest_peer(results)


class DefaultFit:
    param_names = ("rows", "effort")
    params = ((1_000, 50_000), (0.1, 1.0))
    number, repeat, rounds, warmup_time, timeout = 1, 3, 1, 0, 300

    def setup(self, n_rows, effort):
        libraries.warm_up("cgboost")
        self.table = tables.counts(n_rows)

    def time_fit(self, n_rows, effort):
        cgboost.CGBoostRegressor(effort=effort, verbose=False, n_jobs=1).fit(*self.table)


class Review:
    param_names = ("rows",)
    params = ((100, 10_000),)
    timeout = 300

    def setup_cache(self):
        return cgboost.CGBoostRegressor(verbose=False, n_jobs=1).fit(*tables.counts(5_000))

    def setup(self, model, n_rows):
        self.X = tables.counts(n_rows)[0]

    def time_drift(self, model, n_rows):
        model.drift(self.X)

    def time_explain(self, model, n_rows):
        model.explain(self.X[: n_rows // 10])


def timeraw_import():
    """The time beyond NumPy's own import."""
    return "from cgboost import CGBoostRegressor", "import numpy"


class RatingTables:
    param_names = ("rows", "rounds")
    params = ((1_000, 100_000), (100, 1_000))
    timeout = 300

    def setup(self, n_rows, n_rounds):
        self.model = cgboost.CGBoostRegressor(
            loss="poisson", n_estimators=n_rounds, interaction_cst="no_interactions", n_jobs=1
        ).fit(*tables.counts(n_rows))

    def time_effects(self, n_rows, n_rounds):
        self.model.effects()


class Survival:
    param_names = ("loss", "rows")
    params = (("cox", "aft"), (100, 100_000))

    def setup(self, loss, n_rows):
        work = WORKLOADS[loss]
        self.model = libraries.fit("cgboost", work, *work.table(SCALE))
        self.X, self.y = tables.lifetimes(n_rows)

    def time_curves(self, loss, n_rows):
        self.model.predict_survival(self.X, range(0, 1000, 20))

    def time_concordance(self, loss, n_rows):
        self.model.score(self.X, abs(self.y), event=self.y > 0)
