from enum import IntEnum

from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats

class Design(IntEnum):
    EVERY = 0
    CHAIN = 1
    PAIRS = 2

def count_coalitions(design: Design, n_players: Array) -> Array: ...
def find_players(rows: Floats, others: Floats, owners: Array, n_columns: int) -> Array: ...

class Games:
    @property
    def n_coalitions(self) -> int: ...
    def __init__(
        self,
        design: Design,
        rows: Floats,
        others: Floats,
        owners: Array,
        games: Array,
        players: Array,
    ) -> None: ...
    def mixed_rows(self, start: int, stop: int, pool: Pool) -> Floats: ...
    def values(
        self, scores: Floats, row_scores: Floats, other_scores: Floats, n_axes: int
    ) -> Floats: ...
