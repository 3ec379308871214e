"""Picks the build of the kernels that suits this CPU."""

import os
from importlib import import_module
from types import ModuleType

from cgboost.runtime._pool import instruction_sets

_WIDE = "_tree", "_loops", "_derive", "_algebra"  # The others have no build for AVX-512.
SUPPORTED = instruction_sets()
INSTRUCTION_SET = os.environ.get("CGBOOST_ISA") or SUPPORTED[-1]
if INSTRUCTION_SET not in SUPPORTED:
    raise ImportError(f"CGBOOST_ISA is {INSTRUCTION_SET!r}, but this CPU runs one of {SUPPORTED}")


def load_kernels(name: str) -> ModuleType:
    is_narrower = INSTRUCTION_SET == "avx512" and not name.endswith(_WIDE)
    return import_module(f"{name}_{'avx2' if is_narrower else INSTRUCTION_SET}")
