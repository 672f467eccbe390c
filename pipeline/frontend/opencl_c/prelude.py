"""The header that stands in for an OpenCL compiler's own: the libclang wheel ships none."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from pipeline.support.dtypes import C_NAMES, VECTOR_WIDTHS

_MATH_CONSTANTS = {
    "E": math.e,
    "LOG2E": math.log2(math.e),
    "LOG10E": math.log10(math.e),
    "LN2": math.log(2),
    "LN10": math.log(10),
    "PI": math.pi,
    "PI_2": math.pi / 2,
    "PI_4": math.pi / 4,
    "1_PI": 1 / math.pi,
    "2_PI": 2 / math.pi,
    "2_SQRTPI": 2 / math.sqrt(math.pi),
    "SQRT2": math.sqrt(2),
    "SQRT1_2": math.sqrt(0.5),
}
_LIMIT_NAMES = "DIG MANT_DIG MAX_10_EXP MAX_EXP MIN_10_EXP MIN_EXP RADIX MAX MIN EPSILON"
_LIMITS = {
    "HALF": "3 11 4 16 -4 -13 2 0x1.ffcp15h 0x1p-14h 0x1p-10h",
    "FLT": "6 24 38 128 -37 -125 2 0x1.fffffep127f 0x1p-126f 0x1p-23f",
    "DBL": "15 53 308 1024 -307 -1021 2 0x1.fffffffffffffp1023 0x1p-1022 0x1p-52",
}
# Both lists are in the order of the host API's values.
_CHANNEL_ORDERS = (
    "R A RG RA RGB RGBA BGRA ARGB INTENSITY LUMINANCE Rx RGx RGBx DEPTH DEPTH_STENCIL sRGB sRGBx sRGBA sBGRA ABGR"
)
_CHANNEL_TYPES = (
    "SNORM_INT8 SNORM_INT16 UNORM_INT8 UNORM_INT16 UNORM_SHORT_565 UNORM_SHORT_555 UNORM_INT_101010"
    " SIGNED_INT8 SIGNED_INT16 SIGNED_INT32 UNSIGNED_INT8 UNSIGNED_INT16 UNSIGNED_INT32 HALF_FLOAT FLOAT"
    " UNORM_INT24 UNORM_INT_101010_2"
)


@cache
def prelude() -> str:
    fixed = Path(__file__).with_name("prelude.h").read_text(encoding="utf-8")
    return "\n".join([fixed, *_types(), *_constants(), ""])


def _types() -> Iterator[str]:
    for name in ("size_t", "ptrdiff_t", "intptr_t", "uintptr_t"):
        yield _reinterpretation(name)
    for scalar in dict.fromkeys(C_NAMES.values()):
        yield "#ifdef cl_khr_fp64" if scalar == "double" else "#if 1"
        yield _reinterpretation(scalar)
        for lanes in VECTOR_WIDTHS:
            yield f"typedef {scalar} {scalar}{lanes} __attribute__((ext_vector_type({lanes})));"
            yield _reinterpretation(f"{scalar}{lanes}")
        yield "#endif"


def _reinterpretation(name: str) -> str:
    return f"#define as_{name}(value) __builtin_astype((value), {name})"


def _constants() -> Iterator[str]:
    for name, number in _MATH_CONSTANTS.items():
        yield f"#define M_{name} {number!r}"
        yield f"#define M_{name}_F {number!r}f"
        yield f"#define M_{name}_H {number!r}h"
    for prefix, values in _LIMITS.items():
        for name, value in zip(_LIMIT_NAMES.split(), values.split(), strict=True):
            yield f"#define {prefix}_{name} {value}"
    for first, names in ((0x10B0, _CHANNEL_ORDERS), (0x10D0, _CHANNEL_TYPES)):
        for code, name in enumerate(names.split(), first):
            yield f"enum {{ CLK_{name} = {code} }};"
