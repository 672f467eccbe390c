"""A tiled run on one device that leaves nothing to resume from."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.engine.effort import DeviceWork
from pipeline.engine.errors import problems_at
from pipeline.engine.job import Job
from pipeline.formats import DataPath
from pipeline.formats.cutting import SLAB_BYTES
from pipeline.runtime.machine import OpenCLMachine
from pipeline.support.dtypes import Array, DType, Shape
from pipeline.support.files import write_errors
from pipeline.tiles.planning.plans import TiledPlan
from pipeline.tiles.running.crews import Devices, Member
from pipeline.tiles.running.folders import passing_folders
from pipeline.tiles.running.headway import Headway
from pipeline.tiles.running.outputs import deliver, output_shapes
from pipeline.tiles.running.stores import Stores
from pipeline.tiles.running.sweeping import Sweeping


class TiledResult(NamedTuple):
    arrays: dict[str, Array]  # every output but the large ones that have gone to files
    layouts: dict[str, tuple[DType, Shape]]
    effort: DeviceWork


def run_in_passing(
    plan: TiledPlan,
    machine: OpenCLMachine,
    inputs: Mapping[str, Any],
    paths: Mapping[str, DataPath],
    *,
    spills_near: Iterable[DataPath] | None = None,
    job_type: type[Job] = Job,
    watching: Callable[[Headway], AbstractContextManager[None]] = lambda headway: nullcontext(),
) -> TiledResult:
    """The outputs in `paths` are written. With `spills_near`, large arrays lie on the disk of those other outputs."""
    with problems_at(plan.graph.place), passing_folders(paths, spills_near or ()) as folders:
        zeros = np.zeros if spills_near is None else partial(_zeros_on_disk, folders.temporary.parents[1])
        with closing(Stores(plan, inputs, paths, folders, zeros)) as stores:
            headway, crew = Headway(plan), Devices(stores, [Member(machine, plan)], job_type)
            with watching(headway):
                Sweeping(stores, headway).run(crew)
            shapes = output_shapes(stores, headway.variables)
            dtypes = {download.output: stores.layout(version)[0] for download, version in plan.flow.outputs}
            layouts = {name: (dtypes[name], shape) for name, shape in shapes.items()}
            return TiledResult(deliver(stores, shapes), layouts, crew.effort)


def _zeros_on_disk(folder: Path, shape: Shape, dtype: DType) -> Array:
    """The file has no name, and goes with the array."""
    nbytes = prod(shape) * dtype.itemsize
    if nbytes <= SLAB_BYTES:
        return np.zeros(shape, dtype)
    with write_errors(folder), tempfile.TemporaryFile(dir=folder) as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, nbytes)  # a mapped page that finds no room is a crash
        return np.memmap(file, dtype, "w+", shape=shape)
