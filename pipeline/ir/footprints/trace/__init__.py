"""Finds a kernel's accesses by running its body on symbols instead of numbers."""

from __future__ import annotations

import os
import pickle

from pipeline.ir.footprints.trace.statements import StatementTracer
from pipeline.ir.kernel.nodes import Module
from pipeline.ir.kernels import Footprint, Kernel


def footprint_of(kernel: Kernel, module: Module) -> Footprint | None:
    """None for a kernel with no body, and for one whose helpers' expressions together are too deep for Python."""
    if all(function.name != kernel.name for function in module.functions):
        return None
    try:
        tracer = StatementTracer(module, kernel)
        found = tracer.trace()
        pickled = pickle.dumps(found)
    except RecursionError:
        return None
    used = tracer.variables_used([*found.accesses, *found.image_calls])
    # A program is read again whenever this package changes, and then no stored answer may be used.
    key = os.urandom(16).hex()
    return Footprint(key, pickled, tuple(scalar.name for scalar in found.scalars if scalar in used))
