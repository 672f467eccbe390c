"""The value that a `use` task gives to a param."""

from __future__ import annotations

from typing import Any

from pipeline.expr.values import Apply, HostVariable, Value, fold, kind_of
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import Undetermined
from pipeline.frontend.resolve.tasks.host_steps import view_or_value
from pipeline.frontend.resolve.values.binding import Binder
from pipeline.frontend.resolve.values.element_reads import reads_elements
from pipeline.frontend.resolve.values.evaluation import evaluate, evaluate_text, known_now
from pipeline.frontend.resolve.values.indexing import indexed
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir.views import View

_LARGEST_LISTED = 36  # elements of an array that stands for a list: a matrix for 5 dimensions, with its offset


def param_value(scope: Scope, default: Any, raw: Any, is_standard: bool, place: SpecPlace) -> Value:
    """The library also takes a small array for a list, and a list of texts for a text."""
    if isinstance(default, dict) and isinstance(raw, str):
        return evaluate_text(scope, raw, place)
    if not is_standard:
        return evaluate(scope, raw, place)
    if isinstance(default, dict) and isinstance(raw, list):
        return evaluate(scope, [{"text": item} if isinstance(item, str) else item for item in raw], place)
    given = view_or_value(scope, raw, place)
    if not isinstance(given, View):
        return given
    if given.is_unknown or (isinstance(given.size, int) and 1 < given.size <= _LARGEST_LISTED):
        return scope.findings.attempt(place, _as_list, Binder(scope, place, {}), given)
    return evaluate(scope, raw, place)  # says that an array is no number


def _as_list(binder: Binder, view: View) -> Value:
    if view.is_unknown:
        raise Undetermined
    if not view.shape:
        return binder.host(view)
    name, length = binder.scope.short_name(view.buffer), known_now(view.shape[0], "the length of a list")
    return fold("list", *(_as_list(binder, indexed(view, [index], name)) for index in range(length)))


def with_reads_named(scope: Scope, value: Value, reads: list[tuple[str, Value]]) -> Value:
    """The value with variables for what reads elements, which are added to `reads`. A list keeps its form."""
    if not reads_elements(value):
        return value
    if isinstance(value, Apply) and value.operation == "list":
        return Apply("list", tuple(with_reads_named(scope, item, reads) for item in value.operands))
    reads.append((scope.resolution.draft.fresh("read"), value))
    return HostVariable(reads[-1][0], kind_of(value))
