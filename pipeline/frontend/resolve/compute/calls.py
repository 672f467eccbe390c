"""Calls in array statements: which names exist, and the function that a method stands for."""

from __future__ import annotations

from pipeline.expr import syntax as tree
from pipeline.expr.functions import FUNCTIONS
from pipeline.frontend.resolve.compute.functions import MODULES
from pipeline.frontend.resolve.values.name_checks import ArrayNames

PROPERTIES = {"T": "transpose", "real": "real", "imag": "imag"}
# `a.sort()` is left out, since NumPy's gives no value.
_METHODS = (
    "sum prod mean std var min max any all argmin argmax cumsum argsort reshape transpose swapaxes squeeze ravel "
    "flatten astype copy take repeat clip round conj"
)


def _exists(function: str) -> bool:
    return function in MODULES or function in FUNCTIONS


ARRAY_NAMES = ArrayNames(
    frozenset(MODULES),
    frozenset(filter(_exists, _METHODS.split())),
    frozenset(name for name, function in PROPERTIES.items() if _exists(function)),
)


def is_type_name(node: tree.Syntax) -> bool:
    return isinstance(node, tree.Name) and node.name in ArrayNames.TYPES
