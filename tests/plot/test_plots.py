"""The plots show the model's own figures, under the user's own names."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from cgboost import CGBoostClassifier, CGBoostRegressor, GenericBoostingRegressor, plot

RANDOM = np.random.default_rng(0)
PRICE, LONG = r"$\oops$ price", "a long name " * 20 + "end"
X = pd.DataFrame(
    {
        PRICE: RANDOM.choice([*range(20), np.nan, np.inf], 600),
        LONG: RANDOM.normal(size=600),
        "город": RANDOM.choice([*map(r"$\a{}$".format, range(8)), None], 600),
        "day": pd.date_range("2020", periods=600),
        "wait": pd.to_timedelta(RANDOM.integers(0, 9, 600), "h"),
    }
)
Y = 4 * ~(X[PRICE] < 10) + X[LONG] + X["город"].factorize()[0] % 3 + np.arange(600) / 300
MODEL = CGBoostRegressor(n_estimators=8).fit(X, Y, X_val=X[:99], y_val=Y[:99])
EXPLAINED = MODEL.explain(X)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def labels(ax):
    """Drawing would fail if the names were read as mathematics."""
    ax.figure.savefig(io.BytesIO(), dpi=30)
    return [label.get_text() for label in ax.get_yticklabels()]


def test_learning_curves(ax):
    assert plot.learning_curves(MODEL, ax=ax) is ax
    for line, name in zip(ax.lines, ["train_loss", "validation_loss"], strict=False):
        assert line.get_ydata().tolist() == np.sqrt(2 * MODEL.history_[name]).tolist()


def test_learning_curves_after_trials(ax):
    model = GenericBoostingRegressor(learning_rate=0.5).fit(X[[LONG]][:60], Y[:60])
    trial = plot.learning_curves(model, ax=ax).lines[1]
    assert trial.get_xdata().tolist() == model.history_["trial_round"].tolist()
    assert (
        trial.get_ydata().tolist() == np.sqrt(2 * model.history_["trial_validation_loss"]).tolist()
    )


def test_importances(ax):
    assert plot.importances(MODEL, max_features=2, ax=ax) is ax
    first, second, rest = labels(ax)
    assert (first, second[-3:], rest) == (PRICE, "end", "3 other columns")
    assert len(second) <= 36
    widths = [bar.get_width() for bar in ax.patches]
    assert widths[0] == MODEL.feature_importances_[0]
    assert sum(widths) == pytest.approx(1)


def test_waterfall_ends_at_the_prediction(ax):
    assert plot.waterfall(EXPLAINED, 7, max_features=3, ax=ax) is ax
    assert labels(ax)[1].startswith(f"{PRICE} = ")
    assert ax.patches[0].get_x() == pytest.approx(EXPLAINED.base_values[7])
    assert ax.patches[-1].get_x() + ax.patches[-1].get_width() == pytest.approx(MODEL.predict(X)[7])


@pytest.mark.parametrize("derived", [False, True])
@pytest.mark.parametrize("factors", [False, True])
def test_waterfall_gives_the_exposure_its_own_bar(ax, factors, derived):
    years = np.linspace(0.1, 3, 600)
    rows = X.assign(**{r"$\y$": years})
    model = CGBoostRegressor(loss="poisson", n_estimators=8, exposure_column=r"$\y$")
    explained = model.fit(rows, (Y - Y.min()) * years).explain(rows, derived=derived)
    plot.waterfall(explained, 7, max_features=2, factors=factors, ax=ax)
    names, bar = labels(ax), ax.patches[-1]
    assert [name for name in names if r"$\y$" in name] == [names[-2]]
    assert names[-2].startswith("offset (")
    ends = np.array([bar.get_x(), bar.get_x() + bar.get_width()])
    expected = model.predict(rows)[7] / np.array([years[7], 1])
    assert ends == pytest.approx(expected if factors else np.log(expected))
    assert ax.get_xscale() == ("log" if factors else "linear")
    assert float(ax.texts[-1].get_text()[factors:].replace("\N{MINUS SIGN}", "-")) == pytest.approx(
        years[7] if factors else np.log(years[7]), 0.01
    )


def test_waterfall_takes_the_offset_of_the_chosen_output(ax):
    offset = np.tile([1.0, 5.0], (600, 1))
    model = CGBoostRegressor(n_estimators=2).fit(X, np.c_[Y, -Y], offset=offset)
    plot.waterfall(model.explain(X, offset=offset), output=1, ax=ax)
    assert labels(ax)[-2] == "offset"
    assert ax.patches[-1].get_width() == pytest.approx(5)


@pytest.mark.parametrize("column", range(5))
def test_effect_draws_every_row(column, ax):
    assert plot.effect(EXPLAINED, X.columns[column], max_levels=4, ax=ax) is ax
    labels(ax)
    dots = np.vstack([each.get_offsets() for each in ax.collections])
    effects = dots[:, 0 if column == 2 else 1]
    assert sorted(effects) == sorted(EXPLAINED.values[:, column])
    low, high = ax.get_xlim() if column == 2 else ax.get_ylim()
    assert low < effects.min() <= effects.max() < high


def test_one_of_many_outputs(ax):
    explained = CGBoostClassifier(n_estimators=2).fit(X, X["город"].fillna("none")).explain(X[:5])
    plot.waterfall(explained, output=r"$\a3$", ax=ax)
    labels(ax)
    assert ax.patches[0].get_x() == pytest.approx(explained.base_values[0, 3])
    with pytest.raises(ValueError, match=r"output must be .* 'none'"):
        plot.effect(explained, 0)


def test_tree_boxes_do_not_overlap():
    ax = plot.tree(MODEL, max_depth=4)
    labels(ax)
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    pyplot.close(ax.figure)
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    nodes = MODEL.dump()
    side = "yes" if nodes["missing_left"][0] else "no"
    texts = [text.get_text().strip() for text in ax.texts]
    assert texts[0] == f"{PRICE}\n≤ {nodes['threshold'][0]:g}"
    assert f"{side}, missing" in texts[1:3]


def test_tree_from_a_leaf(ax):
    nodes = MODEL.dump()
    assert plot.tree(MODEL, -1, node=-1, ax=ax) is ax
    assert [text.get_text().split()[0] for text in ax.texts] == [f"{nodes['value'][-1]:+.4g}"]


def test_another_font_supplies_missing_glyphs(ax):
    name = "\N{SCRIPT SMALL G}"  # not in DejaVu Sans, but in a font that matplotlib ships
    model = CGBoostRegressor(n_estimators=1).fit(pd.DataFrame({name: Y}), Y)
    assert labels(plot.importances(model, ax=ax)) == [name]
    assert len(ax.get_yticklabels()[0].get_fontfamily()) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.learning_curves(CGBoostRegressor()), "not fitted"),
        (lambda: plot.importances(GenericBoostingRegressor()), "not a GenericBoostingRegressor"),
        (lambda: plot.importances(MODEL, max_features=0), "max_features"),
        (lambda: plot.tree(MODEL, 8), "index must be a position below 8"),
        (lambda: plot.effect(EXPLAINED, "town"), "'город'.*not 'town'"),
        (lambda: plot.waterfall(MODEL), r"model.explain\(X\)"),
        (lambda: plot.waterfall(EXPLAINED, factors=True), "needs a model with a log link"),
        (lambda: plot.waterfall(EXPLAINED, 600), "row must be"),
        (lambda: plot.waterfall(MODEL.explain(X[:0])), "no rows"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_waterfall_ends_in_a_probability_or_a_plain_number():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 2))
    for n_classes in 2, 3:
        model = CGBoostClassifier(n_estimators=5).fit(
            rows, np.digitize(rows[:, 0], [0, 1][: n_classes - 1])
        )
        ax = plot.waterfall(model.explain(rows[:1]), output=1 if n_classes > 2 else None)
        chance = 100 * model.predict_proba(rows[:1])[0, 1]
        assert ax.get_yticklabels()[-1].get_text().endswith(f"probability: {chance:.3g}%")
    model = CGBoostRegressor(n_estimators=5).fit(rows, 1e6 * rows[:, 0])
    ax = plot.waterfall(model.explain(rows[[rows[:, 0].argmin()]]))
    ax.figure.canvas.draw()
    assert ax.texts[0].get_text()[:2] in ("\N{MINUS SIGN}1", "\N{MINUS SIGN}2")
    assert all("," in it.get_text() or it.get_text() == "0" for it in ax.get_xticklabels())


def test_drifted_columns_come_first():
    rows = np.random.default_rng(0).normal(size=(300, 3))
    model = CGBoostRegressor(n_estimators=5).fit(rows, rows[:, 0])
    ax = plot.drift(model, rows * [1, 1, 100])
    assert [it.get_text()[:2] for it in ax.get_yticklabels()] == ["x2", "x0", "x1"]
    assert "out of range" in ax.texts[0].get_text()
