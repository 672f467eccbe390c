"""The end of a tiled run: its outputs go from their stores to their files, or to the caller."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import numpy as np

from pipeline.engine.errors import problems_at
from pipeline.expr.values import Variables
from pipeline.formats import Saving
from pipeline.formats.boxes import BoxWriter, check_by_boxes, publish
from pipeline.formats.cutting import SLAB_BYTES, pieces, sizes_of, slab_shape, whole_box
from pipeline.ir.graph import checked_rows
from pipeline.support.dtypes import Array, Shape
from pipeline.tiles.planning.dataflow import Version
from pipeline.tiles.running.stores import Stores


def output_shapes(stores: Stores, variables: Variables) -> dict[str, Shape]:
    """As users see them, and as long as `rows` leaves them."""
    shapes = {}
    for download, version in stores.plan.flow.outputs:
        shape = stores.layout(version)[1]
        with problems_at(download.origin.place):
            rows = [checked_rows(variables[download.rows], shape[0], download.output)] if download.rows else shape[:1]
        shapes[download.output] = (*rows, *shape[1:])
    return shapes


def deliver(
    stores: Stores, shapes: Mapping[str, Shape], before_renaming: Callable[[], None] = lambda: None
) -> dict[str, Array]:
    """Give the outputs that are held as arrays. Files appear together: if one fails, none replaces an earlier one."""
    graph, arrays, writers = stores.plan.graph, {}, []
    with problems_at(graph.place):
        for download, version in stores.plan.flow.outputs:
            name, path = download.output, stores.paths.get(download.output)
            is_large = np.prod(shapes[name], dtype=float) * stores.layout(version)[0].itemsize > SLAB_BYTES
            if stores.direct.get(version) == name and path:
                writers.append(stores.file_writer(version))
            elif stores.direct.get(version) == name:
                arrays[name] = stores.arrays[version]
            elif path and is_large and not check_by_boxes(path, is_output=True):
                writers.append(_copied(stores, version, name, shapes[name]))
            else:
                arrays[name] = stores.zeros(shapes[name], stores.layout(version)[0])
                stores.reader(version).read_into(whole_box(shapes[name]), arrays[name])
        small: dict[str, Any] = {name: path for name, path in stores.paths.items() if name in arrays}
        saving = Saving()
        try:
            saving.write(
                [(path, arrays[name]) for name, path in small.items()],
                {path: graph.outputs[name].columns for name, path in small.items()},
                {path: graph.outputs[name].storage for name, path in small.items()},
            )
            publish(writers, saving)
            saving.flush()
            before_renaming()
            saving.rename()
        finally:
            saving.discard()
    return arrays


def _copied(stores: Stores, version: Version, name: str, shape: Shape) -> BoxWriter:
    dtype, reader, storage = stores.layout(version)[0], stores.reader(version), stores.plan.graph.outputs[name].storage
    grain = slab_shape(shape, dtype.itemsize, SLAB_BYTES, reader.chunks)
    writer = BoxWriter(stores.paths[name], dtype, shape, storage, grain, stores.folders.partials[name], reopen=False)
    with closing(writer):
        for box in pieces(whole_box(shape), grain):
            reader.read_into(box, slab := np.zeros(sizes_of(box), dtype))
            writer.write(box, slab)
    return writer
