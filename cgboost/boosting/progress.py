"""What a fit tells its callbacks, and the progress bar, which is one of them."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

_QUIET_SECONDS = 2.0


class Progress(NamedTuple):
    """What a callback is told after each round. It stops the fit by returning True."""

    round: int  # how many are finished
    max_rounds: int
    seconds: float
    train_loss: float
    validation_loss: float | None = None
    validation_score: float | None = None


Callback: TypeAlias = Callable[[Progress], object]


class ProgressBar:
    """One line for the whole fit. Under "auto" it appears once a watched fit has run a while."""

    def __init__(self, verbose: bool | int | str) -> None:
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self.is_wanted = is_watched if verbose == "auto" else bool(verbose)
        self.shows_at = time.perf_counter() + (_QUIET_SECONDS if verbose == "auto" else 0)
        self.bar: Any = None
        self.shown_stage: str | None = None

    def stage(self, name: str, knows_length: bool, loss: float | None = None) -> list[Callback]:
        """The callbacks for one run of rounds. `loss` is shown if it has no validation itself."""

        def update(progress: Progress) -> None:
            if time.perf_counter() < self.shows_at:
                return
            if self.shown_stage != name:
                self._restart(
                    name, progress.round - 1, progress.max_rounds if knows_length else None
                )
            shown = loss if progress.validation_loss is None else progress.validation_loss
            kind, figure = (
                ("training", progress.train_loss) if shown is None else ("validation", shown)
            )
            self.bar.set_postfix_str(f"{kind} loss {figure:.5g}", refresh=False)
            self.bar.update(progress.round - self.bar.n)

        return [update] if self.is_wanted else []

    def _restart(self, name: str, n_done: int, total: int | None) -> None:
        from tqdm import tqdm

        self.close(leave=False)
        self.bar = tqdm(desc=name, initial=n_done, total=total, unit=" rounds")
        self.shown_stage = name

    def close(self, leave: bool = True) -> None:
        if self.bar is not None:
            self.bar.leave = leave
            self.bar.close()
