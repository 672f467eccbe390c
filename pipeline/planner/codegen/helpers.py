"""Scalar functions for the operations on which C and NumPy disagree."""

from __future__ import annotations

import numpy as np

from pipeline.support.dtypes import C_NAMES

_SIGNED = {
    "floor_divide": """\
    if (b == 0) return 0;
    if (b == -1) return (T)(0 - (U)a);
    return (T)(a / b - (a % b != 0 && (a < 0) != (b < 0)));""",
    "remainder": """\
    if (b == 0 || b == -1) return 0;
    T rest = a % b;
    return (T)(rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest);""",
    "right_shift": "    return (T)(a >> ((ulong)b < BITS ? b : BITS - 1));",
}
_UNSIGNED = {
    "floor_divide": "    return b == 0 ? 0 : a / b;",
    "remainder": "    return b == 0 ? 0 : a % b;",
    "right_shift": "    return b < BITS ? (T)(a >> b) : 0;",
}
_INTEGER = {
    "left_shift": "    return (ulong)b < BITS ? (T)((U)a << b) : 0;",
    "power": """\
    if (b < 1 && b != 0) return a == 1 || a + 1 == 0 ? (b & 1 ? a : 1) : 0;
    U result = 1, base = (U)a;
    for (; b != 0; b >>= 1, base *= base)
        if (b & 1) result *= base;
    return (T)result;""",
}
_FLOAT = {
    "floor_divide": """\
    if (b == 0) return a / b;
    T rest = fmod(a, b), exact = (a - rest) / b;
    if (rest != 0 && (rest < 0) != (b < 0)) exact -= 1;
    if (exact == 0) return copysign((T)0, a / b);
    T whole = floor(exact);
    return exact - whole > 0.5f ? whole + 1 : whole;""",
    "remainder": """\
    T rest = fmod(a, b);
    if (rest == 0) return copysign((T)0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;""",
}
_ROUND_TO_HALF = """\
{own} {name}({own} a) {{
    ushort bits;
    vstore_half_rte(a, 0, (private half *)&bits);
    return vload_half(0, (private half *)&bits);
}}
"""


def helper_source(operation: str, name: str, scalar: str) -> str:
    dtype, own = np.dtype(scalar), C_NAMES[scalar]
    if operation == "round_to_half":
        return _ROUND_TO_HALF.format(name=name, own=own)
    bodies = _FLOAT if dtype.kind == "f" else _INTEGER | (_SIGNED if dtype.kind == "i" else _UNSIGNED)
    return (
        f"{own} {name}({own} a, {own} b) {{\n"
        f"    typedef {own} T;\n"
        f"    typedef {'ulong' if dtype.itemsize == 8 else 'uint'} U;\n"
        f"{bodies[operation].replace('BITS', str(8 * dtype.itemsize))}\n"
        "}\n"
    )
