import io
import sys

import numpy as np
import pytest

from cgboost import CGBoostRegressor
from cgboost.boosting import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def output(monkeypatch, stream, is_long, **settings):
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0 if is_long else 1000)
    X = np.random.default_rng(0).normal(size=(60, 2))
    CGBoostRegressor(learning_rate=0.5, validation=0.3, **settings).fit(X, X[:, 0])
    return stream.getvalue()


def test_a_long_fit_in_a_terminal_shows_round_loss_and_time(monkeypatch):
    shown = output(monkeypatch, Terminal(), is_long=True)
    assert "Trial 1" in shown
    last = shown.split("\r")[-1]
    assert last.startswith("Fit: 100%")
    assert "validation RMSE" in last
    assert "[00:0" in last


def test_a_notebook_counts_as_watched(monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    assert "Fit" in output(monkeypatch, io.StringIO(), is_long=True)


@pytest.mark.parametrize(("stream", "is_long"), [(Terminal, False), (io.StringIO, True)])
def test_short_fits_and_piped_output_are_silent_unless_asked(monkeypatch, stream, is_long):
    assert output(monkeypatch, stream(), is_long) == ""
    assert "Fit" in output(monkeypatch, stream(), is_long, verbose=True)


def test_verbose_false_silences_a_long_fit(monkeypatch):
    assert output(monkeypatch, Terminal(), is_long=True, verbose=False) == ""


def test_the_bar_only_moves_forward_over_the_whole_fit(monkeypatch):
    shares = []
    monkeypatch.setattr(progress.ProgressBar, "show", lambda _, __, done, ___: shares.append(done))
    output(monkeypatch, io.StringIO(), is_long=True, verbose=True)
    assert shares[0] < 0.05
    assert shares[-1] == 1
    assert len({round(share, 1) for share in shares}) > 5


def test_an_integer_prints_a_line_every_so_many_rounds(capsys):
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = CGBoostRegressor(n_estimators=120, verbose=50).fit(X, X[:, 0])
    rmse = np.sqrt(2 * model.history_["train_loss"])
    lines = [f"Fit, round {n}: training RMSE {rmse[n - 1]:.5g}\n" for n in (50, 100)]
    assert tuple(capsys.readouterr()) == ("".join(lines), "")
