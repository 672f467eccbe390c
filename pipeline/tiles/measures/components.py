"""Steps on connected components. Each tile labels its own *fragments* of them, and the host unites those.

A tile labels its core and the next layer along each cut, its *block*. Any two elements that touch, if only at a corner,
then lie in one block, so the host need know nothing of connectivity. Neighbours have the same data in the layer that
they share, so both find the same patches there in the same order, and each says which of its fragments has each patch.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import ClassVar, NamedTuple, cast

import numpy as np

from pipeline.expr.values import Value, add, fold
from pipeline.ir.arrays import ArrayExpr, ViewRead
from pipeline.ir.views import View
from pipeline.support.dtypes import Array, Numeric, Shape
from pipeline.tiles.cuts import Tile
from pipeline.tiles.cuttable import Cuts, Piece, Visit
from pipeline.tiles.drafts import TileDraft
from pipeline.tiles.measures.forests import least_connected
from pipeline.tiles.measures.joined_steps import (
    UNSTEADY,
    JoinedStep,
    assign,
    cast_to,
    corner_of,
    first_element,
    looked_up,
)


class Fragments(NamedTuple):
    """A block's labels, from 1."""

    labels: View
    total: View  # how many there are
    most: int


class Seams(NamedTuple):
    """All tiles' fragments are numbered together, from 0."""

    starts: Array  # each tile's first number, and then how many there are
    shared: Array  # in rising order, those that are in a layer that two tiles share
    roots: Array  # for each of those, the place in `shared` of the first of its component


class CutComponents(JoinedStep):
    """The first visit gives a number for each fragment. The second has one from the host, and makes dst from it."""

    filled = ("dst",)
    overlap = 1
    scratch = 11.0
    effort = 3.0
    entry: ClassVar[str] = "int32"  # the type of the host's numbers

    @abstractmethod
    def members(self, src: ArrayExpr) -> ArrayExpr:
        """What is labelled."""

    @abstractmethod
    def measured(self, draft: TileDraft, cuts: Cuts, fragments: Fragments) -> View:
        """The first visit's table."""

    @abstractmethod
    def entries(self, visit: Visit, seams: Seams) -> Iterator[Piece]:
        """The note "entries", with one for each fragment; maybe "background"; and any outputs that are joined."""

    def result(self, src: ArrayExpr, entry: ArrayExpr) -> ArrayExpr:
        return entry

    def labelled(self, draft: TileDraft, members: View, connectivity: Value) -> Fragments:
        found = draft.use_step("label", {"src": members}, {"connectivity": connectivity}, ("dst", "count"))
        return Fragments(found["dst"], found["count"], (cast(int, members.size) + 1) // 2)

    @property
    def connectivity(self) -> Value:
        return self.params.get("connectivity", 1)

    def visits(self, cuts: Cuts) -> int:
        return 2

    def block_shape(self, cuts: Cuts) -> Shape:
        """The largest that a block is."""
        along = self.by_axis(cuts)
        return tuple(min(size, along[axis].core + 1) if axis in along else size for axis, size in enumerate(self.shape))

    def block_view(self, draft: TileDraft, cuts: Cuts, name: str) -> View:
        view, along = draft.core_view(name), self.by_axis(cuts)
        sizes = [
            fold("slice_length", along[axis].start, add(along[axis].stop, 1), 1, length) if axis in along else length
            for axis, length in enumerate(self.shape)
        ]
        return corner_of(view, sizes)

    def add_to(self, draft: TileDraft, cuts: Cuts) -> None:
        block = self.block_view(draft, cuts, self.src)
        value = self.members(ViewRead(block))
        members = draft.temporary(Numeric(value.scalar), self.block_shape(cuts))
        assign(draft, corner_of(members, block.shape), value)
        fragments = self.labelled(draft, members, self.connectivity)
        if draft.visit == 0:
            draft.give_part("measured", self.measured(draft, cuts, fragments), first_element(fragments.total))
            for axis, cut in self.by_axis(cuts).items():
                for side, layer in (("low", 0), ("high", cut.core)) if cut.core < self.shape[axis] else ():
                    self._give_patches(draft, f"{side}{axis}", _layer_of(fragments.labels, axis, layer))
        else:
            draft.give_part("count", fragments.total)
            table = draft.take_given("table", Numeric(self.entry), (fragments.most + 1,))
            dst, src = draft.core_view(self.outputs["dst"].buffer), draft.core_view(self.src)
            entry = looked_up(table, cast_to(ViewRead(corner_of(fragments.labels, dst.shape)), "int64"))
            assign(draft, dst, self.result(ViewRead(src), entry))

    def _give_patches(self, draft: TileDraft, key: str, layer: View) -> None:
        labels = draft.temporary(layer.element, cast(Shape, layer.shape), zeroed=False)
        assign(draft, labels, ViewRead(layer))
        patches = self.labelled(draft, labels, 1)
        draft.give_part(key, maxima(draft, patches, labels), first_element(patches.total))

    def given(self, visit: Visit, tile: Tile) -> Mapping[str, Array]:
        if not visit.number:
            return {}
        place = int(np.searchsorted(visit.notes["tiles"], tile.number))
        start, stop = visit.notes["starts"][place : place + 2]
        background = visit.notes.get("background", np.zeros(1, self.entry))
        return {"table": np.concatenate([background, visit.notes["entries"][start:stop]])}

    def join(self, visit: Visit) -> Iterator[Piece]:
        if visit.number == 0:
            seams = self._seams(visit)
            yield Piece("tiles", np.array([tile.number for tile in visit.tiles]))
            yield Piece("starts", seams.starts)
            yield from self.entries(visit, seams)
        elif [visit.parts(tile)["count"][0] for tile in visit.tiles] != np.diff(visit.notes["starts"]).tolist():
            raise self.failure(UNSTEADY)

    def _seams(self, visit: Visit) -> Seams:
        starts = np.cumsum([0, *(len(visit.parts(tile)["measured"]) for tile in visit.tiles)])
        pairs = [np.zeros((2, 0), "int64"), *self._pairs(visit, starts)]
        ends = np.concatenate(pairs, axis=1)
        is_shared = np.zeros(starts[-1], bool)
        is_shared[ends] = True
        shared = np.flatnonzero(is_shared)
        places = np.empty(starts[-1], "int64")
        places[shared] = np.arange(len(shared))
        return Seams(starts, shared, least_connected(len(shared), *places[ends]))

    def _pairs(self, visit: Visit, starts: Array) -> Iterator[Array]:
        places = {tile.indices: place for place, tile in enumerate(visit.tiles)}
        for place, tile in enumerate(visit.tiles):
            for axis, cut in self.by_axis(visit.cuts).items():
                if tile.core(cut).stop < self.shape[axis]:
                    after = places[tuple(index + (n == cut.number) for n, index in enumerate(tile.indices))]
                    own, theirs = visit.parts(tile)[f"high{axis}"], visit.parts(visit.tiles[after])[f"low{axis}"]
                    if len(own) != len(theirs):
                        raise self.failure(UNSTEADY)
                    keys = np.sort(own.astype("int64") << 32 | theirs)
                    keys = keys[np.diff(keys, prepend=0) != 0]
                    yield np.stack([(keys >> 32) + (starts[place] - 1), (keys & 0xFFFFFFFF) + (starts[after] - 1)])


def maxima(draft: TileDraft, fragments: Fragments, values: View | None) -> View:
    inputs = {"src": fragments.labels} | ({"values": values} if values else {})
    return draft.use_step("objects/parts/label_maxima", inputs, {"labels": fragments.most}, ("dst",))["dst"]


def _layer_of(view: View, axis: int, index: int) -> View:
    shape, strides = (sizes[:axis] + sizes[axis + 1 :] for sizes in (view.shape, view.strides))
    offset = index * cast(int, view.strides[axis])
    return replace(view, shape=shape or (1,), strides=strides or view.strides, offset=offset).narrowed()
