from cgboost.runtime.arrays import Array, Floats

def count_pairs(
    times: Floats, events: Array, ranks: Array, weights: Floats
) -> tuple[float, float]: ...
