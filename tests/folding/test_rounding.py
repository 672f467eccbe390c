"""Each built-in function, and each expression that a compiler may contract, rounds in a folded loop as it did before.

PIPELINE_FULL_SWEEP=1 tries every type and group size, with each expression in a kernel of its own.
"""

import os

import pytest
from folding.jobs import both_ways, said
from folding.random_loops import toml

FULL = bool(os.environ.get("PIPELINE_FULL_SWEEP"))
ITEMS = 7 * 256

OF_ONE = """acosh acospi asin asinh asinpi atan atanh atanpi cbrt ceil cos cosh cospi degrees erf erfc exp exp2
exp10 expm1 fabs floor lgamma log log2 log10 log1p logb radians rint round sign sin sinh sinpi sqrt tan tanh tanpi
tgamma trunc"""
OF_TWO = "atan2 atan2pi copysign fdim fmax fmin fmod hypot max maxmag min minmag nextafter pow powr remainder step"
FUNCTIONS = [
    *(f"{name}(x)" for name in OF_ONE.split()),
    *(f"{name}(x, y)" for name in OF_TWO.split()),
    *(f"{name}(x, y, z)" for name in ("fma", "mad", "mix")),
    "clamp(x, y, y + 1)", "smoothstep(y, y + 2, x)", "pown(x, (I)(t + 3))", "rootn(x, (I)(t + 3))", "ldexp(x, t)",
    "pow(x, (T)2)", "pow(x, (T)s)", "pow((T)s, x)", "fract(x, &w) + w", "modf(x, &w) * w", "sincos(x, &w) + w",
    "frexp(x, &k)", "remquo(x, y, &k)", "lgamma_r(x, &k)", "sin(x) + cos(x)", "exp(s) * x", "sin(x * 100000)",
    "dot(x, y)", "length(x)", "distance(x, y)", "CROSS", "degrees(x) + y", "radians(x) + y", "dot(x, y) + z",
]  # fmt: skip
ARITHMETIC = [
    "x * y + z", "x * y - z * x", "z - x * y", "x * s + y * s", "s * s + x", "s * s * x + s * (s + 1)", "-x * y - z",
    "(w = x * y, w + z)", "(w = x * y, w * z + w)", "x / y", "x / s + y", "x / 3", "1 / x", "1 / sqrt(x)", "x / y / z",
    "(x + y) + (z + s)", "x + s + 1 + y", "x * s * 3", "t * s + x", "(S)i * s + x", "(S)i / (S)get_global_size(0) + x",
    "((x * s + y) * x + z) * x + s", "x > y ? x * y + z : x * y - z", "-s", "0 - x * 0", "(x - y) * (x - y) + z * z",
]  # fmt: skip
KERNEL = """
kernel void f{number}(global const T *a, global T *out, S s, int t) {{
    int i = get_global_id(0);
    T x = a[i], y = a[i + 1], z = a[i + 2], w;
    I k;
    {statements}
}}"""


def sweep(expressions, scalar, lanes, local, together):
    """A spec with a row of `out` for each expression, and `together` of them in a kernel."""
    width = str(lanes) * (lanes > 1)
    statements = [
        f"out[({row} * 2 + t) * {ITEMS} + i] = {expression};".replace("CROSS", "cross(x, y)" if lanes > 1 else "x")
        for row, expression in enumerate(expressions)
    ]
    kernels = ["\n".join(statements[first : first + together]) for first in range(0, len(statements), together)]
    source = "".join(KERNEL.format(number=number, statements=text) for number, text in enumerate(kernels))
    body = [{"kernel": f"f{number}", "global": ITEMS, "local": local} for number in range(len(kernels))]
    return f"""
        params.s = 0.7
        tasks = {toml([{"for": "t in range(2)", "body": body}])}
        kernels.k.defines = {{ S = "{scalar}", T = "{scalar}{width}", I = "int{width}" }}
        kernels.k.source = '''{source}'''
        [buffers]
        a = {{ dtype = "{scalar}", shape = {(ITEMS + 2) * lanes}, random = {{ seed = 1, low = -1, high = 3 }} }}
        out = {{ dtype = "{scalar}", shape = [{len(expressions)}, {2 * ITEMS * lanes}], output = true }}
    """


def cases():
    everything = FUNCTIONS + ARITHMETIC
    if not FULL:
        return [(everything, "float", 1, 7, 16), (ARITHMETIC, "double", 1, 64, 1), (ARITHMETIC, "float", 4, 256, 1)]
    return [
        (everything[first : first + 16], scalar, lanes, local, 1)
        for local in (1, 64, 7, 256)
        for scalar in ("float", "double")
        for lanes in (1, 4)
        for first in range(0, len(everything), 16)
    ]


@pytest.mark.parametrize(("expressions", "scalar", "lanes", "local", "together"), cases())
def test_rounding_is_the_same(tmp_path, eager, expressions, scalar, lanes, local, together):
    folded, serial = both_ways(tmp_path, sweep(expressions, scalar, lanes, local, together))
    assert folded.plan.folds, said(folded)
    rows = zip(expressions, *(job.run({}).outputs["out"] for job in (folded, serial)), strict=True)
    assert [expression for expression, found, expected in rows if found.tobytes() != expected.tobytes()] == []
