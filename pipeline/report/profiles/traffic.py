"""How many bytes a step reads and writes, as far as its arguments tell."""

from __future__ import annotations

from collections.abc import Sequence

from pipeline.ir import operations as op
from pipeline.ir.views import View


def bytes_a_call(operation: op.Operation) -> int | None:
    """None where it is not known before the run."""
    match operation:
        case op.Launch():
            passes = _read_and_written(operation)
        case op.Copy():
            passes = [[operation.source], [operation.target]]
        case op.Move():
            passes = [[operation.source]]
        case op.Fill() | op.Upload() | op.Download():
            passes = [[operation.view]]
        case _:
            return None
    if not all(isinstance(view.nbytes, int) for views in passes for view in views):
        return None
    return sum(map(_covered, passes))


def _read_and_written(launch: op.Launch) -> list[list[View]]:
    """A kernel is taken to pass once over all that it reads, and once over all that it writes."""
    read, written = [], []
    for parameter, argument in zip(launch.kernel.parameters, launch.arguments, strict=True):
        if isinstance(argument, op.Memory):
            if argument.access == "read" or (argument.access == "update" and parameter.may_read):
                read.append(argument.view)
            if argument.access in ("update", "write"):
                written.append(argument.view)
    return [read, written]


def _covered(views: Sequence[View]) -> int:
    """The shifted views of a stencil count as one pass over their buffer."""
    total = 0
    for buffer in {view.buffer for view in views}:
        own = {view for view in views if view.buffer == buffer}
        extent = max(view.span[1] for view in own) - min(view.span[0] for view in own)
        total += min(extent, sum(nbytes for view in own if isinstance(nbytes := view.nbytes, int)))
    return total
