"""What a fit tells its callbacks, and the progress bar."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

_QUIET_SECONDS = 2.0
_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| [{elapsed}<{remaining}{postfix}]"


class Progress(NamedTuple):
    """What a callback is told after each round. It stops the fit by returning True."""

    round: int  # how many are finished
    max_rounds: int
    seconds: float
    train_loss: float
    validation_loss: float | None = None
    validation_score: float | None = None
    trial: int | None = None  # counted from 1; None in the final fit
    step: int = 0  # the rounds that this call of `fit` has run, over all its trials


Callback: TypeAlias = Callable[[Progress], object]


class ProgressBar:
    """One line for the whole fit. Under "auto" it appears once a watched fit has run a while."""

    def __init__(self, verbose: bool | int | str) -> None:
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self.is_wanted = is_watched if verbose == "auto" else verbose == 1
        self.started = time.perf_counter()
        self.shows_at = self.started + (_QUIET_SECONDS if verbose == "auto" else 0)
        self.bar: Any = None

    def show(self, stage: str, share_done: float, figure: str) -> None:
        if time.perf_counter() < self.shows_at:
            return
        if self.bar is None:
            from tqdm import tqdm

            self.bar = tqdm(desc=stage, total=1.0, smoothing=0, bar_format=_FORMAT)
            self.bar.start_t -= time.perf_counter() - self.started
        self.bar.set_description_str(stage, refresh=False)
        self.bar.set_postfix_str(figure, refresh=False)
        self.bar.update(min(max(share_done, self.bar.n), 1.0) - self.bar.n)

    def close(self, is_done: bool) -> None:
        if self.bar is not None:
            self.bar.n = 1.0 if is_done else self.bar.n
            self.bar.close()
