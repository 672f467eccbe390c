"""Check a graph's expectations against the buffers of a run."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from pipeline import formats
from pipeline.diagnostics import Diagnostic, Problem, SpecError, did_you_mean, listing
from pipeline.formats import DataPath
from pipeline.frontend.user_code import call_function, import_function
from pipeline.ir.graph import Expectation, Graph, Values
from pipeline.ir.operations import FunctionName
from pipeline.support.dtypes import Array
from pipeline.testing.comparison import Mismatch, Tolerance, compare
from pipeline.testing.equals import evaluate


def unmet_expectations(graph: Graph, arrays: Mapping[str, Array]) -> list[Diagnostic]:
    """Raises SpecError if an expectation has no usable reference."""
    unmet: list[Diagnostic] = []
    for expectation in graph.expectations:
        actual, tolerance = arrays[expectation.buffer], Tolerance(expectation.rtol, expectation.atol, expectation.ulp)
        try:
            expected = _expected(expectation, graph, arrays)
            for name, ours, theirs in _columns(expectation.buffer, actual, expected):
                if mismatch := compare(ours, theirs, tolerance):
                    unmet.append(_mismatch_problem(name, mismatch).at(expectation.place))
        except Problem as problem:
            # A reference function may well find the fault itself, with an assert.
            if problem.code not in ("expect-failed", "python-failed"):
                raise SpecError([*unmet, problem.at(expectation.place)]) from None
            unmet.append(problem.at(expectation.place))
    return unmet


def _mismatch_problem(name: str, mismatch: Mismatch) -> Problem:
    verb = "differs" if mismatch.count == 1 else "differ"
    return Problem(
        "expect-failed",
        f'{mismatch.count} of {mismatch.size} elements of "{name}" {verb}; the worst is {name}{list(mismatch.index)}'
        f" = {mismatch.actual!s}, where {mismatch.expected!s} is expected",
        f"mend the tasks or the reference; the comparison has {mismatch.tolerance}",
    )


def _expected(expectation: Expectation, graph: Graph, arrays: Mapping[str, Array]) -> Array:
    reference, actual = expectation.reference, arrays[expectation.buffer]
    if isinstance(reference, Values):
        return reference.array
    if isinstance(reference, DataPath):
        return _from_file(reference, actual)
    if isinstance(reference, FunctionName):
        return _from_function(reference, actual, {**graph.params, **arrays})
    expected = _as_array(evaluate(reference, graph, arrays), "equals")
    with suppress(ValueError):
        return np.broadcast_to(expected, actual.shape)
    return expected


def _from_file(path: DataPath, actual: Array) -> Array:
    if actual.dtype.names or formats.probe(path) is None:
        expected = np.zeros_like(actual)
        formats.read_into(path, expected)
        return expected
    # The file keeps its own type: a value that the buffer cannot hold is a difference, not a bad input.
    expected = formats.read(path)
    with suppress(Problem):
        formats.check_shape(path, expected.shape, actual.shape)
        return expected.reshape(actual.shape)
    return expected


def _from_function(name: FunctionName, actual: Array, known: Mapping[str, Any]) -> Array:
    function = import_function(name)
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (ValueError, TypeError):
        parameters = []
    wanted = []
    for parameter in parameters:
        if parameter.kind is parameter.VAR_KEYWORD:
            wanted += list(known)
        elif parameter.name in known:
            wanted.append(parameter.name)
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
            message = f'{name.name} takes "{parameter.name}", which is no buffer or param of the spec'
            remedy = did_you_mean(parameter.name, known, f"it can take {listing(known)}")
            raise Problem("expect-reference", message, remedy)
    # Copies, so that a function that works in place cannot change what it is compared with.
    arguments = {key: known[key].copy() if isinstance(known[key], np.ndarray) else known[key] for key in wanted}
    result = call_function(function, name, arguments)
    if result is None or (isinstance(result, bool | np.bool_) and actual.dtype.kind != "b"):
        raise Problem("expect-reference", f"{name.name} returns {result}", "return the array that is expected")
    return _as_array(result, name.name)


def _as_array(value: Any, source: str) -> Array:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        array = np.empty(0, object)
    if array.dtype.kind not in "biufc" and not array.dtype.names:
        raise Problem("expect-reference", f"{source} does not give numbers", "give an array, or one number")
    return array


def _columns(name: str, actual: Array, expected: Array) -> Iterator[tuple[str, Array, Array]]:
    """Pairs of plain arrays of one shape: the buffer itself, or each field of its structs."""
    if set(actual.dtype.names or ()) != set(expected.dtype.names or ()):
        fields = (array.dtype.names for array in (actual, expected))
        ours, theirs = (f"the fields {listing(names)}" if names else "no fields" for names in fields)
        message = f'"{name}" has {ours}, but the expected values have {theirs}'
        raise Problem("expect-reference", message, "give an array of the buffer's own type")
    expected = _in_shape(name, expected, actual)
    if not actual.dtype.names:
        yield name, actual, expected
    for field in actual.dtype.names or ():
        yield from _columns(f"{name}['{field}']", actual[field], expected[field])


def _in_shape(name: str, expected: Array, actual: Array) -> Array:
    if expected.squeeze().shape == actual.squeeze().shape:
        return expected.reshape(actual.shape)
    if expected.ndim == 0:
        return np.broadcast_to(expected, actual.shape)
    message = f'"{name}" has shape {list(actual.shape)}, but the expected values have {list(expected.shape)}'
    raise Problem("expect-failed", message, "mend the tasks or the reference")
