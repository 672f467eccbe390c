"""Puts what the analyses find into the kernels' records."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from pipeline.ir.kernel.analysis.access import PointerUse, pointer_uses
from pipeline.ir.kernel.analysis.calls import CallGraph
from pipeline.ir.kernel.analysis.obliviousness import is_oblivious
from pipeline.ir.kernel.analysis.splitting import is_splittable
from pipeline.ir.kernels import Kernel, Parameter


def with_bodies(kernels: Iterable[Kernel], calls: CallGraph) -> Iterator[Kernel]:
    """Each with its access, and whether it is splittable and oblivious. One that is only declared stays as it is."""
    uses = pointer_uses(calls)
    for kernel in kernels:
        if (name := kernel.name) in uses:
            parameters = tuple(map(_with_use, kernel.parameters, uses[name]))
            splittable, oblivious = is_splittable(calls, name), is_oblivious(calls, name)
            yield replace(kernel, parameters=parameters, splittable=splittable, oblivious=oblivious)
        else:
            yield kernel


def _with_use(parameter: Parameter, use: PointerUse) -> Parameter:
    if parameter.kind not in ("global", "constant", "local"):
        return parameter
    may_write = PointerUse.WRITE in use and parameter.kind != "constant"
    return replace(parameter, may_read=PointerUse.READ in use, may_write=may_write)
