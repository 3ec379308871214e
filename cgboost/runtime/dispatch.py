"""Picks the build of the kernels that suits this CPU."""

import os
from importlib import import_module
from types import ModuleType

from cgboost.runtime._pool import has_avx2

_SUPPORTED = ["baseline", "avx2"] if has_avx2() else ["baseline"]
INSTRUCTION_SET = os.environ.get("CGBOOST_ISA") or _SUPPORTED[-1]
if INSTRUCTION_SET not in _SUPPORTED:
    raise ImportError(f"CGBOOST_ISA is {INSTRUCTION_SET!r}, but this CPU runs one of {_SUPPORTED}")


def load_kernels(name: str) -> ModuleType:
    return import_module(f"{name}_{INSTRUCTION_SET}")
