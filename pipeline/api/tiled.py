"""`Pipeline.run` on data that does not fit on the device."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from pipeline.api.progress import progress_in_a_notebook
from pipeline.api.saved import SavedArray
from pipeline.diagnostics import RunError
from pipeline.runtime.machine import OpenCLMachine
from pipeline.tiles.planning.plans import TiledPlan
from pipeline.tiles.running.headway import Headway
from pipeline.tiles.running.passing import run_in_passing


def run_tiled(plan: TiledPlan, machine: OpenCLMachine, inputs: Mapping[str, Any], save: bool) -> dict[str, Any]:
    graph = plan.graph
    paths = {name: output.path for name, output in graph.outputs.items() if output.path and save}
    try:
        arrays, layouts, _ = run_in_passing(plan, machine, inputs, paths, watching=_progress)
    except MemoryError:
        remedy = "give the large outputs paths, and run with save=True"
        raise RunError(f"the outputs do not fit in the host's memory\n  help: {remedy}") from None
    return {name: arrays[name] if name in arrays else SavedArray(paths[name], *layouts[name]) for name in layouts}


def _progress(headway: Headway) -> AbstractContextManager[None]:
    return progress_in_a_notebook(lambda: ("tiles", headway.tiles_done, headway.tiles_in_all))
