"""Time of SHAP values of every kind, cgboost beside its peers: 100 trees, one thread.

    python -m benchmarks.explain
    python -m benchmarks.explain interactions background

Each figure is the best of several runs, in microseconds a row. The last column is the fastest
peer's time over cgboost's. The `shap` package explains XGBoost's model. It is timed only against a
background, since it otherwise calls XGBoost.
"""

from collections.abc import Callable
from functools import partial
from timeit import Timer
from typing import Any, NamedTuple

from benchmarks.compare import print_row
from benchmarks.predict import chosen_cases, fitted

LIBRARIES = ("cgboost", "xgboost-hist", "shap")
REPEATS = 3


class Case(NamedTuple):
    n_rows: int
    kind: str = "numbers"
    interactions: bool = False
    n_background: int = 0


CASES = {
    "values": Case(2000),
    "one-row": Case(1),
    "deep": Case(500, "deep"),
    "interactions": Case(500, interactions=True),
    "background": Case(500, n_background=100),
    "background-deep": Case(100, "deep", n_background=100),
    "both": Case(500, interactions=True, n_background=100),
}


def call_for(case: Case, library: str) -> Callable[[], Any] | None:
    """None if the library does not offer it."""
    model, X = fitted("xgboost-hist" if library == "shap" else library, case.kind)
    rows, background = X[: case.n_rows], X[-case.n_background :] if case.n_background else None
    if library == "cgboost":
        return partial(model.explain, rows, interactions=case.interactions, background=background)
    if library == "xgboost-hist" and background is None:
        from xgboost import DMatrix

        wanted = {"pred_interactions" if case.interactions else "pred_contribs": True}
        return lambda: model.get_booster().predict(DMatrix(rows, nthread=1), **wanted)
    if library == "shap" and background is not None and not case.interactions:
        from shap import TreeExplainer

        return partial(TreeExplainer(model, background).shap_values, rows, check_additivity=False)
    return None


def microseconds_a_row(name: str, library: str) -> float | None:
    call = call_for(CASES[name], library)
    return call and min(Timer(call).repeat(REPEATS, number=1)) / CASES[name].n_rows * 1e6


def main() -> None:
    names = chosen_cases(__doc__, list(CASES))
    print_row("case", "", [*LIBRARIES, "times faster"])
    for name in names:
        ours, *peers = times = [microseconds_a_row(name, library) for library in LIBRARIES]
        fastest = min(filter(None, peers), default=None)
        figures = [*times, fastest and fastest / ours]
        print_row(name, "", [f"{figure:.1f}" if figure else "-" for figure in figures])


class Explain:
    """The same cases for asv, which finds them here."""

    param_names = ("case",)
    params = (tuple(CASES),)
    unit = "microseconds a row"

    def track_time(self, case):
        return microseconds_a_row(case, "cgboost")


if __name__ == "__main__":
    main()
