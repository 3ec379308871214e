from typing import TypeAlias

from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats, Rows
from cgboost.runtime.peers import Peers

# The fields of the tuples of the same names in `weights.py`, which imports this module.
Weights: TypeAlias = tuple[Floats | None, float, bool, Peers]
Segments: TypeAlias = tuple[Rows, Array]

def sums(values: Floats, weights: Weights, segments: Segments | None, pool: Pool) -> Floats: ...
def quantiles(
    values: Floats, level: float, weights: Weights, segments: Segments | None, pool: Pool
) -> Floats: ...
def huber_centres(
    values: Floats, delta: float, weights: Weights, segments: Segments | None, pool: Pool
) -> Floats: ...
