"""Data for timing: inputs held in host memory, and random stand-ins for those that are absent."""

from __future__ import annotations

import zlib
from dataclasses import replace

import numpy as np

from pipeline.diagnostics import Problem, SpecError
from pipeline.ir.graph import Buffer, Graph, Input, Values
from pipeline.runtime.memory.feeds import feed_for
from pipeline.support.dtypes import Array, as_bytes, host_view, stored_layout

_INTEGERS_BELOW = 128  # every integer type holds these
_ALIGNMENT = 4096


def absent_inputs(graph: Graph) -> list[str]:
    return [
        name
        for name, data in graph.data.items()
        if isinstance(data, Input) and (data.path is None or not data.path.file.exists())
    ]


class TrialInputs:
    """Gives every candidate the same random data."""

    def __init__(self) -> None:
        self._made: dict[tuple[object, ...], Values] = {}

    def filled(self, graph: Graph) -> Graph:
        stand_ins = {name: self._values(graph.buffers[name]) for name in absent_inputs(graph)}
        return replace(graph, data={**graph.data, **stand_ins})

    def _values(self, buffer: Buffer) -> Values:
        key = (buffer.name, buffer.element, buffer.shape)
        if key not in self._made:
            stored = _zeros(buffer)
            _randomise(host_view(stored, buffer.element), np.random.default_rng(zlib.crc32(buffer.name.encode())))
            self._made[key] = Values(stored)
        return self._made[key]


def _randomise(array: Array, generator: np.random.Generator) -> None:
    if array.dtype.names:
        for name in array.dtype.names:
            _randomise(array[name], generator)
    elif array.dtype.kind == "c":
        _randomise(array.real, generator)
        _randomise(array.imag, generator)
    elif array.dtype.kind == "f":
        array[...] = generator.random(array.shape, np.float64 if array.dtype == np.float64 else np.float32)
    else:
        # Small integers are the likeliest to be valid as indices, counts and labels.
        below = 2 if array.dtype.kind == "b" else max(1, min(_INTEGERS_BELOW, array.size))
        array[...] = generator.integers(0, below, array.shape, np.uint8)


def host_arrays(graph: Graph) -> dict[str, Array]:
    """All that a run uploads, read or generated once, so that every run transfers it and none decodes it."""
    arrays = {}
    for name, data in graph.data.items():
        buffer = graph.buffers[name]
        stored = _zeros(buffer)
        try:
            feed_for(buffer, data, None).read_whole(as_bytes(stored))
        except Problem as problem:
            raise SpecError([problem.at(buffer.place)]) from None
        arrays[name] = host_view(stored, buffer.element)
    return arrays


def _zeros(buffer: Buffer) -> Array:
    """A CPU device uses aligned memory where it lies. Left to chance, that would differ from one run to the next."""
    dtype, shape = stored_layout(buffer.element, buffer.shape)
    spare = np.zeros(buffer.nbytes + _ALIGNMENT, np.uint8)
    start = -spare.ctypes.data % _ALIGNMENT
    return spare[start : start + buffer.nbytes].view(dtype).reshape(shape)
