"""Lower `swap` tasks."""

from __future__ import annotations

from pipeline.diagnostics import Problem
from pipeline.expr.values import UNKNOWN
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import Undetermined
from pipeline.frontend.resolve.values.buffer_views import named_buffer
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.views import View


def lower_swap(scope: Scope, names: list[str], origin: op.Origin, place: SpecPlace) -> op.Swap:
    if len(names) != 2 or names[0] == names[1]:
        remedy = "to rotate more, write a swap task for each pair" if len(names) > 2 else 'write swap = ["u", "v"]'
        raise Problem("swap-mismatch", "swap needs two different buffers", remedy)
    first, second = (scope.findings.attempt(place / n, named_buffer, scope, name) for n, name in enumerate(names))
    if first is UNKNOWN or second is UNKNOWN:
        raise Undetermined
    images = [name in scope.spec.buffers and scope.spec.buffers[name].image for name in names]
    types_differ = first.element != second.element and UNKNOWN not in (first.element, second.element)
    shapes_differ = first.shape != second.shape and not first.is_unknown and not second.is_unknown
    if types_differ or shapes_differ or images[0] != images[1]:
        one, other = (
            f'"{name}" is {_layout_text(view)}' + " image" * image
            for name, view, image in zip(names, (first, second), images, strict=True)
        )
        raise Problem("swap-mismatch", f"{one}, but {other}", f'declare one with like = "{names[0]}"')
    return op.Swap(origin, first, second)


def _layout_text(view: View) -> str:
    element = "unknown" if view.element is UNKNOWN else str(view.element)
    return element if view.is_unknown else f"{element} {list(view.shape)}"
