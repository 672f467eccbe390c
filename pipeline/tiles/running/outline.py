"""What two plans must have in common for the tiles of one to stand in for those of the other."""

from __future__ import annotations

from typing import Any

from pipeline.engine.stamps import values_digest
from pipeline.tiles.planning.dataflow import Version
from pipeline.tiles.planning.plans import TiledPlan
from pipeline.tiles.planning.stages import Stage


def outline_of(plan: TiledPlan) -> str:
    """A digest of the stages, their cuts, and the files in which they meet."""
    numbers = {name: number for number, name in enumerate(plan.graph.buffers)}

    def stored(version: Version) -> Any:
        buffer = plan.graph.buffers[version.buffer]
        return numbers[buffer.name], version.writer, str(buffer.element), list(map(int, buffer.shape))

    def outline(stage: Stage) -> Any:
        cuts = [
            (sorted(cut.axes.items()), cut.length, cut.core, cut.window, *cut.halo, cut.wraps) for cut in stage.cuts
        ]
        tasks = [(node.number, node.operation.origin.name) for node in stage.group.nodes]
        visits = [(visit, sorted(map(stored, stage.stored_on(visit)))) for visit in stage.needed_visits]
        return tasks, cuts, visits, sorted(map(stored, stage.joined))

    outputs = [(download.output, stored(version)) for download, version in plan.flow.outputs]
    return values_digest([*map(outline, plan.stages), outputs])
