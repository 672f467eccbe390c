"""What a tiled run needs to know of one operation."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from pipeline.diagnostics import Location
from pipeline.expr.values import Variables
from pipeline.ir import operations as op
from pipeline.ir.graph import Buffer, Program
from pipeline.ir.target import Target
from pipeline.support.dtypes import Array
from pipeline.tiles.cuts import AxisCut, Direction, Margin, Tile

if TYPE_CHECKING:
    from pipeline.tiles.drafts import TileDraft

Cuts: TypeAlias = Mapping[Direction, AxisCut]  # those of a task's directions that its sweep cuts


class CannotCut(Exception):
    """`reason` goes on from "it cannot be cut into tiles: "."""

    def __init__(self, reason: str, location: Location | None = None, remedy: str = "") -> None:
        super().__init__(reason)
        self.reason, self.location, self.remedy = reason, location, remedy


class HasNoEffect(CannotCut):
    """The operation is proved to change nothing, and can be left out."""


class Surroundings(NamedTuple):
    """The whole graph's, at their true sizes."""

    buffers: Mapping[str, Buffer]
    programs: Mapping[str, Program]
    targets: Mapping[str, Target]


class Piece(NamedTuple):
    """What `join` makes: a box of a buffer, or else a note for the next visit. What no piece covers is 0."""

    name: str
    array: Array
    box: tuple[slice, ...] | None = None  # None: from the start, as far as the array goes


@dataclass(frozen=True)
class Visit:
    """One walk over all the tiles of a sweep, as one task sees it."""

    number: int
    cuts: Cuts
    tiles: Sequence[Tile]  # in order, with none that only repeats another's work for this task
    parts: Callable[[Tile], Mapping[str, Array]]  # what a tile gave with `give_part`; each call reads it from disk
    notes: Mapping[str, Array]  # from the task's earlier visits, mapped from disk
    variables: Variables


class Cuttable(ABC):
    """It is made from the operation alone, and keeps no state of a run: tiles may run in any order, in any process."""

    directions: Sequence[Direction]
    limit: str = ""  # why it has no more directions, as for CannotCut
    remedy: str = ""  # for that limit
    scratch: float = 0.0  # device memory that it needs besides its buffers, in bytes for each element of the largest
    effort: float = 1.0  # how many times it goes over its buffers, roughly
    host_only: frozenset[str] = frozenset()  # results that are joined along every direction, and that no tile holds
    has_effects: bool = False  # it must run once for each tile, even if nothing reads its results

    def __init__(self, operation: op.Operation) -> None:
        self.operation = operation

    @abstractmethod
    def margins(self, direction: Direction, before: Mapping[str, Margin]) -> dict[str, Margin]:
        """The margin of each buffer that it writes, given that of each buffer in the direction.

        For a result that it withholds, the margin that must lie outside the core for that to be right.
        """

    @abstractmethod
    def add_to(self, draft: TileDraft, cuts: Cuts) -> None:
        """Add the operations for one tile. `cuts` is never empty."""

    # Only for a task that withholds results.

    def visits(self, cuts: Cuts) -> int:
        """How often it must see every tile. It fills the windows of results that are not `joined` on the last."""
        return 1

    def joined(self, cuts: Cuts) -> frozenset[str]:
        """The buffers that `join` gives."""
        return frozenset().union(*(direction.withholds for direction in cuts))

    def given(self, visit: Visit, tile: Tile) -> Mapping[str, Array]:
        """The data for each `take_given` of this visit. `visit.parts` has those of the visit before."""
        return {}

    def join(self, visit: Visit) -> Iterator[Piece]:
        """Called after each visit, on the host. It may raise Problem."""
        return iter(())
