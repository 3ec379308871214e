"""Whole fits drawn at random. `CGBOOST_FITS=2000` draws more of them."""

import os

import pytest
import whole_fits

from cgboost.runtime import cpus


@pytest.mark.filterwarnings("ignore::UserWarning")  # of unseen levels and the like
@pytest.mark.parametrize("seed", range(int(os.environ.get("CGBOOST_FITS", "80"))))
def test_a_random_fit(seed, monkeypatch):
    monkeypatch.setattr(cpus, "_CELLS_PER_THREAD", 1)  # or small tables would get one thread
    whole_fits.check(whole_fits.draw_case(seed))
