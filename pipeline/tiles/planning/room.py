"""All that the arrangement of a tiled run depends on besides its graph."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

from pipeline.ir.graph import Buffer, Graph
from pipeline.support.dtypes import Shape
from pipeline.support.limits import STEP_ELEMENTS

# Larger windows gain little, and the first to be read and the last to be written overlap with nothing.
AMPLE_WINDOW_BYTES = 256 << 20


class Room(NamedTuple):
    memory: int
    largest_buffer: int
    is_cpu: bool
    chunks: Mapping[str, Shape]  # what must be decoded at once, of the inputs that are stored so

    @staticmethod
    def of(graph: Graph, chunks: Mapping[str, Shape]) -> Room:
        targets = graph.targets.values()
        memory, largest = min(each.global_mem_size for each in targets), min(each.max_allocation for each in targets)
        return Room(memory, largest, any(each.is_cpu for each in targets), chunks)

    def is_large(self, buffer: Buffer) -> bool:
        """Whether it is worth cutting."""
        most = min(self.memory // 16, self.largest_buffer // 2, AMPLE_WINDOW_BYTES)
        return buffer.nbytes > most or prod(buffer.shape) > STEP_ELEMENTS
