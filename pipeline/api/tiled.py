"""`Pipeline.run` on data that does not fit on the device."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np

from pipeline.api.progress import progress_in_a_notebook
from pipeline.diagnostics import RunError
from pipeline.engine.errors import problems_at
from pipeline.formats import DataPath
from pipeline.formats.boxes import open_boxes
from pipeline.formats.cutting import sizes_of
from pipeline.runtime.machine import OpenCLMachine
from pipeline.support.dtypes import Array, DType, Shape
from pipeline.tiles.planning.plans import TiledPlan
from pipeline.tiles.running.crews import Devices, Member
from pipeline.tiles.running.folders import passing_folders
from pipeline.tiles.running.headway import Headway
from pipeline.tiles.running.outputs import deliver, output_shapes
from pipeline.tiles.running.stores import Stores
from pipeline.tiles.running.sweeping import Sweeping


class SavedArray:
    """An output that was written tile by tile. Slicing reads that part of its file, and `numpy.asarray` all of it."""

    def __init__(self, path: DataPath, dtype: DType, shape: Shape) -> None:
        self._path, self.dtype, self.shape, self.ndim = path, dtype, shape, len(shape)

    def __getitem__(self, index: Any) -> Any:
        parts = index if isinstance(index, tuple) else (index,)
        box, within = [slice(0, size) for size in self.shape], list(parts)
        for axis, part in enumerate(parts[: self.ndim]):
            if isinstance(part, bool) or not isinstance(part, int | slice):
                break  # NumPy does the rest, in all of the later axes
            taken = range(self.shape[axis])[part]
            ends = (taken, taken) if isinstance(taken, int) else (taken[0], taken[-1]) if taken else (0, -1)
            box[axis] = slice(min(ends), max(ends) + 1) if taken or taken == 0 else slice(0, 0)
            within[axis] = 0 if isinstance(part, int) else slice(None, None, part.step)
        array = np.zeros(sizes_of(tuple(box)), self.dtype)
        with closing(open_boxes(self._path, self.dtype, self.shape)) as reader:
            reader.read_into(tuple(box), array)
        return array[tuple(within)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<{self.dtype} {list(self.shape)} in {self._path}>"


def run_tiled(plan: TiledPlan, machine: OpenCLMachine, inputs: Mapping[str, Any], save: bool) -> dict[str, Any]:
    graph = plan.graph
    paths = {name: output.path for name, output in graph.outputs.items() if output.path and save}
    try:
        with (
            problems_at(graph.place),
            passing_folders(paths) as folders,
            closing(Stores(plan, inputs, paths, folders, in_memory=True)) as stores,
        ):
            headway = Headway(plan)
            with progress_in_a_notebook(lambda: ("tiles", headway.tiles_done, headway.tiles_in_all)):
                Sweeping(stores, headway).run(Devices(stores, [Member(machine, plan)]))
            shapes = output_shapes(stores, headway.variables)
            arrays = deliver(stores, shapes)
            dtypes = {download.output: stores.layout(version)[0] for download, version in plan.flow.outputs}
    except MemoryError:
        remedy = "give the large outputs paths, and run with save=True"
        raise RunError(f"the outputs do not fit in the host's memory\n  help: {remedy}") from None
    return {
        name: arrays[name] if name in arrays else SavedArray(paths[name], dtypes[name], shapes[name]) for name in shapes
    }
