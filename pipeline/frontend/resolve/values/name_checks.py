"""Whether the names, functions and attributes in an expression exist."""

from __future__ import annotations

import keyword
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from pipeline.diagnostics import Problem, did_you_mean, listing
from pipeline.expr.functions import CONSTANTS, FUNCTIONS
from pipeline.expr.syntax import Attribute, Call, Name, Syntax, names_in, nodes_in
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import Undetermined
from pipeline.frontend.spec import models
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.support.dtypes import C_NAMES, COMPLEX_PARTS

SHAPE_FACTS = ("shape", "size", "ndim")
_OTHER_NAMES = {
    "power": "pow", "absolute": "abs", "fabs": "abs", "rint": "round", "around": "round",
    "asin": "arcsin", "acos": "arccos", "atan": "arctan",
}  # fmt: skip
_FACTS = (*SHAPE_FACTS, "dtype", "spacing")
_DEVICE_FACTS = ("compute_units", "max_work_group_size", "local_mem_size")


@dataclass(frozen=True)
class ArrayNames:
    """What array statements have beyond host expressions."""

    TYPES: ClassVar = (*C_NAMES, *COMPLEX_PARTS, "int", "float")  # an argument may be one, as in `zeros(3, float32)`
    functions: frozenset[str] = frozenset()
    methods: frozenset[str] = frozenset()
    properties: frozenset[str] = frozenset()
    nearest: Mapping[str, str] = field(default_factory=dict)  # a remedy for each of NumPy's names that is missing

    def has(self, node: Call | Attribute) -> bool:
        if isinstance(node, Call):
            return node.function in self.functions
        return node.name in (self.properties if node.operands is None else self.methods)


ON_HOST = ArrayNames()


def check_name(name: str) -> None:
    if not name.isidentifier() or keyword.iskeyword(name):
        remedy = "use letters, digits and _, with no digit first, and no keyword of Python's"
        raise Problem("name-syntax", f'"{name}" cannot be used in an expression', remedy)


def check_names(
    scope: Scope, syntax: Syntax, extra: Mapping[str, Any], place: SpecPlace | None = None, arrays: ArrayNames = ON_HOST
) -> None:
    """Raises for an unknown name, function or attribute. With a `place`, other such names are reported too."""
    calls = [node for node in nodes_in(syntax) if isinstance(node, Call | Attribute)]
    arguments = [
        one for call in calls if arrays.has(call) for one in (*(call.operands or ()), *dict(call.keywords).values())
    ]
    types = {id(one) for one in arguments if isinstance(one, Name) and one.name in arrays.TYPES}
    scope.names.used.update(name for name in names_in(syntax) if name not in extra)
    names = dict.fromkeys(
        node.name
        for node in nodes_in(syntax)
        if isinstance(node, Name) and node.name not in extra and id(node) not in types
    )
    unknown = [name for name in names if scope.names.kind_of(name) is None and name not in (*CONSTANTS, "device")]
    if mistaken := [name for name in unknown if not scope.names.may_be_lost(name)]:
        for name in mistaken[:-1]:
            if place is not None:
                scope.findings.report(_unknown_name(scope, name), place)
        raise _unknown_name(scope, mistaken[-1])
    if unknown:
        raise Undetermined
    for node in calls:
        if arrays.has(node):
            continue
        if isinstance(node, Call):
            check_call(node, arrays)
        else:
            of_device = node.base == Name("device") and "device" not in extra and not scope.names.kind_of("device")
            check_attribute(node, of_device, arrays)


def _unknown_name(scope: Scope, name: str) -> Problem:
    if name in ("global_size", "local_size"):
        remedy = "it is known only inside a kernel task's args"
    elif name in ("true", "false"):
        remedy = f"inside an expression, write {name.capitalize()}"
    elif name in FUNCTIONS:
        remedy = f'call it: {name}(...); text is written {{ text = "{name}" }}'
    elif name in ("np", "numpy", "math"):
        remedy = f'call the function without "{name}.", and name the axis of min or max: max(a, axis=0)'
    elif name == "newaxis":
        remedy = "write None"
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


def check_attribute(node: Attribute, of_device: bool, arrays: ArrayNames = ON_HOST) -> None:
    """These are the language's only attributes; none is looked up on a Python object by a spec's own word."""
    owner, facts = ("device", _DEVICE_FACTS) if of_device else ("buffer", _FACTS)
    is_view = not of_device and node.name == "view" and len(node.operands or ()) == 1 and not node.keywords
    if is_view or (node.name in facts and node.operands is None):
        return
    otherwise = f"a {owner} has {listing(facts)}" + ("" if of_device else " and view('dtype')")
    remedy = otherwise if node.name in (*facts, "view") else did_you_mean(node.name, facts, otherwise)
    if node.name in FUNCTIONS or node.name in arrays.functions:
        remedy = f"call it as a function: {node.name}(...)"
    remedy = arrays.nearest.get(node.name, remedy)
    written = node.name if node.operands is None else f"{node.name}(...)"
    raise Problem("unknown-attribute", f'a {owner} has no "{written}"', remedy)


def check_call(call: Call, arrays: ArrayNames = ON_HOST) -> None:
    function, count = call.function, len(call.operands)
    if function not in FUNCTIONS:
        alias = _OTHER_NAMES.get(function)
        if function == "count":
            remedy = 'write for = "t in count()" with until; to count what holds, use sum(...)'
            raise Problem("unknown-function", "count() can only be all that a loop runs over", remedy)
        names = list(dict.fromkeys([*FUNCTIONS, *sorted(arrays.functions)]))
        more = "" if arrays.functions else "; a compute task has more"
        remedy = did_you_mean(function, names, f"the functions are {listing(names, 999)}{more}")
        if function == "len":
            remedy = "use a.shape[0] for the rows of a buffer a, a.size for its elements, or a.ndim for its axes"
        remedy = arrays.nearest.get(function, remedy)
        raise Problem("unknown-function", f'unknown function "{function}"', f'use "{alias}"' if alias else remedy)
    if call.keywords:
        message = f'{function} takes no argument by name here, but is given "{call.keywords[0][0]}"'
        raise Problem("expression-syntax", message, "give its arguments by position")
    _, fewest, most = FUNCTIONS[function]
    if not fewest <= count <= most:
        wanted = str(fewest) if fewest == most else f"{fewest} to {most}"
        raise Problem(
            "expression-syntax", f"{function} is given {count} arguments, but takes {wanted}", f"give it {wanted}"
        )
