"""What a caller gives as inputs, and the part of that which a plan depends on."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from pipeline import formats
from pipeline.diagnostics import Problem, SpecError
from pipeline.formats import DataPath, Header
from pipeline.ir.graph import Graph, is_device_array
from pipeline.support.notices import notify

_MAPPINGS = (dict, Mapping)  # the first is far quicker to tell
_AT_HAND = (np.ndarray, DataPath)


def as_inputs(inputs: Mapping[str, Any], lazily: bool = False) -> dict[str, Any]:
    """Paths and arrays. `lazily` leaves unread what knows its type and shape, as a dataset in a file does."""
    if not isinstance(inputs, _MAPPINGS):
        raise SpecError('inputs must be given by name\n  help: pass a dict, such as {"photo": array}')
    return {
        str(name): value if is_device_array(value) else _as_input(name, value, lazily) for name, value in inputs.items()
    }


def _as_input(name: str, value: Any, lazily: bool) -> Any:
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, np.ndarray) and hasattr(value, "mask") and np.ma.is_masked(value):
        notify(f'note: the mask of the input "{name}" is ignored\n  help: pass array.filled(value)')
    is_described = isinstance(getattr(value, "dtype", None), np.dtype) and all(
        isinstance(size, int) for size in getattr(value, "shape", [None])
    )
    try:
        array = (
            value if lazily and is_described and not isinstance(value, np.ndarray | np.generic) else np.asarray(value)
        )
    except (ValueError, TypeError):
        array = np.empty(0, object)
    if array.dtype.kind not in "biufcV":
        raise SpecError(f'the input "{name}" is not an array of numbers\n  help: pass a NumPy array, or a path')
    return array


def read_whole(given: Mapping[str, Any]) -> Mapping[str, Any]:
    """With what `as_inputs` has left unread as NumPy arrays."""
    unread = [name for name, value in given.items() if not (is_device_array(value) or isinstance(value, _AT_HAND))]
    return {**given, **as_inputs({name: given[name] for name in unread})} if unread else given


def described(given: Mapping[str, Any]) -> dict[str, str | DataPath | Header]:
    return {
        name: value if isinstance(value, str | DataPath | Header) else Header.of(value.dtype, value.shape)
        for name, value in given.items()
    }


def plan_key(given: Mapping[str, Any]) -> Hashable:
    return frozenset([(name, _description(value)) for name, value in given.items()])


def _description(value: Any) -> Hashable:
    """All of an input that a plan depends on."""
    if not isinstance(value, DataPath):
        return value.dtype, value.shape
    try:
        return ("file", formats.layout(value))
    except Problem:
        return object()  # equal to nothing, so the spec is resolved again and says what is wrong


def file_headers(graph: Graph, given: Mapping[str, Any]) -> Hashable:
    """The same for the spec's own input files, which may be replaced between runs."""
    if graph.data.keys() <= given.keys():
        return ()
    return tuple(_description(path) for name, path in graph.input_paths.items() if name not in given)
