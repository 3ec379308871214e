"""The build of `_loops.pyx` that suits this CPU."""

from typing import TYPE_CHECKING

from cgboost.runtime.dispatch import load_kernels

if TYPE_CHECKING:
    from cgboost.losses import _loops as loops
else:
    loops = load_kernels("cgboost.losses._loops")

__all__ = ["loops"]
