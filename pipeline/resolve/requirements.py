"""What a spec demands of its params and inputs."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from pipeline.diagnostics import Location, Problem
from pipeline.dtypes import Numeric
from pipeline.expr.values import UNKNOWN, Late, fold
from pipeline.ir import operations as op
from pipeline.ir.views import View
from pipeline.resolve.binding import short_name
from pipeline.resolve.resolution import UNKNOWN_TYPE
from pipeline.resolve.scope import Scope
from pipeline.spec.positions import SpecPlace

STANDARD_LIBRARY = Path(__file__).parent.parent / "std"
REQUIRES = "_requires"
# The library's kernels index with int, and the last work-group may reach past the end.
_MOST_ELEMENTS = 2**31 - 2**20


def is_standard(path: Path) -> bool:
    return path.absolute().is_relative_to(STANDARD_LIBRARY.absolute())


def check_standard_buffers(name: str, views: Mapping[str, View], place: SpecPlace) -> None:
    """The limits that all of the standard library shares."""
    for argument, view in views.items():
        element, held = view.element, short_name(view.buffer)
        if element is UNKNOWN_TYPE:
            continue
        if not isinstance(element, Numeric) or element.lanes > 1 or element.scalar == "float16":
            message = f'{name} takes integers, bool, float32 and float64, but "{held}" holds {element}'
            remedy = "convert it with compute, as in plain = float32(a); a vector's lanes become the last axis"
            raise Problem("argument-type", message, remedy, place=place / argument)
        if isinstance(view.size, int) and view.size > _MOST_ELEMENTS:
            message = f'{name} takes up to {_MOST_ELEMENTS:,} elements, but "{held}" has {view.size:,}'
            raise Problem("limit", message, "work on a part at a time", place=place / argument)


def check_requirements(inner: Scope, origin: op.Origin, place: SpecPlace) -> list[op.Operation]:
    """Test a spec's `_requires` in order. Gives the operation that tests those that hang on the run."""
    requirements, written = inner.spec.params.get(REQUIRES, []), inner.place / "params" / REQUIRES
    if not isinstance(requirements, list) or not all(isinstance(one, list) and len(one) == 2 for one in requirements):
        remedy = 'write [["n > 0", { text = "n must be positive" }]]'
        message = f"{REQUIRES} is not a list of conditions, each with its message"
        raise Problem("wrong-type", message, remedy, place=written)
    inner.used.add(REQUIRES)
    name, remedy, at = _blamed(inner, place)
    late = []
    # One at a time, since a condition may make no sense unless those before it hold.
    for number, (condition, text) in enumerate(requirements):
        holds = inner.value(condition, written / number / 0)
        if holds is UNKNOWN or (holds and not isinstance(holds, Late)):
            continue
        message = f"{name}: {inner.value(text, written / number / 1)}"
        if not isinstance(holds, Late):
            raise Problem("requirement", message, remedy, place=at)
        test = fold("required", holds, message, remedy)
        inner.try_out(test)
        late.append((inner.resolution.fresh("required"), test))
    return [op.Let(origin, tuple(late))] if late else []


def _blamed(inner: Scope, place: SpecPlace) -> tuple[str, str, SpecPlace | Location]:
    """The spec's name, a remedy and a place. The library's inner parts answer as the step that the user called."""
    chain = [*inner.bindings.chain, inner.loaded.path]
    first = next((depth for depth, path in enumerate(chain) if is_standard(path)), None)
    if not first:
        return inner.loaded.path.name, "change its params or inputs", place
    step = chain[first].stem
    at = place if first == len(chain) - 1 else inner.bindings.callers[-first].location
    return f"std:{step}", f"see `pipeline std {step}`", at
