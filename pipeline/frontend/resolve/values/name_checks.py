"""Whether the names, functions and attributes in an expression exist."""

from __future__ import annotations

import keyword
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pipeline.diagnostics import Problem, did_you_mean, listing
from pipeline.expr.functions import CONSTANTS, FUNCTIONS
from pipeline.expr.syntax import Attribute, Call, Name, Syntax, names_in, nodes_in
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import Undetermined
from pipeline.frontend.spec import models
from pipeline.frontend.spec.positions import SpecPlace

SHAPE_FACTS = ("shape", "size", "ndim")
_FACTS = (*SHAPE_FACTS, "dtype")
_DEVICE_FACTS = ("compute_units", "max_work_group_size", "local_mem_size")


def check_name(name: str) -> None:
    if not name.isidentifier() or keyword.iskeyword(name):
        remedy = "use letters, digits and _, with no digit first, and no keyword of Python's"
        raise Problem("name-syntax", f'"{name}" cannot be used in an expression', remedy)


def check_names(scope: Scope, syntax: Syntax, extra: Mapping[str, Any], place: SpecPlace | None = None) -> None:
    """Raises for an unknown name, function or attribute. With a `place`, other such names are reported too."""
    names = dict.fromkeys(name for name in names_in(syntax) if name not in extra)
    scope.names.used.update(names)
    unknown = [name for name in names if scope.names.kind_of(name) is None and name not in (*CONSTANTS, "device")]
    if mistaken := [name for name in unknown if not scope.names.may_be_lost(name)]:
        for name in mistaken[:-1]:
            if place is not None:
                scope.findings.report(_unknown_name(scope, name), place)
        raise _unknown_name(scope, mistaken[-1])
    if unknown:
        raise Undetermined
    for node in nodes_in(syntax):
        if isinstance(node, Call):
            check_call(node.function, len(node.operands))
        elif isinstance(node, Attribute):
            of_device = node.base == Name("device") and "device" not in extra and not scope.names.kind_of("device")
            check_attribute(node, of_device)


def _unknown_name(scope: Scope, name: str) -> Problem:
    if name in ("global_size", "local_size"):
        remedy = "it is known only inside a kernel task's args"
    elif name in ("true", "false"):
        remedy = f"inside an expression, write {name.capitalize()}"
    elif name in FUNCTIONS:
        remedy = f'call it: {name}(...); text is written {{ text = "{name}" }}'
    elif name in ("np", "numpy", "math"):
        remedy = f'call the function without "{name}."'
    elif name in _loop_indices(scope.spec.tasks):
        remedy = "a loop's index is known only in its body; for a file for each value, use a [batch] key"
    else:
        known = [*scope.names, *CONSTANTS]
        remedy = did_you_mean(name, known, "declare it under [params] or [buffers], or set it first with let")
    return Problem("unknown-name", f'unknown name "{name}"', remedy)


def _loop_indices(tasks: Sequence[models.TaskTable]) -> Iterator[str]:
    for task in tasks:
        yield from (task.for_ or "").split()[:1]
        yield from _loop_indices(task.body or ())


def check_attribute(node: Attribute, of_device: bool) -> None:
    """These are the language's only attributes; none is looked up on a Python object by a spec's own word."""
    owner, facts = ("device", _DEVICE_FACTS) if of_device else ("buffer", _FACTS)
    is_view = not of_device and node.name == "view" and len(node.operands or ()) == 1
    if is_view or (node.name in facts and node.operands is None):
        return
    otherwise = f"a {owner} has {listing(facts)}" + ("" if of_device else " and view('dtype')")
    remedy = otherwise if node.name in (*facts, "view") else did_you_mean(node.name, facts, otherwise)
    if node.name in FUNCTIONS:
        remedy = f"call it as a function: {node.name}(...)"
    written = node.name if node.operands is None else f"{node.name}(...)"
    raise Problem("unknown-attribute", f'a {owner} has no "{written}"', remedy)


def check_call(function: str, count: int) -> None:
    if function not in FUNCTIONS:
        alias = {"minimum": "min", "maximum": "max", "arctan2": "atan2", "power": "pow"}.get(function)
        if function == "count":
            remedy = 'write for = "t in count()" with until; to count what holds, use sum(...)'
            raise Problem("unknown-function", "count() can only be all that a loop runs over", remedy)
        remedy = did_you_mean(function, FUNCTIONS, f"the functions are {listing(FUNCTIONS, 99)}")
        if function == "len":
            remedy = "use a.shape[0] for the rows of a buffer a, a.size for its elements, or a.ndim for its axes"
        raise Problem("unknown-function", f'unknown function "{function}"', f'use "{alias}"' if alias else remedy)
    _, fewest, most = FUNCTIONS[function]
    if not fewest <= count <= most:
        wanted = str(fewest) if fewest == most else f"{fewest} to {most}"
        raise Problem(
            "expression-syntax", f"{function} is given {count} arguments, but takes {wanted}", f"give it {wanted}"
        )
