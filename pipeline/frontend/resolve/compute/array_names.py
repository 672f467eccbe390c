"""The names that array statements have beyond host expressions, and remedies for those of NumPy's that they lack."""

from __future__ import annotations

from pipeline.expr.functions import FUNCTIONS
from pipeline.frontend.resolve.compute.functions import MODULES
from pipeline.frontend.resolve.values.name_checks import ArrayNames

PROPERTIES = {"T": "transpose", "real": "real", "imag": "imag"}
# `a.sort()` is left out, since NumPy's gives no value.
_METHODS = (
    "sum prod mean std var min max any all argmin argmax cumsum argsort reshape transpose swapaxes squeeze ravel "
    "flatten astype copy take repeat clip round conj"
)
_NEAREST = {
    "einsum tensordot inner": "use a @ b, or broadcast and add up, as in sum(a[:, :, None] * b, axis=1)",
    "dot vdot": "write a @ b, or sum(a * b)",
    "outer": "write a[:, None] * b",
    "unique": "the result's shape would depend on the data: use bincount(a, length=n) > 0, or sort(a)",
    "nonzero argwhere flatnonzero compress extract": (
        "the result's shape would depend on the data: use where(mask, x, y), count_nonzero or argmax"
    ),
    "meshgrid indices": "broadcast the axes: y = arange(h)[:, None] and x = arange(w)",
    "eye identity": "write arange(n)[:, None] == arange(n)",
    "diag diagonal trace": "write a[arange(n), arange(n)]",
    "hstack vstack dstack column_stack append concat": "use concatenate or stack, with axis=",
    "fliplr flipud rot90": "use flip(a, axis), and a.T",
    "split array_split": "take slices, as in a[:n] and a[n:]",
    "take_along_axis": "index with arrays, as in a[arange(n)[:, None], indices]",
    "put put_along_axis scatter": "gather with the inverse indices, use bincount with weights, or write a kernel",
    "broadcast_to": "write full(shape, a)",
    "asarray ascontiguousarray": "leave it out, or use array(...)",
    "empty empty_like": "use zeros or zeros_like",
    "amax amin": "write max(a, axis=...) or min(a, axis=...)",
    "logical_and logical_or logical_xor logical_not": "use &, |, ^ and ~ on masks",
    "square": "write a ** 2",
    "mod remainder": "write a % b",
    "norm": "write sqrt(sum(a * a))",
    "gradient": "use diff, or slices as in (a[2:] - a[:-2]) / 2",
    "histogram convolve correlate": "use a step of the library: `pipeline std` lists them",
}


def _exists(function: str) -> bool:
    return function in MODULES or function in FUNCTIONS


ARRAY_NAMES = ArrayNames(
    frozenset(MODULES),
    frozenset(filter(_exists, _METHODS.split())),
    frozenset(name for name, function in PROPERTIES.items() if _exists(function)),
    {name: remedy for names, remedy in _NEAREST.items() for name in names.split()},
)
