"""Picks the build of the kernels that suits this CPU."""

import os
from importlib import import_module
from types import ModuleType

from cgboost.runtime._pool import instruction_sets

SUPPORTED = instruction_sets()
INSTRUCTION_SET = os.environ.get("CGBOOST_ISA") or SUPPORTED[-1]
if INSTRUCTION_SET not in SUPPORTED:
    raise ImportError(f"CGBOOST_ISA is {INSTRUCTION_SET!r}, but this CPU runs one of {SUPPORTED}")

_WIDE = ("cgboost.data._derive", "cgboost.runtime._algebra")  # setup.py builds these for AVX-512


def load_kernels(name: str) -> ModuleType:
    is_too_wide = INSTRUCTION_SET == "avx512" and name not in _WIDE
    return import_module(f"{name}_{'avx2' if is_too_wide else INSTRUCTION_SET}")
