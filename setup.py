"""Builds the Cython modules. Everything else about the package is in pyproject.toml."""

import os
import sysconfig
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

# Built once for each instruction set; runtime/dispatch.py picks one at import.
VECTORISED = [
    "cgboost/tree/_tree.pyx",
    "cgboost/losses/_loops.pyx",
    "cgboost/features/_derive.pyx",
    "cgboost/runtime/_algebra.pyx",
    "cgboost/model/predict/_masked.pyx",
    "cgboost/explain/shap/_shap.pyx",
    "cgboost/runtime/_reduce.pyx",
]
WIDE = VECTORISED[:4]  # Only these gain from AVX-512.
SOURCES = {path.replace(os.sep, "/") for path in glob("cgboost/**/*.pyx", recursive=True)}
PLAIN = sorted(SOURCES - {*VECTORISED})

DEBUG = os.environ.get("CGBOOST_DEBUG") == "1"
# The platform built for. On macOS, ARCHFLAGS overrides it and may name two architectures.
TARGET = sysconfig.get_platform().replace("universal2", "x86_64 arm64")
if TARGET.startswith("macosx"):
    TARGET = os.environ.get("ARCHFLAGS") or TARGET
MSVC = TARGET.startswith("win")
X86 = "x86_64" in TARGET or "amd64" in TARGET
# The stable ABI lets one build serve Python 3.11 and later, but no free-threaded Python.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")

# No contraction into fused multiply-adds: a model must not depend on the CPU.
FLAGS = ["/O2", "/fp:precise"] if MSVC else [
    "-O3", "-g0", "-ffp-contract=off", "-fno-trapping-math", "-fno-math-errno", "-fwrapv",
    "-funroll-loops",
]  # fmt: skip
AVX2 = ["/arch:AVX2"] if MSVC else ["-mavx2", "-mbmi2"]
AVX512 = ["/arch:AVX512"] if MSVC else [*AVX2, "-mavx512bw", "-mavx512dq", "-mavx512vl"]
if X86 and "arm64" in TARGET:  # one clang command compiles both halves of a universal binary
    AVX2, AVX512 = (
        [it for flag in own for it in ("-Xarch_x86_64", flag)] for own in (AVX2, AVX512)
    )
# This module spells out its vectors. Its other loops look up tables, and are slower vectorised.
OWN_FLAGS = {} if MSVC else {
    "cgboost/model/predict/_masked.pyx": ["-fno-tree-vectorize", "-fno-tree-slp-vectorize"]
}  # fmt: skip
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
DEBUG_FLAGS = ["-Og", "-g1", "-fno-omit-frame-pointer", *SANITIZERS] if DEBUG else []

BUILDS = {"baseline": [], "avx2": AVX2, "avx512": AVX512} if X86 else {"baseline": []}
KERNELS = {name: WIDE if name == "avx512" else VECTORISED for name in BUILDS}
# A sanitized build is slow to make, so it leaves out the kernels that would not be loaded.
if DEBUG and (forced := os.environ.get("CGBOOST_ISA")):
    KERNELS = {forced: KERNELS[forced]}
    KERNELS |= {"avx2": VECTORISED[len(WIDE) :]} if forced == "avx512" else {}


def extensions(sources: list[str], suffix: str, flags: list[str]) -> list[Extension]:
    modules = [
        Extension(
            source.removesuffix(".pyx").replace("/", ".") + suffix,
            [source],
            include_dirs=["cgboost/runtime"],
            depends=glob("cgboost/runtime/*.h"),
            define_macros=[("Py_LIMITED_API", "0x030B0000")] if STABLE_ABI else [],
            py_limited_api=STABLE_ABI,
            extra_compile_args=FLAGS + flags + OWN_FLAGS.get(source, []) + DEBUG_FLAGS,
            extra_link_args=SANITIZERS if DEBUG else [],
        )
        for source in sources
    ]
    directives = {
        "language_level": 3,
        "boundscheck": DEBUG,
        "initializedcheck": DEBUG,
        "wraparound": False,
        "cdivision": True,
        "auto_pickle": False,
        "show_performance_hints": not DEBUG,
    }
    build_dir = f"build/cython{suffix}{'_debug' if DEBUG else ''}"
    return cythonize(modules, build_dir=build_dir, compiler_directives=directives)


vectorised = [
    module
    for name, sources in KERNELS.items()
    for module in extensions(sources, f"_{name}", BUILDS[name])
]
setup(
    ext_modules=vectorised + extensions(PLAIN, "", []),  # the slowest to compile start first
    options={
        "bdist_wheel": {"py_limited_api": "cp311"} if STABLE_ABI else {},
        "build_ext": {"parallel": os.cpu_count()},
    },
)
