from collections.abc import Iterable, Sequence

from cgboost.runtime._matrix import Matrix
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats

PARTS: tuple[str, ...]
OPERATIONS: tuple[str, ...]
RADIX: float
GAP_DIGIT: float
MAX_WIDTH: int
LARGEST_TERM: float
KERNEL_FLOOR: float

class Step:
    @property
    def width(self) -> int: ...
    def __init__(self, columns: Sequence[int], width: int) -> None: ...

class Copy(Step):
    def __init__(self, columns: Sequence[int]) -> None: ...

class Calendar(Step):
    def __init__(self, columns: Sequence[int], part: str, zone: Floats | None = None) -> None: ...

class Arithmetic(Step):
    def __init__(
        self, columns: Sequence[int], operation: str, factor: float, limits: Floats
    ) -> None: ...

class Keys(Step):
    def __init__(self, columns: Sequence[int], edges: Sequence[Floats | None]) -> None: ...

class Lookup(Step):
    def __init__(
        self, columns: Sequence[int], edges: Sequence[Floats | None], keys: Floats, values: Floats
    ) -> None: ...

class Series(Step):
    def __init__(
        self,
        columns: Sequence[int],
        edges: Sequence[Floats | None],
        keys: Floats,
        states: Floats,
        seasons: Floats,
        clock: Floats,
    ) -> None: ...

class Terms(Step):
    def __init__(
        self,
        columns: Sequence[int],
        origins: Floats,
        scales: Floats,
        limits: Floats,
        bands: Floats | None,
    ) -> None: ...

class Projection(Step):
    def __init__(
        self,
        columns: Sequence[int],
        origins: Floats,
        scales: Floats,
        limits: Floats,
        bands: Floats | None,
        weights: Floats,
    ) -> None: ...

class Kernel(Step):
    def __init__(
        self,
        columns: Sequence[int],
        origins: Floats,
        scales: Floats,
        limits: Floats,
        bands: Floats | None,
        weights: Floats,
        centres: Floats,
        coefficients: Floats,
    ) -> None: ...

class Program:
    def __init__(self, steps: Iterable[Step], n_columns: int) -> None: ...
    def run(self, matrix: Matrix, pool: Pool | None = None) -> Floats: ...

def smoothed(values: Floats, rate: float, lag: int) -> Floats: ...
def sums_by_text(entries: Array, starts: Array, values: Floats) -> Floats: ...
def sums_by_word(entries: Array, starts: Array, values: Floats, n_words: int) -> Floats: ...
