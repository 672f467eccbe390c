"""`std:regionprops` on tiles. Each tile makes the table of its core, and the host merges the rows of each label."""

from __future__ import annotations

from collections.abc import Iterator
from math import ceil, prod
from typing import NamedTuple, cast

import numpy as np

from pipeline.ir import operations as op
from pipeline.support.dtypes import Array, host_layout
from pipeline.tiles.cuttable import CannotCut, Cuts, Piece, Surroundings, Visit
from pipeline.tiles.drafts import TileDraft
from pipeline.tiles.measures.joined_steps import MOST_COUNTED, JoinedStep, first_element
from pipeline.tiles.measures.rows import RANKING_SCRATCH, all_labels

# A tile has rows for labels that lie this many times as thickly as they may in the whole array,
_CROWDING = 4
_LEAST_DENSITY = 1 / 16  # and for at least so many to an element,
_SPARE_SHARE = 1 / 8  # and for as many as fit in this share of the device.
_COPIES = 3  # of a row: its tallies, and the tables of two tiles


class _Rows(NamedTuple):
    """A tile's table, the rows of the whole that it adds to, and where its core starts."""

    own: Array
    places: Array
    corner: list[int]


class CutRegionprops(JoinedStep):
    alike = ("intensity",)
    effort = 4.0

    def __init__(self, use: op.StepUse, around: Surroundings) -> None:
        super().__init__(use, around)
        if prod(self.shape) * max(self.shape) >= 2**64:
            raise CannotCut("the sum of an object's coordinates could take more than 64 bits")
        dst = self.outputs["dst"]
        self._rows, row_bytes = cast(int, dst.shape[0]), _COPIES * dst.element.itemsize
        self._spare_rows = int(around.targets[use.origin.device].global_mem_size * _SPARE_SHARE / row_bytes)
        self._density = min(1, max(_LEAST_DENSITY, _CROWDING * self._rows / max(1, prod(self.shape))))
        self.scratch = RANKING_SCRATCH + sum(view.element.itemsize for view in self.inputs.values())
        self.scratch += self._density * row_bytes if self._rows > self._spare_rows else 0

    def add_to(self, draft: TileDraft, cuts: Cuts) -> None:
        inputs = {name: self.padded_core(draft, name) for name in self.inputs}
        rows = min(self._rows, max(self._spare_rows, ceil(self._density * prod(draft.core_shape(self.src)))))
        table, count = self.part(draft, "regionprops", inputs, {"max_rows": rows, "_of_a_tile": True}, "dst", "count")
        draft.give_part("table", table, first_element(count))

    def join(self, visit: Visit) -> Iterator[Piece]:
        labels = all_labels(visit.parts(tile)["table"]["label"] for tile in visit.tiles)
        if len(labels) > self._rows:
            raise self.failure(f"src has more labels than the table's {self._rows} rows; raise max_rows")
        if len(labels) > MOST_COUNTED:
            raise self.failure(f"src has {len(labels):,} labels, more than a count of int32 can hold")
        table = np.zeros(len(labels), host_layout(self.outputs["dst"].element, (1,))[0])
        table["label"] = labels
        self._merge_shapes(table, self._tables(visit, labels))
        if "intensity" in self.inputs:
            with np.errstate(all="ignore"):
                self._merge_intensities(table, visit, labels)
        yield Piece(self.outputs["dst"].buffer, table)
        yield Piece(self.outputs["count"].buffer, np.array([len(labels)], "int32"))

    def _tables(self, visit: Visit, labels: Array) -> Iterator[_Rows]:
        for tile in visit.tiles:
            own, box = visit.parts(tile)["table"], tile.core_box(self.src, self.shape)
            yield _Rows(own, np.searchsorted(labels, own["label"]), [part.start for part in box])

    def _merge_shapes(self, table: Array, tables: Iterator[_Rows]) -> None:
        ndim, area = len(self.shape), np.zeros(len(table), "int64")
        sums, highs = np.zeros((2, ndim, len(table)), "int64")
        lows = np.full_like(highs, max(self.shape))
        for own, places, corner in tables:
            area[places] += own["area"]
            for axis, start in enumerate(corner):
                sums[axis][places] += own[f"centroid_{axis}"] + own["area"] * start
                lows[axis][places] = np.minimum(lows[axis][places], own[f"bbox_{axis}"] + start)
                highs[axis][places] = np.maximum(highs[axis][places], own[f"bbox_{ndim + axis}"] + start)
        table["area"], real = area, table["centroid_0"].dtype
        for axis in range(ndim):
            table[f"centroid_{axis}"] = sums[axis].astype(real) / area.astype(real)
            table[f"bbox_{axis}"], table[f"bbox_{ndim + axis}"] = lows[axis], highs[axis]

    def _merge_intensities(self, table: Array, visit: Visit, labels: Array) -> None:
        """Values are scaled by a power of two, so that no sum overflows and those of integers stay exact."""
        least, most, area = np.full(len(table), np.inf), np.full(len(table), -np.inf), table["area"]
        for own, places, _ in self._tables(visit, labels):
            least[places] = np.minimum(least[places], own["intensity_min"])
            most[places] = np.maximum(most[places], own["intensity_max"])
        is_finite = np.isfinite(least) & np.isfinite(most)
        scale = np.ldexp(1.0, -np.clip(np.frexp(np.where(is_finite, np.maximum(-least, most), 1))[1], -1000, 1000))
        total, squares = np.zeros((2, len(table)))
        for own, places, _ in self._tables(visit, labels):
            if np.dtype(self.inputs["intensity"].scalar).kind == "f":
                total[places] += own["intensity_mean"] * scale[places] * own["area"]
            else:
                total[places] += np.rint(own["intensity_mean"] * own["area"]) * scale[places]
        mean = np.clip(total / area, least * scale, most * scale)
        for own, places, _ in self._tables(visit, labels):
            gap, spread = own["intensity_mean"] * scale[places] - mean[places], own["intensity_std"] * scale[places]
            squares[places] += own["area"] * (spread**2 + gap**2)
        table["intensity_min"], table["intensity_max"] = least, most
        table["intensity_mean"] = np.where(is_finite, mean / scale, least + most)
        table["intensity_std"] = np.where(is_finite, np.sqrt(squares / area) / scale, np.nan)
