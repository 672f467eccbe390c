"""Params that are given for one run. Those that only the run needs become its variables, and cost no new plan."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.diagnostics import SpecError
from pipeline.expr.values import kind_of
from pipeline.frontend.resolve.context.spec_files import is_standard
from pipeline.frontend.resolve.context.varying import variable_values
from pipeline.ir import operations as op
from pipeline.ir.graph import Graph
from pipeline.ir.usage import variables_read, variables_written
from pipeline.support.dtypes import Numeric
from pipeline.support.limits import INTEGER_BITS

_MOST_NUMBERS = 64  # in a list that may vary


def as_params(given: Mapping[str, Any] | None) -> dict[str, Any]:
    """A copy, with tuples for lists and arrays."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise SpecError('params must be given by name\n  help: pass a dict, such as {"sigma": 2}')
    return {str(name): _plain(value) for name, value in given.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) else value


def variables_of(params: Mapping[str, Any], varying: Collection[str]) -> dict[str, Any]:
    return {variable: number for name in varying for variable, number in variable_values(name, params[name])}


def _may_vary(value: Any) -> bool:
    numbers = [number for _, number in variable_values("", value)]
    return 0 < len(numbers) <= _MOST_NUMBERS and all(
        isinstance(number, float) or (isinstance(number, int) and number.bit_length() <= INTEGER_BITS)
        for number in numbers
    )


def params_key(params: Mapping[str, Any], varying: Collection[str] | None = None) -> Hashable:
    """Of a varying param only the kinds of its numbers count. With no `varying`, each that might vary does."""
    return frozenset(
        (name, tuple((part, kind_of(number)) for part, number in variable_values(name, value)))
        if (_may_vary(value) if varying is None else name in varying)
        else (name, repr(value))
        for name, value in params.items()
    )


def find_varying(params: Mapping[str, Any], resolves: Callable[[frozenset[str]], bool]) -> frozenset[str]:
    """The params that no shape, type, define or text depends on."""
    numeric = frozenset(name for name, value in params.items() if _may_vary(value))
    if not numeric or resolves(numeric):
        return numeric
    varying: frozenset[str] = frozenset()
    for name in sorted(numeric) if len(numeric) > 1 else ():
        if resolves(varying | {name}):
            varying |= {name}
    return varying


def steers_users_kernels(graph: Graph, variables: Collection[str]) -> bool:
    """Whether these can change where a user's kernel reads and writes, so that each value needs checking."""
    operations = list(op.flatten(graph.operations))
    steering, count = set(variables), 0
    while count < len(steering):
        count = len(steering)
        for operation in operations:
            if isinstance(operation, op.Let | op.Loop) and steering & variables_read(_bare(operation)):
                if isinstance(operation, op.Loop) and any(map(_is_users_launch, op.flatten(operation.body))):
                    return True
                steering |= variables_written(operation)
    return any(steering & variables_read(_bare(each)) for each in operations if _is_users_launch(each))


def _is_users_launch(operation: op.Operation) -> bool:
    return isinstance(operation, op.Launch) and not is_standard(Path(operation.origin.place.locate().file))


def _bare(operation: op.Operation) -> op.Operation:
    """A loop without its body, or a launch without its floats, which no check looks at."""
    if isinstance(operation, op.Loop):
        return op.Loop(operation.origin, operation.index, operation.values, ())
    if not isinstance(operation, op.Launch):
        return operation
    arguments = tuple(each for each in operation.arguments if not _is_float(each))
    return op.Launch(operation.origin, operation.program, operation.kernel, arguments, operation.range)


def _is_float(argument: op.Argument) -> bool:
    return isinstance(argument, op.ByValue) and isinstance(argument.type, Numeric) and "float" in argument.type.scalar
