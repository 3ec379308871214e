"""The default fit beside 100 plain trees, on generated tables that are awkward but ordinary.

    python -m benchmarks.awkward                     twelve tables of every kind
    python -m benchmarks.awkward few_useful --seeds 40 --first-seed 100

A kind fails if the default's test loss is over 1.15 times the plain trees' (as a geometric mean),
or if its 90% intervals cover under 80% on average. The loss is RMSE, Poisson deviance or log loss.
"""

import argparse
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import geometric_mean

import numpy as np
import pandas as pd
from sklearn import metrics

from cgboost import CGBoostClassifier, CGBoostRegressor

MOST_RATIO, LEAST_COVERAGE = 1.15, 0.8
N_NEW = 2000
LETTERS = str.maketrans("0123456789", "qrstuvwxyz")
TASKS = ("regression", "regression", "classes", "counts")
SIGNALS = (
    lambda a, b, c: a + 0.7 * b - 0.5 * c,
    lambda a, b, c: 2.0 * (a > 0) + 2.0 * (a > 0) * (b > 0),
    lambda a, b, c: a * b + c,
    lambda a, b, c: np.sin(2 * a) + np.abs(b) + 0.5 * np.tanh(a * c),
)


@dataclass
class Case:
    """The first `n_known` rows are for fitting, and the rest are new. A kind edits it in place."""

    rng: np.random.Generator
    X: pd.DataFrame
    signal: np.ndarray  # with a deviation of about 1
    noise: np.ndarray
    task: str
    n_known: int
    y: np.ndarray | None = None  # if the kind does not leave it to follow from the signal
    order: np.ndarray | None = None  # of the known rows, some of which may come twice
    weights: np.ndarray | None = None
    new_types: dict = field(default_factory=dict)

    @classmethod
    def plain(cls, rng: np.random.Generator, most_rows: int) -> "Case":
        n_known = int(np.exp(rng.uniform(np.log(300), np.log(most_rows))))
        X = pd.DataFrame(rng.normal(size=(n_known + N_NEW, rng.integers(4, 13)))).add_prefix("x")
        signal = SIGNALS[rng.integers(len(SIGNALS))](*X.to_numpy().T[:3])
        noise = rng.choice([0.15, 0.4, 1.0]) * rng.normal(size=len(X))
        task = TASKS[rng.integers(len(TASKS))]
        return cls(rng, X, (signal - signal.mean()) / signal.std(), noise, task, n_known)

    def __len__(self) -> int:
        return len(self.X)

    def target(self) -> np.ndarray:
        if self.y is None and self.task == "counts":
            self.y = self.rng.poisson(np.exp(0.5 * (self.signal + self.noise).clip(-6, 6) + 0.5))
        elif self.y is None:
            self.y = self.signal + self.noise
            self.y = (self.y > 0).astype(int) if self.task == "classes" else self.y
        return self.y

    def add_columns(self, values: np.ndarray) -> None:
        self.X = self.X.join(pd.DataFrame(values).add_prefix("z"))

    def levels(self, n_levels: int, effect: float) -> np.ndarray:
        """Codes of unequal frequency, which each add to the signal."""
        shares = 1 / np.arange(3, n_levels + 3)
        codes = self.rng.choice(n_levels, len(self), p=shares / shares.sum())
        self.signal = self.signal + effect * self.rng.normal(size=n_levels)[codes]
        return codes

    def spoil_new_rows(self, value: float) -> None:
        """One cell in each of a third of them."""
        cells = self.rng.integers(3 * self.X.shape[1], size=len(self))
        cells[: self.n_known] = -1
        self.X = self.X.mask(cells[:, None] == np.arange(self.X.shape[1]), value)

    def repeat_people(self, most_visits: int) -> np.ndarray:
        """Makes the known rows repeat a few, noise included, and returns each row's original."""
        people = np.arange(len(self))
        people[: self.n_known] = self.rng.integers(self.n_known // most_visits, size=self.n_known)
        self.X = self.X.iloc[people].reset_index(drop=True)
        self.signal, self.noise = self.signal[people], self.noise[people]
        return people


KINDS: dict[str, Callable[[Case], None]] = {}


def kind(edit: Callable[[Case], None]) -> Callable[[Case], None]:
    KINDS[edit.__name__] = edit
    return edit


@kind
def few_useful(case: Case) -> None:
    case.n_known = min(case.n_known, 800)
    case.add_columns(case.rng.normal(size=(len(case), case.rng.choice([40, 150, 600]))))


@kind
def many_flags(case: Case) -> None:
    flags = case.rng.random((len(case), 200)) < 0.03
    case.signal = case.signal + 3.0 * flags[:, 0] - 2.0 * flags[:, 1]
    case.add_columns(flags)


@kind
def few_rows(case: Case) -> None:
    case.n_known = int(case.rng.integers(30, 120))


@kind
def one_useful_column_in_few_rows(case: Case) -> None:
    case.n_known, case.signal = int(case.rng.integers(25, 90)), case.X["x0"].to_numpy()
    case.noise = 0.3 * case.noise


@kind
def no_noise(case: Case) -> None:
    case.X, case.noise = case.X.round(), 0 * case.noise
    case.signal = SIGNALS[case.rng.integers(len(SIGNALS))](*case.X.to_numpy().T[:3]) - 0.25


@kind
def parity(case: Case) -> None:
    case.X = (case.X > 0).astype(int)
    case.signal = 2.0 * (case.X.iloc[:, : case.rng.integers(2, 4)].sum(axis=1).to_numpy() % 2) - 1


@kind
def rare_class(case: Case) -> None:
    score = case.signal + case.noise
    share = case.rng.uniform(6, 25) / case.n_known
    case.task, case.y = "classes", (score > np.quantile(score, 1 - share)).astype(int)
    case.y += 2 * (case.rng.random() < 0.5) * (score < np.median(score))


@kind
def late_class(case: Case) -> None:
    is_late = np.arange(len(case)) > case.rng.uniform(0.7, 0.95) * case.n_known
    others = (case.X["x3"].to_numpy() + case.noise > 0) * case.rng.integers(2)
    case.task, case.y = "classes", np.where(is_late & (case.signal > 0.3), 2, others)
    case.X["date"] = pd.date_range("2020", periods=len(case), freq="6h")


@kind
def many_classes(case: Case) -> None:
    score = case.signal + case.noise
    case.task, case.y = "classes", np.digitize(score, np.quantile(score, np.arange(1, 8) / 8))


@kind
def rare_extreme_level(case: Case) -> None:
    is_rare = case.rng.random(len(case)) < 8 / case.n_known
    case.X["group"] = np.where(is_rare, "rare", case.rng.choice(["u", "v"], len(case)))
    case.signal = case.signal + 10 * is_rare


@kind
def heavy_noise(case: Case) -> None:
    case.task, case.noise = "regression", 0.5 * case.rng.standard_t(2.5, len(case))


@kind
def skewed_target(case: Case) -> None:
    case.task, case.y = "regression", np.exp((case.signal + 0.5 * case.noise).clip(-4, 4))


@kind
def mostly_zero_target(case: Case) -> None:
    case.task, case.y = "regression", 100 * np.maximum(case.signal + case.noise - 1.2, 0)


@kind
def mistyped_target(case: Case) -> None:
    case.task = "regression"
    case.target()[case.rng.integers(case.n_known)] = case.rng.choice([30, 100, 1000])


@kind
def heavy_columns(case: Case) -> None:
    case.X = np.sinh(case.rng.uniform(1, 3) * case.X)


@kind
def uneven_weights(case: Case) -> None:
    case.weights = np.exp(1.5 * case.rng.normal(size=len(case)))


@kind
def sentinels_in_new_rows(case: Case) -> None:
    case.spoil_new_rows(case.rng.choice([99, -999]))


@kind
def gaps_in_new_rows(case: Case) -> None:
    case.spoil_new_rows(np.nan)


@kind
def bad_cells_among_echoes(case: Case) -> None:
    echoes = case.X[["x0"]].to_numpy() + 0.1 * case.rng.normal(
        size=(len(case), case.rng.integers(1, 4))
    )
    case.add_columns(np.exp(echoes * case.rng.uniform(0.1, 0.6, echoes.shape[1])))
    case.spoil_new_rows(case.rng.choice([0, 99, np.nan]))


@kind
def sentinels_throughout(case: Case) -> None:
    case.X = case.X.mask(case.rng.random(case.X.shape) < 0.04, -999)


@kind
def telling_gaps(case: Case) -> None:
    is_gap = case.rng.random(case.X.shape) < 0.3
    case.X, case.signal = case.X.mask(is_gap), case.signal + 2 * is_gap[:, 3] - 0.6


@kind
def single_precision(case: Case) -> None:
    case.X = case.X.round(1).assign(litres=0.1 * case.levels(20, 1), make=case.levels(8, 0.5))
    case.new_types = dict.fromkeys(case.X.columns[:-1], "float32")
    case.X["make"] = case.X["make"].map("make {}".format)


@kind
def near_copies(case: Case) -> None:
    case.repeat_people(case.rng.integers(2, 7))
    case.add_columns(case.rng.random((len(case), case.rng.integers(1, 3))))


@kind
def measured_again(case: Case) -> None:
    case.repeat_people(case.rng.integers(2, 9))
    case.X += case.rng.choice([0.01, 0.05]) * case.rng.normal(size=case.X.shape)


@kind
def returning_people(case: Case) -> None:
    case.repeat_people(4)
    years = case.rng.integers(5, size=len(case))
    case.X = case.X.assign(year=2015 + years, age=(45 + 12 * case.X["x3"]).round() + years)
    case.noise = case.noise + 0.3 * case.rng.normal(size=len(case))
    case.order = np.argsort(years[: case.n_known], kind="stable")


@kind
def sorted_rows(case: Case) -> None:
    case.X["shop"] = [f"shop {code}" for code in case.levels(30, 0.7)]
    key = (case.target(), case.X["x0"], case.X["shop"])[case.rng.integers(3)]
    case.order = np.argsort(np.asarray(key)[: case.n_known], kind="stable")


@kind
def many_levels(case: Case) -> None:
    case.X["item"] = [f"item{code}" for code in case.levels(case.n_known // 2, 1.5)]
    case.X["town"] = [f"town{code}" for code in case.levels(60, 0.5)]


@kind
def new_levels(case: Case) -> None:
    codes = case.levels(40, 0.7)
    is_new = (np.arange(len(case)) >= case.n_known) & (codes % 7 == 3)
    case.X["shop"] = [f"shop{code}" for code in codes + 100 * is_new]


@kind
def mixed_types(case: Case) -> None:
    X, rng, n_rows = case.X, case.rng, len(case)
    X["x0"] = X["x0"].round(2).astype(str)
    X["x1"] = pd.cut(X["x1"], [-9, -1, -0.4, 0, 0.4, 1, 9], labels=list("abcdef"))
    X["x2"] = (10 * X["x2"]).round().astype("Int64").mask(rng.random(n_rows) < 0.1)
    X["member"], X["same"], X["blank"] = case.levels(2, 0.5) > 0, 1, None
    X["joined"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=n_rows), "D")
    X["id"] = [f"{each:08x}" for each in rng.integers(2**32, size=n_rows)]


@kind
def titles(case: Case) -> None:
    """Long names, of which a few are common and the rest are rare."""
    names = (np.base_repr(code, 26).translate(LETTERS) for code in case.levels(1500, 1.5))
    case.X["title"] = [f"the {name} set with {len(name)} lids, new in a gift box" for name in names]


@kind
def notes(case: Case) -> None:
    words = np.array([first + second for first in "bcdfghjklm" for second in "aeiou"])
    drawn = case.rng.integers(len(words), size=(len(case), 6))
    case.signal = case.signal + case.rng.integers(2) * ((drawn < 3).sum(axis=1) - 0.4)
    case.X["note"] = [", ".join(row).capitalize() + "!" for row in words[drawn]]


def measure(name: str, seed: int, most_rows: int = 4000) -> tuple[float, float]:
    """The default's loss over the plain trees', and its intervals' coverage or else NaN."""
    case = Case.plain(np.random.default_rng([zlib.crc32(name.encode()), seed]), most_rows)
    KINDS[name](case)
    y, known = case.target(), np.arange(case.n_known) if case.order is None else case.order
    weights = None if case.weights is None else case.weights[known]
    new, truth = case.X[-N_NEW:].astype(case.new_types), y[-N_NEW:]
    losses, covered = [], np.nan
    for settings in {"n_estimators": 100, "derived_features": None}, {}:
        if case.task == "classes":
            model = CGBoostClassifier(**settings).fit(case.X.iloc[known], y[known], weights)
            losses.append(metrics.log_loss(truth, model.predict_proba(new), labels=model.classes_))
            continue
        is_count = case.task == "counts"
        model = CGBoostRegressor(loss="poisson" if is_count else "squared_error", **settings)
        predicted = model.fit(case.X.iloc[known], y[known], weights).predict(new)
        loss = metrics.mean_poisson_deviance if is_count else metrics.root_mean_squared_error
        losses.append(loss(truth, predicted))
        if not settings:
            low, high = model.predict_interval(new, 0.9).T
            covered = np.mean((low <= truth) & (truth <= high))
    # Below these floors a table is solved, and a ratio would say nothing.
    plain, default = np.maximum(losses, 0.02 if case.task == "classes" else 0.02 * truth.std())
    return default / plain, covered


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print(f"{'':30}ratio: mean  worst (seed)  covers: mean  worst (seed)")
    for name in options.kinds or KINDS:
        ratios, covered = np.array([measure(name, seed) for seed in seeds]).T
        mean, worst = geometric_mean(ratios), ratios.argmax()
        line, fails = (
            f"{name:30}{mean:11.2f} {ratios[worst]:6.2f} ({seeds[worst]:4})",
            mean > MOST_RATIO,
        )
        if not np.isnan(covered).all():
            mean, worst = np.nanmean(covered), np.nanargmin(covered)
            line += f"{mean:14.0%} {covered[worst]:6.0%} ({seeds[worst]:4})"
            fails |= mean < LEAST_COVERAGE
        print(line + "  FAILS" * int(fails), flush=True)


if __name__ == "__main__":
    main()
