"""A tiled run's inputs, opened to be read by region."""

from __future__ import annotations

from typing import Any

from pipeline.formats import DataPath
from pipeline.formats.boxes import BoxReader, array_boxes, open_boxes
from pipeline.ir.graph import Graph, Input, is_device_array
from pipeline.support.dtypes import host_layout


def open_input(graph: Graph, key: str, given: Any) -> BoxReader | None:
    """A reader, if the data comes from a file or from the caller. `given` is a path, an array, or None."""
    data, buffer = graph.data[key], graph.buffers[key]
    if not isinstance(data, Input):
        return None
    dtype, shape = host_layout(buffer.element, buffer.shape)
    if isinstance(given, DataPath):
        return open_boxes(given, dtype, shape)
    if given is not None:
        return array_boxes(given.get() if is_device_array(given) else given, dtype, shape, key)
    assert data.path is not None
    return open_boxes(data.path, dtype, shape, data.index, data.axis)
