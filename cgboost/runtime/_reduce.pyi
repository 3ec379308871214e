from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Floats
from cgboost.runtime.weights import Segments, Weights

def sums(values: Floats, weights: Weights, segments: Segments | None, pool: Pool) -> Floats: ...
def quantiles(
    values: Floats, level: float, weights: Weights, segments: Segments | None, pool: Pool
) -> Floats: ...
def huber_centres(
    values: Floats, delta: float, weights: Weights, segments: Segments | None, pool: Pool
) -> Floats: ...
